import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from scenelogic import InputError, Options, ask, find, write_scene
from scenelogic.api import index_paths
from scenelogic.api.index_paths import get_index_stem
from scenelogic.formats.arrays import map_arrays, write_arrays
from scenelogic.formats.directories import fingerprint_images
from scenelogic.language import SceneTable, get_query_language, sample_program
from scenelogic.language.executor import execute
from scenelogic.retrieval import index as index_format
from scenelogic.retrieval.result import Match, SearchResult
from scenelogic.retrieval.store import list_index_files
from scenelogic.scene import Box, SceneObject, tabletop
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary
from scenelogic.storage.cache import hash_content
from scenelogic.worlds.tabletop import Layout, sample_scene


def make_photo(*specs):
    """Return a photo scene from (category, left edge, existence, color) tuples."""
    objects = [
        SceneObject(
            number,
            {"category": {category: 1.0}, **({"color": {color: 1.0}} if color else {})},
            Box(left, 10, left + 20, 50),
            existence=existence,
        )
        for number, (category, left, existence, color) in enumerate(specs)
    ]
    return build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (200, 100), "photo")


@pytest.fixture
def album(tmp_path, scene):
    directory = tmp_path / "album"
    (directory / "trip").mkdir(parents=True)
    person, dog = ("person", 150, 1, None), ("dog", 10, 1, "brown")
    write_scene(make_photo(dog, ("dog", 50, 0.7, "black"), person), directory / "a doubtful.json")
    write_scene(make_photo(dog, ("dog", 50, 1, "red"), person, person), directory / "trip" / "SURE.JSON")
    write_scene(make_photo(dog, ("dog", 178, 1, "black"), person), directory / "apart.json")
    write_scene(make_photo(), directory / "empty.json")
    write_scene(scene, directory / "table.json")
    (directory / "._table.json").write_bytes(b"\0\5")
    (directory / "notes.txt").write_text("not an image")
    return directory


def get_names(result):
    return [os.path.basename(match.image) for match in result]  # noqa: PTH119


def get_stored_parts(directory):
    return set(list_index_files(get_index_stem(directory, Options())))


def test_find_ranks_matches_by_confidence(run, album):
    result = run("find", "two dogs left of a person", album, "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["image"], row["confidence"]) for row in rows] == [
        (str(album / "trip" / "SURE.JSON"), 1.0),
        (str(album / "a doubtful.json"), 0.7),
    ]
    assert result.exit_code == 0 and "1 file not searched, such as table.json" in result.stderr
    assert run("find", "a dog", album, "--limit", 1).stdout.count("\n") == 1


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("A photo of a red dog.", ["SURE.JSON"]),
        ("a dog right of the person", ["apart.json"]),
        ("a red dog left of the person", ["SURE.JSON"]),
        ("no people", ["empty.json"]),
        ("Are there more people than cats?", ["a doubtful.json", "apart.json", "SURE.JSON"]),
        ("a cyan cylinder", ["table.json"]),
        ("exist(filter_shape(scene, cube))", ["table.json"]),
    ],
)
def test_find_returns_expected_matches(album, description, expected):
    assert get_names(find(description, album)) == expected


@pytest.mark.parametrize(
    ("description", "status"),
    [
        ("a zebra", "no_match"),
        ("a dog on a person", "cannot_tell"),
        ("a quokka", "not_understood"),
        ("how many dogs are there?", "not_understood"),
    ],
)
def test_empty_result_has_specific_status(run, album, description, status):
    assert find(description, album).status == status
    assert run("find", description, album).exit_code == 1


def test_find_perceives_only_new_and_changed_files(album):
    perceived = []

    def find_cats():
        perceived.clear()
        spread = lambda work, items: perceived.extend(items) or work(items)  # noqa: E731
        return get_names(find("a cat", album, spread=spread))

    assert find_cats() == [] and len(perceived) == 5
    assert find_cats() == [] and not perceived
    write_scene(make_photo(("cat", 0, 1, "black")), album / "new.json")
    before = (album / "apart.json").stat()
    (album / "apart.json").write_text((album / "apart.json").read_text().replace('"dog": 1.0', '"cat": 1.0'))
    os.utime(album / "apart.json", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert find_cats() == ["apart.json", "new.json"] == perceived
    (album / "new.json").unlink()
    assert find_cats() == ["apart.json"] and not perceived
    for path in get_stored_parts(album):
        path.write_bytes(b"damaged")
    assert find_cats() == ["apart.json"] and len(perceived) == 5


def test_interrupted_search_saves_progress(tmp_path, scene):
    for number in range(40):
        write_scene(scene, tmp_path / f"{number}.json")

    def interrupt_work(work, items):
        yield from work(items[:35])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        find("a cube", tmp_path, spread=interrupt_work)
    messages = []
    assert len(find("a cube", tmp_path, progress=messages.append)) == 40
    assert messages[0] == "looking at 5 new or changed files"


def test_find_reports_invalid_files_and_directories(album, tmp_path):
    (album / "broken.png").write_bytes(b"not an image")
    for _ in range(2):
        assert any("broken.png is not an image" in note for note in find("a dog", album).notes)
    with pytest.raises(InputError, match=r"cannot read the directory .*missing"):
        find("a dog", tmp_path / "missing")
    (tmp_path / "bare").mkdir()
    with pytest.raises(InputError, match="no images in"):
        find("a dog", tmp_path / "bare")


def test_find_writes_sheet_and_report(run, demo, tmp_path):
    (directory := tmp_path / "pictures").mkdir()
    shutil.copy(demo, image := directory / "<b>.png")
    outputs = "--sheet", tmp_path / "sheet.png", "--report", tmp_path / "found.html"
    assert run("find", "a purple sphere", directory, *outputs).exit_code == 0
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20
    assert "&lt;b&gt;.png" in (tmp_path / "found.html").read_text()
    assert run("find", "a purple sphere", directory, "--sheet", image).exit_code == 2
    assert image.read_bytes() == demo.read_bytes()
    assert find("a purple sphere", directory).matches[0].confidence == ask(demo, "Is there a purple sphere?").confidence


def test_batched_confidences_equal_single_scene_confidences():
    rng = np.random.default_rng(0)

    def add_uncertainty(member):
        probabilities = dict(zip(tabletop.COLORS, rng.dirichlet(np.full(8, 0.3)).tolist(), strict=True))
        attributes, pose = {**member.attributes, "color": probabilities}, replace(member.pose, error=0.3)
        return replace(member, attributes=attributes, pose=pose, existence=rng.uniform(0.3, 1))

    scenes = [sample_scene(rng, Layout(fewest=0, least_pixels=0)) for _ in range(12)]
    scenes = [replace(scene, objects=tuple(map(add_uncertainty, scene.objects))) for scene in scenes]
    table, compared = SceneTable(scenes), 0
    for _ in range(25):
        program = sample_program(get_query_language(tabletop.VOCABULARY), rng, "Boolean", 9)
        batch_confidences = table.compute_confidences(program, np.arange(len(scenes)))
        for scene, confidence in zip(scenes, batch_confidences, strict=True):
            if (single := execute(program, scene)).answer:
                assert confidence == pytest.approx(single.confidence)
                compared += 0 < confidence < 1
    assert compared > 20


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Show me photos where there is a red dog", {"SURE.JSON"}),
        ("the red dog", {"SURE.JSON"}),
        ("pictures without people", {"empty.json"}),
        ("people with a red dog", {"SURE.JSON"}),
        ("dogs but no people", {"strays.json"}),
        ("a dog without people", {"strays.json"}),
        ("Is the dog red?", {"SURE.JSON"}),
        ("the dog is right of the person", {"apart.json"}),
        ("a dog not left of the person", {"apart.json"}),
        ("a dog near the person", {"apart.json"}),
        ("a cat larger than the person", set()),
    ],
)
def test_find_relaxes_definites_and_splits_conjuncts(album, description, expected):
    write_scene(make_photo(("dog", 10, 1, "brown")), album / "strays.json")
    found = find(description, album)
    assert set(get_names(found)) == expected | ({"strays.json"} if "empty.json" in expected else set())
    assert found.status != "cannot_tell" and not any("no answer" in note for note in found.notes)


@pytest.mark.parametrize(
    "description",
    ["no people with dogs", "no cats and dogs with people", "without cats and dogs", "a dog with a quokka", "with "],
)
def test_find_rejects_ambiguous_conjuncts(album, description):
    assert find(description, album).status == "not_understood"


def test_io_error_is_reported_and_not_cached(album, monkeypatch):
    def inject_io_error(original, name):
        def call(path, *args, **options):
            if str(path).endswith(name):
                raise OSError(errno.EIO, "Input/output error")
            return original(path, *args, **options)

        return call

    (album / "moved.png").symlink_to(album / "nowhere.png")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", inject_io_error(os.scandir, "trip"))
        patch.setattr(Path, "open", inject_io_error(Path.open, "apart.json"))
        found = find("a dog", album)
    assert get_names(found) == ["a doubtful.json"] and "3 files could not be read" in found.notes[-1]
    assert len(find("a dog", album)) == 3
    saved = get_stored_parts(album)
    assert "moved.png" in find("a dog", album).notes[-1]
    assert get_stored_parts(album) == saved


def test_find_skips_other_json_files(run, album):
    (album / "IMG_1.jpg.json").write_text('{"title": "IMG_1.jpg", "objects": [{"label": "dog"}]}')
    (album / "all.json").write_text(json.dumps({"scenes": [{"objects": []}] * 10_000}))
    assert not any("could not be read" in note for note in find("a dog", album).notes)
    result = run("see", album)
    assert (result.exit_code, result.stdout.count("\n")) == (0, 5)


def test_sheet_is_validated_early_and_tolerates_deleted_match(run, album, tmp_path):
    assert "looking at" not in run("find", "a dog", album, "--sheet", tmp_path / "sheet.txt").stderr
    found = find("a dog", album).best(2)
    Path(found.matches[0].image).unlink()
    assert found.contact_sheet().size and "Found 3 among" in found.to_html()


def test_index_of_older_model_is_deleted(album, tmp_path):
    labels = tmp_path / "labels.json"
    labels.write_text('{"images": [], "annotations": [], "categories": [{"id": 1, "name": "dog"}]}')
    options = Options(annotations=labels)
    for seconds in (1, 2):
        os.utime(labels, (seconds, seconds))
        find("a dog", album, options)
    (remaining,) = get_index_stem(album, options).parent.iterdir()
    assert list_index_files(get_index_stem(album, options)) == [remaining]


def test_small_changes_do_not_rewrite_index(tmp_path):
    def write_dog_scene(name, existence=0.8):
        write_scene(make_photo(("dog", 10, existence, "brown")), tmp_path / f"{name}.json")

    for number in range(40):
        write_dog_scene(number)
    find("a dog", tmp_path)
    (first,) = get_stored_parts(tmp_path)
    (tmp_path / "0.json").rename(tmp_path / "private name.json")
    find("a dog", tmp_path)
    (tmp_path / "private name.json").unlink()
    assert len(find("a dog", tmp_path)) == 39
    (first,) = get_stored_parts(tmp_path)
    assert b"private name" not in first.read_bytes() and b"\x000.json" not in first.read_bytes()
    for number in range(1, 9):
        write_dog_scene(number, existence=number / 9)
        find("a dog", tmp_path)
        assert first in get_stored_parts(tmp_path) and len(get_stored_parts(tmp_path)) <= 4
    assert find("a dog", tmp_path) == find("a dog", tmp_path, Options(cache=False))
    for number in range(9, 35):
        (tmp_path / f"{number}.json").unlink()
    assert find("a dog", tmp_path) == find("a dog", tmp_path, Options(cache=False)) and not first.exists()


def test_duplicate_index_parts_are_removed(album):
    found = find("a dog", album)
    (path,) = get_stored_parts(album)
    shutil.copy(path, path.with_stem(path.stem + "0"))
    assert find("a dog", album) == found and len(get_stored_parts(album)) == 1


def test_unsupported_index_version_is_rebuilt(album, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(index_format, "VERSION", "1")
        found = find("a dog", album)
    old, messages = get_stored_parts(album), []
    assert find("a dog", album, progress=messages.append) == found
    assert messages == ["looking at 5 new or changed files"] and not old & get_stored_parts(album)


def test_compact_preserves_row_order_of_narrow_tables(tmp_path):
    """NumPy concatenates such narrow tables in column-major order."""
    certain = make_photo(("dog", 10, 1, "red"))
    uncertain_attributes = [{"category": {"dog": 1.0}, "color": {"red": red, "black": 1 - red}} for red in (0.75, 0.6)]
    first, last = (
        replace(certain, objects=(replace(certain.objects[0], attributes=values),)) for values in uncertain_attributes
    )
    parts = [
        index_format.Index.from_scenes({name: scene}, {name: 0})
        for name, scene in zip("abc", (first, certain, last), strict=True)
    ]
    index_format.Index.concatenate(parts).compact().save(tmp_path / "index")
    (partition,) = index_format.Index.load(tmp_path / "index").partitions
    red = SceneTable(partition.columns).compute_confidences("exist(filter_color(scene, red))", partition.current)
    assert red.tolist() == [0.75, 1, 0.6]


def create_photo_directory(tmp_path):
    """Return a directory with one file that no perceiver can decode, so only an index can give it a scene."""
    directory = tmp_path / "photos"
    directory.mkdir()
    (directory / "dogs.jpg").write_bytes(b"not decodable")
    return directory


def install_version_2_index(directory, concepts=None):
    """Write the stored version 2 sample as the row of dogs.jpg, under the file name that its release used."""
    metadata, arrays = map_arrays(Path(__file__).parents[1] / "stored" / "index-v2.safetensors")
    arrays = dict(arrays) | {
        "0/names": np.frombuffer(b"dogs.jpg", np.uint8),
        "0/stamps": np.array([fingerprint_images(directory)["dogs.jpg"]]),
    }
    prefix = hash_content(str(directory.resolve()), repr(["auto", None, index_paths._SHIPPED_WEIGHTS, None, concepts]))
    path = get_index_stem(directory, Options()).with_name(f"{prefix[:32]}-{'0' * 32}-{'1' * 32}.safetensors")
    write_arrays(path, arrays, metadata)
    return path


def test_find_migrates_version_2_index_without_perceiving_photos(tmp_path):
    directory = create_photo_directory(tmp_path)
    path = install_version_2_index(directory)
    for progress in (print, pytest.fail):
        (match,) = find("a red dog", directory, progress=progress)
        assert match.confidence == 0.75 and not path.exists()
    write_scene(make_photo(("dog", 10, 1, "red")), directory / "new.json")
    assert get_names(find("a red dog", directory)) == ["new.json", "dogs.jpg"]


def test_version_2_index_is_outdated_if_a_model_file_changed_later(tmp_path):
    concepts = tmp_path / "concepts.safetensors"
    concepts.touch()
    path = install_version_2_index(create_photo_directory(tmp_path), concepts)
    assert index_paths._is_newer_than_models(path, Options(concepts=concepts))
    os.utime(path, (1, 1))
    assert not index_paths._is_newer_than_models(path, Options(concepts=concepts))


def test_new_shipped_weights_invalidate_only_tabletop_rows(tmp_path, scene, monkeypatch):
    directory = create_photo_directory(tmp_path)
    (directory / "table.png").write_bytes(b"not decodable")
    scenes = {"dogs.jpg": make_photo(("dog", 10, 1, "red")), "table.png": scene}
    stem = get_index_stem(directory, Options())
    index_format.Index.from_scenes(scenes, fingerprint_images(directory)).save(
        stem.with_name(f"{stem.name}-0.safetensors")
    )
    (tmp_path / "weights.safetensors").touch()
    monkeypatch.setattr(index_paths, "_SHIPPED_WEIGHTS", tmp_path / "weights.safetensors")
    messages = []
    assert get_names(find("a red thing", directory, progress=messages.append)) == ["dogs.jpg"]
    assert messages == ["looking at 1 new or changed file", "embedding 1 indexed file"]


@pytest.mark.parametrize("version", [2, 3])
def test_load_reads_stored_index(version):
    index = index_format.Index.load(Path(__file__).parents[1] / "stored" / f"index-v{version}.safetensors")
    (partition,) = index.partitions
    assert partition.names == ["dogs.json"] and index.faults == ["broken.png is not a picture"]
    red = SceneTable(partition.columns).compute_confidences("exist(filter_color(scene, red))", partition.current)
    assert red.tolist() == [0.75]


@pytest.mark.parametrize(
    ("description", "perceiver", "reason"),
    [
        ("a dog", "tabletop", "unknown word 'dog'"),
        ("how many cubes are there?", "tabletop", "describe what the images show"),
    ],
)
def test_unknown_word_skips_perception(tmp_path, demo, description, perceiver, reason):
    shutil.copy(demo, tmp_path)
    found = find(description, tmp_path, Options(perceiver=perceiver), progress=pytest.fail)
    assert found.status == "not_understood" and found.reason.startswith(reason)


def test_scene_file_extends_search_vocabulary(tmp_path, demo):
    shutil.copy(demo, tmp_path)
    quokka = SceneObject(0, {"category": {"quokka": 1.0}}, Box(0, 0, 9, 9))
    write_scene(
        build_photo_scene([quokka], build_photo_vocabulary(["quokka"]), (20, 20), "photo"), tmp_path / "zoo.json"
    )
    found = find("a quokka", tmp_path, Options(perceiver="tabletop"))
    assert get_names(found) == ["zoo.json"] and "1 file not searched, such as tabletop.png" in found.notes[0]
    assert get_names(find("a purple sphere", tmp_path)) == ["tabletop.png"]


def test_unknown_word_is_reported_after_first_batch(tmp_path, scene):
    for number in range(33):
        write_scene(scene, tmp_path / f"{number}.json")
    write_scene(make_photo(("dog", 10, 1, "brown")), tmp_path / "last.json")
    messages = []
    assert get_names(find("a dog", tmp_path, progress=messages.append)) == ["last.json"]
    assert "none of the first 32 can be searched (unknown word 'dog'" in messages[1]


def test_to_json_lines_escapes_file_names():
    matches = (Match('a}, {"status".png', 0.9), Match("b}, {", 0.8), Match("c\n.png", 0.7))
    lines = SearchResult("a dog", "ok", None, matches).to_json_lines().split("\n")
    assert [json.loads(line) for line in lines] == [match.to_json() for match in matches]
