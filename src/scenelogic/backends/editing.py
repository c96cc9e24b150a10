"""The protocols of image generators and editors, which `repair` and `generate` use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from scenelogic.errors import CannotTellError, InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Scene, SceneObject

MAX_STEPS, MAX_SIDE = 1000, 4096

EditKind = Literal["add", "remove", "replace", "recolor", "move", "resize", "mirror", "restart", "other"]


@dataclass(frozen=True)
class Edit:
    """One change to an image. `instruction` describes it in English, which is all that a generative editor needs.

    If the planner knows them, `old` is the object to change, `new` is the expected object after the edit, and `scene`
    is the scene before the edit. For an addition, `old` is an object that could be copied.
    `is_retry` is true if the same edit was applied before and reverted. `attached` holds the objects that may move
    with `old`, such as a skier's skis. `paste_problem` says why cutting and pasting would look wrong, if it would.
    """

    kind: EditKind
    instruction: str
    old: SceneObject | None = field(default=None, repr=False)
    new: SceneObject | None = field(default=None, repr=False)
    scene: Scene | None = field(default=None, repr=False)
    is_retry: bool = False
    attached: tuple[SceneObject, ...] = field(default=(), repr=False)
    paste_problem: str | None = None


class CannotEditError(CannotTellError):
    """The editor does not support this edit. The message gives the reason, and `repair` skips the edit."""


class Generator(Protocol):
    def generate(self, prompt: str, seed: int = 0) -> ImageArray:
        """Return an image of `prompt`. It is deterministic in `seed`, unless a server accepts no seed.

        Raises:
            ModelError: The model or its server failed.
        """


class Editor(Protocol):
    def edit(self, picture: ImageArray, edit: Edit, seed: int = 0) -> ImageArray:
        """Return a copy of `picture`, of the same size, with `edit` applied.

        Raises:
            CannotEditError: The editor does not support `edit`.
            ModelError: The model or its server failed.
        """


@runtime_checkable
class BatchEditor(Protocol):
    def edit_batch(self, picture: ImageArray, edits: Sequence[Edit], seed: int = 0) -> ImageArray:
        """Like `Editor.edit`, but apply `edits` simultaneously, so that two objects can exchange positions."""


def validate_settings(steps: int | None, size: int | None, *guidances: float | None) -> None:
    if steps is not None and not 1 <= steps <= MAX_STEPS:
        raise InputError(f"the number of denoising steps must be from 1 to {MAX_STEPS:,}, not {steps}")
    if size is not None and not 8 <= size <= MAX_SIDE:
        raise InputError(f"the size must be from 8 to {MAX_SIDE:,} pixels, not {size}")
    for guidance in guidances:
        if guidance is not None and not 0 <= guidance < math.inf:
            raise InputError(f"the guidance must be a non-negative number, not {guidance}")
