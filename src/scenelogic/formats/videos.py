"""Reads frames of a video file by time."""

from pathlib import Path

import numpy as np

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.pictures import ImageArray

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
# Playlist formats are excluded, since they would open other files and URLs.
_FORMAT_WHITELIST = "mov,matroska,avi,gif"
_MAX_PIXELS = 8192 * 4320
# A time may exceed the end of the last frame by this many seconds, as times are rounded.
_END_TOLERANCE = 0.1


def read_video_frame(path: Path, seconds: float) -> ImageArray:
    """Return the upright frame that the video `path` displays `seconds` after its start.

    Raises:
        InputError: `path` is not a readable video, or it ends before `seconds`.
    """
    import av  # Slow to import.

    with translate_os_errors("read", path), path.open("rb") as file:
        try:
            with av.open(file, "r", options={"format_whitelist": _FORMAT_WHITELIST}) as container:
                if not container.streams.video:
                    raise InputError(f"{path} has no video stream")
                stream = container.streams.video[0]
                if stream.cctx.width * stream.cctx.height > _MAX_PIXELS:
                    raise InputError(f"{path} has frames larger than the limit of {_MAX_PIXELS:,} pixels")
                unit, start = float(stream.time_base or 1), stream.start_time or 0
                if seconds:
                    container.seek(start + int(seconds / unit), stream=stream)
                shown, end = None, 0.0
                for frame in container.decode(stream):
                    time = end if frame.pts is None else (frame.pts - start) * unit
                    if shown is not None and time > seconds + 1e-6:
                        end = time
                        break
                    shown, end = frame, time + (frame.duration * unit or 1 / float(stream.average_rate or 25))
                if shown is None or seconds > end + _END_TOLERANCE:
                    raise InputError(f"{path} ends at {end:.2f} s, before the time {seconds:g} s")
                return np.ascontiguousarray(
                    np.rot90(shown.to_ndarray(format="rgb24"), round(shown.rotation / 90)), np.uint8
                )
        except av.FFmpegError as error:
            raise InputError(f"cannot read {path} as a video: {error.strerror}") from error
