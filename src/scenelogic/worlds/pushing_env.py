"""The block-pushing world as a Gymnasium environment. Importing this registers `scenelogic/BlockPushing-v0`."""

from typing import Any

import gymnasium
import numpy as np

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.worlds.pushing import Pushing


class BlockPushing(gymnasium.Env[ImageArray, int]):
    """Observations are 8-bit RGB frames. There is no reward or termination. `info` holds the blocks and cells."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        rule: str = "entity",
        objects: int = 5,
        size: int = 224,
        split: str = "train",
        render_mode: str | None = None,
    ) -> None:
        self.world, self.split, self.render_mode = Pushing(rule, objects, size), split, render_mode
        self.observation_space = gymnasium.spaces.Box(0, 255, (size, size, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(self.world.actions)  # type: ignore[assignment]
        self._blocks, self._cells = self.world.start(split, self.np_random)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ImageArray, dict[str, Any]]:
        super().reset(seed=seed)
        self._blocks, self._cells = self.world.start(self.split, self.np_random)
        return self._draw_frame(), self._get_info()

    def step(self, action: int) -> tuple[ImageArray, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(f"an action is a whole number from 0 to {self.world.actions - 1}, not {action}")
        self._cells = self.world.step(self._blocks, self._cells, int(action))
        return self._draw_frame(), 0.0, False, False, self._get_info()

    def render(self) -> Any:
        return self._draw_frame() if self.render_mode else None

    def _draw_frame(self) -> ImageArray:
        return self.world.draw(self._blocks, self._cells)

    def _get_info(self) -> dict[str, Any]:
        return {"blocks": np.array(self._blocks), "cells": np.array(self._cells)}


gymnasium.register("scenelogic/BlockPushing-v0", f"{__name__}:BlockPushing")
