"""A learned model as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.goals import parse_goal
from scenelogic.prediction.predictor import Model, WorldState


class LearnedEnv(gymnasium.Env[ImageArray, int]):
    """Observations are 8-bit RGB frames. Action i is `model.actions[i]`, and the attribute `state` is the WorldState.

    Each episode starts in one of `starts`. It ends with a reward of 1 at `goal`, which is a state or an English
    statement, and with 0 in a state that ended the training episodes.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, model: Model, starts: Sequence[WorldState], goal: WorldState | str | None = None) -> None:
        self.model, self.state, self.render_mode = model, starts[0], "rgb_array"
        self.observation_space = gymnasium.spaces.Box(0, 255, (*model.frame_shape, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(model.actions))  # type: ignore[assignment]
        self._starts = starts
        self._goal = parse_goal(goal, self.state.scene.vocabulary) if isinstance(goal, str) else goal

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ImageArray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._starts[int(self.np_random.integers(len(self._starts)))]
        return self.state.picture.copy(), {}

    def step(self, action: int) -> tuple[ImageArray, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(f"an action is a whole number from 0 to {len(self.model.actions) - 1}, not {action}")
        self.state = self.state.after(self.model.actions[action])
        if callable(self._goal):
            is_reached = bool(self._goal([self.state.scene])[0])
        else:
            is_reached = self._goal is not None and np.array_equal(self.state.picture, self._goal.picture)
        return self.state.picture.copy(), float(is_reached), is_reached or self.state.is_terminal, False, {}

    def render(self) -> Any:
        return self.state.picture.copy()
