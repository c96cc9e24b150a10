"""Continuous arguments: a sampler for each operator, and a backtracking search over their samples."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scenelogic.errors import InputError
from scenelogic.formats.demonstrations import Features, Observation, Skill
from scenelogic.formats.symbols import Action, Domain, Operator
from scenelogic.planning.regression import LinearModel, fit_linear_model

Simulator = Callable[[Observation, Skill], Observation]
type StepChecker = Callable[[Observation, Action, Skill], Observation | None]
"""Returns the observation after a step, or None if the step does not have its planned effects."""

_DRAWS_PER_STEP, _MAX_DRAWS = 12, 2000


@dataclass(frozen=True)
class StepExample:
    """A demonstrated step, with the `arguments` bound to its operator's parameters."""

    before: Features
    arguments: tuple[str, ...]
    values: tuple[float, ...]
    after: Features


@dataclass(frozen=True)
class Sampler:
    """A linear model for each continuous argument, and for each feature that the operator changes.

    Inputs are named like "?jug.x", and an argument's value like "value0".
    """

    values: tuple[LinearModel, ...]
    effects: dict[str, LinearModel]

    @classmethod
    def fit_examples(cls, operator: Operator, examples: Sequence[StepExample]) -> Sampler:
        before = [_collect_inputs(operator, example.arguments, example.before) for example in examples]
        after = [_collect_inputs(operator, example.arguments, example.after) for example in examples]
        ranges = _compute_ranges(operator, examples)
        columns = zip(*(example.values for example in examples), strict=True)
        values = tuple(fit_linear_model(before, column, ranges) for column in columns)
        causes = [inputs | _name_values(example.values) for inputs, example in zip(before, examples, strict=True)]
        shared = sorted(set.intersection(*map(set, before + after)))
        changed = [name for name in shared if [row[name] for row in before] != [row[name] for row in after]]
        return cls(values, {name: fit_linear_model(causes, [row[name] for row in after]) for name in changed})

    def sample_values(
        self, operator: Operator, arguments: Sequence[str], features: Features, attempt: int, rng: np.random.Generator
    ) -> tuple[float, ...]:
        """Return the mean at `attempt` 0. The variance grows in proportion to `attempt`."""
        inputs = _collect_inputs(operator, arguments, features)
        for name in (name for model in self.values for name in model.slopes if name not in inputs):
            variable, feature = name.split(".", 1)
            owner = operator.binding(arguments).get(variable, variable)
            raise InputError(f"the continuous arguments of {operator.name} need the feature {feature} of {owner}")
        scale = math.sqrt(attempt)
        return tuple(float(rng.normal(model.predict_value(inputs), model.spread * scale)) for model in self.values)

    def predict_features(
        self, operator: Operator, arguments: Sequence[str], features: Features, skill: Skill
    ) -> Features:
        inputs = _collect_inputs(operator, arguments, features) | _name_values(skill.values)
        predicted = {name: dict(values) for name, values in features.items()}
        for variable, name in operator.binding(arguments).items():
            for feature in features.get(name, ()):
                model = self.effects.get(f"{variable}.{feature}")
                if model and math.isfinite(value := model.predict_value(inputs)):
                    predicted[name][feature] = value
        return predicted


def _collect_inputs(operator: Operator, arguments: Sequence[str], features: Features) -> dict[str, float]:
    bound = {variable: features.get(name, {}) for variable, name in operator.binding(arguments).items()}
    return {f"{variable}.{name}": value for variable in bound for name, value in bound[variable].items()}


def _compute_ranges(operator: Operator, examples: Sequence[StepExample]) -> dict[str, float]:
    """Return the range of each input's feature over all objects."""
    seen: dict[str, list[float]] = {}
    for features in (features for example in examples for features in example.before.values()):
        for name, value in features.items():
            seen.setdefault(name, []).append(value)
    widths = {name: max(values) - min(values) for name, values in seen.items()}
    return {f"{variable}.{name}": width for variable in operator.parameters for name, width in widths.items()}


def _name_values(values: Sequence[float]) -> dict[str, float]:
    return {f"value{index}": value for index, value in enumerate(values)}


def sample_skill(
    domain: Domain,
    samplers: Mapping[str, Sampler],
    step: Action,
    observation: Observation,
    attempt: int,
    rng: np.random.Generator,
) -> Skill:
    operator, sampler = domain.operator(step.name), samplers.get(step.name)
    values = sampler.sample_values(operator, step.arguments, observation.features, attempt, rng) if sampler else ()
    return Skill(*operator.get_skill(step.arguments), values)


def refine_plan(
    plan: Sequence[Action],
    domain: Domain,
    samplers: Mapping[str, Sampler],
    start: Observation,
    check_step: StepChecker,
    rng: np.random.Generator,
) -> list[Skill] | None:
    """Return skills whose values pass `check_step`, or None. A step that runs out of samples backtracks."""
    skills: list[Skill] = []
    observations, attempts = [start], [0]
    for _ in range(_MAX_DRAWS + len(plan)):
        if len(skills) == len(plan):
            break
        step = plan[len(skills)]
        if attempts[-1] == (_DRAWS_PER_STEP if step.name in samplers and samplers[step.name].values else 1):
            if not skills:
                return None
            del skills[-1], observations[-1], attempts[-1]
            continue
        skill = sample_skill(domain, samplers, step, observations[-1], attempts[-1], rng)
        attempts[-1] += 1
        if (reached := check_step(observations[-1], step, skill)) is not None:
            skills.append(skill)
            observations.append(reached)
            attempts.append(0)
    return skills if len(skills) == len(plan) else None
