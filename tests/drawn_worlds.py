"""Small worlds that draw the states of a PDDL domain as colored boxes, with demonstrations from the planner."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image, ImageDraw
from symbolic import atoms

from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.pddl import parse_domain
from scenelogic.formats.symbols import Domain, Problem
from scenelogic.planning import planner
from scenelogic.scene import Box


@dataclass(frozen=True)
class DrawnWorld:
    """`sample(rng, size)` returns objects, a state and a goal. `lay_out(problem)` returns boxes and colors, back first.

    A skill has the first `arities[name]` arguments of its operator, or all of them.
    """

    domain: Domain
    sample: Callable
    lay_out: Callable
    arities: dict = field(default_factory=dict)

    def observe(self, problem):
        image, shapes = Image.new("RGB", (240, 200), "white"), self.lay_out(problem)
        for box, color in shapes.values():
            if box and color:
                ImageDraw.Draw(image).rectangle((box.left, box.top, box.right - 1, box.bottom - 1), color)
        return Observation((np.asarray(image),), boxes={name: (box,) for name, (box, _) in shapes.items()})

    def make_task(self, seed, size):
        """Return a solvable task, and its true problem."""
        rng = random.Random(seed)
        while True:
            objects, state, goal = self.sample(rng, size)
            problem = Problem(dict.fromkeys(objects, "object"), atoms(", ".join(state)), atoms(", ".join(goal)))
            if planner.plan(self.domain, problem).plan:
                return Demonstration(f"demo{seed}", objects, (self.observe(problem),), goal=problem.goal), problem

    def demonstrate(self, seed, size):
        task, problem = self.make_task(seed, size)
        states, skills = list(task.states), []
        for name, arguments in planner.plan(self.domain, problem).plan:
            problem = replace(problem, initial=self.domain.operator(name).after(problem.initial, arguments))
            states.append(self.observe(problem))
            skills.append(Skill(name, arguments[: self.arities.get(name)]))
        return replace(task, states=tuple(states), skills=tuple(skills))

    def apply_skills(self, problem, skills):
        """Return `problem` after `skills`, or None if one is not applicable."""
        for name, arguments, _ in skills:
            operator = self.domain.operator(name)
            rests = itertools.product(problem.objects, repeat=len(operator.parameters) - len(arguments))
            calls = (arguments + rest for rest in rests if operator.is_applicable(problem.initial, arguments + rest))
            if (call := next(calls, None)) is None:
                return None
            problem = replace(problem, initial=operator.after(problem.initial, call))
        return problem

    def is_solved_by(self, problem, skills):
        reached = self.apply_skills(problem, skills)
        return reached is not None and reached.is_solved_in(reached.initial)


def find_pairs(problem, predicate):
    return dict(atom.arguments for atom in sorted(problem.initial) if atom.predicate == predicate)


def sample_hanoi(rng, size):
    discs, pegs = [f"disc{index}" for index in range(size)], ["peg0", "peg1", "peg2"]

    def stack_discs():
        tops, facts = list(pegs), []
        for disc in reversed(discs):
            facts.append(f"on {disc} {tops[index := rng.randrange(3)]}")
            tops[index] = disc
        return facts, tops

    facts, tops = stack_discs()
    facts += [f"fits {small} {large}" for index, small in enumerate(discs) for large in discs[index + 1 :] + pegs]
    objects = dict.fromkeys(discs, "disc") | dict.fromkeys(pegs, "peg")
    return objects, facts + [f"clear {top}" for top in tops], stack_discs()[0]


def lay_out_hanoi(problem):
    shapes = {f"peg{index}": (Box(37 + 80 * index, 60, 43 + 80 * index, 180), "gray") for index in range(3)}
    above = {lower: upper for upper, lower in find_pairs(problem, "on").items()}
    for index in range(3):
        name, x, bottom = f"peg{index}", 40 + 80 * index, 180
        while name := above.get(name):
            radius = 14 + 6 * int(name[-1])
            shapes[name] = Box(x - radius, bottom - 18, x + radius, bottom), "firebrick"
            bottom -= 18
    return shapes


HANOI = DrawnWorld(
    parse_domain("""(define (domain hanoi) (:predicates (on ?a ?b) (clear ?a) (fits ?a ?b))
      (:action move :parameters (?d ?from ?to) :precondition (and (on ?d ?from) (clear ?d) (clear ?to) (fits ?d ?to))
        :effect (and (on ?d ?to) (clear ?from) (not (on ?d ?from)) (not (clear ?to)))))"""),
    sample_hanoi,
    lay_out_hanoi,
)


def get_cell_box(cell, margin=0):
    left, top = 20 + 40 * int(cell[-1]) + margin, 20 + 40 * int(cell[-2]) + margin
    return Box(left, top, left + 40 - 2 * margin, top + 40 - 2 * margin)


def sample_tiles(rng, size):
    cells = [f"cell{row}{column}" for row in range(2) for column in range(size)]
    tiles = [f"tile{index}" for index in range(len(cells) - 1)]
    start, end = rng.sample(cells, len(cells)), rng.sample(cells, len(cells))
    pairs = itertools.permutations(cells, 2)
    facts = [f"next {a} {b}" for a, b in pairs if abs(int(a[4:]) - int(b[4:])) in (1, 10)] + [f"empty {start[-1]}"]
    positions = ([f"at {tile} {cell}" for tile, cell in zip(tiles, order, strict=False)] for order in (start, end))
    return dict.fromkeys(tiles, "tile") | dict.fromkeys(cells, "cell"), facts + next(positions), next(positions)


def lay_out_tiles(problem):
    shapes = {name: (get_cell_box(name), "lightgray") for name in problem.objects if name.startswith("cell")}
    for tile, cell in find_pairs(problem, "at").items():
        shapes[tile] = get_cell_box(cell, 2), f"hsl({50 * int(tile[-1])}, 80%, 45%)"
    return shapes


TILES = DrawnWorld(
    parse_domain("""(define (domain tiles) (:predicates (at ?t ?c) (empty ?c) (next ?a ?b))
      (:action slide :parameters (?t ?from ?to) :precondition (and (at ?t ?from) (empty ?to) (next ?from ?to))
        :effect (and (at ?t ?to) (empty ?from) (not (at ?t ?from)) (not (empty ?to)))))"""),
    sample_tiles,
    lay_out_tiles,
)


def sample_maze(rng, size):
    cells = [f"cell{row}{column}" for row in range(size) for column in range(size)]
    free = rng.sample(cells, 2 * len(cells) // 3)
    pairs = itertools.product(cells, free)
    facts = [f"next {a} {b}" for a, b in pairs if abs(int(a[4:]) - int(b[4:])) in (1, 10)]
    facts += [f"at mouse {free[0]}", *(f"free {cell}" for cell in free)]
    return dict.fromkeys(cells, "cell") | {"mouse": "mouse"}, facts, [f"at mouse {free[1]}"]


def lay_out_maze(problem):
    cells = (name for name in problem.objects if name.startswith("cell"))
    shapes = {c: (get_cell_box(c), "white" if atoms(f"free {c}") <= problem.initial else "black") for c in cells}
    return shapes | {"mouse": (get_cell_box(find_pairs(problem, "at")["mouse"], 8), "brown")}


MAZE = DrawnWorld(
    parse_domain("""(define (domain maze) (:predicates (at ?m ?c) (free ?c) (next ?a ?b))
      (:action run :parameters (?m ?from ?to) :precondition (and (at ?m ?from) (next ?from ?to))
        :effect (and (at ?m ?to) (not (at ?m ?from)))))"""),
    sample_maze,
    lay_out_maze,
)


def sample_laundry(rng, size):
    """The sink is a room like the others, and differs only in color."""
    rooms, shirts = [f"room{index}" for index in range(3)], [f"shirt{index}" for index in range(size)]
    facts = [f"in robot {rng.choice(rooms)}", "free robot", f"sink {rng.choice(rooms)}"]
    facts += [f"at {shirt} {rng.choice(rooms)}" for shirt in shirts] + [f"dirty {shirt}" for shirt in shirts]
    goal = [f"at {shirt} {rng.choice(rooms)}" for shirt in shirts] + [f"clean {shirt}" for shirt in shirts[::2]]
    objects = {"robot": "robot"} | dict.fromkeys(rooms, "room") | dict.fromkeys(shirts, "shirt")
    return objects, facts + [f"room {room}" for room in rooms], goal


def lay_out_laundry(problem):
    shapes = {}
    for index in range(3):
        is_sink = atoms(f"sink room{index}") <= problem.initial
        shapes[f"room{index}"] = Box(80 * index + 2, 10, 80 * index + 78, 190), "lightblue" if is_sink else "wheat"
    x = 80 * int(find_pairs(problem, "in")["robot"][-1])
    shapes["robot"] = Box(x + 20, 20, x + 60, 50), "black"
    rooms = find_pairs(problem, "at")
    for shirt in (name for name in problem.objects if name.startswith("shirt")):
        left, top = (80 * int(rooms[shirt][-1]) + 10, 70 + 28 * int(shirt[-1])) if shirt in rooms else (0, 0)
        color = "orange" if atoms(f"clean {shirt}") <= problem.initial else "olive"
        shapes[shirt] = Box(left, top, left + 24, top + 20) if shirt in rooms else None, color
    return shapes


LAUNDRY = DrawnWorld(
    parse_domain("""(define (domain laundry)
      (:predicates (in ?r ?a) (at ?s ?a) (free ?r) (has ?r ?s) (sink ?a) (room ?a) (dirty ?s) (clean ?s))
      (:action go :parameters (?r ?to ?from) :precondition (and (in ?r ?from) (room ?to))
        :effect (and (in ?r ?to) (not (in ?r ?from))))
      (:action take :parameters (?r ?s ?a) :precondition (and (in ?r ?a) (at ?s ?a) (free ?r))
        :effect (and (has ?r ?s) (not (at ?s ?a)) (not (free ?r))))
      (:action drop :parameters (?r ?s ?a) :precondition (and (in ?r ?a) (has ?r ?s))
        :effect (and (at ?s ?a) (free ?r) (not (has ?r ?s))))
      (:action wash :parameters (?r ?s ?a) :precondition (and (in ?r ?a) (at ?s ?a) (sink ?a) (dirty ?s))
        :effect (and (clean ?s) (not (dirty ?s)))))"""),
    sample_laundry,
    lay_out_laundry,
    {"go": 2},
)
