"""The result of `concepts learn`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from scenelogic.construction.attributes import CellTable
from scenelogic.construction.geometry import place_cells
from scenelogic.construction.library import Concept, Library, Sizes, concept_to_json
from scenelogic.formats.placements import Placement
from scenelogic.scene import MAX_OBJECTS
from scenelogic.scene.result import Result, Status


def format_sizes(sizes: Sizes, labels: Sequence[str]) -> str:
    """Format `sizes` as an instruction would give them."""
    if len(sizes) > 1 and all(labels):
        return " and ".join(f"{label} {size}" for label, size in zip(labels, sizes, strict=True))
    return f"size {' by '.join(map(str, sizes))}" if sizes else "no size"


def _apply_patterns(concept: Concept, table: CellTable) -> list[Placement]:
    """Return the blocks in `table`, with the concept's default colours and shapes."""
    blocks = place_cells(table.cells, concept)
    if colors := concept.colors:
        roles = zip(blocks, colors.assign_roles(table), strict=True)
        blocks = [replace(block, color=colors.values[role]) for block, role in roles]
    if shapes := concept.shapes:
        roles = zip(blocks, shapes.assign_roles(table), strict=True)
        blocks = [replace(block, shape=shapes.values[role]) for block, role in roles]
    return blocks


@dataclass(frozen=True)
class LearnedConcept:
    """`show_next` is a size at which programs that fit the demonstrations differ, or None if they all agree."""

    concept: Concept
    demonstrations: int
    show_next: Sizes | None
    notes: tuple[str, ...] = ()

    @property
    def caveats(self) -> list[str]:
        """The reasons why the concept is unreliable at sizes that were not demonstrated."""
        concept = self.concept
        if self.show_next is None:
            return []
        next_size = format_sizes(self.show_next, concept.labels)
        remedy = f"show {next_size} next"
        caveats = [f"its program may only memorize these demonstrations: {remedy}"] * concept.is_tentative
        for name, pattern in concept.patterns.items():
            if not pattern.rules or pattern.is_tentative:
                fault = "too few blocks confirm the rule for" if pattern.rules else "no rule explains"
                caveats.append(f"{fault} its {name}: {remedy}")
        return caveats or [f"other programs fit these demonstrations too, and differ at {next_size}: show that next"]

    @property
    def remarks(self) -> list[str]:
        return [*self.notes, *self.caveats]

    def to_json(self) -> dict[str, Any]:
        stored = concept_to_json(self.concept)
        return {
            **stored,
            "program": self.concept.python,
            "tree": stored["program"],
            "demonstrations": self.demonstrations,
            "show_next": self.show_next and list(self.show_next),
            "notes": self.remarks,
        }


@dataclass(frozen=True)
class Learned(Result):
    """With `faults`, nothing was learned, and `library` is the initial one.

    With the status `ambiguous`, the library has every concept, but some are unreliable beyond their demonstrations.
    """

    library: Library
    lessons: tuple[LearnedConcept, ...]
    faults: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        return "no_program" if self.faults else "ambiguous" if self.reason else "ok"

    @property
    def reason(self) -> str | None:
        caveats = (f"{lesson.concept.name}: {caveat}" for lesson in self.lessons for caveat in lesson.caveats)
        return "; ".join(self.faults or caveats) or None

    @property
    def concepts(self) -> dict[str, LearnedConcept]:
        return {lesson.concept.name: lesson for lesson in self.lessons}

    def to_json(self) -> dict[str, Any]:
        concepts = {name: lesson.to_json() for name, lesson in self.concepts.items()}
        return {"status": self.status, "reason": self.reason, "concepts": concepts}

    @property
    def headline(self) -> str:
        if self.faults:
            return "Nothing was learned, and the library is as it was."
        count, shown = len(self.lessons), sum(lesson.demonstrations for lesson in self.lessons)
        return f"Learned {count} concept{'s' * (count != 1)} from {shown} demonstration{'s' * (shown != 1)}."

    def __str__(self) -> str:
        lessons = [
            "\n".join([lesson.concept.python, *(f"# {lesson.concept.name}: {note}" for note in lesson.remarks)])
            for lesson in self.lessons
        ]
        called = self.library.find_dependencies(*(lesson.concept.program for lesson in self.lessons))
        parts = [concept.python for concept in called if concept.is_part]
        return "\n\n".join([*self.faults, *parts, *lessons, self.headline])

    def to_html(self) -> str:
        """Return a self-contained report with each program, and what it builds at a size that was not demonstrated."""
        from scenelogic.construction.drawing import render_blocks
        from scenelogic.rendering.report import Panel, Section, render_report

        sections = []
        for lesson in self.lessons:
            concept, panels = lesson.concept, []
            unseen = lesson.show_next or tuple(size + 3 for size in concept.shown[-1])
            for sizes, caption in ((concept.shown[-1], "as shown"), (unseen, "not shown")):
                blocks = _apply_patterns(concept, self.library.tabulate_cells(concept, sizes))
                image = render_blocks(blocks) if len(blocks) <= MAX_OBJECTS else None
                panels.append(Panel(format_sizes(sizes, concept.labels), caption, image))
            sections.append(Section(concept.name, "; ".join(lesson.remarks), concept.python, panels))
        return render_report("Concepts", self.headline, self.faults, None, [], sections=sections)
