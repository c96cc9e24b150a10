"""`eval taught`: the accuracy on other CLEVR images of concepts taught from five crops per value."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenelogic.backends.protocols import Region
from scenelogic.backends.views import crop_region
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics
from scenelogic.formats.clevr import ClevrDirectory
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.perception.concepts.few_shot import Floats, fit_classifier, softmax
from scenelogic.perception.concepts.taught import DEFAULT_ENCODER, encode_views, load_encoder
from scenelogic.perception.devices import choose_device
from scenelogic.progress import Progress, ignore_progress
from scenelogic.scene import Box, tabletop

_ATTRIBUTES = ("material", "shape", "color")
_SHOTS = 5
_MAX_IMAGES = 200
# The same for every shape, so that a crop's aspect ratio does not reveal the shape.
_CROP_TO_EXTENT = 1.3


@dataclass(frozen=True)
class _Crops:
    images: list[ImageArray]
    values: dict[str, NDArray[np.str_]]


def evaluate_taught(
    data: Path, seed: int = 0, device: str | None = None, progress: Progress = ignore_progress, *, draws: int = 200
) -> Metrics:
    """Draw examples from a fixed third of the images, and test on every object of the rest, occluded or not."""
    rng, dataset = np.random.default_rng(seed), ClevrDirectory(data)
    pairs = [(name, path) for name in sorted(dataset.scenes) if (path := dataset.picture(name))]
    pool = _crop_objects(dataset, [pair for pair in pairs if _is_example_image(pair[1])], rng)
    tests = _crop_objects(dataset, [pair for pair in pairs if not _is_example_image(pair[1])], rng)
    for name in _ATTRIBUTES:
        values, counts = np.unique(pool.values[name], return_counts=True)
        if len(values) < 2 or counts.min() < _SHOTS or not tests.images:
            raise InputError(f"{data} has too few objects with pixel_coords and an image: give 50 or more images")
    crop_encoder = load_encoder(DEFAULT_ENCODER, choose_device(device))
    progress(f"encoding {len(pool.images):,} example crops and {len(tests.images):,} test crops")
    views, features = encode_views(crop_encoder, pool.images), crop_encoder.encode(tests.images)
    sections = {}
    for name in _ATTRIBUTES:
        progress(f"teaching {name} {draws} times")
        sections[name] = _score_attribute(name, pool, views, tests, features, draws, rng)
    setup = {"draws": draws, "example_crops": len(pool.images), "test_crops": len(tests.images)}
    return Metrics({**sections, "setup": setup})


def _is_example_image(image: Path) -> bool:
    return zlib.crc32(image.stem.encode()) % 3 == 0


def _crop_objects(dataset: ClevrDirectory, pairs: Sequence[tuple[str, Path]], rng: np.random.Generator) -> _Crops:
    crops, objects = [], []
    for index in rng.permutation(len(pairs))[:_MAX_IMAGES]:
        name, path = pairs[index]
        image = read_picture(path)
        for obj in dataset.scenes[name].objects:
            if obj.pixel_coords and obj.size in tabletop.EXTENTS and obj.pixel_coords[2] > 0:
                x, y, depth = obj.pixel_coords
                focal = tabletop.CAMERA.with_size((image.shape[1], image.shape[0])).focal
                half = _CROP_TO_EXTENT * tabletop.EXTENTS[obj.size] / 2 * focal / depth
                crops.append(crop_region(Region(image, Box(x - half, y - half, x + half, y + half))).copy())
                objects.append(obj)
    return _Crops(crops, {name: np.array([obj.values[name] for obj in objects]) for name in _ATTRIBUTES})


def _score_attribute(
    name: str, pool: _Crops, views: Floats, tests: _Crops, features: Floats, draws: int, rng: np.random.Generator
) -> dict[str, float]:
    values, labels = np.unique(pool.values[name], return_inverse=True)
    truth = tests.values[name]
    pool_pixels, test_pixels = _make_thumbnails(pool.images), _make_thumbnails(tests.images)
    accuracies, confidences, baselines = [], [], []
    for _ in range(draws):
        chosen = np.array([rng.choice(np.flatnonzero(labels == label), _SHOTS, False) for label in range(len(values))])
        probabilities = softmax(fit_classifier(views[:, chosen.ravel()], labels[chosen.ravel()]).scores(features))
        accuracies.append((values[probabilities.argmax(axis=1)] == truth).mean())
        confidences.append(probabilities.max(axis=1).mean())
        means = pool_pixels[chosen].mean(axis=1)
        nearest = ((means**2).sum(axis=1) - 2 * test_pixels @ means.T).argmin(axis=1)
        baselines.append((values[nearest] == truth).mean())
    return {
        "accuracy": float(np.mean(accuracies)),
        "deviation": float(np.std(accuracies)),
        "worst_draw": float(min(accuracies)),
        "confidence": float(np.mean(confidences)),
        "nearest_mean_of_raw_pixels": float(np.mean(baselines)),
        "commonest_value": float(np.unique(truth, return_counts=True)[1].max() / len(truth)),
    }


def _make_thumbnails(crops: Sequence[ImageArray]) -> Floats:
    return np.stack([np.asarray(Image.fromarray(image).resize((16, 16)), dtype=np.float32).ravel() for image in crops])
