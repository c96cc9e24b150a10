"""Distils a network into query-language rules, which are fitted to its predictions and tested on held-out ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, starmap
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from scenelogic.language import get_query_language
from scenelogic.language.interpreter import Interpreter
from scenelogic.language.queries import OBJECTS
from scenelogic.language.scene_batch import batch_most_probable
from scenelogic.prediction.cosmos.model import WorldModel
from scenelogic.prediction.cosmos.objects import Objects
from scenelogic.prediction.cosmos.situations import RANKS, Situations, extract_rankings
from scenelogic.prediction.predictor import Rule

Booleans = NDArray[np.bool_]

_PUSHED = "filter_role(scene, pushed)"
_MAX_SAMPLED_PAIRS, _FIT_COUNT, _TEST_COUNT = 300_000, 1200, 1500
_MAX_RULES, _MAX_CONDITIONS = 5, 6


class Phrase(NamedTuple):
    """A program that selects objects, and its English text. As a condition, it holds if it selects none."""

    program: str
    text: str


class Clause(NamedTuple):
    movers: Phrase
    conditions: tuple[Phrase, ...]


class _BatchEvaluator:
    """Runs programs on many situations at once."""

    def __init__(self, situations: Situations, rows: NDArray[np.intp]) -> None:
        self._cases = batch_most_probable(situations.to_scenes(rows.tolist()), situations.vocabulary)
        self._language = get_query_language(situations.vocabulary)
        self._results: dict[str, Booleans] = {}
        slots = len(self._cases.present)
        self.moved, self.stepped = situations.moved[rows].T[:slots], situations.stepped[rows].T[:slots]

    def select_objects(self, phrase: Phrase) -> Booleans:
        if phrase.program not in self._results:
            interpreter = Interpreter(self._cases)
            objects = interpreter.run(self._language.read(phrase.program), OBJECTS)
            self._results[phrase.program] = objects & ~interpreter.failed
        return self._results[phrase.program]

    def select_movers(self, clause: Clause) -> Booleans:
        blocked = np.any([self.select_objects(condition).any(axis=0) for condition in clause.conditions], axis=0)
        return np.asarray(self.select_objects(clause.movers) & ~blocked)


def distil_rules(model: WorldModel, states: Objects, seed: int) -> tuple[tuple[Rule, ...], float]:
    """Return the rules, and the fraction of steps in which they move exactly the objects that the network moves."""
    rng = np.random.default_rng(seed)
    count = max(min(_MAX_SAMPLED_PAIRS // states.cells.shape[1] ** 2, 4 * len(states), 12_000), 2 * _TEST_COUNT)
    actions = torch.as_tensor(rng.integers(len(model.blueprint.actions), size=count), device=model.device)
    situations = Situations(model, states[torch.as_tensor(rng.integers(len(states), size=count))], actions)
    # Pushes are rare, so the fitting sample is stratified by outcome.
    strata = situations.moved.sum(axis=1) * 100 + situations.relations["ahead"].sum(axis=(1, 2))
    _, stratum, counts = np.unique(strata[_TEST_COUNT:], return_inverse=True, return_counts=True)
    fitting = _TEST_COUNT + np.argsort(rng.random(len(stratum)) * counts[stratum])[:_FIT_COUNT]
    clauses = _learn_clauses(_BatchEvaluator(situations, fitting), situations)

    evaluator = _BatchEvaluator(situations, np.arange(_TEST_COUNT))
    rules, covered = list(_learn_binding_rules(situations)), np.zeros_like(evaluator.moved)
    for clause in clauses:
        movers = evaluator.select_movers(clause)
        rules.append(_make_rule(clause, ~(movers & ~evaluator.stepped).any(axis=0)[movers.any(axis=0)]))
        covered |= movers
    is_complete = ~(evaluator.moved & ~covered).any(axis=0)
    rules.append(Rule("Nothing else moves.", None, None, *_measure_agreement(is_complete)))
    is_exact = ((covered == evaluator.moved) & (covered == evaluator.stepped)).all(axis=0)
    return tuple(rules), _measure_agreement(is_exact)[0]


def _measure_agreement(outcomes: Booleans) -> tuple[float, int]:
    return round(float(outcomes.sum() / max(len(outcomes), 1)), 4), len(outcomes)


def _make_rule(clause: Clause, agrees: Booleans) -> Rule:
    when = None
    for program, _ in reversed(clause.conditions):
        when = f"and(not(exist({program})), {when})" if when else f"not(exist({program}))"
    conditions = " if " + _join_words([text for _, text in clause.conditions]) if when else ""
    return Rule(f"{clause.movers.text}{conditions}.", clause.movers.program, when, *_measure_agreement(agrees))


def _join_words(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _generate_candidates(situations: Situations, *, pushing: bool) -> Iterator[tuple[Phrase, list[Phrase]]]:
    """Yield each set of objects that might move, with its candidate conditions."""
    symbols = situations.model.blueprint.symbols
    adjacent = f"relate_any({_PUSHED}, adjacent)"
    companions = {adjacent: "adjacent objects"}
    for name in (symbol.name for symbol in symbols):
        same = f"same_{name}(unique({_PUSHED}))"
        companions[same] = f"objects of the same {name}"
        companions[f"intersect({same}, {adjacent})"] = f"adjacent objects of the same {name}"
    groups = {_PUSHED: "", **{f"union({_PUSHED}, {program})": text for program, text in companions.items()}}
    for group, others in groups.items():
        their, none = ("their", "none is") if others else ("its", "it is not")
        obstacles = f"relate_any({group}, ahead)"
        obstacles = f"without({obstacles}, {group})" if others else obstacles
        conditions = [
            Phrase(f"filter_way({group}, edge)", f"{none} facing the edge"),
            Phrase(f"filter_way({obstacles}, edge)", "the obstacle is not facing the edge"),
            Phrase(f"relate_any({obstacles}, ahead)", "nothing is behind the obstacle"),
        ]
        for relation, words in situations.comparisons.items():
            compared = f'relate_any(relate_any({obstacles}, astern), "{relation}")'
            conditions.append(Phrase(f"without({obstacles}, {compared})", f"the obstacle is {words} its pusher"))
        for symbol in symbols:
            for value in symbol.values:
                for objects, subject in ((group, none), (obstacles, "the obstacle is not")):
                    conditions.append(Phrase(f'filter_{symbol.name}({objects}, "{value}")', f"{subject} {value}"))
        subject = f"The pushed object and {others} move together" if others else "The pushed object moves"
        if pushing:
            yield Phrase(f"union({group}, {obstacles})", f"{subject}, pushing an obstacle along,"), conditions
        yield Phrase(group, subject), [conditions[0], Phrase(obstacles, f"nothing is in {their} way"), *conditions[1:]]


def _learn_clauses(evaluator: _BatchEvaluator, situations: Situations) -> list[Clause]:
    """Sequential covering: add the clause that explains the most remaining moves, while its score is at least 3."""
    clauses: list[Clause] = []
    uncovered = evaluator.stepped.copy()

    def count_matches(clause: Clause) -> tuple[int, int]:
        movers = evaluator.select_movers(clause)
        return int((movers & uncovered).sum()), int((movers & ~evaluator.stepped).sum())

    def score_clause(clause: Clause) -> float:
        right, wrong = count_matches(clause)
        return right - 2 * wrong - len(clause.conditions) - len(clause.movers.program) / 1000

    def grow_clause(movers: Phrase, conditions: list[Phrase]) -> Clause:
        """Add conditions by FOIL gain, then prune those that do not improve the score."""
        clause = Clause(movers, ())
        while len(clause.conditions) < _MAX_CONDITIONS and all(current := count_matches(clause)):
            trials = [Clause(movers, (*clause.conditions, condition)) for condition in conditions]
            right, wrong = np.array([count_matches(trial) for trial in trials]).T
            gains = right * np.log((right + 1e-9) / (right + wrong + 1e-9) * sum(current) / current[0])
            if gains.max() < 0.5:
                break
            clause = trials[gains.argmax()]
        for condition in reversed(clause.conditions):
            clause = max(Clause(movers, tuple(set(clause.conditions) - {condition})), clause, key=score_clause)
        return Clause(movers, tuple(sorted(clause.conditions, key=conditions.index)))

    while len(clauses) < _MAX_RULES:
        # Clauses without pushing come first, since two short rules are more readable than one long rule.
        best = max(starmap(grow_clause, _generate_candidates(situations, pushing=bool(clauses))), key=score_clause)
        if score_clause(best) < 3:
            break
        clauses.append(best)
        uncovered &= ~evaluator.select_movers(best)
    return clauses


def _learn_binding_rules(situations: Situations) -> Iterator[Rule]:
    """Yield, per action, the description that best selects the object that the network binds the action to."""
    model, values = situations.model, situations.values
    names = [symbol.name for symbol in model.blueprint.symbols]
    keys = [*((name,) for name in (*names, "darkness", "order")), *combinations(names, 2)]
    pushed = values["role"] > 0
    groups, idle = defaultdict(list), []
    for index, action in enumerate(model.blueprint.actions):
        rows = situations.actions == index
        if not pushed[rows].any() or not situations.moved[rows].any():
            idle.append(action)
            continue
        trials = {}
        for key in keys:
            features = np.stack([values[name][rows] for name in key], axis=-1)
            distinct, counts = np.unique(features[pushed[rows]], axis=0, return_counts=True)
            mode = distinct[counts.argmax()]
            chosen = (features == mode).all(axis=-1) & situations.present[rows]
            trials[tuple(zip(key, mode.tolist(), strict=True))] = (chosen == pushed[rows]).all(axis=1)
        best = max(trials, key=lambda description: trials[description].sum())
        groups[best].append((action, _describe_heading(model, situations.steps[rows][0]), trials[best]))
    for description, members in groups.items():
        actions, headings, agrees = zip(*members, strict=True)
        phrase = _describe_object(model, dict(description))
        text = f"{_format_actions(actions, 'pushes', 'push')} the {phrase.text}: {_join_words(list(headings))}."
        yield Rule(text, phrase.program, None, *_measure_agreement(np.concatenate(agrees)), actions)
    if idle:
        cases = int(np.isin(np.array(model.blueprint.actions)[situations.actions], idle).sum())
        yield Rule(f"{_format_actions(idle, 'does', 'do')} nothing.", None, None, 1.0, cases, tuple(idle))


def _format_actions(actions: Sequence[int], singular: str, plural: str) -> str:
    ids = _join_words(list(map(str, actions)))
    return f"Action {ids} {singular}" if len(actions) == 1 else f"Actions {ids} {plural}"


def _describe_object(model: WorldModel, description: dict[str, int]) -> Phrase:
    symbols = {symbol.name: symbol.values for symbol in model.blueprint.symbols}
    program, words = "scene", [symbols.get(name, RANKS)[value] for name, value in description.items()]
    for name, word in zip(description, words, strict=True):
        program = f'filter_{name}({program}, "{word}")'
    if "darkness" in description:
        return Phrase(program, f"object of {words[0]} by darkness")
    if "order" in description:
        keys = [f"{ranking.symbol.name} ({ranking})" for ranking in extract_rankings(model, model.network.binder.order)]
        return Phrase(program, f"object of {words[0]} by {', then '.join(keys) or 'a learned order'}")
    return Phrase(program, " ".join(words + ["object"] * ("shape" not in description)))


def _describe_heading(model: WorldModel, step: NDArray[np.float32]) -> str:
    down, right = step @ model.decoder.compute_basis().cpu().numpy()
    words = [("up", "down")[int(down > 0)] * bool(abs(down) > 0.3 * abs(right))]
    words += [("left", "right")[int(right > 0)] * bool(abs(right) > 0.3 * abs(down))]
    return "-".join(filter(None, words)) or "nowhere"
