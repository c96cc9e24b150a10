"""Groups demonstrations by concept, and lists the grids and orders in which they can be read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import combinations, starmap
from operator import itemgetter
from typing import NamedTuple

from scenelogic.construction.grid import CellGrid, fit_grids
from scenelogic.construction.hypotheses import CellExample
from scenelogic.construction.interpreter import normalize_cells, shift_to_origin
from scenelogic.construction.language import make_identifier
from scenelogic.construction.learn_result import format_sizes
from scenelogic.construction.library import Library, Sizes
from scenelogic.construction.sketch import get_core_name, order_sizes
from scenelogic.english.commands.building import Sketch, parse_sketch
from scenelogic.errors import InputError, prefix_errors, quote_text
from scenelogic.formats.placements import Placement

# Orders to try when the demonstrated one follows no program: by layers, and then by piles.
_ORDERS = (itemgetter(2, 1, 0), itemgetter(2, 0, 1), itemgetter(0, 1, 2), itemgetter(1, 0, 2))

type Interpretation = tuple[CellGrid, list[CellExample], bool]
"""A grid, the examples on it, and whether they are in another order than the demonstrated one."""


class DemonstratedBuild(NamedTuple):
    """One demonstration. `origin` names it in messages."""

    origin: str
    instruction: str
    placements: Sequence[Placement]


@dataclass(frozen=True)
class ConceptData:
    """One concept's demonstrations, in an order that does not depend on the file's."""

    name: str
    labels: tuple[str, ...]
    shown: tuple[DemonstratedBuild, ...]
    sizes: tuple[Sizes, ...]
    grids: tuple[CellGrid, ...]
    sketches: tuple[Sketch, ...]

    @property
    def difficulty(self) -> tuple[float, str]:
        """The sort key. A concept can call those with fewer blocks relative to their size."""
        blocks = sum(len(demo.placements) for demo in self.shown)
        return blocks / sum(max(sizes, default=1) for sizes in self.sizes), make_identifier(self.name)

    def format_origins(self, *indices: int) -> str:
        *start, last = (f"{self.shown[i].origin} ({format_sizes(self.sizes[i], self.labels)})" for i in indices)
        return f"{', '.join(start)} and {last}" if start else last


def _compute_sort_key(pair: tuple[DemonstratedBuild, Sketch]) -> tuple[object, ...]:
    demo, sketch = pair
    return sketch.sizes, sketch.name, list(map(astuple, demo.placements)), demo.instruction


def group_by_concept(demonstrations: Sequence[DemonstratedBuild], library: Library) -> list[ConceptData]:
    groups: dict[str, list[tuple[DemonstratedBuild, Sketch]]] = {}
    for shown in demonstrations:
        with prefix_errors(shown.origin):
            colors, shapes = {b.color for b in shown.placements}, {b.shape for b in shown.placements}
            sketch = parse_sketch(shown.instruction, colors, shapes)
        groups.setdefault(make_identifier(get_core_name(sketch.name)), []).append((shown, sketch))
    known = {make_identifier(get_core_name(concept.name)): concept for concept in library.concepts}
    datasets = []
    for core, group in groups.items():
        group.sort(key=_compute_sort_key)
        (first, sketch), earlier = group[0], known.get(core)
        for other, parsed in group:
            if len(parsed.sizes) != len(sketch.sizes):
                raise InputError(
                    f"{first.origin} gives {quote_text(sketch.name)} {len(sketch.sizes)} size(s), "
                    f"but {other.origin} gives it {len(parsed.sizes)}"
                )
        wordings = Counter(tuple(size.label for size in parsed.sizes) for _, parsed in group)
        labels = max(wordings, key=lambda wording: (sum(map(bool, wording)), wordings[wording], wording))
        labels = earlier.labels if earlier and len(earlier.labels) == len(labels) else labels
        sizes = tuple(order_sizes(parsed.sizes, labels) for _, parsed in group)
        with prefix_errors(f"the demonstrations of {quote_text(sketch.name)}, such as {first.origin}"):
            grids = tuple(fit_grids([demo.placements for demo, _ in group]))
        sorted_shown, sketches = zip(*group, strict=True)
        datasets.append(ConceptData((earlier or sketch).name, labels, sorted_shown, sizes, grids, sketches))
    return datasets


def find_conflict(data: ConceptData, grid: CellGrid) -> str | None:
    for index, cells in enumerate(grid.cells):
        if len(set(cells)) < len(cells):
            return f"{data.format_origins(index)} puts two blocks in one place"
    for first, second in combinations(range(len(grid.cells)), 2):
        is_same_size = data.sizes[first] == data.sizes[second]
        if is_same_size and normalize_cells(grid.cells[first]) != normalize_cells(grid.cells[second]):
            pair = data.format_origins(first, second)
            return f"{pair} contradict each other: the size is the same, but not the structure"
    return None


def list_interpretations(
    data: ConceptData, grids: Sequence[CellGrid], earlier: Sequence[CellExample]
) -> Iterator[Interpretation]:
    """Yield the examples on each grid in the demonstrated order, and then in regular orders."""
    seen = []
    for order in (None, *_ORDERS):
        for grid in grids:
            examples = [*starmap(CellExample, dict(zip(data.sizes, grid.cells, strict=True)).items()), *earlier]
            if order:
                examples = [CellExample(sizes, shift_to_origin(sorted(cells, key=order))) for sizes, cells in examples]
            if examples not in seen:
                seen.append(examples)
                yield grid, examples, order is not None
