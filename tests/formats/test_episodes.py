"""Minari datasets and stacked frames."""

import io

import h5py
import numpy as np
import pytest
from PIL import Image

from scenelogic.errors import InputError
from scenelogic.formats.episodes import read_episodes

FRAMES = np.linspace(30, 220, 5).astype(np.uint8)[:, None, None, None] + np.indices((16, 16, 3), np.uint8)[0]


def encode_jpeg(frame, quality):
    Image.fromarray(frame).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return np.frombuffer(stream.getvalue(), np.uint8)


@pytest.mark.parametrize("key", ["observations", "observations/pixels"])
@pytest.mark.parametrize("is_jpeg", [False, True])
def test_minari_directory_is_read(tmp_path, key, is_jpeg):
    (tmp_path / "data").mkdir()
    with h5py.File(tmp_path / "data" / "main_data.hdf5", "w") as file:
        group = file.create_group("episode_0")
        group["actions"], group["rewards"] = [3, 2, 1, 0], np.zeros(4)
        if is_jpeg:
            dataset = group.create_dataset(key, (5,), h5py.vlen_dtype(np.uint8))
            for index, frame in enumerate(FRAMES):
                dataset[index] = encode_jpeg(frame, 90 + 2 * index)
        else:
            group[key] = FRAMES
    (episode,), (start,) = read_episodes(tmp_path), read_episodes(tmp_path, given=2)
    assert np.abs(episode.next_obs - FRAMES[1:].astype(int)).max() <= 2 * is_jpeg
    assert episode.action.tolist() == [3, 2, 1, 0] and np.array_equal(start.obs, episode.obs[:2])


@pytest.mark.parametrize(
    ("key", "message"), [("observations", "neither frames nor JPEG"), ("observations/direction", "has no frames")]
)
def test_minari_dataset_without_frames_is_rejected(tmp_path, key, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["episode_0/actions"], file[f"episode_0/{key}"] = [0], np.ones((2, 9), np.uint8)
    with pytest.raises(InputError, match=message):
        read_episodes(tmp_path / "a.h5")[0]


@pytest.mark.parametrize("order", [1, -1])
def test_stacked_frames_are_read_in_either_order(tmp_path, order):
    stacks = np.concatenate([FRAMES[:-1], FRAMES[1:]][::order], axis=-1).transpose(0, 3, 1, 2) / 255
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["0/obs"], file["0/action"], file["0/next_obs"] = stacks[:-1], [0] * 3, stacks[1:]
    (episode,), (start,) = read_episodes(tmp_path / "a.h5"), read_episodes(tmp_path / "a.h5", given=1)
    assert np.array_equal(episode.obs, FRAMES[1:-1]) and np.array_equal(episode.next_obs, FRAMES[2:])
    assert np.array_equal(np.concatenate([start.previous, start.obs]), FRAMES[:2])


def write_images(directory, count, suffix="png"):
    """Write frames whose grey level is ten times their index."""
    directory.mkdir(parents=True)
    for index in range(count):
        Image.new("L", (6, 4), 10 * index).save(directory / f"frame{index}.{suffix}")


@pytest.mark.parametrize(
    ("subdirectory", "name", "text"),
    [
        ("", "actions.txt", "\ufeff" + "1\r\n" * 10 + "2\r\n"),
        ("frames", "Actions.csv", "action\n" + "1.0\n" * 10 + "2.0\n0.0\n"),
        ("", "actions.json", str([1] * 10 + [2])),
    ],
)
def test_directories_of_images_are_episodes(tmp_path, subdirectory, name, text):
    for episode_name in ("run 10", "run 2"):
        write_images(tmp_path / episode_name / subdirectory, 12)
        (tmp_path / episode_name / name).write_text(text, "utf-8")
    Image.new("L", (9, 9)).save(tmp_path / "goal.png")
    first, second = read_episodes(tmp_path)
    assert (first.name, second.name) == ("run 2", "run 10") and first.action.tolist() == [1] * 10 + [2]
    assert first.obs[:, 0, 0, 0].tolist() == [*range(0, 110, 10)] and first.next_obs[-1, 0, 0, 0] == 110
    assert read_episodes(tmp_path / "run 2", given=2)[0].obs.shape == (2, 4, 6, 3)


def test_images_without_actions_have_action_zero(tmp_path):
    write_images(tmp_path / "clip", 3, "jpg")
    assert read_episodes(tmp_path / "clip")[0].action.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "has images, but no actions.txt"), ("1 left", "not 'left'"), ("1", "has 3 images and 1 actions")],
)
def test_invalid_episode_directory_names_its_cause(tmp_path, text, message):
    for name, actions in (("a", "0 1"), ("b", text)):
        write_images(tmp_path / name, 3)
        if actions:
            (tmp_path / name / "actions.txt").write_text(actions)
    with pytest.raises(InputError, match=message):
        list(read_episodes(tmp_path))
