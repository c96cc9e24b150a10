"""Learns the preconditions and effects of a domain's actions from traces with noisy labels."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scenelogic.errors import InputError, quote_text
from scenelogic.formats.symbols import Atom, Domain, Operator, Trace, enumerate_atoms
from scenelogic.planning.operators.effect_search import ADD, DELETE
from scenelogic.planning.operators.evidence import LearnedDomain, TraceStep, gather_evidence
from scenelogic.planning.operators.guards import list_inequalities, select_guards
from scenelogic.planning.operators.state_estimates import estimate_states
from scenelogic.planning.operators.timelines import AtomSlot, NoiseRates, Timelines

_ROUNDS = 3
_MIN_NOISE, _MAX_NOISE = 0.001, 0.45
_PRIOR_LABELS = 300  # A predicate's noise rate is shrunk towards the overall rate, as if by this many labels.
_ADD_EFFECT_BONUS, _MAX_IDLE_RATIO = 3.0, 0.05
_MIN_STEPS = 3
_MAX_RELIABLE_NOISE = 0.35
_MAX_CLEAN_NOISE = 0.02
_MAX_ATOMS = 100_000


def learn_with_signature(signature: Domain, traces: Sequence[Trace]) -> LearnedDomain:
    """Learn the preconditions and effects of each action of a signature.

    Args:
        signature: A domain. Its actions keep their names and parameters; their conditions and effects are ignored.
        traces: Sequences of labelled states and actions.

    Returns:
        The learned `domain`, with its `evidence`, estimated label `noise` and `warnings`.

    Raises:
        InputError: If `traces` hold no action, or an action's parameters allow more than 100,000 atoms.
    """
    steps: dict[str, list[TraceStep]] = defaultdict(list)
    for number, trace in enumerate(traces):
        for index, action in enumerate(trace.actions):
            steps[action.name].append(TraceStep(number, index, action.arguments))
    if not steps:
        raise InputError("the traces hold no action to learn from")

    slots: dict[str, list[AtomSlot]] = defaultdict(list)
    for operator in signature.operators:
        for atom in _list_possible_atoms(operator, signature) if steps[operator.name] else ():
            slots[atom.predicate].append(AtomSlot(operator, atom))
    timelines = {name: Timelines(group, traces) for name, group in slots.items()}
    noise, error_rates = _fit_timelines(timelines)
    _ensure_add_effects(timelines, noise)

    parts: dict[tuple[str, str], set[Atom]] = defaultdict(set)
    for name, timeline in timelines.items():
        conditions = timeline.estimate_conditions(noise[name])
        for ((operator, atom), always, never), effect in zip(conditions, timeline.effects, strict=True):
            roles = {"needs": always > 0.5, "never": never > 0.5, "adds": effect == ADD, "deletes": effect == DELETE}
            for role in filter(roles.__getitem__, roles):
                parts[operator.name, role].add(atom)

    operators = []
    for operator in signature.operators:
        needs, adds, deletes = (frozenset(parts[operator.name, role]) for role in ("needs", "adds", "deletes"))
        operators.append(Operator(operator.name, operator.parameters, needs, adds, deletes))
    # Negative conditions are rare and prone to false positives, so they are learned only if the domain declares them.
    if declared := signature.requirements & {":negative-preconditions", ":equality", ":adl"}:
        domain = replace(signature, operators=tuple(operators))
        states = [state for trace in traces for state in estimate_states(trace, domain, error_rates)]
        for index, operator in enumerate(operators):
            if uses := steps[operator.name]:
                candidates = list_inequalities(operator, uses) if declared - {":negative-preconditions"} else []
                candidates += sorted(parts[operator.name, "never"]) if declared - {":equality"} else []
                operators[index] = replace(operator, forbidden=select_guards(operator, candidates, len(uses), states))
    evidence = {op.name: gather_evidence(op, steps[op.name], traces) for op in operators}
    warnings = _collect_warnings(operators, steps, error_rates)
    # Under noise, many atoms of a static predicate only seem never to be true.
    deletable = {atom.predicate for operator in operators for atom in operator.deletes}
    deletable |= {name for name, rate in error_rates.items() if rate <= _MAX_CLEAN_NOISE}
    untested_deletes = {}
    for operator in operators:
        never_true = sorted(parts[operator.name, "never"] - operator.adds - operator.deletes)
        untested_deletes[operator.name] = tuple(atom for atom in never_true if atom.predicate in deletable)
    domain = replace(signature, operators=tuple(operators))
    return LearnedDomain(domain, evidence, error_rates, warnings, untested_deletes)


def _list_possible_atoms(operator: Operator, signature: Domain) -> list[Atom]:
    possible = enumerate_atoms(signature.predicates, {**operator.parameters, **signature.constants}, signature.types)
    atoms = list(itertools.islice(possible, _MAX_ATOMS + 1))
    if len(atoms) > _MAX_ATOMS:
        raise InputError(
            f"the parameters of the action {quote_text(operator.name)} and the constants make more than the limit of "
            f"{_MAX_ATOMS:,} atoms: give them narrower types"
        )
    return atoms


def _fit_timelines(timelines: Mapping[str, Timelines]) -> tuple[dict[str, NoiseRates], dict[str, float]]:
    """Fit effects and noise alternately. Return each predicate's noise rates, and its overall error rate."""
    # With no action between them, consecutive labels differ with probability 2 p (1 - p).
    pair_count = sum(timeline.neighbours for timeline in timelines.values())
    flips = sum(timeline.flips for timeline in timelines.values()) / (1 + pair_count)
    rate = float(np.clip((1 - np.sqrt(max(0, 1 - 2 * flips))) / 2, _MIN_NOISE, _MAX_NOISE))
    noise = dict.fromkeys(timelines, NoiseRates(rate, rate))
    errors = {}
    for iteration in range(_ROUNDS):
        for name, timeline in timelines.items():
            if iteration:
                timeline.expect_preconditions(noise[name])
            timeline.fit_effects(noise[name])
            errors[name] = timeline.count_errors(noise[name])
        overall = sum(errors.values(), np.array([[1 - rate, rate], [rate, 1 - rate]]))
        for name, counts in errors.items():
            pooled = counts + _PRIOR_LABELS * overall / overall.sum(axis=1, keepdims=True)
            rates = np.clip(pooled / pooled.sum(axis=1, keepdims=True), _MIN_NOISE, _MAX_NOISE)
            noise[name] = NoiseRates(rates[0, 1], rates[1, 0])
    return noise, {name: round(float(1 - np.trace(counts) / counts.sum()), 3) for name, counts in errors.items()}


def _ensure_add_effects(timelines: Mapping[str, Timelines], noise: Mapping[str, NoiseRates]) -> None:
    """Give each action with no add effect its most likely one, unless the labels clearly contradict that.

    Nearly every action adds something and nearly every predicate is sometimes true, but a rare action may not show it.
    """
    adding = (itertools.compress(timeline.slots, timeline.effects == ADD) for timeline in timelines.values())
    adders = {slot.operator.name for slots in adding for slot in slots}
    candidates = defaultdict(list)
    for name, timeline in timelines.items():
        true, false = timeline.count_errors(noise[name]).sum(axis=1)
        is_idle = not timeline.effects.any() and true < _MAX_IDLE_RATIO * false
        for slot, gain in timeline.compute_add_gains(noise[name]):
            if (operator := timeline.slots[slot].operator.name) not in adders:
                candidates[operator].append((gain + _ADD_EFFECT_BONUS * (1 + is_idle), name, slot))
    for gain, name, slot in map(max, candidates.values()):
        if gain > 0:
            timelines[name].effects[slot] = ADD


def _collect_warnings(
    operators: Sequence[Operator], steps: Mapping[str, Sequence[TraceStep]], error_rates: Mapping[str, float]
) -> tuple[str, ...]:
    counts = {operator.name: len(steps[operator.name]) for operator in operators}
    kinds = {
        "never seen, so left with no effect": [name for name in counts if not counts[name]],
        "seen, but no effect was found": [op.name for op in operators if counts[op.name] and not op.adds | op.deletes],
        f"seen fewer than {_MIN_STEPS} times, so may be wrong": [
            name for name in counts if 0 < counts[name] < _MIN_STEPS
        ],
        "labelled little better than chance": [
            name for name, rate in error_rates.items() if rate > _MAX_RELIABLE_NOISE
        ],
    }
    return tuple(f"{kind}: {', '.join(names)}" for kind, names in kinds.items() if names)
