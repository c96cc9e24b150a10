"""Inverts an image: frames it, searches, refines, prunes, and verifies the program at full size."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.inversion import framing
from scenelogic.inversion.export.drawing import is_csg, render_coverage
from scenelogic.inversion.framing import FramedImage, ImageSpec
from scenelogic.inversion.languages import DrawingLanguage, blocks, csg2d
from scenelogic.inversion.pruning import prune_program
from scenelogic.inversion.refitting.csg2d import fill_sketch, refine_off_grid, refit_solids, swap_sides
from scenelogic.inversion.refitting.single_shape import measure_single_shape
from scenelogic.inversion.refitting.solids import build_program
from scenelogic.inversion.result import BLANK_REASON, Inversion, SearchStep
from scenelogic.inversion.search import Search, SearchBudget, SearchState, get_history
from scenelogic.inversion.verification import find_color_defect, find_silhouette_defect, find_sketch_defect
from scenelogic.language.sampler import sample_program
from scenelogic.language.tree import Node

# A program with this score gains nothing from off-grid refinement.
_EXACT_SCORE = 0.999
_PIXEL_EXACT_SCORE = 0.9995
# The minimum IoU of the paper in a solved image.
_MIN_PAPER_IOU = 0.5
# For testing whether an image is a program's rendering: the node budget, and the minimum IoU of the paper.
_POLARITY_NODES, _MIN_RENDERED_PAPER_IOU = 3000, 0.98
# The shapes beyond a language's limit that a short search may use, and the largest area of a dark drawing's ink.
_MAX_EXCESS_SHAPES, _MAX_DARK_INK_SHARE = 2, 2 / 3
# Score thresholds that select the advice in a failure reason.
_LOW_SCORE, _HIGH_SCORE = 0.3, 0.97
# The nodes for a grid search when the solution is expected off the grid, and the timeout for an unsolvable image.
_GRID_PROBE_NODES, _UNSOLVABLE_SECONDS = 600, 1.0


class _Verdict(NamedTuple):
    """A program's verified score. `defect` describes what is wrong with a program that meets the goal."""

    score: float
    meets_goal: bool
    defect: str | None = None

    @property
    def solved(self) -> bool:
        return self.meets_goal and self.defect is None


@dataclass(frozen=True)
class Inverter:
    language: DrawingLanguage
    search: Search
    seconds: float
    shapes: int
    refine: bool
    ink: str
    seed: int

    def __call__(self, image: ImageArray) -> Inversion:
        """Invert an RGB or RGBA `image`."""
        if image.shape[2] == 3:
            return self._invert_opaque(image)
        result = self._invert_opaque(read_picture(image, framing.choose_backdrop))
        transparent_colors = result.picture[image[..., 3] == 0]
        is_transparent = len(transparent_colors) > 0 and tuple(transparent_colors[0]) == result.spec.paper
        return replace(result, spec=replace(result.spec, is_paper_transparent=is_transparent))

    def _invert_opaque(self, image: ImageArray) -> Inversion:
        if framing.is_blank(image):
            spec = ImageSpec(image.shape[1], image.shape[0])
            return Inversion(self.language, image, spec, reason=BLANK_REASON)
        framed, rng = self._frame_image(image), np.random.default_rng(self.seed)
        if self._is_sketch and framing.is_blank(framed.target):
            return Inversion(self.language, image, framed.spec, reason="the image has no strokes: leave out --sketch")
        seconds = min(self.seconds, _UNSOLVABLE_SECONDS) if framed.failure_reason else self.seconds
        state = SearchState(self.language, framed.target, SearchBudget(seconds=seconds))
        if self._is_sketch:
            rows, columns = framed.spec.fit_shape(csg2d.SIZE)
            state.region = np.s_[:rows, :columns]
        if self._is_sketch or not is_csg(self.language):
            self.search(state, rng)
            if self._is_sketch and self.ink == "other":
                swap_sides(state, rng, self.shapes)
            if self.refine:
                refine_off_grid(state, rng, fill_sketch(state), self.shapes, is_sketch=True)
        else:
            self._fit_silhouette(state, framed, rng)
        # Refined shapes may be too small to show on the canvas, and each has already passed the refitter's cost test.
        if not self.refine:
            self._prune_best(state)
        return self._build_result(image, framed, state)

    def invert_exactly(self, image: ImageArray, max_nodes: int, min_score: float) -> Inversion | None:
        """Return the result for an RGB silhouette, if a search of `max_nodes` finds a short program of `min_score`."""
        framed = self._frame_image(image)
        if framed.failure_reason:
            return None
        state = SearchState(self.language, framed.target, SearchBudget(max_nodes, self.seconds))
        self.search(state, np.random.default_rng(self.seed))
        if not state.best.solved:
            return None
        self._prune_best(state)
        result = self._build_result(image, framed, state)
        excess_shapes = result.shapes - self.language.most_shapes
        max_excess = _MAX_EXCESS_SHAPES * (result.score >= _PIXEL_EXACT_SCORE)
        if not result.solved or result.score < min_score or excess_shapes > max_excess:
            return None
        # A match that is slightly too long may get shorter without the node limit.
        return self._invert_opaque(image) if excess_shapes > 0 else result

    def _prune_best(self, state: SearchState) -> None:
        if (pruned := prune_program(state.best.program, self.language)) != state.best.program:
            state.set_best(state.evaluate(pruned, "remove what changes nothing", state.best))

    @property
    def _is_sketch(self) -> bool:
        return is_csg(self.language) and self.language.imitate is not None

    def _frame_image(self, image: ImageArray) -> FramedImage:
        if self._is_sketch:
            return framing.frame_sketch(image, self.language)
        if is_csg(self.language):
            return self._frame_silhouette(image)
        if self.language is blocks.BLOCKS:
            framed = self._frame_silhouette(image)
            target = np.where(framed.target > 128, 0, 255).astype(np.uint8)
            return FramedImage(framed.spec, target, failure_reason=framed.failure_reason)
        example = sample_program(self.language.grammar, np.random.default_rng(0))
        return framing.frame_like(image, self.language.render(example))

    def _frame_silhouette(self, image: ImageArray) -> FramedImage:
        framed = framing.frame_silhouette(image, self.language, "auto" if self.ink == "other" else self.ink)
        is_wrong_polarity = framed.assumes_light_ink and not self._is_rendered_program(framed)
        if is_wrong_polarity == (self.ink == "other"):
            return framed
        has_dark_ink = sum(framed.spec.ink) < sum(framed.spec.paper)
        return framing.frame_silhouette(image, self.language, "light" if has_dark_ink else "dark")

    def _is_rendered_program(self, framed: FramedImage) -> bool:
        """Return whether the light parts are a program on the grid, and the dark parts are not a simpler drawing."""
        assert framed.coverage is not None
        if framed.failure_reason or measure_single_shape(~framed.coverage):
            return False
        light_count = self._count_exact_shapes(framed.target)
        if light_count > self.language.most_shapes + _MAX_EXCESS_SHAPES:
            return False
        is_mostly_dark = np.mean(framed.target < 128) > _MAX_DARK_INK_SHARE
        return bool(is_mostly_dark) or light_count <= self._count_exact_shapes(~framed.target)

    def _count_exact_shapes(self, target: ImageArray) -> float:
        """Return the shape count of a program on the grid that draws `target`, or infinity if none is found."""
        probe = SearchState(self.language, target, SearchBudget(nodes=_POLARITY_NODES))
        refit_solids(probe, np.random.default_rng(0))
        program = prune_program(probe.best.program, self.language)
        paper = self.language.compare(~self.language.render(program), ~target)
        is_exact = probe.best.score >= _EXACT_SCORE and paper.score >= _MIN_RENDERED_PAPER_IOU
        return len(csg2d.get_terms(program)) if is_exact else math.inf

    def _fit_silhouette(self, state: SearchState, framed: FramedImage, rng: np.random.Generator) -> None:
        """Search, then refine. A lone disc or rectangle is measured directly, off the grid unless it lies on it."""
        assert framed.coverage is not None
        shape, budget = measure_single_shape(framed.coverage), state.budget
        measured = shape and build_program([shape.transform(csg2d.SIZE / max(framed.coverage.shape))])
        if measured and self._verify_silhouette(measured, framed).defect:
            measured = None
        if measured or self.refine:
            state.budget = SearchBudget(_GRID_PROBE_NODES, budget.seconds / 3)
        self.search(state, rng)
        state.budget, on_grid = budget, state.best
        if not measured and not self.refine:
            return
        verdict = self._verify_silhouette(on_grid.program, framed)
        if measured:
            is_close_enough = verdict.score == 1 or (verdict.solved and not self.refine)
            if not is_close_enough or on_grid.program.name in csg2d.JOINS:
                state.set_best(state.evaluate(measured, "measure the shape from its boundary"))
        elif verdict.score < _EXACT_SCORE or verdict.defect:
            refine_off_grid(state, rng, framed.coverage, self.shapes)
            refined = self._verify_silhouette(state.best.program, framed)
            if (refined.solved, refined.score) < (verdict.solved, verdict.score):
                state.set_best(on_grid)

    def _verify_silhouette(self, program: Node, framed: FramedImage) -> _Verdict:
        """Compare `program` with a silhouette at the image's own size."""
        assert framed.coverage is not None
        drawn = render_coverage(program, *framed.coverage.shape)
        score, meets_goal = self.language.compare(drawn, framed.coverage)
        # Where nearly everything is ink, a full canvas would meet the goal.
        meets_goal = meets_goal and self.language.compare(~drawn, ~framed.coverage).score > _MIN_PAPER_IOU
        return _Verdict(score, meets_goal, find_silhouette_defect(drawn, framed.coverage) if meets_goal else None)

    def _verify_on_canvas(self, state: SearchState) -> _Verdict:
        """Check the best program for defects that a built-in goal test misses. A user's goal test is trusted."""
        best, defect = state.best, None
        drawn, target = self.language.render(best.program)[state.region], state.target[state.region]
        if best.solved and self._is_sketch:
            defect = find_sketch_defect(drawn, target)
        elif best.solved and self.language is blocks.BLOCKS:
            defect = find_silhouette_defect(~drawn, ~target, blocks.CELL_SIZE / 4)
        elif best.solved and self.language.name in ("tinysvg", "tinysvg-offset"):
            defect = find_color_defect(drawn, target)
        return _Verdict(best.score, best.solved, defect)

    def _build_result(self, image: ImageArray, framed: FramedImage, state: SearchState) -> Inversion:
        language, program, spec, notes = self.language, state.best.program, framed.spec, []
        verdict = self._verify_on_canvas(state) if framed.coverage is None else self._verify_silhouette(program, framed)
        reason = state.ambiguity if verdict.solved else self._explain_failure(framed, state, verdict.defect)
        reason = framed.failure_reason or reason
        if is_csg(language) and sum(spec.ink) < sum(spec.paper):
            notes.append("the program draws the dark parts of the image; --ink light fits the light parts")
        elif framed.assumes_light_ink:
            notes.append("the program draws the light parts of the image; --ink dark fits the dark parts")
        if spec.width != spec.height:
            notes.append(f"the image is only part of the square canvas: draw with --size {spec.width}x{spec.height}")
        if self._is_sketch:
            notes.append("neither strokes nor the score say which side is inside; --ink other takes the other side")
        drafts = ((move, language.compare(draft, state.target).score, draft) for move, draft in state.drafts)
        steps = [SearchStep(move, score, draft=draft) for move, score, draft in drafts]
        edits = [SearchStep(edit.move, edit.score, edit.program) for edit in get_history(state.best)]
        # An initial program that draws nothing is omitted.
        steps += edits if edits[0].score else edits[1:] or edits
        usage = state.nodes, state.seconds
        return Inversion(language, image, spec, program, verdict.score, reason, *usage, tuple(steps), tuple(notes))

    def _explain_failure(self, framed: FramedImage, state: SearchState, defect: str | None) -> str:
        """Return why the goal was missed, and which options might help."""
        timeout = "time ran out before the goal was met" if state.is_exhausted else None
        causes = [defect or timeout or "no program that was found meets the goal"]
        if framed.coverage is not None:
            causes += ["if this is an outline, try --sketch"] if framing.is_outline(framed.target) else []
            causes += [] if self.refine else ["--refine lets shapes leave the grid"]
        elif self._is_sketch and state.best.score < _LOW_SCORE:
            causes.append("if the shapes are filled in, leave out --sketch")
        elif self.language.name.startswith("tinysvg") and state.best.score > _HIGH_SCORE:
            causes.append("the fit is close, and resizing or JPEG alone can miss TinySVG's goal")
        elif self.language.name.startswith("tinysvg"):
            causes.append("TinySVG draws small rectangles and ellipses, in eight flat colours on white")
        return "; ".join(causes)
