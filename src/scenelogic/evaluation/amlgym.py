"""`eval amlgym`: learns each domain from noisy traces, plans with it, and validates the plans in the true domain."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from scenelogic.errors import InputError, check_choice
from scenelogic.evaluation import nolam
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.pddl import read_domain, read_problem
from scenelogic.formats.pddl_writer import format_pddl_domain
from scenelogic.formats.symbols import Domain, Operator, Problem, Trace, enumerate_atoms
from scenelogic.formats.traces import read_traces
from scenelogic.planning.planner import plan
from scenelogic.planning.search.outcome import is_valid_plan
from scenelogic.planning.signature import learn_with_signature
from scenelogic.progress import Progress


def evaluate_amlgym(
    data: Path, names: Sequence[str], noises: Sequence[float], seed: int, max_nodes: int | None, progress: Progress
) -> Metrics:
    root = _find_benchmark_root(data)
    all_names = sorted(path.name for path in (root / "trajectories" / "learning").iterdir() if path.is_dir())
    for name in names:
        check_choice("domain", name, all_names)
    if not all(0 <= noise < 0.5 for noise in noises):
        raise InputError("noise must be at least 0 and below 0.5")
    learners: dict[str, nolam.Learner] = {
        "ours": lambda signature, traces, _: learn_with_signature(signature, traces).domain,
        **nolam.get_learners(),
    }
    if len(learners) == 1:
        progress("NOLAM is skipped: pip install --no-deps nolam")

    counter, seconds, failures = RateCounter(), defaultdict[str, float](float), defaultdict[str, list[str]](list)
    for name in names or all_names:
        validator = _Validator(root, name, max_nodes)
        operators = tuple(Operator(operator.name, operator.parameters) for operator in validator.truth.operators)
        signature = replace(validator.truth, operators=operators)
        traces = _load_traces(root, name, signature)
        total = len(validator.problems)
        counter.add("solved", "the true domains", validator.count_outcomes(validator.truth)["solved"], total)
        for noise in noises:
            rng = np.random.default_rng([seed, all_names.index(name)])
            noisy = [flip_atoms(trace, signature, noise, rng) for trace in traces]
            for learner, learn in learners.items():
                label = f"{learner}, {noise:.0%} noise"
                learned, duration = time_call(partial(learn, signature, noisy, noise), time.process_time)
                seconds[label] += duration
                outcomes = validator.count_outcomes(learned)
                progress(f"{name}: {label}: {outcomes['solved']} of {total} solved")
                for outcome in ("solved", "false plans", "no plan", "gave up"):
                    counter.add(outcome, label, outcomes[outcome], total)
                if learner == "ours" and (unsolved := total - outcomes["solved"]):
                    failures[f"{noise:.0%} noise"].append(f"{name} {unsolved}")
    ours = {noise: ", ".join(domains) for noise, domains in failures.items()}
    return Metrics({**counter.get_rates(), "processor seconds to learn": dict(seconds), "our failures": ours})


def flip_atoms(trace: Trace, domain: Domain, probability: float, rng: np.random.Generator) -> Trace:
    """Flip every well-typed ground atom of every state independently, with `probability`."""
    atoms = list(enumerate_atoms(domain.predicates, {**domain.constants, **trace.objects}, domain.types))
    flips = (np.flatnonzero(rng.random(len(atoms)) < probability).tolist() for _ in trace.states)
    states = (state ^ set(map(atoms.__getitem__, indices)) for state, indices in zip(trace.states, flips, strict=True))
    return replace(trace, states=tuple(states))


class _Validator:
    def __init__(self, root: Path, name: str, max_nodes: int | None) -> None:
        self.truth = read_domain(root / "domains" / f"{name}.pddl")
        files = sorted((root / "problems" / "solving" / name).glob("*.pddl"))
        self.problems = [read_problem(file, self.truth) for file in files]
        self._max_nodes = max_nodes
        self._cache: dict[str, Counter[str]] = {}

    def count_outcomes(self, learned: Domain) -> Counter[str]:
        """Plan every problem with `learned`, and count the outcomes. Results are cached by the domain's text."""
        text = format_pddl_domain(learned)
        if text not in self._cache:
            self._cache[text] = Counter(self._classify_plan(learned, problem) for problem in self.problems)
        return self._cache[text]

    def _classify_plan(self, learned: Domain, problem: Problem) -> str:
        outcome = plan(learned, problem, most_nodes=self._max_nodes)
        if outcome.status != "ok":
            return outcome.status.replace("_", " ")
        return "solved" if is_valid_plan(outcome.plan, self.truth, problem) else "false plans"


def _find_benchmark_root(data: Path) -> Path:
    for root in (data, data / "benchmarks", data / "amlgym" / "benchmarks"):
        if (root / "trajectories" / "learning").is_dir():
            return root
    raise InputError(f"{data} does not hold AMLGym's benchmarks: pip install --no-deps --target {data} amlgym nolam")


def _load_traces(root: Path, name: str, signature: Domain) -> list[Trace]:
    """Read the traces, each with all objects of its problem, so that any ground atom can be flipped."""
    traces = []
    for trace in read_traces([root / "trajectories" / "learning" / name], signature):
        file = root / "problems" / "learning" / name / f"{Path(trace.name).name.removesuffix('traj')}prob.pddl"
        # A few of these files are empty.
        declared = read_problem(file, signature).objects if file.is_file() and file.stat().st_size else {}
        traces.append(replace(trace, objects={**trace.objects, **declared}))
    return traces
