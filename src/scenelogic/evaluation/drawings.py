"""`eval drawings`: `invert` with a user's settings. Each program is parsed from its text, rendered and rescored."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scenelogic.api.inverting import DEFAULT_CSG_SECONDS, DEFAULT_SECONDS, draw, make_inverter
from scenelogic.errors import InputError, check_choice
from scenelogic.evaluation.metrics import Metrics, make_rate
from scenelogic.evaluation.timing import time_call
from scenelogic.evaluation.vector_drawings import sample_part, score_emoji, score_parts
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.inversion.framing import resize_image
from scenelogic.inversion.languages import compare_colors, compare_masks, csg2d
from scenelogic.inversion.result import Inversion
from scenelogic.language.tree import Node
from scenelogic.progress import Progress, ignore_progress

_FILE_SETS = ("emoji", "parts", "csg2d", "csg2d_sketch", "icons", "tinysvg", "tinysvg_offset")
SETS = (*_FILE_SETS, "plain", "repeats")
_PLAIN_SHAPE_COUNT, _REPEAT_PART_COUNT = 100, 40


class _Run(NamedTuple):
    result: Inversion
    drawn: ImageArray
    truth: ImageArray
    seconds: float


def evaluate_drawings(
    data: Path | None,
    *,
    only: Sequence[str] | None = None,
    skip: int = 0,
    stride: int = 1,
    limit: int | None = None,
    seconds: float | None = None,
    refine: bool = False,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Metrics:
    """Evaluate the sets in `data`, and the sets `plain` and `repeats`, which are generated."""
    for name in only or ():
        check_choice("set", name, SETS)
    paths = {name: sorted((data / name).glob("*.png"))[skip::stride][:limit] if data else [] for name in _FILE_SETS}
    names = only or [name for name in SETS if paths.get(name, True)]
    if not all(paths.get(name, True) for name in names) or (data and not any(paths.values())):
        raise InputError(f"--data must hold a directory of .png images, named {' or '.join(only or _FILE_SETS)}")
    sections = {}
    for name in names:
        progress(f"Inverting {name}")
        if name == "plain":
            sections[name] = _score_plain_shapes(limit or _PLAIN_SHAPE_COUNT, seed)
            continue
        if name == "repeats":
            rng = np.random.default_rng(seed)
            sections[name] = score_parts([sample_part(rng) for _ in range(limit or _REPEAT_PART_COUNT)])
            continue
        if name in ("emoji", "parts"):
            sections[name] = (score_emoji if name == "emoji" else score_parts)(list(map(read_picture, paths[name])))
            continue
        language, refined = "csg2d" if name == "icons" else name, refine and name == "icons"
        invert = make_inverter(language, seconds=seconds, refine=refined, seed=seed)
        default_seconds = DEFAULT_CSG_SECONDS if name == "csg2d" else DEFAULT_SECONDS
        runs = [_invert_file(invert, path) for path in paths[name]]
        sections[name] = _score_runs(name, runs, seconds or default_seconds) | _summarize_cost(runs)
    return Metrics(sections)


def _invert_file(invert: Callable[[ImageArray], Inversion], path: Path) -> _Run:
    """Invert the image at `path`. A sketch is scored against the image of the same name in csg2d/."""
    image = read_picture(path)
    truth = read_picture(path.parents[1] / "csg2d" / path.name) if path.parent.name == "csg2d_sketch" else image
    result, seconds = time_call(lambda: invert(image))
    if result.program is None:
        raise InputError(f"{path} is blank")
    drawn = draw(result.program, result.language, size=(truth.shape[1], truth.shape[0])).picture
    return _Run(result, drawn, truth if drawn.ndim == 3 else truth[..., 0], seconds)


def _score_runs(name: str, runs: list[_Run], seconds: float) -> dict[str, Any]:
    if name in ("csg2d_sketch", "icons"):
        ious = [_compute_iou(run.drawn, run.truth) for run in runs]
        baseline_ious = [_compute_iou(np.full_like(run.drawn, 255), run.truth) for run in runs]
        average = np.mean if name == "icons" else np.median
        scores = {
            "mean_iou": float(np.mean(ious)),
            "median_iou": float(np.median(ious)),
            f"baseline_{average.__name__}_iou_of_a_full_canvas": float(average(baseline_ious)),
        }
        if name == "icons":
            return scores
        inside_out, solved = np.array(ious) < 0.3, np.array([run.result.solved for run in runs])
        return scores | {
            "inside_out": _count_passes(inside_out.tolist()),
            "called_solved": _count_passes(solved.tolist()),
            "called_solved_but_inside_out": int(np.sum(solved & inside_out)),
        }
    compare, max_shapes = (compare_masks, csg2d.CSG2D.most_shapes) if name == "csg2d" else (compare_colors, math.inf)
    met = [compare(run.drawn, run.truth).solved for run in runs]
    in_limits = [run.seconds <= seconds and run.result.shapes <= max_shapes for run in runs]
    baseline = [any(compare(np.full_like(run.drawn, level), run.truth).solved for level in (0, 255)) for run in runs]
    return {
        "solved_within_limits": _count_passes([meets and within for meets, within in zip(met, in_limits, strict=True)]),
        "wrongly_called_solved": sum(run.result.solved and not meets for run, meets in zip(runs, met, strict=True)),
        "baseline_one_colour": _count_passes(baseline),
    }


def _summarize_cost(runs: list[_Run]) -> dict[str, Any]:
    return {
        "pictures": len(runs),
        "median_ms": 1000 * float(np.median([run.seconds for run in runs])),
        "longest_ms": 1000 * max(run.seconds for run in runs),
        "median_nodes": float(np.median([run.result.nodes for run in runs])),
        "mean_shapes": float(np.mean([run.result.shapes for run in runs])),
        "most_shapes": max(run.result.shapes for run in runs),
    }


def _count_passes(passes: list[bool]) -> dict[str, float]:
    return make_rate(sum(passes), len(passes))


def _compute_iou(image: ImageArray, other: ImageArray) -> float:
    return int(np.count_nonzero((image & other) >= 128)) / max(int(np.count_nonzero((image | other) >= 128)), 1)


def _score_plain_shapes(count: int, seed: int) -> dict[str, Any]:
    rng, invert = np.random.default_rng(seed), make_inverter(refine=True, seed=seed)
    single, errors = [], []
    for _ in range(count):
        image, corners = sample_plain_image(rng)
        tree = invert(image).tree
        single.append(tree is not None and tree.name not in csg2d.JOINS)
        errors.append(compute_edge_error(tree, corners, max(image.shape)) if tree and single[-1] else math.inf)
    return {
        "one_shape": _count_passes(single),
        "edges_within_a_pixel": _count_passes([error <= 1 for error in errors]),
        "median_edge_error_px": float(np.median(errors)),
    }


def sample_plain_image(rng: np.random.Generator) -> tuple[ImageArray, np.ndarray]:
    """Return an image of a random disc, upright rectangle or rotated rectangle, and the corners of the shape's box.

    Sides range from 40 to 2,000 pixels. Half of the images are dark on light, and half are antialiased.
    """
    size = np.exp(rng.uniform(math.log(40), math.log(2000), 2)).astype(int)
    kind, samples = int(rng.integers(3)), int(rng.choice((1, 2)))
    half_w, half_h = rng.uniform(4, size.min() / 3, 2)[[0, min(kind, 1)]].tolist()
    angle, radius = rng.uniform(0, math.pi) if kind == 2 else 0, math.hypot(half_w, half_h)
    centre = rng.uniform(radius, size - radius).tolist()
    x, y = ((np.arange(samples * size[axis], dtype=np.float32) + 0.5) / samples - centre[axis] for axis in (0, 1))
    u, v = x * math.cos(angle) + y[:, None] * math.sin(angle), y[:, None] * math.cos(angle) - x * math.sin(angle)
    inside = (np.abs(u) < half_w) & (np.abs(v) < half_h) if kind else u * u + v * v < half_w**2
    levels = resize_image(255 * (inside ^ bool(rng.integers(2))).view(np.uint8), size[1], size[0])
    return read_picture(levels), _compute_corners(centre[0], centre[1], half_w, half_h, angle)


def compute_edge_error(shape: Node, corners: np.ndarray, side: int) -> float:
    """Return the largest distance in pixels between the side midpoints of `shape` and those of the box `corners`."""
    *lengths, degrees = csg2d.get_frame(shape)
    x, y, width, height = (length * side / csg2d.SIZE for length in lengths)
    found = _compute_corners(x, y, width / 2, height / 2, math.radians(degrees))
    midpoints, expected = ((box + np.roll(box, 1, axis=0)) / 2 for box in (found, corners))
    return float(np.linalg.norm(midpoints[:, None] - expected, axis=2).min(axis=0).max())


def _compute_corners(x: float, y: float, half_w: float, half_h: float, angle: float) -> np.ndarray:
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    return np.asarray(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (half_w, half_h) @ rotation + (x, y))
