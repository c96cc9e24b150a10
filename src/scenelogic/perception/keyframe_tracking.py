"""Tracks boxes through the keyframes of a fixed camera, between which objects may jump, turn, hide or change.

An object moves only to pixels that changed, which separates it from identical objects elsewhere. One that its
template no longer finds takes the changed pixels that no other object explains.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.color_templates import (
    COLOR_RADIUS,
    MAX_TEMPLATES,
    MIN_COINCIDENCE,
    MIN_FOREGROUND_SHARE,
    MIN_SAME_POSE_SCORE,
    ColorModel,
    Floats,
    MarkedFrame,
    Template,
    compute_similarity,
    quantize,
    shift_box,
    to_slices,
)
from scenelogic.scene import Box
from scenelogic.scene.geometry import compute_coverage, compute_mutual_coverage

_MIN_DIFFERENCE, _NO_COLOR = 20.0, -1000.0
_MIN_CHANGED_SHARE, _MIN_CLAIMED_SHARE = 0.03, 0.1
# Scores are relative to the object's score in the previous frame. Only an active object is expected to move.
_MIN_ACTIVE_SCORE, _MIN_PASSIVE_SCORE, _MIN_MOVE_MARGIN, _MIN_VISIBLE_SCORE = 0.2, 0.6, 0.15, 0.2
_MIN_UNALTERED_SCORE, _MIN_REAPPEARANCE_SCORE = 0.7, 0.6
_MAX_SCORE_TO_BEAT, _MIN_ROTATION_MARGIN, _MIN_NOVEL_SHARE = 0.95, 0.05, 0.25


class KeyframeTracker:
    """Follows the objects of `first` through later frames of the same size."""

    def __init__(self, first: MarkedFrame, model: ColorModel) -> None:
        self._model, self._classes, self._size = model, first.classes, first.image.shape[1::-1]
        self._pixels, self._boxes = model.resize(first.image), model.scale_boxes(first.boxes)
        self._reported = dict(first.boxes)
        self._box_sizes = {name: (b.right - b.left, b.bottom - b.top) for name, b in first.boxes.items() if b}
        self._templates = {name: model.templates[name][:1] for name in first.boxes}
        for name in self._boxes:
            template = model.cut_template(self._pixels, name, self._boxes, self._classes)
            self._templates[name] = [template] if template else []
        self._background = self._pixels.copy()
        for name, box in self._boxes.items():
            if self._classes[name] not in model.fixed_classes:
                self._background[to_slices(box)] = _NO_COLOR

    def update(self, image: ImageArray, active: Sequence[str] = ()) -> dict[str, Box | None]:
        """Return each object's box in `image`, or None. `active` objects are expected to move, the first most."""
        pixels = self._model.resize(image)
        # Undo a change of exposure.
        pixels = np.clip(pixels * np.median((self._pixels + 8) / (pixels + 8)), 0, 255).astype(np.float32)
        differences = abs(pixels - self._pixels).max(axis=-1)
        changed = (differences > max(_MIN_DIFFERENCE, 4 * float(np.median(differences)))).astype(np.float32)
        names = [
            name
            for name in dict.fromkeys([*active, *self._templates])
            if self._templates.get(name) and self._classes[name] not in self._model.fixed_classes and changed.any()
            if name not in self._boxes or changed[to_slices(self._boxes[name])].mean() > _MIN_CHANGED_SHARE
        ]
        moves: dict[str, Box] = {}
        previous, all_changed = dict(self._boxes), changed.copy()
        for name in names:
            if destination := self._find_move(name, pixels, changed, active):
                moves[name] = destination
            # The pixels that this object explains are no evidence for the next.
            if box := destination or self._boxes.get(name):
                template, region = self._templates[name][-1], to_slices(box)
                for color in template.colors[template.weights.sum(axis=(1, 2)) > _MIN_CLAIMED_SHARE]:
                    changed[region] *= 1 - compute_similarity(pixels[region], color)
        for is_illusion in (self._lands_on_peer, self._is_occluded):
            moves = {name: box for name, box in moves.items() if not is_illusion(name, moves)}
        moves = self._reassign_identical(moves)
        vacated = [self._boxes[name] for name in moves if name in self._boxes]
        self._boxes |= moves
        altered: list[str] = []
        for name in names:
            if name in moves:
                self._reported[name] = self._to_image_box(name)
            elif name in self._boxes and not any(compute_coverage(self._boxes[name], b) > 0.3 for b in moves.values()):
                uncovered_share = max((compute_coverage(self._boxes[name], box) for box in vacated), default=0.0)
                altered += [name] * self._update_in_place(name, pixels, uncovered_share)
        self._assign_leftover_changes(pixels, all_changed, previous, active, altered)
        self._pixels = pixels
        return dict(self._reported)

    def _score_in_place(self, name: str, pixels: Floats) -> float:
        box = self._boxes[name]
        scores = (t.match(_crop_padded(pixels, _fit_template(box, t))).max() for t in self._templates[name])
        return float(max(scores))

    def _find_move(self, name: str, pixels: Floats, changed: Floats, active: Sequence[str]) -> Box | None:
        is_active = name in active
        mask, min_score = changed.copy(), _MIN_REAPPEARANCE_SCORE
        if name in self._boxes:
            mask[to_slices(self._boxes[name])] = 1
            before = max(self._score_in_place(name, self._pixels), _MIN_VISIBLE_SCORE)
            min_score = before * (_MIN_ACTIVE_SCORE if is_active else _MIN_PASSIVE_SCORE)
            min_score = max(min_score, self._score_in_place(name, pixels) + _MIN_MOVE_MARGIN * before)
        if min_score >= _MAX_SCORE_TO_BEAT or not mask.any():
            return None
        left, top, width, height = cv2.boundingRect((mask > 0).astype(np.uint8))
        region = Box(left, top, left + width, top + height)
        score, box = max(_search(template, pixels, mask, region) for template in self._templates[name])
        if is_active and score < MIN_SAME_POSE_SCORE:
            # Another demonstration may show the object in its new pose.
            poses = (pose for pose in self._model.templates[name] if pose.resembles(self._templates[name][0]))
            score, box = max([(score, box), *(_search(pose, pixels, mask, region) for pose in poses)])
        for pose in self._templates[name][0].list_rotations() if is_active and score < _MAX_SCORE_TO_BEAT else ():
            turned_score, turned_box = _search(pose, pixels, mask, region)
            if turned_score > max(score + _MIN_ROTATION_MARGIN, _MIN_PASSIVE_SCORE):
                score, box = turned_score, turned_box
                self._add_template(name, pose)
        is_in_place = name in self._boxes and compute_mutual_coverage(box, self._boxes[name]) > MIN_COINCIDENCE
        if score >= min_score and not (is_in_place and score < MIN_SAME_POSE_SCORE):
            return box
        # New colors more likely belong to an argument that was never seen.
        may_alter = is_active and name in self._boxes and all(self._templates.get(other, True) for other in active)
        return self._find_altered(name, pixels, changed) if may_alter else None

    def _find_altered(self, name: str, pixels: Floats, changed: Floats) -> Box | None:
        """Return the box of a patch of new colors elsewhere, if `name` has left its own, and learn that appearance."""
        box, novel = self._boxes[name], changed * self._model.novelties[quantize(pixels)].astype(np.float32)
        novel[to_slices(box)] = 0
        window = np.ones((int(box.bottom - box.top), int(box.right - box.left)), np.float32)
        fits = window.shape[0] <= novel.shape[0] and window.shape[1] <= novel.shape[1]
        if (
            not fits
            or novel.sum() < _MIN_NOVEL_SHARE * window.size
            or self._score_in_place(name, pixels) > _MIN_VISIBLE_SCORE
        ):
            return None
        shares, covers = (cv2.matchTemplate(mask, window / window.size, cv2.TM_CCORR) for mask in (novel, changed))
        top, left = np.unravel_index((shares + covers * (shares >= _MIN_NOVEL_SHARE)).argmax(), shares.shape)
        found = shift_box(box, int(left) - box.left, int(top) - box.top)
        template = self._model.cut_template(pixels, name, {name: found}, self._classes, altered=True)
        if shares[top, left] < _MIN_NOVEL_SHARE or template is None:
            return None
        self._add_template(name, template)
        return found

    def _add_template(self, name: str, template: Template) -> None:
        self._templates[name] = [*self._templates[name][: MAX_TEMPLATES - 1], template]

    def _lands_on_peer(self, name: str, moves: Mapping[str, Box]) -> bool:
        """Return whether `name` would coincide with a stationary object of its class, which was merely uncovered."""
        peers = (other for other in self._boxes if other not in moves and self._classes[other] == self._classes[name])
        return any(compute_mutual_coverage(self._boxes[other], moves[name]) > MIN_COINCIDENCE for other in peers)

    def _is_occluded(self, name: str, moves: Mapping[str, Box]) -> bool:
        """Return whether `name` only seems to shift or swap, because an earlier mover covers it."""
        names = list(moves)
        earlier = [other for other in names[: names.index(name)] if self._classes[other] != self._classes[name]]
        is_covered = name in self._boxes and any(compute_coverage(self._boxes[name], moves[o]) > 0.1 for o in earlier)
        sources = (self._boxes[other] for other in earlier if other in self._boxes)
        if is_covered and compute_coverage(self._boxes[name], moves[name]) > 0.3:
            return True
        return is_covered and any(compute_coverage(moves[name], source) > 0.1 for source in sources)

    def _reassign_identical(self, moves: Mapping[str, Box]) -> dict[str, Box]:
        """Return `moves`, with the destinations of identical objects exchanged so that they keep their formation."""
        names = [name for name in moves if name in self._boxes]
        costs = np.full((len(names), len(names)), np.inf)
        for (row, name), (column, other) in itertools.product(enumerate(names), repeat=2):
            is_identical = self._templates[name][0].resembles(self._templates[other][0])
            if row == column or (is_identical and self._classes[name] == self._classes[other]):
                costs[row, column] = np.square(np.subtract(self._boxes[name], moves[other])).sum()
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        return {**moves, **{names[row]: moves[names[column]] for row, column in pairs}}

    def _update_in_place(self, name: str, pixels: Floats, uncovered_share: float) -> bool:
        """Return whether `name` no longer matches. If so, learn its new appearance, or hide it if nothing is left."""
        before, after = (self._score_in_place(name, frame) for frame in (self._pixels, pixels))
        was_empty, is_empty = (self._is_background(f[to_slices(self._boxes[name])]) for f in (self._pixels, pixels))
        is_uncovered = uncovered_share > 0.3
        is_unaltered = after >= _MIN_UNALTERED_SCORE * before and not (is_uncovered and after < _MIN_VISIBLE_SCORE)
        # An object in the background's colors still matches once it is gone, and seems gone once another leaves it.
        if is_unaltered and (was_empty or not is_empty or uncovered_share > MIN_FOREGROUND_SHARE):
            return False
        is_empty = is_empty or (after < _MIN_UNALTERED_SCORE * before and self._has_revealed_other(name, pixels))
        if not is_empty and (cut := self._model.cut_template(pixels, name, self._boxes, self._classes, altered=True)):
            self._add_template(name, cut)
        elif is_empty or after < _MIN_VISIBLE_SCORE * max(before, is_uncovered):
            self._hide(name)
        return True

    def _has_revealed_other(self, name: str, pixels: Floats) -> bool:
        """Return whether the box of `name` now shows only another movable object that it covered."""
        return any(
            self._score_in_place(other, pixels)
            > max(MIN_SAME_POSE_SCORE, self._score_in_place(other, self._pixels) + _MIN_MOVE_MARGIN)
            for other, box in self._boxes.items()
            if self._templates[other] and self._classes[other] not in (self._classes[name], *self._model.fixed_classes)
            if compute_mutual_coverage(box, self._boxes[name]) > MIN_COINCIDENCE
        )

    def _hide(self, name: str) -> None:
        del self._boxes[name]
        self._reported[name] = None

    def _is_background(self, crop: Floats) -> bool:
        """Return whether `crop` repeats a patch of the first frame that no movable object covers."""
        if not crop.size:
            return False
        errors = cv2.matchTemplate(self._background, crop, cv2.TM_SQDIFF)
        top, left = np.unravel_index(errors.argmin(), errors.shape)
        patch = self._background[top : top + crop.shape[0], left : left + crop.shape[1]]
        return bool(np.mean(abs(patch - crop).max(axis=-1) > COLOR_RADIUS) < MIN_FOREGROUND_SHARE)

    def _assign_leftover_changes(
        self,
        pixels: Floats,
        changed: Floats,
        previous: Mapping[str, Box],
        active: Sequence[str],
        altered: Collection[str],
    ) -> None:
        """Move each object that vanished, and each hidden `active` one, to changed pixels that no object explains."""
        movable = {name: box for name, box in previous.items() if self._classes[name] not in self._model.fixed_classes}
        moved = [name for name in self._templates if self._boxes.get(name) != previous.get(name)]
        leftover = changed.copy()
        for explained in filter(None, [boxes.get(name) for name in moved for boxes in (previous, self._boxes)]):
            leftover[to_slices(_grow_box(explained, 1))] = 0
        for name in dict.fromkeys([*active, *moved]):
            if name in self._boxes or name not in self._templates:
                continue
            # An argument that changes in place explains its own pixels, unless it turns into a new object.
            mask, stationary = leftover.copy(), [other for other in active if other in movable and other not in moved]
            for other in stationary:
                mask[to_slices(movable[other])] = 0
            box, replaced = self._locate_change(name, mask, active, has_vanished=name in previous), None
            if not box and not self._templates[name] and any(other in altered for other in stationary):
                box = movable[replaced := next(other for other in reversed(stationary) if other in altered)]
            if box and not self._is_background(pixels[to_slices(box)]):
                if replaced:
                    self._hide(replaced)
                    del self._templates[replaced][1:]
                    moved.append(replaced)
                self._boxes[name] = box
                self._reported[name] = self._to_image_box(name)
                if template := Template.from_pixels(
                    pixels[to_slices(box)], changed[to_slices(box)], changed[to_slices(box)] == 0
                ):
                    self._add_template(name, template)
                leftover[to_slices(box)] = 0

    def _locate_change(self, name: str, mask: Floats, active: Sequence[str], *, has_vanished: bool) -> Box | None:
        """Return a box for `name` around the densest part of `mask`: that of an object of its size, if any."""
        sizes = [self._box_sizes[name]] if name in self._box_sizes else list(self._box_sizes.values())
        width, height = (round(side * self._model.scale) for side in min(sizes, default=(0, 0), key=np.prod))
        if not 0 < width <= mask.shape[1] or not 0 < height <= mask.shape[0]:
            return None
        shares = cv2.matchTemplate(mask, np.full((height, width), 1 / (width * height), np.float32), cv2.TM_CCORR)
        if shares.max() < _MIN_CHANGED_SHARE:
            return None
        top, left = _find_central_maximum(shares.astype(np.float32))
        found = Box(left, top, left + width, top + height)
        # A new object may be thin. One that has vanished needs more evidence, except at another argument.
        is_certain = shares.max() >= (_MIN_NOVEL_SHARE if has_vanished else _MIN_CLAIMED_SHARE)
        for other in (*active, *(self._boxes if is_certain else ())):
            anchor = self._boxes.get(other)
            if anchor and abs(anchor.area / found.area - 1) < 1 - MIN_COINCIDENCE:
                is_peer = self._classes[other] == self._classes[name]
                if mask[to_slices(anchor)].mean() >= MIN_COINCIDENCE * shares.max():
                    return None if is_peer else anchor
        return found if is_certain else None

    def _to_image_box(self, name: str) -> Box:
        left, top, right, bottom = (edge / self._model.scale for edge in self._boxes[name])
        width, height = self._box_sizes.get(name, (right - left, bottom - top))
        x, y = (left + right - width) / 2, (top + bottom - height) / 2
        return Box(max(x, 0), max(y, 0), min(x + width, self._size[0]), min(y + height, self._size[1]))


def _search(template: Template, pixels: Floats, mask: Floats, region: Box) -> tuple[float, Box]:
    """Return the best score and box of `template` among the boxes that are centered in `region`."""
    height, width = template.weights.shape[1:]
    window = Box(region.left - width // 2, region.top - height // 2, region.right + width, region.bottom + height)
    window = window._replace(right=window.right - width // 2, bottom=window.bottom - height // 2)
    scores = template.match(_crop_padded(pixels, window), _crop_padded(mask, window))
    row, column = _find_central_maximum(scores)
    return float(scores.max()), shift_box(Box(0, 0, width, height), window.left + column, window.top + row)


def _find_central_maximum(scores: Floats) -> tuple[int, int]:
    """Return the row and column of the best score. Of equal ones, as within a plain patch, take the central one."""
    ties = np.argwhere(scores >= scores.max() - 1e-3)
    row, column = ties[np.linalg.norm(ties - ties.mean(axis=0), axis=1).argmin()].tolist()
    return row, column


def _fit_template(box: Box, template: Template) -> Box:
    """Return `box`, enlarged if necessary to hold `template`."""
    height, width = template.weights.shape[1:]
    return box._replace(right=max(box.right, box.left + width), bottom=max(box.bottom, box.top + height))


def _crop_padded(array: Floats, box: Box) -> Floats:
    """Return `box` of `array`. Outside the array, a mask is 0 and a pixel matches no color."""
    shape = (int(box.bottom - box.top), int(box.right - box.left), *array.shape[2:])
    crop, inside = np.full(shape, _NO_COLOR if array.ndim == 3 else 0.0, np.float32), array[to_slices(box)]
    row, column = max(-int(box.top), 0), max(-int(box.left), 0)
    crop[row : row + inside.shape[0], column : column + inside.shape[1]] = inside
    return crop


def _grow_box(box: Box, margin: float) -> Box:
    return Box(box.left - margin, box.top - margin, box.right + margin, box.bottom + margin)
