"""Converts cells to blocks in metres, and tests blocks for collision and support."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, product
from statistics import median

from scenelogic.construction.interpreter import Cell
from scenelogic.construction.library import Concept, Library
from scenelogic.formats.placements import Placement
from scenelogic.scene import Vector

# Fractions of a block's shortest side.
_CONTACT_TOLERANCE = 0.02
_SUPPORT_TOLERANCE = 0.25
_SIZE_TOLERANCE = 0.2


class ImpossibleError(Exception):
    """A valid instruction that cannot be executed. The message says why."""


class AmbiguousError(Exception):
    """An instruction that can mean several different things on this table. The message is a question to the user."""


def estimate_scale(extents: Sequence[Vector], concept: Concept) -> float:
    """Return the size of blocks with these `extents` relative to those in the demonstrations of `concept`."""
    kinds = concept.blocks
    if any(is_same_size(extent, kind.extent) for extent in extents for kind in kinds):
        extents = [extent for extent in extents if is_same_size(extent, kinds[0].extent)]
    ratio = median(map(min, extents) if extents else [0]) / min(kinds[0].extent)
    return float(ratio) if ratio and abs(ratio - 1) > 0.01 else 1.0


def place_cells(cells: Sequence[Cell], concept: Concept, scale: float = 1.0) -> list[Placement]:
    """Return the blocks in `cells`, resting on the table, with cell (0, 0) or a polar centre above the origin."""
    floor = min((cell.z for cell in cells), default=0)
    right, behind, up = (scale * step for step in concept.pitch)
    extents = [(scale * x, scale * y, scale * z) for x, y, z in (block.extent for block in concept.blocks)]
    if concept.polar and cells:
        points = [(scale * x, scale * y) for x, y in concept.polar.locate_cells(cells, concept.pitch[1])]
    else:
        points = [(cell.x * right, cell.y * behind) for cell in cells]
    blocks = []
    for (x, y), (_, _, z, kind) in zip(points, cells, strict=True):
        position = (x, y, (z - floor) * up + extents[kind][2] / 2)
        blocks.append(Placement(position, extents[kind], concept.color, concept.blocks[kind].shape))
    return blocks


def find_size_dimensions(library: Library, concept: Concept) -> list[set[str]]:
    """Return, for each size of `concept`, the names of the dimensions that grow with it."""

    def measure_spans(enlarged: int | None) -> list[int]:
        sizes = [size + 2 * (index == enlarged) for index, size in enumerate(concept.shown[-1])]
        cells = library.cells(concept.name, sizes) or [Cell(0, 0, 0)]
        return [max(axis) - min(axis) for axis in zip(*cells, strict=True)]

    before = measure_spans(None)
    # Rows lie one behind another in a floor, and one above another in a wall.
    dimensions = {"width": (0,), "depth": (1,), "height": (2,), "length": (0, 1), "rows": (1 if before[1] else 2,)}
    return [
        {word for word, axes in dimensions.items() if any(after[axis] > before[axis] for axis in axes)}
        for after in map(measure_spans, range(len(concept.labels)))
    ]


def shift_blocks(blocks: Iterable[Placement], way: Sequence[float]) -> list[Placement]:
    x, y, z = (*map(float, way), 0.0)[:3]
    positions = ((block, block.position) for block in blocks)
    return [replace(block, position=(old[0] + x, old[1] + y, old[2] + z)) for block, old in positions]


def get_min(block: Placement, axis: int) -> float:
    return block.position[axis] - block.extent[axis] / 2


def get_max(block: Placement, axis: int) -> float:
    return block.position[axis] + block.extent[axis] / 2


def get_bounds(blocks: Sequence[Placement]) -> Placement:
    """Return the bounding box of `blocks`."""
    edges = [(min(get_min(b, axis) for b in blocks), max(get_max(b, axis) for b in blocks)) for axis in range(3)]
    x, y, z = ((start + end) / 2 for start, end in edges)
    width, depth, height = (end - start for start, end in edges)
    return Placement((x, y, z), (width, depth, height))


def has_overlap(first: Placement, second: Placement, axes: int = 3, margin: float = -_CONTACT_TOLERANCE) -> bool:
    """Return whether two blocks intersect along the first `axes` axes, or come within `margin` of it."""
    slack = margin * min(*first.extent, *second.extent)
    return all(
        abs(first.position[axis] - second.position[axis]) < (first.extent[axis] + second.extent[axis]) / 2 + slack
        for axis in range(axes)
    )


def get_overlap_interval(moving: Placement, fixed: Placement, heading: Sequence[float]) -> tuple[float, float]:
    """Return the open interval of multiples of `heading` that move the footprint of `moving` onto that of `fixed`."""
    low, high, slack = -math.inf, math.inf, _CONTACT_TOLERANCE * min(*moving.extent, *fixed.extent)
    for axis in (0, 1):
        offset = fixed.position[axis] - moving.position[axis]
        reach = (moving.extent[axis] + fixed.extent[axis]) / 2 - slack
        if heading[axis]:
            centre, radius = offset / heading[axis], reach / abs(heading[axis])
            low, high = max(low, centre - radius), min(high, centre + radius)
        elif abs(offset) >= reach:
            return math.inf, math.inf
    return low, high


def is_over(upper: Placement, lower: Placement) -> bool:
    """Return whether `upper` must be removed before `lower` can be lifted. A grazing overlap does not count."""
    return upper.position[2] > get_max(lower, 2) and has_overlap(upper, lower, 2, -0.1)


def is_on_table(block: Placement) -> bool:
    return get_min(block, 2) < _SUPPORT_TOLERANCE * min(block.extent)


def is_same_size(first: Vector, second: Vector) -> bool:
    """Return whether blocks with these extents are interchangeable, after a rotation if necessary."""
    return all(abs(math.log(a / b)) < _SIZE_TOLERANCE for a, b in zip(sorted(first), sorted(second), strict=True))


def find_violations(blocks: Sequence[Placement]) -> tuple[int | None, int | None]:
    """Return the index of the first block that collides with an earlier one, and of the first that is unsupported."""
    reach = [1.3 * max((block.extent[axis] for block in blocks), default=1) for axis in range(3)]
    buckets: dict[tuple[int, ...], list[Placement]] = defaultdict(list)
    floating = None
    for index, block in enumerate(blocks):
        scaled = [centre / size for centre, size in zip(block.position, reach, strict=True)]
        keys = list(product(*(range(math.floor(value - 0.5), math.floor(value + 0.5) + 1) for value in scaled)))
        near = {id(other): other for key in keys for other in buckets[key] if has_overlap(block, other, 2)}.values()
        if any(has_overlap(block, other) for other in near):
            return index, floating
        if floating is None and not is_supported(block, near):
            floating = index
        for key in keys:
            buckets[key].append(block)
    return None, floating


def is_supported(block: Placement, near: Iterable[Placement]) -> bool:
    """Return whether the centre of `block` is over the table, one of the `near` blocks or between two of them."""
    if is_on_table(block):
        return True
    tolerance = _SUPPORT_TOLERANCE * min(block.extent)
    under = [other for other in near if abs(get_max(other, 2) - get_min(block, 2)) < tolerance]
    return bool(under) and has_overlap(replace(block, extent=(0.1 * min(block.extent),) * 3), get_bounds(under), 2, 0)


def find_clear_offset(
    shape: Sequence[Placement], others: Sequence[Placement], offsets: Iterable[Sequence[float]]
) -> Sequence[float]:
    """Return the first of the infinite `offsets` that leaves half a block of clearance around `shape`."""
    bounds = get_bounds(shape)
    clearance = min(shape[0].extent)
    bounds = replace(bounds, extent=(bounds.extent[0] + clearance, bounds.extent[1] + clearance, bounds.extent[2]))
    placed = ((offset, shift_blocks([bounds], offset)[0]) for offset in offsets)
    return next(offset for offset, box in placed if not any(has_overlap(box, other, 2) for other in others))


def generate_rings(centre: Sequence[float], step: float) -> Iterator[tuple[float, float]]:
    """Yield grid points outward from `centre`, with a spacing that starts at `step` and grows far out."""
    for ring in count():
        scale = step * 1.1 ** max(ring - 12, 0)
        side = range(-min(ring, 12), min(ring, 12) + 1)
        points = [(x, y) for x in side for y in side if max(abs(x), abs(y)) == side[-1]]
        for x, y in sorted(points, key=lambda point: (math.hypot(*point), -point[1])):
            yield centre[0] + x * scale, centre[1] + y * scale
