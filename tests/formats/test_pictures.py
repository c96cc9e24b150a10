"""Tests that every kind of image file is read as the upright sRGB that a viewer would show."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from scenelogic.errors import InputError
from scenelogic.formats.pictures import read_picture, write_picture

CORNERS = np.array([[(200, 30, 30), (30, 160, 60)], [(40, 60, 210), (240, 220, 40)]], np.uint8)
PIXELS = CORNERS.repeat(32, axis=0).repeat(48, axis=1)


def assert_matches(pixels, expected, tolerance=0):
    """Compare the centre of each quadrant, away from the edges that JPEG blurs."""
    assert pixels.shape == expected.shape and pixels.dtype == np.uint8
    height, width = pixels.shape[:2]
    centers = np.ix_([height // 4, height * 3 // 4], [width // 4, width * 3 // 4])
    assert np.abs(pixels[centers].astype(int) - expected[centers]).max() <= tolerance


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_picture_applies_exif_orientation(tmp_path, suffix, orientation):
    stored = Image.fromarray(PIXELS)
    stored.getexif()[0x0112] = orientation
    path = tmp_path / f"photo.{suffix}"
    stored.save(path, exif=stored.getexif(), **({} if suffix == "tiff" else {"quality": 95}))
    upright = np.array(ImageOps.exif_transpose(stored))
    assert_matches(read_picture(path), upright, 5)
    with Image.open(path) as image:
        assert_matches(read_picture(image), upright, 5)
        assert_matches(read_picture(image), upright, 5)


@pytest.mark.parametrize("metadata", [{"exif": b"Exif\0\0MM\0*\0\0\0\x08\xff\xff"}, {"icc_profile": b"not a profile"}])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_read_picture_ignores_corrupt_metadata(tmp_path, metadata, suffix):
    Image.fromarray(PIXELS).save(tmp_path / f"photo.{suffix}", **metadata)
    assert_matches(read_picture(tmp_path / f"photo.{suffix}"), PIXELS, 5)


@pytest.mark.parametrize("suffix", ["jpg", "tiff"])
def test_read_picture_converts_cmyk(tmp_path, suffix):
    Image.fromarray(PIXELS).convert("CMYK").save(tmp_path / f"print.{suffix}")
    assert_matches(read_picture(tmp_path / f"print.{suffix}"), PIXELS, 5)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "I", "F", "RGBA", "RGBX", "YCbCr", "HSV"])
def test_read_picture_converts_every_pillow_mode(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    assert_matches(read_picture(image), np.array(image.convert("RGB")), 1)


@pytest.mark.parametrize("name", ["grey.png", "grey.tiff", "grey.pgm", "color.png", "color.tiff", "color.ppm"])
def test_read_picture_converts_sixteen_bits(tmp_path, name):
    expected = PIXELS if name.startswith("color") else PIXELS[..., :1].repeat(3, axis=2)
    sixteen_bit = expected[..., ::-1].astype(np.uint16) * 257
    assert cv2.imwrite(str(tmp_path / name), sixteen_bit if name.startswith("color") else sixteen_bit[..., 0])
    assert_matches(read_picture(tmp_path / name), expected, 1)


def test_alpha_is_composited_over_white(tmp_path):
    alpha = np.array([[0, 128], [255, 255]], np.uint8).repeat(32, axis=0).repeat(48, axis=1)
    Image.fromarray(np.dstack([PIXELS, alpha])).save(tmp_path / "alpha.png")
    opacity = alpha[..., None] / 255
    assert_matches(read_picture(tmp_path / "alpha.png"), np.rint(PIXELS * opacity + 255 * (1 - opacity)), 1)


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (Image.fromarray(PIXELS).quantize(4), "palette.gif"),
        (Image.fromarray(PIXELS), "color.png"),
        (Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257), "deep.png"),
    ],
)
def test_transparent_color_key_becomes_white(tmp_path, image, name):
    image.save(tmp_path / name, transparency=image.getpixel((0, 0)))
    pixels = read_picture(tmp_path / name)
    assert pixels[0, 0].tolist() == [255, 255, 255]
    assert pixels[-1, 0, 0] == 40


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_read_picture_applies_icc_profile(tmp_path, mode):
    # sRGB with its red and blue primaries exchanged, under another name.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"....", 1).replace(b"bXYZ", b"rXYZ", 1).replace(b"....", b"bXYZ", 1)
    image = Image.fromarray(PIXELS[..., ::-1])
    (image.quantize(4) if mode == "P" else image.convert(mode)).save(tmp_path / "wide.png", icc_profile=profile)
    assert_matches(read_picture(tmp_path / "wide.png"), PIXELS, 2)


def test_read_picture_handles_48_megapixels(tmp_path):
    image = Image.fromarray(CORNERS).resize((8000, 6000), Image.Resampling.NEAREST)
    image.getexif()[0x0112] = 6
    image.save(tmp_path / "large.jpg", exif=image.getexif())
    pixels = read_picture(tmp_path / "large.jpg")
    assert pixels.shape == (8000, 6000, 3)
    assert_matches(pixels[::100, ::100], np.rot90(CORNERS, -1).repeat(40, axis=0).repeat(30, axis=1), 5)


@pytest.mark.parametrize("array", [PIXELS / 255, PIXELS.astype(int), (PIXELS.astype(int) * 257).astype(">u2")])
def test_read_picture_converts_arrays(array):
    assert_matches(read_picture(array), PIXELS)


def test_read_picture_rejects_invalid_files(tmp_path):
    write_picture(PIXELS, tmp_path / "whole.png")
    write_picture(PIXELS, tmp_path / "whole.bmp")
    bitmap = (tmp_path / "whole.bmp").read_bytes()
    for name, content, message in [
        ("cut.png", (tmp_path / "whole.png").read_bytes()[:100], "damaged"),
        ("text.jpg", b"hello", "not an image"),
        ("phone.heic", b"\0\0\0\x18ftypheic", "is damaged"),
        ("phone.jxl", b"\xff\x0a\xff\xff", "is damaged"),
        ("strip.bmp", bitmap[:18] + struct.pack("<ii", 1, 10**8) + bitmap[26:], "a side"),
        ("huge.bmp", bitmap[:18] + struct.pack("<ii", 12_000, 12_000) + bitmap[26:], "limit"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_picture(tmp_path / name)
