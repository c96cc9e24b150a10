"""The contract that every kind of dynamics model implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import InputError
from scenelogic.formats.episodes import Episode, Frames, format_size
from scenelogic.formats.pictures import ImageArray, ImageSource, encode_image, read_picture
from scenelogic.prediction.scoring import PredictionErrors, tile_frames
from scenelogic.rendering.report import Panel, Section
from scenelogic.scene import Scene
from scenelogic.scene.result import Result, Status

type GoalTest = Callable[[Sequence[Scene]], NDArray[np.bool_]]

# The maximum pixel error, as a fraction of that of predicting that nothing moves.
MAX_ERROR_RATIO = 0.25
# The fractions of steps that may be wrong. Occlusion makes a few frames unparsable in any world.
MAX_TRAINING_ERROR_RATE, MAX_HELD_OUT_ERROR_RATE = 0.01, 0.03
# Reconstruction errors, as fractions of the contrast between a frame and its background.
UNSURE_MISMATCH, MAX_MISMATCH = 0.01, 0.15

_REPORT_STEPS = 10


@dataclass(frozen=True)
class Rule:
    """A sentence about the world. `agreement` is the fraction of its `cases` in which it holds.

    Only the rules of a network have programs, `objects` and `when`, which run on the scenes of its `situation`. Such a
    rule with `actions` states which object they push, and any other which objects move one step along the heading.
    """

    text: str
    objects: str | None
    when: str | None
    agreement: float
    cases: int
    actions: tuple[int, ...] = ()


class TrainingReplay(NamedTuple):
    """The number of training steps, and of those that the model predicts wrongly."""

    steps: int = 0
    mispredicted_steps: int = 0


class SearchOutcome(NamedTuple):
    """The status "unreachable" means that all reachable `states` were visited, unless `cause` says otherwise."""

    status: Status
    actions: tuple[int, ...]
    states: int
    cause: str | None = None


class WorldState(ABC):
    """One state of a learned world. Its objects keep their ids from step to step."""

    @abstractmethod
    def after(self, *actions: int) -> WorldState:
        """Return the state that `actions` lead to."""

    @abstractmethod
    def render_rollout(self, actions: Sequence[int]) -> Frames:
        """Return the frame after each of `actions`."""

    @property
    @abstractmethod
    def picture(self) -> ImageArray:
        """The state as a frame."""

    @property
    @abstractmethod
    def scene(self) -> Scene:
        """The state as a Scene, for `ask` and `check`."""

    @property
    def is_terminal(self) -> bool:
        """Whether the training episodes end in such states."""
        return False

    def _repr_png_(self) -> bytes:
        return encode_image(self.picture, "PNG")


class Observation(NamedTuple):
    """The state in a frame, and the part of the frame that the model cannot draw, from 0 to about 1."""

    state: WorldState
    mismatch: float


class Model(Result):
    """A learned world model and its `rules`. `errors` are measured on held-out episodes."""

    rules: tuple[Rule, ...]
    errors: PredictionErrors
    replay: TrainingReplay

    @property
    @abstractmethod
    def kind(self) -> str:
        """The value of `learn`'s `model` that gives this kind of model."""

    @property
    @abstractmethod
    def actions(self) -> tuple[int, ...]:
        """The action ids in the training episodes, in order."""

    @property
    @abstractmethod
    def frame_shape(self) -> tuple[int, int]:
        """The height and width of the frames."""

    @property
    @abstractmethod
    def reason(self) -> str | None:
        """Why the model is poor, or None."""

    @abstractmethod
    def observe(self, frames: Frames, actions: Sequence[int] = ()) -> Observation:
        """Return the state in the last of `frames`, which `actions` separate."""

    @abstractmethod
    def search(self, start: WorldState, goal: WorldState | GoalTest, max_states: int) -> SearchOutcome:
        """Return actions that lead from `start` to a state that looks like `goal`, or whose scene passes it."""

    @property
    def history_length(self) -> int:
        """The number of frames that determine a state."""
        return 1

    @property
    def status(self) -> Status:
        return "poor" if self.reason else "ok"

    def see(self, frame: ImageSource) -> WorldState:
        """Return the state in `frame`. It has a `picture` and a `scene`, and `after(action)` gives the next state."""
        return self.observe_image(read_picture(frame)).state

    def observe_image(self, image: ImageArray) -> Observation:
        """Like `observe` for one frame, which may be a scaled copy such as a screenshot."""
        (height, width), (image_height, image_width) = self.frame_shape, image.shape[:2]
        if image_height != height and abs(image_width * height / image_height - width) <= 1:
            resized = np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
            if (observation := self.observe(resized[None])).mismatch <= MAX_MISMATCH:
                return observation
        return self.observe(image[None])

    def render_rollouts(
        self, starts: Sequence[WorldState], actions: Sequence[Sequence[int]]
    ) -> Callable[[int], Frames]:
        """Return a function from an index to the frames after each of `actions[index]`, from `starts[index]`."""
        return lambda index: starts[index].render_rollout(actions[index])

    def relax(self) -> tuple[Model, str] | None:
        """Return a model that allows what the training episodes never tested, with its assumption, or None."""
        return None

    def check_frames(self, frames: Frames) -> None:
        """Raise InputError if `frames` differ in size from the training frames."""
        if frames.shape[1:3] != self.frame_shape:
            expected = "{1} x {0}".format(*self.frame_shape)
            raise InputError(f"the frames are {format_size(frames)}, but the model learned from frames of {expected}")

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "reason": self.reason,
            "model": self.kind,
            "rules": [asdict(rule) for rule in self.rules],
            "agreement": 1 - self.replay.mispredicted_steps / max(self.replay.steps, 1),
            "held_out": asdict(self.errors),
            "lost_steps": 0,
            "training": self.replay._asdict(),
        }

    @property
    def headline(self) -> str:
        errors = self.errors
        figures = f"{errors.mse:.2g} (nothing moves: {errors.still_mse:.2g})"
        return f"Next-frame error on {errors.steps:,} held-out steps: {figures}"


def index_actions(known: Sequence[int], actions: Any) -> NDArray[np.intp]:
    """Return the index in `known` of each id in `actions`. Raise InputError if one is not there."""
    ids = np.asarray(actions)
    indices = np.searchsorted(known, ids).clip(max=len(known) - 1)
    if (unseen := ids[np.take(known, indices) != ids]).size:
        raise InputError(
            f"action {unseen.min()} is not one of the {len(known)} that the model learned from "
            f"(they lie from {known[0]} to {known[-1]})"
        )
    return indices


def make_comparison(start: WorldState, episode: Episode, given_count: int = 1) -> Section:
    """Return a report section that predicts `episode` from `start`, the state in the last of its given frames."""
    first, shown = given_count - 1, slice(given_count - 1, given_count - 1 + _REPORT_STEPS)
    predicted = np.concatenate([start.picture[None], start.render_rollout(episode.action[shown].tolist())])
    rows, caption = [predicted], "Predicted"
    if episode.next_obs is not None:
        true = np.concatenate([episode.obs[first : first + 1], episode.next_obs[shown]])
        rows = [true, predicted, np.maximum(true, predicted) - np.minimum(true, predicted)]
        caption = "True, predicted, and the difference"
    actions = f"actions {', '.join(map(str, episode.action[shown]))}"
    return Section(f"Episode {episode.name}", panels=[Panel(actions, caption, tile_frames(*rows))])
