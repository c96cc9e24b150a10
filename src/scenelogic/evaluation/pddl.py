"""`eval pddl`: learns from a world's demonstrations, then executes larger tasks, which the simulator scores."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from scenelogic.api import Options, factories, pddl
from scenelogic.backends.protocols import ChatModel
from scenelogic.errors import BadReplyError, InputError, check_choice
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.timing import time_call
from scenelogic.evaluation.vila import plan_with_vila
from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.symbols import Atom
from scenelogic.planning.learning import learn_model
from scenelogic.planning.predicates.classifiers import build_frames
from scenelogic.planning.predicates.pool import CandidatePool, CandidateSources
from scenelogic.planning.predicates.proposals import LabellerClassifier
from scenelogic.progress import Progress
from scenelogic.worlds.cooking import WORLDS, World, make_world

_SOURCES = {
    "ours": CandidateSources(),
    "no-selection": CandidateSources(),
    "no-features": CandidateSources(features=False, relations=False),
    "no-visual": CandidateSources(appearance=False, relations=False),
    "no-invention": CandidateSources(features=False, appearance=False, for_all=False, relations=False),
}
_CHAT_METHODS = ("proposed", "chat-chooses", "vila")
# The hidden predicates that are visible only in images, with descriptions for a labeller.
_VISUAL_QUERIES = (
    LabellerClassifier("cooked", ("patty",), "cooked"),
    LabellerClassifier("chopped", ("lettuce",), "chopped"),
    LabellerClassifier("jug_filled", ("jug",), "full of coffee"),
    LabellerClassifier("lit", ("burner",), "glowing red"),
)


@dataclass(frozen=True)
class PddlEvalConfig:
    seeds: Sequence[int] = range(5)
    tasks: int = 10
    demonstrations: int | None = None


def evaluate_pddl(
    worlds: Sequence[str], methods: Sequence[str], config: PddlEvalConfig, options: Options, progress: Progress
) -> Metrics:
    methods = list(dict.fromkeys(chain(*(_SOURCES if name == "ablations" else [name] for name in methods))))
    for method in methods:
        check_choice("method", method, (*_SOURCES, *_CHAT_METHODS, "ablations", "labels"))
        if method in _CHAT_METHODS and not options.chat:
            raise InputError(f"the method {method} needs a vision model: name it with --chat")
        if method == "labels" and not (options.chat or options.labeller):
            raise InputError("the method labels needs a labeller: name it with --labeller")
    simulated = {name: make_world(name) for name in worlds or WORLDS}
    counter, seconds = RateCounter(), defaultdict[str, dict[str, float]](lambda: defaultdict(float))
    for name, world in simulated.items():
        for seed in config.seeds:
            demos = [world.demonstrate(seed, i) for i in range(config.demonstrations or world.demonstration_count)]
            for method in methods:
                progress(f"{name}, seed {seed}: {method}")
                if method == "labels":
                    _score_labels(make_world(name, reveal=True), seed, len(demos), options, counter)
                    continue
                if method == "vila":
                    runners = {method: partial(_run_vila, demos, options)}
                else:
                    learning, duration = time_call(partial(_learn_domain, method, demos, options, progress))
                    seconds[f"seconds to learn: {method}"][name] += duration / len(config.seeds)
                    runners = {
                        method: partial(_run_closed_loop, learning, options),
                        f"{method}, one look": partial(_run_open_loop, learning, options),
                    }
                for title, run in runners.items():
                    for index in range(config.tasks):
                        run(world, world.start(seed, index))
                        counter.add(f"solved: {title}", name, world.solved())
    return Metrics(counter.get_rates() | seconds)


def _learn_domain(method: str, demos: Sequence[Demonstration], options: Options, progress: Progress) -> pddl.Learning:
    if method in _SOURCES:
        select_all = (lambda pool: pool.classifiers) if method == "no-selection" else None
        return learn_model(demos, _SOURCES[method], select_all)
    # As in the paper, the model's proposals are the only visual predicates.
    sources = replace(pddl.get_predicate_sources(options), appearance=False, relations=False)
    assert sources.chat is not None
    select = partial(_select_by_chat, sources.chat) if method == "chat-chooses" else None
    return learn_model(demos, sources, select, progress)


def _select_by_chat(chat: ChatModel, pool: CandidatePool) -> Collection[str]:
    meanings = {item.name: pool.classifiers[item.name].meaning for item in pool.candidates if not item.given}

    def parse_reply(reply: str) -> set[str]:
        if not (chosen := meanings.keys() & set(re.findall(r"[\w-]+", reply))):
            raise ValueError("reply with names from the list")
        return chosen

    plans = "\n".join(", ".join(map(str, run[0].task.skills)) for run in pool.runs)
    listed = "\n".join(f"{name}: {meaning}" for name, meaning in meanings.items())
    request = "Name the fewest of these predicates that a planner needs to do the same"
    try:
        return chat.chat(f"A robot did these:\n{plans}\n\n{request}:\n{listed}", parse_reply)
    except BadReplyError:
        return ()


def _run_closed_loop(learning: pddl.Learning, options: Options, world: World, task: Demonstration) -> None:
    pddl.execute(learning, task, lambda skill: world.step(skill)[0], options=options)


def _run_open_loop(learning: pddl.Learning, options: Options, world: World, task: Demonstration) -> None:
    """Follow the paper's protocol for Burger: plan from the first frame, and execute without observing."""
    for skill in pddl.plan(learning, task, options=options).skills:
        world.step(skill)


def _run_vila(demos: Sequence[Demonstration], options: Options, world: World, task: Demonstration) -> None:
    chat = factories.get_chat_model(options)
    assert chat is not None
    with suppress(BadReplyError):
        for skill in plan_with_vila(chat, demos, task):
            world.step(skill)


def _score_labels(world: World, seed: int, count: int, options: Options, counter: RateCounter) -> None:
    """Score the labeller on the hidden atoms that `world` reveals, because proposals have no ground truth."""
    labeller = pddl.get_labeller(options)
    truths: dict[str, list[bool]] = {}
    for index in range(count):
        for frame in build_frames(world.demonstrate(seed, index), labeller):
            frame.label(_VISUAL_QUERIES)
            for atom in (
                Atom(item.name, names) for item in _VISUAL_QUERIES for names in frame.list_groundings(item.types)
            ):
                truths.setdefault(atom.predicate, []).append(truth := atom in frame.observation.atoms)
                counter.add("labels right", atom.predicate, (atom in frame.atoms) == truth)
    for name, values in truths.items():
        majority_count = max(Counter(values).values())
        counter.add("labels right", f"{name}, by always giving the commoner answer", majority_count, len(values))
