"""Searches of photos, with small fakes in place of SigLIP and the detector."""

import io
import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from scenelogic import InputError, Options, find, open_index, write_scene
from scenelogic.api import factories
from scenelogic.api.index_paths import get_embedding_stem, get_index_stem
from scenelogic.english.words import singularize_noun
from scenelogic.evaluation.find_accuracy import compute_average_precision
from scenelogic.formats.directories import fingerprint_images
from scenelogic.formats.pictures import read_picture, read_reduced_picture
from scenelogic.perception.grounding.models import Embedder
from scenelogic.perception.grounding.service import compute_count_probability
from scenelogic.retrieval.index import Index
from scenelogic.retrieval.store import list_index_files
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.photo import COCO_LABELS, COLORS, build_photo_scene, build_photo_vocabulary

# Each photo's words, and its objects as (category, left edge). A photo's green level is its index here.
PHOTOS = {
    "beach": ("beach strand", []),
    "crowd": ("beach strand man", [("person", 10), ("person", 60), ("umbrella", 150)]),
    "rain": ("street red man", [("person", 10), ("umbrella", 20), ("car", 150)]),
    "walk": ("street blue man", [("dog", 10), ("dog", 50), ("person", 100), ("car", 150)]),
    "kitchen": ("kitchen woman", [("person", 10), ("dog", 100)]),
}
WORDS = [
    *{word: None for text, _ in PHOTOS.values() for word in text.split()},
    *COLORS,
    "person",
    "dog",
    "car",
    "umbrella",
]
GREEN_STEP, WIDTH = 40, 64


def make_pixels(name):
    pixels = np.random.default_rng(0).integers(0, 255, (100, 200, 3), np.uint8)
    pixels[..., 1] = GREEN_STEP * (1 + list(PHOTOS).index(name))
    return pixels


def identify_photo(pixels):
    return list(PHOTOS)[round(pixels[..., 1].mean() / GREEN_STEP) - 1]


def make_scene(name):
    objects = [
        SceneObject(
            index, {"category": {category: 1.0}, "color": {"white": 1.0}}, Box(left, 10, left + 20, 50), existence=0.98
        )
        for index, (category, left) in enumerate(PHOTOS[name][1])
    ]
    return build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (200, 100), "photo")


class FakeModels:
    """Embeds a bag of words, with a cosine that SigLIP 2 gives a good caption if a photo has all of a text's."""

    def __init__(self):
        self.calls = Counter()

    def embed_text(self, text):
        self.calls["text"] += 1
        words = {singularize_noun(word) for word in text.lower().split()} & {*WORDS}
        embedding = np.zeros(WIDTH, np.float32)
        for word in words:
            embedding[WORDS.index(word)] = 0.6 / len(words)
        embedding[-1 - zlib.crc32(text.encode()) % 8] = np.sqrt(1 - embedding @ embedding)
        return embedding

    def embed_image(self, pixels):
        self.calls["image"] += 1
        text, objects = PHOTOS[identify_photo(pixels)]
        embedding = np.zeros(WIDTH, np.float32)
        embedding[[WORDS.index(word) for word in (*text.split(), *(category for category, _ in objects))]] = 0.23
        embedding[32 + WORDS.index(text.split()[0])] = np.sqrt(1 - embedding @ embedding)
        return embedding

    def embed_patches(self, pixels):
        return np.tile(self.embed_image(pixels), (4, 4, 1))

    def perceive_batch(self, images, nouns=()):
        self.calls["detector"] += len(images)
        return [make_scene(identify_photo(pixels)) for pixels in images]


@pytest.fixture
def models(monkeypatch):
    fake = FakeModels()
    monkeypatch.setattr(Embedder, "_model", fake)
    monkeypatch.setattr(factories, "_load_embedder", lambda name, *_: Embedder(name, lambda: None))
    monkeypatch.setattr(factories, "get_photo_perceiver", lambda options: fake)
    return fake


@pytest.fixture
def album(tmp_path, models):
    (directory := tmp_path / "album").mkdir()
    for name in PHOTOS:
        Image.fromarray(make_pixels(name)).save(directory / f"{name}.png")
    return directory


def get_names(result):
    return {Path(image).stem for image, _ in result}


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("a beach", {"beach", "crowd"}),
        ("show me photos of a kitchen", {"kitchen"}),
        ("a beach with no people", {"beach"}),
        ("no people", {"beach"}),
        ("two dogs", {"walk"}),
        ("exactly one person and no cars", {"kitchen"}),
        ("a dog left of a person", {"walk"}),
        ("a dog right of a person", {"kitchen"}),
        ("an umbrella on the left", {"rain"}),
        ("people with umbrellas", {"rain"}),
        ("a red car", {"rain"}),
        ("a car that is not red", {"walk"}),
        ("a woman", {"kitchen"}),
        ("a person without a kitchen", {"crowd", "rain", "walk"}),
        ("Are there more dogs than people?", {"walk"}),
        ("exist(filter_category(scene, car))", {"rain", "walk"}),
        ("a volcano", set()),
        ("a zebra", set()),
    ],
)
def test_find_retrieves_and_verifies_photos(album, description, expected):
    result = find(description, album)
    assert get_names(result) == expected and result.status == ("ok" if expected else "no_match")


def test_weak_similarity_matches_only_in_small_directory(album, models, monkeypatch):
    # SigLIP 2 gives a living room a cosine of 0.088 with "a living room". Among 100 photos, an unrelated one can too.
    monkeypatch.setattr(models, "embed_text", lambda text: 0.088 / 0.23 * np.eye(WIDTH)[WORDS.index("kitchen")])
    assert get_names(find("シマウマ", album)) == {"kitchen"}
    for index in range(95):
        (album / f"{index}.png").write_bytes((album / "beach.png").read_bytes())
    assert find("シマウマ", album).status == "no_match"


def test_distant_crowd_is_no_evidence_of_child(album, models, monkeypatch):
    attributes = {"category": {"person": 1.0}, "color": {"white": 1.0}}
    crowd = [SceneObject(index, attributes, Box(20 * index, 10, 20 * index + 3, 18)) for index in range(8)]
    scene = build_photo_scene(crowd, build_photo_vocabulary(COCO_LABELS), (200, 100), "photo")
    monkeypatch.setattr(models, "perceive_batch", lambda images, nouns=(): [scene] * len(images))
    assert "crowd" in get_names(find("a person", album))
    assert find("a child", album).status == "no_match"


def test_unparsed_text_is_searched_by_embedding_and_reported(run, album, models):
    result = run("find", "ein Tag am Strand und das Meer", album, "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [Path(row["image"]).stem for row in rows] == ["beach", "crowd"]
    assert rows[0]["unchecked"] == ["ein Tag am Strand und das Meer"]
    assert "similarity alone" in result.stderr and not models.calls["detector"]


def test_only_candidates_are_detected(album, models):
    result = find("a dog and a person", album, candidates=1)
    assert models.calls["detector"] == 1 and get_names(result) == {"walk", "kitchen"}
    result = find("exactly one person", album, candidates=1)
    assert models.calls["detector"] <= 2 and any("--candidates" in note for note in result.notes)
    assert get_names(find("exactly one person", album)) == {"rain", "walk", "kitchen"}


@pytest.mark.parametrize("description", ["a kitchen", "a red car and no dogs", "people with umbrellas"])
def test_repeated_search_calls_no_model_and_reads_no_image(album, models, monkeypatch, description):
    first = find(description, album)
    models.calls.clear()
    monkeypatch.setattr(Image, "open", pytest.fail)
    assert find(description, album, progress=pytest.fail) == first and not models.calls


def test_index_without_embeddings_is_extended(album, models):
    stem = get_index_stem(album, Options())
    scenes = {f"{name}.png": make_scene(name) for name in PHOTOS}
    Index.from_scenes(scenes, fingerprint_images(album)).save(path := stem.with_name(f"{stem.name}-0.safetensors"))
    assert get_names(find("a street with two dogs", album)) >= {"walk"}
    assert get_names(find("two dogs", album)) == {"walk"}
    assert path.exists() and not models.calls["detector"]


def test_changed_and_deleted_photos_update_embeddings(album):
    assert get_names(find("a kitchen", album)) == {"kitchen"}
    Image.fromarray(make_pixels("kitchen")).save(album / "beach.png")
    (album / "kitchen.png").unlink()
    assert get_names(find("a kitchen", album)) == {"beach"}
    assert not any(b"kitchen" in path.read_bytes() for path in list_index_files(get_embedding_stem(album, Options())))


def test_open_index_serves_several_searches(album):
    index = open_index(album, Options(cache=False))
    assert [get_names(index.search(text)) for text in ("a kitchen", "two dogs")] == [{"kitchen"}, {"walk"}]


def test_like_lists_similar_photos(run, album, tmp_path):
    pillow_heif.from_pillow(Image.fromarray(make_pixels("beach"))).save(album / "phone.HEIC")
    Image.fromarray(make_pixels("beach")).save(example := tmp_path / "example.png")
    result = run("find", "--like", example, album, "--sheet", tmp_path / "sheet.png")
    names = [Path(line).stem for line in result.stdout.splitlines()]
    assert names[:3] == ["beach", "phone", "crowd"] and "kitchen" not in names and (tmp_path / "sheet.png").exists()
    assert run("find", "--like", example, "a beach", album).exit_code == 2
    with pytest.raises(InputError, match=r"missing\.png"):
        find(None, album, like=tmp_path / "missing.png", progress=pytest.fail)


def test_photos_and_scene_files_are_searched_together(album, scene):
    write_scene(make_scene("walk"), album / "stored.json")
    write_scene(scene, album / "table.json")
    (album / "broken.jpg").write_bytes(b"not an image")
    result = find("two dogs", album)
    assert get_names(result) == {"walk", "stored"} and "broken.jpg" in result.notes[-1]
    assert result.contact_sheet().size
    assert get_names(find("a cyan cylinder", album)) == {"table"}


def test_tabletop_images_need_no_embedding(tmp_path, demo, models):
    Image.open(demo).convert("RGB").resize((1920, 1280)).save(tmp_path / "large.jpg", quality=95)
    assert len(find("a purple sphere", tmp_path)) == 1 and not models.calls


def test_reduced_jpeg_is_upright_and_at_least_min_side(tmp_path):
    image, exif, content = Image.linear_gradient("L").resize((1600, 1200)), Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    image.save(content, "JPEG", exif=exif)
    (path := tmp_path / "photo.jpg").write_bytes(content.getvalue())
    reduced = read_reduced_picture(path, 300)
    assert reduced.shape == (400, 300, 3)
    assert np.abs(reduced.astype(int) - read_picture(path)[::4, ::4]).max() < 4


def test_count_probability_and_average_precision():
    assert compute_count_probability([0.5, 0.5, 1], 2, 2) == 0.5 and compute_count_probability([], 0, 0) == 1
    assert compute_average_precision("axb", {*"abc"}) == pytest.approx((1 + 2 / 3) / 3)
