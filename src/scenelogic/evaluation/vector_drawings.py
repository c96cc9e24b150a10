"""The vector sets of `eval drawings`. Default `invert` and vtracer are scored on their SVG, as resvg draws it."""

import cmath
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from scenelogic.api.inverting import invert
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import make_rate
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.pictures import ImageArray, encode_image, read_picture
from scenelogic.inversion.vector.svg import render_svg

_MIN_PART_IOU, _MAX_PART_NUMBERS = 0.99, 22
# A drawing that is called solved is wrong if its mean squared error is above this, about that of a tracer.
_MAX_SOLVED_ERROR = 0.001


class _Trace(NamedTuple):
    drawn: ImageArray
    number_count: int
    seconds: float
    is_solved: bool = False


def count_text_numbers(text: str) -> int:
    """Return the count of numbers in `text`, apart from its hexadecimal colours."""
    return len(re.findall(r"\d*\.?\d+", re.sub(r"#[0-9a-fA-F]+", "", text)))


def _run_invert(image: ImageArray) -> _Trace:
    result, seconds = time_call(lambda: invert(image))
    if result.program is None:
        raise InputError(f"a benchmark image has no program: {result.reason}")
    drawn = read_picture(render_svg(result.drawing.to_svg()))
    return _Trace(drawn, count_text_numbers(result.program), seconds, result.solved)


def _run_vtracer(image: ImageArray) -> _Trace:
    import vtracer

    png = encode_image(image, "PNG")
    # vtracer 0.6.15 crashes on Python 3.14 if it is given keyword arguments.
    svg, seconds = time_call(lambda: vtracer.convert_raw_image_to_svg(png, "png"))
    geometry = " ".join(re.findall(r' (?:d|transform)="([^"]*)"', svg))
    return _Trace(read_picture(render_svg(svg)), count_text_numbers(geometry), seconds)


def _trace_images(images: Sequence[ImageArray]) -> tuple[list[_Trace], list[_Trace]]:
    """Return our traces and vtracer's, after a warm-up."""
    _run_invert(images[0])
    return list(map(_run_invert, images)), list(map(_run_vtracer, images))


def _compute_error(trace: _Trace, image: ImageArray) -> float:
    return cv2.norm(trace.drawn, image, cv2.NORM_L2SQR) / (255**2 * image.size)


def _summarize_traces(ours: list[_Trace], theirs: list[_Trace], is_right: Sequence[bool]) -> dict[str, Any]:
    return {
        "called_solved": make_rate(sum(trace.is_solved for trace in ours), len(ours)),
        "wrongly_called_solved": sum(t.is_solved and not right for t, right in zip(ours, is_right, strict=True)),
        "median_numbers": float(np.median([trace.number_count for trace in ours])),
        "vtracer_median_numbers": float(np.median([trace.number_count for trace in theirs])),
        "median_ms": 1000 * float(np.median([trace.seconds for trace in ours])),
        "vtracer_median_ms": 1000 * float(np.median([trace.seconds for trace in theirs])),
    }


def score_emoji(images: Sequence[ImageArray]) -> dict[str, Any]:
    ours, theirs = _trace_images(images)
    errors, their_errors = (
        np.array(list(map(_compute_error, traces, images, strict=True))) for traces in (ours, theirs)
    )
    length_ratios = [our.number_count / their.number_count for our, their in zip(ours, theirs, strict=True)]
    return {
        "median_error_over_vtracer": float(np.median(errors / their_errors)),
        "worst_error_over_vtracer": float(np.max(errors / their_errors)),
        "median_numbers_over_vtracer": float(np.median(length_ratios)),
        **_summarize_traces(ours, theirs, (errors <= _MAX_SOLVED_ERROR).tolist()),
    }


def score_parts(images: Sequence[ImageArray]) -> dict[str, Any]:
    """Score dark or coloured parts on white."""
    ours, theirs = _trace_images(images)

    def is_faithful(trace: _Trace, image: ImageArray) -> bool:
        return has_same_outline(trace.drawn, image)

    def is_right_and_short(trace: _Trace, image: ImageArray) -> bool:
        drawn, expected = _mask_ink(trace.drawn), _mask_ink(image)
        is_close = np.count_nonzero(drawn & expected) > _MIN_PART_IOU * np.count_nonzero(drawn | expected)
        return bool(is_close and is_faithful(trace, image) and trace.number_count <= _MAX_PART_NUMBERS)

    def compute_rate(test: Callable[[_Trace, ImageArray], bool], traces: list[_Trace]) -> dict[str, Any]:
        return make_rate(sum(map(test, traces, images, strict=True)), len(images))

    return {
        "same_topology_and_edges": compute_rate(is_faithful, ours),
        "vtracer_same_topology_and_edges": compute_rate(is_faithful, theirs),
        "right_and_short": compute_rate(is_right_and_short, ours),
        **_summarize_traces(ours, theirs, list(map(is_faithful, ours, images, strict=True))),
    }


def _mask_ink(image: ImageArray) -> ImageArray:
    return np.asarray(image.min(axis=2) < 140, np.uint8)


def has_same_outline(drawn: ImageArray, image: ImageArray) -> bool:
    """Return whether two drawings on white have equally many parts and holes, and edges within one pixel."""
    for first, second in ((_mask_ink(drawn), _mask_ink(image)), (1 - _mask_ink(drawn), 1 - _mask_ink(image))):
        if cv2.connectedComponents(first)[0] != cv2.connectedComponents(second)[0]:
            return False
        kernel = np.ones((3, 3), np.uint8)
        if np.any(first > cv2.dilate(second, kernel)) or np.any(second > cv2.dilate(first, kernel)):
            return False
    return True


def sample_part(rng: np.random.Generator) -> ImageArray:
    """Return a random black part on white, with 7 to 33 round, square or slotted holes in a ring, a row or a grid."""
    side, layout = int(rng.integers(384, 900)), rng.choice(["ring", "row", "grid"])
    middle = complex(*(side * rng.uniform(0.48, 0.52, 2)))
    extent, count = side * rng.uniform(0.36, 0.45), int(rng.integers(7, 33))
    if layout == "ring":
        radius, phase = extent * rng.uniform(0.65, 0.8), rng.uniform(0, math.tau)
        offsets = [cmath.rect(radius, phase + math.tau * index / count) for index in range(count)]
        pitch = min(abs(offsets[1] - offsets[0]), extent - radius)
        body = _format_hole("round", middle, extent, 0) + _format_hole("round", middle, 0.3 * extent, 0, "white")
    else:
        row_count = 1 if layout == "row" else int(rng.integers(2, 6))
        column_count = count if layout == "row" else max(count // row_count, math.ceil(7 / row_count))
        dx = 2 * extent / (column_count + 1)
        dy = min(dx * rng.uniform(0.8, 1.5), 2 * extent / (row_count + 1))
        offsets = [
            complex((column - (column_count - 1) / 2) * dx, (row - (row_count - 1) / 2) * dy)
            for row in range(row_count)
            for column in range(column_count)
        ]
        pitch, height = min(dx, dy), max((row_count + 1) * dy, side / 8)
        corner, radius = middle - complex(extent, height / 2), int(rng.integers(2)) * pitch / 2
        body = f'<rect x="{corner.real}" y="{corner.imag}" width="{2 * extent}" height="{height}" rx="{radius}"/>'
    kind, size = str(rng.choice(["round", "round", "square", "slot"])), max(3.0, pitch * rng.uniform(0.15, 0.3))
    for offset in offsets:
        body += _format_hole(
            kind, middle + offset, size, math.degrees(cmath.phase(offset)) * (layout == "ring"), "white"
        )
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="{side}" height="{side}">{body}</svg>'
    return read_picture(render_svg(svg))


def _format_hole(kind: str, centre: complex, size: float, degrees: float, color: str = "black") -> str:
    placement = f'transform="translate({centre.real} {centre.imag}) rotate({degrees})" fill="{color}"'
    if kind == "round":
        return f'<circle r="{size}" {placement}/>'
    half_width, radius = (size, 0.0) if kind == "square" else (1.4 * size, size)
    return (
        f'<rect x="{-half_width}" y="{-size}" width="{2 * half_width}" height="{2 * size}" rx="{radius}" {placement}/>'
    )
