"""Replaces a concept's parts by another concept, as in an X of staircases."""

from dataclasses import replace

from scenelogic.construction.block_vocabulary import find_concept
from scenelogic.construction.expressions import make_node
from scenelogic.construction.geometry import ImpossibleError
from scenelogic.construction.interpreter import Point
from scenelogic.construction.language import find_callees, join_steps, list_statements, make_identifier
from scenelogic.construction.library import Concept, Library, Sizes
from scenelogic.errors import InputError, quote_text
from scenelogic.language import Node

_LINES = ("line", "side", "arm", "diagonal", "edge", "leg", "part")
_BLOCKS = ("block", "cube", "brick", "dice")


def substitute_parts(
    library: Library, concept: Concept, parts: str, filler: Concept, given: Sizes
) -> tuple[Library, Concept]:
    """Return the extended library and the new concept. A line keeps its direction and, unless `given`, its size."""
    if len(filler.blocks) > len(concept.blocks):
        raise ImpossibleError(f"{filler.name} needs kinds of block that {concept.name} does not have")
    rewriter = _Rewriter(library, parts, filler, given)
    result = rewriter.rewrite_concept(concept)
    if result is concept:
        raise ImpossibleError(f"{concept.name} has no {parts} to replace")
    return rewriter.library, result


def _get_line_step(program: Node) -> Point | None:
    """Return the step between blocks if `program` is a loop that lays a straight line."""
    if program.name == "repeat":
        names = [node.name for node in list_statements(program.args[2])]
        amounts = [node.name for node in program.args[2].args[1].args] if names == ["place", "shift"] else []
        if amounts and all(amount.lstrip("-").isdigit() for amount in amounts):
            x, y, z = map(int, amounts)
            return x, y, z
    return None


class _Rewriter:
    def __init__(self, library: Library, parts: str, filler: Concept, given: Sizes) -> None:
        self.library, self.filler, self.given = library, filler, given
        self.noun, self.part = parts.removesuffix("s"), find_concept(parts, library)
        if self.noun not in (*_LINES, *_BLOCKS) and self.part is None:
            raise InputError(f"{quote_text(parts)} are not parts of a structure: say lines, blocks or a concept's name")
        cells = library.cells(filler.name, filler.shown[-1])
        spans = [max((cell[axis] for cell in cells), key=abs) for axis in range(2)]
        # The horizontal direction in which the filler grows.
        axis = int(abs(spans[1]) > abs(spans[0]))
        self.heading = (1, 1j)[axis] * ((spans[axis] > 0) - (spans[axis] < 0))

    def rewrite_concept(self, concept: Concept) -> Concept:
        program = self._rewrite_node(concept.program)
        if program == concept.program:
            return concept
        changed = replace(concept, name=f"{concept.name} of {self.filler.name}", program=program)
        while changed.name in self.library and self.library[changed.name] != changed:
            changed = replace(changed, name=f"{changed.name} 2")
        self.library = self.library if changed.name in self.library else self.library.with_concept(changed)
        return changed

    def _call_filler(self, size: Node, step: Point | None) -> Node:
        call = make_node(self.filler.identifier, *(self.given or [size] * len(self.filler.labels)))
        turn = complex(*step[:2]) * self.heading.conjugate() if step else 0
        return call if turn in (0, 1) else make_node("along", int(turn.real), int(turn.imag), call)

    def _is_replaced(self, step: Point | None) -> bool:
        return step is not None and (step == _get_line_step(self.part.program) if self.part else self.noun in _LINES)

    def _rewrite_node(self, node: Node) -> Node:
        if node.name == "place":
            return self._call_filler(Node("n"), None) if self.noun in _BLOCKS and not self.part else node
        if self._is_replaced(step := _get_line_step(node)) and step:
            # The loop still runs, without its blocks, so that the focus ends where it did.
            advance = make_node("repeat", *node.args[:2], make_node("shift", *step))
            return join_steps([self._call_filler(node.args[1], step), advance])
        if node.name in find_callees(node):
            callee = self.library.by_identifier[node.name]
            straight = _get_line_step(callee.program) if callee.program.args[1:2] == (Node("n"),) else None
            if node.args and (callee is self.part or self._is_replaced(straight)):
                return self._call_filler(node.args[0], straight)
            return Node(make_identifier(self.rewrite_concept(callee).name), node.args)
        return Node(node.name, tuple(map(self._rewrite_node, node.args)))
