"""Learns a PDDL domain from demonstrations, and plans and executes new tasks with it."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from scenelogic.api import factories
from scenelogic.api.arguments import check_arguments
from scenelogic.api.object_marking import can_mark_objects, mark_objects
from scenelogic.api.options import Options
from scenelogic.backends.protocols import Labeller
from scenelogic.english.commands.goals import parse_goal
from scenelogic.errors import InputError, quote_text
from scenelogic.formats.demo_directories import read_demonstrations, read_task
from scenelogic.formats.demo_states import downscale_frame
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.directories import IMAGE_SUFFIXES
from scenelogic.formats.files import StrPath
from scenelogic.formats.pddl import check_atom_types, read_domain, read_problem
from scenelogic.formats.pictures import ImageSource, read_picture
from scenelogic.formats.symbols import Domain, Problem, Trace
from scenelogic.formats.traces import read_traces
from scenelogic.planning.model import DOMAIN_FILE, Model, ModelDetails, StateEstimator, check_destination
from scenelogic.planning.predicates.pool import CandidateSources
from scenelogic.planning.preprocessing import DONE
from scenelogic.planning.results import Learning, Plan, Run
from scenelogic.planning.samplers import Simulator
from scenelogic.progress import Progress, ignore_progress

__all__ = ["Demonstration", "Learning", "Model", "Observation", "Plan", "Run", "Skill", "execute", "learn", "plan"]

type ModelLike = StrPath | Model | Learning
type TaskLike = ImageSource | Demonstration


@check_arguments
def learn(
    demonstrations: StrPath | Iterable[StrPath | Demonstration | Trace],
    output: StrPath | None = None,
    *,
    signature: StrPath | Domain | None = None,
    options: Options | None = None,
    progress: Progress = ignore_progress,
) -> Learning:
    """Learn predicates, operators and samplers from demonstrations.

    Args:
        demonstrations: `Demonstration`s or their directories; with `signature`, `Trace`s or their files.
        output: The directory for the model. A poor model never replaces an existing one.
        signature: A domain whose actions are empty, or its file. Only the operators are then learned.
        options: If it names a `chat` model, that model also proposes predicates, which `labeller` evaluates.
        progress: Receives progress messages.

    Returns:
        The model with a report on it. Its `status` is "poor" if it fails verification.

    Raises:
        InputError: An input is malformed, the arguments conflict, or `output` is unwritable.
        ModelError: The chat model or the labeller cannot be loaded or run.
    """
    options = options or Options()
    inputs = [demonstrations] if isinstance(demonstrations, str | os.PathLike) else list(demonstrations)
    paths = [Path(item) for item in inputs if isinstance(item, str | os.PathLike)]
    if any(isinstance(item, Trace if signature is None else Demonstration) for item in inputs):
        raise InputError("traces need a signature, and demonstrations do not take one")
    if output is not None:
        check_destination(Path(output))
    if signature is not None:
        if options.chat or options.labeller:
            raise InputError("--signature fixes the predicates, so it does not go with --chat or --labeller")
        result = _learn_from_traces(paths, [item for item in inputs if isinstance(item, Trace)], signature)
    else:
        if options.labeller and not options.chat:
            raise InputError("a labeller evaluates what a chat model proposes: name one with --chat")
        demos = [*read_demonstrations(paths), *(item for item in inputs if isinstance(item, Demonstration))]
        result = _learn_from_demonstrations(demos, options, progress)
    if output is not None and (result.status == "ok" or not (Path(output) / DOMAIN_FILE).exists()):
        result.save(output)
    return result


def _learn_from_demonstrations(demos: Sequence[Demonstration], options: Options, progress: Progress) -> Learning:
    """Learn from `demos` as they are. If that is poor and they have descriptors but no boxes, locate their objects."""
    from scenelogic.planning.learning import learn_model

    sources = get_predicate_sources(options)
    result = learn_model(demos, sources, progress=progress)
    is_blind = not {DONE.predicate}.issuperset(result.model.details.unseen)
    if (result.status == "ok" and not is_blind) or options.chat or not all(map(can_mark_objects, demos)):
        return result
    progress("Locating the objects by their descriptors")
    marked = learn_model([mark_objects(demo, options) for demo in demos], sources, progress=progress)
    return marked if marked.status == "ok" or result.status != "ok" else result


def _learn_from_traces(paths: Sequence[Path], traces: Sequence[Trace], signature: StrPath | Domain) -> Learning:
    from scenelogic.planning.signature import learn_with_signature
    from scenelogic.planning.verification import diagnose_effects, diagnose_traces

    domain = signature if isinstance(signature, Domain) else read_domain(Path(signature))
    # The learner breaks ties by index, so sort by content to make the input order irrelevant.
    traces = sorted([*read_traces(paths, domain), *traces], key=lambda trace: (trace.actions, sorted(trace.states[0])))
    learned = learn_with_signature(domain, traces)
    failure_reason = diagnose_effects(learned.domain) or diagnose_traces(learned.domain, traces)
    details = ModelDetails(
        notes=learned.warnings, failure_reason=failure_reason, untested_deletes=dict(learned.untested_deletes)
    )
    return Learning(Model(learned.domain, details), learned)


@check_arguments
def plan(
    model: ModelLike,
    task: TaskLike | Problem,
    goal: str | None = None,
    *,
    planner: str = "builtin",
    simulate: Simulator | None = None,
    seed: int = 0,
    options: Options | None = None,
) -> Plan:
    """Find a plan for a task.

    Args:
        model: The result of `learn`, its model or its directory, or a PDDL domain file.
        task: A PDDL problem or its file; a `Demonstration`, or its JSON file or directory; or an image.
        goal: Atoms or English text that replace the task's goal.
        planner: "builtin" or "fast-downward".
        simulate: Maps an observation and a skill to the next observation. The plan must succeed in it.
        seed: The random seed for sampling continuous arguments.
        options: The labeller for predicates that a chat model proposed.

    Returns:
        The plan. If there is none, its `status` and `reason` say why.

    Raises:
        InputError: `model`, `task` or `goal` is invalid, or there is no goal.
        ModelError: The labeller or Fast Downward is unavailable.
    """
    from scenelogic.planning.execution.solving import plan_problem, plan_task

    model = _load_model(model)
    if isinstance(task, Problem) or _is_problem_path(task):
        return plan_problem(model, load_problem(model, task, goal), planner)
    return plan_task(model, _load_task(model, task, goal, options), planner, get_labeller(options), simulate, seed)


def load_problem(model: Model, task: TaskLike | Problem, goal: str | None, options: Options | None = None) -> Problem:
    """Return the symbolic problem that `plan` would solve for these arguments."""
    if isinstance(task, str | os.PathLike) and _is_problem_path(task):
        task = read_problem(Path(task), model.domain)
    if not isinstance(task, Problem):
        loaded = _load_task(model, task, goal, options)
        initial = StateEstimator(model, loaded, get_labeller(options))(loaded.states[0])
        return Problem(loaded.objects, initial, loaded.goal)
    if goal is not None:
        objects = {**model.domain.constants, **task.objects}
        context = Demonstration("the problem", objects, (), goal=task.goal, types=model.domain.types)
        task = replace(task, goal=parse_goal(goal.lower(), model.domain.predicates, context), forbidden=frozenset())
        check_atom_types(task, model.domain)
    return task


@check_arguments
def execute(
    model: ModelLike,
    task: TaskLike,
    act: Callable[[Skill], Observation],
    goal: str | None = None,
    *,
    max_steps: int = 100,
    seed: int = 0,
    options: Options | None = None,
) -> Run:
    """Execute a task, estimating the state after each step and replanning if necessary.

    Args:
        model: As for `plan`.
        task: A `Demonstration`, or its JSON file or directory; or an image.
        act: Runs a skill and returns the next observation.
        goal: Atoms or English text that replace the task's goal.
        max_steps: The maximum number of skills to run.
        seed: The random seed for sampling continuous arguments.
        options: The labeller for predicates that a chat model proposed.

    Returns:
        The executed steps. Its `status` is "unsure" if the goal is unobservable and the model is poor.

    Raises:
        InputError: `model`, `task` or `goal` is invalid, or there is no goal.
        ModelError: The labeller cannot be loaded or run.
    """
    from scenelogic.planning.execution import replanning

    model = _load_model(model)
    task = _load_task(model, task, goal, options)
    domain, details, estimator = model.domain, model.details, StateEstimator(model, task, get_labeller(options))
    noisy = [name for name in details.noisy if name in domain.predicates]
    run = replanning.execute_task(
        domain,
        task,
        estimator,
        act,
        details.samplers,
        unseen=details.unseen,
        noisy=noisy,
        precautions=details.precautions,
        most_steps=max_steps,
        seed=seed,
    )
    if run.status == "ok" and details.failure_reason and any(atom.predicate in details.unseen for atom in task.goal):
        reason = f"the goal cannot be observed, and the model is poor: {details.failure_reason}"
        return replace(run, status="unsure", reason=reason)
    return run


def get_predicate_sources(options: Options) -> CandidateSources:
    cache = factories.get_cache(options) if options.cache else None
    return CandidateSources(chat=factories.get_chat_model(options), labeller=get_labeller(options), cache=cache)


def get_labeller(options: Options | None) -> Labeller | None:
    """Return the labeller for proposed predicates, which defaults to the chat model."""
    if options is None or not (options.labeller or options.chat):
        return None
    return factories.get_labellers(replace(options, labeller=options.labeller or "chat", concepts=None))[0]


def _load_model(model: ModelLike) -> Model:
    if isinstance(model, Learning):
        return model.model
    return model if isinstance(model, Model) else Model.load(Path(model))


def _is_problem_path(task: TaskLike) -> bool:
    if not isinstance(task, str | os.PathLike):
        return False
    return not Path(task).is_dir() and Path(task).suffix.lower() not in (".json", *IMAGE_SUFFIXES)


def _load_task(model: Model, task: TaskLike, goal: str | None, options: Options | None) -> Demonstration:
    path = Path(task) if isinstance(task, str | os.PathLike) else None
    if path and (path.is_dir() or path.suffix.lower() == ".json"):
        task = read_task(path, model.details.objects)
    elif not isinstance(task, Demonstration):
        task = Demonstration(str(path or "the image"), {}, (Observation((downscale_frame(read_picture(task)),)),))
    if not (objects := task.objects or model.details.objects):
        raise InputError(f"{task.name} names no objects, and this model needs more than an image: give a task.json")
    task = replace(task, objects=objects, states=task.states[:1], skills=())
    if model.needs_boxes and can_mark_objects(task):
        task = mark_objects(task, options or Options())
    if goal is not None:
        adapted = model.adopt(replace(task, goal=frozenset()))
        task = replace(task, goal=parse_goal(goal, model.domain.predicates, replace(adapted, goal=task.goal)))
    if not task.goal:
        if DONE.predicate not in model.details.unseen:
            raise InputError(f"{quote_text(task.name, 200)} has no goal: give one with --goal")
        task = replace(task, goal=frozenset([DONE]))
    return model.adopt(task)
