"""Learns a library from demonstrations: groups them by concept, and learns the simple concepts first."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import multimode

from scenelogic.backends.protocols import ChatModel
from scenelogic.construction.abstraction import extract_shared_parts
from scenelogic.construction.attribute_learning import AttributeLearner
from scenelogic.construction.call_index import CallIndex
from scenelogic.construction.concept_data import (
    ConceptData,
    DemonstratedBuild,
    find_conflict,
    group_by_concept,
)
from scenelogic.construction.grid import CellGrid, pool_pitches
from scenelogic.construction.hypotheses import CellExample
from scenelogic.construction.interpreter import normalize_cells, shift_to_origin
from scenelogic.construction.language import SIZES, collect_names, make_identifier
from scenelogic.construction.learn_result import Learned, LearnedConcept
from scenelogic.construction.library import Concept, Library, Sizes
from scenelogic.construction.patterns import ConceptCall
from scenelogic.construction.program_selection import ProgramSelector
from scenelogic.construction.programs import compare_rivals, find_program


class _NoProgramError(Exception):
    """Valid demonstrations that no program fits."""


def learn_concepts(
    demonstrations: Sequence[DemonstratedBuild], library: Library, chat: ChatModel | None = None
) -> Learned:
    """Add the demonstrated concepts to `library`. If any has no program, `library` is returned unchanged."""
    datasets = group_by_concept(demonstrations, library)
    learner = _LibraryLearner(library, {make_identifier(data.name) for data in datasets}, chat)
    lessons, faults = [], []
    for data in sorted(datasets, key=lambda data: data.difficulty):
        try:
            lessons.append(learner.learn_concept(data))
        except _NoProgramError as error:
            faults.append(f"{data.name}: {error}")
    if faults:
        return Learned(library, (), tuple(faults))
    try:
        grown = learner.finish_library()
    except _NoProgramError as error:
        return Learned(library, (), (str(error),))
    pitches = dict(zip((lesson.concept.name for lesson in lessons), pool_pitches(learner.grids), strict=True))
    grown = Library(tuple(replace(old, pitch=pitches.get(old.name, old.pitch)) for old in grown.concepts))
    grown = extract_shared_parts(grown)
    return Learned(grown, tuple(replace(lesson, concept=grown[lesson.concept.name]) for lesson in lessons))


class _LibraryLearner:
    """Holds the growing library. Concepts that call a `relearned` one are deferred until `finish_library`."""

    def __init__(self, before: Library, relearned: set[str], chat: ChatModel | None) -> None:
        self.before, self.relearned, self.chat = before, relearned, chat
        self.library, self.call_index, self.grids = Library(), CallIndex(), list[CellGrid]()
        for concept in before.concepts:
            if concept.identifier not in relearned and concept.callee_names <= self.library.programs.keys():
                self._add_concept(concept)

    def _add_concept(self, concept: Concept) -> None:
        self.library = self.library.with_concept(concept)
        if not concept.polar and not concept.is_part:
            self.call_index.add_call(ConceptCall(concept.identifier, len(concept.labels), self.library))

    def finish_library(self) -> Library:
        """Add the deferred concepts. One whose callees changed gets a new program that builds what it did before."""
        for concept in self.before.concepts:
            if concept.name in self.library:
                continue
            larger = [tuple(size + more for size in max(concept.shown)) for more in (1, 2)]
            examples = self._make_examples(concept, [*concept.shown, *larger])
            called = self.before.find_dependencies(concept.program, *concept.rivals)
            if all(self.library[callee.name].program == callee.program for callee in called):
                self._add_concept(concept)
            elif found := find_program(examples, self.library, self.call_index):
                # The rivals' calls have changed too, so they no longer show where the concept is ambiguous.
                is_unconfirmed = concept.is_tentative or bool(concept.rivals)
                changed = replace(concept, program=found.program, rivals=(), is_tentative=is_unconfirmed)
                attribute_learner = AttributeLearner(self.library, self.before)
                changed = attribute_learner.transfer_patterns(concept, changed, [*concept.shown, *larger])
                self._add_concept(changed)
            else:
                raise _NoProgramError(f"{concept.name} calls a concept that would change: learn into a new library")
        return self.library

    def _make_examples(self, concept: Concept, sizes: Sequence[Sizes]) -> list[CellExample]:
        built = {key: self.before.list_unique_cells(concept.name, key) for key in sizes}
        return [CellExample(key, shift_to_origin(cells)) for key, cells in built.items() if cells]

    def learn_concept(self, data: ConceptData) -> LearnedConcept:
        if not data.grids:
            everything = data.format_origins(*range(len(data.shown)))
            raise _NoProgramError(f"the blocks of {everything} do not lie on one regular grid")
        grids = [grid for grid in data.grids if not find_conflict(data, grid)] or list(data.grids)
        if fault := find_conflict(data, grids[0]):
            raise _NoProgramError(fault)
        old = self.before.by_identifier.get(make_identifier(data.name))
        unshown = [sizes for sizes in old.shown if sizes not in data.sizes] if old else []
        earlier = self._make_examples(old, unshown) if old and len(old.labels) == len(data.labels) else []
        selector = ProgramSelector(self.library, self.call_index, self.chat)
        choice = selector.choose_program(data, grids, earlier)
        if choice is None and old and len(set(data.sizes)) >= 3:
            choice = selector.choose_program(data, grids, [])
        if choice is None:
            raise _NoProgramError(selector.diagnose_failure(data, grids[0], bool(earlier)))
        found, grid, examples, reordered = choice
        shown = tuple(sorted(example.sizes for example in examples))
        color = min(multimode(block.color for demo in data.shown for block in demo.placements))
        concept = Concept(
            data.name, data.labels, found.program, grid.pitch, grid.blocks, color, shown, polar=grid.polar
        )
        rivals, next_size = compare_rivals(found, shown, self.library)
        concept = replace(concept, rivals=rivals, is_tentative=found.is_tentative)
        attribute_learner = AttributeLearner(self.library, self.before)
        extended = old if len(set(data.sizes)) < len(shown) else None
        concept = attribute_learner.learn_attributes(concept, data, grid, extended)
        next_size = next_size or attribute_learner.find_undetermined_size(concept)
        notes = ["the demonstrated order follows no program, so it builds in a regular order of its own"] * reordered
        used = collect_names(found.program)
        notes += [
            f"its {label or f'size {size}'} makes no difference to the program: show one where it does"
            for size, label in zip(SIZES, data.labels, strict=False)
            if size not in used
        ]
        if old and (len(old.labels) != len(data.labels) or self._is_changed(old, concept)):
            notes.append("it replaces the library's earlier concept of that name")
        self._add_concept(concept)
        self.grids.append(grid)
        return LearnedConcept(concept, len(data.shown), next_size, tuple(notes))

    def _is_changed(self, old: Concept, new: Concept) -> bool:
        library = self.library.with_concept(new)
        pairs = ((library.cells(new.name, sizes), self.before.cells(old.name, sizes)) for sizes in old.shown)
        return any(normalize_cells(after) != normalize_cells(before) for after, before in pairs)
