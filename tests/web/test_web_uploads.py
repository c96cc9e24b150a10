"""Uploads stay inside their directory and within their limits, and cannot name other files."""

import io
import json
import stat
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from web_client import encode_upload, make_zip

from scenelogic.errors import InputError
from scenelogic.web.archives import BoundedDirectory
from scenelogic.web.forms import DirectoryField, ImageField
from scenelogic.web.uploads import store_upload

DIRECTORY_FIELD = DirectoryField("images", "Images")
SYMLINK = zipfile.ZipInfo("link.png")
SYMLINK.external_attr = (stat.S_IFLNK | 0o777) << 16


def store_files(directory, files, field=DIRECTORY_FIELD, **limits):
    directory.mkdir(exist_ok=True)
    return store_upload(field, io.BytesIO(encode_upload(files)), directory, **limits)


def list_names(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def test_archive_is_unwrapped_without_system_files(tmp_path):
    members = {"trip/2023/a.png": b"1", "trip\\2024\\é.png": b"2", "__MACOSX/trip/._a.png": b"3", "trip/.DS_Store": b""}
    upload = store_files(tmp_path, {"Photos.ZIP": make_zip(members)})
    assert upload.path.name == "trip" and list_names(upload.path) == ["2023/a.png", "2024/é.png"]


@pytest.mark.parametrize("name", ["../x", "a/../../../x", "..\\..\\x", "{root}/x", "C:\\x", "a/.. /x"])
@pytest.mark.parametrize("is_archived", [False, True])
def test_name_outside_upload_is_rejected(tmp_path, name, is_archived):
    files = {name.format(root=tmp_path): b"content"}
    with pytest.raises(InputError, match="points outside the upload"):
        store_files(tmp_path / "visitor", {"a.zip": make_zip(files)} if is_archived else files)
    assert not list_names(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.zip": make_zip({SYMLINK: "target.png"})}, "'link.png' is a symbolic link"),
        ({"a.zip": make_zip({"a": bytes(600_000), "b": bytes(600_000)})}, "more than the limit of 1 MB"),
        ({"a.zip": make_zip({"a": b"1"}, zipfile.ZIP_BZIP2)}, "unsupported compression method"),
        ({"a.zip": make_zip({"a": b"1"})[:-9]}, "a.zip is not a valid ZIP archive"),
        ({"a.zip": make_zip({"a/b": b"1", "a": b"2"})}, "two files are named"),
        ({"a.tar.gz": b"1"}, "upload a ZIP archive"),
        ({".hidden": b"1"}, "no files"),
    ],
)
def test_invalid_upload_names_its_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        store_files(tmp_path, files, max_bytes=2**20)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) <= 2**20


def test_entry_limit_counts_directories(tmp_path):
    with pytest.raises(InputError, match="limit of 4 files"):
        BoundedDirectory(tmp_path, 100, 4).add_archive("a.zip", io.BytesIO(make_zip({"a/1": b"", "b/1": b""})))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=4))
def test_corrupt_body_is_stored_or_rejected(tmp_path_factory, mutations):
    body = bytearray(encode_upload({"a.zip": make_zip({"a/b.json": b'{"image": "../c"}' * 3, "d": b"text"})}))
    for index, value in mutations:
        body[index % len(body)] = value
    root = tmp_path_factory.mktemp("fuzz")
    with suppress(InputError):
        store_upload(DIRECTORY_FIELD, io.BytesIO(body), root)
    assert all(name.startswith("images/") for name in list_names(root))


def test_image_field_rejects_other_content(tmp_path):
    with pytest.raises(InputError, match=r"^notes\.png is not an image"):
        store_files(tmp_path, {"notes.png": b"text"}, ImageField("image", "Image"))


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ('"2023/1.png"', "2023/1.png"),
        ('"../shared/2.png"', "../shared/2.png"),
        ('"/home/ann/2024/1.png"', "2024/1.png"),
        ('"C:\\\\Users\\\\ann\\\\2023\\\\1.png"', "2023/1.png"),
        ('"/elsewhere/1.png"', "1.png"),
        ('"../../../private.png"', "private.png"),
        ('" \\u002fdata\\/private.png"', "private.png"),
    ],
)
def test_reference_is_confined_to_upload(tmp_path, literal, expected):
    lines = f'invalid " line\r{{"prompt": "/imagine a cat", "image": {literal}}}'
    images = dict.fromkeys(("run/2023/1.png", "run/2024/1.png", "shared/2.png"), b"")
    upload = store_files(tmp_path, {"run/batch.jsonl": lines.encode(), **images})
    record = json.loads((upload.path / "run/batch.jsonl").read_text().splitlines()[1])
    assert record["prompt"] == "/imagine a cat" and Path(record["image"]) == Path(expected)
