"""A trained network as a dynamics model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.nn.utils.rnn import pad_sequence

from scenelogic.formats.episodes import Episode, Frames
from scenelogic.prediction.cosmos.model import NetworkState, WorldModel
from scenelogic.prediction.cosmos.objects import Objects
from scenelogic.prediction.cosmos.search import search_actions
from scenelogic.prediction.cosmos.situations import Situations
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
    make_comparison,
)
from scenelogic.prediction.scoring import PredictionErrors, compute_mse
from scenelogic.rendering.report import Section, render_report
from scenelogic.scene import Scene

_MIN_AGREEMENT = 0.95
_MAX_LOST_RATE = 0.001


@dataclass(frozen=True, eq=False)
class NetworkModel(Model):
    """A network, which makes the predictions, and rules that describe it.

    `agreement` is the fraction of steps in which the rules move exactly the objects that the network moves.
    `lost_steps` counts the training steps in which objects appear, vanish or change, which the model cannot represent.
    """

    world: WorldModel = field(repr=False)
    rules: tuple[Rule, ...]
    agreement: float
    errors: PredictionErrors
    lost_steps: int = 0
    replay: TrainingReplay = field(default_factory=TrainingReplay)
    examples: tuple[Episode, ...] = field(default=(), repr=False)

    @property
    def actions(self) -> tuple[int, ...]:
        return self.world.blueprint.actions

    @property
    def kind(self) -> str:
        return self.world.blueprint.kind

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.world.blueprint.frame

    @property
    def reason(self) -> str | None:
        errors, (training_steps, mispredicted_steps) = self.errors, self.replay
        if not errors.still_mse:
            return "nothing moves in the held-out episodes, so the model could not be tested"
        if self.lost_steps > _MAX_LOST_RATE * training_steps:
            return f"objects appear, vanish or change in {self.lost_steps:,} training steps, which it cannot predict"
        is_inaccurate = errors.mse >= MAX_ERROR_RATIO * errors.still_mse
        if is_inaccurate and errors.autoencoder_mse > errors.mse / 2:
            return "the frames are not well explained as objects of fixed looks on a still background"
        if mispredicted_steps > MAX_TRAINING_ERROR_RATE * training_steps:
            return f"it predicts {mispredicted_steps:,} of its {training_steps:,} training steps wrongly"
        if is_inaccurate or errors.wrong_steps > MAX_HELD_OUT_ERROR_RATE * errors.steps:
            return f"it predicts {errors.wrong_steps:,} of {errors.steps:,} held-out steps wrongly"
        return None

    def observe(self, frames: Frames, actions: Sequence[int] = ()) -> Observation:
        self.check_frames(frames)
        state = self.world.see(frames[-1])
        background = self.world.stage.empty.frame if state.background is None else state.background
        # The contrast is capped, or an entirely new background would pass as well-reconstructed objects.
        contrast = min(compute_mse(frames[-1], background), 0.05)
        excess_error = compute_mse(frames[-1], state.picture) - 4 * self.errors.autoencoder_mse
        return Observation(state, excess_error / (contrast + 1e-6))

    def render_rollouts(
        self, starts: Sequence[WorldState], actions: Sequence[Sequence[int]]
    ) -> Callable[[int], Frames]:
        states, world = [state for state in starts if isinstance(state, NetworkState)], self.world
        objects = Objects.from_scenes([state.objects for state in states])
        paths = world.roll_out(objects, pad_sequence([world.indices(ids) for ids in actions], batch_first=True))

        def render_episode(index: int) -> Frames:
            steps = len(actions[index])
            return world.draw(objects[[index] * steps].at(paths[index, :steps]), states[index].background)

        return render_episode

    def search(self, start: WorldState, goal: WorldState | GoalTest, max_states: int) -> SearchOutcome:
        assert isinstance(start, NetworkState)
        return search_actions(start, goal, max_states)

    def situation(self, state: WorldState, action: int) -> Scene:
        """Return the scene that the rules' programs run on, for taking `action` in the state `state`."""
        assert isinstance(state, NetworkState)
        return Situations(self.world, state.objects, self.world.indices([action])).to_scenes([0])[0]

    def to_json(self) -> dict[str, Any]:
        config = self.world.blueprint
        return super().to_json() | {
            "agreement": self.agreement,
            "lost_steps": self.lost_steps,
            "grid": list(config.grid),
            "symbols": {symbol.name: list(symbol.values) for symbol in config.symbols},
        }

    @property
    def _notes(self) -> list[str]:
        lost = f"{self.lost_steps:,} steps were left out of training, as their objects could not be tracked"
        partial = "the rules describe only a part of what the network does"
        poor = [f"this model is poor: {self.reason}"] * bool(self.reason)
        return poor + [lost] * bool(self.lost_steps) + [partial] * (self.agreement < _MIN_AGREEMENT)

    @property
    def _rules_title(self) -> str:
        return f"Rules, which together agree with the network on {self.agreement:.1%} of steps"

    def __str__(self) -> str:
        config = self.world.blueprint
        lines = [self.headline, *(f"Note: {note}" for note in self._notes), ""]
        lines += ["places: {} x {}".format(*config.grid)]
        lines += [f"{symbol.name}: {', '.join(symbol.values)}" for symbol in config.symbols]
        lines += ["", f"{self._rules_title}:", *(f"{rule.agreement:7.1%}  {rule.text}" for rule in self.rules)]
        return "\n".join(lines)

    def to_html(self) -> str:
        rows = [("Agrees", "Rule"), *((f"{rule.agreement:.1%}", rule.text) for rule in self.rules)]
        programs = "\n\n".join(
            f"# {rule.text}\n{rule.objects}" + f"\nwhen {rule.when}" * bool(rule.when)
            for rule in self.rules
            if rule.objects
        )
        examples = [make_comparison(self.world.see(episode.obs[0]), episode) for episode in self.examples]
        sections = [Section(self._rules_title, rows=rows), *examples, Section("The rules as programs", code=programs)]
        return render_report("How the objects move", self.headline, self._notes, None, [], sections=sections)
