"""Rewrite rules: conditions on the cells around a position, and the objects that they write there."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from scenelogic.prediction.rewriting.symmetry import Sharing, Symmetries, Transform

type Plane = Literal[
    "objects", "next", "terrain", "previous", "beneath", "age", "wrapped", "sight",
    "action", "carried", "present", "remaining", "since", "step", "phase", "row", "column",
]  # fmt: skip

RADIUS = 2
# The planes whose values are objects, and those that have one value for a whole board.
OBJECT_PLANES = ("objects", "next", "previous", "beneath", "wrapped", "sight", "carried")
BOARD_PLANES = ("action", "carried", "present", "remaining", "since", "step", "phase")
POSITION_PLANES = ("row", "column")
OUTPUT_PLANES = ("next", "remaining")


class Feature(NamedTuple):
    """One value that a rule can read, at the offset (`dy`, `dx`) from its position.

    Besides the arrays of `Boards`, `next` is `objects` as the earlier rules leave it, `wrapped` is `objects` on a
    torus, and `sight` the first object in the direction (`dy`, `dx`). `present` and `remaining` say whether the object
    `argument` is anywhere in `objects` and in `next`, and `phase` is `step` modulo `argument`.
    """

    plane: Plane
    dy: int = 0
    dx: int = 0
    argument: int = 0

    def apply_transform(self, transform: Transform) -> Feature:
        argument = (
            transform.objects[self.argument] if self.plane in ("present", "remaining", "since") else self.argument
        )
        return Feature(self.plane, *transform.map_offset(self.dy, self.dx), argument)


class Condition(NamedTuple):
    """Holds if `feature` has one of `values` or, if `negated`, none of them."""

    feature: Feature
    values: frozenset[int]
    negated: bool = False

    def apply_transform(self, transform: Transform) -> Condition:
        mapping = get_value_mapping(self.feature, transform)
        values = frozenset(mapping[value] for value in self.values) if mapping else self.values
        return Condition(self.feature.apply_transform(transform), values, self.negated)


class Effect(NamedTuple):
    """Writes `source`, which is an object or a feature to copy, at the offset (`dy`, `dx`)."""

    dy: int
    dx: int
    source: int | Feature

    def apply_transform(self, transform: Transform) -> Effect:
        source = self.source
        mapped = source.apply_transform(transform) if isinstance(source, Feature) else transform.objects[source]
        return Effect(*transform.map_offset(self.dy, self.dx), mapped)


@dataclass(frozen=True)
class RewriteRule:
    """Rules apply in order, each at all of its matches at once. Only `next` and `remaining` see earlier writes."""

    conditions: tuple[Condition, ...]
    effects: tuple[Effect, ...]
    sharing: Sharing = "none"

    @property
    def features(self) -> list[Feature]:
        sources = [effect.source for effect in self.effects if isinstance(effect.source, Feature)]
        return [condition.feature for condition in self.conditions] + sources

    @property
    def wraps(self) -> bool:
        """Whether effects wrap around the edges. Otherwise those outside the board are dropped."""
        return any(condition.feature.plane == "wrapped" for condition in self.conditions)


def get_value_mapping(feature: Feature, transform: Transform) -> tuple[int, ...] | None:
    """Return how `transform` permutes the values of `feature`, or None if it keeps them."""
    return (
        transform.objects
        if feature.plane in OBJECT_PLANES
        else transform.actions
        if feature.plane == "action"
        else None
    )


@lru_cache(maxsize=1024)
def list_variants(rule: RewriteRule, symmetries: Symmetries) -> list[RewriteRule]:
    """Return the distinct unshared rules that `rule` stands for."""
    variants = {}
    for transform in symmetries.transforms[rule.sharing]:
        conditions = tuple(condition.apply_transform(transform) for condition in rule.conditions)
        effects = tuple(effect.apply_transform(transform) for effect in rule.effects)
        variants[frozenset(conditions), frozenset(effects)] = RewriteRule(conditions, effects)
    return list(variants.values())
