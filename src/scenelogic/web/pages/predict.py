"""The Predict page: learns a world's rules from episodes, and simulates, predicts and plans with them."""

import re
import shutil
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import scenelogic
from scenelogic.errors import InputError, ProgramError, quote_text
from scenelogic.formats.episodes import read_episodes, write_episodes
from scenelogic.formats.files import read_text
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.storage import write_file
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import (
    Action,
    ChoiceField,
    CodeField,
    DirectoryField,
    Example,
    ImageField,
    NumberField,
    Page,
    Section,
    TextField,
)
from scenelogic.web.pages.common import find_file, list_files
from scenelogic.web.views import AppendButton, Figure, Gallery, Listing, Toolbar, View, get_severity
from scenelogic.worlds.pushing import COLORS, SHAPES, Blocks, Cells, Pushing

if TYPE_CHECKING:
    from scenelogic.api.dynamics import Model

_OBJECT_COUNT, _FRAME_SIDE, _EPISODE_COUNT, _STEP_COUNT = 3, 64, 300, 16
_PREVIEW_SIDE = 384
_MAX_ACTION_BUTTONS = 40
_RULES_FILE, _MAX_RULES_BYTES = "rules.txt", 2**21
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
_ARROWS = "↑→↓←"
_RULES = {
    "entity": "entity: a block moves alone",
    "sticky": "sticky: with its neighbours of one colour",
    "team": "team: with all blocks of its colour",
}


def record_world(context: JobContext, rule: str) -> View:
    context.report_progress("Recording episodes")
    episodes = Pushing(rule, _OBJECT_COUNT, _FRAME_SIDE).episodes("train", _EPISODE_COUNT, _STEP_COUNT, 0)
    write_episodes(episodes, path := context.get_path(f"{rule}-episodes.h5"))
    return View(f"Recorded {_EPISODE_COUNT} episodes with the {rule} rule.", updates={"episodes": path})


def learn_rules(context: JobContext, episodes: Path, rule: str | None = None) -> View:
    context.report_progress("Learning")
    episodes = _find_episodes(episodes, "Episodes")
    directory = context.get_path(f"{episodes.stem.removesuffix('-episodes')}-model")
    # The network suits block pushing, so the other kinds are not tried on it.
    options, kind = replace(context.options, concepts=None), "cosmos" if rule else "auto"
    model = scenelogic.dynamics.learn(episodes, directory, options, model=kind, progress=context.report_progress)
    report = context.add_report(directory.name, model.to_html())._replace(title="Evidence")
    rules = Listing("Rules", "\n\n".join(rule.text for rule in model.rules))
    notes = [model.reason] if model.reason else []
    return View(model.headline, get_severity(model.status), notes, [rules, report], {"model": directory})


def open_model(context: JobContext, model: Path) -> View:
    rules = _add_model_files(context, directory := _find_model(model))
    note = "Edit its rules, and click “Apply the rules”." if rules else "This kind of model has no editable rules."
    return View(
        f"Kind of model: {_load_model(directory, context.options).kind}", notes=[note], updates={"rules": rules}
    )


def apply_rules(context: JobContext, model: Path, rules: str) -> View:
    if not (_find_model(model) / _RULES_FILE).is_file():
        raise InputError("this kind of model has no editable rules")
    directory = shutil.copytree(_find_model(model), context.get_path(model.name), ignore=shutil.ignore_patterns(".*"))
    write_file(directory / _RULES_FILE, rules.encode(), disposable=True)
    try:
        loaded = _load_model(directory, context.options)
    except InputError as error:
        if not (match := re.search(rf"{_RULES_FILE}: (line (\d+): .*)", str(error))):
            raise
        *before, line = rules.splitlines(keepends=True)[: int(match[2])]
        raise ProgramError(match[1], (start := sum(map(len, before)), start + len(line.rstrip()))) from None
    _add_model_files(context, directory)
    notes = [loaded.reason] if loaded.reason else []
    return View(
        f"The model now has {len(loaded.rules)} rules.", get_severity(loaded.status), notes, (), {"model": directory}
    )


def simulate_actions(
    context: JobContext,
    model: Path,
    rule: str | None = None,
    episodes: Path | None = None,
    start: Path | None = None,
    actions: str = "",
) -> View:
    """Show the model's frame after `actions`: from `start`, or else beside the simulated world or from an episode."""
    loaded, indices, notes = _load_model(model, context.options), _parse_actions(actions), list[str]()
    if start or not rule:
        if start:
            state = loaded.see(start)
            notes += ["One frame shows no velocities, so the objects start at rest."] * (loaded.history_length > 1)
        elif episodes:
            episode = read_episodes(_find_episodes(episodes, "Episodes"), given=loaded.history_length)[0]
            state = loaded.observe(episode.obs, episode.action[: len(episode.obs) - 1].tolist()).state
        else:
            return View("Upload a “Start frame” to try the model.")
        frames = {"The model": state.after(*indices).picture}
        buttons = [AppendButton(str(index), "actions", str(index)) for index in loaded.actions[:_MAX_ACTION_BUTTONS]]
        headline, toolbars = f"Step {len(indices)}", [Toolbar(buttons, "Take an action")]
    else:
        frames, toolbars = _simulate_world(loaded, rule, indices)
        error = np.abs(np.subtract(*frames.values(), dtype=float)).mean()
        headline = f"Step {len(indices)}: mean error {error:.1f} of 255"
    gallery = Gallery([Figure(_publish_frame(context, frame), caption) for caption, frame in frames.items()])
    return View(headline, notes=notes, blocks=[*toolbars, gallery])


def predict_episodes(context: JobContext, model: Path, test_episodes: Path, given: int | None = None) -> View:
    context.report_progress("Predicting")
    test_episodes = _find_episodes(test_episodes, "Test episodes")
    output = context.get_path(f"{test_episodes.stem}-predicted.h5")
    loaded = _load_model(model, context.options)
    given = given or loaded.history_length
    result = scenelogic.dynamics.predict(loaded, test_episodes, output, context.options, given=given)
    context.add_download("Predicted episodes", output.name, output)
    context.add_json(output.stem, result.to_json())
    return View(str(result), get_severity(result.status), blocks=[context.add_report(output.stem, result.to_html())])


def plan_actions(
    context: JobContext,
    model: Path,
    rule: str | None = None,
    episodes: Path | None = None,
    start: Path | None = None,
    goal_frame: Path | None = None,
    goal: str = "",
) -> View:
    if bool(goal) == bool(goal_frame):
        raise InputError("fill in either “Goal” or “Goal frame”")
    if (first_frame := _get_first_frame(rule, episodes, start)) is None:
        raise InputError("“Start frame” is empty: upload one")
    # The API reads a single word, or text that ends like a file name, as a path on the server.
    if not goal_frame and " " not in goal.strip():
        raise InputError("“Goal” must be a statement, such as: there is no red square")
    statement = goal.strip().rstrip(".") + "."
    context.report_progress("Planning")
    result = scenelogic.dynamics.plan(_load_model(model, context.options), first_frame, goal_frame or statement)
    context.add_json(stem := f"{make_stem(goal_frame.stem if goal_frame else goal)}-plan", result.to_json())
    return View(str(result), get_severity(result.status), blocks=[context.add_report(stem, result.to_html())])


def _find_episodes(upload: Path, label: str) -> Path:
    """Return the HDF5 file in the upload of the field `label`, or else `upload`, which then holds images."""
    return find_file(upload, label, _HDF5_SUFFIXES) if list_files(upload, _HDF5_SUFFIXES) else upload


def _find_model(directory: Path) -> Path:
    return find_file(directory, "Model", [".safetensors"]).parent


def _add_model_files(context: JobContext, directory: Path) -> str:
    """Offer the model in `directory` for download, and return the text of its editable rules, if it has any."""
    context.add_download("Model", f"{directory.name}.zip", directory)
    if not (path := directory / _RULES_FILE).is_file():
        return ""
    context.add_download("Rules", _RULES_FILE, path)
    return read_text(path, _MAX_RULES_BYTES)


def _start_world(rule: str) -> tuple[Pushing, Blocks, Cells]:
    world = Pushing(rule, _OBJECT_COUNT, _FRAME_SIDE)
    return world, *world.start("eval", np.random.default_rng(0))


def _get_first_frame(rule: str | None, episodes: Path | None, start: Path | None) -> ImageArray | None:
    if start:
        return read_picture(start)
    if rule:
        world, blocks, cells = _start_world(rule)
        return world.draw(blocks, cells)
    return read_episodes(_find_episodes(episodes, "Episodes"), given=1)[0].obs[0] if episodes else None


# An upload never changes, so its path is a valid key.
@lru_cache(maxsize=4)
def _load_model(directory: Path, options: scenelogic.Options) -> Model:
    return scenelogic.dynamics.load(_find_model(directory), options)


def _parse_actions(text: str) -> list[int]:
    if not re.fullmatch(r"[\s,]*(?:[0-9]{1,9}(?:[\s,]+|$))*", text):
        raise InputError(f"“Actions” must be integers, such as 1 1 4, not {quote_text(text)}")
    return [int(word) for word in re.findall("[0-9]+", text)]


def _simulate_world(model: Model, rule: str, actions: list[int]) -> tuple[dict[str, ImageArray], list[Toolbar]]:
    """Return the true and the predicted frame after `actions`, and a row of arrows for each block."""
    world, blocks, cells = _start_world(rule)
    predicted = model.see(world.draw(blocks, cells)).after(*actions).picture
    for action in actions:
        cells = world.step(blocks, cells, action)
    toolbars = [
        Toolbar(
            [
                AppendButton(arrow, "actions", str(len(_ARROWS) * index + offset))
                for offset, arrow in enumerate(_ARROWS)
            ],
            f"{list(COLORS)[block.color]} {SHAPES[block.shape]}",
        )
        for index, block in enumerate(blocks)
    ]
    return {"The world": world.draw(blocks, cells), "The model": predicted}, toolbars


def _publish_frame(context: JobContext, frame: ImageArray) -> str:
    scale = max(_PREVIEW_SIDE // max(frame.shape[:2]), 1)
    return context.publish_image(frame.repeat(scale, axis=0).repeat(scale, axis=1), "PNG")


PAGE = Page(
    "predict",
    "Predict",
    "Learn the rules of a world from frames and actions. Then try actions in the model, predict episodes, and plan.",
    [
        Section(
            "Record a simulated world",
            [
                ChoiceField(
                    "rule", "Pushing rule", choices={"": "None: my own files", **_RULES}, reset_names=("actions",)
                )
            ],
            [Action(record_world, next_name="learn_rules")],
        ),
        Section(
            "Learn the rules",
            [
                DirectoryField(
                    "episodes",
                    "Episodes",
                    help="An HDF5 file, or a directory for each episode with its images and actions.txt.",
                    is_derived=True,
                    reset_names=("rule", "actions"),
                )
            ],
            [Action(learn_rules, "Learn")],
        ),
        Section(
            "Your model",
            [
                DirectoryField("model", "Model", is_derived=True, reset_names=("rule", "actions", "rules")),
                CodeField("rules", "Rules", help="An edit takes effect when you apply it.", is_derived=True),
            ],
            [Action(open_model), Action(apply_rules, "Apply the rules")],
        ),
        Section(
            "Try the model",
            [
                ImageField("start", "Start frame", help="If empty, a frame of the world or of the episodes."),
                TextField("actions", "Actions", help="The model sees only the start frame and these."),
            ],
            [Action(simulate_actions)],
        ),
        Section(
            "Predict episodes",
            [
                DirectoryField("test_episodes", "Test episodes"),
                NumberField(
                    "given",
                    "Given frames",
                    minimum=1,
                    help="If empty, as many as the model needs.",
                    flag="--given",
                    is_advanced=True,
                ),
            ],
            [Action(predict_episodes, "Predict")],
        ),
        Section(
            "Plan from the start frame",
            [
                TextField("goal", "Goal", placeholder="there is no red square"),
                ImageField("goal_frame", "Goal frame", help="In place of a goal in English."),
            ],
            [Action(plan_actions, "Plan")],
        ),
    ],
    [Example(f"{rule} rule", {"rule": rule, "start": None, "actions": ""}, ["record_world"]) for rule in _RULES],
    {r"[;:] (?:try --segmenter sam|--states raises the limit)": "", r"pass --given 2": "set “Given frames” to 2"},
)
