import json

import av
import numpy as np
import pytest

from scenelogic import InputError
from scenelogic.formats.demo_directories import read_demonstrations
from scenelogic.formats.videos import read_video_frame


def write_video(path, codec="mpeg4", rotation=0):
    """Write three seconds at 10 frames a second. Frame n has the gray level 8n, and a white top row of blocks."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=10, width=64, height=48, pix_fmt="yuv420p")
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(30):
            pixels = np.full((48, 64, 3), 8 * index, np.uint8)
            pixels[:16] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def get_frame_numbers(directory):
    (demo,) = read_demonstrations([directory])
    return [round(state.pictures[0][32:].mean() / 8) for state in demo.states]


@pytest.mark.parametrize(("name", "codec"), [("run.mp4", "mpeg4"), ("RUN.WEBM", "libvpx"), ("run.avi", "mpeg4")])
def test_timed_skills_select_frames(tmp_path, name, codec):
    write_video(tmp_path / name, codec)
    (tmp_path / "skills.txt").write_text("0.55 pick(cup)\n0:02 place(cup)\n3 wait()\n")
    assert get_frame_numbers(tmp_path) == [0, 5, 20, 29]


def test_json_names_video_start_time_and_first_boxes(tmp_path):
    write_video(tmp_path / "run.mp4")
    record = {
        "video": "run.mp4",
        "times": [0.3, 1.7],
        "steps": ["pick(cup)"],
        "states": [{"boxes": {"cup": [1, 2, 9, 9]}}],
    }
    (tmp_path / "demo.json").write_text(json.dumps(record))
    assert get_frame_numbers(tmp_path) == [3, 17]


def test_rotated_video_is_read_upright(tmp_path):
    write_video(tmp_path / "phone.mov", rotation=90)
    frame = read_video_frame(tmp_path / "phone.mov", 0)
    assert frame.shape == (64, 48, 3) and frame[:, :12].min() > 200


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("1 pick(cup)\n4.5 place(cup)", r"take, state 2 \(after step 2, place\(cup\)\).*ends at 3.00 s"),
        ("2 pick(cup)\n1 place(cup)", "after step 2.*not after 2 s"),
        ("1 pick(cup)\nplace(cup)", "take, step 2 has no time"),
        ("pick(cup)", "take has a video but no times"),
    ],
)
def test_invalid_times_name_demonstration_and_step(tmp_path, lines, message):
    (directory := tmp_path / "take").mkdir()
    write_video(directory / "run.mp4")
    (directory / "skills.txt").write_text(lines)
    with pytest.raises(InputError, match=message):
        read_demonstrations([directory])


@pytest.mark.parametrize("content", ["", "not a video", "ffconcat version 1.0\nfile run.mp4\n"])
def test_file_that_is_no_video_is_rejected(tmp_path, content):
    write_video(tmp_path / "run.mp4")
    (tmp_path / "other.mp4").write_text(content)
    with pytest.raises(InputError, match=r"other\.mp4"):
        read_video_frame(tmp_path / "other.mp4", 0)
