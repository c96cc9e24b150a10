"""Induces operators from denoised labels: steps of a skill with the same effects, up to renaming, form one operator.

Predicates are identified by index. An operator's terms are its skill's arguments and then the other objects in its
effects. Work that two sets of predicates share is cached.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scenelogic.formats.symbols import Trace, find_common_type, list_ancestors
from scenelogic.planning.operators.denoising import DenoisedPredicate
from scenelogic.planning.operators.evidence import TraceStep

_MAX_WRONG_CHANGES = 2
_MAX_TERMS = 8
_MIN_STEPS_FOR_EXCEPTION = 10
# With more unique steps than this, the predicates are at fault, not their labels.
_MAX_OUTLIERS, _MAX_OUTLIER_SHARE = 4, 0.15


class AtomChange(NamedTuple):
    predicate: int
    becomes: bool
    arguments: tuple[str, ...]


class LiftedLiteral(NamedTuple):
    """An atom over `positions` among an operator's terms, and the `value` that is required or assigned."""

    predicate: int
    value: bool
    positions: tuple[int, ...]


class EffectSchema(NamedTuple):
    """What the steps of an operator share. Types with a common ancestor below the root are of one family."""

    skill: str
    arity: int
    families: tuple[str, ...]
    effects: frozenset[LiftedLiteral]


@dataclass(eq=False)
class OperatorGroup:
    """The steps of one operator. `corrected` counts their changes that were attributed to wrong labels."""

    schema: EffectSchema
    steps: tuple[TraceStep, ...]
    types: tuple[str, ...]
    corrected: int
    conditions: dict[int, tuple[tuple[LiftedLiteral, ...], int]] = field(default_factory=dict)


class OperatorInducer:
    def __init__(
        self, traces: Sequence[Trace], predicates: Sequence[DenoisedPredicate], types: Mapping[str, str]
    ) -> None:
        self._traces, self._predicates, self._types = traces, predicates, types
        self._ancestries = {kind: list_ancestors(kind, types) for trace in traces for kind in trace.objects.values()}
        self._step_ids = [(number, index) for number, trace in enumerate(traces) for index in range(len(trace.actions))]
        self._changes = [_find_changes(predicate, number) for number, predicate in enumerate(predicates)]
        self._joined: dict[tuple[int, ...], dict[tuple[int, int], tuple[AtomChange, ...]]] = {}
        # Steps that take the same action among the same objects are lifted once for all.
        object_sets = [tuple(trace.objects.items()) for trace in traces]
        firsts: dict[object, tuple[int, int]] = {}
        self._representatives = [
            firsts.setdefault((object_sets[trace], traces[trace].actions[index]), (trace, index))
            for trace, index in self._step_ids
        ]
        self._get_schema = functools.cache(self._lift_step)
        self.list_groups, self._get_group = functools.cache(self._group_steps), functools.cache(self._build_group)

    def _group_steps(self, chosen: tuple[int, ...]) -> list[OperatorGroup]:
        """Return the operators under the `chosen` predicates, in descending order of step count."""
        changes = self._join_changes(chosen)
        by_schema: dict[EffectSchema, list[TraceStep]] = defaultdict(list)
        for step_id, representative in zip(self._step_ids, self._representatives, strict=True):
            schema, terms = self._get_schema(representative, changes.get(step_id, ()))
            by_schema[schema].append(TraceStep(*step_id, terms))
        schemas = sorted(by_schema, key=lambda schema: -len(by_schema[schema]))
        is_noisy = any(self._predicates[index].noise for index in chosen)
        corrected = self._merge_rare_schemas(schemas, by_schema) if is_noisy else {}
        return [self._get_group(key, tuple(by_schema[key]), corrected.get(key, 0)) for key in schemas if by_schema[key]]

    def list_preconditions(self, group: OperatorGroup, chosen: Sequence[int]) -> list[LiftedLiteral]:
        return [literal for predicate in chosen for literal in self.find_preconditions(group, predicate)[0]]

    def find_preconditions(self, group: OperatorGroup, predicate: int) -> tuple[tuple[LiftedLiteral, ...], int]:
        """Return the literals of `predicate` that hold before `group`, and the exceptions attributed to noise."""
        if predicate not in group.conditions:
            denoised = self._predicates[predicate]
            ancestries = list(enumerate(list_ancestors(kind, self._types) for kind in group.types))
            choices = [[i for i, ancestors in ancestries if kind in ancestors] for kind in denoised.chosen.types]
            allowed = int(min(denoised.noise, 0.2) * len(group.steps) + 0.5)
            allowed = max(allowed, denoised.noise > 0 and len(group.steps) >= _MIN_STEPS_FOR_EXCEPTION)
            found, exceptions = [], 0
            for positions in itertools.product(*choices):
                misses = 0
                for trace, index, terms in group.steps:
                    row = denoised.layout.row_indices[trace, tuple([terms[position] for position in positions])]
                    misses += not denoised.truth[row, index]
                    if misses > allowed:
                        break
                else:
                    found.append(LiftedLiteral(predicate, True, positions))
                    exceptions += misses
            group.conditions[predicate] = tuple(found), exceptions
        return group.conditions[predicate]

    def _join_changes(self, chosen: tuple[int, ...]) -> dict[tuple[int, int], tuple[AtomChange, ...]]:
        if chosen and chosen not in self._joined:
            earlier, last = self._join_changes(chosen[:-1]), self._changes[chosen[-1]]
            self._joined[chosen] = earlier | {step_id: earlier.get(step_id, ()) + own for step_id, own in last.items()}
        return self._joined.get(chosen, {})

    def _lift_step(
        self, step_id: tuple[int, int], changes: tuple[AtomChange, ...]
    ) -> tuple[EffectSchema, tuple[str, ...]]:
        trace = self._traces[step_id[0]]
        skill, arguments = trace.actions[step_id[1]]

        def get_family(term: str) -> str:
            return self._ancestries[trace.objects[term]][-2:][0]

        def compute_role(term: str) -> tuple[object, ...]:
            def encode_term(other: str) -> int:
                return arguments.index(other) if other in arguments else -(other == term) - 1

            relevant = (change for change in changes if term in change.arguments)
            mentions = [(*change[:2], list(map(encode_term, change.arguments))) for change in relevant]
            return sorted(mentions), get_family(term), term

        others = {term for change in changes for term in change.arguments}.difference(arguments)
        terms = (*arguments, *sorted(others, key=compute_role))
        effects = frozenset(LiftedLiteral(*change[:2], tuple(map(terms.index, change.arguments))) for change in changes)
        return EffectSchema(skill, len(arguments), tuple(map(get_family, terms)), effects), terms

    def _merge_rare_schemas(
        self, schemas: Sequence[EffectSchema], by_schema: dict[EffectSchema, list[TraceStep]]
    ) -> dict[EffectSchema, int]:
        """Move a rare schema's steps to a common one, if up to `_MAX_WRONG_CHANGES` wrong labels separate them."""
        corrected: dict[EffectSchema, int] = defaultdict(int)
        hosts = [schema for schema in schemas if len(by_schema[schema]) > 1]
        if len(schemas) - len(hosts) > _MAX_OUTLIERS + _MAX_OUTLIER_SHARE * len(self._step_ids):
            return corrected
        for rare in reversed(schemas):
            size = len(by_schema[rare])
            merges = [
                (len(wrong), order, host, mapping)
                for order, host in enumerate(hosts)
                if host.skill == rare.skill and len(by_schema[host]) > size
                for wrong, mapping in _match_schemas(rare, host)
                if all(
                    0 < size - 1 <= noise * len(by_schema[host]) or (size == 1 and noise > 0)
                    for noise in (self._predicates[literal.predicate].noise for literal in wrong)
                )
            ]
            if merges:
                wrong_count, _, host, mapping = min(merges)
                for trace, index, terms in by_schema[rare]:
                    by_schema[host].append(TraceStep(trace, index, tuple(terms[i] for i in mapping)))
                corrected[host] += wrong_count * size + corrected[rare]
                by_schema[rare] = []
        return corrected

    def _build_group(self, schema: EffectSchema, steps: tuple[TraceStep, ...], corrected: int) -> OperatorGroup:
        kinds = ([self._traces[step.trace].objects[term] for term in step.arguments] for step in steps)
        types = tuple(find_common_type(column, self._types) for column in zip(*kinds, strict=True))
        return OperatorGroup(schema, steps, types, corrected)


def _find_changes(predicate: DenoisedPredicate, number: int) -> dict[tuple[int, int], tuple[AtomChange, ...]]:
    truth, layout = predicate.truth, predicate.layout
    changes: dict[tuple[int, int], tuple[AtomChange, ...]] = {}
    for row, index in np.argwhere((truth[:, 1:] != truth[:, :-1]) & layout.used[:, 1:]).tolist():
        trace, arguments = layout.rows[row]
        changes[trace, index] = (*changes.get((trace, index), ()), AtomChange(number, not truth[row, index], arguments))
    return changes


@functools.lru_cache(maxsize=2**14)
def _match_schemas(rare: EffectSchema, host: EffectSchema) -> list[tuple[frozenset[LiftedLiteral], tuple[int, ...]]]:
    """Return the mappings from the terms of `host` to those of `rare` under which few effects differ, and those."""
    if rare.arity != host.arity or len(rare.families) > _MAX_TERMS:
        return []
    kinds = Counter(effect[:2] for effect in rare.effects)
    kinds.subtract(effect[:2] for effect in host.effects)
    if sum(map(abs, kinds.values())) > _MAX_WRONG_CHANGES:
        return []
    matches = []
    for others in itertools.permutations(range(rare.arity, len(rare.families)), len(host.families) - host.arity):
        mapping = (*range(rare.arity), *others)
        if tuple(rare.families[index] for index in mapping) == host.families:
            moved = {effect._replace(positions=tuple(mapping[i] for i in effect.positions)) for effect in host.effects}
            if len(wrong := rare.effects ^ moved) <= _MAX_WRONG_CHANGES:
                matches.append((wrong, mapping))
    return matches
