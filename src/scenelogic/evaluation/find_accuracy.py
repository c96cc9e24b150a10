"""`eval find --annotations`: the accuracy of `find` on photos, beside ranking by SigLIP 2's cosine alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from scenelogic.api.finding import DirectoryIndex, open_index
from scenelogic.checking.questions import add_article
from scenelogic.english.words import pluralize_noun
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.photos import is_held_out
from scenelogic.formats.coco import read_coco
from scenelogic.formats.records import read_json_lines
from scenelogic.progress import Progress
from scenelogic.scene import Box, Scene
from scenelogic.scene.geometry import get_center
from scenelogic.scene.photo import COCO_LABELS

type _Boxes = dict[str, list[Box]]

_MIN_RELEVANT_COUNT = 2
# As in the counting benchmark, an object under this fraction of its photo is too small to count.
_MIN_AREA = 0.01
# Model-labelled: things that the validation photos do not show. No constant was fitted to them.
_ABSENT_THINGS = (
    *("an octopus", "a gorilla", "a lighthouse", "a saxophone", "a flamingo", "a helicopter", "a pineapple"),
    *("an astronaut", "a squirrel", "a chainsaw", "a lobster", "a tank", "a hedgehog", "an accordion", "a glacier"),
    *(
        "fireworks",
        "a scuba diver",
        "a typewriter",
        "a peacock",
        "a circus",
        "a goat on a roof",
        "people playing chess",
    ),
    *("a snake in the grass", "two dolphins jumping", "a red tractor", "a wolf in the snow", "a man playing drums"),
)


class Caption(BaseModel):
    image: str
    caption: str


class _Search(NamedTuple):
    kind: str
    text: str
    classes: tuple[str, ...]
    is_relevant: Callable[[_Boxes], bool]


def evaluate_find(photos: Path, annotations: Path, captions: Path | None, progress: Progress) -> Metrics:
    """Search all of `photos`, and score the held-out half, whose boxes and captions no constant was fitted to."""
    truths = {name: scene for name, scene in read_coco(annotations).items() if (photos / name).is_file()}
    if not (held_out := {name: scene for name, scene in truths.items() if is_held_out(Path(name))}):
        raise InputError(f"{annotations} annotates no held-out photo in {photos}")
    index, counter = open_index(photos, progress=progress), RateCounter()
    searcher = _Searcher(index, photos)
    progress("searching for counts, absence and positions")
    sections = score_structured_searches(searcher, held_out)
    progress("searching for absent things")
    annotated = {name for scene in truths.values() for name in group_boxes(scene)}
    for text in (*_ABSENT_THINGS, *(add_article(name) for name in COCO_LABELS if name not in annotated)):
        counter.add("absent thing: nothing listed", "find", not searcher.search(text))
        counter.add("absent thing: nothing listed", "siglip_alone", not searcher.rank_by_cosine(text))
    for row in read_json_lines(captions, Caption) if captions else ():
        if captions and is_held_out(path := (captions.parent / row.image).resolve()):
            for method, rank in (("find", searcher.search), ("siglip_alone", searcher.rank_by_cosine)):
                best = [(photos / name).resolve() for name in rank(row.caption)[:1]]
                counter.add("caption: its photo is first", method, best == [path])
    return Metrics(counter.get_rates() | sections)


class _Searcher:
    def __init__(self, index: DirectoryIndex, directory: Path) -> None:
        self._index, self._directory = index, directory

    def search(self, text: str) -> list[str]:
        return [Path(image).relative_to(self._directory).as_posix() for image, _ in self._index.search(text)]

    def rank_by_cosine(self, text: str) -> list[str]:
        photos = self._index.photos
        return [photos.names[row] for row in np.argsort(-photos.compute_logits([text])[0]).tolist()]


def score_structured_searches(searcher: _Searcher, truths: dict[str, Scene]) -> dict[str, dict[str, Any]]:
    """Return the mean average precision for each kind of search. A relevant photo that is not listed scores 0.

    Each search is also scored without the photos in which one of its classes has an instance too small to count.
    """
    boxes = {name: group_boxes(scene) for name, scene in truths.items()}
    scores: dict[str, list[tuple[float, float]]] = defaultdict(list)
    are_listed_relevant: dict[str, list[bool]] = defaultdict(list)
    for search in _list_searches(boxes.values()):
        relevant = {name for name in truths if search.is_relevant(boxes[name])}
        if not _MIN_RELEVANT_COUNT <= len(relevant) < len(truths):
            continue
        rankings = searcher.search(search.text), searcher.rank_by_cosine(search.text)
        legible = {name for name, scene in truths.items() if not _has_small_instance(scene, search.classes)}
        for section, names in ((search.kind, truths), ("all three", truths), ("without small objects", legible)):
            if len(expected := relevant.intersection(names)) >= _MIN_RELEVANT_COUNT:
                ours, baseline = ([name for name in ranking if name in names] for ranking in rankings)
                are_listed_relevant[section] += [name in expected for name in ours]
                scores[section].append(
                    (compute_average_precision(ours, expected), compute_average_precision(baseline, expected))
                )
    return {
        section: {
            "searches": len(pairs),
            "find_map": fmean(ours for ours, _ in pairs),
            "siglip_alone_map": fmean(baseline for _, baseline in pairs),
            "find_precision": fmean(are_listed_relevant[section] or [0]),
        }
        for section in ("counts", "absence", "positions", "all three", "without small objects")
        if (pairs := scores[section])
    }


def compute_average_precision(ranking: Sequence[str], relevant: Collection[str]) -> float:
    ranks = [rank for rank, name in enumerate(ranking, 1) if name in relevant]
    return sum(count / rank for count, rank in enumerate(ranks, 1)) / len(relevant)


def _list_searches(photos: Collection[_Boxes]) -> Iterator[_Search]:
    """Yield searches for each class, and for each pair of classes that occur together in several of `photos`."""
    for name in sorted({name for boxes in photos for name in boxes if boxes[name]}):
        yield from _list_class_searches(name)
    pairs = Counter(pair for boxes in photos for pair in permutations(sorted(filter(boxes.__getitem__, boxes)), 2))
    for (first, second), count in sorted(pairs.items()):
        if count >= _MIN_RELEVANT_COUNT:
            yield from _list_pair_searches(first, second)


def _list_class_searches(name: str) -> Iterator[_Search]:
    plural = pluralize_noun(name)
    yield _Search("counts", f"exactly one {name}", (name,), lambda boxes: len(boxes[name]) == 1)
    yield _Search("counts", f"two {plural}", (name,), lambda boxes: len(boxes[name]) == 2)
    yield _Search("counts", f"at least three {plural}", (name,), lambda boxes: len(boxes[name]) >= 3)


def _list_pair_searches(first: str, second: str) -> Iterator[_Search]:
    def is_left(boxes: _Boxes) -> bool:
        return any(get_center(box)[0] < get_center(other)[0] for box in boxes[first] for other in boxes[second])

    classes, subject = (first, second), add_article(first)
    text = f"{subject} and no {pluralize_noun(second)}"
    yield _Search("absence", text, classes, lambda boxes: bool(boxes[first]) and not boxes[second])
    yield _Search("positions", f"{subject} left of {add_article(second)}", classes, is_left)


def group_boxes(scene: Scene) -> _Boxes:
    boxes: _Boxes = defaultdict(list)
    for member in scene.objects:
        if member.box:
            boxes[member.value("category")].append(member.box)
    return boxes


def _has_small_instance(scene: Scene, classes: Collection[str]) -> bool:
    assert scene.size is not None
    min_area, boxes = _MIN_AREA * scene.size[0] * scene.size[1], group_boxes(scene)
    return any(box.area < min_area for name in classes for box in boxes[name])
