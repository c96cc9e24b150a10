"""The refitting searches of CSG2D: on the grid, from a sketch, and off the grid."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.csg2d import SIZE
from scenelogic.inversion.languages.goals import GOAL_IOU, MAX_OUTSIDE_LEVEL, MIN_INSIDE_LEVEL
from scenelogic.inversion.refitting.off_grid import OffGridModel
from scenelogic.inversion.refitting.outlines import compute_signed_distance
from scenelogic.inversion.refitting.solids import PIXEL_WEIGHT, GridModel, Solid, build_program, to_array
from scenelogic.inversion.refitting.spans import Weights, paint_layers
from scenelogic.inversion.refitting.stack import LayerStack, Refitter
from scenelogic.inversion.search import ScoredProgram, SearchState, get_history
from scenelogic.inversion.verification import find_silhouette_defect

# The error that a shape must remove to be kept, in canvas pixels.
_COST, _SKETCH_COST, _JITTER_COST, _OFF_GRID_COST = 3, 20, 50, 6
# The maximum rounds without improvement. _POLISH_ROUNDS applies to a stack that meets the goal but is not exact.
_STALE_ROUNDS, _POLISH_ROUNDS, _SKETCH_ROUNDS, _OFF_GRID_ROUNDS = 300, 12, 15, 60
_MAX_PEELING_ERROR = 0.05
# Searches for a shorter program, if the previous one meets the goal but loses a detail.
_SHORTENING_ATTEMPTS = 4
# The distance in pixels by which a stroke may deviate from the true edge.
_JITTER = 6
# A sketch with all four corners of the paper inside is as unlikely as one with two more shapes.
_CORNER_COST = 2 * _SKETCH_COST
# One polarity must be simpler than the other by more than one shape, because one shape can invert a drawing.
_MIN_POLARITY_MARGIN = 1.5 * _SKETCH_COST
_FULL_CANVAS = Solid(True, True, SIZE / 2, SIZE / 2, 240, 240, 0)
_WORKING_SIDE, _MAX_POLISH_SIDE, _SEARCH_TIME_SHARE = 256, 1024, 0.8


class _Recorder:
    """Evaluates stacks as programs in a search state, each linked to the edits that produced it."""

    def __init__(self, state: SearchState, to_canvas: Callable[[Solid], Solid] = lambda solid: solid) -> None:
        self.state, self.to_canvas = state, to_canvas
        self.candidates: dict[LayerStack[Solid], ScoredProgram] = {}

    def __call__(self, stack: LayerStack[Solid], parent: ScoredProgram | None = None) -> ScoredProgram:
        for step in get_history(stack):
            if step not in self.candidates:
                program = build_program([self.to_canvas(solid) for solid in step.layers])
                self.candidates[step] = self.state.evaluate(program, step.move, parent)
            parent = self.candidates[step]
        return self.candidates[stack]

    def record_all(self, stacks: Iterable[LayerStack[Solid]]) -> LayerStack[Solid]:
        for stack in stacks:
            self(stack)
        return stack


def _peel_stack(refitter: Refitter[Solid], model: GridModel) -> LayerStack[Solid]:
    """Return the initial stack. Peeling needs exact edges, so the stack is empty if it leaves a large error."""
    layers, stack = model.peel_layers(refitter.max_layers), None
    if model.compute_error(layers) > _MAX_PEELING_ERROR * model.area:
        layers = ()
    for count in range(1, len(layers) + 1):
        stack = refitter.make_stack(layers[:count], "read a shape from the outline", stack)
    return stack or refitter.make_stack((), "start")


def refit_solids(state: SearchState, rng: Generator, most: int = 16) -> None:
    """Fit up to `most` shapes, then shorten the program. Spare shapes make the goal easier to reach."""
    weights = PIXEL_WEIGHT * ((state.target >= MIN_INSIDE_LEVEL).astype(np.int16) - (state.target <= MAX_OUTSIDE_LEVEL))
    model, record = GridModel(weights, state), _Recorder(state)
    allowed = (1 - GOAL_IOU) * model.area
    cost = min(_COST, allowed / 2)
    refitter = Refitter(model, most, cost, rng, lambda: state.is_exhausted)

    def has_defect(stack: LayerStack[Solid]) -> bool:
        drawn = state.language.render(build_program(stack.layers))
        return find_silhouette_defect(drawn, state.target) is not None

    def get_round_limit(stack: LayerStack[Solid]) -> int:
        if stack.error <= cost:
            return 0
        return _POLISH_ROUNDS if stack.error < allowed and not has_defect(stack) else _STALE_ROUNDS

    best = record.record_all(refitter.search(_peel_stack(refitter, model), get_round_limit))
    limit = state.language.most_shapes
    if record(best).solved and len(best.layers) > limit:
        for _ in range(_SHORTENING_ATTEMPTS):
            shorter = record.record_all(replace(refitter, max_layers=limit).search(best, get_round_limit))
            if not record(shorter).solved:
                break
            if not has_defect(shorter) or has_defect(best):
                best = shorter
                break
    if record(best).solved or not state.best.solved:
        state.set_best(record(best))


def refit_sketch(state: SearchState, rng: Generator, most: int = 16) -> None:
    """Fit up to `most` shapes to the regions between the strokes.

    Strokes do not determine which side is inside, so both polarities are fitted and the simpler one is chosen.
    It counts as solved only if it is clearly simpler and leaves most corners of the canvas outside.
    """
    weights = _compute_weights(_fill_regions(state), SIZE, SIZE)
    models = GridModel(weights, state), GridModel(-weights, state)
    refitters = [Refitter(model, most, _SKETCH_COST, rng, lambda: state.is_exhausted) for model in models]

    def compute_corner_share(stack: LayerStack[Solid]) -> float:
        inside = paint_layers(to_array(stack.layers), SIZE, SIZE, most)[state.region]
        return float(inside[[0, 0, -1, -1], [0, -1, 0, -1]].mean())

    def fit_polarity(polarity: int, start: LayerStack[Solid] | None = None) -> tuple[float, int, LayerStack[Solid]]:
        stack = refitters[polarity].find_best(lambda _: _SKETCH_ROUNDS, start)
        return stack.loss + _CORNER_COST * compute_corner_share(stack), polarity, stack

    fits = [fit_polarity(0), fit_polarity(1)]
    for _, polarity, stack in fits[:2]:
        negative = (_FULL_CANVAS, *(solid._replace(adds=not solid.adds) for solid in stack.layers))
        start = refitters[1 - polarity].make_stack(negative, "swap inside and outside", stack)
        fits.append(fit_polarity(1 - polarity, start))
    min_loss, polarity, chosen = min(fits, key=lambda fit: fit[0])
    is_close = any(other != polarity and loss < min_loss + _MIN_POLARITY_MARGIN for loss, other, _ in fits)
    if is_close or compute_corner_share(chosen) >= 0.5:
        state.ambiguity = "the outline fits, but either side of it could be the inside"
    # Small shapes help to distinguish the polarities, but most of them only fit the jitter of the strokes.
    strict = replace(refitters[polarity], cost=_JITTER_COST)
    best = strict.find_best(lambda _: _SKETCH_ROUNDS, strict.make_stack(chosen.layers, chosen.move, chosen.parent))
    state.set_best(_Recorder(state)(best))


def swap_sides(state: SearchState, rng: Generator, max_shapes: int) -> None:
    """Refit a sketch with the opposite polarity to that of the best program."""
    model = GridModel(_compute_weights(~fill_sketch(state), SIZE, SIZE), state)
    refitter = Refitter(model, max_shapes, _JITTER_COST, rng, lambda: state.is_exhausted)
    state.set_best(_Recorder(state)(refitter.find_best(lambda _: 2 * _SKETCH_ROUNDS)))
    state.ambiguity = None


def fill_sketch(state: SearchState) -> ImageArray:
    """Return the sketch as coverage, with the polarity of the best program so far."""
    filled, drawn = _fill_regions(state), state.language.render(state.best.program)[state.region]
    return filled if np.mean((filled >= 128) == (drawn >= 128)) >= 0.5 else ~filled


def _fill_regions(state: SearchState) -> ImageArray:
    """Return the sketch as coverage with an arbitrary polarity, blurred along the strokes."""
    signed = np.clip(compute_signed_distance(state.target[state.region]) / _JITTER, -1, 1)
    return np.asarray(np.rint(127.5 * (1 + signed)), np.uint8)


def refine_off_grid(
    state: SearchState, rng: Generator, coverage: ImageArray, max_shapes: int = 16, is_sketch: bool = False
) -> None:
    """Fit off-grid shapes in a square window around the ink: search at a low resolution, then polish at a high one.

    With `is_sketch`, a shape must remove more error to be kept.
    """
    side = max(coverage.shape)
    left, top, width, height = cv2.boundingRect((coverage >= 128).view(np.uint8))
    span = min(side, round(1.5 * max(width, height, 1)) + 4)
    left, top = (max(0, min(start + (size - span) // 2, side - span)) for start, size in ((left, width), (top, height)))
    window, cost = coverage[top : top + span, left : left + span], _SKETCH_COST if is_sketch else _OFF_GRID_COST
    bounded = left > 0, top > 0, left + span < coverage.shape[1], top + span < coverage.shape[0]

    def make_stage(pixels: int, is_exhausted: Callable[[], bool]) -> tuple[Refitter[Solid], _Recorder]:
        model, unit = OffGridModel(_compute_weights(window, span, pixels), state, bounded), SIZE / side
        record = _Recorder(state, lambda solid: solid.transform(unit * span / pixels, unit * left, unit * top))
        return Refitter(model, max_shapes, cost, rng, is_exhausted), record

    deadline = state.seconds + _SEARCH_TIME_SHARE * (state.budget.seconds - state.seconds)
    refitter, record = make_stage(_WORKING_SIDE, lambda: state.is_exhausted or state.seconds > deadline)
    found = refitter.find_best(lambda stack: _POLISH_ROUNDS if stack.error < cost else _OFF_GRID_ROUNDS)
    latest = record(found)

    finest = min(2 * max(span, _WORKING_SIDE), _MAX_POLISH_SIDE)
    refitter, record = make_stage(finest, lambda: state.is_exhausted)
    start = refitter.make_stack(tuple(solid.transform(finest / _WORKING_SIDE) for solid in found.layers), "start")
    polished = next(refitter.search(start, lambda stack: 0))
    state.set_best(record(replace(polished, move="refit at full size", parent=None), latest))


def _compute_weights(coverage: ImageArray, span: int, side: int) -> Weights:
    """Return the weights of a square of `span` pixels, resized to `side`. Pixels outside `coverage` weigh 0."""
    height, width = (max(1, round(length * side / span)) for length in coverage.shape)
    resized = cv2.resize(coverage, (width, height), interpolation=cv2.INTER_AREA if side < span else cv2.INTER_LINEAR)
    weights = np.zeros((side, side), np.int16)
    weights[:height, :width] = np.rint((resized / np.float32(127.5) - 1) * PIXEL_WEIGHT)
    return weights
