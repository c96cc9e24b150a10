"""Learning smooth motion."""

from pathlib import Path

import numpy as np
import pytest
from games import record_balls

import scenelogic
from scenelogic import dynamics
from scenelogic.errors import InputError
from scenelogic.formats.episodes import Episode

STORED = Path(__file__).parents[1] / "stored" / "dynamics-motion-v1"


def test_gravity_walls_and_collisions_of_identical_balls_are_learned(tmp_path):
    world = {"gravity": 0.3, "colors": ((250, 250, 250),) * 2}
    learned = dynamics.learn(record_balls(40, 0, **world), tmp_path)
    assert (learned.kind, learned.status) == ("motion", "ok")
    assert learned.physics.pushes[0][0] == pytest.approx((0.3, 0), abs=0.03) and learned.physics.contact > 0.8
    assert "bounce off walls" in learned.to_html()
    error, baseline = dynamics.predict(tmp_path, record_balls(20, 1, 10, **world), given=2).errors
    assert error < 0.25 * baseline


def test_velocity_needs_two_frames_or_stacked_ones():
    episodes = record_balls(10, 1, 10)
    result = dynamics.predict(STORED, episodes)
    assert result.status == "unsure" and "--given 2" in result.reason

    def stack_frames(episode):
        stacks = np.concatenate([episode.obs, episode.next_obs], axis=-1).transpose(0, 3, 1, 2)
        return Episode.of(stacks[:-1], episode.action[1:], stacks[1:])

    stacked, given = (
        dynamics.predict(STORED, list(map(stack_frames, episodes))),
        dynamics.predict(STORED, episodes, given=2),
    )
    assert stacked.status == "ok" and stacked.errors == pytest.approx(given.errors)
    assert given.errors[0] < 0.25 * given.errors[1]
    assert scenelogic.ask(given.get_state(0).scene, "How many red circles are there?").answer == "1"
    with pytest.raises(InputError, match="smooth motion"):
        dynamics.plan(STORED, episodes[0].obs[0], "the balls collide")
