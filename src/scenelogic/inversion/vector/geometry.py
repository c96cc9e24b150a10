"""The geometry of elements. A point is the complex number x + iy; y points down, so positive angles are clockwise."""

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

from scenelogic.inversion.vector.elements import PATHS, Element

# An arc that turns by fewer radians than this is a line.
_MIN_SWEEP = 1e-6


class Isometry(NamedTuple):
    """The map z -> rotation * z + offset, where z is first conjugated if `is_reflection`."""

    rotation: complex = 1
    offset: complex = 0
    is_reflection: bool = False

    def apply(self, point: complex) -> complex:
        return self.rotation * (point.conjugate() if self.is_reflection else point) + self.offset


class Segment(NamedTuple):
    """A Bézier curve with 2 to 4 control `points`, or a circular arc between 2 if `sweep`, in radians, is not 0."""

    points: tuple[complex, ...]
    sweep: float = 0.0

    @property
    def radius(self) -> float:
        return abs((self.points[1] - self.points[0]) / (2 * math.sin(self.sweep / 2)))

    @property
    def centre(self) -> complex:
        start, end = self.points
        return start - (end - start) / (cmath.rect(1, self.sweep) - 1)

    def transform(self, isometry: Isometry) -> Segment:
        return Segment(tuple(map(isometry.apply, self.points)), -self.sweep if isometry.is_reflection else self.sweep)

    def reverse(self) -> Segment:
        return Segment(self.points[::-1], -self.sweep)


def get_points(numbers: tuple[float, ...]) -> list[complex]:
    """Return consecutive pairs of `numbers` as points. An odd last number is ignored."""
    return list(map(complex, numbers[::2], numbers[1::2], strict=False))


def get_coordinates(*points: complex) -> tuple[float, ...]:
    return tuple(float(value) for point in points for value in (point.real, point.imag))


def make_rotation(centre: complex, degrees: float) -> Isometry:
    rotation = cmath.rect(1, math.radians(degrees))
    return Isometry(rotation, centre * (1 - rotation))


def list_isometries(repeat: Element) -> list[Isometry]:
    """Return the isometry of each copy that a repeat or a symmetric path makes. The first is the identity."""
    numbers, indices = repeat.numbers, range(repeat.copy_count)
    match repeat.name.removesuffix("_path"):
        case "mirror_x":
            return [Isometry(), Isometry(-1, 2 * numbers[0], True)]
        case "mirror_y":
            return [Isometry(), Isometry(1, 2j * numbers[0], True)]
        case "linear":
            return [Isometry(1, index * complex(*numbers[1:])) for index in indices]
        case "grid":
            columns, _, dx, dy = numbers
            return [Isometry(1, complex(index % columns * dx, index // columns * dy)) for index in indices]
        case "polar":
            step = (numbers[3] if len(numbers) > 3 else 0) or 360 / numbers[0]
            return [make_rotation(complex(*numbers[1:3]), index * step) for index in indices]
    return [Isometry()]


def is_open_path(shape: Element) -> bool:
    return shape.name == "path" and shape.children[0].name == "move"


def list_segments(shape: Element) -> list[Segment]:
    """Return the outline of a rect, a polygon or any kind of path. It is closed unless `is_open_path(shape)`."""
    if shape.name == "rect":
        return list(_trace_rect(*shape.numbers))
    if shape.name == "polygon":
        points = get_points(shape.numbers)
        return [Segment(pair) for pair in zip(points, [*points[1:], points[0]], strict=True)]
    isometries, steps = list_isometries(shape), shape.children
    if steps[0].name == "move":
        start, steps = complex(*steps[0].numbers), steps[1:]
    else:
        start = isometries[-1].apply(get_points(steps[-1].numbers)[-1])
    chain = []
    for step in steps:
        sweep = math.radians(step.numbers[2]) if step.name == "arc" else 0.0
        chain.append(Segment((start, *get_points(step.numbers)), sweep if abs(sweep) > _MIN_SWEEP else 0.0))
        start = chain[-1].points[-1]
    chain = chain or [Segment((start, start))]
    if shape.name == "path":
        return chain
    copies = [[segment.transform(isometry) for segment in chain] for isometry in isometries]
    if shape.name.startswith("mirror"):
        copies[1] = [segment.reverse() for segment in reversed(copies[1])]
    segments = []
    for copy, following in zip(copies, [*copies[1:], copies[0]], strict=True):
        gap = copy[-1].points[-1], following[0].points[0]
        segments += [*copy, Segment(gap)] if abs(gap[1] - gap[0]) > 1e-6 else copy
    return segments


def _trace_rect(x: float, y: float, width: float, height: float, radius: float, angle: float) -> Iterator[Segment]:
    radius = min(radius, width / 2, height / 2)
    for side, (length, depth) in enumerate(((width, height), (height, width)) * 2):
        placement = Isometry(cmath.rect(1, math.radians(angle + 90 * side)), complex(x, y))
        end = complex(length / 2 - radius, -depth / 2)
        if end.real > 0 or not radius:
            yield Segment((-end.conjugate(), end)).transform(placement)
        if radius:
            yield Segment((end, end + complex(radius, radius)), math.pi / 2).transform(placement)


def build_steps(segments: list[Segment]) -> tuple[Element, ...]:
    """Return the statements of a path that draws `segments` from the start of the first."""
    return tuple(
        Element("arc", (*get_coordinates(points[1]), math.degrees(sweep)))
        if sweep
        else Element(("line", "quad", "curve")[len(points) - 2], get_coordinates(*points[1:]))
        for points, sweep in segments
    )


def transform_element(element: Element, isometry: Isometry) -> Element:
    """Return the image of an `element` that contains no repeats. A symmetric path becomes a plain one."""
    name, numbers = element.name, element.numbers
    if isometry == Isometry():
        return element
    if name in PATHS:
        segments = [segment.transform(isometry) for segment in list_segments(element)]
        move = [Element("move", get_coordinates(segments[0].points[0]))] if is_open_path(element) else []
        return Element("path", (), (*move, *build_steps(segments)))
    if name == "polygon":
        return Element(name, get_coordinates(*map(isometry.apply, get_points(numbers))))
    if name not in ("circle", "ellipse", "rect"):
        return element._replace(children=tuple(transform_element(child, isometry) for child in element.children))
    numbers = (*get_coordinates(isometry.apply(complex(*numbers[:2]))), *numbers[2:])
    if name != "circle":
        angle = math.degrees(cmath.phase(isometry.rotation)) + (-1 if isometry.is_reflection else 1) * numbers[-1]
        numbers = (*numbers[:-1], round(angle, 9) % 180)
    return Element(name, numbers)


def expand_repeats(element: Element) -> list[Element]:
    """Return elements without repeats that draw `element`. A copy that has holes becomes a block named "group"."""
    if element.name in PATHS or not element.children:
        return [element]
    children = tuple(expanded for child in element.children for expanded in expand_repeats(child))
    if element.name in ("canvas", "fill", "hole", "stroke"):
        return [element._replace(children=children)]
    if any(child.name == "hole" for child in children):
        children = (Element("group", (), children),)
    return [transform_element(child, isometry) for isometry in list_isometries(element) for child in children]
