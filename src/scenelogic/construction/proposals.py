"""Asks a chat model for a concept's program, which is accepted only if it reproduces every demonstration."""

import re
from collections.abc import Sequence

from scenelogic.backends.protocols import ChatModel
from scenelogic.backends.reasoning import strip_reasoning
from scenelogic.construction.hypotheses import CellExample
from scenelogic.construction.language import SIZES
from scenelogic.construction.library import Library
from scenelogic.construction.programs import is_consistent
from scenelogic.errors import BadReplyError
from scenelogic.language import CALLS, Node

_MAX_CELLS = 400
_INSTRUCTIONS = """Write one program that places the listed blocks at every size. Reply with the program alone.
A focus starts at cell 0 0 0. The steps are:
place(kind): put a block at the focus
shift(x, y, z): move the focus
saved(step): run the step, then put the focus back
repeat(i, count, step): run the step for i = 0 .. count - 1; the index is i, j or k
then(step, step): one after the other
Numbers are integers, sizes and indices, and add, sub, mul, div (rounding down) and mod of two numbers.
For example, n blocks in a pile: repeat(i, n, then(place(0), shift(0, 0, 1)))
These can be called too, and leave the focus where it was:
{concepts}"""


def propose_program(name: str, examples: Sequence[CellExample], library: Library, chat: ChatModel) -> Node | None:
    """Return None if `examples` have more than `_MAX_CELLS` cells, or if no reply reproduces them."""
    if sum(len(example.cells) for example in examples) > _MAX_CELLS:
        return None
    kinds = 1 + max(cell.kind for example in examples for cell in example.cells)

    def parse_reply(reply: str) -> Node:
        text = re.sub(r"```\w*", "", strip_reasoning(reply)).strip(" \n`.")
        program = library.read_program(text, len(examples[0].sizes), kinds)
        for example in examples:
            if not is_consistent(program, example, library, in_order=False):
                raise ValueError(f"the program does not give the blocks for {_format_sizes(example)}")
        return program

    concepts = "\n".join(
        f"{concept.identifier}({', '.join(SIZES[: len(concept.labels)])}) = {CALLS.write(concept.program)}"
        for concept in library.concepts
    )
    rows = ((_format_sizes(example), (" ".join(map(str, cell)) for cell in example.cells)) for example in examples)
    listing = "\n".join(f"{sizes}: {'; '.join(cells)}" for sizes, cells in rows)
    prompt = f"Structure: {name}\nBlocks, as x y z kind:\n{listing}\nProgram:"
    try:
        return chat.chat(prompt, parse_reply, system=_INSTRUCTIONS.format(concepts=concepts))
    except BadReplyError:
        return None


def _format_sizes(example: CellExample) -> str:
    return ", ".join(f"{name} = {size}" for name, size in zip(SIZES, example.sizes, strict=False))
