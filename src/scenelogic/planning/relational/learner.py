"""The relational learner: invent predicates, ground the goals, select preconditions, and build the domain."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.symbols import Trace
from scenelogic.planning.operators.evidence import LearnedDomain, TraceStep, gather_evidence
from scenelogic.planning.precautions import Precaution
from scenelogic.planning.predicates.classifiers import ForAllClassifier, LabelledFrame, build_frames
from scenelogic.planning.predicates.pool import AnyClassifier
from scenelogic.planning.relational.corpus import Corpus, Predicate
from scenelogic.planning.relational.domains import build_state
from scenelogic.planning.relational.goal_grounding import ground_goals
from scenelogic.planning.relational.preconditions import avoid_reuse, choose_preconditions
from scenelogic.planning.relational.schemas import Literal, Schema
from scenelogic.planning.relational.selection import Evidence, Selector
from scenelogic.planning.relational.vocabulary import Vocabulary

# The count of states times the count of one predicate's atoms in a state.
_MAX_CELLS = 5_000_000
_MAX_QUESTIONS = 3
_MIN_STATIC_EVIDENCE = 1.0


class RelationalModel(NamedTuple):
    """A domain, with the `classifiers` of its predicates in order of evaluation.

    `traces` hold the denoised states, and `runs` the frames for the classifiers to label. `failure_reason` is a
    fault that replaying the demonstrations would not reveal.
    """

    learned: LearnedDomain
    classifiers: tuple[AnyClassifier, ...]
    precautions: tuple[Precaution, ...]
    traces: list[Trace]
    runs: list[list[LabelledFrame]]
    failure_reason: str | None
    candidate_count: int


def fits_in_memory(demos: Sequence[Demonstration]) -> bool:
    arity = max([2, *(len(atom.arguments) for demo in demos for state in demo.states for atom in state.atoms)])
    return bool(
        sum(len(demo.states) for demo in demos) * max(len(demo.objects) for demo in demos) ** arity <= _MAX_CELLS
    )


def propose_models(
    demos: Sequence[Demonstration], unseen: Sequence[str], *, assumes_change: bool = True
) -> Iterator[RelationalModel]:
    """Yield models of increasing flexibility, for the caller to stop at the first that passes verification.

    The first has only the schemas that the goals need. The second may add implicit arguments and conditional effects,
    the third tests whose labels follow no effect pattern, and the last state that is not visible. `assumes_change`
    is as for `Corpus`.
    """
    corpus = Corpus(demos, assumes_change=assumes_change)
    vocabulary, selector = Vocabulary(corpus, unseen), Selector(corpus)
    # A skill may have other preconditions for one subtype.
    splits = [replace(test, selects_schema=True) for test in vocabulary.type_tests if test.cost]
    tried: list[tuple[list[Predicate], list[Predicate]]] = []
    for flexibility in range(3):
        if selector.is_exhausted:
            return
        if flexibility == 2:
            vocabulary.add_undenoised()
        if flexibility != 1:
            required = [*vocabulary.given, *vocabulary.name_tests, *ground_goals(corpus, vocabulary, unseen)]
        if selector.is_regular(start := [*required, *vocabulary.type_tests]):
            chosen, rest = selector.add_free(start, vocabulary.invented)
            chosen = selector.add_profitable(chosen, rest, splits) if flexibility else chosen
            if (required, chosen) not in tried:
                tried.append((required, chosen))
                yield _build_model(corpus, vocabulary, selector, required, chosen)
                if assumes_change and not flexibility and any(predicate.noise for predicate in required):
                    yield from itertools.islice(propose_models(demos, unseen, assumes_change=False), 1)
    histories = list(vocabulary.propose_histories())
    for required, chosen in tried:
        if (extended := selector.add_histories(chosen, histories)) != chosen:
            yield _build_model(corpus, vocabulary, selector, required, extended)


def _build_model(
    corpus: Corpus,
    vocabulary: Vocabulary,
    selector: Selector,
    required: Sequence[Predicate],
    chosen: Sequence[Predicate],
) -> RelationalModel:
    chosen = list({predicate.name: predicate for predicate in chosen}.values())  # A split replaces its type test.
    chosen = _drop_unused(chosen, required, vocabulary.type_tests, selector.weigh_conditions(chosen))
    evidence = selector.weigh_conditions(chosen)
    traces = _build_traces(corpus, chosen)
    domain, operators, preconditions, precautions, open_questions = choose_preconditions(
        corpus, chosen, evidence, traces
    )
    support = {op.name: gather_evidence(op, _list_steps(corpus, schema), traces) for schema, op in operators.items()}
    # Repeating an effect that already holds would show nothing.
    questions = [entry for entry in open_questions if entry.atom not in domain.operator(entry.operator).adds]
    notes = [
        f"two models fit: to separate them, demonstrate {precaution}, if that is possible"
        for precaution in questions[:_MAX_QUESTIONS]
    ]
    domain, reuse_precautions = avoid_reuse(corpus, domain, traces)
    noise = {predicate.name: round(predicate.noise, 3) for predicate in chosen}
    return RelationalModel(
        LearnedDomain(domain, support, noise, tuple(notes)),
        tuple(predicate.classifier for predicate in _list_with_parents(chosen)),
        (*open_questions, *reuse_precautions, *(entry for entry in precautions if entry not in open_questions)),
        traces,
        [_copy_frames(run) for run in corpus.runs],
        _diagnose_schemas(corpus, selector, evidence, preconditions),
        len(vocabulary.invented),
    )


def _drop_unused(
    chosen: Sequence[Predicate], required: Collection[Predicate], type_tests: Collection[Predicate], evidence: Evidence
) -> list[Predicate]:
    """Keep the predicates that some condition needs, and the types and quantified forms that larger tasks may need."""
    used = {*required, *(predicate for predicate in chosen if predicate.selects_schema)}
    conditions = [item for weights in evidence.values() for item in weights.items()]
    totals: dict[Predicate, float] = defaultdict(float)
    for (predicate, _, _), weight in conditions:
        totals[predicate] += weight
    used.update(p for p, total in totals.items() if total > (_MIN_STATIC_EVIDENCE if p.is_static else 0))
    sources = set(_list_with_parents(used))
    for (predicate, value, _), _ in conditions:
        classifier = predicate.classifier
        is_whole = isinstance(classifier, ForAllClassifier) and classifier.over in predicate.parents[0].types
        if value and (predicate in type_tests or (is_whole and predicate.parents[0] in sources)):
            used.add(predicate)
    return [predicate for predicate in chosen if predicate in used]


def _diagnose_schemas(
    corpus: Corpus, selector: Selector, evidence: Evidence, preconditions: Mapping[Schema, Sequence[Literal]]
) -> str | None:
    """Return why the model is poor if it cannot predict a skill's effect or choose its arguments, else None."""
    if skills := selector.list_ambiguous_skills(preconditions):
        return f"the model cannot tell which effect these skills will have: {', '.join(skills)}"
    for schema, weights in evidence.items():
        if sort := selector.find_free_argument(schema, list(weights)):
            return f"the model cannot tell which {sort.name} to use in {corpus.skills[schema.skill]}"
    return None


def _copy_frames(run: Sequence[LabelledFrame]) -> list[LabelledFrame]:
    """Return unlabelled frames that share the descriptors of `run`."""
    frames = build_frames(run[0].task)
    for frame, original in zip(frames, run, strict=True):
        frame.memo.update(original.memo)
    return frames


def _list_with_parents(predicates: Iterable[Predicate]) -> list[Predicate]:
    """Return `predicates` and those that they read, with each after its parents."""
    return list(dict.fromkeys(entry for child in predicates for entry in (*_list_with_parents(child.parents), child)))


def _list_steps(corpus: Corpus, schema: Schema) -> list[TraceStep]:
    steps = []
    for state, terms in zip(schema.steps.tolist(), schema.terms.tolist(), strict=True):
        demo, names = int(corpus.demo_ids[state]), corpus.object_names[state]
        steps.append(TraceStep(demo, state - int(corpus.first_states[demo]), tuple(names[term] for term in terms)))
    return steps


def _build_traces(corpus: Corpus, predicates: Sequence[Predicate]) -> list[Trace]:
    traces = []
    for demo, first, last in zip(corpus.demos, corpus.first_states, corpus.last_states, strict=True):
        states = tuple(build_state(corpus, predicates, state) for state in range(first, last + 1))
        traces.append(Trace(demo.name, demo.objects, states, tuple(skill.action for skill in demo.skills), demo.goal))
    return traces
