"""Chooses among a sentence's readings by what they refer to in a scene."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from scenelogic.english.meanings import REFERENCES, SCENE
from scenelogic.english.questions.parser import Parse
from scenelogic.language import Execution, Node, execute
from scenelogic.scene import Scene

# Added to the cost of a reading in which a modifier has no effect. The grammar charges 1 for attaching a clause to an
# earlier noun, so the two readings compete. Speakers often give a redundant location, so only that one stays ahead.
_REDUNDANT_LOCATION_COST, _REDUNDANT_MODIFIER_COST = 0.98, 1.02
_LOCATIONS = ("relate", "side")


class ParseOutcome(NamedTuple):
    """A program's answer, and whether its references matched the expected number of objects."""

    answer: str | None
    resolved: bool


class ParseChoice(NamedTuple):
    """`probability` is the total weight of the parses that give `program`'s answer. `rivals` give another answer."""

    program: Node
    probability: float = 1.0
    rivals: tuple[Node, ...] = ()


def is_resolved(execution: Execution) -> bool:
    """Return False if a reference failed, or a region such as "on top" does not exist in the scene."""
    problem = execution.problem
    return not problem or (
        problem.cause not in ("none", "several", "number") and problem.about != "place in the picture"
    )


def choose_parse(parse: Parse, scene: Scene, run: Callable[[Node], ParseOutcome]) -> ParseChoice:
    """Return the lowest-cost reading whose references resolve, or else the first. Results of `run` are cached."""
    run = cache(run)
    first_program = parse.readings[0][1]
    candidates: list[tuple[float, Node]] = []
    for cost, program in parse.readings:
        if candidates and cost > candidates[0][0] + parse.tolerance:
            break
        if not run(program).resolved or _has_redundant_rank(program, first_program, scene):
            continue
        alternatives = (
            other
            for other_cost, other in parse.readings
            if other is not program and other_cost <= cost + _REDUNDANT_MODIFIER_COST + parse.tolerance
        )
        penalties = (
            penalty
            for other in alternatives
            if (penalty := _compute_redundancy_cost(program, other, scene)) and run(other).resolved
        )
        candidates.append((cost + next(penalties, 0.0), program))
        candidates.sort(key=lambda candidate: candidate[0])
    if not candidates:
        return ParseChoice(first_program)
    min_cost, chosen = candidates[0]
    weights = {
        program: math.exp(min_cost - cost)
        for cost, program in candidates
        if program is chosen or (cost <= min_cost + parse.tolerance and run(program).answer is not None)
    }
    rivals = tuple(program for program in weights if run(program).answer != run(chosen).answer)
    return ParseChoice(chosen, 1 - sum(weights[rival] for rival in rivals) / sum(weights.values()), rivals)


def _compute_redundancy_cost(program: Node, other: Node, scene: Scene) -> float:
    """Return a cost if `other` has a noun phrase of `program` without its last modifier, for the same objects."""
    references = _get_references(program)
    for start, short in _get_references(other).items():
        long = references.get(start)
        if long and long.span and short.span and short.span < long.span and short != long:
            objects = _select_objects(short, scene)
            if objects and objects == _select_objects(long, scene):
                added = {node for _, node in long.walk()} - {node for _, node in short.walk()}
                is_location = any(node.name in _LOCATIONS for node in added)
                return _REDUNDANT_LOCATION_COST if is_location else _REDUNDANT_MODIFIER_COST
    return 0.0


def _get_references(program: Node) -> dict[int, Node]:
    """Return the definite noun phrases in `program`, by the offset at which they start."""
    references, stack = {}, [program]
    while stack:
        node = stack.pop()
        if node.span and node.name in REFERENCES:
            references[node.span[0]] = node
        stack += node.args
    return references


def _has_redundant_rank(program: Node, first_program: Node, scene: Scene) -> bool:
    """Return whether `program` relaxes "on the left" or "next to" to a rank that only one object competes for."""
    if program is first_program:
        return False
    nodes, first_nodes = ({node for _, node in tree.walk()} for tree in (program, first_program))
    if not any(node.name in ("side", "near") for node in first_nodes - nodes):
        return False
    ranks = (node for node in nodes - first_nodes if node.name in ("most", "nearest"))
    return any(
        len(pool := _select_objects(rank.args[0], scene)) == 1
        and not pool <= _select_objects(rank.replace_subtree((0,), SCENE), scene)
        for rank in ranks
    )


def _select_objects(program: Node, scene: Scene) -> set[int]:
    execution = execute(program, scene)
    return set() if execution.problem else set(execution.steps[-1].objects)
