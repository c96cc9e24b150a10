from dataclasses import replace

import numpy as np
import pytest
from symbolic import atoms

from scenelogic.evaluation.selection import run_noisy_trial
from scenelogic.formats.pddl import parse_domain
from scenelogic.formats.pddl_writer import format_pddl_domain
from scenelogic.formats.symbols import Action, Atom, Problem, Trace
from scenelogic.planning.candidates import CandidatePredicate, Vote, VotedPredicate, tally_votes
from scenelogic.planning.execution.beliefs import BeliefState
from scenelogic.planning.planner import plan
from scenelogic.planning.predicates.hill_climb import SelectionOptions, select_predicates

OBJECTS = {"cup": "cup", "sponge": "tool", "fork": "tool"}
GOAL = CandidatePredicate("served", ("cup",), given=True, exact=True)
POOL = [
    GOAL,
    CandidatePredicate("held", ("tool",)),
    CandidatePredicate("soft", ("tool",)),
    CandidatePredicate("dirty", ("cup",)),
    CandidatePredicate("clean", ("cup",), cost=2),
    CandidatePredicate("blue", ("cup",)),
]


def make_washing_trace(index):
    """Take the sponge, wash the cup with it, and serve the cup."""
    static = "soft sponge" + ", blue cup" * (index % 2)
    changing = ["dirty cup", "dirty cup, held sponge", "clean cup, held sponge", "clean cup, held sponge, served cup"]
    actions = (Action("take", ("sponge",)), Action("wash", ("cup", "sponge")), Action("serve", ("cup",)))
    states = tuple(atoms(f"{static}, {text}") for text in changing)
    return Trace(f"demo{index}", OBJECTS, states, actions, atoms("served cup"))


def flip_atoms(trace, index, text):
    return replace(trace, states=(*trace.states[:index], trace.states[index] ^ atoms(text), *trace.states[index + 1 :]))


TRACES = [make_washing_trace(index) for index in range(12)]


def test_select_predicates_keeps_only_needed_predicates():
    selection = select_predicates(TRACES, POOL, {})
    assert {predicate.name for predicate in selection.chosen} == {"served", "held", "soft", "not-dirty"}
    scores = [entry.score for entry in selection.rounds]
    assert scores == sorted(scores, reverse=True)
    domain, objects = selection.learned.domain, {"fork": "tool", "rag": "tool", "mug": "cup"}
    state = tally_votes(selection.chosen, atoms("soft rag, dirty mug"), objects, {})
    steps = plan(domain, Problem(objects, state, atoms("served mug"))).plan
    assert list(map(str, steps)) == ["(take rag)", "(wash mug rag)", "(serve mug)"]
    assert parse_domain(format_pddl_domain(domain)).predicates == domain.predicates


@pytest.mark.parametrize("atom", ["held sponge", "held fork", "dirty cup", "soft sponge"])
@pytest.mark.parametrize("index", range(4))
def test_one_flipped_atom_adds_no_operator(atom, index):
    learned = select_predicates([flip_atoms(TRACES[0], index, atom), *TRACES[1:]], POOL[:4], {}).learned
    assert learned.domain.operators == select_predicates(TRACES, POOL[:4], {}).learned.domain.operators
    assert all(len(evidence.steps) == 12 for evidence in learned.evidence.values())


def test_rare_operator_is_pruned_with_warning():
    exact = [replace(candidate, exact=True) for candidate in POOL]
    traces = [flip_atoms(TRACES[0], 3, "held fork"), *TRACES[1:] * 2]
    learned = select_predicates(traces, exact, {}, SelectionOptions(select=False)).learned
    assert [operator.name for operator in learned.domain.operators] == ["serve", "take", "wash"]
    assert "demo0, step 3" in learned.warnings[0]


def test_skill_gets_operator_per_outcome_and_extra_parameters():
    def make_lift_trace(before, after):
        objects = dict.fromkeys("abc", "block")
        return Trace("demo", objects, (atoms(before), atoms(after)), (Action("lift", ("a",)),), atoms("up a"))

    pool = [
        CandidatePredicate(name, ("block",) * arity, given=True, exact=True) for name, arity in (("up", 1), ("on", 2))
    ]
    traces = [
        make_lift_trace("on a b", "up a"),
        make_lift_trace("on a c, on c b", "up a, on c b"),
        make_lift_trace("on b c", "up a, on b c"),
    ]
    domain = select_predicates(traces, pool, {}).learned.domain
    assert [len(operator.parameters) for operator in domain.operators] == [2, 1]
    assert domain.operators[0].preconditions == domain.operators[0].deletes == atoms("on ?block ?block-2")
    assert domain.operators[0].get_skill(("x", "y")) == Action("lift", ("x",))


def test_select_predicates_returns_model_at_node_budget():
    selection = select_predicates(TRACES, POOL, {}, SelectionOptions(max_nodes=2))
    assert selection.learned.domain.operators


def test_synonyms_and_antonyms_vote():
    wet = VotedPredicate("wet", (), (Vote("wet"), Vote("damp"), Vote("dry", negated=True)))
    assert tally_votes([wet], atoms("damp"), {}, {}) == {Atom("wet")}
    assert not tally_votes([wet], atoms("wet, dry"), {}, {})


def test_belief_state_needs_two_observations_to_override_effect():
    domain = select_predicates(TRACES, POOL, {}).learned.domain
    beliefs = BeliefState({"held": ("tool",)}, OBJECTS, {})
    beliefs.apply_effects(domain.operator("take"), ("sponge",))
    assert beliefs.update_state(atoms("served cup")) == atoms("held sponge, served cup")
    assert not beliefs.update_state(frozenset())


def test_selection_solves_burgers_with_noisy_candidates():
    selection, solved = run_noisy_trial("more-burgers", 100, 0.1, 3, tasks=2)
    assert len(selection.rounds) == 2 and len(selection.learned.domain.operators) == 6
    assert all(np.isclose(selection.learned.noise[entry.added], 0.1, atol=0.04) for entry in selection.rounds)
    assert solved["solved, looking after each step"] == 2 and solved["solved with no invented predicate"] == 0
