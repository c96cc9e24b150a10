"""Rounds the numbers of a fit to integers, right angles and values already in use, where that adds little error."""

from collections.abc import Iterator

import numpy as np

from scenelogic.inversion.vector.elements import ANGLE_PARAMETERS, COUNT_PARAMETERS, SIZE_PARAMETERS, Element
from scenelogic.inversion.vectorizing.refinement import (
    Fit,
    compute_jacobian,
    differentiate_vertices,
    make_model,
    project_samples,
)
from scenelogic.inversion.vectorizing.targets import Objective, concatenate_samples

# A number may be rounded if that adds this share of a number's cost, or moves the outline by under this many pixels.
_MAX_COST_SHARE, _NEGLIGIBLE_SHIFT = 0.06, 0.1
# The maximum shift of an outline, as a share of the tolerance.
_MAX_SHIFT_SHARE = 0.4
# The steps to which lengths and angles are rounded, coarsest first. None stands for the values already in use.
_STEPS = ((1, 45), (None, 15), (0.5, 1), (0.1, 0.1), (0.01, 0.01))


class Snapper:
    """Rounds fits one by one, and scales them by `scale`. It remembers their values, so that equal radii stay equal."""

    def __init__(self, objective: Objective, scale: int) -> None:
        self.objective, self.scale = objective, scale
        self._used_values: dict[str, set[float]] = {}

    def snap_fit(self, fit: Fit) -> Element:
        """Return the rounded element. After each number is fixed, the others compensate for it."""
        model = make_model(fit.element, self.objective)
        is_unitless = np.array([name in (*ANGLE_PARAMETERS, *COUNT_PARAMETERS) for _, name in model.parameters])
        units = np.where(is_unitless, 1.0, self.scale)
        numbers = model.numbers * units
        if not fit.is_refined:
            return _simplify_element(model.build_element(numbers.round(1)))
        samples = concatenate_samples([target.visible for target in fit.targets])
        vertices = model.sample(model.numbers[None])[0]
        derivatives = differentiate_vertices(model, model.numbers, vertices)
        projection = project_samples(model, model.numbers, vertices, samples)
        jacobian = compute_jacobian(model, derivatives, projection) / units[model.is_free]
        levers = np.maximum(
            np.abs(derivatives).max(axis=0) / units[model.is_free], np.abs(jacobian).max(axis=0, initial=1e-3)
        )
        # The prior keeps hidden and low-contrast parts from drifting.
        weights = samples.weights + 0.02 * samples.lengths
        covariance = np.linalg.inv((jacobian.T * weights) @ jacobian + np.diag(0.3 * levers**2))
        values, names = numbers[model.is_free], [name for _, name in np.array(model.parameters)[model.is_free].tolist()]
        pending, (tolerance, number_cost) = list(range(len(values))), self.objective

        def fix_value(index: int, value: float) -> None:
            column = covariance[:, index] / max(covariance[index, index], 1e-12)
            values[:] += (value - values[index]) * column
            covariance[:] -= np.outer(column, covariance[index])
            values[index] = value
            pending.remove(index)
            self._used_values.setdefault(names[index], set()).add(value)

        def round_values(indices: list[int]) -> None:
            for steps in _STEPS:
                for index in [index for index in pending if index in indices]:
                    rounded = self._round_value(float(values[index]), names[index], steps)
                    change = abs(rounded - values[index])
                    is_cheap = change**2 < _MAX_COST_SHARE * number_cost * covariance[index, index]
                    max_shift = (
                        _MAX_SHIFT_SHARE * tolerance if is_cheap else _NEGLIGIBLE_SHIFT * min(tolerance, 1 / self.scale)
                    )
                    if change * levers[index] < max_shift or steps == _STEPS[-1]:
                        fix_value(index, rounded)

        if fit.element.name in ("mirror_x_path", "mirror_y_path"):
            # The ends of a mirrored path that nearly reach the axis are put on it, so that the halves meet.
            round_values([0])
            coordinates = [index for index, name in enumerate(names) if name == names[0]]
            for index in {coordinates[1], coordinates[-1]}:
                if abs(values[index] - values[0]) < 0.75 * self.scale:
                    fix_value(index, float(values[0]))
        round_values(pending.copy())
        limits = [
            (-359, 359) if name == "angle" else (0 if name in SIZE_PARAMETERS else -np.inf, np.inf) for name in names
        ]
        numbers[model.is_free] = values.clip(*np.transpose(limits))
        return _simplify_element(model.build_element(numbers.round(3)))

    def _round_value(self, value: float, name: str, steps: tuple[float | None, float]) -> float:
        step = steps[name in ANGLE_PARAMETERS]
        if step is None:
            return min(self._used_values.get(name, ()), key=lambda used: abs(used - value), default=round(value))
        return round(value / step) * step


def _simplify_element(element: Element) -> Element:
    """Rewrite a path of lines as a polygon, and an arc of 0 degrees as a line."""
    if element.name == "arc" and not element.numbers[2]:
        return Element("line", element.numbers[:2])
    children = tuple(map(_simplify_element, element.children))
    if element.name == "path" and len(children) >= 3 and all(child.name == "line" for child in children):
        return Element("polygon", tuple(_list_numbers(children)))
    return element._replace(children=children)


def _list_numbers(elements: tuple[Element, ...]) -> Iterator[float]:
    for element in elements:
        yield from element.numbers
