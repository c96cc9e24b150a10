"""Candidate predicates from pixels alone: the ways in which a skill changes how an object looks.

Each is a linear discriminant. Its direction is the change that one skill makes to a crop, after discounting the changes
that every other step makes (of light, background and cover), so it still holds when the object is somewhere else.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenelogic.backends.protocols import Region
from scenelogic.backends.views import crop_region
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.symbols import Atom
from scenelogic.planning.predicates.classifiers import LabelledFrame, Transition
from scenelogic.scene import Box

Vectors = NDArray[np.float64]


class _Detail(NamedTuple):
    """Pixels along a side, levels of each colour channel, and cells along a side of the layout."""

    side: int
    levels: int
    cells: int


# A whole frame needs more detail, as what changes in it is small.
_CROP, _FRAME = _Detail(24, 4, 4), _Detail(72, 6, 12)
_RIDGE = 0.05
# A change must be this many times the usual difference between frames, and be told apart this often when held out.
_VISIBLE, _RELIABLE = 1.5, 0.9
_FOLDS = 4
_MAX_CONTENT_AREA = 0.7


@dataclass(frozen=True)
class Appearance:
    """An object, or with no type the whole frame, looks as `skill` leaves it rather than as `skill` finds it.

    A `static` one looks like the objects that `skill` is used on, or with no skill like one cluster of objects, and
    keeps its value from the first frame. An `uncovered` one ignores the smaller objects within its box.
    """

    name: str
    types: tuple[str, ...]
    skill: str
    camera: int
    weights: tuple[float, ...]
    threshold: float
    static: bool = False
    uncovered: bool = False
    kind: Literal["appearance"] = "appearance"

    def __post_init__(self) -> None:
        if len(self.types) > 1 or self.camera < 0 or len(self.weights) != count_weights(bool(self.types)):
            raise ValueError(f"the weights of {self.name} do not fit its types")

    @property
    def meaning(self) -> str:
        if not self.skill:
            return f"the {self.types[0]} has one of the appearances that recur (camera {self.camera})"
        comparison = "like those used to" if self.static else "as it does after"
        return f"the {(*self.types, 'picture')[0]} looks {comparison} {self.skill} (camera {self.camera})"

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        seen = compute_descriptor(frame, arguments, self.camera, uncovered=self.uncovered)
        if seen is None or (self.static and frame.previous):
            # What is out of sight is taken to be as it was.
            return frame.was_true(Atom(self.name, arguments))
        return bool(seen @ self.weights > self.threshold)


def compute_descriptor(
    frame: LabelledFrame, arguments: tuple[str, ...], camera: int, *, uncovered: bool = False
) -> Vectors | None:
    """The colours, their layout and the edges of one object's crop, or of the whole frame if there is no object."""
    if uncovered and arguments and (crop := _erase_contents(frame, arguments[0], camera)) is not None:
        return _describe_region(Region(crop, Box(0, 0, *crop.shape[1::-1])))
    key = ("appearance", arguments, camera)
    if key not in frame.memo:
        box = frame.observation.box(arguments[0], camera) if arguments else None
        visible = camera < len(frame.observation.pictures) and (box is not None or not arguments)
        if not visible:
            frame.memo[key] = None
        elif frame.previous and key in frame.previous.memo and _is_unchanged(frame, frame.previous, arguments, camera):
            frame.memo[key] = frame.previous.memo[key]
        else:
            frame.memo[key] = _describe_region(Region(frame.observation.pictures[camera], box))
    seen: Vectors | None = frame.memo[key]
    return seen


def _erase_contents(frame: LabelledFrame, name: str, camera: int) -> ImageArray | None:
    """Return the crop of `name` with smaller objects painted over, or None if they cover none or most of it."""
    observation, box = frame.observation, frame.observation.box(name, camera)
    if box is None or camera >= len(observation.pictures):
        return None
    others = (observation.box(other, camera) for other in observation.boxes)
    contents = [o for o in others if o and _is_overlapping(o, box) and o.area < _MAX_CONTENT_AREA * box.area]
    if not contents:
        return None
    crop = crop_region(Region(observation.pictures[camera], box)).copy()
    is_covered = np.zeros(crop.shape[:2], np.bool_)
    for left, top, right, bottom in np.subtract(contents, box[:2] * 2).round().clip(0).astype(int):
        is_covered[top:bottom, left:right] = True
    if is_covered.mean() > _MAX_CONTENT_AREA:
        return None
    crop[is_covered] = np.median(crop[~is_covered][::7], axis=0)
    return crop


def _is_unchanged(frame: LabelledFrame, previous: LabelledFrame, arguments: tuple[str, ...], camera: int) -> bool:
    """Return whether an object has the same box and pixels in both frames."""
    box = frame.observation.box(arguments[0], camera) if arguments else None
    if not box or previous.observation.box(arguments[0], camera) != box or camera >= len(previous.observation.pictures):
        return False
    after, before = (crop_region(Region(side.observation.pictures[camera], box)) for side in (frame, previous))
    return np.array_equal(before, after)


def _describe_region(region: Region) -> Vectors:
    side, levels, cells = _CROP if region.box else _FRAME
    pixels = np.asarray(Image.fromarray(crop_region(region)).resize((side, side), Image.Resampling.BOX)) / 255
    if region.box:
        # A box's rim is mostly background.
        along = np.hanning(side + 2)[1:-1]
    else:
        # Over a whole frame, a change of light would outweigh any object's.
        along = np.ones(side)
        pixels = np.minimum(0.6 * pixels / np.maximum(np.median(pixels, axis=(0, 1)), 0.1), 1)
    red, green, blue = np.maximum(1 - abs(pixels.reshape(-1, 3).T[..., None] * (levels - 1) - np.arange(levels)), 0)
    weighted = red * np.outer(along, along).reshape(-1, 1) / along.sum() ** 2
    colors = (weighted.T @ (green[:, :, None] * blue[:, None]).reshape(len(red), -1)).ravel()
    layout = pixels.reshape(cells, side // cells, cells, side // cells, 3).mean((1, 3)).ravel()
    edges = [abs(np.diff(pixels, axis=axis)).mean() for axis in (0, 1)]
    # The root lets a colour that fills little of a frame count, wherever it is.
    return np.concatenate([2 * colors if region.box else 6 * np.sqrt(colors), layout / 4, np.multiply(edges, 4)])


def count_weights(cropped: bool) -> int:
    _, levels, cells = _CROP if cropped else _FRAME
    return levels**3 + 3 * cells**2 + 2


def propose_appearances(
    frames: Sequence[LabelledFrame], groups: Sequence[Sequence[Transition]]
) -> Iterator[tuple[Appearance, float]]:
    """Each with its cost. Whole frames are used only for a camera in which no object has a box."""
    for camera in range(max(len(frame.observation.pictures) for frame in frames)):
        objects = ((frame, name, kind) for frame in frames for name, kind in frame.task.objects.items())
        boxed: set[tuple[str, ...]] = {(kind,) for frame, name, kind in objects if frame.observation.box(name, camera)}
        for types in sorted(boxed or {()}):
            by_frame = (_list_pairs(frame, frame.list_groundings(types), camera) for frame in frames)
            everyday = np.array([pair for pairs in by_frame for pair in pairs])
            initial = ((frame, args) for frame in frames if not frame.previous for args in frame.list_groundings(types))
            starts = [seen for frame, args in initial if (seen := compute_descriptor(frame, args, camera)) is not None]
            for label, changes in _group_causes(types, groups).items():
                shown = [_list_pairs(change.after, change.find_groundings(types), camera) for change in changes]
                pairs = [max(own, key=lambda pair: float(np.linalg.norm(pair[1] - pair[0]))) for own in shown if own]
                if pairs and (found := _fit_discriminant(np.array(pairs), everyday, starts, bool(types))):
                    weights, threshold, uncertainty = found
                    name = "-".join([*types, "after", label])
                    occlusion = float(np.mean([_score_occlusion(step, types, camera) for step in changes]))
                    cost = 1.25 + uncertainty + occlusion
                    yield Appearance(name, types, label, camera, tuple(weights.tolist()), threshold), cost


def _group_causes(types: tuple[str, ...], groups: Sequence[Sequence[Transition]]) -> dict[str, list[Transition]]:
    """Steps that might share an effect. Only a whole frame's change depends on the skill's other objects."""
    causes: dict[str, list[Transition]] = {}
    for group in groups:
        objects, skill = group[0].before.task.objects, group[0].skill
        kinds = [objects[name] for name in skill.arguments]
        if not types or types[0] in kinds or not _is_skill_argument(types[0], skill.name, groups):
            causes.setdefault(skill.name if types else "-".join([skill.name, *kinds]), []).extend(group)
    return causes


def _score_occlusion(change: Transition, types: tuple[str, ...], camera: int) -> float:
    """2 if other boxes came onto or left the object's, since they and not the object may be what changed."""

    def find_overlapping(frame: LabelledFrame, name: str) -> set[str]:
        boxes = {other: box for other in frame.task.objects if (box := frame.observation.box(other, camera))}
        return {other for other, box in boxes.items() if name in boxes and _is_overlapping(box, boxes[name])}

    names = [name for arguments in change.find_groundings(types) for name in arguments]
    occluded = (find_overlapping(change.before, name) != find_overlapping(change.after, name) for name in names)
    return 2.0 * (bool(names) and all(occluded))


def _is_overlapping(first: Box, second: Box) -> bool:
    across = min(first.right, second.right) - max(first.left, second.left)
    return across > 0 and min(first.bottom, second.bottom) > max(first.top, second.top)


def _is_skill_argument(kind: str, skill: str, groups: Sequence[Sequence[Transition]]) -> bool:
    steps = (change for change, *_ in groups if change.skill.name == skill)
    return any(change.before.task.objects[name] == kind for change in steps for name in change.skill.arguments)


def _list_pairs(frame: LabelledFrame, groundings: Iterable[tuple[str, ...]], camera: int) -> list[Vectors]:
    """How each object looked before and after the step that led here."""
    if frame.previous is None:
        return []
    seen = [[compute_descriptor(side, args, camera) for side in (frame.previous, frame)] for args in groundings]
    return [np.array([before, after]) for before, after in seen if before is not None and after is not None]


def _fit_discriminant(
    pairs: Vectors, everyday: Vectors, starts: Sequence[Vectors], cropped: bool
) -> tuple[Vectors, float, float] | None:
    """Return weights, a threshold, and the uncertainty on other frames; or None if the skill shows no change."""
    drift = everyday[:, 1] - everyday[:, 0]
    # In a whole frame every step moves something, so only the test on held-out steps can tell a real change.
    usual = float(np.quantile(np.linalg.norm(drift, axis=1), 0.25)) if cropped else 0.0
    changes = pairs[:, 1] - pairs[:, 0]
    if len(pairs) > 1:
        usual = min(usual, float(np.linalg.norm(changes.std(0, ddof=1))))
    if np.linalg.norm(changes.mean(0)) <= _VISIBLE * usual + 1e-6:
        return None
    # Left among the nuisances, the skill's own steps would be explained away one by one.
    own = {row.tobytes() for row in changes}
    drift = drift[[row.tobytes() not in own for row in drift]]
    # Objects and rooms also differ between demonstrations, which no single step shows.
    variety = np.diff(np.reshape(starts, (-1, drift.shape[1])), axis=0)
    drift = np.concatenate([drift, variety * np.sqrt(max(len(drift), 1) / max(len(variety), 1))])
    folds = np.arange(len(pairs)) % _FOLDS
    right = []
    for fold in np.unique(folds) if len(pairs) > 1 else ():
        weights, threshold = _fit_direction(pairs[folds != fold], drift)
        right += ((pairs[folds == fold] @ weights > threshold) == (False, True)).ravel().tolist()
    if right and np.mean(right) < _RELIABLE:
        return None
    weights, threshold = _fit_direction(pairs, drift)
    # The skill's own frames lie half a unit either side of the threshold.
    unclear = abs(everyday @ weights - threshold) < 0.25
    return weights.round(5), threshold, min(10 * float(unclear.mean()), 2.0)


def _fit_direction(pairs: Vectors, drift: Vectors) -> tuple[Vectors, float]:
    """Fisher's direction. `drift` may hold the same change or its reverse, by another skill: that only rescales it."""
    means = pairs.mean(0)
    change = means[1] - means[0]
    spread = (pairs - means).reshape(-1, len(change))
    noise = np.concatenate([drift / np.sqrt(2 * len(drift) or 1), spread / np.sqrt(len(spread))])
    ridge = _RIDGE**2 * (change @ change) + 1e-9
    weights = np.linalg.solve(noise.T @ noise + ridge * np.eye(len(change)), change)
    weights /= weights @ change + 1e-12
    return weights, float(weights @ means.mean(0))
