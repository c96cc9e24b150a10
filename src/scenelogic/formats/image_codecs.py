"""Opens HEIC and JPEG XL, which Pillow cannot. Each codec is imported only for a file of its format."""

import re
from typing import BinaryIO

import numpy as np
from PIL import Image

_HEIF_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)", re.DOTALL)
_JPEG_XL_SIGNATURE = re.compile(rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n")


def open_image(file: BinaryIO, max_pixels: int) -> Image.Image | None:
    """Return the upright first image of a seekable HEIC or JPEG XL `file`, or None if it has another format.

    Raises:
        Image.DecompressionBombError: A JPEG XL image has more than `max_pixels`.
        RuntimeError: The file is damaged.
    """
    file.seek(0)
    signature = file.read(12)
    file.seek(0)
    try:
        if _HEIF_SIGNATURE.match(signature):
            # The class is used directly, since `register_heif_opener` would change Pillow for the whole process.
            from pillow_heif import HeifImageFile

            return HeifImageFile(file)
        return _decode_jpeg_xl(file.read(), max_pixels) if _JPEG_XL_SIGNATURE.match(signature) else None
    except (SyntaxError, ValueError, IndexError) as error:
        raise RuntimeError(error) from None


def _decode_jpeg_xl(content: bytes, max_pixels: int) -> Image.Image:
    from imagecodecs import JPEGXL, jpegxl_decode, jpegxl_info

    info = jpegxl_info(content, planar=True, hasalpha=True)
    if info["shape"][-2] * info["shape"][-1] > max_pixels:
        raise Image.DecompressionBombError
    # Only lossy (XYB) images can be converted while decoding. The others keep their ICC profile.
    transfer, primaries = (JPEGXL.TRANSFER_FUNCTION.SRGB, JPEGXL.PRIMARIES.SRGB) if info["xyb"] else (None, None)
    is_gray = info["colorspace"] == JPEGXL.COLOR_SPACE.GRAY
    planes = jpegxl_decode(
        content, 0, planar=True, hasalpha=True, transfer=transfer, primaries=None if is_gray else primaries
    )
    # The alpha channel is among the extra channels, or is appended after them.
    extra_channels, color_count = [*info["extrachannels"], 0], 1 if is_gray else 3
    planes = planes[[*range(color_count), color_count + extra_channels.index(0)]]
    if planes.dtype != np.uint8:
        white = 1 if planes.dtype.kind == "f" else 2 ** info["bitspersample"] - 1
        planes = np.rint(np.nan_to_num(planes.astype(np.float32) / white).clip(0, 1) * 255).astype(np.uint8)
    image = Image.fromarray(np.moveaxis(planes, 0, -1))
    if not info["xyb"]:
        image.info["icc_profile"] = info["iccprofile"]
    return image
