"""Applies a concept's colour and shape patterns to one build, subject to its instruction."""

from collections.abc import Sequence
from dataclasses import dataclass

from scenelogic.construction.attributes import AttributePattern, CellTable
from scenelogic.construction.interpreter import Cell
from scenelogic.construction.library import Concept
from scenelogic.english.commands.building import Sketch


@dataclass(frozen=True)
class Accents:
    """The colour and shape that the patterns require of each cell. None leaves it to the instruction and the supply.

    `ambiguity` says why the demonstrations do not determine them.
    """

    colors: dict[Cell, str | None]
    shapes: dict[Cell, str | None]
    ambiguity: str | None

    @property
    def distinct_colors(self) -> set[str]:
        return set(filter(None, self.colors.values()))

    @property
    def distinct_shapes(self) -> set[str]:
        return set(filter(None, self.shapes.values()))


def assign_accents(concept: Concept, table: CellTable, sketch: Sketch, named_colors: Sequence[str]) -> Accents:
    """Return the accents of the cells in `table`.

    One of `named_colors` replaces the main colour, and one for each role replaces all. Any other number of them,
    alternation or rules replace the colour pattern itself.
    """
    colors, shapes = concept.colors, concept.shapes
    if colors and (sketch.alternating or sketch.rules or len(named_colors) not in (0, 1, len(colors.values))):
        colors = None
    if colors and not colors.rules and len(named_colors) == 1 and not colors.has_accents:
        colors = None
    if shapes and not shapes.rules and sketch.objects:
        shapes = None
    color_values: list[str | None] = [None, *colors.values[1:]] if colors else [None]
    if colors and len(named_colors) > 1:
        color_values = list(named_colors)
    elif colors:
        # An accent in the new main colour takes the old one, so that the pattern stays visible.
        color_values = [colors.values[0] if value in named_colors else value for value in color_values]
    shape_values = [None, *shapes.values[1:]] if shapes else [None]
    ambiguity = None
    for name, pattern in (("shapes", shapes), ("colours", colors)):
        if pattern and not pattern.is_determined(table, concept.shown):
            remedy = "show it at this size" if pattern.rules else "they follow no known rule; show it at this size"
            ambiguity = f"the demonstrations of {concept.name} do not determine its {name}: {remedy}"
    return Accents(_assign_values(colors, color_values, table), _assign_values(shapes, shape_values, table), ambiguity)


def _assign_values(
    pattern: AttributePattern | None, values: Sequence[str | None], table: CellTable
) -> dict[Cell, str | None]:
    roles = pattern.assign_roles(table) if pattern else [0] * len(table.cells)
    return {cell: values[role] for cell, role in zip(table.cells, roles, strict=True)}
