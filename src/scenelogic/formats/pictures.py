"""Reading of any image as upright 8-bit sRGB, and writing of images."""

import base64
import io
import struct
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from scenelogic.errors import InputError, summarize_error, translate_os_errors
from scenelogic.formats.files import StrPath
from scenelogic.formats.image_codecs import open_image
from scenelogic.storage import write_file

ImageArray = NDArray[np.uint8]
ImageSource = StrPath | Image.Image | NDArray[Any]
# Given an image and its alpha channel, returns the name of the colour to composite it over, or None to keep the alpha.
BackgroundChooser = Callable[[ImageArray, ImageArray], str | None]

MAX_PIXELS = 120_000_000
# Pillow has a memory overhead per row, so a very narrow image can exhaust the memory.
MAX_SIDE = 1_000_000

# Pillow supports more formats, but runs external programs for some of them.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")

_EXIF_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_picture(source: ImageSource, background: BackgroundChooser | None = None) -> ImageArray:
    """Read an image as an upright uint8 sRGB array (height, width, 3).

    Args:
        source: A path, a PIL image or an array.
        background: Chooses the colour behind transparent pixels. The default is white.

    Raises:
        InputError: `source` is unreadable, damaged, too large or in an unsupported format.
    """
    if isinstance(source, np.ndarray):
        return _convert_array(source, background)
    if isinstance(source, Image.Image):
        return _convert_image(source, "the image", background)
    try:
        path = Path(source)
    except TypeError:
        raise InputError(f"an image is a path, a PIL image or an array, not {type(source).__name__}") from None
    with translate_os_errors("read", path), path.open("rb") as file:
        return decode_image(file, str(path), background)


def read_rgba_image(source: ImageSource) -> ImageArray:
    """Like `read_picture`, but an image that has transparent pixels keeps its alpha as a fourth channel."""
    return read_picture(source, lambda image, alpha: None)


def decode_image(
    file: BinaryIO, origin: str = "the image", background: BackgroundChooser | None = None, min_side: int | None = None
) -> ImageArray:
    """Like `read_picture`, for an open `file`. `origin` names it in errors. See `read_reduced_picture` for the rest."""
    with warnings.catch_warnings(action="ignore"):
        try:
            image = _open_file(file if file.seekable() else io.BytesIO(file.read()))
        except Image.DecompressionBombError:
            raise _make_size_error(origin) from None
        except RuntimeError as error:
            raise InputError(f"{origin} is damaged: {summarize_error(error)}") from None
        if image is None:
            formats = ", ".join((*_FORMATS, "HEIC", "JPEG XL"))
            raise InputError(f"{origin} is not an image in a format that can be read ({formats})")
        if min_side and image.format in ("JPEG", "MPO") and image.width * image.height <= MAX_PIXELS:
            image.draft(None, (min_side, min_side))
        return _convert_image(image, origin, background)


def read_reduced_picture(path: Path, min_side: int) -> ImageArray:
    """Like `read_picture`, but a JPEG is decoded faster, at the smallest scale that keeps `min_side` pixels a side."""
    with translate_os_errors("read", path), path.open("rb") as file:
        return decode_image(file, str(path), min_side=min_side)


def _open_file(file: BinaryIO) -> Image.Image | None:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError, ValueError:
        return open_image(file, MAX_PIXELS)


def write_picture(picture: ImageArray, path: StrPath) -> None:
    """Write the RGB array `picture` to `path`, whose suffix selects the format."""
    write_file(Path(path), encode_image(picture, get_image_format(path)))


def get_image_format(path: StrPath) -> str:
    """Return Pillow's format name for the suffix of `path`, or raise InputError if it is unsupported."""
    image_format = Image.registered_extensions().get(Path(path).suffix.lower())
    if image_format is None or image_format not in _FORMATS:
        raise InputError(f"cannot tell what kind of image to write to {path}: end its name with .png or .jpg")
    return image_format


def write_animation(frames: Sequence[ImageArray], path: StrPath) -> None:
    """Write `frames` to `path` as a looping GIF that pauses on the last frame."""
    buffer, (first, *rest) = io.BytesIO(), map(Image.fromarray, frames)
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=[250] * len(rest) + [2000], loop=0)
    write_file(Path(path), buffer.getvalue())


def encode_image(pixels: ImageArray, image_format: str) -> bytes:
    buffer = io.BytesIO()
    # PNG's default compression takes seconds on a phone's photo, for a file that is a seventh smaller.
    settings = {"JPEG": {"quality": 90}, "PNG": {"compress_level": 1 if pixels.size > 12_000_000 else 6}}
    Image.fromarray(pixels).save(buffer, image_format, **settings.get(image_format, {}))
    return buffer.getvalue()


def encode_data_url(pixels: ImageArray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_image(pixels, "JPEG")).decode()


def _make_size_error(origin: str) -> InputError:
    limits = f"{MAX_PIXELS // 10**6} million pixels, or {MAX_SIDE:,} a side"
    return InputError(f"{origin} has more than the limit of {limits}")


def _convert_image(image: Image.Image, origin: str, background: BackgroundChooser | None) -> ImageArray:
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise _make_size_error(origin)
    if not image.width or not image.height:
        raise InputError(f"{origin} has no pixels")
    try:
        image.load()
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{origin} is damaged: {summarize_error(error)}") from None
    transpose, profile = _get_transpose(image), image.info.get("icc_profile")
    if image.mode[0] in "IF":
        image = _to_eight_bits(image, origin)
    alpha = None
    if image.has_transparency_data:
        is_gray = image.mode[0] in "L1"
        image = image.convert("LA" if is_gray else "RGBA")
        alpha, image = image.getchannel("A"), image.convert("L" if is_gray else "RGB")
    image = _to_srgb(image, profile)
    if alpha is not None and alpha.getextrema()[0] != 255:
        color = background(np.asarray(image), np.asarray(alpha)) if background else "white"
        if color is None:
            image = Image.merge("RGBA", (*image.split(), alpha))
        else:
            image = Image.composite(image, Image.new("RGB", image.size, color), alpha)
    return np.array(image if transpose is None else image.transpose(transpose))


def _get_transpose(image: Image.Image) -> Image.Transpose | None:
    """Return the transposition for the EXIF orientation. Corrupt metadata, which is common, is ignored."""
    with suppress(OSError, SyntaxError, ValueError, TypeError, struct.error), warnings.catch_warnings(action="ignore"):
        return _EXIF_TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _to_eight_bits(image: Image.Image, origin: str) -> Image.Image:
    """Rescale a 16- or 32-bit grayscale `image`. Pillow's own conversion clips at 255, which turns it white."""
    levels = np.asarray(image)
    maximum = levels.max()
    if image.mode == "F":
        if not 0 <= levels.min() <= maximum <= 255:
            raise InputError(f"{origin} holds values that are not brightnesses: scale them to lie from 0 to 1")
        gray = np.rint(levels * 255 if maximum <= 1 else levels)
    elif image.mode == "I" and maximum <= 255:
        gray = levels.clip(0)
    else:
        gray = levels.clip(0) >> (8 if maximum <= 65535 else 23)
    converted = Image.fromarray(gray.astype(np.uint8))
    if isinstance(transparent_level := image.info.get("transparency"), int):
        converted.putalpha(Image.fromarray(levels != transparent_level))
    return converted


def _to_srgb(image: Image.Image, profile: object) -> Image.Image:
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if isinstance(profile, bytes) and profile:
        from PIL import ImageCms

        # Like a browser, ignore a profile that is corrupt or is for another colour space.
        with suppress(OSError, ImageCms.PyCMSError):
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if not (source.profile.profile_description or "").startswith("sRGB IEC"):
                target = ImageCms.createProfile("sRGB")
                image = ImageCms.buildTransform(source, target, image.mode, "RGB").apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _convert_array(array: NDArray[Any], background: BackgroundChooser | None) -> ImageArray:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(f"an image array must be height x width x 3, not {' x '.join(map(str, array.shape))}")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise _make_size_error("the array")
    if array.dtype.type is np.uint16:
        array = (array >> 8).astype(np.uint8)
    elif array.dtype != np.uint8:
        maximum = 255 if array.dtype.kind in "iu" else 1
        if array.dtype.kind not in "iufb" or not 0 <= array.min() <= array.max() <= maximum:
            raise InputError("an image array must hold integers from 0 to 255, or floats from 0 to 1")
        array = np.rint(array * (255 / maximum)).astype(np.uint8)
    if array.ndim == 3 and array.shape[2] == 3:
        return np.array(array, order="C")
    return _convert_image(Image.fromarray(array), "the array", background)
