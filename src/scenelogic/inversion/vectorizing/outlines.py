"""Evaluates an element's outline as a polyline, for many values of its numbers at once."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from scenelogic.inversion.vector.elements import COUNT_PARAMETERS, PATHS, Element, is_optional
from scenelogic.inversion.vector.geometry import Segment, is_open_path, list_segments
from scenelogic.inversion.vectorizing.contours import Floats, Points

# Maps rows of numbers to rows of vertices.
type _Sampler = Callable[[Floats], Points]

# In pixels: the maximum distance between a curve and its polyline.
_MAX_SAGITTA = 0.025
_MAX_SEGMENT_SAMPLES = 400
# A segment is also sampled this near to each end, so that the polyline has its tangents.
_TANGENT_OFFSET = 1e-3


class OutlineModel:
    """The polylines of `element` as a function of its `numbers`, in pre-order. Edges are at most `spacing` long.

    Counts and omitted numbers are constant, and `is_free` marks the others. `is_edge` is false at the last vertex of
    each polyline. `joints` are the vertices at which a curve meets another segment in the first copy of a path.
    """

    def __init__(self, element: Element, spacing: float) -> None:
        self.element, self._spacing, self._offset = element, spacing, 0
        parts = list(element.walk())
        self.numbers = np.array([value for part in parts for value in part.numbers], float)
        self.parameters = [(part.name, parameter) for part in parts for parameter in part.parameters]
        self.is_free = np.array(
            [
                parameter not in COUNT_PARAMETERS and bool(value or not is_optional(name, parameter))
                for (name, parameter), value in zip(self.parameters, self.numbers.tolist(), strict=True)
            ]
        )
        self.width_index = next((i for i, key in enumerate(self.parameters) if key == ("stroke", "width")), None)
        self.joints: list[tuple[int, int]] = []
        self.sample, self.sizes = self._compile_element(element)
        self.is_edge = np.ones(sum(self.sizes), np.bool_)
        self.is_edge[np.cumsum(self.sizes) - 1] = False

    def build_element(self, numbers: Floats) -> Element:
        """Return the element with `numbers` in place of its own."""
        return _replace_numbers(self.element, iter(numbers.tolist()))

    def _compile_element(self, element: Element) -> tuple[_Sampler, list[int]]:
        """Return the sampler of `element`, and the vertex count of each of its polylines."""
        start = self._offset
        self._offset += len(element.numbers)
        own = np.s_[:, start : self._offset]
        if element.name in ("circle", "ellipse"):
            radius = max(element.numbers[2:4])
            angles = np.linspace(0, math.tau, max(self._count_arc_samples(radius, math.tau), 16) + 1)
            return lambda numbers: _sample_ellipse(numbers[own], angles), [len(angles)]
        if element.name == "rect":
            *sides, radius = element.numbers[2:5]
            counts = [self._count_samples(side, 0) for side in sides]
            arc_count = self._count_arc_samples(radius, math.pi / 2) if radius else 0
            return lambda numbers: _sample_rect(numbers[own], counts, arc_count), [2 * sum(counts) + 4 * arc_count + 1]
        if element.name in PATHS:
            return self._compile_path(element, own)
        compiled = [self._compile_element(child) for child in element.children]
        sizes = [size for _, child_sizes in compiled for size in child_sizes]

        def sample_block(numbers: Floats) -> Points:
            vertices = np.hstack([sample(numbers) for sample, _ in compiled])
            return _repeat_vertices(element, numbers[own], vertices)

        is_mirror = element.name.startswith("mirror")
        return sample_block, sizes + sizes[::-1] if is_mirror else sizes * element.copy_count

    def _compile_path(self, path: Element, own: tuple[slice, slice]) -> tuple[_Sampler, list[int]]:
        has_move, is_open = path.children[0].name == "move", is_open_path(path)
        move_index = self._offset
        self._offset += 2 * has_move
        plan, size, joints = [], 1, []
        for step, segment in zip(path.children[has_move:], list_segments(path), strict=False):
            parameters, basis = _make_basis(self._count_segment_samples(segment), len(segment.points) - 1)
            plan.append((self._offset, len(segment.points) - 1, step.name == "arc", parameters, basis))
            self._offset += len(step.numbers)
            size += len(parameters)
            joints.append(size - 1)
        if path is self.element:
            names = [step.name for step in path.children[has_move:]]
            pairs = zip(joints, names, names[1:], strict=False)
            self.joints = [(joint, joint) for joint, name, following in pairs if {name, following} != {"line"}]
            if path.name == "path" and not has_move and {names[0], names[-1]} != {"line"}:
                self.joints.append((size - 1, 0))
        end_index = plan[-1][0] + 2 * plan[-1][1] - 2 if plan else move_index

        def sample_path(numbers: Floats) -> Points:
            # Column i is the point whose x is number i.
            points = numbers[:, :-1] + 1j * numbers[:, 1:]
            position = points[:, move_index if has_move else end_index, None]
            if path.name == "polar_path" and not has_move:
                position = _repeat_vertices(path, numbers[own], position)[:, -1:]
            pieces = [position]
            for index, degree, is_arc, parameters, basis in plan:
                controls = points[:, index : index + 2 * degree : 2]
                if is_arc:
                    sweep = np.radians(numbers[:, index + 2, None].clip(-359, 359)) + 1e-7
                    shares = np.expm1(1j * sweep * parameters) / np.expm1(1j * sweep)
                    pieces.append(position + (controls - position) * shares)
                else:
                    pieces.append(position * basis[0] + controls @ basis[1:])
                position = controls[:, -1:]
            vertices = _repeat_vertices(path, numbers[own], np.concatenate(pieces, axis=1))
            return vertices if is_open else np.concatenate((vertices, vertices[:, :1]), axis=1)

        return sample_path, [size * path.copy_count + (not is_open)]

    def _count_samples(self, length: float, curve_count: float) -> int:
        return min(int(max(length / self._spacing, curve_count)) + 1, _MAX_SEGMENT_SAMPLES)

    def _count_arc_samples(self, radius: float, sweep: float) -> int:
        return self._count_samples(abs(radius * sweep), abs(sweep) * math.sqrt(abs(radius) / (8 * _MAX_SAGITTA)))

    def _count_segment_samples(self, segment: Segment) -> int:
        if segment.sweep:
            return self._count_arc_samples(segment.radius, segment.sweep)
        steps = [end - start for start, end in zip(segment.points, segment.points[1:], strict=False)]
        bend = max((abs(second - first) for first, second in itertools.pairwise(steps)), default=0.0)
        return self._count_samples(sum(map(abs, steps)), math.sqrt(bend / (2 * _MAX_SAGITTA)))


def _replace_numbers(element: Element, values: Iterator[float]) -> Element:
    numbers = tuple([next(values) for _ in element.numbers])
    children = tuple([_replace_numbers(child, values) for child in element.children])
    return Element(element.name, numbers, children, element.color)


@cache
def _make_basis(count: int, degree: int) -> tuple[Floats, Points]:
    """Return the parameters at which a segment is sampled after its start, and the Bernstein polynomials at them."""
    t = np.concatenate([[_TANGENT_OFFSET], np.arange(1, count) / count, [1 - _TANGENT_OFFSET, 1]])
    return t, np.array([math.comb(degree, k) * t**k * (1 - t) ** (degree - k) for k in range(degree + 1)], complex)


def _sample_ellipse(numbers: Floats, angles: Floats) -> Points:
    x, y, radius, *rest = numbers.T[:, :, None]
    # The polygon is enlarged to have the curve's area.
    unit = np.exp(1j * angles) * (1 + angles[1] ** 2 / 12)
    offsets = (
        (radius * unit.real + 1j * rest[0] * unit.imag) * np.exp(1j * np.radians(rest[1])) if rest else radius * unit
    )
    return np.asarray(x + 1j * y + offsets)


def _sample_rect(numbers: Floats, side_counts: list[int], arc_count: int) -> Points:
    x, y, width, height, radius, angle = numbers.T[:, :, None]
    radius = np.minimum(np.abs(radius), np.minimum(width, height) / 2)
    arc, pieces = np.exp(0.5j * math.pi * (np.arange(arc_count) / max(arc_count, 1) - 1)), []
    for count, length, depth, rotation in zip(side_counts, (width, height), (height, width), (1, 1j), strict=True):
        extent = length / 2 - radius
        side = extent * (np.arange(count) * (2 / count) - 1) - 0.5j * depth
        pieces += [rotation * side, rotation * (extent + 1j * (radius - depth / 2) + radius * arc)]
    half = np.concatenate(pieces, axis=1)
    return np.asarray(x + 1j * y + np.concatenate((half, -half, half[:, :1]), axis=1) * np.exp(1j * np.radians(angle)))


def _repeat_vertices(repeat: Element, numbers: Floats, vertices: Points) -> Points:
    """Return `vertices` followed by their copies. A reflected copy is reversed, so that it stays clockwise."""
    columns, indices = numbers.T[:, :, None], np.arange(repeat.copy_count)
    match repeat.name.removesuffix("_path"):
        case "mirror_x":
            return np.hstack([vertices, 2 * columns[0] - vertices[:, ::-1].conj()])
        case "mirror_y":
            return np.hstack([vertices, 2j * columns[0] + vertices[:, ::-1].conj()])
        case "linear":
            copies = vertices[:, None] + (indices * (columns[1] + 1j * columns[2]))[..., None]
        case "grid":
            rows, column_indices = np.divmod(indices, int(repeat.numbers[0]))
            copies = vertices[:, None] + (column_indices * columns[2] + 1j * rows * columns[3])[..., None]
        case "polar":
            step = columns[3] if any(repeat.numbers[3:]) else 360 / columns[0]
            centre, rotations = columns[1] + 1j * columns[2], np.exp(1j * np.radians(step * indices))
            copies = centre[..., None] + (vertices - centre)[:, None] * rotations[..., None]
        case _:
            return vertices
    return np.asarray(copies.reshape(len(vertices), -1))
