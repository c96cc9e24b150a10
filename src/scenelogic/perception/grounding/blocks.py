"""Finds toy cubes, cylinders, spheres and cones in a photo: colour regions propose them, and SigLIP classifies them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from scenelogic.backends.views import resize_image
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.grounding.service import Grounding, sigmoid
from scenelogic.perception.photo.color_regions import ColorRegion, propose_color_regions
from scenelogic.perception.photo.colors import compute_color_fractions, estimate_colors
from scenelogic.scene import Box, Scene, SceneObject
from scenelogic.scene.geometry import compute_coverage, compute_gap, get_center
from scenelogic.scene.photo import BLOCK_SHAPES, build_photo_scene, build_photo_vocabulary

_SHAPE_TEMPLATES = ("a {}", "a 3d {} shape", "a photo of a toy {}")
_OTHER_CAPTIONS = (
    *("a blurry background", "a table surface", "a shadow", "a hand", "a person", "a wall", "furniture", "a cup"),
    *("a bottle", "a chair", "a shoe", "a vehicle", "a sign", "clothing", "an animal", "a window", "a floor"),
)
_FOOD_CAPTIONS = ("a fruit", "food")
# What the detector takes a ball for.
_ROUND_CATEGORIES = ("sports ball", "apple", "orange")
_MAX_REGIONS, _MAX_DETECTIONS = 20, 4
# A region that is this distinct and convex is worth loading SigLIP for, when nobody asked about blocks.
_DISTINCT_CONTRAST, _DISTINCT_SOLIDITY, _DISTINCT_AREA = 0.14, 0.95, 0.008


class _Proposal(NamedTuple):
    box: Box
    prior_logit: float
    region: ColorRegion | None


def may_show_blocks(grounding: Grounding) -> bool:
    """Return whether the photo has a distinct convex region that SigLIP takes for a block, on a plain background."""
    if not _has_plain_background(grounding.pixels):
        return False
    # A distinct patch of a person, an animal or a vehicle is clothing or paint.
    hosts = {name for noun in ("person", "animal", "vehicle") for name in grounding.get_categories(noun)}
    covers = [
        member.box
        for member in grounding.scene.objects
        if member.box and member.existence > 0.9 and member.value("category") in hosts
    ]
    boxes = [
        box
        for box, _, region in _propose_blocks(grounding)
        if region and region.contrast > _DISTINCT_CONTRAST and region.solidity > _DISTINCT_SOLIDITY
        if region.mask.mean() > _DISTINCT_AREA and _get_aspect_ratio(box) < 2.5
        if all(compute_coverage(box, cover) < 0.8 for cover in covers)
    ]
    return any(_classify(grounding, box, _FOOD_CAPTIONS)[1] > 2.5 for box in boxes[:3])


def add_blocks(grounding: Grounding) -> Scene:
    """Return the photo's scene with its blocks, which have `shape` and `color`, in place of what was detected there."""
    scene, blocks = grounding.scene, _find_blocks(grounding)
    boxes = [block.box for block in blocks if block.box and block.present]
    others = [
        member
        for member in scene.objects
        if member.box and sum(compute_coverage(member.box, box) for box in boxes) < 0.4
    ]
    first_id = max((member.id for member in scene.objects), default=-1) + 1
    blocks = [replace(block, id=first_id + index) for index, block in enumerate(blocks)]
    vocabulary = build_photo_vocabulary((*scene.vocabulary.attribute("category").values, *BLOCK_SHAPES))
    merged = build_photo_scene([*blocks, *others], vocabulary, grounding.size, f"{scene.source}, with toy blocks")
    return replace(merged, confidence=scene.confidence)


def select_blocks(scene: Scene) -> Scene:
    """Return the blocks of `scene` alone, with the relations that follow from their standing on one table."""
    blocks = [member for member in scene.objects if "shape" in member.attributes]
    relations: dict[str, list[tuple[int, int, float]]] = {name: [] for name in ("behind", "front", "on", "under")}
    for upper, lower in permutations(blocks, 2):
        assert upper.box and lower.box
        height = lower.box.bottom - lower.box.top
        if lower.box.bottom - upper.box.bottom > 0.1 * height:
            is_touching = compute_gap(upper.box, lower.box) < 0.03 * height
            is_stacked = is_touching and lower.box.left < get_center(upper.box)[0] < lower.box.right
            # Boxes cannot separate a stack from one block close behind another, so neither is given high confidence.
            stacked, behind = (0.55, 0.45) if is_stacked else (0.2, 0.58) if is_touching else (0.02, 0.9)
            relations["on"].append((upper.id, lower.id, stacked))
            relations["under"].append((lower.id, upper.id, stacked))
            relations["behind"].append((upper.id, lower.id, behind))
            relations["front"].append((lower.id, upper.id, behind))
    return replace(scene, objects=tuple(blocks), relations={name: tuple(pairs) for name, pairs in relations.items()})


def _has_plain_background(image: ImageArray) -> bool:
    """Return whether most of the image is free of texture."""
    thumbnail = resize_image(image, 128, 128).mean(axis=2)
    return bool(np.median(np.hypot(*np.gradient(thumbnail))) < 5)


def _propose_blocks(grounding: Grounding) -> list[_Proposal]:
    """Return the colour regions, and then the detector's strongest boxes, which also cover grey or patterned blocks."""
    scale = np.tile(grounding.size, 2)
    proposals = [
        _Proposal(Box(*(region.box * scale).round(1).tolist()), 25 * (min(region.contrast, 0.22) - 0.14), region)
        for region in propose_color_regions(grounding.pixels)[:_MAX_REGIONS]
    ]
    detected = [
        _Proposal(member.box, 1.0 if member.value("category") in _ROUND_CATEGORIES else -0.5, None)
        for member in grounding.scene.objects
        if member.box and member.value("category") not in ("person", "dining table")
        if all(compute_coverage(proposal.box, member.box) < 0.5 for proposal in proposals if proposal.prior_logit > 0)
    ]
    return proposals + detected[:_MAX_DETECTIONS]


def _find_blocks(grounding: Grounding) -> list[SceneObject]:
    candidates = []
    for proposal in _propose_blocks(grounding):
        shapes, margin = _classify(grounding, proposal.box)
        candidates.append((1.2 * (margin - 2) + proposal.prior_logit, shapes, proposal))
    blocks: list[SceneObject] = []
    kept: list[_Proposal] = []
    for logit, shapes, proposal in sorted(candidates, key=lambda candidate: -candidate[0]):
        # SigLIP also sees the neighbours in a crop, which can make an indistinct proposal look like a block.
        if any(compute_coverage(other.box, _get_square(proposal.box)) > 0.1 for other in kept):
            logit += 2 * min(proposal.prior_logit + 0.25, 0) if proposal.region else -4 * (proposal.prior_logit < 0)
        existence = 0.985 * sigmoid(logit - 2 * (_get_aspect_ratio(proposal.box) > 2.5))
        if existence > 0.05 and all(_compute_overlap(proposal, other) < 0.6 for other in kept):
            attributes = {**_get_color(grounding, proposal), "shape": shapes, "category": shapes}
            blocks.append(SceneObject(len(blocks), attributes, proposal.box, existence=round(existence, 4)))
            kept.append(proposal)
    return blocks


def _compute_overlap(weaker: _Proposal, stronger: _Proposal) -> float:
    """Return how much of `weaker` duplicates `stronger`. Regions of different hues are different blocks."""
    if weaker.region and stronger.region and weaker.region.hue @ stronger.region.hue < 0.9:
        return 0
    return max(compute_coverage(weaker.box, stronger.box), compute_coverage(stronger.box, weaker.box))


def _classify(grounding: Grounding, box: Box, other_captions: Sequence[str] = ()) -> tuple[dict[str, float], float]:
    """Return the probability of each shape, and the logit by which the best one beats every other caption."""
    captions = [template.format(shape) for shape in BLOCK_SHAPES for template in _SHAPE_TEMPLATES]
    logits = grounding.score_texts([*captions, *_OTHER_CAPTIONS, *other_captions], _get_square(box)).astype(float)
    shape_logits = logits[: len(captions)].reshape(len(BLOCK_SHAPES), -1).mean(axis=1)
    odds = np.exp(2 * (shape_logits - shape_logits.max()))
    shapes = dict(zip(BLOCK_SHAPES, (odds / odds.sum()).round(5).tolist(), strict=True))
    return shapes, float(shape_logits.max() - logits[len(captions) :].max())


def _get_aspect_ratio(box: Box) -> float:
    width, height = box.right - box.left, box.bottom - box.top
    return max(width, height) / max(min(width, height), 1)


def _get_square(box: Box) -> Box:
    (x, y), radius = get_center(box), 0.55 * max(box.right - box.left, box.bottom - box.top)
    return Box(x - radius, y - radius, x + radius, y + radius)


def _get_color(grounding: Grounding, proposal: _Proposal) -> dict[str, dict[str, float]]:
    if proposal.region is None:
        colors = estimate_colors(grounding.pixels, [proposal.box], [True])
        return {"color": colors[0]} if colors else {}
    mask = proposal.region.mask
    shares = compute_color_fractions(resize_image(grounding.pixels, *mask.shape[::-1])[mask])
    odds = {name: (share + 0.02) ** 2 for name, share in shares.items()}
    return {"color": {name: round(value / sum(odds.values()), 5) for name, value in odds.items()}}
