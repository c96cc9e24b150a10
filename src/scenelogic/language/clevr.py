"""Conversion of CLEVR's program formats to trees of the query language."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from scenelogic.errors import ProgramError, quote_text
from scenelogic.formats.records import validate_json
from scenelogic.language.notation import CALLS
from scenelogic.language.tree import Node

ProgramSource = str | Node | list[dict[str, Any]]


class _ClevrNode(BaseModel):
    """The released files, the question generator and its engine each name these fields differently."""

    function: str = Field(validation_alias=AliasChoices("function", "type"))
    inputs: list[int] = []
    values: list[str] = Field([], validation_alias=AliasChoices("value_inputs", "side_inputs"))


def parse_clevr_program(records: Any) -> Node:
    """Convert CLEVR's list of program nodes, whose last is the root, to a tree. It is not type-checked."""
    nodes: list[Node] = []
    for position, record in enumerate(validate_json(list[_ClevrNode], records, "a CLEVR program")):
        if not all(0 <= index < position for index in record.inputs):
            name = quote_text(record.function)
            raise ProgramError(f"node {position} ({name}) has inputs {record.inputs[:9]}; they must be earlier nodes")
        args = (*(nodes[index] for index in record.inputs), *(Node(value.lower()) for value in record.values))
        nodes.append(Node(record.function, args))
    if not nodes:
        raise ProgramError("the program is empty")
    return nodes[-1]


def convert_to_tree(program: ProgramSource) -> Node:
    """Convert text or CLEVR's list of nodes to a tree, or return a tree unchanged. It is not type-checked."""
    if isinstance(program, Node):
        return program
    return CALLS.read(program) if isinstance(program, str) else parse_clevr_program(program)
