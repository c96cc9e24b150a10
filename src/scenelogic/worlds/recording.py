"""Records random episodes of an installed Gymnasium environment, from its rendered frames alone."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from importlib.util import find_spec
from typing import Any

import numpy as np

from scenelogic.errors import InputError, quote_text, summarize_error, translate_missing_extras
from scenelogic.formats.episodes import Episode

# Renderer settings by package. MiniGrid tints the agent's field of view, which is not a part of the game.
_RENDER_OPTIONS = {"minigrid": {"highlight": False, "tile_size": 16}}


def make_environment(env_id: str, options: Mapping[str, Any]) -> Any:
    """Return the environment `env_id`, which renders RGB arrays. `options` are its keyword arguments.

    Raises:
        InputError: It is not installed, rejects `options`, or does not have discrete actions.
    """
    with translate_missing_extras():
        import gymnasium

    module, _, name = env_id.rpartition(":")
    # A package registers its environments when it is imported, and their ids usually start with its name.
    package = module.partition(".")[0] or name.replace("/", "-").partition("-")[0].lower()
    try:
        if not module and name not in gymnasium.registry and package.isidentifier() and find_spec(package):
            importlib.import_module(package)
        environment = gymnasium.make(
            env_id, **{**_RENDER_OPTIONS.get(package, {}), **options, "render_mode": "rgb_array"}
        )
    except Exception as error:  # An environment's constructor may raise anything.
        raise InputError(f"cannot make the environment {quote_text(env_id)}: {summarize_error(error)}") from None
    if not isinstance(environment.action_space, gymnasium.spaces.Discrete):
        environment.close()
        raise InputError(f"{env_id} has actions in {summarize_error(environment.action_space)}; they must be Discrete")
    return environment


def record_episodes(environment: Any, count: int, steps: int, seed: int) -> Iterator[Episode]:
    """Yield `count` episodes of up to `steps` uniformly random actions, and close `environment`."""
    rng, space = np.random.default_rng(seed), environment.action_space
    with closing(environment):
        for _ in range(count):
            try:
                environment.reset(seed=int(rng.integers(2**31)))
                frames, actions = [np.array(environment.render())], []
                for action in (space.start + rng.integers(space.n, size=steps)).tolist():
                    _, _, terminated, truncated, _ = environment.step(action)
                    frames.append(np.array(environment.render()))
                    actions.append(action)
                    if terminated or truncated:
                        break
            except Exception as error:  # As in `make_environment`; a renderer's package may be missing.
                raise InputError(f"the environment failed: {summarize_error(error)}") from None
            yield Episode.of(frames, actions)
