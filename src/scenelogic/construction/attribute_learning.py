"""Learns a concept's colour and shape patterns, given its program."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from scenelogic.construction.attributes import AttributePattern, AttributeSample, CellTable, learn_pattern
from scenelogic.construction.concept_data import (
    ConceptData,
)
from scenelogic.construction.grid import CellGrid
from scenelogic.construction.hypotheses import list_larger_sizes, list_probe_sizes
from scenelogic.construction.interpreter import try_program
from scenelogic.construction.library import Concept, Library, Sizes

_MAX_PROBED_BLOCKS = 5000


@dataclass(frozen=True)
class AttributeLearner:
    """`library` has the concepts that new programs call, and `before` those that earlier programs called."""

    library: Library
    before: Library

    def learn_attributes(self, concept: Concept, data: ConceptData, grid: CellGrid, old: Concept | None) -> Concept:
        """Add the colour and shape patterns. `old` is the earlier concept whose demonstrations join these, if any."""
        colors, shapes = list[AttributeSample](), list[AttributeSample]()
        for shown, sketch, sizes, cells in zip(data.shown, data.sketches, data.sizes, grid.cells, strict=True):
            built = (table := self.library.tabulate_cells(concept, sizes)).cells
            # The program may build in another order and from another origin, so blocks are paired by sorted position.
            by_position = (block for _, block in sorted(zip(cells, shown.placements, strict=True), key=itemgetter(0)))
            block_at = dict(zip(sorted(built), by_position, strict=True))
            block_colors = [block_at[cell].color for cell in built]
            # Colours that alternate or follow rules come from the instruction, not from the concept.
            if not sketch.alternating and not sketch.rules:
                words = f" {sketch.objects.replace('grey', 'gray')} "
                named = sorted({color for color in block_colors if f" {color} " in words}, key=words.find)
                colors.append(AttributeSample(table, block_colors, named))
            shapes.append(AttributeSample(table, [block_at[cell].shape for cell in built]))
        for samples, pattern in ((colors, old.colors), (shapes, old.shapes)) if old else ():
            if old and pattern:
                samples += self._replay_pattern(old, pattern, concept, sorted(set(concept.shown) - set(data.sizes)))
        # A concept's `blocks` already give each kind its shape.
        kind_shapes = ({*zip((cell.kind for cell in s.table.cells), s.values, strict=True)} for s in shapes)
        shape_follows_kind = all(len(pairs) == len(dict(pairs)) for pairs in kind_shapes)
        is_mixed = not shape_follows_kind or any(len(set(sample.values)) > 1 for sample in colors)
        probes = self._list_probes(concept) if is_mixed else []
        color_pattern = learn_pattern(colors, probes)
        shape_pattern = None if shape_follows_kind else learn_pattern(shapes, probes)
        color = color_pattern.values[0] if color_pattern else concept.color
        return replace(concept, color=color, colors=color_pattern, shapes=shape_pattern)

    def transfer_patterns(self, old: Concept, new: Concept, shown: Sequence[Sizes]) -> Concept:
        """Return `new` with the patterns that use the loops of `old` learned again, from their values at `shown`."""
        for name, pattern in old.patterns.items():
            if pattern.uses_program:
                samples = self._replay_pattern(old, pattern, new, shown)
                relearned: dict[str, Any] = {name: learn_pattern(samples, self._list_probes(new))}
                new = replace(new, **relearned)
        return new

    def _replay_pattern(
        self, old: Concept, pattern: AttributePattern, new: Concept, shown: Sequence[Sizes]
    ) -> list[AttributeSample]:
        """Return the values that `pattern` gave the blocks of `old` at the sizes `shown`, as samples of `new`."""
        samples = []
        for sizes in shown:
            before, after = self.before.tabulate_cells(old, sizes), self.library.tabulate_cells(new, sizes)
            roles = (role for _, role in sorted(zip(before.cells, pattern.assign_roles(before), strict=True)))
            role_at = dict(zip(sorted(after.cells), roles, strict=True))
            if pattern.rules or pattern.is_determined(before, old.shown):
                samples.append(AttributeSample(after, [pattern.values[role_at[cell]] for cell in after.cells]))
        return samples

    def find_undetermined_size(self, concept: Concept) -> Sizes | None:
        """Return a size whose demonstration would confirm the program or the patterns of `concept`, if one must."""
        patterns = concept.patterns.values()
        if concept.labels and (concept.is_tentative or any(p.is_tentative or not p.rules for p in patterns)):
            return tuple(size + 1 + bool(patterns) for size in max(concept.shown))
        for sizes in list_probe_sizes(concept.shown) if any(len(pattern.rules) > 1 for pattern in patterns) else ():
            table = self.library.tabulate_cells(concept, sizes) if self._is_small(concept, sizes) else None
            if table and not all(pattern.is_determined(table, concept.shown) for pattern in patterns):
                return sizes
        return None

    def _list_probes(self, concept: Concept) -> list[CellTable]:
        larger = [sizes for sizes in list_larger_sizes(concept.shown) if self._is_small(concept, sizes)]
        return [self.library.tabulate_cells(concept, sizes) for sizes in larger or filter(None, concept.shown[-1:])]

    def _is_small(self, concept: Concept, sizes: Sizes) -> bool:
        return bool(sizes and try_program(concept.program, sizes, self.library.programs, _MAX_PROBED_BLOCKS))
