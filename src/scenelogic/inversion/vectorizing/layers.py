"""Fits the shapes of each layer, completing them under the layers above."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from scenelogic.inversion.vectorizing.ordering import Votes, is_line_region
from scenelogic.inversion.vectorizing.pixel_kernels import Mask
from scenelogic.inversion.vectorizing.refinement import Fit
from scenelogic.inversion.vectorizing.segmentation import Segmentation
from scenelogic.inversion.vectorizing.shapes import fit_polygon, fit_shape
from scenelogic.inversion.vectorizing.strokes import fit_stroke
from scenelogic.inversion.vectorizing.targets import Objective, Target, build_targets, group_regions

# The maximum mean squared error of a line as a stroke, as a share of the squared tolerance or pixel.
_MAX_LINE_SHARE = 0.1
_MAX_UNCERTAIN_VOTE, _MAX_SWAPPED_REGIONS = 1.0, 4
# A letter that is wider than this many pixels keeps its outline.
_MAX_HAIRLINE_WIDTH = 1.5
# In tolerances.
_MAX_LETTER_SIDE, _MAX_LETTER_WIDTH = 40, 4


class Figure(NamedTuple):
    """Shapes, and the holes that are cut from them alone."""

    solids: list[Fit]
    holes: list[Fit]

    @property
    def loss(self) -> float:
        return sum(fit.loss for fit in (*self.solids, *self.holes))


class Layer(NamedTuple):
    regions: list[int]
    figures: list[Figure]

    @property
    def loss(self) -> float:
        return sum(figure.loss for figure in self.figures)


@dataclass
class LayerFitter:
    """Fits layers. A long strip of up to `max_line_width` becomes a stroke if one fits, and any other if it is shorter.

    A drawing that `may_be_part` has no other strokes, because cutting it needs outlines and not centre lines.
    """

    segmentation: Segmentation
    objective: Objective
    max_line_width: float
    may_be_part: bool
    is_timed_out: Callable[[], bool]
    fit_count: int = 0

    def fit_layers(self, layer_regions: Sequence[list[int]], votes: Votes) -> list[Layer]:
        """Fit `layer_regions`, from the bottom up. Neighbours whose `votes` are close swap if that lowers the loss."""
        is_cover = np.zeros(len(self.segmentation.areas), np.bool_)
        pending, layers = list(layer_regions), []
        fitted: Layer | None = None
        while pending:
            upper, fitted = fitted or self._fit_layer(pending[-1], is_cover), None
            pending.pop()
            if pending and self._is_order_uncertain(upper.regions, pending, votes):
                fitted = self._fit_layer(pending[-1], self._add_cover(is_cover, upper.regions))
                raised = self._fit_layer(pending[-1], is_cover)
                lowered = self._fit_layer(upper.regions, self._add_cover(is_cover, raised.regions))
                if raised.loss + lowered.loss < upper.loss + fitted.loss:
                    upper, fitted, pending[-1] = raised, lowered, lowered.regions
            layers.append(upper)
            is_cover = self._add_cover(is_cover, upper.regions)
        return layers[::-1]

    def _is_order_uncertain(self, upper: list[int], lower_layers: list[list[int]], votes: Votes) -> bool:
        lower = set(lower_layers[-1])
        shared_votes = [vote for region in upper for other, vote in votes[region].items() if other in lower]
        is_simple = len(upper) + len(lower) <= _MAX_SWAPPED_REGIONS and not self.segmentation.is_background(upper[0])
        return is_simple and bool(shared_votes) and sum(shared_votes) < _MAX_UNCERTAIN_VOTE and not self.is_timed_out()

    def _add_cover(self, is_cover: Mask, regions: list[int]) -> Mask:
        extended = is_cover.copy()
        extended[regions] = not self.segmentation.is_translucent(regions[0])
        return extended

    def _fit_layer(self, regions: list[int], is_cover: Mask) -> Layer:
        groups = group_regions(self.segmentation, regions, is_cover)
        return Layer(regions, [figure for group in groups for figure in self._fit_group(group, is_cover)])

    def _fit_group(self, regions: list[int], is_cover: Mask) -> list[Figure]:
        """Return one figure that joins `regions` under their covers, or one for each if that has a lower loss."""
        joined = self._fit_figure(regions, is_cover)
        if len(regions) == 1 or joined.loss < 6 * self.objective.number_cost * len(regions) or self.is_timed_out():
            return [joined]
        figures, loss = [], 0.0
        for region in regions:
            figures.append(self._fit_figure([region], is_cover))
            if (loss := loss + figures[-1].loss) >= joined.loss:
                return [joined]
        return figures

    def _choose_objective(self, regions: list[int]) -> Objective:
        """Return a tighter objective for a small, thin region such as a letter, which the usual one would distort."""
        (tolerance, number_cost), region = self.objective, regions[0]
        width, box = self.segmentation.compute_width(region), self.segmentation.boxes[region]
        is_small = len(regions) == 1 and (box[2:] - box[:2]).max() < _MAX_LETTER_SIDE * tolerance
        if not is_small or width > _MAX_LETTER_WIDTH * tolerance or self.segmentation.areas[region] < 5 * width**2:
            return self.objective
        return Objective(tolerance / 2, number_cost / 4)

    def _fit_figure(self, regions: list[int], is_cover: Mask) -> Figure:
        segmentation, objective = self.segmentation, self._choose_objective(regions)
        targets = build_targets(segmentation, regions, is_cover, objective.tolerance)
        is_line = is_line_region(segmentation, regions[0], self.max_line_width)
        may_be_stroke = len(regions) == 1 and (is_line or not self.may_be_part) and not self.is_timed_out()
        is_letter = objective != self.objective and segmentation.compute_width(regions[0]) > _MAX_HAIRLINE_WIDTH
        stroke = fit_stroke(targets, objective) if may_be_stroke and not is_letter else None
        self.fit_count += len(targets)
        max_line_error = (
            _MAX_LINE_SHARE * max(objective.tolerance, 1) ** 2 * sum(t.visible.lengths.sum() for t in targets)
        )
        if stroke and is_line and stroke.error < max_line_error:
            return Figure([stroke], [])

        def fit_contour(target: Target) -> Fit:
            return (fit_polygon if self.is_timed_out() else fit_shape)(target, objective)

        solids = [fit_contour(target) for target in targets if not target.is_hole]
        holes = [fit_contour(t) for t in targets if t.is_hole and any(_contains(fit, t) for fit in solids)]
        figure = Figure(solids, holes)
        return Figure([stroke], []) if stroke and stroke.loss < figure.loss else figure


def _contains(solid: Fit, hole: Target) -> bool:
    """Return whether `solid` surrounds `hole`. A hole that is wholly hidden may lie outside the fitted outline."""
    if len(hole.visible.points):
        return True
    polygon = solid.polylines[0].astype(np.complex64).view(np.float32).reshape(-1, 2)
    return any(cv2.pointPolygonTest(polygon, (point.real, point.imag), False) > 0 for point in hole.contour.points[::4])
