"""Learned physics as a dynamics model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from scenelogic.errors import InputError
from scenelogic.formats.episodes import Episode, Frames
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.motion.physics import Bodies, Physics
from scenelogic.prediction.motion.sprites import Sprites
from scenelogic.prediction.motion.tracks import track_bodies
from scenelogic.prediction.predictor import (
    MAX_ERROR_RATIO,
    MAX_HELD_OUT_ERROR_RATE,
    MAX_TRAINING_ERROR_RATE,
    GoalTest,
    Model,
    Observation,
    Rule,
    SearchOutcome,
    TrainingReplay,
    WorldState,
    index_actions,
    make_comparison,
)
from scenelogic.prediction.scoring import PredictionErrors, compute_mse
from scenelogic.prediction.sprite_names import classify_mask, name_color, number_duplicates
from scenelogic.rendering.report import Section, render_report
from scenelogic.scene import Attribute, Box, Frame, Scene, SceneObject, Vocabulary
from scenelogic.scene.tabletop import SPATIAL_RELATIONS

_SIDES = "top", "left", "bottom", "right"
# Displacements within this many pixels of each other are one velocity, measured with noise.
_VELOCITY_NOISE = 0.4


@dataclass(frozen=True, eq=False)
class MotionState(WorldState):
    """`bodies` has one scene, without empty slots."""

    model: MotionModel
    bodies: Bodies

    def after(self, *actions: int) -> MotionState:
        return replace(self, bodies=[self.bodies, *self._roll_out(actions)][-1])

    def render_rollout(self, actions: Sequence[int]) -> Frames:
        frames = [replace(self, bodies=bodies).picture for bodies in self._roll_out(actions)]
        return np.array(frames, np.uint8).reshape(-1, *self.model.frame_shape, 3)

    @cached_property
    def picture(self) -> ImageArray:
        return self.model.sprites.draw_objects(self.bodies.positions[0], self.bodies.kinds[0])

    @cached_property
    def scene(self) -> Scene:
        labels, radii, objects = self.model.labels, self.model.sprites.radii.tolist(), []
        for index, ((y, x), kind) in enumerate(
            zip((self.bodies.positions[0] + 0.5).tolist(), self.bodies.kinds[0], strict=True)
        ):
            (color, shape), radius = labels[kind], radii[kind]
            box = Box(x - radius, y - radius, x + radius, y + radius)
            objects.append(SceneObject(index, {"color": {color: 1.0}, "shape": {shape: 1.0}}, box))
        colors, shapes = (dict.fromkeys(values, ()) for values in zip(*labels, strict=True))
        attributes = Attribute("color", colors, ("colour",)), Attribute("shape", shapes, noun=True)
        vocabulary = Vocabulary(
            attributes, tuple(relation for relation in SPATIAL_RELATIONS if relation.axis != "behind")
        )
        frame = Frame("pixels", margin=min(radii) / 2)
        return Scene(tuple(objects), vocabulary, frame, self.model.frame_shape[::-1], source="a dynamics model")

    def _roll_out(self, actions: Sequence[int]) -> Iterator[Bodies]:
        bodies, model = self.bodies, self.model
        for action in index_actions(model.actions, actions):
            bodies = model.physics.step_bodies(bodies, action[None], model.sprites.radii)
            yield bodies


@dataclass(frozen=True, eq=False)
class MotionModel(Model):
    """Forces, walls and collisions, which make the predictions. `rules` states them."""

    sprites: Sprites = field(repr=False)
    physics: Physics
    action_ids: tuple[int, ...]
    errors: PredictionErrors
    replay: TrainingReplay
    examples: tuple[Episode, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        steps, wrong_steps = self.replay
        agreement = round(1 - wrong_steps / max(steps, 1), 4)
        object.__setattr__(
            self, "rules", tuple(Rule(text, None, None, agreement, steps) for text in self._describe_physics())
        )

    @property
    def kind(self) -> str:
        return "motion"

    @property
    def actions(self) -> tuple[int, ...]:
        return self.action_ids

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.sprites.background.shape[0], self.sprites.background.shape[1]

    @property
    def history_length(self) -> int:
        return 1 if all(abs(drag - 1) < 0.05 for drag in self.physics.drags) else 2

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """The colour and the shape of each kind."""
        opacities = self.sprites.textures[..., 3]
        shapes = [classify_mask(opacity >= opacity.max() / 2) for opacity in opacities]
        return [(name_color(color[None]), shape) for color, shape in zip(self.sprites.colors, shapes, strict=True)]

    @property
    def reason(self) -> str | None:
        errors, (steps, wrong_steps) = self.errors, self.replay
        if not errors.still_mse:
            return "nothing moves in the held-out episodes, so the model could not be tested"
        is_inaccurate = errors.mse >= MAX_ERROR_RATIO * errors.still_mse
        if is_inaccurate and errors.autoencoder_mse > errors.mse / 2:
            return "the frames are not well explained as objects of fixed appearance on a still background"
        if (
            is_inaccurate
            or wrong_steps > MAX_TRAINING_ERROR_RATE * steps
            or errors.wrong_steps > MAX_HELD_OUT_ERROR_RATE * errors.steps
        ):
            return (
                f"objects are lost or misplaced in {wrong_steps:,} of {steps:,} training steps, and the held-out error "
                f"is {errors.mse / errors.still_mse:.0%} of standing still: the motion is random, or does not follow "
                "from forces, walls and collisions"
            )
        return None

    def observe(self, frames: Frames, actions: Sequence[int] = ()) -> Observation:
        self.check_frames(frames)
        *_, (path, kinds) = track_bodies(self.sprites, frames[-6:])
        moves = np.diff(path, axis=0)[::-1] if len(path) > 1 else np.zeros_like(path)
        if self.physics.attraction or any(self.physics.drags) or np.any(self.physics.pushes):
            moves = moves[:1]
        is_steady = np.logical_and.accumulate(np.abs(moves - moves[0]) < _VELOCITY_NOISE)
        state = MotionState(self, Bodies(path[-1:], np.mean(moves, axis=0, where=is_steady)[None], kinds[None]))
        contrast = min(compute_mse(frames[-1], self.sprites.background), 0.05)
        excess_error = compute_mse(frames[-1], state.picture) - 4 * self.errors.autoencoder_mse
        # Objects that overlap are drawn in the order of their kinds, which may be wrong.
        return Observation(state, excess_error / (contrast + 1e-6) - 0.05)

    def search(self, start: WorldState, goal: WorldState | GoalTest, max_states: int) -> SearchOutcome:
        raise InputError("this is a model of smooth motion, and planning needs a world on a grid")

    def __str__(self) -> str:
        notes = [f"Note: this model is poor: {self.reason}"] * bool(self.reason)
        return "\n".join(
            [self.headline, *notes, "", "Rules, in pixels and steps:", *(f"  {rule.text}" for rule in self.rules)]
        )

    def to_html(self) -> str:
        sections = [Section("Rules, in pixels and steps", rows=[("Rule",), *((rule.text,) for rule in self.rules)])]
        for episode in (episode for episode in self.examples if len(episode.obs) > 1):
            sections.append(make_comparison(self.observe(episode.obs[:2]).state, episode, 2))
        notes = [f"this model is poor: {self.reason}"] * bool(self.reason)
        return render_report("How the objects move", self.headline, notes, None, [], sections=sections)

    def _describe_physics(self) -> Iterator[str]:
        physics = self.physics
        yield "Objects keep their velocity, except as follows."
        names = number_duplicates([" ".join(label) for label in self.labels])
        for name, drag, pushes in zip(names, physics.drags, physics.pushes, strict=True):
            if abs(drag) >= 0.005:
                yield f"The {name} loses {drag:.0%} of its velocity in each step."
            causes = ["Every step"] if len(set(pushes)) == 1 else [f"Action {action}" for action in self.actions]
            for cause, (dy, dx) in zip(causes, pushes, strict=False):
                if max(abs(dy), abs(dx)) >= 0.02:
                    yield f"{cause} accelerates the {name} by {dx:.2f} to the right and {dy:.2f} down."
        if physics.attraction:
            distances = np.linspace(0, physics.force_range, len(physics.attraction))
            values = ", ".join(
                f"{force:.2f} at {distance:.0f}" for force, distance in zip(physics.attraction, distances, strict=True)
            )
            yield f"Objects accelerate towards each other, by distance: {values}."
        if walls := [
            f"{side} {wall + 0.5:.1f}" for side, wall in zip(_SIDES, physics.walls, strict=True) if wall is not None
        ]:
            sides, restitution = ", ".join(walls), physics.wall_restitution
            yield f"Objects bounce off walls ({sides}), with a restitution of {restitution:.2f}."
        if physics.contact:
            distance = f"{physics.contact:.2f} times the sum of their radii"
            yield f"Objects collide at {distance}, with a restitution of {physics.pair_restitution:.2f}."
