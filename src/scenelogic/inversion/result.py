"""The result of `invert`."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from scenelogic.errors import CannotTellError
from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.export.drawing import Drawing, is_csg, is_vector
from scenelogic.inversion.export.svg import format_color
from scenelogic.inversion.framing import ImageSpec, resize_image
from scenelogic.inversion.languages import DrawingLanguage
from scenelogic.inversion.vector.elements import PRIMITIVES, count_numbers, read_element
from scenelogic.language.tree import Node
from scenelogic.scene.result import Result, Status

BLANK_REASON = "the image is blank: it is all one colour"
_PANEL_SIDE, _MAX_REPORT_STEPS = 384, 40
_HIGHLIGHT_COLOR = (255, 70, 40)


class SearchStep(NamedTuple):
    """One edit of a search. A step before the first program has a `draft` image instead of a `program`.

    The steps of a vector program are its layers, which have no `score`.
    """

    move: str
    score: float | None
    program: Node | None = None
    draft: ImageArray | None = None


@dataclass(frozen=True, eq=False)
class Inversion(Result):
    """The program inferred from an image. `reason` says why it is not solved.

    `tree` is None for a blank image or one that is not a drawing, and the status is then `empty_status`.
    """

    language: DrawingLanguage
    picture: ImageArray = field(repr=False)
    spec: ImageSpec
    tree: Node | None = field(default=None, repr=False)
    score: float = 0.0
    reason: str | None = None
    nodes: int = 0
    seconds: float = 0.0
    steps: tuple[SearchStep, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    width_mm: float | None = None
    empty_status: Status = "blank"

    @property
    def solved(self) -> bool:
        return self.reason is None

    @property
    def status(self) -> Status:
        return "ok" if self.tree else self.empty_status

    @property
    def program(self) -> str | None:
        return self.language.write(self.tree) if self.tree else None

    @property
    def shapes(self) -> int:
        """The number of shapes in the program's text."""
        return len(_list_shapes(self.tree, self.language))

    @property
    def drawing(self) -> Drawing:
        """The program at the input's size and in its colours, which can be saved in the formats of `draw`."""
        if not self.tree:
            raise CannotTellError(f"there is no program to draw: {self.reason}")
        return Drawing(self.tree, self.language, self.spec, self.width_mm)

    def to_json(self) -> dict[str, Any]:
        tones = {name: format_color(getattr(self.spec, name)) for name in ("ink", "paper")}
        return {
            "status": self.status,
            "reason": self.reason,
            "program": self.program,
            "score": int(self.score * 10_000) / 10_000,
            "solved": self.solved,
            "nodes": self.nodes,
            "language": self.language.name,
            "shapes": self.shapes,
            **({"numbers": count_numbers(read_element(self.tree))} if self.tree and is_vector(self.language) else {}),
            "seconds": round(self.seconds, 4),
            "size": [self.spec.width, self.spec.height],
            **(tones if is_csg(self.language) else {}),
            "notes": list(self.notes),
        }

    @property
    def headline(self) -> str:
        if not self.tree:
            return f"No program: {self.reason}"
        metrics = f"score {self.to_json()['score']:.4f}, {self.shapes} shape{'s' * (self.shapes != 1)}"
        cost = f"{self.nodes:,} node{'s' * (self.nodes != 1)}, {self.seconds:.2f} s"
        return f"Solved ({metrics}, {cost})" if self.solved else f"Not solved ({metrics}, {cost}): {self.reason}"

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.program, self.headline, *(f"Note: {note}" for note in self.notes)]))

    def to_html(self) -> str:
        """Return a self-contained HTML report that shows the search edit by edit."""
        from scenelogic.rendering.report import Panel, Section, render_report

        source = resize_image(self.picture, *self.spec.fit_shape(_PANEL_SIDE))
        panels, sections = [Panel(f"{self.spec.width} x {self.spec.height}", "The image", source)], []
        if self.tree:
            drawn = self._render_step(SearchStep("", 0, self.tree))
            panels.append(Panel(self.language.name, "The program", drawn))
            if not self.language.imitate:
                overlay = np.where(_mask_differences(drawn, source)[..., None], _HIGHLIGHT_COLOR, drawn // 3 + 150)
                panels.append(Panel("differences in red", "Both", overlay.astype(np.uint8)))
            else:
                panels.append(Panel("strokes over the program", "Both", np.minimum(source, drawn // 4 + 191)))
            title, caption = "The search, edit by edit", "Red outlines what an edit changed."
            sections = [Section(title, caption, panels=self._build_edit_panels())]
        return render_report("invert", self.headline, self.notes, self.program, panels, sections=sections)

    def _build_edit_panels(self) -> list[Any]:
        from scenelogic.rendering.report import Panel

        panels, half = [], _MAX_REPORT_STEPS // 2
        previous_image, previous_tree = None, None
        for number, step in enumerate(self.steps, 1):
            if half < number <= len(self.steps) - half:
                continue
            image = self._render_step(step)
            change = _describe_change(previous_tree, step.program, self.language) if step.program else "no program yet"
            outlined = image if previous_image is None else _outline_changes(image, previous_image)
            score = "" if step.score is None else f": {step.score:.3f}"
            panels.append(Panel(change, f"{number}. {step.move}{score}", outlined))
            previous_image, previous_tree = image, step.program
        return panels

    def _render_step(self, step: SearchStep) -> ImageArray:
        rows, columns = self.spec.fit_shape(_PANEL_SIDE)
        if step.program:
            image = Drawing(step.program, self.language, replace(self.spec, width=columns, height=rows)).picture
        else:
            assert step.draft is not None
            image = resize_image(step.draft, _PANEL_SIDE, _PANEL_SIDE)[:rows, :columns]
        return np.broadcast_to(np.atleast_3d(image), (rows, columns, 3)).copy()


def _mask_differences(image: ImageArray, other: ImageArray) -> np.ndarray:
    return np.asarray(cv2.absdiff(image, other).max(axis=2) > 100)


def _outline_changes(image: ImageArray, other: ImageArray) -> ImageArray:
    changed = _mask_differences(image, other).view(np.uint8)
    ring = cv2.dilate(changed, np.ones((9, 9), np.uint8)) > cv2.dilate(changed, np.ones((5, 5), np.uint8))
    return np.where(ring[..., None], _HIGHLIGHT_COLOR, image).astype(np.uint8)


def _list_shapes(tree: Node | None, language: DrawingLanguage) -> list[Node]:
    """Return the primitives of a vector program, or the operators whose arguments are all literals in any other."""
    nodes = (node for _, node in tree.walk()) if tree else ()
    return [node for node in nodes if (node.name in PRIMITIVES if is_vector(language) else node.depth == 2)]


def _describe_change(before: Node | None, after: Node, language: DrawingLanguage) -> str:
    """List the shapes that an edit removed and added."""
    old, new = (
        [" ".join(language.write(node).split()) for node in _list_shapes(tree, language)] for tree in (before, after)
    )
    removed, added = [shape for shape in old if shape not in new], [shape for shape in new if shape not in old]
    parts = [f"{verb}: {' '.join(shapes)}" for verb, shapes in (("out", removed), ("in", added)) if shapes]
    text = "; ".join(parts) or "the same shapes, joined differently"
    return text if len(text) <= 160 else text[:157] + "..."
