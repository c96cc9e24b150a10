"""A learned game as a dynamics model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.episodes import Episode, Frames
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.predictor import (
    MAX_ERROR_RATIO,
    MAX_HELD_OUT_ERROR_RATE,
    MAX_TRAINING_ERROR_RATE,
    UNSURE_MISMATCH,
    GoalTest,
    Model,
    Observation,
    Rule,
    SearchOutcome,
    WorldState,
    index_actions,
    make_comparison,
)
from scenelogic.prediction.rewriting.game import Game, Recording
from scenelogic.prediction.rewriting.illustration import illustrate_legend, illustrate_rules
from scenelogic.prediction.rewriting.layers import EDGE, Codes
from scenelogic.prediction.rewriting.relaxation import convert_to_terrain, find_untested_objects
from scenelogic.prediction.rewriting.scenes import SceneBuilder, track_ids
from scenelogic.prediction.rewriting.search import make_distance_heuristic, search_boards
from scenelogic.prediction.rewriting.state import Boards
from scenelogic.prediction.rewriting.text import RuleText
from scenelogic.prediction.rewriting.verification import Verification
from scenelogic.rendering.report import Section, render_report
from scenelogic.scene import Scene

_EXAMPLE_COUNT = 3


@dataclass(frozen=True, eq=False)
class BoardState(WorldState):
    """`boards` has one board, and `history` the objects of the earlier ones."""

    game: Game
    boards: Boards
    history: tuple[Codes, ...] = ()

    def after(self, *actions: int) -> BoardState:
        states = [self.boards, *self._roll_out(actions)]
        return BoardState(self.game, states[-1], (*self.history, *(boards.objects[0] for boards in states[:-1])))

    def render_rollout(self, actions: Sequence[int]) -> Frames:
        return self.game.draw_boards(Boards.concatenate([self.boards[:0], *self._roll_out(actions)]))

    @cached_property
    def picture(self) -> ImageArray:
        return np.asarray(self.game.draw_boards(self.boards)[0])

    @cached_property
    def scene(self) -> Scene:
        ids = track_ids(self.game, np.stack([*self.history, self.boards.objects[0]]))
        return SceneBuilder(self.game).build_scene(self.boards.objects[0], self.boards.terrain[0], ids)

    @property
    def is_terminal(self) -> bool:
        return bool(self.game.find_terminal(self.boards)[0])

    def _roll_out(self, actions: Sequence[int]) -> list[Boards]:
        return self.game.roll_out(self.boards, index_actions(self.game.actions, [actions]))


@dataclass(frozen=True, eq=False)
class RuleModel(Model):
    """Rewrite rules, which make the predictions. `is_edited` is set if they are not the learned ones."""

    game: Game = field(repr=False)
    recording: Recording = field(repr=False)
    verification: Verification
    is_edited: bool = False

    def __post_init__(self) -> None:
        text, usage = (
            RuleText(self.game.names, self.actions),
            zip(self.game.rules, self.verification.usage, strict=True),
        )
        object.__setattr__(self, "rules", tuple(Rule(text.format_rule(rule), None, None, *use) for rule, use in usage))
        object.__setattr__(self, "errors", self.verification.errors)
        object.__setattr__(self, "replay", self.verification.replay)

    @property
    def kind(self) -> str:
        return "rules"

    @property
    def actions(self) -> tuple[int, ...]:
        return self.game.actions

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.game.tiles.grid.rows.length, self.game.tiles.grid.columns.length

    @property
    def reason(self) -> str | None:
        errors, (steps, wrong_steps) = self.errors, self.replay
        if not errors.still_mse:
            return "nothing moves in the held-out episodes, so the model could not be tested"
        if wrong_steps > MAX_TRAINING_ERROR_RATE * steps:
            return f"the rules predict {wrong_steps:,} of {steps:,} training steps wrongly: {self._diagnose_errors()}"
        if errors.wrong_steps > MAX_HELD_OUT_ERROR_RATE * errors.steps:
            cause = self._diagnose_errors() if wrong_steps else "they show events that the other episodes lack"
            return f"the rules predicted {errors.wrong_steps:,} of {errors.steps:,} held-out steps wrongly: {cause}"
        # Compression noise may exceed the error of a small sprite that stands still, and does not affect the tiles.
        if errors.autoencoder_mse > MAX_ERROR_RATIO * errors.still_mse and not self.game.tiles.is_noisy:
            return "the frames change outside the grid of tiles"
        return None

    @property
    def is_random(self) -> bool:
        """Whether the episodes prove that one history can have several outcomes."""
        return self.verification.random_steps > max(0.02 * self.replay.mispredicted_steps, 1)

    def observe(self, frames: Frames, actions: Sequence[int] = ()) -> Observation:
        self.check_frames(frames)
        game = self.game
        tiles, distances = game.tiles.parse_frames(frames)
        boards, objects = game.start_boards(tiles[:1]), game.layers.objects[tiles]
        for step in range(1, len(frames)):
            boards = boards.advance(objects[step : step + 1], game.traits)
        state = BoardState(game, replace(boards, terrain=game.layers.terrains[tiles[-1:]]), tuple(objects[:-1]))
        unknown_rate = float(game.tiles.find_unknown_cells(distances).mean())
        return Observation(state, unknown_rate and max(unknown_rate / 2, 2 * UNSURE_MISMATCH))

    def render_rollouts(
        self, starts: Sequence[WorldState], actions: Sequence[Sequence[int]]
    ) -> Callable[[int], Frames]:
        game = self.game
        boards = Boards.concatenate([state.boards for state in starts if isinstance(state, BoardState)])
        lengths = np.array([len(ids) for ids in actions])
        indices = np.zeros((len(actions), lengths.max()), np.intp)
        indices[np.arange(lengths.max()) < lengths[:, None]] = index_actions(self.actions, np.concatenate(actions))
        offsets = lengths.cumsum() - lengths
        tiles = np.zeros((lengths.sum(), *boards.objects.shape[1:]), np.int16)
        rows = np.arange(len(actions))
        for step in range(lengths.max()):
            is_active = lengths[rows] > step
            rows = rows[is_active]
            boards = game.step_boards(boards[is_active], indices[rows, step])
            tiles[offsets[rows] + step] = game.get_tiles(boards)
        return lambda index: game.tiles.draw_boards(tiles[offsets[index] : offsets[index] + lengths[index]])

    def search(self, start: WorldState, goal: WorldState | GoalTest, max_states: int) -> SearchOutcome:
        assert isinstance(start, BoardState)
        if callable(goal):
            builder = SceneBuilder(self.game)

            def test_boards(boards: Boards) -> NDArray[np.intp]:
                return (~goal(list(map(builder.build_scene, boards.objects, boards.terrain, strict=True)))).astype(
                    np.intp
                )

            return search_boards(self.game, start.boards, test_boards, max_states)
        assert isinstance(goal, BoardState)
        if not np.array_equal(start.boards.terrain, goal.boards.terrain):
            return SearchOutcome("unreachable", (), 0, "the start and the goal have different terrain")
        return search_boards(self.game, start.boards, make_distance_heuristic(self.game, goal.boards), max_states)

    def relax(self) -> tuple[Model, str] | None:
        if not (kinds := find_untested_objects(self.game, self.recording)):
            return None
        names = " or the ".join(self.game.names.objects[kind] for kind in kinds)
        assumption = f"the plan assumes that the {names} can be entered, which no training episode tried"
        return replace(self, game=convert_to_terrain(self.game, kinds)), assumption

    def list_first_states(self, count: int) -> list[WorldState]:
        """Return the first states of up to `count` training episodes."""
        boards = self.game.start_boards(self.recording.tiles[self.recording.starts[:count]])
        return [BoardState(self.game, boards[row : row + 1]) for row in range(len(boards))]

    def to_json(self) -> dict[str, Any]:
        names = self.game.names
        return super().to_json() | {
            "random_steps": self.verification.random_steps,
            "grid": list(self.game.tiles.grid.shape),
            "symbols": {"object": list(names.objects[EDGE + 1 :]), "terrain": list(names.terrains[1:])},
        }

    def __str__(self) -> str:
        lines = [self.headline, *(f"Note: {note}" for note in self._list_notes()), ""]
        lines += ["cells: {} x {}".format(*self.game.tiles.grid.shape)]
        lines += [f"{key}: {', '.join(names)}" for key, names in self.to_json()["symbols"].items() if names]
        lines += [*self._describe_symmetries(), "", "Rules, with the training steps that each matches:"]
        return "\n".join(lines + [f"{rule.cases:7,}  {rule.text}" for rule in self.rules])

    def to_html(self) -> str:
        recording, examples = self.recording, []
        for number, start in enumerate(
            recording.starts[recording.starts >= recording.held_out_start][:_EXAMPLE_COUNT], 1
        ):
            length = min(int(np.argmax(recording.actions[start:] < 0)), 10)
            frames = self.game.tiles.draw_boards(recording.tiles[start : start + length + 1])
            actions = np.take(self.actions, recording.actions[start : start + length])
            examples.append(
                make_comparison(self.see(frames[0]), Episode(frames[:-1], actions, frames[1:], str(number)))
            )
        sections = [
            Section("Objects and terrain", panels=illustrate_legend(self.game)),
            Section(
                "Rules",
                " ".join(self._describe_symmetries()),
                panels=illustrate_rules(self.game, recording, self.rules),
            ),
        ]
        return render_report(
            "The rules of the game", self.headline, self._list_notes(), None, [], None, sections + examples
        )

    def _diagnose_errors(self) -> str:
        verification = self.verification
        if self.is_edited:
            return "they were edited, and no longer match the episodes"
        if self.is_random and len(self.actions) == 1:
            return "equal histories have other outcomes, so the game is random, or the episodes lack their actions"
        if self.is_random:
            return f"the game is random: in {verification.random_steps:,} of them, equal histories have other outcomes"
        if verification.ambiguous_rate > 0.3:
            return (
                "the same surroundings and action have different outcomes, so the game is random, or depends on "
                "distant cells or on state that no frame shows"
            )
        return "no short list of local rules explains them"

    def _list_notes(self) -> list[str]:
        if self.reason:
            return [f"this model is poor: {self.reason}"]
        steps, wrong_steps = self.replay
        return (
            [f"{wrong_steps:,} of {steps:,} training steps are wrong: {self._diagnose_errors()}"] if wrong_steps else []
        )

    def _describe_symmetries(self) -> list[str]:
        """Return how the transforms that the rules use change the actions."""
        symmetries, used, lines = (
            self.game.symmetries,
            {rule.sharing for rule in self.game.rules if any(f.plane == "action" for f in rule.features)},
            [],
        )
        for name, permutation, sharings in (
            ("A clockwise turn", symmetries.rotation, {"rotations", "all"}),
            ("A left-right mirror", symmetries.left_right, {"left-right", "mirrors", "all"}),
            ("A top-bottom mirror", symmetries.top_bottom, {"top-bottom", "mirrors"}),
        ):
            moved = [
                f"{self.actions[old]} to {self.actions[new]}"
                for old, new in enumerate(permutation.actions)
                if old != new
            ]
            lines += [f"{name} changes action {', '.join(moved)}."] * bool(moved and used & sharings)
        return lines
