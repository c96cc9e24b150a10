"""The versioned JSON scene file. The reader also accepts one CLEVR scene, or COCO annotations of one image."""

import json
from pathlib import Path
from typing import Any

from scenelogic.errors import InputError, prefix_errors
from scenelogic.formats.clevr import ClevrScene
from scenelogic.formats.coco import coco_scene, is_coco
from scenelogic.formats.files import StrPath
from scenelogic.formats.records import get_adapter, read_json, validate_json
from scenelogic.scene import MAX_OBJECTS, Scene
from scenelogic.storage import write_file

FORMAT, VERSION = "scenelogic.scene", 1
MAX_BYTES = 64 * 2**20
MAX_NAMES, MAX_PAIRS = 1000, 2_000_000

# `see --json` adds "status" and "reason" to a scene, and its output must be a valid scene file.
_ENVELOPE = ("format", "version", "status", "reason")


def scene_to_json(scene: Scene) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, **get_adapter(Scene).dump_python(scene, mode="json")}


def scene_from_json(data: Any, origin: str = "the scene") -> Scene:
    if not isinstance(data, dict):
        raise InputError(f"{origin} is not a scene: it should be a JSON object with `objects`")
    _check_sizes(data, origin)
    if "format" in data:
        if data["format"] != FORMAT:
            raise InputError(f"{origin} is not a scene: its format should be {FORMAT!r}")
        if data.get("version") != VERSION:
            raise InputError(f"{origin} does not have scene format version {VERSION}; a newer scenelogic may read it")
        return validate_json(Scene, {key: value for key, value in data.items() if key not in _ENVELOPE}, origin)
    if is_coco(data):
        return coco_scene(data, None, origin)
    if isinstance(data.get("scenes"), list):
        if len(data["scenes"]) != 1:
            raise InputError(f"{origin} holds {len(data['scenes']):,} scenes; save one of them in a file of its own")
        data = data["scenes"][0]
    record = validate_json(ClevrScene, data, origin)
    with prefix_errors(origin):
        return record.to_scene()


def _check_sizes(data: dict[str, Any], origin: str) -> None:
    """Check the size limits before validation, which would take minutes on millions of items."""

    def get_length(parent: Any, key: str) -> int:
        items = parent.get(key) if isinstance(parent, dict) else None
        return len(items) if isinstance(items, list) else 0

    vocabulary, relations = data.get("vocabulary"), data.get("relations")
    pair_count = sum(get_length(relations, name) for name in relations) if isinstance(relations, dict) else 0
    for label, count, limit in (
        ("objects", get_length(data, "objects"), MAX_OBJECTS),
        ("attributes", get_length(vocabulary, "attributes"), MAX_NAMES),
        ("kinds of relation", get_length(vocabulary, "relations"), MAX_NAMES),
        ("related pairs", pair_count, MAX_PAIRS),
    ):
        if count > limit:
            raise InputError(f"{origin} has {count:,} {label}; the limit is {limit:,}")


def read_scene(path: StrPath) -> Scene:
    """Read the scene file, CLEVR scene or COCO annotations at `path`. Raise InputError if it is invalid."""
    return scene_from_json(read_json(Path(path), MAX_BYTES), str(path))


def write_scene(scene: Scene, path: StrPath) -> None:
    """Write `scene` to `path` as JSON. Raise InputError if `path` is unwritable or holds another kind of file."""
    write_file(Path(path), (json.dumps(scene_to_json(scene), indent=1) + "\n").encode())
