"""Small domains, and slow reference implementations of their semantics, for the planning tests."""

import itertools
from dataclasses import replace

from scenelogic.formats.pddl import parse_domain
from scenelogic.formats.symbols import (
    Action,
    Atom,
    Domain,
    Operator,
    Problem,
    Trace,
    enumerate_atoms,
    list_terms_of_type,
)

DELIVERY = parse_domain("""
(define (domain delivery)
  (:requirements :strips :typing :negative-preconditions)
  (:types room thing - object robot parcel - thing)
  (:constants office - room)
  (:predicates (at ?t - thing ?r - room) (door ?a ?b - room) (locked ?r - room) (free ?r - robot)
               (carries ?r - robot ?p - parcel) (stamped ?p - parcel))
  (:action go :parameters (?robot - robot ?from ?to - room)
    :precondition (and (at ?robot ?from) (door ?from ?to) (not (locked ?to)))
    :effect (and (at ?robot ?to) (not (at ?robot ?from))))
  (:action take :parameters (?robot - robot ?parcel - parcel ?room - room)
    :precondition (and (at ?robot ?room) (at ?parcel ?room) (free ?robot))
    :effect (and (carries ?robot ?parcel) (not (at ?parcel ?room)) (not (free ?robot))))
  (:action drop :parameters (?robot - robot ?parcel - parcel ?room - room)
    :precondition (and (at ?robot ?room) (carries ?robot ?parcel))
    :effect (and (at ?parcel ?room) (free ?robot) (not (carries ?robot ?parcel))))
  (:action stamp :parameters (?robot - robot ?parcel - parcel)
    :precondition (and (at ?robot office) (carries ?robot ?parcel))
    :effect (stamped ?parcel)))
""")


def atoms(text):
    return frozenset(Atom(name, tuple(arguments)) for name, *arguments in map(str.split, text.split(",")) if name)


def signature_of(domain):
    return replace(domain, operators=tuple(Operator(op.name, op.parameters) for op in domain.operators))


def delivery_problem(rng, parcels=2):
    """Return a problem with a one-way ring of rooms, and a locked vault next to it."""
    ring = ["office", "hall", "store"]
    names = [f"parcel{index + 1}" for index in range(parcels)]
    objects = {"bot": "robot", **dict.fromkeys([*ring[1:], "vault"], "room"), **dict.fromkeys(names, "parcel")}
    facts = [f"door {source} {target}" for source, target in itertools.pairwise([*ring, ring[0]])]
    facts += [f"at {name} {rng.choice(ring)}" for name in ["bot", *names]]
    facts += ["free bot", "locked vault", f"door {rng.choice(ring)} vault", "door vault office"]
    goal = ",".join(f"stamped {name}, at {name} {rng.choice(ring)}" for name in names)
    return Problem(objects, atoms(",".join(facts)), atoms(goal))


def list_successors(domain, problem, state):
    objects = {**domain.constants, **problem.objects}
    return [
        (Action(operator.name, arguments), operator.after(state, arguments))
        for operator in domain.operators
        for arguments in itertools.product(
            *(list_terms_of_type(kind, objects, domain.types) for kind in operator.parameters.values())
        )
        if operator.is_applicable(state, arguments)
    ]


def random_walk(domain, problem, length, rng):
    states, actions = [problem.initial], []
    for _ in range(length):
        choices = list_successors(domain, problem, states[-1])
        action, state = choices[rng.integers(len(choices))]
        actions.append(action)
        states.append(state)
    return Trace("walk", {**domain.constants, **problem.objects}, tuple(states), tuple(actions))


def shortest_length(domain, problem):
    frontier, visited = {problem.initial}, {problem.initial}
    length = 0
    while frontier and not any(map(problem.is_solved_in, frontier)):
        length += 1
        successors = {successor for state in frontier for _, successor in list_successors(domain, problem, state)}
        frontier = successors - visited
        visited |= frontier
    return length if frontier else None


def random_task(rng):
    """Return a random domain and problem, with subtypes, a constant, equality, and negative conditions."""

    def sample_subset(items, max_count):
        return frozenset(items[index] for index in rng.integers(len(items), size=rng.integers(max_count + 1)))

    types, constants = {"big": "object", "small": "big"}, {"c": "big"}
    predicates = {"p": (), "q": ("big",), "r": ("small",), "s": ("small", "big")}
    operators = []
    for number in range(rng.integers(1, 5)):
        parameters = {f"?v{index}": str(rng.choice(list(types))) for index in range(rng.integers(3))}
        lifted = list(enumerate_atoms(predicates, parameters | constants, types))
        conditions = lifted + list(enumerate_atoms({"=": ("big", "big")}, parameters, types))
        parts = [sample_subset(*pair) for pair in ((conditions, 2), (lifted, 3), (lifted, 2), (conditions, 1))]
        operators.append(Operator(f"act{number}", parameters, *parts))
    objects = {"a": "small", "b": str(rng.choice(list(types)))}
    ground = list(enumerate_atoms(predicates, objects | constants, types))
    problem = Problem(objects, sample_subset(ground, 6), sample_subset(ground, 3), sample_subset(ground, 1))
    return Domain("random", types, predicates, tuple(operators), constants), problem


def trace_text(trace):
    states = [f"(:state {' '.join(map(str, sorted(state)))})" for state in trace.states]
    steps = [f"(:action {action})\n\n{state}" for action, state in zip(trace.actions, states[1:], strict=True)]
    return "\n\n".join(["(:trajectory", states[0], *steps, ")\n"])
