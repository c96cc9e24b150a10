"""Selects predicates and preconditions by the likelihood of the demonstrated steps.

A demonstrator is modelled as choosing uniformly among the applicable actions. The evidence for a precondition is the
log likelihood that is lost without it. A model must also predict one outcome for each step, and skip none.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scenelogic.formats.symbols import Problem
from scenelogic.planning import planner
from scenelogic.planning.predicates.relations import NameClassifier
from scenelogic.planning.relational.corpus import Corpus, Predicate, Sort
from scenelogic.planning.relational.domains import build_domain, build_state
from scenelogic.planning.relational.schemas import Applicability, Literal, Schema, SchemaInducer

MIN_EVIDENCE = 4.0
"""A precondition with less evidence than this, in nats, may be a coincidence."""
_SCHEMA_COST, _EXTRA_TERM_COST, _AMBIGUOUS_STEP_COST, _INERT_STEP_COST = 8.0, 2.0, 5.0, 3.0
_SPLIT_COST_PER_STEP, _SKIPPED_STEP_COST = 0.25, 5.0
_MAX_WORK, _WORK_PER_PLAN = 10_000_000, 4000
_MAX_REPLANNED_DEMOS, _MAX_NODES = 5, 2000
_MAX_EXTRA_TERMS, _MAX_EFFECT_SETS_PER_SKILL, _MAX_BUNDLES = 3, 8, 40
_MAX_FREE_SHARE, _MIN_STEPS_PER_HISTORY = 0.1, 4
_NEGATION_COST, _EXISTENTIAL_COST = 0.3, 1.5

type Evidence = dict[Schema, dict[Literal, float]]
"""The evidence for each condition of each schema. It is infinite if the outcome would be ambiguous without it."""


class _Fit(NamedTuple):
    log_loss: float
    ambiguous_count: int


class Selector:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self.inducer = corpus, SchemaInducer(corpus)
        self._work = 0

    @property
    def is_exhausted(self) -> bool:
        """Whether the search has used its budget, which counts work so that results repeat."""
        return self._work > _MAX_WORK

    def add_profitable(
        self, chosen: list[Predicate], rest: Sequence[Predicate], splits: Sequence[Predicate]
    ) -> list[Predicate]:
        """Add those of `rest` and `splits` that gain more likelihood than their schemas and terms cost."""
        rest = [predicate for predicate in rest if self.is_regular([predicate])]
        while not self.is_exhausted:
            bundles = [[predicate] for predicate in (*splits, *rest) if predicate not in chosen]
            # A relation's quantified forms may be needed to tell its schemas apart.
            bundles += [[parent, child] for parent in rest for child in rest if child.parents == (parent,)]
            bundles = [bundle for bundle in bundles if self.is_regular([*chosen, *bundle])]
            bundles.sort(
                key=lambda bundle: _compute_size(self.inducer.induce_schemas([*chosen, *bundle])) + bundle[-1].cost
            )
            best, skipped_count = None, self._count_skipped_steps(chosen)
            best_score = self._score(chosen) + _SKIPPED_STEP_COST * skipped_count - MIN_EVIDENCE
            for bundle in itertools.takewhile(lambda _: not self.is_exhausted, bundles[:_MAX_BUNDLES]):
                extended = [*chosen, *bundle]
                if skipped_count:
                    # Ruling out a shortcut may also take the predicates that change in the new schemas' steps.
                    extended = self.add_free(extended, [other for other in rest if other not in bundle])[0]
                score = self._score(extended) + sum(predicate.cost for predicate in bundle)
                if score < best_score and skipped_count:
                    score += _SKIPPED_STEP_COST * self._count_skipped_steps(extended)
                if score < best_score:
                    best, best_score = bundle, score
            if best is None:
                break
            chosen, rest = self.add_free([*chosen, *best], [other for other in rest if other not in best])
        return chosen

    def add_histories(self, chosen: list[Predicate], bundles: Sequence[Sequence[Predicate]]) -> list[Predicate]:
        """Add the `bundles` of invisible predicates that rule out shortcuts, the most effective first."""
        while not self.is_exhausted and (skipped_count := self._count_skipped_steps(chosen)):
            extended = [list(dict.fromkeys([*chosen, *bundle])) for bundle in bundles[:_MAX_BUNDLES]]
            ranks = [
                (self._count_skipped_steps(entry), self._score(entry)) for entry in extended if not self.is_exhausted
            ]
            if not ranks or skipped_count - min(ranks)[0] < _MIN_STEPS_PER_HISTORY:
                break
            chosen = extended[ranks.index(min(ranks))]
        return chosen

    def _count_skipped_steps(self, predicates: Sequence[Predicate]) -> float:
        """Estimate from a sample how many demonstrated steps can be skipped under every condition that held."""
        corpus, schemas = self._corpus, self.inducer.induce_schemas(predicates)
        conditions = {schema: self.inducer.list_conditions(schema, predicates) for schema in schemas}
        domain, counts = build_domain(corpus, predicates, conditions)[0], []
        for index in range(0, len(corpus.demos), math.ceil(len(corpus.demos) / _MAX_REPLANNED_DEMOS)):
            demo = corpus.demos[index]
            self._work += _WORK_PER_PLAN + len(schemas) * len(demo.objects) ** 3
            problem = Problem(demo.objects, build_state(corpus, predicates, corpus.first_states[index]), demo.goal)
            outcome = planner.plan(domain, problem, most_nodes=_MAX_NODES)
            counts.append(max(len(demo.skills) - len(outcome.plan), 0) if outcome.status == "ok" else 0)
        return float(np.mean(counts)) * len(corpus.demos)

    def add_free(
        self, chosen: list[Predicate], candidates: Iterable[Predicate]
    ) -> tuple[list[Predicate], list[Predicate]]:
        """Add the `candidates` that neither split a schema nor add a term to one. Also return the others."""
        schemas, rest = self.inducer.induce_schemas(chosen), []
        for predicate in sorted(candidates, key=lambda predicate: predicate.cost):
            is_free = not self.inducer.get_changes(predicate)
            if not is_free and self.inducer.is_explained(predicate, schemas):
                extended = self.inducer.induce_schemas([*chosen, predicate])
                if is_free := _compute_size(extended) <= _compute_size(schemas):
                    schemas = extended
            if is_free:
                chosen = [*chosen, predicate]
            else:
                rest.append(predicate)
        return chosen, rest

    def is_regular(self, predicates: Sequence[Predicate]) -> bool:
        """Return whether each skill changes `predicates` in few ways, and on few objects that it does not name."""
        schemas = self.inducer.induce_schemas(predicates)
        counts = Counter(skill for skill, _ in {(schema.skill, schema.effects) for schema in schemas})
        has_few_terms = all(len(schema.sorts) - schema.arity <= _MAX_EXTRA_TERMS for schema in schemas)
        return has_few_terms and max(counts.values(), default=0) <= _MAX_EFFECT_SETS_PER_SKILL

    def _score(self, predicates: Sequence[Predicate]) -> float:
        schemas = self.inducer.induce_schemas(predicates)
        counts = (self.inducer.count_actions(s, self.inducer.list_conditions(s, predicates)) for s in schemas)
        self._work += len(schemas) * len(self._corpus.steps) * self._corpus.object_count
        fit = self._compute_fit(counts)
        inert_count = sum(len(schema.steps) for schema in schemas if not schema.effects)
        penalty = _AMBIGUOUS_STEP_COST * fit.ambiguous_count + _INERT_STEP_COST * inert_count
        # Any split lets more conditions hold, and so fits the demonstrator's habits better.
        penalty += _SPLIT_COST_PER_STEP * sum(len(self._corpus.slots[schema.skill][0]) for schema in schemas)
        return fit.log_loss + _compute_size(schemas) + penalty

    def _compute_fit(self, counts: Iterable[Applicability | None]) -> _Fit:
        actions = outcomes = np.zeros(len(self._corpus.frames), np.intp)
        for entry in counts:
            if entry is None:
                return _Fit(math.inf, 0)
            actions, outcomes = actions + entry.action_counts, outcomes + entry.outcome_counts
        return _Fit(float(np.log(actions.clip(1)).sum()), int((outcomes > 1).sum()))

    def list_ambiguous_skills(self, conditions: Mapping[Schema, Sequence[Literal]]) -> list[str]:
        """Return the skills for which `conditions` allow several outcomes in over a tenth of the steps."""
        corpus = self._corpus
        counts = [self.inducer.count_actions(schema, literals) for schema, literals in conditions.items()]
        outcomes = np.sum([np.zeros(len(corpus.frames)), *(entry.outcome_counts for entry in counts if entry)], axis=0)
        pairs = zip(corpus.skills, corpus.slots, strict=True)
        return [name for name, (steps, _) in pairs if np.mean(outcomes[steps] > 1) > 0.1]

    def find_free_argument(self, schema: Schema, conditions: Sequence[Literal]) -> Sort | None:
        """Return the sort of an argument that is in no effect, and for which `conditions` often allow other objects.

        A tool that serves every step of a demonstration is taken to be interchangeable.
        """
        demo_ids = self._corpus.demo_ids[schema.steps]
        affected = {position for effect in schema.effects for position in effect.positions}
        for position in (index for index in range(schema.arity) if schema.effects and index not in affected):
            if len(set(zip(demo_ids, schema.terms[:, position], strict=True))) == len(set(demo_ids)) < len(demo_ids):
                continue
            rows, objects = np.nonzero(self._corpus.members[schema.sorts[position]][schema.steps])
            terms = schema.terms[rows]
            is_allowed = (terms != objects[:, None]).all(axis=1)
            terms[:, position] = objects
            for literal in conditions:
                is_allowed &= literal.evaluate(schema.steps[rows], terms)
            if len(np.unique(rows[is_allowed])) > _MAX_FREE_SHARE * len(schema.steps):
                return schema.sorts[position]
        return None

    def weigh_conditions(self, predicates: Sequence[Predicate]) -> Evidence:
        """Remove conditions, the least preferred first, and record what each removal loses. Strong ones stay."""
        schemas = self.inducer.induce_schemas(predicates)
        conditions = {schema: self.inducer.list_conditions(schema, predicates) for schema in schemas}
        # Schemas that differ only in a constant, such as a direction, share all conditions but their layout.
        has_type_split = any(p.selects_schema and not isinstance(p.classifier, NameClassifier) for p in predicates)
        families = {
            schema: [
                other for other in schemas if other is schema or (not has_type_split and _are_twins(schema, other))
            ]
            for schema in schemas
        }
        conditions = {
            schema: [
                literal
                for literal in conditions[schema]
                if _is_specific(literal) or all(literal in conditions[other] for other in families[schema])
            ]
            for schema in schemas
        }
        counts = {schema: self.inducer.count_actions(schema, conditions[schema]) for schema in schemas}
        evidence: Evidence = {schema: {} for schema in schemas}

        def try_removal(schema: Schema, literals: Sequence[Literal]) -> None:
            remaining = [literal for literal in conditions[schema] if literal not in literals]
            new_counts = self.inducer.count_actions(schema, remaining)
            old, new = self._compute_fit(counts.values()), self._compute_fit((counts | {schema: new_counts}).values())
            is_worse = new_counts is None or new.ambiguous_count > old.ambiguous_count
            loss = math.inf if is_worse else new.log_loss - old.log_loss
            if loss > 0 and len(literals) > 1:
                try_removal(schema, literals[: len(literals) // 2])
                try_removal(schema, literals[len(literals) // 2 :])
                return
            evidence[schema] |= dict.fromkeys(literals, loss)
            if loss < MIN_EVIDENCE:
                conditions[schema], counts[schema] = remaining, new_counts

        for schema in schemas:
            try_removal(schema, sorted(conditions[schema], key=compute_literal_cost, reverse=True))

        def pool_evidence(schema: Schema, literal: Literal) -> float:
            """Sum the evidence over the schemas that share `literal`, which may be all those of the skill."""
            if _is_specific(literal):
                return evidence[schema][literal]
            siblings = [other for other in schemas if other.skill == schema.skill]
            is_shared = max(literal.positions, default=-1) < schema.arity and all(
                literal in evidence[s] for s in siblings
            )
            return sum(evidence[other][literal] for other in (siblings if is_shared else families[schema]))

        return {schema: {literal: pool_evidence(schema, literal) for literal in evidence[schema]} for schema in schemas}


def _are_twins(first: Schema, second: Schema) -> bool:
    return (first.skill, first.sorts, first.effects) == (second.skill, second.sorts, second.effects)


def _is_specific(literal: Literal) -> bool:
    return literal.predicate.selects_schema or (literal.predicate.is_static and len(literal.positions) == 2)


def compute_literal_cost(literal: Literal) -> float:
    if literal.value:
        return literal.predicate.cost
    return literal.predicate.cost + (
        _EXISTENTIAL_COST
        if literal.predicate.is_quantified and not literal.predicate.over_singleton
        else _NEGATION_COST
    )


def _compute_size(schemas: Sequence[Schema]) -> float:
    return sum(_SCHEMA_COST + _EXTRA_TERM_COST * (len(schema.sorts) - schema.arity) for schema in schemas)
