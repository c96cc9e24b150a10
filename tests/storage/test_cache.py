import json
import os
import subprocess
import sys

import pytest

from scenelogic.storage.cache import DiskCache, hash_content


def list_entries(directory):
    return list(directory.glob("*/*.json"))


def test_cache_persists_across_instances(tmp_path):
    value = {"objects": [1, 0.1, "é", None, True]}
    DiskCache(tmp_path).put("../any text", value)
    assert DiskCache(tmp_path).get("../any text") == value
    assert DiskCache(tmp_path).get("other") is None


def test_cache_directory_comes_from_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SCENELOGIC_CACHE", str(tmp_path / "new" / "cache"))
    DiskCache().put("key", 0)
    assert DiskCache(tmp_path / "new" / "cache").get("key") == 0


def test_key_depends_on_part_boundaries():
    assert len({hash_content("ab", "c"), hash_content("a", "bc"), hash_content("abc"), hash_content("abc", "")}) == 4


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda text: text[:-5],
        lambda text: "[]",
        lambda text: "\udcff",
        lambda text: text.replace('"cat"', '"dog"'),
        lambda text: json.dumps({**json.loads(text), "version": 99}),
    ],
)
def test_corrupt_entry_misses_and_is_replaced(tmp_path, corrupt):
    cache = DiskCache(tmp_path)
    cache.put("key", "cat")
    (path,) = list_entries(tmp_path)
    path.write_text(corrupt(path.read_text()), errors="surrogateescape")
    assert cache.get("key") is None
    cache.put("key", "cat")
    assert cache.get("key") == "cat"


def test_unwritable_directory_misses(tmp_path):
    (tmp_path / "file").touch()
    cache = DiskCache(tmp_path / "file" / "cache")
    cache.put("key", 1)
    assert cache.get("key") is None


def test_cache_evicts_least_recently_used(tmp_path):
    cache = DiskCache(tmp_path, max_bytes=64_000)
    cache.put("kept", "value")
    notes = list_entries(tmp_path)[0].with_name("notes.txt")
    notes.write_text("not an entry")
    for index in range(150):
        for path in list_entries(tmp_path):
            os.utime(path, (0, 0))
        assert cache.get("kept") == "value"
        cache.put(str(index), "x" * 1000)
    assert sum(path.stat().st_size for path in list_entries(tmp_path)) <= 64_000
    assert cache.get("149") and notes.exists()


def test_concurrent_writes_are_atomic(tmp_path):
    script = """
import sys
from scenelogic.storage.cache import DiskCache
cache = DiskCache(sys.argv[1])
for _ in range(100):
    cache.put("shared", sys.argv[2] * 50_000)
    assert cache.get("shared") in ("a" * 50_000, "b" * 50_000)
"""
    workers = [subprocess.Popen([sys.executable, "-c", script, tmp_path, letter]) for letter in "ab"]
    assert [worker.wait() for worker in workers] == [0, 0]
