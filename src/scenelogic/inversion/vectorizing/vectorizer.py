"""Turns an image into a verified vector program."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.inversion.export.drawing import MAX_SIDE
from scenelogic.inversion.framing import ImageSpec, choose_backdrop, is_blank
from scenelogic.inversion.languages.vector import VECTOR
from scenelogic.inversion.result import BLANK_REASON, Inversion, SearchStep
from scenelogic.inversion.vector.elements import Element, build_tree
from scenelogic.inversion.vectorizing import preprocessing
from scenelogic.inversion.vectorizing.assembly import build_blocks, format_color_literal
from scenelogic.inversion.vectorizing.layers import LayerFitter
from scenelogic.inversion.vectorizing.ordering import collect_votes, order_layers
from scenelogic.inversion.vectorizing.photos import classify_image, is_shaded
from scenelogic.inversion.vectorizing.segmentation import MAX_REGIONS, segment_image
from scenelogic.inversion.vectorizing.snapping import Snapper
from scenelogic.inversion.vectorizing.targets import Objective
from scenelogic.inversion.vectorizing.verification import compute_min_area, verify_canvas
from scenelogic.language.tree import MAX_NODES, Node

# The default tolerance is 1 pixel for longer sides in this range, and in proportion outside it.
_MIN_REFERENCE_SIDE, _MAX_REFERENCE_SIDE = 256, 1024
_MIN_DEFAULT_TOLERANCE = 0.5
# The squared error, in pixels of full contrast, that a number must remove at a tolerance of 1.
_NUMBER_COST = 0.8
# The share of the tolerance at which a program that fails verification is fitted again.
_RETRY_SHARE = 0.7
# A strip is a line, rather than a part, up to this width in pixels or this share of the longer side.
_MAX_LINE_PIXELS, _MAX_LINE_SHARE = 4.0, 0.012
_PHOTO_REASON = "the image is not a drawing: it has texture or shading instead of flat colours, as a photo does"
_COMPLEX_REASON = f"the drawing is too complex: the limits are {MAX_REGIONS:,} regions and {MAX_NODES:,} program nodes"


class _PhotoError(Exception):
    """A textured image whose regions show that it is a photo."""


class _Attempt(NamedTuple):
    """`palette` has the colours of `canvas`, the background first. `fit_count` is the number of shapes fitted."""

    canvas: Element
    palette: np.ndarray
    fit_count: int


@dataclass(frozen=True)
class Vectorizer:
    """`tolerance` is in pixels, or None for the default. After `seconds` of CPU time, shapes become plain polygons."""

    tolerance: float | None
    seconds: float
    width_mm: float | None = None

    def __call__(self, image: ImageArray) -> Inversion:
        """Invert an RGB or RGBA `image`."""
        picture = image if image.shape[2] == 3 else read_picture(image, choose_backdrop)
        spec, pixels = ImageSpec(image.shape[1], image.shape[0]), preprocessing.premultiply_alpha(image)
        if is_blank(pixels):
            return Inversion(VECTOR, picture, spec, reason=BLANK_REASON)
        if (kind := classify_image(pixels)) == "photo":
            return Inversion(VECTOR, picture, spec, reason=_PHOTO_REASON, empty_status="no_program")
        _compile_kernels()
        started, deadline, notes = time.perf_counter(), time.thread_time() + self.seconds, []
        if (flattened := preprocessing.flatten_lighting(pixels)) is not None:
            pixels = flattened
            notes.append("the uneven lighting of the paper was removed")
        try:
            best = self._find_best_attempt(pixels, lambda: time.thread_time() > deadline, kind == "textured")
        except _PhotoError:
            return Inversion(VECTOR, picture, spec, reason=_PHOTO_REASON, empty_status="no_program")
        if best is None:
            return Inversion(VECTOR, picture, spec, reason=_COMPLEX_REASON, empty_status="no_program")
        (canvas, _, fit_count), score, defect = best
        if not canvas.children:
            return Inversion(VECTOR, picture, spec, reason="the image is blank, apart from specks or uneven lighting")
        if time.thread_time() > deadline:
            notes.append("time ran out, so more --seconds may give a shorter program")
        if defect and kind == "textured":
            defect += "; the image has texture or shading, so it may be a photo and not a drawing"
        steps = tuple(_list_steps(canvas))
        outcome = steps[-1].program, score, defect, fit_count, time.perf_counter() - started
        return Inversion(VECTOR, picture, spec, *outcome, steps, tuple(notes), self.width_mm)

    def _find_best_attempt(
        self, image: ImageArray, is_timed_out: Callable[[], bool], is_textured: bool
    ) -> tuple[_Attempt, float, str | None] | None:
        """Return an attempt with its score and defect. A large image is fitted reduced, unless that loses a detail."""
        side, blur_factor = max(image.shape[:2]), preprocessing.measure_blur(image)
        relative = max(min(side / _MIN_REFERENCE_SIDE, 1), side / _MAX_REFERENCE_SIDE, _MIN_DEFAULT_TOLERANCE)
        tolerance = self.tolerance or max(relative, blur_factor if blur_factor > 1 else 0)
        fine_factor = min(math.ceil(side / (2 * _MAX_REFERENCE_SIDE)), int(tolerance))
        min_factor = max(blur_factor, fine_factor, math.ceil(side / MAX_SIDE))
        max_factor = max(min_factor, min(math.ceil(side / _MAX_REFERENCE_SIDE), int(1.5 * tolerance)))
        best = None
        for factor, share in ((max_factor, 1), (min_factor, _RETRY_SHARE)):
            if (attempt := _fit_image(image, factor, share * tolerance, is_timed_out, is_textured)) is None:
                break
            score, defect = verify_canvas(attempt.canvas, attempt.palette, image, min_factor, tolerance)
            if best is None or defect is None or score > best[1]:
                best = attempt, score, defect
            if defect is None or is_timed_out() or is_textured:
                break
        return best


def _fit_image(
    image: ImageArray, factor: int, tolerance: float, is_timed_out: Callable[[], bool], is_textured: bool = False
) -> _Attempt | None:
    """Fit `image` reduced by `factor`. Return None if it is too complex, and raise _PhotoError if it is a photo."""
    reduced = preprocessing.reduce_image(image, factor)
    noise = preprocessing.measure_noise(reduced)
    if (segmentation := segment_image(reduced, noise, compute_min_area(noise, factor))) is None:
        return None
    if is_textured and is_shaded(segmentation, max(image.shape[:2])):
        raise _PhotoError
    objective = Objective(tolerance / factor, _NUMBER_COST * (tolerance / factor) ** 3 * (1 + min(noise, 8) / 4))
    palette = segmentation.palette[list(dict.fromkeys(segmentation.color_indices.tolist()))]
    max_line_width = max(_MAX_LINE_PIXELS, _MAX_LINE_SHARE * max(reduced.shape))
    votes = collect_votes(segmentation, max_line_width)
    fitter = LayerFitter(segmentation, objective, max_line_width, len(palette) <= 2, is_timed_out)
    layers = fitter.fit_layers(order_layers(segmentation, votes), votes)
    blocks = build_blocks(segmentation, layers, Snapper(objective, factor))
    canvas = Element("canvas", image.shape[1::-1], tuple(blocks), format_color_literal(palette[0]))
    node_count = sum(1 + len(part.numbers) + bool(part.color) for part in canvas.walk())
    return _Attempt(canvas, palette, fitter.fit_count) if node_count <= MAX_NODES else None


@cache
def _compile_kernels() -> None:
    """Fit a small line drawing, so that compilation does not count against a timeout."""
    image = np.full((24, 24, 3), 255, np.uint8)
    image[4:20, 4] = image[19, 4:20] = 0
    _fit_image(image, 1, 1.0, lambda: False)


def _list_steps(canvas: Element) -> Iterator[SearchStep]:
    """Yield the program after each of its blocks."""
    tree = build_tree(canvas)
    head_size = len(tree.args) - len(canvas.children)
    for count, block in enumerate(canvas.children, 1):
        move = f"fill with {block.color}" if block.color else "cut holes"
        yield SearchStep(move, None, Node(tree.name, tree.args[: head_size + count]))
