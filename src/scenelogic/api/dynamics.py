"""Learns how a world changes from frames and actions, then predicts and plans."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from scenelogic.api import factories
from scenelogic.api.arguments import check_arguments
from scenelogic.api.options import Options
from scenelogic.errors import InputError, check_choice, translate_missing_extras, translate_os_errors
from scenelogic.formats.episodes import Episode, read_episodes, resolve_episode_file, write_episodes
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import ImageArray, ImageSource, read_picture
from scenelogic.prediction import predicting, storage
from scenelogic.prediction.cosmos.checkpoints import discard_checkpoints
from scenelogic.prediction.cosmos.cutouts import Cutouts, SamSegmenter, Segmenter
from scenelogic.prediction.motion.learning import learn_motion
from scenelogic.prediction.predictor import Model, Rule, WorldState
from scenelogic.prediction.results import Plan, Prediction
from scenelogic.prediction.rewriting.learning import GameLearner
from scenelogic.prediction.rewriting.predictor import RuleModel
from scenelogic.prediction.selection import select_model
from scenelogic.prediction.splitting import sort_episodes
from scenelogic.progress import Progress, ignore_progress
from scenelogic.scene import Attribute
from scenelogic.storage import check_not_input

if TYPE_CHECKING:
    from scenelogic.prediction.cosmos.config import ModelKind
    from scenelogic.prediction.environment import LearnedEnv

__all__ = [
    "Episode",
    "Model",
    "Plan",
    "Prediction",
    "Rule",
    "WorldState",
    "learn",
    "load",
    "make_env",
    "plan",
    "predict",
]

type EpisodeSource = StrPath | Sequence[Episode]

NETWORK_KINDS = ("cosmos", "nps", "gnn")
MODEL_KINDS = ("auto", "rules", "motion", *NETWORK_KINDS)

_MAX_STARTS = 200


@check_arguments
def learn(
    episodes: EpisodeSource,
    output: StrPath | None = None,
    options: Options | None = None,
    *,
    model: str = "auto",
    segmenter: str | Segmenter = "still",
    attributes: Mapping[str, Sequence[str]] | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Model:
    """Learn a dynamics model and its rules.

    Args:
        episodes: An HDF5 episode file, a Minari dataset, a directory of images, or a list of `Episode`s.
        output: The directory for the model. A network resumes after an interruption. A poor model never replaces
            an existing one.
        options: The device, and a labeller that names the colours and shapes that a network discovers.
        model: "rules", "motion", "cosmos", or a baseline network: "nps" or "gnn". "auto" takes the best of the first
            three on held-out episodes, or "cosmos" if there is a labeller, a `segmenter` or `attributes`.
        segmenter: "still" for a static background, "sam", or a function that segments a frame.
        attributes: The possible values of further attributes, by name. The labeller chooses among them.
        seed: The random seed.
        progress: Receives progress messages.

    Returns:
        The model. Its `status` is "poor" if it fails verification.

    Raises:
        InputError: An argument is invalid, `episodes` cannot be read, or `output` is unwritable.
        CannotTellError: The frames fit no model.
        ModelError: The labeller or SAM cannot be loaded or run.
    """
    options, attributes = options or Options(), dict(sorted((attributes or {}).items()))
    check_choice("model", model, MODEL_KINDS)
    needs_network = bool(
        attributes or segmenter != "still" or options.labeller not in (None, "none") or options.concepts
    )
    if needs_network and model in ("rules", "motion"):
        raise InputError(f"a labeller, a segmenter and attributes apply only to a network, not to the model {model!r}")
    kind = "cosmos" if model == "auto" and needs_network else model
    _check_attributes(attributes, options)
    directory = None if output is None else Path(output)
    if directory:
        storage.check_directory(directory)
    ordered = sort_episodes(_load_episodes(episodes))

    def learn_network() -> Model:
        from scenelogic.prediction.cosmos import learning

        device, labeller = factories.get_device(options.device), next(iter(factories.get_labellers(options)), None)
        dataset = learning.prepare_data(
            ordered, progress, _wrap_segmenter(segmenter, options, progress), labeller, attributes
        )
        network_kind = cast("ModelKind", "cosmos" if kind == "auto" else kind)
        with tempfile.TemporaryDirectory() as temporary:
            world = learning.train_model(dataset, network_kind, seed, device, directory or Path(temporary), progress)
        return learning.verify_model(world, dataset, seed)

    match kind:
        case "auto":
            result = select_model(ordered, learn_network, seed, progress)
        case "rules":
            result = GameLearner(ordered, seed, progress).fit_model()
        case "motion":
            result = learn_motion(ordered, progress)
        case _:
            result = learn_network()
    if directory:
        if result.status == "ok" or not (directory / storage.MODEL_FILENAME).exists():
            storage.save_model(result, directory)
        else:
            progress(f"the new model is poor, so the one in {directory} was kept")
        discard_checkpoints(directory)
    return result


@check_arguments
def load(folder: StrPath, options: Options | None = None, *, segmenter: Segmenter | None = None) -> Model:
    """Load a model that `learn` saved.

    Args:
        folder: The model's directory.
        options: The device to use.
        segmenter: The function that was passed to `learn`, if any.

    Returns:
        The model.

    Raises:
        InputError: `folder` holds no valid model, its `rules.txt` is malformed, or the model needs `segmenter`.
    """
    options = options or Options()
    with translate_os_errors("read", folder):
        model = storage.load_model(Path(folder), lambda: factories.get_device(options.device))
    if model.kind not in NETWORK_KINDS:
        return model
    from scenelogic.prediction.cosmos.predictor import NetworkModel

    assert isinstance(model, NetworkModel)
    kind = model.world.blueprint.segmenter
    if kind == "own" and segmenter is None:
        raise InputError(f"the model in {folder} needs the segmenter that it was learnt with: pass it to `load`")
    if kind != "still":
        model.world.cutouts = _wrap_segmenter(segmenter or kind, options, ignore_progress)
    return model


@check_arguments
def predict(
    model: Model | StrPath,
    episodes: EpisodeSource,
    output: StrPath | None = None,
    options: Options | None = None,
    *,
    given: int = 1,
) -> Prediction:
    """Predict each episode from its first frames and its actions.

    Args:
        model: A model, or its directory.
        episodes: As for `learn`. Later frames are used only to score the prediction.
        output: The HDF5 file for the predicted episodes.
        options: The device on which to load `model`.
        given: The number of frames to read from each episode. Smooth motion needs 2.

    Returns:
        The predicted episodes. Its `status` is "unsure" if the model is poor or cannot reconstruct a given frame.

    Raises:
        InputError: `model` or `episodes` is invalid, or `output` is unwritable or is an input.
        CannotTellError: The frames do not resemble the training frames.
    """
    if given < 1:
        raise InputError(f"`given` must be 1 or more, not {given}")
    inputs = [Path(source) for source in (episodes, model) if isinstance(source, str | os.PathLike)]
    if output:
        model_files = [path / name for path in inputs for name in storage.FILENAMES]
        check_not_input(Path(output), [*map(resolve_episode_file, inputs), *model_files])
    starts, ground_truth = _load_episodes(episodes, given), _load_episodes(episodes)
    result = predicting.predict_episodes(_get_model(model, options), starts, ground_truth, given)
    if output is not None:
        write_episodes(result.episodes, Path(output))
    return result


@check_arguments
def plan(
    model: Model | StrPath,
    start: ImageSource,
    goal: ImageSource,
    options: Options | None = None,
    *,
    states: int = 100_000,
) -> Plan:
    """Search the model for actions that lead from a frame to a goal.

    Args:
        model: A model, or its directory.
        start: The first frame: a path, a PIL image or an RGB array.
        goal: The frame to reach, or an English statement about the model's objects.
        options: The device on which to load `model`.
        states: The maximum number of states to search.

    Returns:
        The plan. Its `actions` is None if its `status` is "unreachable" or "gave_up".

    Raises:
        InputError: `model`, `start` or `goal` cannot be read, or `model` is one of smooth motion.
        CannotTellError: `start` or `goal` does not resemble the training frames.
    """
    first, last = read_picture(start), _read_goal(goal)
    return predicting.plan_actions(_get_model(model, options), first, last, states)


@check_arguments
def make_env(
    model: Model | StrPath,
    start: ImageSource | WorldState | None = None,
    goal: ImageSource | None = None,
    options: Options | None = None,
) -> LearnedEnv:
    """Return a Gymnasium environment that runs the model. Its action i is `model.actions[i]`.

    Args:
        model: A model, or its directory.
        start: The first frame or state. With rules, the default is the first frame of a random training episode.
        goal: A frame or an English statement. Reaching it ends the episode with a reward of 1.
        options: The device on which to load `model`.

    Returns:
        The environment, whose observations are RGB frames.

    Raises:
        InputError: `model`, `start` or `goal` cannot be read, or `start` is needed.
        ModelError: Gymnasium is not installed.
    """
    with translate_missing_extras():
        from scenelogic.prediction.environment import LearnedEnv

    loaded = _get_model(model, options)
    if start is not None:
        starts = [start if isinstance(start, WorldState) else loaded.see(start)]
    elif isinstance(loaded, RuleModel):
        starts = loaded.list_first_states(_MAX_STARTS)
    else:
        raise InputError("this model stores no episodes, so `start` is needed")
    target = None if goal is None else _read_goal(goal)
    return LearnedEnv(loaded, starts, target if target is None or isinstance(target, str) else loaded.see(target))


def _get_model(model: Model | StrPath, options: Options | None) -> Model:
    return model if isinstance(model, Model) else load(model, options)


def _read_goal(goal: ImageSource) -> ImageArray | str:
    """Return `goal` itself if it is a statement: text of several words that names no file and has no extension."""
    if isinstance(goal, str) and " " in goal.strip() and not re.search(r"\.\w+$", goal) and not Path(goal).exists():
        return goal
    return read_picture(goal)


def _check_attributes(attributes: Mapping[str, Sequence[str]], options: Options) -> None:
    for name, values in attributes.items():
        from scenelogic.prediction.cosmos.situations import RULE_ATTRIBUTES

        Attribute(name, dict.fromkeys(values, ()))
        if name in (*RULE_ATTRIBUTES, "integer"):
            raise InputError(f"an attribute cannot be named {name!r}, as the rules use that word")
        if not (options.labeller or options.concepts):
            raise InputError(f"the attribute {name!r} needs a labeller: name one with --labeller")


def _load_episodes(source: EpisodeSource, given: int | None = None) -> Sequence[Episode]:
    if isinstance(source, str | os.PathLike):
        return read_episodes(Path(source), given=given)
    # Check only the first item of a lazy sequence, since each access generates an episode.
    sample = source if isinstance(source, list | tuple) else source[:1] if isinstance(source, Sequence) else ()
    if not sample or not all(isinstance(item, Episode) for item in sample):
        raise InputError("episodes are an HDF5 file, a directory, or a list of `Episode.of(obs, action, next_obs)`")
    return source


def _wrap_segmenter(segmenter: str | Segmenter, options: Options, progress: Progress) -> Cutouts | None:
    if not isinstance(segmenter, str):
        return Cutouts(segmenter, progress)
    check_choice("segmenter", segmenter, ("still", "sam"))
    if segmenter == "still":
        return None
    from scenelogic.backends.sam import Sam

    return Cutouts(SamSegmenter(Sam(device=factories.get_device(options.device))), progress)
