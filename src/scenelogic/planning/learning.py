"""Learns a model from demonstrations: invent and select predicates, fit the samplers, and verify the result."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.pddl_writer import sanitize_names
from scenelogic.formats.symbols import Domain
from scenelogic.planning.candidates import Vote, VotedPredicate
from scenelogic.planning.model import Model, ModelDetails
from scenelogic.planning.mutexes import find_mutexes
from scenelogic.planning.operators.evidence import LearnedDomain
from scenelogic.planning.predicates.appearance import Appearance
from scenelogic.planning.predicates.classifiers import ForAllClassifier, GivenClassifier
from scenelogic.planning.predicates.hill_climb import SelectionOptions, select_predicates
from scenelogic.planning.predicates.pool import AnyClassifier, CandidatePool, CandidateSources
from scenelogic.planning.predicates.proposals import LabellerClassifier
from scenelogic.planning.preprocessing import DONE, PreparedDemonstrations, preprocess_demos
from scenelogic.planning.relational.learner import RelationalModel, fits_in_memory, propose_models
from scenelogic.planning.results import Learning
from scenelogic.planning.samplers import Sampler, StepExample
from scenelogic.planning.verification import (
    Replay,
    diagnose_arguments,
    diagnose_effects,
    diagnose_obstacles,
    diagnose_perception,
    diagnose_replays,
    replay_demonstrations,
)
from scenelogic.progress import Progress, ignore_progress

_MAX_CLEAN_NOISE = 0.02


def learn_model(
    demonstrations: Sequence[Demonstration],
    sources: CandidateSources,
    choose: Callable[[CandidatePool], Collection[str]] | None = None,
    progress: Progress = ignore_progress,
) -> Learning:
    """Learn a model. `choose` returns the names of the candidates to keep, which replaces the search.

    The relational learner runs first if the demonstrations do not list the atoms of their goals. Otherwise it is the
    fallback for a poor model.
    """
    prepared = preprocess_demos(demonstrations)
    states = [state for demo in demonstrations for state in demo.states]
    has_atoms = any(state.atoms for state in states)
    learners: list[Callable[[], Learning | None]] = [
        partial(_learn_from_pool, prepared, sources, choose, has_atoms, progress)
    ]
    has_boxes = any(state.pictures and any(map(any, state.boxes.values())) for state in states)
    can_ground_goal = bool(set(prepared.unseen) - {DONE.predicate})
    is_relational = has_boxes or (can_ground_goal and any(state.features for state in states))
    if sources.relations and choose is None and is_relational and fits_in_memory(demonstrations):
        is_first = bool(prepared.unseen) and not sources.chat
        learners.insert(0 if is_first else 1, partial(_learn_relations, prepared, progress))
    attempts = []
    for learn in learners:
        if learning := learn():
            attempts.append(learning)
            if learning.status == "ok":
                break
    return min(attempts, key=_rank_learning)


def _rank_learning(learning: Learning) -> tuple[bool, int, int]:
    """Rank by status, then by the goal predicates that cannot be observed, then by the failed replays."""
    failure_count = sum(replay.required is None or replay.has_shortcut for replay in learning.replays)
    goals = {atom.predicate for demo in learning.demonstrations for atom in demo.goal}
    return learning.status != "ok", len(goals.intersection(learning.model.details.unseen)), failure_count


def _learn_relations(prepared: PreparedDemonstrations, progress: Progress) -> Learning | None:
    progress("Inventing relations")
    attempts = []
    for proposal in propose_models(prepared.demonstrations, prepared.unseen):
        attempts.append(learning := _verify_proposal(proposal, prepared))
        if _rank_learning(learning) == (False, DONE.predicate in prepared.unseen, 0):
            break
    return min(attempts, key=_rank_learning, default=None)


def _verify_proposal(proposal: RelationalModel, prepared: PreparedDemonstrations) -> Learning:
    demos, learned, traces = prepared.demonstrations, proposal.learned, proposal.traces
    classifiers = tuple(entry for entry in proposal.classifiers if not isinstance(entry, GivenClassifier))
    names = {classifier.name for classifier in classifiers}
    signatures = learned.domain.predicates.items()
    listed = {atom.predicate for demo in demos for state in demo.states for atom in state.atoms} - {*prepared.unseen}
    boxed = {demo.objects[name] for demo in demos for state in demo.states for name in state.boxes}
    model = _build_model(
        learned, prepared, [name for name in learned.domain.predicates if name not in names and name not in listed]
    )
    quantified = {entry.name for entry in classifiers if isinstance(entry, ForAllClassifier)}
    details = replace(
        model.details,
        precautions=proposal.precautions,
        mutexes=tuple(find_mutexes(learned.domain, traces, quantified)),
        boxed_types=tuple(sorted(boxed)),
        invented=tuple(VotedPredicate(name, types, (Vote(name),)) for name, types in signatures if name in names),
        classifiers=classifiers,
    )
    model = replace(model, details=details)
    states = [[model.estimate_state(frame) for frame in run] for run in proposal.runs]
    conditions = _list_conditions(learned.domain)
    needed = conditions.union(prepared.unseen)
    if not conditions.intersection(details.unseen) <= set(prepared.unseen):
        initial = {atom.predicate for run in states for atom in run[0]}
        absent = tuple(name for name in learned.domain.predicates if name not in initial)
        model = replace(model, details=replace(details, absent_at_start=absent))
    replays = sorted(replay_demonstrations(learned, traces, [t.states[0] for t in traces]), key=attrgetter("name"))
    reason = diagnose_effects(model.domain) or diagnose_replays(replays, learned, traces, allows_detours=True)
    reason = reason or diagnose_obstacles(replays)
    if prepared.has_lost_tracks and (invisible := sorted(needed.intersection(details.unseen) - {DONE.predicate})):
        reason = reason or f"tracks were lost, and the model cannot see {invisible[0]}: give more states `boxes`"
    reason = reason or proposal.failure_reason or diagnose_perception(learned, traces, [run[0] for run in states])
    return Learning(
        _add_verdict(model, replays, reason), learned, tuple(replays), proposal.candidate_count, demos, states
    )


def _learn_from_pool(
    prepared: PreparedDemonstrations,
    sources: CandidateSources,
    choose: Callable[[CandidatePool], Collection[str]] | None,
    has_atoms: bool,
    progress: Progress,
) -> Learning:
    demos = prepared.demonstrations
    pool = CandidatePool(demos, sources, progress)
    kept = choose(pool) if choose else pool.classifiers
    candidates = [candidate for candidate in pool.candidates if candidate.given or candidate.name in kept]
    progress(f"Choosing among {sum(not candidate.given for candidate in candidates)} candidate predicates")
    traces = pool.traces
    selection = select_predicates(traces, candidates, pool.types, SelectionOptions(select=choose is None))
    learned = _rename_operators(selection.learned)
    given = {candidate.name for candidate in pool.candidates if candidate.given}
    invented = tuple(predicate for predicate in selection.chosen if predicate.name not in given)
    classifiers = _select_classifiers(invented, pool.classifiers)
    needs_only_images = not has_atoms and all(
        isinstance(c, LabellerClassifier | ForAllClassifier) or (isinstance(c, Appearance) and not c.types)
        for c in classifiers
    )
    objects = {name: kind for demo in demos for name, kind in demo.objects.items()} if needs_only_images else {}
    model = _build_model(learned, prepared, prepared.unseen)
    model = replace(model, details=replace(model.details, objects=objects, invented=invented, classifiers=classifiers))
    states = [[model.decide_state(frame) for frame in run] for run in pool.runs]
    replays = sorted(replay_demonstrations(learned, traces, selection.initial_states), key=attrgetter("name"))
    all_given = not prepared.unseen and all(isinstance(classifier, ForAllClassifier) for classifier in classifiers)
    reason = diagnose_effects(model.domain) or diagnose_replays(replays, learned, traces, allows_detours=all_given)
    reason = reason or diagnose_arguments(learned)
    candidate_count = len(pool.candidates) - len(given)
    return Learning(_add_verdict(model, replays, reason), learned, tuple(replays), candidate_count, demos, states)


def _build_model(learned: LearnedDomain, prepared: PreparedDemonstrations, unseen: Sequence[str]) -> Model:
    """Return a model that has no classifiers yet."""
    assumptions = (
        f"no state lists {name} and nothing visible defines it, so it is taken to be false at the start of a task"
        for name in unseen
        if name != DONE.predicate and (name in prepared.unseen or name in _list_conditions(learned.domain))
    )
    details = ModelDetails(
        notes=(*prepared.notes, *assumptions, *learned.warnings),
        names=prepared.names,
        skills={op.name: (op.skill.name, len(op.skill.arguments)) for op in learned.domain.operators if op.skill},
        unseen=tuple(unseen),
        noisy=tuple(name for name, rate in learned.noise.items() if rate > _MAX_CLEAN_NOISE),
        samplers=_fit_samplers(learned, prepared.demonstrations),
    )
    return Model(learned.domain, details)


def _list_conditions(domain: Domain) -> set[str]:
    return {atom.predicate for operator in domain.operators for atom in operator.preconditions | operator.forbidden}


def _add_verdict(model: Model, replays: Sequence[Replay], reason: str | None) -> Model:
    notes = (*model.details.notes, *_describe_replay_failures(replays))
    return replace(model, details=replace(model.details, notes=notes, failure_reason=reason))


def _rename_operators(learned: LearnedDomain) -> LearnedDomain:
    domain = learned.domain
    names = sanitize_names([operator.name for operator in domain.operators], [*domain.types, *domain.predicates])
    operators = [replace(op, name=names[op.name], skill=op.get_skill(tuple(op.parameters))) for op in domain.operators]
    evidence = {names[name]: entry for name, entry in learned.evidence.items() if name in names}
    return replace(learned, domain=replace(domain, operators=tuple(operators)), evidence=evidence)


def _select_classifiers(
    invented: Sequence[VotedPredicate], pool: Mapping[str, AnyClassifier]
) -> tuple[AnyClassifier, ...]:
    names = {vote.candidate for predicate in invented for vote in predicate.votes}
    names |= {entry.inner for name in names if isinstance(entry := pool[name], ForAllClassifier)}
    return tuple(entry for name, entry in pool.items() if name in names and not isinstance(entry, GivenClassifier))


def _fit_samplers(learned: LearnedDomain, demos: Sequence[Demonstration]) -> dict[str, Sampler]:
    """Fit a sampler for every operator, as any may change a feature, or none if no skill has continuous arguments."""
    if not any(skill.values for demo in demos for skill in demo.skills):
        return {}
    samplers = {}
    for operator in learned.domain.operators:
        examples = []
        for trace, index, arguments in learned.evidence[operator.name].steps:
            before, after = demos[trace].states[index : index + 2]
            examples.append(StepExample(before.features, arguments, demos[trace].skills[index].values, after.features))
        samplers[operator.name] = Sampler.fit_examples(operator, examples)
    return samplers


def _describe_replay_failures(replays: Sequence[Replay]) -> list[str]:
    notes = []
    if unplanned := [replay.name for replay in replays if replay.planned is None]:
        notes.append(f"the model finds no plan for {len(unplanned)} of the demonstrations, such as {unplanned[0]}")
    if short := [replay for replay in replays if replay.planned is not None and replay.planned < replay.shown]:
        name, shown, planned, *_ = short[0]
        notes.append(
            f"the model plans {len(short)} of the demonstrations in fewer steps than were shown, such as {name} in "
            f"{planned} for {shown}: unless those steps were needless, it lacks a predicate"
        )
    return notes
