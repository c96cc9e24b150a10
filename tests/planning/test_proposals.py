"""Predicates that a chat model proposes and a labeller evaluates."""

import re

import numpy as np
import pytest

from scenelogic import InputError, Options, pddl
from scenelogic.errors import BadReplyError
from scenelogic.evaluation.pddl import PddlEvalConfig, evaluate_pddl
from scenelogic.formats.symbols import Atom
from scenelogic.planning.predicates.pool import CandidatePool, CandidateSources
from scenelogic.storage.cache import DiskCache
from scenelogic.worlds.cooking import make_world


class ScriptedChat:
    identity = "proposer"

    def __init__(self, *replies):
        self.replies, self.calls = replies, 0

    def chat(self, prompt, read, *, system="", pictures=()):
        self.calls += 1
        assert pictures
        try:
            return read(self.replies[len(pictures) == 1])
        except ValueError as error:
            raise BadReplyError(str(error)) from None


class DarknessLabeller:
    """Answers yes if the centre of the latest image is dark."""

    identity = "darkness"

    def __init__(self):
        self.questions = []

    def yes_or_no(self, region, question):
        self.questions.append(question)
        latest = region.picture[:, region.picture.shape[1] // 2 :] if "right half" in question else region.picture
        height, width = np.array(latest.shape[:2]) // 2
        return float(latest[height - 3 : height + 3, width - 12 : width + 12, 0].mean() < 150)


def test_proposals_are_lifted_labelled_in_context_and_cached(tmp_path):
    demos = [make_world("more-burgers").demonstrate(0, 1)]
    chat, labeller = ScriptedChat("1. IsGrilled(Patty1)\n2. Hot(oven)\n3. On(patty1, patty1)"), DarknessLabeller()
    sources = CandidateSources(False, False, False, chat, labeller, DiskCache(tmp_path))
    pool = CandidatePool(demos, sources)
    assert [(candidate.name, candidate.types) for candidate in pool.candidates if not candidate.given] == [
        ("grilled", ("patty",))
    ]
    assert [Atom("grilled", ("patty1",)) in state for state in pool.traces[0].states] == [False] * 3 + [True] * 5
    assert labeller.questions[0] == "Is the patty grilled?"
    assert re.search(r"before cook\(.*the answer was no", labeller.questions[3])
    assert len(labeller.questions) < len(demos[0].states)
    calls = chat.calls
    CandidatePool(demos, sources)
    assert chat.calls == calls


def test_pool_falls_back_to_adjectives_without_atoms():
    demos = [make_world("more-burgers").demonstrate(0, 1)]
    pool = CandidatePool(
        demos, CandidateSources(False, False, False, ScriptedChat("A robot and a bun.", "Brown."), DarknessLabeller())
    )
    assert ("patty",) in [candidate.types for candidate in pool.candidates if candidate.name.startswith("brown")]
    with pytest.raises(BadReplyError, match="no usable predicate"):
        CandidatePool(
            demos,
            CandidateSources(False, False, False, ScriptedChat("A robot.", "I cannot say, sorry."), DarknessLabeller()),
        )


def test_planning_labels_proposed_predicates(tmp_path):
    world, options = (
        make_world("more-burgers"),
        Options(chat=ScriptedChat("Cooked(patty1)"), labeller=DarknessLabeller()),
    )
    demos = [world.demonstrate(100, index) for index in range(4)]
    assert "cooked" in pddl.learn(demos, tmp_path, options=options).model.meanings
    task = world.start(100, 0)
    with pytest.raises(InputError, match="name one with --labeller"):
        pddl.plan(tmp_path, task)
    assert pddl.execute(tmp_path, task, lambda skill: world.step(skill)[0], options=options).status == "ok"
    assert world.solved()


def test_chat_chooses_method_keeps_chosen_predicates():
    def count_solved(choice):
        class ChoosingChat(ScriptedChat):
            def chat(self, prompt, read, *, system="", pictures=()):
                return read("Dark(kettle)" if pictures else " ".join(re.findall(choice, prompt)))

        options = Options(chat=ChoosingChat(), labeller=DarknessLabeller(), cache=False)
        metrics = evaluate_pddl(["kitchen"], ["chat-chooses"], PddlEvalConfig([100], 1), options, print)
        return metrics.sections["solved: chat-chooses, one look"]["kitchen"]["right"]

    assert (count_solved(r"knob-angle-near-minus1(?=:)|knob-angle-near-0(?=:)"), count_solved("dark")) == (1, 0)
