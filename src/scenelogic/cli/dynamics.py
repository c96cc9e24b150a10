"""`dynamics record`, `learn`, `predict` and `plan`, and `eval dynamics`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import scenelogic
from scenelogic.cli.command import Device, Json, Options, Report, Seed, wrap_command
from scenelogic.cli.output import check_outputs, exit_with_result, print_progress
from scenelogic.errors import InputError, quote_text
from scenelogic.storage import FileKind

app = Typer(help="Learn the rules of a game, or how objects move, from frames and actions.", no_args_is_help=True)

Episodes = Annotated[Path, Argument(metavar="EPISODES.h5", help="C-SWM's or Minari's layout, or images.")]
ModelDirectory = Annotated[Path, Argument(metavar="MODEL/", help="A directory from `dynamics learn`.")]
EpisodesOut = Annotated[Path, Option("--output", "-o", metavar="OUT.h5", help="The episode file to write.")]
Size = Annotated[int, Option(help="The frames' width and height.")]
_MODEL_FILES = "dynamics.safetensors", "rules.txt"


@wrap_command(group=app)
def run_record(
    output: EpisodesOut,
    env: Annotated[
        str | None, Option(metavar="ID", help="An installed Gymnasium environment with discrete actions.")
    ] = None,
    env_option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An argument of --env. Repeat for more.")
    ] = None,
    rule: Annotated[str, Option(help="entity, sticky or team.")] = "entity",
    objects: Annotated[int, Option(help="3, on 4 x 4 cells, or 5, on 8 x 8.")] = 3,
    split: Annotated[str, Option(help="train or eval. They share no combination of objects.")] = "train",
    episodes: Annotated[int, Option(min=1, max=100_000)] = 300,
    steps: Annotated[int, Option(min=1, max=1000, help="Random actions in each episode.")] = 16,
    size: Size = 64,
    seed: Seed = 0,
) -> None:
    """Write random episodes of the block-pushing world, or of --env."""
    from scenelogic.formats.episodes import write_episodes
    from scenelogic.worlds.pushing import Pushing
    from scenelogic.worlds.recording import make_environment, record_episodes

    check_outputs([(output, FileKind.HDF5)], [])
    if env is None:
        if env_option:
            raise InputError("--env-option needs --env")
        write_episodes(Pushing(rule, objects, size).episodes(split, episodes, steps, seed), output)
    else:
        if (rule, objects, split, size) != ("entity", 3, "train", 64):
            raise InputError(
                "--rule, --objects, --split and --size are for block pushing; with --env, use --env-option and --seed"
            )
        environment = make_environment(env, dict(map(_parse_env_option, env_option or [])))
        write_episodes(record_episodes(environment, episodes, steps, seed), output, as_bytes=True)
    print(f"Wrote {episodes:,} episodes of {'up to ' * bool(env)}{steps} steps to {output}")


@wrap_command("device", group=app, labeller={"help": "Names the symbols: local, or a vision-language model's name."})
def run_learn(
    options: Options,
    episodes: Episodes,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL/", help="The directory for the model.")],
    model: Annotated[str, Option(help="auto, rules, motion, cosmos, or a baseline: nps (AlignedNPS) or gnn.")] = "auto",
    segmenter: Annotated[str, Option(help="still, or sam if the frames share no background.")] = "still",
    attribute: Annotated[
        list[str] | None, Option(metavar="NAME=A,B", help="Symbols for the labeller to supply. Repeat for more.")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn a model and its rules. Run it again to resume after an interruption."""
    check_outputs([(report, FileKind.REPORT)], [episodes, output, *_list_model_files(output)])
    attributes = dict(map(_parse_attribute, attribute or []))
    result = scenelogic.dynamics.learn(
        episodes,
        output,
        options,
        model=model,
        segmenter=segmenter,
        attributes=attributes,
        seed=seed,
        progress=print_progress,
    )
    exit_with_result(result, as_json, report, ok=result.status == "ok")


@wrap_command("device", group=app)
def run_predict(
    options: Options,
    model: ModelDirectory,
    episodes: Episodes,
    output: EpisodesOut,
    given: Annotated[int, Option(min=1, help="The number of first frames to read. Smooth motion needs 2.")] = 1,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Predict each episode's `next_obs` from its first frames and `action`."""
    check_outputs([(output, FileKind.HDF5), (report, FileKind.REPORT)], [episodes, model, *_list_model_files(model)])
    result = scenelogic.dynamics.predict(model, episodes, output, options, given=given)
    exit_with_result(result, as_json, report, ok=result.status == "ok")


@wrap_command("device", group=app)
def run_plan(
    options: Options,
    model: ModelDirectory,
    start: Annotated[Path, Argument(help="An image of the first frame.")],
    goal: Annotated[str, Argument(help="An image of the frame to reach, or an English statement.")],
    states: Annotated[int, Option(min=1, help="The maximum number of states to search.")] = 100_000,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find actions that lead to a goal, by search in the model."""
    check_outputs([(report, FileKind.REPORT)], [start, Path(goal), model, *_list_model_files(model)])
    result = scenelogic.dynamics.plan(model, start, goal, options, states=states)
    exit_with_result(result, as_json, report, ok=result.status == "ok")


@wrap_command()
def run_benchmark(
    data: Annotated[
        Path | None,
        Option(help="A directory of NAME_train.h5 and NAME_eval.h5 files; with --env, one file to learn from."),
    ] = None,
    setting: Annotated[
        list[str] | None, Option(metavar="RULE-N", help="Such as team-5. Repeat for more; the default is all six.")
    ] = None,
    env: Annotated[
        str | None, Option(metavar="ID", help="Plan and time rollouts in this Gymnasium environment instead.")
    ] = None,
    env_option: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="An argument of --env.")] = None,
    model: Annotated[
        list[str] | None,
        Option(help="A model of `learn`. Repeat to compare. The default is auto with --data, or else cosmos."),
    ] = None,
    episodes: Annotated[int, Option(min=2, help="Training episodes: of our world, or at most, from each file.")] = 1000,
    tests: Annotated[int, Option(min=1, max=2000, help="Test episodes, of 10 steps each.")] = 500,
    goals: Annotated[int, Option(min=0, help="Goal frames to plan to.")] = 50,
    size: Size = 224,
    seed: Seed = 0,
    device: Device = None,
) -> object:
    """Learn, then predict and plan on held-out combinations of objects."""
    from scenelogic.evaluation.games import DynamicsEvalConfig, evaluate_environment, evaluate_files

    trial = DynamicsEvalConfig(model or ["auto" if data or env else "cosmos"], seed, device, print_progress)
    if env:
        return evaluate_environment(env, dict(map(_parse_env_option, env_option or [])), data, trial, episodes, goals)
    if data:
        return evaluate_files(data, trial, episodes)
    from scenelogic.evaluation.dynamics import evaluate_world

    return evaluate_world(setting, trial, episodes=episodes, tests=tests, goals=goals, size=size)


def _list_model_files(directory: Path) -> list[Path]:
    return [directory / name for name in _MODEL_FILES]


def _parse_env_option(text: str) -> tuple[str, object]:
    """Return the name and the value in NAME=VALUE. A value that is not JSON, True or False is a string."""
    from scenelogic.formats.records import parse_json

    name, separator, value = text.partition("=")
    if not separator or not name.isidentifier():
        raise InputError(f"--env-option takes a name and a value, as in is_slippery=false, not {quote_text(text)}")
    try:
        return name, parse_json(value.lower() if value in ("True", "False") else value, name)
    except InputError:
        return name, value


def _parse_attribute(text: str) -> tuple[str, list[str]]:
    name, _, listing = text.lower().partition("=")
    values = list(dict.fromkeys(filter(None, map(str.strip, listing.split(",")))))
    if len(values) < 2:
        raise InputError(f"--attribute takes a name and its values, as in material=wood,metal, not {quote_text(text)}")
    return name.strip(), values
