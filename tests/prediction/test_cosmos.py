"""Learning, predicting and planning with the network. One model is fully trained, and most tests use the stored one."""

import contextlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import scenelogic
from scenelogic import Options, dynamics
from scenelogic.backends.sam import Sam
from scenelogic.errors import CannotTellError, InputError
from scenelogic.evaluation.dynamics import compute_equivariant_mrr
from scenelogic.formats.episodes import Episode, read_episodes, write_episodes
from scenelogic.formats.pictures import write_picture
from scenelogic.prediction.cosmos import checkpoints, learning, rules, training
from scenelogic.prediction.cosmos.cutouts import SamSegmenter
from scenelogic.prediction.cosmos.model import WorldModel
from scenelogic.prediction.cosmos.network import NetworkOutput
from scenelogic.prediction.cosmos.scoring import compute_step_errors
from scenelogic.prediction.predictor import TrainingReplay
from scenelogic.worlds.pushing import Block, Pushing

STORED = Path(__file__).parents[1] / "stored" / "dynamics-v1"
WORLD = Pushing("team", 3, 32)
# A red square, a blue circle and a red triangle.
BLOCKS = (Block(0, 0), Block(1, 1), Block(2, 0))
START = WORLD.draw(BLOCKS, ((0, 0), (0, 1), (3, 0)))
CPU = Options(device="cpu")


@pytest.fixture(scope="module")
def model():
    return dynamics.load(STORED, CPU)


@pytest.fixture(scope="module")
def training_data():
    return learning.prepare_data(WORLD.episodes("train", 30, 10, 0), print)


@pytest.fixture
def short_training(monkeypatch):
    monkeypatch.setattr(training, "_STEPS", 3)
    monkeypatch.setattr(training, "_MAX_ROUNDS", 2)
    monkeypatch.setattr(rules, "_TEST_COUNT", 40)
    monkeypatch.setattr(rules, "_MAX_RULES", 0)


def test_learned_model_predicts_unseen_combinations(run, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_MAX_ROUNDS", 1)
    monkeypatch.setattr(training, "_STEPS", 400)
    # The action ids and the frame orientation must not matter.
    ids = np.random.default_rng(0).permutation(12) * 3 + 5

    def transform_episodes(episodes):
        return [
            Episode.of(episode.obs[:, ::-1], ids[episode.action], episode.next_obs[:, ::-1]) for episode in episodes
        ]

    learned = dynamics.learn(transform_episodes(WORLD.episodes("train", 300, 12, 0)), tmp_path / "model", CPU)
    assert learned.status == "ok" and learned.agreement > 0.97
    assert any("objects of the same color move together" in rule.text for rule in learned.rules)
    assert "True, predicted, and the difference" in learned.to_html()
    truth = transform_episodes(WORLD.episodes("eval", 40, 10, 0))
    write_episodes([Episode(episode.obs[:1], episode.action) for episode in truth], tmp_path / "test.h5")
    result = run("dynamics", "predict", tmp_path / "model", tmp_path / "test.h5", "-o", tmp_path / "out.h5", "--json")
    assert result.exit_code == 0 and json.loads(result.stdout)["episodes"] == 40
    pairs = zip(read_episodes(tmp_path / "out.h5"), truth, strict=True)
    assert sum(np.array_equal(predicted.next_obs, true.next_obs) for predicted, true in pairs) >= 35


def test_predicted_state_answers_questions(model):
    state = model.see(START).after(1)
    assert np.array_equal(state.picture, WORLD.draw(BLOCKS, ((0, 1), (0, 2), (3, 1))))
    assert scenelogic.ask(state.scene, "What shape is the rightmost object?").answer == "circle"
    assert scenelogic.ask(state.scene, "How many red things are below the square?").answer == "1"


def test_rule_programs_match_simulator(model):
    for index in range(12):
        blocks, path, (action,) = WORLD.sample_trajectory("eval", 1, 0, index)
        scene = model.situation(model.see(WORLD.draw(blocks, path[0])), action)

        def run_program(program, scene=scene):
            return scenelogic.ask(scene, program=program).answer

        counts = [
            int(run_program(f"count({rule.objects})"))
            for rule in model.rules
            if rule.when and run_program(rule.when) == "yes"
        ]
        assert max(counts, default=0) == sum(before != after for before, after in zip(*path, strict=True))
        (binding_rule,) = (rule for rule in model.rules if action in rule.actions)
        assert run_program(f"all({binding_rule.objects}, filter_role(scene, pushed))") == "yes"


def test_rules_exclude_moves_against_heading(model, monkeypatch):
    select_move = NetworkOutput.select_move
    monkeypatch.setattr(NetworkOutput, "select_move", lambda output: -select_move(output))
    monkeypatch.setattr(rules, "_TEST_COUNT", 200)
    distilled, agreement = rules.distil_rules(model.world, model.see(START).objects, 0)
    assert [rule.text for rule in distilled if not rule.actions] == ["Nothing else moves."]
    assert "only a part" in str(replace(model, rules=distilled, agreement=agreement))


def test_plan_reaches_goal_in_simulator(run, tmp_path):
    cells, goal = ((0, 0), (0, 1), (3, 0)), ((0, 3), (2, 0), (3, 3))
    write_picture(START, tmp_path / "start.png")
    write_picture(WORLD.draw(BLOCKS, goal), tmp_path / "goal.png")
    images = tmp_path / "start.png", tmp_path / "goal.png"
    result = run("dynamics", "plan", STORED, *images, "--json", "--report", tmp_path / "plan.html")
    for action in json.loads(result.stdout)["plan"]:
        cells = WORLD.step(BLOCKS, cells, action)
    assert dynamics.plan(STORED, START, "the circle is below the square").actions == (6,)
    assert cells == goal and "Step 1" in (tmp_path / "plan.html").read_text()


def test_failed_plan_reports_status_and_reason(model):
    far = WORLD.draw(BLOCKS, ((0, 3), (2, 0), (3, 3)))
    assert dynamics.plan(model, START, far, states=2).status == "gave_up"
    assert dynamics.plan(model, START, START).actions == ()
    other = dynamics.plan(model, START, WORLD.draw((Block(0, 2), *BLOCKS[1:]), ((0, 0), (0, 1), (3, 0))))
    assert other.actions is None and "same objects" in other.reason
    # Blocks of one colour keep their distances.
    reds = (Block(0, 0), Block(1, 0), Block(2, 0))
    start, goal = (WORLD.draw(reds, ((0, 0), (0, 1), last)) for last in ((0, 2), (2, 2)))
    assert dynamics.plan(model, start, goal).status == "unreachable"


@pytest.mark.parametrize("kind", ["cosmos", "nps", "gnn"])
def test_pixel_loss_has_gradient_for_every_parameter(training_data, kind):
    torch.manual_seed(0)
    world = WorldModel(replace(training_data.config, kind=kind))
    world.load_sprites(training_data.sprite_model)
    steps = training_data.transitions
    target = world.decoder(steps.before.at(steps.after)[:32]).detach()
    (world(steps.before[:32], world.indices(steps.actions[:32])) - target).square().mean().backward()
    assert [
        name for name, parameter in world.named_parameters() if parameter.grad is None or not parameter.grad.any()
    ] == []


def test_resumed_training_gives_same_weights(training_data, short_training, tmp_path):
    def interrupt(message):
        if "still wrong" in message:
            raise KeyboardInterrupt

    arguments = training_data, "cosmos", 0, torch.device("cpu"), tmp_path
    expected, messages = learning.train_model(*arguments, print).state_dict(), []
    checkpoints.discard_checkpoints(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        learning.train_model(*arguments, interrupt)
    for word in ("resumed", "damaged"):
        messages.clear()
        again = learning.train_model(*arguments, messages.append).state_dict()
        assert word in messages[0] and all(torch.equal(expected[name], again[name]) for name in expected)
        next(tmp_path.glob("*/round 1.*")).write_bytes(b"")


def test_checkpoints_persist_until_saved_and_match_only_their_data(short_training, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def is_resumed(seed):
        messages = []
        with contextlib.suppress(KeyboardInterrupt):
            dynamics.learn(
                WORLD.episodes("train", 14, 10, seed), tmp_path, CPU, model="cosmos", progress=messages.append
            )
        return any("resumed" in message for message in messages)

    with monkeypatch.context() as patch:
        patch.setattr(learning, "verify_model", interrupt)
        assert not is_resumed(0) and is_resumed(0)
    assert not is_resumed(1) and [path.name for path in tmp_path.iterdir()] == ["dynamics.safetensors"]


def test_poor_model_does_not_replace_saved_model(run, short_training, tmp_path):
    shutil.copytree(STORED, tmp_path / "model")
    run("dynamics", "record", "--size", 32, "--episodes", 14, "-o", tmp_path / "a.h5")
    result = run("dynamics", "learn", tmp_path / "a.h5", "-o", tmp_path / "model", "--model", "gnn", "--json")
    assert result.exit_code == 1 and json.loads(result.stdout)["status"] == "poor"
    assert dynamics.load(tmp_path / "model").status == "ok"


def test_benchmark_scores_untrained_model_as_wrong(run, short_training):
    sizes = ("--episodes", 14, "--tests", 6, "--goals", 1, "--size", 32)
    metrics = json.loads(run("eval", "dynamics", "--setting", "team-3", *sizes, "--json").stdout)["team-3 cosmos"]
    assert metrics["autoencoder_mse"] == 0 < metrics["mse"]
    assert metrics["exact_after_10"]["right"] == metrics["goals_reached"]["right"] == 0


def test_equivariant_mrr_ignores_slot_order_and_counts_ties_as_misses():
    states = torch.rand(4, 3, 2, generator=torch.Generator().manual_seed(0))
    assert compute_equivariant_mrr(states.flip(1), states) == 1
    assert compute_equivariant_mrr(states * 0, states * 0) == 1 / 4


def make_tower_episodes(count, steps):
    """Return episodes of shaded, mutually occluding towers on a slanted 3 x 4 grid, and their initial cells."""
    rng = np.random.default_rng(0)
    floor = rng.integers(100, 140, (40, 50, 1), dtype=np.uint8).repeat(3, axis=2)
    shading = np.where(np.arange(7) < 3, 0.7, 1.0) * np.linspace(1, 0.7, 13)[:, None]
    colors = np.array([(220, 30, 30), (30, 200, 40), (40, 60, 230)])
    episodes, truth = [], []
    for _ in range(count):
        cells, frames, actions = [divmod(n, 4) for n in rng.choice(12, 3, False)], [], rng.integers(12, size=steps + 1)
        truth.append(list(cells))
        for action in actions:
            frames.append(floor.copy())
            for (row, column), color in sorted(zip(cells, colors.tolist(), strict=True)):
                top, left = 2 + 8 * row + 2 * column, 10 + 9 * column - 4 * row
                frames[-1][top : top + 13, left : left + 7] = shading[..., None] * color
            row, column = np.add(cells[action // 4], [(0, 1), (1, 0), (0, -1), (-1, 0)][action % 4])
            if 0 <= row < 3 and 0 <= column < 4 and (row, column) not in cells:
                cells[action // 4] = row, column
        episodes.append(Episode.of(frames, actions[:-1]))
    return episodes, truth


def test_occluded_shaded_objects_are_reconstructed():
    episodes, truth = make_tower_episodes(30, 8)
    training_data = learning.prepare_data(episodes, print)
    world = WorldModel(training_data.config)
    world.load_sprites(training_data.sprite_model)
    assert training_data.config.grid == (3, 4) and not training_data.transitions.lost
    for episode, cells in zip(episodes, truth, strict=True):
        state = world.see(episode.obs[0])
        assert state.objects.cells[0].tolist() == sorted(map(list, cells))
        assert np.abs(state.picture.astype(int) - episode.obs[0]).mean() < 0.5
        assert {obj.box.bottom - obj.box.top for obj in state.scene.objects} == {13}


def test_custom_segmenter_handles_varying_backgrounds(short_training, tmp_path):
    def replace_background(index, episode):
        frames = np.concatenate([episode.obs[:1], episode.next_obs])
        return Episode.of(np.where(frames.any(axis=-1, keepdims=True), frames, np.uint8(13 * index)), episode.action)

    def segment_colorful(frame):
        return np.ptp(frame, axis=-1) > 0

    episodes = [replace_background(index, episode) for index, episode in enumerate(WORLD.episodes("train", 20, 10, 0))]
    with pytest.raises(CannotTellError, match="background"):
        dynamics.learn(episodes, options=CPU, model="cosmos")
    dynamics.learn(episodes, tmp_path, CPU, segmenter=segment_colorful)
    with pytest.raises(InputError, match="segmenter"):
        dynamics.load(tmp_path)
    state = dynamics.load(tmp_path, segmenter=segment_colorful).see(episodes[-1].obs[0])
    assert len(state.scene.objects) == 3 and np.abs(state.picture.astype(int) - episodes[-1].obs[0]).mean() < 3


def test_sam_segments_objects_on_patterned_background():
    frame = Pushing("team", 3).draw(BLOCKS, ((0, 0), (1, 2), (3, 1)))
    objects, stripes = frame.any(axis=-1), (90 + 15 * np.sin(np.arange(224) / 3)).astype(np.uint8)
    mask = SamSegmenter(Sam())(np.where(objects[..., None], frame, stripes[:, None]))
    assert (mask & objects).sum() > 0.95 * (mask | objects).sum()


def test_labeller_names_and_supplies_symbols():
    class ByRedness:
        def attribute(self, region, name, values):
            red = region.picture[..., 0].max() > 200
            choice = {"material": "metal" if red else "wood", "color": "pink" if red else None}.get(name)
            return choice and {value: float(value == choice) for value in values}

    training_data = learning.prepare_data(
        WORLD.episodes("train", 20, 10, 0), print, None, ByRedness(), {"material": ["wood", "metal"]}
    )
    world = WorldModel(training_data.config)
    world.load_sprites(training_data.sprite_model)
    scene = world.see(START).scene
    assert [(obj.value("color"), obj.value("material")) for obj in scene.objects[:2]] == [
        ("pink", "metal"),
        ("blue", "wood"),
    ]


def make_off_grid_frames(rng):
    frames = np.zeros((9, 40, 40, 3), np.uint8)
    for frame, (top, left) in zip(frames, rng.integers(34, size=(9, 2)), strict=True):
        frame[top : top + 6, left : left + 6] = 200
    return frames


@pytest.mark.parametrize(
    "make_frames",
    [make_off_grid_frames, lambda rng: rng.integers(256, size=(9, 20, 20, 3)), lambda rng: np.zeros((9, 20, 20, 3))],
)
def test_unexplainable_frames_raise_cannot_tell(make_frames, tmp_path):
    rng = np.random.default_rng(0)
    with pytest.raises(CannotTellError):
        dynamics.learn(
            [Episode.of(make_frames(rng), np.zeros(8)) for _ in range(20)], tmp_path / "model", CPU, model="cosmos"
        )
    assert not list(tmp_path.iterdir())


def test_unseen_shape_makes_prediction_unsure(model):
    cross = WORLD.draw((Block(4, 2), *BLOCKS[1:]), ((0, 0), (0, 1), (3, 0)))
    result = dynamics.predict(model, [Episode.of(frame, [0]) for frame in (START, cross, START)])
    assert result.status == "unsure" and result.unexplained == ("1",)


@pytest.mark.parametrize(
    ("frame", "action", "status", "cause"),
    [(START, 12, 2, "action 12 is not one of"), (START[:20], 0, 2, "32 x 20"), (255 - START, 0, 1, "do not look like")],
)
def test_failed_prediction_preserves_existing_output(run, tmp_path, frame, action, status, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["0/obs"], file["0/action"] = frame, [action]
    old = shutil.copy(tmp_path / "a.h5", tmp_path / "out.h5").read_bytes()
    result = run("dynamics", "predict", STORED, tmp_path / "a.h5", "-o", tmp_path / "out.h5")
    assert result.exit_code == status and cause in result.stderr and (tmp_path / "out.h5").read_bytes() == old


@pytest.mark.parametrize(("fill_value", "steps"), [(0, 2), (np.nan, 2), (-1, 2), (255, 2), (0, 0), (0, 1)])
def test_later_frames_do_not_affect_prediction(model, tmp_path, fill_value, steps):
    later = np.full((2, *START.shape), fill_value, np.float32)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["0/obs"], file["0/action"], file["0/next_obs"] = [START / 255, later[0]], [1, 1], later[:steps]
    result = dynamics.predict(model, tmp_path / "a.h5")
    assert np.array_equal(result.episodes[0].next_obs, model.see(START).render_rollout([1, 1]))
    assert result.status == "ok" and result.errors is None and "not scored" in result.to_html()


def test_contradicting_true_frames_give_warning(model):
    assert dynamics.predict(model, WORLD.episodes("eval", 6, 10, 0)).warning is None
    assert "other rules" in str(dynamics.predict(model, Pushing("entity", 3, 32).episodes("eval", 6, 10, 0)))


def test_predict_raises_input_error_with_cause(model, tmp_path):
    shutil.copytree(STORED, tmp_path / "model")
    episode = Episode.of(START, [1], name="a")
    for arguments, cause in [
        ((model, [episode, START]), "a list of"),
        ((model, [episode, episode], tmp_path / "a.h5"), "names must differ"),
        ((model, [Episode.of(START, [1] * 10_000)] * 2000), "the limit is 5,000"),
        ((tmp_path / "model", [episode], tmp_path / "model" / "dynamics.safetensors"), "choose another name"),
    ]:
        with pytest.raises(InputError, match=cause):
            dynamics.predict(*arguments)
    with pytest.raises(InputError, match="different sizes"):
        Episode.of([START, START[1:]], [1, 1])
    assert model.see(START).render_rollout([]).shape == (0, *START.shape)


def test_invalid_paths_are_rejected(run, tmp_path):
    text, episodes = tmp_path / "dynamics.safetensors", tmp_path / "a.h5"
    text.write_text("text")
    write_episodes(WORLD.episodes("train", 2, 2, 0), episodes)
    for arguments, cause in [
        (("learn", text, "-o", tmp_path / "model"), "not an HDF5 file"),
        (("learn", episodes, "-o", text), "it is a file"),
        (("learn", episodes, "-o", tmp_path / "model", "--attribute", "material=wood,metal"), "needs a labeller"),
        (("predict", tmp_path, episodes, "-o", tmp_path / "b.h5"), "does not hold a dynamics model"),
        (("predict", tmp_path / "none", episodes, "-o", tmp_path / "b.h5"), "there is no model"),
        (("predict", STORED, episodes, "-o", episodes), "already an input"),
    ]:
        result = run("dynamics", *arguments)
        assert result.exit_code == 2 and cause in result.stderr


def test_vanishing_objects_make_model_poor(short_training):
    """The last frame of every fourth episode lacks a block."""

    def remove_block(index, episode):
        blocks, path, _ = WORLD.sample_trajectory("train", 10, 0, index)
        return replace(episode, next_obs=np.stack([*episode.next_obs[:-1], WORLD.draw(blocks[1:], path[-1][1:])]))

    episodes = WORLD.episodes("train", 24, 10, 0)
    messages = []
    episodes = [episode if index % 4 else remove_block(index, episode) for index, episode in enumerate(episodes)]
    learned = dynamics.learn(episodes, options=CPU, model="cosmos", progress=messages.append)
    assert learned.status == "poor" and "appear, vanish or change" in learned.reason
    assert any("of 220 steps are still wrong" in message for message in messages)


@pytest.mark.parametrize("defect", ["lost", "training", "held_out"])
def test_predictions_and_plans_inherit_poor_status(model, defect):
    """Each defect leaves the mean pixel error low."""
    changes = {
        "lost": {"lost_steps": 10, "replay": TrainingReplay(1000, 0)},
        "training": {"replay": TrainingReplay(1000, 50)},
        "held_out": {"errors": replace(model.errors, wrong_steps=model.errors.steps // 10)},
    }
    poor = replace(model, **changes[defect])
    plan = dynamics.plan(poor, START, model.see(START).after(5).picture)
    assert (poor.status, plan.status, plan.actions) == ("poor", "unsure", (5,))
    assert dynamics.predict(poor, [Episode.of(START, [1])]).status == "unsure"


def test_wrong_held_out_steps_are_counted(model):
    assert compute_step_errors(model.world, WORLD.episodes("eval", 6, 10, 0)).wrong_steps == 0
    assert compute_step_errors(model.world, Pushing("entity", 3, 32).episodes("eval", 6, 10, 0)).wrong_steps > 3


def test_unexplained_first_frame_makes_prediction_and_plan_unsure(model):
    cross = WORLD.draw((Block(4, 2), *BLOCKS[1:]), ((0, 0), (0, 1), (3, 0)))
    assert dynamics.predict(model, [Episode.of(frame, [0]) for frame in (cross, *[START] * 20)]).status == "unsure"
    stained = START.copy()
    stained[20, 20::3] = 200
    assert dynamics.plan(model, START, stained).status == "unsure"


def test_episode_order_does_not_change_model(short_training):
    episodes = list(WORLD.episodes("train", 20, 10, 0))
    first, second = (
        dynamics.learn(order, options=CPU, model="cosmos").world.state_dict() for order in (episodes, episodes[::-1])
    )
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_learn_command_prints_nothing_at_exit(tmp_path):
    """torch's optimizers import triton where it is installed, whose nanobind module reports uncollected objects."""
    write_episodes(WORLD.episodes("train", 14, 10, 0), tmp_path / "a.h5")
    code = (
        "from scenelogic.cli import main; from scenelogic.prediction.cosmos import rules, training\n"
        "training._STEPS, training._MAX_ROUNDS, rules._MAX_RULES = 1, 1, 0; main()"
    )
    command = [sys.executable, "-c", code, "dynamics", "learn", "a.h5", "-o", "model", "--model", "cosmos"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "held-out steps" in process.stdout and "nanobind" not in process.stderr
