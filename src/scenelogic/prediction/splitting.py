"""Orders, checks and splits the training episodes, in the same way for every kind of model."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import InputError, quote_text
from scenelogic.formats.episodes import Episode, Frames, LazyEpisodes, format_size

HELD_OUT_STEPS = 40
MAX_ACTIONS = 1000

_MAX_HELD_OUT = 20
_CACHE_BYTES = 2**29


def sort_episodes(episodes: Sequence[Episode]) -> LazyEpisodes:
    """Check `episodes`, and order them by a digest of their content, so that their order does not affect a model.

    Raises:
        InputError: There are too few episodes or too many actions, or frames are missing or differ in size.
    """
    if len(episodes) < 2:
        raise InputError("learning needs two or more episodes, as some are held out to test the model")
    cache: dict[int, Episode] = {}
    digests, actions, byte_count = [], set(), 0
    for index, episode in enumerate(episodes):
        name = quote_text(episode.name or str(index))
        if episode.next_obs is None:
            raise InputError(f"episode {name} has no next_obs, which learning needs")
        if episode.obs.shape[1:] != (first := cache.setdefault(0, episode).obs).shape[1:]:
            sizes = f"{format_size(episode.obs)}, but others have {format_size(first)}"
            raise InputError(f"episode {name} has frames of {sizes}")
        digests.append(hashlib.sha256(episode.action.astype(np.int64).tobytes() + episode.obs[0].tobytes()).digest())
        actions.update(episode.action.tolist())
        byte_count += episode.obs.nbytes * (2 - np.may_share_memory(episode.obs, episode.next_obs))
        if byte_count < _CACHE_BYTES:
            cache[index] = episode
    if len(actions) > MAX_ACTIONS:
        raise InputError(f"the episodes use {len(actions):,} different actions; the limit is {MAX_ACTIONS:,}")

    def load_episode(index: int) -> Episode:
        episode = cache.get(index) or episodes[index]
        return replace(episode, name=episode.name or str(index))

    order = sorted(range(len(episodes)), key=digests.__getitem__)
    return LazyEpisodes(range(len(order)), lambda position: load_episode(order[position]))


def count_training_episodes(episode_count: int) -> int:
    """Return how many of the first episodes are for training. The others are held out."""
    return episode_count - min(max(episode_count // 12, 1), _MAX_HELD_OUT)


def split_runs(episode: Episode) -> Iterator[tuple[Frames, NDArray[np.int64]]]:
    """Yield the frames and the actions of each span in which a step starts where the last one ended."""
    assert episode.next_obs is not None
    steps = range(1, len(episode.action))
    starts = [0, *(step for step in steps if not np.array_equal(episode.obs[step], episode.next_obs[step - 1]))]
    for start, end in zip(starts, [*starts[1:], len(episode.action)], strict=True):
        yield np.concatenate([episode.obs[start : start + 1], episode.next_obs[start:end]]), episode.action[start:end]
