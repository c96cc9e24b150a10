import contextlib
import re

import numpy as np
import pytest
from symbolic import DELIVERY, atoms, delivery_problem, random_task, random_walk, trace_text

from scenelogic.errors import InputError
from scenelogic.formats.pddl import parse_domain, parse_problem, read_domain
from scenelogic.formats.pddl_writer import format_pddl_domain, format_pddl_problem, sanitize_names
from scenelogic.formats.symbols import Domain
from scenelogic.formats.traces import parse_traces, read_traces

PROBLEM = "(define (problem p) (:domain delivery) (:objects bot - robot) (:init {}) (:goal {}))"


def test_domain_and_problem_round_trip():
    rng = np.random.default_rng(0)
    for _ in range(100):
        domain, problem = random_task(rng)
        assert parse_domain(format_pddl_domain(domain)) == domain
        assert parse_problem(format_pddl_problem(problem, domain), domain) == problem


def test_read_domain_ignores_case_comments_and_crlf(tmp_path):
    text = "; a (comment\n" + format_pddl_domain(DELIVERY).upper().replace("\n", " ; more )\r\n")
    (tmp_path / "d.pddl").write_text(text, encoding="utf-8-sig", newline="")
    assert read_domain(tmp_path / "d.pddl") == DELIVERY


def test_action_costs_are_not_atoms_and_either_is_widened():
    domain = parse_domain("""(define (domain d) (:types a b - c) (:predicates (p ?x - (either a b)))
        (:functions (total-cost)) (:action go :parameters (?x - a) :effect (and (p ?x) (increase (total-cost) 2))))""")
    assert domain.predicates == {"p": ("c",)}
    assert domain.operators[0].adds == atoms("p ?x")
    text = "(define (problem p) (:init (= (total-cost) 0)) (:goal (and)) (:metric minimize (total-cost)))"
    assert not parse_problem(text, domain).initial


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(stamped ?parcel)", "(when (free ?robot) (stamped ?parcel))", "action stamp: conditional effects"),
        ("(door ?from ?to)", "(or (door ?from ?to) (door ?to ?from))", "disjunctions"),
        ("(door ?from ?to)", "(forall (?r - room) (locked ?r))", "quantifiers"),
        ("(:action go", "(:durative-action go", "durative actions"),
        ("(door ?from ?to)", "(dor ?from ?to)", "did you mean 'door'"),
        ("(door ?from ?to)", "(door ?from)", "door takes 2 arguments"),
        ("(door ?from ?to)", "(door ?from ?where)", "unknown object '?where'"),
        ("office - room", "office - rooom", "unknown type 'rooom'"),
        ("thing - object", "thing - robot", "cycle"),
        ("(:action drop", "(:action take", "declared twice"),
        ("(:predicates", "((:predicates", "never closed"),
        ("(:predicates", "(" * 5000, "nested more than"),
    ],
)
def test_parse_domain_rejects_invalid_input(old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_domain(format_pddl_domain(DELIVERY).replace(old, new))


@pytest.mark.parametrize(
    ("initial", "goal", "message"),
    [("(free bott)", "(and)", "did you mean 'bot'"), ("", "(stamped bot)", "bot has the type robot, not parcel")],
)
def test_parse_problem_rejects_invalid_input(initial, goal, message):
    with pytest.raises(InputError, match=message):
        parse_problem(PROBLEM.format(initial, goal), DELIVERY)


def test_corrupt_files_raise_only_input_error():
    rng = np.random.default_rng(0)
    problem = delivery_problem(rng)
    readers = {
        format_pddl_domain(DELIVERY): parse_domain,
        format_pddl_problem(problem, DELIVERY): lambda text: parse_problem(text, DELIVERY),
        trace_text(random_walk(DELIVERY, problem, 2, rng)): lambda text: parse_traces(text, DELIVERY),
    }
    for text, read in readers.items():
        tokens, accepted = re.findall(r"[()]|[^\s()]+", text), 0
        for _ in range(600):
            damaged = list(tokens)
            for index in rng.integers(len(tokens), size=2):
                damaged[index] = str(rng.choice(["", "()", "(not)", "(either)", "-", "(())", rng.choice(tokens)]))
            with contextlib.suppress(InputError):
                read(" ".join(damaged))
                accepted += 1
        assert accepted < 300


def test_writer_sanitizes_names_and_notes():
    names = sanitize_names(["Top Bun", "top-bun", "top bun", "and", "2nd", "crème", "a) (:action x", "杯"])
    assert len(set(names.values())) == len(names)
    domain = Domain("d", {}, dict.fromkeys(names.values(), ()))
    assert parse_domain(format_pddl_domain(domain, {"top_bun": "one\n(:action x)\rtwo"})) == domain
    with pytest.raises(InputError, match="not a PDDL name"):
        format_pddl_domain(Domain("d", {}, {"top bun": ()}))


def test_trace_round_trips_with_inferred_types(tmp_path):
    rng = np.random.default_rng(0)
    trace = random_walk(DELIVERY, delivery_problem(rng), 30, rng)
    (tmp_path / "0_traj").write_text(trace_text(trace).upper())
    (tmp_path / ".hidden").write_text("not a trace")
    (tmp_path / "signature.pddl").write_text(format_pddl_domain(DELIVERY))
    (tmp_path / "model.json").write_text("{}")
    (read,) = read_traces([tmp_path], DELIVERY)
    assert (read.states, read.actions, read.objects) == (trace.states, trace.actions, trace.objects)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("(:state) (:action (stamp bot p))", "step 1: the state is missing"),
        ("(:state) (:action (stamp bot p)) (:state) (:action (stomp bot p)) (:state)", "step 2: unknown action"),
        ("(:state) (:action (stamp bot bot)) (:state)", "step 1: .* has the type robot, not parcel"),
        ("(:state (lost p))", "step 0: unknown predicate 'lost'"),
        ("(:state) (:state)", "step 1: expected .:action"),
    ],
)
def test_trace_error_gives_step(body, message):
    with pytest.raises(InputError, match=f"demo, {message}"):
        parse_traces(f"(:trajectory {body})", DELIVERY, "demo")
