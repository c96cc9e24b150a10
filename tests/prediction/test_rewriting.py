"""Learning grid games as rules, and editing, storing and planning with them."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import pytest
from games import CELL, SIDE, create_level, draw_board, record_levels, step_level
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import scenelogic
from scenelogic import dynamics
from scenelogic.errors import CannotTellError, InputError
from scenelogic.formats.episodes import Episode, read_episodes, write_episodes
from scenelogic.prediction.rewriting.grid import Axis, Grid
from scenelogic.prediction.rewriting.learning import read_tiles
from scenelogic.prediction.rewriting.text import format_rule_file, parse_rule_file
from scenelogic.prediction.rewriting.tiles import collect_tiles

STORED = Path(__file__).parents[1] / "stored" / "dynamics-rules-v1"
FLOOR = np.array([list(row) for row in ("######", "#    #", "# ## #", "#  . #", "#    #", "######")])
THINGS = {(1, 1): "@", (3, 2): "$", (4, 1): "k", (1, 3): "D"}
START = draw_board(FLOOR, THINGS)


@pytest.fixture(scope="module")
def model():
    return dynamics.load(STORED)


def count_exact_episodes(model, episodes, given=1):
    pairs = zip(dynamics.predict(model, episodes, given=given).episodes, episodes, strict=True)
    return sum(np.array_equal(predicted.next_obs, true.next_obs) for predicted, true in pairs)


def execute_plan(actions, floor=FLOOR, things=THINGS):
    for action in actions:
        things = step_level(floor, things, action)
    return things


def test_learned_rules_predict_unseen_levels(tmp_path):
    learned = dynamics.learn(record_levels(60, 0), tmp_path)
    assert (learned.kind, learned.status) == ("rules", "ok") and len(learned.rules) <= 5
    assert all(rule.text.startswith("In 4 directions") and rule.agreement == 1 for rule in learned.rules)
    assert count_exact_episodes(tmp_path, record_levels(40, 1, 10)) == 40
    assert learned.to_html().count("<img") > len(learned.rules)


def test_stored_model_predicts_without_torch(tmp_path):
    write_episodes(record_levels(5, 1, 10), tmp_path / "a.h5")
    code = "import sys, scenelogic; print(scenelogic.dynamics.predict(*sys.argv[1:]).errors[0], 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, STORED, tmp_path / "a.h5"], text=True) == "0.0 False\n"


def compress_frame(frame):
    Image.fromarray(frame).save(stream := io.BytesIO(), "JPEG", quality=80)
    return np.asarray(Image.open(stream))


@pytest.mark.parametrize(
    "transform",
    [
        lambda frame: compress_frame(cv2.resize(frame, (75, 75))),
        lambda frame: cv2.resize(frame, (110, 128)),
        lambda frame: np.pad(frame, ((5, 2), (3, 7), (0, 0)), constant_values=200),
    ],
)
def test_tiles_are_found_in_rescaled_compressed_and_padded_frames(transform):
    true, found = (read_tiles(record_levels(16, 0, 6, transform=apply))[1].tiles for apply in (np.copy, transform))
    assert found.shape == true.shape
    assert len(np.unique(found)) == len(np.unique(true)) == len(np.unique(100 * true + found))


@pytest.mark.parametrize(("size", "interpolation"), [((84, 84), cv2.INTER_AREA), ((131, 66), cv2.INTER_NEAREST)])
def test_tiles_are_found_in_a_board_resized_to_other_proportions(size, interpolation):
    def resize_frame(frame):
        return cv2.resize(np.hstack([frame, frame[:, : 3 * CELL]]), size, interpolation=interpolation)

    assert read_tiles(record_levels(16, 0, 6, transform=resize_frame))[0].grid.shape == (SIDE, SIDE + 3)


def test_similar_tiles_stay_distinct_beside_a_larger_gap():
    """Two sprites differ by 23 grey levels, which is far less than their distance from the others."""
    patches = np.zeros((4, 10, 10, 3), np.uint8)
    patches[:, 2:8, 2:8] = np.array([0, 127, 150, 255])[:, None, None, None]
    boards = np.random.default_rng(0).integers(4, size=(20, 5, 5))
    frames = [patches[board].swapaxes(1, 2).reshape(50, 50, 3) for board in boards]
    resized = np.array([cv2.resize(frame, (93, 93)) for frame in frames])
    _, (found,) = collect_tiles(Grid(*[Axis(93, 0.0, 93 / 5, 5)] * 2), resized, [resized])
    assert len(np.unique(found)) == len(np.unique(10 * boards + found)) == 4


def test_scaled_and_compressed_start_frame_is_parsed(model):
    screenshot = compress_frame(START.repeat(5, 0).repeat(5, 1))
    assert np.array_equal(model.see(screenshot).picture, START)
    assert dynamics.plan(model, screenshot, "there is no yellow square").status == "ok"
    with pytest.raises(InputError, match="the model learned from frames of"):
        model.see(255 - screenshot)


def record_line_game(step_state, draw_state, create_state, count, seed):
    """Return 12-step episodes of a game with two actions, whose `draw_state` gives a 5 x 7 array of colour indices."""
    palette = np.array([(0, 0, 0), (250, 40, 40), (40, 250, 40), (60, 60, 250)], np.uint8)
    rng, episodes = np.random.default_rng(seed), []
    for _ in range(count):
        states, actions = [create_state(rng)], rng.integers(2, size=12)
        for action in actions:
            states.append(step_state(states[-1], action))
        episodes.append(Episode.of([palette[draw_state(state)].repeat(4, 0).repeat(4, 1) for state in states], actions))
    return episodes


def test_timers_wrapping_and_covered_objects_are_learned():
    """A car wraps around in every third step. A player covers a mark, which the frames then do not show."""

    def create_state(rng):
        return 0, rng.integers(7), *rng.choice(7, 2, replace=False)

    def step_state(state, action):
        step, car, player, mark = state
        return step + 1, (car + (step % 3 == 2)) % 7, np.clip(player + 2 * action - 1, 0, 6), mark

    def draw_state(state):
        board = np.zeros((5, 7), int)
        board[3, state[3]] = 3
        board[0, state[1]], board[3, state[2]] = 1, 2
        return board

    training, test = (record_line_game(step_state, draw_state, create_state, 40, seed) for seed in (0, 1))
    assert count_exact_episodes(dynamics.learn(training), test) == 40


def test_mirrored_object_is_named_by_its_direction():
    def step_state(state, action):
        column, heading = state
        return (column + heading, heading) if 0 <= column + heading < 7 else (column, -heading)

    def draw_state(state):
        board = np.zeros((5, 7), int)
        board[2, state[0]] = 1 + (state[1] > 0)
        return board

    episodes = record_line_game(step_state, draw_state, lambda rng: (rng.integers(7), rng.choice([-1, 1])), 20, 0)
    names = dynamics.learn(episodes, model="rules").to_json()["symbols"]["object"]
    assert sorted(name.partition(" facing ")[2] for name in names) == ["left", "right"]


def test_random_game_is_reported_as_random():
    learned = dynamics.learn(record_levels(30, 0, 6, slip_probability=0.4))
    assert learned.status == "poor" and "the game is random" in learned.reason


def test_frames_without_tiles_raise_cannot_tell():
    frames = np.random.default_rng(0).integers(256, size=(6, 5, 40, 40, 3))
    with pytest.raises(CannotTellError, match=r"not a grid of repeating tiles; for smooth motion, .* for the network"):
        dynamics.learn([Episode.of(episode, np.zeros(4)) for episode in frames])


def test_given_frames_restore_hidden_state(run, model, tmp_path):
    episodes = record_levels(6, 2, 10)
    write_episodes([Episode(episode.obs[:3], episode.action) for episode in episodes], tmp_path / "a.h5")
    result = run("dynamics", "predict", STORED, tmp_path / "a.h5", "-o", tmp_path / "b.h5", "--given", 3)
    assert result.exit_code == 0 and "first 3 frames" in result.stdout
    for predicted, true in zip(read_episodes(tmp_path / "b.h5"), episodes, strict=True):
        assert np.array_equal(predicted.next_obs, true.next_obs)
    with pytest.raises(InputError, match="obs has 1"):
        dynamics.predict(model, [Episode.of(START, [0, 1, 2])], given=2)


def test_unknown_tile_makes_prediction_unsure(model):
    stained = START.copy()
    stained[10:14, 18:22] = 255
    assert dynamics.predict(model, [Episode.of(frame, [0]) for frame in (START, stained, START)]).unexplained == ("1",)
    with pytest.raises(CannotTellError):
        dynamics.predict(model, [Episode.of(255 - START, [0])])


def test_scene_keeps_ids_and_terrain(model):
    start = model.see(START)
    end = start.after(2, 2, 1)
    ids = [{obj.value("color"): obj.id for obj in state.scene.objects} for state in (start, end)]
    assert ids[0] == ids[1] and np.array_equal(end.picture, draw_board(FLOOR, execute_plan([2, 2, 1])))
    assert scenelogic.ask(end.scene, "What color is the thing on the floor?").answer == "orange"


def test_plans_reach_frames_and_statements(model):
    goal = execute_plan([2, 2, 2, 0, 0, 0, 1, 1, 1])
    assert (
        "D" not in goal.values() and execute_plan(dynamics.plan(model, START, draw_board(FLOOR, goal)).actions) == goal
    )
    assert execute_plan(dynamics.plan(model, START, "the orange square is on the blue floor").actions)[3, 3] == "$"
    assert dynamics.plan(model, START, draw_board(FLOOR, THINGS | {(4, 4): "$"})).status == "unreachable"
    assert dynamics.plan(model, START, draw_board(FLOOR, goal), states=2).status == "gave_up"
    with pytest.raises(InputError, match="neither an image file nor a statement"):
        dynamics.plan(model, START, "the dragon is asleep")


@pytest.mark.parametrize(
    ("command", "statement"),
    [
        ("Collect all the yellow squares!", "there is no yellow square"),
        ("the yellow square is gone", "there is no yellow square"),
        ("push the orange square onto the blue floor", "the orange square is on the blue floor"),
    ],
)
def test_command_has_the_plan_of_its_statement(model, command, statement):
    assert dynamics.plan(model, START, command).actions == dynamics.plan(model, START, statement).actions != ()


def test_plan_into_untested_tile_is_unsure():
    """The white tile is walled in during training."""
    floor = np.where(FLOOR == ".", " ", FLOOR)
    floor[0, 0] = "G"
    rng, episodes = np.random.default_rng(0), []
    for actions in rng.integers(4, size=(14, 10)):
        frames = [draw_board(floor, execute_plan(actions[:step], floor, {(4, 2): "@"})) for step in range(11)]
        episodes.append(Episode.of(frames, actions))
    learned, floor[0, 0], floor[4, 4] = dynamics.learn(episodes), "#", "G"
    for goal in (draw_board(floor, {(4, 4): "@"}), "the green square is on the white square"):
        plan = dynamics.plan(learned, draw_board(floor, {(4, 2): "@"}), goal)
        assert (plan.status, plan.actions) == ("unsure", (1, 1)) and "white square can be entered" in plan.reason


def test_edited_rules_predict_and_are_verified_again(model, tmp_path):
    path = shutil.copytree(STORED, tmp_path / "model") / "rules.txt"
    path.write_text(path.read_text().replace("yellow square", "yellow key"), newline="\r\n")
    assert dynamics.load(path.parent).status == "ok"
    assert "k" not in execute_plan(dynamics.plan(path.parent, START, "there is no key").actions).values()
    path.write_text(path.read_text() + "If here is orange square and the action is 0, then here becomes empty.\n")
    edited = dynamics.load(path.parent)
    assert np.array_equal(
        edited.see(START).after(0).picture, draw_board(FLOOR, {c: t for c, t in THINGS.items() if t != "$"})
    )
    assert edited.status == "poor" and "edited" in edited.reason
    with pytest.raises(InputError, match="would be lost"):
        dynamics.learn(record_levels(2, 0), path.parent)
    path.write_text("\nIf here is ornge square, then here becomes empty.")
    with pytest.raises(InputError, match=r"rules.txt: line 2: .* \(did you mean 'orange square'"):
        dynamics.load(path.parent)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False))
def test_damaged_rule_file_is_rejected_or_round_trips(model, random):
    game, words = model.game, (STORED / "rules.txt").read_text().split(" ")
    for _ in range(random.randint(0, 2)):
        words[random.randrange(len(words))] = random.choice([*words, "", "not", "7", "outside", "the row"])
    try:
        rules, names = parse_rule_file(" ".join(words), game.names, game.actions)
    except InputError:
        return
    assert parse_rule_file(format_rule_file(rules, names, game.actions), game.names, game.actions) == (rules, names)


def test_model_is_a_gymnasium_environment(model):
    check_env(dynamics.make_env(model), skip_render_check=True)
    environment = dynamics.make_env(model, START, "there is no yellow square")
    environment.reset()
    assert [environment.step(2)[1:3] for _ in range(3)] == [(0, False), (0, False), (1, True)]


class LevelEnv(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    action_space, observation_space = gymnasium.spaces.Discrete(4, start=1), gymnasium.spaces.Discrete(1)

    def __init__(self, render_mode=None, zoom=1):
        self.render_mode, self.zoom = render_mode, zoom

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.floor, self.things = create_level(self.np_random)
        return 0, {}

    def step(self, action):
        self.things = step_level(self.floor, self.things, action - 1)
        return 0, 0.0, "D" not in self.things.values(), False, {}

    def render(self):
        return draw_board(self.floor, self.things).repeat(self.zoom, 0).repeat(self.zoom, 1)


gymnasium.register("Levels-v0", LevelEnv)


def test_record_command_runs_any_discrete_environment(run, tmp_path):
    arguments = "dynamics", "record", "-o", tmp_path / "a.h5", "--episodes", 3, "--env"
    assert run(*arguments, "Levels-v0", "--env-option", "zoom=2").exit_code == 0
    episodes = list(read_episodes(tmp_path / "a.h5"))
    assert len(episodes) == 3 and episodes[0].obs.shape[1] == 2 * SIDE * CELL and episodes[0].action.min() >= 1
    for options, cause in [
        (["Levls-v0"], "Did you mean: `Levels`"),
        (["Levels-v0", "--env-option", "size=2"], "unexpected keyword"),
        (["Pendulum-v1"], "must be Discrete"),
    ]:
        result = run(*arguments, *options)
        assert result.exit_code == 2 and cause in result.stderr


def test_benchmarks_compare_with_the_tree_and_the_environment(run, tmp_path):
    write_episodes(record_levels(20, 0), tmp_path / "levels_train.h5")
    write_episodes(record_levels(10, 1, 10), tmp_path / "levels_eval.h5")
    metrics = json.loads(run("eval", "dynamics", "--data", tmp_path, "--json").stdout)["levels rules"]
    assert metrics["exact_episodes"]["right"] > metrics["tree_exact_episodes"]["right"]
    result = run("eval", "dynamics", "--env", "Levels-v0", "--episodes", 30, "--goals", 3, "--json")
    assert json.loads(result.stdout)["Levels-v0 rules"]["goals_reached"]["right"] == 3
