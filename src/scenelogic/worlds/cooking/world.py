"""The base class of the cooking worlds: the Gymnasium interface, and the recording of demonstrations."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from PIL import Image

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.demo_writer import write_demonstration
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.symbols import Atom, list_terms_of_type
from scenelogic.scene import Box

type View = tuple[Image.Image, dict[str, Box]]

_BRIGHTNESS_NOISE, _PIXEL_NOISE = 0.06, 6


class World(gymnasium.Env[Observation, Skill], ABC):
    """Each step runs one skill to completion. A skill with wrong types or unmet conditions changes no atom.

    `reset` takes the options `test` (a larger task) and `number` (the variant), and returns the task in its info. With
    `reveal`, observations also hold the hidden atoms, so that a labeller can be scored.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012
    demonstration_count: ClassVar[int]
    types: ClassVar[Mapping[str, str]] = {}
    skills: ClassVar[Mapping[str, tuple[tuple[str, ...], int]]]
    """The types of each skill's objects, and how many continuous arguments it takes."""

    def __init__(self, *, drawn: bool = True, reveal: bool = False) -> None:
        self.drawn, self.reveal, self.render_mode = drawn, reveal, "rgb_array"
        self.objects: dict[str, str] = {}
        self.features: dict[str, dict[str, float]] = {}
        self.hidden: set[Atom] = set()
        self.goal: frozenset[Atom] = frozenset()
        self.action_space, self.observation_space = _SkillSpace(self), _ObservationSpace()

    @abstractmethod
    def _create_task(self, test: bool, number: int) -> None:
        """Add the objects and set the goal."""

    @abstractmethod
    def _apply_skill(self, skill: Skill) -> None: ...

    @abstractmethod
    def _get_visible_atoms(self) -> set[Atom]: ...

    @abstractmethod
    def _draw_views(self) -> list[View]: ...

    @abstractmethod
    def generate_solution(self) -> Iterator[Skill]:
        """Yield skills that solve the task. Each must be executed before the next is requested."""

    def solved(self) -> bool:
        return self.goal <= self._get_visible_atoms()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        test, number = (options or {}).get("test", False), (options or {}).get("number", 0)
        self.objects, self.features, self.hidden = {}, {}, set()
        # Appearance has its own generator, so that a task is the same whether or not it is drawn.
        self.appearance_rng = np.random.default_rng(self.np_random.integers(2**63))
        self.color_offsets: dict[str, np.ndarray[Any, Any]] = {}
        self._create_task(test, number)
        start = self._make_observation()
        name = f"{'task' if test else 'demo'}_{number}"
        return start, {"task": Demonstration(name, self.objects, (start,), (), self.goal, self.types)}

    def step(self, action: Skill) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if action in self.action_space:
            self._apply_skill(action)
        solved = self.solved()
        return self._make_observation(), float(solved), solved, False, {}

    def render(self) -> Any:
        return np.array(self._draw_views()[0][0])

    def _add_object(self, name: str, type_name: str, **features: float) -> None:
        self.objects[name] = type_name
        self.features[name] = {feature: float(value) for feature, value in features.items()}

    def _jitter_color(self, name: str, color: tuple[int, int, int]) -> tuple[int, ...]:
        """Return `color` plus a random offset that is fixed for `name`, so that no two objects match exactly."""
        if name not in self.color_offsets:
            self.color_offsets[name] = self.appearance_rng.integers(-10, 11, 3)
        return tuple(np.clip(self.color_offsets[name] + color, 0, 255).tolist())

    def _make_observation(self) -> Observation:
        views = self._draw_views() if self.drawn else []
        return Observation(
            tuple(self._add_noise(image) for image, _ in views),
            {name: dict(features) for name, features in self.features.items()},
            {name: tuple(boxes.get(name) for _, boxes in views) for name in self.objects},
            frozenset(self._get_visible_atoms() | (self.hidden if self.reveal else set())),
        )

    def _add_noise(self, image: Image.Image) -> ImageArray:
        """Add brightness and sensor noise, so that no two frames are identical."""
        gain = np.float32(1 + self.appearance_rng.uniform(-_BRIGHTNESS_NOISE, _BRIGHTNESS_NOISE))
        scaled = np.asarray(image, np.float32) * gain
        noise = self.appearance_rng.integers(-_PIXEL_NOISE, _PIXEL_NOISE + 1, scaled.shape, np.int8)
        return np.asarray((scaled + noise).clip(0, 255), np.uint8)

    def start(self, seed: int, number: int, test: bool = True) -> Demonstration:
        """Reset to task `number` of `seed`, and return it."""
        task_seed = int(np.random.SeedSequence([seed, number, test]).generate_state(1)[0])
        task: Demonstration = self.reset(seed=task_seed, options={"test": test, "number": number})[1]["task"]
        return task

    def demonstrate(self, seed: int, number: int, test: bool = False) -> Demonstration:
        task = self.start(seed, number, test)
        steps = [(skill, self.step(skill)[0]) for skill in self.generate_solution()]
        states = (*task.states, *(state for _, state in steps))
        return replace(task, states=states, skills=tuple(skill for skill, _ in steps))

    def demonstrations(self, seed: int) -> list[Demonstration]:
        return [self.demonstrate(seed, number) for number in range(self.demonstration_count)]

    def write(self, directory: Path, seed: int) -> None:
        """Write the demonstrations and one larger task to `directory`, in the layout of user data."""
        with translate_os_errors("write", directory):
            if directory.exists() and any(directory.iterdir()):
                raise InputError(f"{directory} is not empty: choose a new directory")
        skills = {name: types for name, (types, _) in self.skills.items()}
        for demonstration in self.demonstrations(seed):
            write_demonstration(demonstration, directory / "demos" / demonstration.name, skills)
        write_demonstration(self.start(seed, 0), directory / "task")


class _SkillSpace(gymnasium.Space[Skill]):
    def __init__(self, world: World) -> None:
        super().__init__()
        self.world = world

    def _get_objects_of_type(self, type_name: str) -> list[str]:
        return list_terms_of_type(type_name, self.world.objects, self.world.types)

    def contains(self, x: Any) -> bool:
        if not isinstance(x, Skill) or x.name not in self.world.skills:
            return False
        types, count = self.world.skills[x.name]
        has_arity = (len(x.arguments), len(x.values)) == (len(types), count)
        allowed = map(self._get_objects_of_type, types)
        return has_arity and all(name in names for name, names in zip(x.arguments, allowed, strict=True))

    def sample(self, mask: Any = None, probability: Any = None) -> Skill:
        usable = [name for name, (types, _) in self.world.skills.items() if all(map(self._get_objects_of_type, types))]
        name = str(self.np_random.choice(usable))
        types, count = self.world.skills[name]
        arguments = tuple(str(self.np_random.choice(self._get_objects_of_type(type_name))) for type_name in types)
        return Skill(name, arguments, tuple(self.np_random.uniform(-1, 1, count).tolist()))


class _ObservationSpace(gymnasium.Space[Observation]):
    def contains(self, x: Any) -> bool:
        return isinstance(x, Observation)
