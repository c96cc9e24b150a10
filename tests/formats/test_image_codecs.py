"""HEIC and JPEG XL files are read like any other image."""

import io
import json

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from scenelogic.errors import InputError
from scenelogic.formats.pictures import decode_image, read_picture

PIXELS = np.full((64, 96, 3), (200, 40, 40), np.uint8)
PIXELS[:32, :32] = (30, 90, 220)
GRAY = PIXELS[..., 0]


def encode_heic(pixels, orientation=1):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(buffer, quality=95, exif=exif.tobytes())
    return buffer.getvalue()


def assert_decodes_to(content, expected):
    decoded = decode_image(io.BytesIO(content))
    assert decoded.shape == expected.shape
    assert np.abs(decoded.astype(int) - expected).mean() < 3


def test_heic_is_rotated_once():
    assert_decodes_to(encode_heic(PIXELS), PIXELS)
    assert_decodes_to(encode_heic(PIXELS, orientation=6), np.rot90(PIXELS, -1))


@pytest.mark.parametrize("lossless", [True, False])
@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (PIXELS, {}, PIXELS),
        (PIXELS, {"usecontainer": True}, PIXELS),
        (PIXELS.astype(np.uint16) * 257, {}, PIXELS),
        (PIXELS.astype(np.uint16) * 4, {"bitspersample": 10}, PIXELS),
        (np.float32(((PIXELS / 255 + 0.055) / 1.055) ** 2.4), {}, PIXELS),
        (GRAY, {}, np.dstack([GRAY] * 3)),
        (np.dstack([PIXELS, 0 * GRAY]), {}, np.full_like(PIXELS, 255)),
        (np.stack([PIXELS, ~PIXELS]), {}, PIXELS),
    ],
    ids=["plain", "container", "16-bit", "10-bit", "linear", "gray", "transparent", "animated"],
)
def test_jpeg_xl_is_decoded_to_srgb(pixels, options, expected, lossless):
    assert_decodes_to(imagecodecs.jpegxl_encode(pixels, lossless=lossless, **options), expected)


def test_jpeg_xl_from_a_rotated_jpeg_is_upright():
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(PIXELS).save(buffer, "JPEG", quality=95, exif=exif)
    assert_decodes_to(imagecodecs.jpegxl_encode_jpeg(buffer.getvalue()), np.rot90(PIXELS, -1))


@pytest.mark.parametrize("encode", [encode_heic, imagecodecs.jpegxl_encode])
def test_truncated_or_oversized_file_is_rejected(encode, monkeypatch):
    content = encode(np.random.default_rng(0).integers(256, size=PIXELS.shape, dtype=np.uint8))
    with pytest.raises(InputError, match="is damaged"):
        decode_image(io.BytesIO(content[:-100]))
    monkeypatch.setattr("scenelogic.formats.pictures.MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="more than the limit"):
        decode_image(io.BytesIO(content))


def test_directory_job_reads_heic_and_jpeg_xl(run, demo, tmp_path):
    pixels = read_picture(demo)
    (tmp_path / "a.HEIC").write_bytes(encode_heic(pixels))
    (tmp_path / "b.jxl").write_bytes(imagecodecs.jpegxl_encode(pixels, distance=1))
    result = run("ask", tmp_path, "Is there a purple sphere?")
    assert [json.loads(row)["answer"] for row in result.stdout.splitlines()] == ["yes", "yes"]
