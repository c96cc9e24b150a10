"""`eval selection`: predicate selection among many noisy candidates on Burger, and the speed of scoring sets.

The candidates simulate a vision model's proposals: synonyms and antonyms of Burger's hidden and given predicates, true
but irrelevant predicates, and random ones. Each of their labels may be flipped, in demonstrations and in tests.
"""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean

import numpy as np

from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.symbols import ROOT_TYPE, Atom, Problem, State, Trace, find_common_type, list_terms_of_type
from scenelogic.planning.candidates import CandidatePredicate, tally_votes
from scenelogic.planning.execution.replanning import execute_task
from scenelogic.planning.planner import plan
from scenelogic.planning.predicates.hill_climb import SelectionOptions, SelectionResult, make_scorer, select_predicates
from scenelogic.planning.predicates.pool import CandidatePool, CandidateSources
from scenelogic.progress import Progress
from scenelogic.worlds.cooking import World, make_world

_FAMILIES = ("bigger-burger", "more-burgers", "combo-burger")
_HIDDEN = {"cooked": ("patty",), "chopped": ("lettuce",), "hand_empty": ("robot",)}
_GIVEN = {"on": ("item", ROOT_TYPE), "holding": ("robot", "item"), "clear": ("item",), "on_ground": ("item",)}
_RANDOM_TYPES = (("item",), ("patty",), ("robot",), ("robot", "item"), ("item", "station"), ("station",))
_POOL_SIZE = 120
_TASK_COUNT = 10


@dataclass(frozen=True)
class _Proposal:
    """A candidate. Without a `meaning` it is random: sampled per task if `is_constant`, else per observation."""

    types: tuple[str, ...]
    meaning: Callable[[Observation, tuple[str, ...]], bool] | None = None
    is_constant: bool = False


def evaluate_selection(seeds: Sequence[int], noise: float, synonyms: int, progress: Progress) -> Metrics:
    """Run the trials with `synonyms` candidates for each hidden predicate, and labels flipped at the rate `noise`."""
    counter, seconds = RateCounter(), defaultdict(list)
    select_predicates(*_make_pool("kitchen", seeds[0]))  # Loading the compiled code is not timed.
    for name, seed in itertools.product(_FAMILIES, seeds):
        progress(f"{name}, seed {seed}")
        selection, solved = run_noisy_trial(name, seed, noise, synonyms)
        seconds[name].append(selection.seconds)
        for title, count in solved.items():
            counter.add(title, name, count, _TASK_COUNT)
    speeds = {name: _measure_throughput(name, seeds[0]) for name in ("kitchen", "coffee", *_FAMILIES)}
    sections = counter.get_rates()
    sections[f"seconds to choose among {_POOL_SIZE} candidates"] = {name: mean(seconds[name]) for name in seconds}
    for index, mode in enumerate(("while choosing", "each in full")):
        sections[f"sets scored a second, {mode}"] = {name: speed[index] for name, speed in speeds.items()}
    return Metrics(sections)


def run_noisy_trial(
    name: str, seed: int, noise: float, synonyms: int, tasks: int = _TASK_COUNT
) -> tuple[SelectionResult, Counter[str]]:
    """Return the selection, and the number of test tasks that each execution mode solves."""
    world, rng = make_world(name, drawn=False, reveal=True), np.random.default_rng(seed)
    proposals, demos = _make_proposals(synonyms, rng), world.demonstrations(seed)
    pool = [*_list_given(demos), *(CandidatePredicate(key, proposal.types) for key, proposal in proposals.items())]
    traces = [_make_trace(demo, _NoisyLabeller(proposals, demo, noise, rng)) for demo in demos]
    selection = select_predicates(traces, pool, world.types)
    given_only = select_predicates(traces, _list_given(demos), world.types)
    runners = {
        "solved, looking after each step": partial(_run_closed_loop, selection),
        "solved from one look": partial(_run_open_loop, selection),
        "solved with no invented predicate": partial(_run_closed_loop, given_only),
    }
    solved = Counter[str]()
    for (title, run), index in itertools.product(runners.items(), range(tasks)):
        task = world.start(seed, index)
        run(world, task, _NoisyLabeller(proposals, task, noise, rng))
        solved[title] += world.solved()
    return selection, solved


def _make_proposals(synonyms: int, rng: np.random.Generator) -> dict[str, _Proposal]:
    """Return shuffled and numbered proposals, so that neither their order nor their names leak information."""

    def has_atom(name: str, negated: bool, observation: Observation, arguments: tuple[str, ...]) -> bool:
        return (Atom(name, arguments) in observation.atoms) != negated

    proposals = [
        _Proposal(kinds, partial(has_atom, name, index % 3 == 2))
        for name, kinds in (_HIDDEN | _GIVEN).items()
        for index in range(synonyms)
    ]
    proposals += _generate_distractors()
    variants = itertools.cycle(itertools.product((True, False), _RANDOM_TYPES))
    fillers = itertools.islice(variants, max(0, _POOL_SIZE - len(proposals)))
    proposals += [_Proposal(kinds, None, is_constant) for is_constant, kinds in fillers]
    return {f"p{rank}": proposals[index] for rank, index in enumerate(rng.permutation(len(proposals)))}


def _generate_distractors() -> Iterator[_Proposal]:
    def is_below(feature: str, bound: int, observation: Observation, arguments: tuple[str, ...]) -> bool:
        return observation.features[arguments[0]][feature] < bound

    def has_sign(feature: str, sign: int, observation: Observation, arguments: tuple[str, ...]) -> bool:
        first, second = (observation.features[name][feature] for name in arguments)
        return bool(np.sign(first - second) == sign)

    for feature, kind, bound in itertools.product(("row", "col", "z"), ("robot", "item", "patty"), (1, 2, 3)):
        yield _Proposal((kind,), partial(is_below, feature, bound))
    for feature, kinds, sign in itertools.product(("row", "col"), (("robot", "item"), ("item", "station")), (-1, 0, 1)):
        yield _Proposal(kinds, partial(has_sign, feature, sign))


class _NoisyLabeller:
    """Labels the observations of one task."""

    def __init__(self, proposals: Mapping[str, _Proposal], task: Demonstration, noise: float, rng: np.random.Generator):
        self._proposals, self._noise, self._rng = proposals, noise, rng
        self._atoms = [
            Atom(name, arguments)
            for name, item in proposals.items()
            for arguments in itertools.product(
                *(list_terms_of_type(kind, task.objects, task.types) for kind in item.types)
            )
        ]
        self._constants = dict(zip(self._atoms, rng.random(len(self._atoms)) < 0.5, strict=True))

    def __call__(self, observation: Observation, names: set[str] | None = None) -> State:
        atoms = [atom for atom in self._atoms if names is None or atom.predicate in names]
        flips = self._rng.random(len(atoms)) < self._noise
        true = {atom for atom, flip in zip(atoms, flips, strict=True) if self._evaluate(atom, observation) != flip}
        return frozenset(true | {atom for atom in observation.atoms if atom.predicate not in _HIDDEN})

    def _evaluate(self, atom: Atom, observation: Observation) -> bool:
        proposal = self._proposals[atom.predicate]
        if proposal.meaning:
            return proposal.meaning(observation, atom.arguments)
        return bool(self._constants[atom] if proposal.is_constant else self._rng.random() < 0.5)


def _list_given(demos: Sequence[Demonstration]) -> list[CandidatePredicate]:
    used = defaultdict(set)
    for demo in demos:
        for name, arguments in frozenset().union(*(state.atoms for state in demo.states)):
            used[name].add(tuple(demo.objects[term] for term in arguments))
    types = demos[0].types
    kinds = {name: tuple(find_common_type(column, types) for column in zip(*used[name], strict=True)) for name in used}
    return [
        CandidatePredicate(name, kinds[name], 0, given=True, exact=True)
        for name in sorted(kinds.keys() - _HIDDEN.keys())
    ]


def _make_trace(demo: Demonstration, label: _NoisyLabeller) -> Trace:
    actions = tuple(skill.action for skill in demo.skills)
    return Trace(demo.name, demo.objects, tuple(map(label, demo.states)), actions, demo.goal)


def _label_state(
    selection: SelectionResult, task: Demonstration, label: _NoisyLabeller, state: Observation, _: object
) -> State:
    names = {vote.candidate for predicate in selection.chosen for vote in predicate.votes}
    return tally_votes(selection.chosen, label(state, names), task.objects, task.types)


def _run_closed_loop(selection: SelectionResult, world: World, task: Demonstration, label: _NoisyLabeller) -> None:
    abstract = partial(_label_state, selection, task, label)
    noisy = [name for name, noise in selection.learned.noise.items() if noise]
    execute_task(selection.learned.domain, task, abstract, lambda skill: world.step(skill)[0], noisy=noisy)


def _run_open_loop(selection: SelectionResult, world: World, task: Demonstration, label: _NoisyLabeller) -> None:
    domain, state = selection.learned.domain, _label_state(selection, task, label, task.states[0], None)
    for name, arguments in plan(domain, Problem(task.objects, state, task.goal)).plan:
        world.step(Skill(*domain.operator(name).get_skill(arguments)))


def _make_pool(name: str, seed: int) -> tuple[Sequence[Trace], Sequence[CandidatePredicate], Mapping[str, str]]:
    world = make_world(name)
    pool = CandidatePool([world.demonstrate(seed, index) for index in range(10)], CandidateSources())
    return pool.traces, pool.candidates, pool.types


def _measure_throughput(name: str, seed: int) -> tuple[float, float]:
    """Return the sets scored per second during selection, and without pruning for the given predicates plus one."""
    data = _make_pool(name, seed)
    selection = select_predicates(*data)
    start = time.perf_counter()
    scorer = make_scorer(*data, SelectionOptions())
    given = tuple(index for index, predicate in enumerate(scorer.predicates) if predicate.given)
    for index in range(len(given), len(scorer.predicates)):
        scorer.score((*given, index))
    return round(selection.scored / selection.seconds), round(scorer.searched / (time.perf_counter() - start))
