"""Checks a learned domain against the demonstrations or traces that it was learned from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scenelogic.formats.symbols import EQUALS, Domain, Operator, Problem, State, Trace
from scenelogic.planning.operators.evidence import LearnedDomain
from scenelogic.planning.operators.state_estimates import count_label_leads

MAX_REPLAY_NODES = 20_000
# Redundant steps are occasional. Frequent ones do something that no predicate captures.
_MAX_REDUNDANT_SHARE = 0.25
# Independent noise, at any rate under one half, repeats a wrong label in the next frame less often than this.
_MAX_REPEAT_SHARE = 0.5
_MIN_REPEATED_ERRORS = 5
_MAX_MISPERCEIVED_SHARE, _MAX_OBSTRUCTED_SHARE = 0.1, 0.1
_REMEDY = "add boxes, features or atoms, or a --chat model"


class Replay(NamedTuple):
    """The result of replaying one demonstration in the learned domain.

    `shown` counts its steps, and `planned` those of the domain's own plan for its task, if one was found. `redundant`
    counts its retries and cycles, and `required` its other steps up to the goal. `required` is None if the domain
    cannot execute the demonstration and reach the goal. `new_object` is an argument of the domain's plan that no
    demonstrated step has.
    """

    name: str
    shown: int
    planned: int | None
    required: int | None
    redundant: int
    new_object: str | None = None

    @property
    def has_shortcut(self) -> bool:
        """Whether the domain reaches the goal in fewer steps than the demonstration required."""
        return self.planned is not None and self.required is not None and self.planned < self.required


def replay_demonstrations(
    learned: LearnedDomain, traces: Sequence[Trace], initial_states: Sequence[State]
) -> list[Replay]:
    """Execute each of `traces` in the learned domain from its entry in `initial_states`, and plan its task anew."""
    from scenelogic.planning import planner  # Loads numba, which reading a result does not need.

    replays = []
    for trace, state, steps in zip(traces, initial_states, _bind_steps(learned, len(traces)), strict=True):
        problem = Problem(trace.objects, state, trace.goal)
        outcome = planner.plan(learned.domain, problem, most_nodes=MAX_REPLAY_NODES)
        planned = len(outcome.plan) if outcome.status == "ok" else None
        required, redundant = None, 0
        if (path := _execute_without_cycles(trace, state, steps)) and problem.is_solved_in(path[-1]):
            required = next(index for index, reached in enumerate(path) if problem.is_solved_in(reached))
            redundant = len(trace.actions) + 1 - len(path)
        skills = (learned.domain.operator(name).get_skill(arguments) for name, arguments in outcome.plan)
        new_objects = {term for skill in skills for term in skill.arguments}
        new_objects.difference_update(*(action.arguments for action in trace.actions))
        new_object = min(new_objects, default=None)
        replays.append(Replay(trace.name, len(trace.actions), planned, required, redundant, new_object))
    return replays


def _bind_steps(learned: LearnedDomain, trace_count: int) -> list[dict[int, tuple[Operator, tuple[str, ...]]]]:
    """Return the ground operator of each explained step, by trace and step index."""
    bindings: list[dict[int, tuple[Operator, tuple[str, ...]]]] = [{} for _ in range(trace_count)]
    for operator in learned.domain.operators:
        for trace_index, step_index, arguments in learned.evidence[operator.name].steps:
            bindings[trace_index][step_index] = operator, arguments
    return bindings


def _execute_without_cycles(
    trace: Trace, initial_state: State, steps: Mapping[int, tuple[Operator, tuple[str, ...]]]
) -> list[State] | None:
    """Return the states that `trace` visits, without cycles, or None if a step cannot be executed.

    `steps` maps step indices to ground operators. A step with none is skipped if the same action has one elsewhere.
    """
    explained_actions = {trace.actions[index] for index in steps}
    if not explained_actions.issuperset(trace.actions):
        return None
    path = [initial_state]
    for _, (operator, arguments) in sorted(steps.items()):
        if not operator.is_applicable(path[-1], arguments):
            return None
        state = operator.after(path[-1], arguments)
        path = [*path[: path.index(state) if state in path else None], state]
    return path


def diagnose_effects(domain: Domain) -> str | None:
    """Return why `domain` is poor if its operators have no useful effect, else None."""
    if not any(operator.adds or operator.deletes for operator in domain.operators):
        return "no skill was seen to change anything"
    allows_negation = domain.requirements & {":negative-preconditions", ":adl"}
    if not allows_negation and not any(operator.adds for operator in domain.operators):
        return "no skill was seen to make anything true: check that each state follows its action"
    return None


def diagnose_replays(
    replays: Sequence[Replay], learned: LearnedDomain, traces: Sequence[Trace], *, allows_detours: bool
) -> str | None:
    """Return why the learned domain is poor, or None if it reproduces the demonstrations.

    With `allows_detours`, a few shortcuts are attributed to detours in the demonstrations. That is sound if no omitted
    predicate could have ruled them out.
    """
    step_counts = Counter(action.name for trace in traces for action in trace.actions)
    unexplained = step_counts - Counter(
        traces[step.trace].actions[step.index].name for evidence in learned.evidence.values() for step in evidence.steps
    )
    if skills := sorted(name for name, count in unexplained.items() if 2 * count >= step_counts[name]):
        return f"the model does not explain what these skills do: {', '.join(skills)}; {_REMEDY}"
    if failed := [replay.name for replay in replays if replay.required is None]:
        return f"the model cannot replay {len(failed)} of {len(replays)} demonstrations, such as {failed[0]}: {_REMEDY}"
    shortcuts = [replay for replay in replays if replay.has_shortcut]
    if len(shortcuts) > (len(replays) / 3 if allows_detours else 0):
        return f"the model skips steps of {len(shortcuts)} of {len(replays)} demonstrations: {_REMEDY}"
    if sum(replay.redundant for replay in replays) > _MAX_REDUNDANT_SHARE * step_counts.total():
        return f"over {_MAX_REDUNDANT_SHARE:.0%} of the demonstrated steps have no purpose in the model: {_REMEDY}"
    return None


def diagnose_arguments(learned: LearnedDomain) -> str | None:
    """Return why the model is poor if one demonstration varies an argument that its operator ignores, else None."""
    for operator in learned.domain.operators:
        atoms = operator.preconditions | operator.forbidden | operator.adds | operator.deletes
        mentioned = {term for atom in atoms if atom.predicate != EQUALS for term in atom.arguments}
        steps = learned.evidence[operator.name].steps
        for index, (variable, kind) in enumerate(operator.parameters.items()):
            uses = {(step.trace, step.arguments[index]) for step in steps}
            if variable not in mentioned and len(uses) > len({step.trace for step in steps}):
                return f"the model cannot tell which {kind} to use in {(operator.skill or operator).name}"
    return None


def diagnose_obstacles(replays: Sequence[Replay]) -> str | None:
    """Return why the model is poor if its shortcuts use objects that the demonstrations avoid, as detours would not."""
    shortcuts = [replay for replay in replays if replay.has_shortcut and replay.new_object]
    if len(shortcuts) <= max(_MAX_OBSTRUCTED_SHARE * len(replays), 1):
        return None
    return (
        f"the model shortens {len(shortcuts)} of {len(replays)} demonstrations with objects that they avoid, such as "
        f"{shortcuts[0].new_object} in {shortcuts[0].name}: {_REMEDY}"
    )


def diagnose_perception(learned: LearnedDomain, traces: Sequence[Trace], perceived: Sequence[State]) -> str | None:
    """Return why the model is poor if too many `traces` do not replay from their `perceived` first states."""
    failed = []
    for trace, state, steps in zip(traces, perceived, _bind_steps(learned, len(traces)), strict=True):
        if not (path := _execute_without_cycles(trace, state, steps)) or not trace.goal <= path[-1]:
            failed.append(trace.name)
    if len(failed) > _MAX_MISPERCEIVED_SHARE * len(traces):
        return f"the model misreads the start of {len(failed)} of {len(traces)} demonstrations, such as {min(failed)}"
    return None


def diagnose_traces(domain: Domain, traces: Sequence[Trace]) -> str | None:
    """Return why `domain` is poor if simulating `traces` leaves errors that persist, as label noise would not."""
    errors, repeated = Counter[str](), Counter[str]()
    for trace in traces:
        state = frozenset(atom for atom, lead in count_label_leads(trace, domain).items() if lead > 0)
        mismatches = state ^ trace.states[0]
        for (name, arguments), labels in zip(trace.actions, trace.states[1:], strict=True):
            state = domain.operator(name).after(state, arguments)
            previous, mismatches = mismatches, state ^ labels
            errors.update(atom.predicate for atom in previous)
            repeated.update(atom.predicate for atom in previous & mismatches)
    unexplained = [
        name
        for name, count in sorted(repeated.items())
        # Two standard deviations of a binomial count allow for chance.
        if count >= _MIN_REPEATED_ERRORS and count > _MAX_REPEAT_SHARE * errors[name] + errors[name] ** 0.5
    ]
    if unexplained:
        return (
            f"the operators do not explain how these predicates change in the traces: {', '.join(unexplained)}; "
            "check that each action has a parameter for every object that it affects"
        )
    return None
