"""The block-pushing world, and episode files."""

import gymnasium
import h5py
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from scenelogic import InputError
from scenelogic.formats.episodes import Episode, read_episodes, write_episodes
from scenelogic.worlds.pushing import RULES, Block, Pushing

# A red square, a blue circle and a red triangle.
BLOCKS = (Block(0, 0), Block(1, 1), Block(2, 0))
EAST, WEST = 1, 3


@pytest.mark.parametrize(
    ("rule", "cells", "action", "expected"),
    [
        ("entity", ((0, 0), (0, 1), (3, 3)), EAST, ((0, 1), (0, 2), (3, 3))),
        ("entity", ((0, 1), (0, 2), (3, 3)), 4 + WEST, None),
        ("entity", ((0, 0), (0, 1), (0, 2)), EAST, None),
        ("entity", ((0, 2), (0, 3), (3, 3)), EAST, None),
        ("entity", ((0, 0), (2, 2), (1, 0)), EAST, ((0, 1), (2, 2), (1, 0))),
        ("sticky", ((0, 0), (2, 2), (1, 0)), EAST, ((0, 1), (2, 2), (1, 1))),
        ("sticky", ((0, 0), (2, 2), (3, 0)), EAST, ((0, 1), (2, 2), (3, 0))),
        ("team", ((0, 0), (2, 2), (3, 0)), EAST, ((0, 1), (2, 2), (3, 1))),
        ("team", ((0, 0), (3, 1), (3, 0)), EAST, None),
    ],
)
def test_step_applies_rule(rule, cells, action, expected):
    assert Pushing(rule, 3).step(BLOCKS, cells, action) == (expected or cells)


@pytest.mark.parametrize("rule", RULES)
def test_splits_are_disjoint_and_blocks_never_overlap(rule):
    world = Pushing(rule, 3)
    train, test = (set(world.get_combinations(split)) for split in ("train", "eval"))
    assert len(test) > 5 and not train & test
    assert {block for blocks in test for block in blocks} <= {block for blocks in train for block in blocks}
    for number in range(30):
        blocks, path, _ = world.sample_trajectory("eval", 40, 0, number)
        assert blocks in test
        assert all(len(set(cells)) == 3 and np.min(cells) >= 0 and np.max(cells) < 4 for cells in path)


def test_environment_passes_gymnasium_checker():
    name = "scenelogic.worlds.pushing_env:scenelogic/BlockPushing-v0"
    check_env(gymnasium.make(name, rule="team", objects=3, size=32).unwrapped)


def test_episodes_round_trip_in_c_swm_layout(tmp_path):
    episodes = Pushing("team", 3, 32).episodes("train", 12, 3, 0)
    write_episodes(episodes, tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["11/next_obs"].shape == (3, 3, 32, 32) and 0.5 < file["11/obs"][:].max() <= 1
    for written, read in zip(episodes, read_episodes(tmp_path / "a.h5"), strict=True):
        assert all(np.array_equal(getattr(written, key), getattr(read, key)) for key in ("obs", "action", "next_obs"))


@pytest.mark.parametrize(
    "change",
    [
        lambda frames: frames,
        lambda frames: frames / 255,
        lambda frames: frames.astype(np.float32),
        lambda frames: frames.astype(np.int64).transpose(0, 3, 1, 2),
    ],
)
def test_episode_accepts_other_array_layouts(change):
    frames = np.random.default_rng(0).integers(256, size=(5, 6, 8, 3), dtype=np.uint8)
    episode = Episode.of(change(frames), [[1.0], [2.0], [3.0], [0.0]])
    assert np.array_equal(episode.obs, frames[:4]) and np.array_equal(episode.next_obs, frames[1:])
    assert np.array_equal(Episode.of(change(frames)[0], [1, 2]).obs, frames[:1])


FRAMES = np.zeros((4, 3, 8, 8), np.float32)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"action": [1, 2]}, "2 actions, but 4 frames"),
        ({"next_obs": FRAMES[:3]}, "3 in next_obs"),
        ({"next_obs": FRAMES[..., :6]}, "6 x 8 in next_obs"),
        ({"obs": np.zeros((4, 5, 8, 8))}, "not 4 x 5 x 8 x 8"),
        ({"obs": FRAMES - 1}, "scale it"),
        ({"obs": FRAMES * np.nan}, "nan"),
        ({"action": [0.5] * 4}, "whole number"),
        ({"action": np.eye(4) + np.eye(4)[::-1]}, "one whole number"),
        ({"action": ["a"] * 4}, "must hold numbers"),
        ({"action": None}, "no array named action"),
        ({"obs": h5py.ExternalLink("other.h5", "obs")}, "another file"),
        ({"obs": h5py.SoftLink("/0/far/obs"), "far": h5py.ExternalLink("other.h5", "0")}, "is a link"),
        ({"obs": 1.0}, "not one number"),
    ],
)
def test_invalid_episode_is_rejected_with_cause(tmp_path, changes, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for key, value in {"obs": FRAMES, "action": [0] * 4, "next_obs": FRAMES, **changes}.items():
            if value is not None:
                file[f"0/{key}"] = value
    with pytest.raises(InputError, match=cause):
        read_episodes(tmp_path / "a.h5")[0]
    if "next_obs" not in changes:
        with pytest.raises(InputError, match=cause):
            read_episodes(tmp_path / "a.h5", given=1)[0]


@pytest.mark.parametrize(("name", "member", "cause"), [("1", h5py.SoftLink("/gone"), "link"), (b"\xe9", 0, "UTF-8")])
def test_inaccessible_episode_raises_input_error(tmp_path, name, member, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["0/obs"], file["0/action"], file[name] = FRAMES, [0] * 4, member
    with pytest.raises(InputError, match=cause):
        read_episodes(tmp_path / "a.h5")


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_binary_frames_scale_to_black_and_white(dtype):
    assert np.array_equal(Episode.of(np.eye(8, dtype=dtype)[None], [0]).obs[0, ..., 0], 255 * np.eye(8))


def test_oversized_array_is_rejected_before_reading(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("0/obs", (10**6, 3, 1000, 1000), "f4", chunks=True)
        file["0/action"] = [0]
    with pytest.raises(InputError, match="limit"):
        read_episodes(tmp_path / "a.h5")[0]
