"""For any input text, each parser returns a usable result that round-trips, or raises a one-line error."""

from pathlib import Path

import numpy as np
import pytest
from fuzzing import damaged_text, done_or_refused, fuzzed

from scenelogic import Options, ask, check, concepts, draw
from scenelogic.english.commands.goals import parse_goal
from scenelogic.formats.demo_directories import read_task
from scenelogic.formats.pddl import parse_domain, parse_problem
from scenelogic.formats.pddl_writer import format_pddl_domain, format_pddl_problem
from scenelogic.formats.traces import parse_traces
from scenelogic.inversion.languages import NAMES, find_language
from scenelogic.language import get_query_language
from scenelogic.language.sampler import sample_program
from scenelogic.planning.model import Model
from scenelogic.scene import tabletop

STORED = Path(__file__).parents[1] / "stored"
DELIVERY = Path(__file__).parents[2] / "examples" / "delivery"

QUESTIONS = [
    "What color is the small cube that is left of the large metal thing?",
    "Are there more red things than spheres behind the cylinder?",
    "How many objects are either cubes or not shiny?",
    "Is the leftmost ball the same size as the second cube from the right?",
    "Do all 3 of the cubes have a different colour?",
    "Which is bigger, the cyan cylinder or the thing nearest to it?",
    "Are there at least two blocks between the red cube and the purple sphere's left side?",
]
PROMPTS = [
    "A photo of two red cubes and a small metal sphere to the left of a cylinder",
    "Three blocks: one is blue, and the others are not green. No dogs, 4k, (masterpiece:1.2)",
    "Behind the cube there is a pair of balls, each smaller than it, with nothing on top of them",
    "a man's hat between 2 to 5 cats that are sitting on the left, in the style of a sketch",
]
INSTRUCTIONS = [
    "Build a tower of size 3 using red cubes",
    "make a 4 block high staircase with alternating red and blue dice",
    "Build a tower as tall as the green tower, to the left of the red cube",
    "Finish the green tower so that it is 6 high",
    "Build a staircase of size 2 whose towers are replaced by staircases",
    "Build a tower of size three where no two neighbours have the same colour",
]
GOALS = ["fill every cup", "cup1 is filled and the cup2 is filled", "(and (cup_filled cup1))", "cup_filled(cup2)"]
NUMBERS = ["0", "-0", "+0", "-3", "0.0001", "1.5", "15", "99", "999.999", "9" * 30, "nan", "\u0663"]
DOMAIN = """(define (domain shelves) ; a comment
  (:requirements :strips :typing :negative-preconditions :equality)
  (:types box crate - thing place) (:constants floor - place)
  (:predicates (at ?t - (either box crate) ?p - place) (idle))
  (:action move :parameters (?t - thing ?from ?to - place)
    :precondition (and (at ?t ?from) (not (= ?from ?to)) (idle))
    :effect (and (not (at ?t ?from)) (at ?t ?to) (increase (total-cost) 1))))"""
PROBLEM = """(define (problem one) (:domain shelves) (:objects a - box top - place)
  (:init (at a floor) (idle) (= (total-cost) 0)) (:goal (and (at a top) (not (at a floor)))))"""
TRACE = """(:trajectory (:objects a - box) (:state (at a floor) (idle)) (:action (move a floor top))
  (:state (at a top) (not (idle))))"""


def mutate_sentence(random, sentences):
    return damaged_text(random, random.choice(sentences), " ".join(sentences).split())


@fuzzed(60)
def test_ask_handles_mutated_questions(scene, random):
    with done_or_refused():
        answer = ask(scene, mutate_sentence(random, QUESTIONS))
        assert answer.answer or answer.reason
        if answer.program:
            assert ask(scene, program=answer.program).answer == answer.answer


@fuzzed(60)
def test_ask_handles_mutated_programs(scene, random):
    language = get_query_language(tabletop.VOCABULARY)
    text = language.write(sample_program(language, np.random.default_rng(random.getrandbits(32)), most_nodes=12))
    with done_or_refused():
        answer = ask(scene, program=damaged_text(random, text, list(language.by_name)))
        assert ask(scene, program=answer.program).answer == answer.answer


@fuzzed(60)
def test_check_handles_mutated_prompts(scene, random):
    with done_or_refused():
        result = check(scene, mutate_sentence(random, PROMPTS), Options(labeller="none"))
        assert result.verdict in str(result).lower()


@pytest.mark.parametrize("name", NAMES)
@fuzzed(25)
def test_mutated_drawing_programs_round_trip(name, random):
    language = find_language(name)
    program = sample_program(language.grammar, np.random.default_rng(random.getrandbits(32)), most_nodes=20)
    words = language.write(program).replace("(", " ").replace(")", " ").split()
    # Replacing one token gives a well-typed program far more often than other mutations do.
    swapped = language.write(program).replace(f" {random.choice(words)}", f" {random.choice(NUMBERS)}", 1)
    with done_or_refused():
        text = random.choice([swapped, damaged_text(random, language.write(program), words)])
        assert language.read(language.write(language.read(text))) == language.read(text)
        assert draw(text, name, size=(32, 24)).picture.shape[:2] == (24, 32)


@fuzzed(60)
def test_build_handles_mutated_instructions(random):
    table = random.choice([None, DELIVERY.parent / "blocks.json"])
    with done_or_refused():
        built = concepts.build(mutate_sentence(random, INSTRUCTIONS), STORED / "concepts-v1.json", table)
        assert (built.to_json()["status"] == "ok" or built.to_json()["reason"]) and str(built)


@fuzzed(60)
def test_mutated_building_programs_round_trip(random):
    library = concepts.Library.load(STORED / "concepts-v1.json")
    text = "repeat(i, n, then(saved(tower(div(n, mod(i, 3)))), along(2, -1, then(place(0), focus(sub(i, 1), 0, n)))))"
    with done_or_refused():
        program = library.read_program(damaged_text(random, text, ["n", "m", "j", "999999", "-7", "mul"]), 1, 1)
        assert library.read_program(library.language.write(program), 1, 1) == program


@fuzzed(60)
def test_read_goal_handles_mutated_goals(random):
    model, task = Model.load(STORED / "pddl-model-seeing-v1"), read_task(STORED / "task-v1")
    with done_or_refused():
        assert parse_goal(mutate_sentence(random, GOALS), model.domain.predicates, task)


@fuzzed(150)
def test_mutated_pddl_domains_round_trip(random):
    with done_or_refused():
        domain = parse_domain(damaged_text(random, DOMAIN, [*DOMAIN.split(), "object", "forall"]))
        assert parse_domain(format_pddl_domain(domain)) == domain


@fuzzed(100)
def test_mutated_pddl_problems_round_trip(random):
    domain = parse_domain(DOMAIN)
    with done_or_refused():
        problem = parse_problem(damaged_text(random, PROBLEM, PROBLEM.split()), domain)
        reparsed = parse_problem(format_pddl_problem(problem, domain), domain)
        assert (reparsed.initial, reparsed.goal, reparsed.forbidden) == (
            problem.initial,
            problem.goal,
            problem.forbidden,
        )


@fuzzed(100)
def test_parse_traces_handles_mutated_traces(random):
    with done_or_refused():
        for trace in parse_traces(damaged_text(random, TRACE, TRACE.split()), parse_domain(DOMAIN)):
            assert len(trace.states) == len(trace.actions) + 1
            assert {name for state in trace.states for atom in state for name in atom.arguments} <= set(trace.objects)
