"""The simulated worlds, and the candidate predicates found in them."""

import pytest
from gymnasium.utils.env_checker import check_env

from scenelogic.formats.demonstrations import Skill
from scenelogic.formats.symbols import Atom
from scenelogic.planning.predicates.classifiers import build_frames
from scenelogic.planning.predicates.pool import CandidatePool, CandidateSources
from scenelogic.worlds.cooking import WORLDS, make_world


@pytest.mark.parametrize("name", ["combo-burger", "coffee", "kitchen"])
def test_world_passes_gymnasium_checker(name):
    world = make_world(name)
    world.reset(seed=0)
    check_env(world, skip_render_check=True)


@pytest.mark.parametrize(
    ("name", "holding", "empty_handed"), [("bigger-burger", 16, 12), ("more-burgers", 29, 25), ("combo-burger", 16, 12)]
)
def test_burger_task_lengths_match_paper(name, holding, empty_handed):
    world = make_world(name, drawn=False)
    assert [len(world.demonstrate(0, number, test=True).skills) for number in (0, 5)] == [holding, empty_handed]


@pytest.mark.parametrize("name", WORLDS)
def test_every_demonstrated_step_is_needed(name):
    world = make_world(name, drawn=False)
    for number in range(4):
        skills = world.demonstrate(1, number).skills
        assert world.solved()
        for skipped in range(len(skills)):
            world.start(1, number, test=False)
            for skill in skills[:skipped] + skills[skipped + 1 :]:
                world.step(skill)
            assert not world.solved(), skills[skipped]


def test_cooking_changes_no_feature_or_visible_atom():
    demonstration = make_world("more-burgers").demonstrate(0, 1)
    before, after = demonstration.states[2:4]
    assert demonstration.skills[2] == Skill("cook", ("robot", "patty1", "grill"))
    assert (before.features, before.atoms) == (after.features, after.atoms)


@pytest.mark.parametrize(
    ("name", "classifier", "hidden"),
    [
        ("combo-burger", "lettuce-after-chop", "chopped"),
        ("coffee", "jug-after-turn_machine_on", "jug_filled"),
        ("kitchen", "burner-after-move_and_turn_on_knob", "lit"),
    ],
)
def test_appearance_classifier_generalizes_to_new_task(name, classifier, hidden):
    world = make_world(name)
    pool = CandidatePool(
        [world.demonstrate(7, number) for number in range(3)], CandidateSources(features=False, for_all=False)
    )
    truths = []
    for frame in build_frames(make_world(name, reveal=True).demonstrate(7, 0, test=True)):
        truths.append({atom.arguments for atom in frame.observation.atoms if atom.predicate == hidden})
        assert {atom.arguments for atom in frame.label([pool.classifiers[classifier]]).atoms} == truths[-1]
    assert truths[0] != truths[-1]


def test_pool_contains_bounds_distances_and_quantifiers():
    pool = CandidatePool(make_world("coffee", drawn=False).demonstrations(7), CandidateSources())
    upright = pool.classifiers["jug-rotation-near-0"]
    assert -0.7 < upright.low < -0.1 and 0.1 < upright.high < 0.7
    assert any(name.startswith("jug-machine-distance") for name in pool.classifiers)
    assert [Atom("cup_filled-no-cup") in state for state in pool.traces[1].states] == [True] * 5 + [False]
