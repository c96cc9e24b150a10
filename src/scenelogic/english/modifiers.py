"""Decides which noun a modifier can attach to, applies detached modifiers, and builds ranks."""

from functools import reduce

from scenelogic.english.gaps import EACH, GAP, SOLE
from scenelogic.english.meanings import SCENE, Nominal, Property, rank_by
from scenelogic.language.tree import Node

_RANKS = ("most", "central", "nearest", "farthest", "largest", "smallest", "identical", SOLE)
_WRAPPERS = ("some", "exactly", "unique", "just")
_CONNECTIVES = ("not", "and", "or", "minus", "difference", "is_even")
_COMPARISONS = ("equal_integer", "less_than", "greater_than", "at_least", "at_most")
_AGGREGATES = ("count", "exist", "all", "query", "list", "shared", "distinct", "commonest", "rarest", "repeated")


def can_modify(clause: Property, kind: Nominal) -> bool:
    """Return False if `clause` disagrees with `kind` in number, or holds of all or none of it in every scene."""
    agrees = not clause.verb_number or (clause.verb_number == "plural") == kind.plural
    # A superlative chooses from several objects: "the largest thing other than cubes".
    agrees |= kind.rank is not None and clause.node.name == "without"
    return agrees and not is_vacuous(clause, kind)


def is_vacuous(clause: Property, kind: Nominal) -> bool:
    """Return whether `clause` tests for values that `kind` cannot have, as in "a cylinder other than cubes"."""
    if not clause.attribute and clause.node.name != "without":
        return False
    tested = _get_allowed_values(clause.node.args[1] if clause.node.name == "without" else clause.node)
    allowed = _get_allowed_values(kind.node)
    return any(values.isdisjoint(allowed[name]) for name, values in tested.items() if name in allowed)


def is_implied(filters: Node, objects: Node) -> bool:
    """Return whether `filters` is a chain of filters on the scene that all of `objects` pass."""
    allowed = _get_allowed_values(objects).get(filters.name)
    return allowed == {filters.args[1].name} and is_implied(filters.args[0], objects) if allowed else filters == SCENE


def _get_allowed_values(objects: Node) -> dict[str, set[str]]:
    """Return, for each filter operator that constrains all of `objects`, the values that they can have."""
    if objects.name.startswith("filter_"):
        return _get_allowed_values(objects.args[0]) | {objects.name: {objects.args[1].name}}
    if objects.name in ("union", EACH, "intersect"):
        first, second = map(_get_allowed_values, objects.args)
        if objects.name == "intersect":
            return first | second
        return {name: first[name] | second[name] for name in first if name in second}
    return _get_allowed_values(objects.args[0]) if objects.name in (*_WRAPPERS, *_RANKS, "without") else {}


def restrict_question(program: Node, modifier: Property) -> Node | None:
    """Apply `modifier` to the objects that `program` asks about. Return None if it asks about no set of objects."""
    if modifier.ranked:
        return None
    if program.name in _CONNECTIVES or program.name in _COMPARISONS:
        args = [restrict_question(arg, modifier) if arg.args else arg for arg in program.args]
        return None if None in args else Node(program.name, tuple(filter(None, args)))
    family = program.name.partition("_")[0]
    if family == "member" and program.args[1].name in _RANKS:
        return program.replace_subtree((1,), restrict_objects(program.args[1], modifier))
    if family in ("equal", "member", "choose", "any"):
        return None
    if family in _AGGREGATES:
        return program.replace_subtree((0,), restrict_objects(program.args[0], modifier))
    return restrict_objects(program, modifier)


def restrict_objects(objects: Node, modifier: Property) -> Node:
    """Apply `modifier` before any ranking or uniqueness test in `objects`, and never to their anchors."""
    if objects.name in (*_WRAPPERS, *_RANKS) or objects.name.startswith(("filter_", "repeated_")):
        indices = [0]
    elif objects.name == "without":
        indices = [0, 1] if _is_ranked(objects.args[1]) else [0]
    elif objects.name in ("union", EACH):
        indices = [0, 1]
    elif objects.name == "intersect":
        indices = [index for index, arg in enumerate(objects.args) if _is_ranked(arg)] or [0]
    else:
        return modifier.apply(objects)
    for index in indices:
        objects = objects.replace_subtree((index,), restrict_objects(objects.args[index], modifier))
    return objects


def _is_ranked(objects: Node) -> bool:
    return _is_ranked(objects.args[0]) if objects.name.startswith("filter_") else objects.name in _RANKS


def rank_toward(side: str) -> Property:
    return rank_by("most", side)


def drop_best(count: int, superlative: Property) -> Node:
    """Return GAP without the `count` objects that rank highest by `superlative`."""
    return reduce(lambda remaining, _: Node("without", (remaining, superlative.apply(remaining))), range(count), GAP)


def skip_ranks(ordinal: int, superlative: Property) -> Property:
    """Return the rank that "second" or "third" makes of `superlative`: the best after `ordinal` - 1 are removed."""
    return Property(superlative.apply(drop_best(ordinal - 1, superlative)), superlative.anchored, ranked=True)
