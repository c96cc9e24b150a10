"""`pddl learn`, `pddl plan`, `pddl world`, `eval pddl`, `eval amlgym` and `eval selection`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import scenelogic
from scenelogic.cli.command import Json, Options, Report, Seed, wrap_command
from scenelogic.cli.output import check_outputs, exit_with_result, print_progress, print_result, write_text
from scenelogic.errors import InputError
from scenelogic.storage import FileKind

app = Typer(help="Learn PDDL from demonstrations, and plan new tasks.", no_args_is_help=True)

FirstSeed = Annotated[int, Option(min=0, help="The first seed.")]
SeedCount = Annotated[int, Option(min=1, help="The number of seeds to run.")]
_OVERRIDES: dict[str, Any] = {
    "chat": {"help": "A vision model that proposes and evaluates predicates."},
    "labeller": {"help": "Evaluates proposed predicates: chat, local, or a model's name."},
}
_WORLDS_HELP = "bigger-burger, more-burgers, combo-burger, coffee or kitchen."


@wrap_command("server", "chat_log", "cache", "device", group=app, **_OVERRIDES)
def run_learn(
    options: Options,
    demos: Annotated[list[Path], Argument(help="Demonstrations or their directories; with --signature, traces.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL/", help="The directory to write.")],
    signature: Annotated[
        Path | None, Option(metavar="DOMAIN.pddl", help="The types, predicates and actions of PDDL traces.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Learn predicates and operators from demonstrations, and write MODEL/domain.pddl."""
    from scenelogic.planning.model import DETAILS_FILE, DOMAIN_FILE

    if signature and signature.resolve() == (output / DOMAIN_FILE).resolve():
        raise InputError(f"{signature} is the signature, and would be overwritten: choose another directory")
    # The report may go in the model's directory, which need not exist yet.
    is_inside = report and report.suffix == ".html" and report.parent == output and not output.exists()
    check_outputs(
        [(None if is_inside else report, FileKind.REPORT)],
        [*demos, signature, output, output / DOMAIN_FILE, output / DETAILS_FILE],
        options,
    )
    had_model = (output / DOMAIN_FILE).is_file()
    result = scenelogic.pddl.learn(demos, output, signature=signature, options=options, progress=print_progress)
    if report:
        write_text(report, result.to_html())
    print_result(result, as_json)
    print_progress(f"{'Kept the earlier' if had_model and result.status != 'ok' else 'Wrote'} {output / DOMAIN_FILE}")
    raise Exit(0 if result.status == "ok" else 1)


@wrap_command("server", "chat_log", "cache", "device", group=app, **_OVERRIDES)
def run_plan(
    options: Options,
    model: Annotated[Path, Argument(help="A directory from `pddl learn`, or any PDDL domain.")],
    task: Annotated[Path, Argument(help="A PDDL problem, a task's directory or JSON file, or an image.")],
    goal: Annotated[
        str | None, Option(help='Replaces the task\'s goal: "on(cup1, shelf)" or "every cup is filled".')
    ] = None,
    planner: Annotated[str, Option(help="builtin, or fast-downward for hard tasks.")] = "builtin",
    problem: Annotated[Path | None, Option(metavar="OUT.pddl", help="Also write the task as a PDDL problem.")] = None,
    report: Report = None,
    as_json: Json = False,
    seed: Seed = 0,
) -> None:
    """Plan a new task with a learned model."""
    from scenelogic.planning.model import DETAILS_FILE, DOMAIN_FILE

    inputs: list[Path | None] = [model, model / DOMAIN_FILE, model / DETAILS_FILE, task, task / "task.json"]
    check_outputs([(report, FileKind.REPORT), (problem, FileKind.PDDL_PROBLEM)], inputs, options)
    result = scenelogic.pddl.plan(model, task, goal, planner=planner, seed=seed, options=options)
    if problem:
        write_text(problem, result.pddl)
    exit_with_result(result, as_json, report, ok=result.status == "ok")


@wrap_command(group=app)
def run_world(
    name: Annotated[str, Argument(help=_WORLDS_HELP)],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A new or empty directory.")],
    seed: Seed = 0,
) -> None:
    """Write a simulated world's demonstrations to FOLDER/demos, and a larger task to FOLDER/task."""
    from scenelogic.worlds.cooking import make_world

    simulated = make_world(name)
    simulated.write(output, seed)
    print(f"Wrote {simulated.demonstration_count} demonstrations to {output / 'demos'} and a task to {output / 'task'}")


@wrap_command("server", "chat_log", "cache", "device", **_OVERRIDES)
def run_benchmark(
    options: Options,
    worlds: Annotated[list[str] | None, Option("--world", help=f"{_WORLDS_HELP} The default is all.")] = None,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            help="ours (the default), no-selection, no-features, no-visual, no-invention, or ablations for all; "
            "with --chat also proposed, chat-chooses and vila; with --labeller, labels.",
        ),
    ] = None,
    seed: FirstSeed = 0,
    seeds: SeedCount = 5,
    tasks: Annotated[int, Option(min=1, help="Test tasks for each seed.")] = 10,
    demos: Annotated[int | None, Option(min=1, help="Overrides the world's demonstration count.")] = None,
    data: Annotated[
        Path | None, Option(help="Measures a world with demos/, tasks/ and truth/, or a directory of such worlds.")
    ] = None,
) -> object:
    """Success on larger tasks in the simulated worlds, with ablations and the ViLa baseline, or in recorded ones."""
    if data:
        from scenelogic.evaluation.pddl_datasets import evaluate_datasets

        if methods:
            raise InputError("--method applies to the simulated worlds, so it does not go with --data")
        return evaluate_datasets(data, worlds or (), demos, options, print_progress)
    from scenelogic.evaluation.pddl import PddlEvalConfig, evaluate_pddl

    trial = PddlEvalConfig(range(seed, seed + seeds), tasks, demos)
    return evaluate_pddl(worlds or (), methods or ("ours",), trial, options, print_progress)


@wrap_command()
def run_amlgym(
    data: Annotated[Path, Option(help="The amlgym package's directory, or its parent.")],
    domain: Annotated[list[str] | None, Option(help="Only this domain. May be repeated.")] = None,
    noise: Annotated[
        list[float] | None, Option(help="The probability that an atom is flipped. The default is 0, 0.1 and 0.2.")
    ] = None,
    nodes: Annotated[int | None, Option(min=1, help="The planner's budget for a problem, in states.")] = None,
    seed: Seed = 0,
) -> object:
    """Problems solved with domains learned from noisy AMLGym traces, compared with NOLAM."""
    from scenelogic.evaluation.amlgym import evaluate_amlgym

    return evaluate_amlgym(data, domain or [], noise or [0.0, 0.1, 0.2], seed, nodes, print_progress)


@wrap_command()
def run_selection(
    seed: FirstSeed = 0,
    seeds: SeedCount = 5,
    noise: Annotated[float, Option(min=0, max=0.5, help="The probability that a candidate's label is flipped.")] = 0.1,
    synonyms: Annotated[int, Option(min=1, max=10, help="Candidates for each relevant fact.")] = 3,
) -> object:
    """Success on Burger with many noisy candidate predicates, and the speed of predicate selection."""
    from scenelogic.evaluation.selection import evaluate_selection

    return evaluate_selection(range(seed, seed + seeds), noise, synonyms, print_progress)
