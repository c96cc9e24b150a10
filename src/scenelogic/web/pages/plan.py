"""The Plan page: learns a PDDL domain from demonstrations or traces, and plans tasks with it."""

from pathlib import Path
from typing import TYPE_CHECKING

import scenelogic
from scenelogic.formats.demo_directories import read_task
from scenelogic.formats.demonstrations import Demonstration, Observation
from scenelogic.formats.directories import IMAGE_SUFFIXES
from scenelogic.formats.pddl import read_problem
from scenelogic.formats.pictures import read_picture
from scenelogic.formats.plans import parse_plan
from scenelogic.formats.symbols import Problem
from scenelogic.planning.plan_validation import validate_plan
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import (
    Action,
    ChoiceField,
    CodeField,
    DirectoryField,
    Example,
    Page,
    Section,
    TextField,
    UploadField,
)
from scenelogic.web.pages.common import find_file, list_files
from scenelogic.web.pages.overlays import LabelledBox, build_box_overlay
from scenelogic.web.views import Block, Highlight, Listing, Table, View, get_severity

if TYPE_CHECKING:
    from scenelogic.api.pddl import Model

WORLDS = ("more-burgers", "bigger-burger", "combo-burger", "coffee", "kitchen")
_EXAMPLE_GOALS = {
    "more-burgers": "patty1 is cooked above bottom bun 3",
    "coffee": "fill every cup",
    "kitchen": "the kettle is boiling",
}
_DOMAIN_FILE = "domain.pddl"
_MAX_LISTED_OBJECTS, _MAX_NAMED_BOXES = 200, 12


def open_world(context: JobContext, world: str) -> View:
    from scenelogic.worlds.cooking import make_world

    context.report_progress("Simulating demonstrations")
    make_world(world).write(directory := context.get_path(world), seed=0)
    demonstrations = (directory / "demos").rename(directory / f"{world}-demos")
    task = (directory / "task").rename(directory / f"{world}-task")
    updates = {"demonstrations": demonstrations, "signature": None, "task": task}
    return View("Its demonstrations and a larger task are filled in below.", updates=updates)


def learn_domain(context: JobContext, demonstrations: Path, signature: Path | None = None) -> View:
    context.report_progress("Learning")
    stem = make_stem(demonstrations.name.removesuffix("-demos"))
    # `pddl world` writes the demonstrations beside a task.
    source = demonstrations / "demos" if (demonstrations / "demos").is_dir() else demonstrations
    result = scenelogic.pddl.learn(
        source,
        model := context.get_path(f"{stem}-model"),
        signature=signature,
        options=_get_options(context, signature),
        progress=context.report_progress,
    )
    context.add_download("Model", f"{model.name}.zip", model)
    context.add_download("Domain", f"{stem}-{_DOMAIN_FILE}", model / _DOMAIN_FILE)
    report = context.add_report(model.name, result.to_html())
    notes = result.model.details.notes
    return View(
        result.headline, get_severity(result.status), notes, [report._replace(title="Evidence")], {"model": model}
    )


def show_task(context: JobContext, model: Path, task: Path | None = None) -> View:
    """Show what a goal can be made of: the model's predicates, and the task's objects."""
    loaded = scenelogic.pddl.Model.load(_find_model(model))
    domain = loaded.domain
    signatures = [f"{name}({', '.join(types)})" for name, types in domain.predicates.items()]
    rows = [
        (signature, loaded.meanings.get(name, ""))
        for signature, name in zip(signatures, domain.predicates, strict=True)
    ]
    predicates = (
        Table(("Predicate", "Meaning"), rows) if loaded.meanings else Listing("Predicates", "\n".join(signatures))
    )
    blocks = [*(_describe_task(context, loaded, _find_task(task)) if task else ()), predicates]
    return View(f"The model has {len(rows)} predicates and {len(domain.operators)} operators.", blocks=blocks)


def plan_task(context: JobContext, model: Path, task: Path, goal: str | None = None, planner: str = "builtin") -> View:
    context.report_progress("Planning")
    path = _find_task(task)
    options = _get_options(context, None)
    result = scenelogic.pddl.plan(_find_model(model), path, goal, planner=planner, options=options)
    stem, data = make_stem(goal or (path.parent.name if path.name == "task.json" else path.stem)), result.to_json()
    if result.has_plan:
        context.add_download("Plan", f"{stem}.plan", "".join(f"{step}\n" for step in data["plan"]))
    context.add_download("Problem", f"{stem}-problem.pddl", result.pddl)
    context.add_json(f"{stem}-plan", data)
    context.add_deferred_download("Report", f"{stem}-report.html", result.to_html)
    steps = [(str(number), str(skill)) for number, skill in enumerate(result.skills, 1)]
    blocks: list[Block] = [
        Listing("Goal", " ".join(data["goal"])),
        *([Table(("Step", "Skill"), steps)] if steps else []),
    ]
    return View(result.headline, get_severity(result.status), result.notes, blocks)


def validate_steps(context: JobContext, model: Path, task: Path, steps: str, goal: str | None = None) -> View:
    """Show the effects of each of `steps`, up to the first that does not apply."""
    parsed = parse_plan(steps)
    loaded, path = scenelogic.pddl.Model.load(_find_model(model)), _find_task(task)
    problem = scenelogic.pddl.load_problem(loaded, path, goal, _get_options(context, None))
    actions = [action for action, _ in parsed]
    effects, reason = validate_plan(actions, loaded.domain, problem, loaded.sanitize_problem(problem)[1])
    rows = [
        (str(number), str(action), *(" ".join(sorted(map(str, atoms))) for atoms in effect))
        for number, (action, effect) in enumerate(zip(actions, effects, strict=False), 1)
    ]
    blocks = [Table(("Step", "Action", "Adds", "Deletes"), rows)] if rows else []
    notes = [f"The model is poor: {loaded.details.failure_reason}"] if loaded.details.failure_reason else []
    if len(effects) < len(actions):
        action, span = parsed[len(effects)]
        return View(f"Step {len(effects) + 1}, {action}, fails: {reason}", "fail", notes, blocks, error_span=span)
    if reason:
        return View(f"Every step applies, but {reason}", "fail", notes, blocks)
    return View("The plan reaches the goal in the model.", "unsure" if notes else "pass", notes, blocks)


def _get_options(context: JobContext, signature: Path | None) -> scenelogic.Options:
    """Return the server's options, or only its device and cache: a labeller needs a chat model, and no signature."""
    options = context.options
    return options if options.chat and not signature else scenelogic.Options(device=options.device, cache=options.cache)


def _find_model(directory: Path) -> Path:
    path = find_file(directory, "Model", [_DOMAIN_FILE], [".pddl"])
    return path.parent if path.name == _DOMAIN_FILE else path


def _find_task(directory: Path) -> Path:
    if not list_files(directory, [".json", ".pddl"]) and len(list_files(directory, IMAGE_SUFFIXES)) > 1:
        return directory
    return find_file(directory, "Task", ["task.json"], [".pddl"], [".json"], IMAGE_SUFFIXES)


def _describe_task(context: JobContext, model: Model, path: Path) -> list[Block]:
    task: Problem | Demonstration
    if path.suffix.lower() == ".pddl":
        task, start = read_problem(path, model.domain), Observation()
    elif path.is_dir() or path.suffix.lower() == ".json":
        start = (task := read_task(path, model.details.objects)).states[0]
    else:
        task = Demonstration(path.name, model.details.objects, (start := Observation((read_picture(path),)),))
    names = dict(enumerate([*task.objects][:_MAX_LISTED_OBJECTS], 1))
    # Many names would cover the image, so numbers replace them.
    is_numbered = len(start.boxes) > _MAX_NAMED_BOXES
    boxes = [
        LabelledBox(number, box, str(number) if is_numbered else name)
        for number, name in names.items()
        if (box := start.box(name, 0))
    ]
    highlights = [Highlight(f"{number}. " * is_numbered + name, "", [number]) for number, name in names.items()]
    overlay = build_box_overlay(context, next(iter(start.pictures), None), boxes, "Objects", highlights)
    return [overlay, *[Listing("The task's own goal", " ".join(sorted(map(str, task.goal))))] * bool(task.goal)]


PAGE = Page(
    "plan",
    "Plan",
    "Learn predicates and operators from a few demonstrations, and plan new tasks with them. Upload your own, or "
    "open a simulated world.",
    [
        Section(
            "Open a simulated world",
            [
                ChoiceField(
                    "world",
                    "World",
                    choices={"": "None: my own files", **{name: name for name in WORLDS}},
                    reset_names=("goal",),
                )
            ],
            [Action(open_world, next_name="learn_domain")],
        ),
        Section(
            "Learn a domain",
            [
                DirectoryField(
                    "demonstrations",
                    "Demonstrations",
                    help="A directory for each, with images or a video, and skills.txt or demo.json. Or PDDL traces.",
                    is_derived=True,
                    reset_names=("world",),
                ),
                UploadField(
                    "signature", "Signature", help="For traces: a PDDL domain with empty actions.", flag="--signature"
                ),
            ],
            [Action(learn_domain, "Learn")],
        ),
        Section(
            "Choose a task",
            [
                DirectoryField("model", "Model", help="A learned model, or any PDDL domain.", is_derived=True),
                DirectoryField(
                    "task", "Task", help="A task.json with its images, a PDDL problem, or an image.", is_derived=True
                ),
            ],
            [Action(show_task)],
        ),
        Section(
            "Plan",
            [
                TextField("goal", "Goal", help="In English or as atoms. If empty, the task's own goal.", flag="--goal"),
                ChoiceField(
                    "planner",
                    "Planner",
                    default="builtin",
                    choices={"builtin": "Built in", "fast-downward": "Fast Downward"},
                    flag="--planner",
                    is_advanced=True,
                ),
            ],
            [Action(plan_task, "Plan")],
        ),
        Section(
            "Validate a plan",
            [CodeField("steps", "Steps", help="An operator or a skill on each line, for the task and goal above.")],
            [Action(validate_steps, "Validate")],
        ),
    ],
    [
        Example(world, {"world": world, "goal": goal}, ["open_world", "learn_domain", "plan_task"])
        for world, goal in _EXAMPLE_GOALS.items()
    ],
    {r"(?:try|use) --planner ([\w-]+)": r"set “Planner” to \1", r"give one with --goal": "fill in “Goal”"},
)
