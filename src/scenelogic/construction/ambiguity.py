"""Whether a concept's demonstrations determine what it builds at a given size."""

from collections.abc import Mapping

from scenelogic.construction.interpreter import MAX_BLOCKS, Cell, normalize_cells, try_program
from scenelogic.construction.learn_result import format_sizes
from scenelogic.construction.library import Concept, Library, Sizes
from scenelogic.language import Node


def explain_ambiguity(library: Library, concept: Concept, sizes: Sizes) -> str | None:
    """Return why the blocks of `concept` at `sizes` may be wrong, or None if the demonstrations determine them."""
    if sizes in concept.shown:
        return None
    remedy = f"show {concept.name} at {format_sizes(sizes, concept.labels)}, or at another size larger than before"
    if concept.is_tentative:
        return f"the program of {concept.name} may only memorize its demonstrations: {remedy}"
    programs = {**library.programs, concept.identifier: concept.program}
    expected = {key: _build_structure(programs, concept, key) for key in (*concept.shown, sizes)}
    callees = library.find_dependencies(concept.program)
    for variant in (programs | {owner.identifier: rival} for owner in (concept, *callees) for rival in owner.rivals):
        differs = _build_structure(variant, concept, sizes) not in (expected[sizes], None)
        if differs and all(_build_structure(variant, concept, shown) == expected[shown] for shown in concept.shown):
            return f"other programs fit the demonstrations too, and build something else at this size: {remedy}"
    for callee in callees:
        if callee.is_tentative:
            return f"it calls {callee.name}, whose program may only memorize its demonstrations: show that one larger"
    return None


def _build_structure(programs: Mapping[str, Node], concept: Concept, sizes: Sizes) -> tuple[Cell, ...] | None:
    cells = try_program(programs[concept.identifier], sizes, programs, MAX_BLOCKS)
    return None if cells is None else normalize_cells(cells)
