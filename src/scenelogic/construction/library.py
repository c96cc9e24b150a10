"""Learned concepts, and the versioned JSON file that stores them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from scenelogic.construction import language
from scenelogic.construction.attributes import AttributePattern, CellTable, read_rule
from scenelogic.construction.interpreter import MAX_BLOCKS, Cell, run_program, trace_program
from scenelogic.construction.language import MAX_KINDS, SIZES, check_variables, find_callees, make_identifier
from scenelogic.construction.polar import PolarLayout
from scenelogic.construction.printing import format_function
from scenelogic.errors import InputError, ProgramError, prefix_errors, quote_text, suggest_name
from scenelogic.formats.files import StrPath
from scenelogic.formats.placements import Extent, Word
from scenelogic.formats.records import FailFastList, read_json, validate_json
from scenelogic.language import CALLS, Language, Node
from scenelogic.scene import Vector
from scenelogic.storage import write_file

FORMAT, VERSION = "scenelogic.concepts", 2
MAX_CONCEPTS = 500
_MAX_BYTES = 16 * 2**20
_MAX_NESTING = 400
MAX_RIVALS = 32

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class BlockKind:
    """One kind of block, in one orientation."""

    extent: Extent
    shape: Word


@dataclass(frozen=True)
class Concept:
    """`labels` are the demonstrations' words for its sizes, and `shown` the sizes that they had.

    `pitch` is the cell spacing along each axis. `blocks` are the kinds that the program places, and `color` is used
    when an instruction names none. `colors` and `shapes` say how those vary within the structure, if they do.
    A `polar` layout wraps the cells around a centre. A concept that `is_part` is a loop that others share.

    `rivals` are other programs that fit the demonstrations, and differ elsewhere. A concept `is_tentative` if too few
    demonstrations confirm its program for it to be reliable at any other size.
    """

    name: str
    labels: tuple[str, ...]
    program: Node
    pitch: Vector
    blocks: tuple[BlockKind, ...]
    color: str
    shown: tuple[Sizes, ...]
    rivals: tuple[Node, ...] = ()
    is_tentative: bool = False
    colors: AttributePattern | None = None
    shapes: AttributePattern | None = None
    polar: PolarLayout | None = None
    is_part: bool = False

    @cached_property
    def callee_names(self) -> set[str]:
        """The identifiers that its program and rivals call."""
        return find_callees(self.program, *self.rivals)

    @property
    def patterns(self) -> dict[str, AttributePattern]:
        """Those of `colors` and `shapes` that it has, by name."""
        return {name: pattern for name, pattern in (("colors", self.colors), ("shapes", self.shapes)) if pattern}

    @cached_property
    def identifier(self) -> str:
        return make_identifier(self.name)

    @property
    def python(self) -> str:
        comments = [f"    # {name}: {pattern.format_rule()}" for name, pattern in self.patterns.items()]
        comments += [f"    # polar: {self.polar}"] if self.polar else []
        return "\n".join([format_function(self.identifier, self.labels, self.program), *comments])


@dataclass(frozen=True)
class Library:
    """Concepts in dependency order: each calls only those before it."""

    concepts: tuple[Concept, ...] = ()

    @cached_property
    def by_identifier(self) -> dict[str, Concept]:
        return {concept.identifier: concept for concept in self.concepts}

    @cached_property
    def programs(self) -> dict[str, Node]:
        return {name: concept.program for name, concept in self.by_identifier.items()}

    @cached_property
    def language(self) -> Language:
        return language.make_language({name: len(concept.labels) for name, concept in self.by_identifier.items()})

    def __contains__(self, name: str) -> bool:
        return make_identifier(name) in self.by_identifier

    def __getitem__(self, name: str) -> Concept:
        if name not in self:
            names = [concept.name for concept in self.concepts]
            hint = suggest_name(name, names) or f"; it has {', '.join(names[:30]) or 'none'}"
            raise InputError(f"the library has no concept {quote_text(name)}{hint}")
        return self.by_identifier[make_identifier(name)]

    def with_concept(self, concept: Concept) -> Library:
        if len(self.concepts) >= MAX_CONCEPTS:
            raise InputError(f"a library holds at most {MAX_CONCEPTS} concepts")
        return Library((*self.concepts, concept))

    def cells(self, name: str, sizes: Sequence[int], most: int = MAX_BLOCKS) -> list[Cell]:
        return run_program(self[name].program, sizes, self.programs, most)

    def list_unique_cells(self, name: str, sizes: Sequence[int], max_blocks: int = MAX_BLOCKS) -> list[Cell]:
        return list(dict.fromkeys(self.cells(name, sizes, max_blocks)))

    def tabulate_cells(self, concept: Concept, sizes: Sizes) -> CellTable:
        """Return the cells of `concept`, which may call this library's concepts, with the variables of its patterns."""
        return CellTable(sizes, trace_program(concept.program, sizes, self.programs))

    def find_dependencies(self, *programs: Node) -> list[Concept]:
        """Return the concepts that `programs` call, directly or indirectly, in the library's order."""
        names = find_callees(*programs)
        for concept in reversed(self.concepts):
            if concept.identifier in names:
                names |= find_callees(concept.program)
        return [concept for concept in self.concepts if concept.identifier in names]

    def read_program(self, text: str, arity: int, kinds: int) -> Node:
        """Parse and check the program of a concept that may call this library's."""
        program = self.language.read(text)
        check_variables(program, frozenset(SIZES[:arity]))
        programs = [program, *(concept.program for concept in self.find_dependencies(program))]
        if sum(tree.depth for tree in programs) > _MAX_NESTING:
            raise ProgramError(f"the program and its calls are nested more than {_MAX_NESTING} deep")
        if any(int(node.args[0].name) >= kinds for tree in programs for _, node in tree.walk() if node.name == "place"):
            raise ProgramError(f"the program places a kind of block beyond the concept's {kinds}")
        return program

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, "concepts": list(map(concept_to_json, self.concepts))}

    def save(self, path: StrPath) -> None:
        write_file(Path(path), (json.dumps(self.to_json(), indent=1) + "\n").encode())

    @classmethod
    def load(cls, path: StrPath) -> Library:
        data = read_json(Path(path), _MAX_BYTES)
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError(f"{path} is not a library of concepts: `scenelogic concepts learn` makes one")
        if data.get("version") not in range(1, VERSION + 1):
            raise InputError(f"{path} has no library format version up to {VERSION}; a newer scenelogic may read it")
        library = cls()
        for record in validate_json(_StoredLibrary, data, str(path)).concepts:
            with prefix_errors(f"{path}, concept {quote_text(record.name)}"):
                library = library.with_concept(record.to_concept(library))
        return library


def concept_to_json(concept: Concept) -> dict[str, Any]:
    return {
        "name": concept.name,
        "sizes": list(concept.labels),
        "program": CALLS.write(concept.program),
        "pitch": list(concept.pitch),
        "blocks": [{"extent": list(block.extent), "shape": block.shape} for block in concept.blocks],
        "color": concept.color,
        "shown": [list(sizes) for sizes in concept.shown],
        "rivals": [CALLS.write(rival) for rival in concept.rivals],
        "tentative": concept.is_tentative,
        **{name: _pattern_to_json(pattern) for name, pattern in concept.patterns.items()},
        **({"polar": asdict(concept.polar)} if concept.polar else {}),
        **({"part": True} if concept.is_part else {}),
    }


def _pattern_to_json(pattern: AttributePattern) -> dict[str, Any]:
    return {
        "values": list(pattern.values),
        "rules": list(map(CALLS.write, pattern.rules)),
        "tentative": pattern.is_tentative,
        "listings": [[list(sizes), list(roles)] for sizes, roles in pattern.listings],
        "accents": pattern.has_accents,
    }


@dataclass(frozen=True)
class _StoredPattern:
    values: Annotated[tuple[Word, ...], Field(min_length=1)]
    rules: Annotated[tuple[str, ...], Field(max_length=MAX_RIVALS)] = ()
    tentative: bool = False
    listings: tuple[tuple[Sizes, tuple[int, ...]], ...] = ()
    accents: bool = False

    def to_pattern(self, arity: int) -> AttributePattern:
        if not all(0 <= role < len(self.values) for _, roles in self.listings for role in roles):
            raise InputError("each role in `listings` must be an index into `values`")
        rules = tuple(read_rule(text, arity, len(self.values)) for text in self.rules)
        return AttributePattern(self.values, rules, self.tentative, self.listings, self.accents)


@dataclass(frozen=True)
class _StoredConcept:
    name: Annotated[str, Field(min_length=1, max_length=200)]
    sizes: Annotated[tuple[str, ...], Field(max_length=len(SIZES))]
    program: str
    pitch: Extent
    blocks: Annotated[tuple[BlockKind, ...], Field(min_length=1, max_length=MAX_KINDS)]
    color: Word
    shown: Annotated[tuple[Sizes, ...], Field(min_length=1)]
    rivals: Annotated[tuple[str, ...], Field(max_length=MAX_RIVALS)] = ()
    tentative: bool = False
    colors: _StoredPattern | None = None
    shapes: _StoredPattern | None = None
    polar: PolarLayout | None = None
    part: bool = False

    def to_concept(self, earlier: Library) -> Concept:
        if self.name in earlier:
            raise InputError("it is listed twice")
        if any(len(sizes) != len(self.sizes) for sizes in self.shown):
            raise InputError("each entry of `shown` needs one number for each of `sizes`")
        colors, shapes = (item.to_pattern(len(self.sizes)) if item else None for item in (self.colors, self.shapes))
        texts = self.program, *self.rivals
        program, *rivals = (earlier.read_program(text, len(self.sizes), len(self.blocks)) for text in texts)
        required = self.name, self.sizes, program, self.pitch, self.blocks, self.color, self.shown
        return Concept(*required, tuple(rivals), self.tentative, colors, shapes, self.polar, self.part)


@dataclass(frozen=True)
class _StoredLibrary:
    concepts: FailFastList[_StoredConcept]
