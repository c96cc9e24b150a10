"""Reading plans, and validating them step by step."""

import json
from dataclasses import replace

import pytest
from fuzzing import damaged_text, done_or_refused, fuzzed

from scenelogic.errors import ProgramError
from scenelogic.formats.pddl import parse_domain, parse_problem
from scenelogic.formats.plans import parse_plan
from scenelogic.formats.symbols import Action, Atom
from scenelogic.planning.plan_validation import validate_plan

DOMAIN = parse_domain("""
    (define (domain rooms) (:types room robot) (:predicates (at ?r - robot ?x - room) (door ?x ?y - room))
      (:action move :parameters (?r - robot ?x ?y - room)
        :precondition (and (at ?r ?x) (door ?x ?y)) :effect (and (at ?r ?y) (not (at ?r ?x)))))""")
DOMAIN = replace(DOMAIN, operators=(replace(DOMAIN.operators[0], skill=Action("Go", ("?r", "?y"))),))
PROBLEM = parse_problem(
    """(define (problem p) (:domain rooms) (:objects r - robot a b c - room)
      (:init (at r a) (door a b) (door b c)) (:goal (at r c)))""",
    DOMAIN,
)
PLANS = [
    "; A plan of 2 steps\r\n(move r a b)\r\n\r\n(MOVE R B C)\r\n; cost = 2 (unit cost)",
    "0.000: (move r a b) [1.000]\n1.000: (move r b c) [1.000]",
    "A plan of 2 steps\nNote: a remark\n   1  Go(r, b)[0.5, 2]\n   2  Go(r, c)",
    json.dumps({"status": "ok", "plan": ["(move r a b)", "(move r b third)"]}),
]


def validate_text(text):
    return validate_plan([action for action, _ in parse_plan(text)], DOMAIN, PROBLEM, {"third": "c"})


@pytest.mark.parametrize("text", PLANS)
def test_valid_plan_has_the_effects_of_each_step(text):
    effects, reason = validate_text(text)
    assert reason is None and effects[1] == ({Atom("at", ("r", "c"))}, {Atom("at", ("r", "b"))})


@pytest.mark.parametrize(
    ("text", "step_count", "reason"),
    [
        ("(move r a b)", 1, "the goal still needs (at r c)"),
        ("(move r a b)\n(move r a b)", 1, "it needs (at r a)"),
        ("Go(r, c)", 0, "no other objects meet its preconditions"),
        ("(move a a b)", 0, "it needs a to be of type robot"),
        ("(move r a)", 0, "move takes other arguments"),
        ("(mov r a b)", 0, "the model has no action mov (did you mean 'move'?)"),
        ("(move r a d)", 0, "the task has no object d"),
    ],
)
def test_invalid_plan_names_its_step_and_cause(text, step_count, reason):
    validation = validate_text(text)
    assert (len(validation.effects), validation.reason) == (step_count, reason)


def test_malformed_line_has_its_span():
    with pytest.raises(ProgramError, match="line 2") as error:
        parse_plan("(move r a b)\n (move r")
    assert error.value.span == (14, 21)


@fuzzed(200)
def test_damaged_plan_is_validated_or_rejected(random):
    with done_or_refused():
        effects, reason = validate_text(damaged_text(random, random.choice(PLANS)))
        assert reason or len(effects) >= 2
