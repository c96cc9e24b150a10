"""`eval silhouettes`: infers the blocks of each silhouette by search, then the relation between two of them.

The task is that of Schwartenbeck et al. (2023), and the probe that of Blackmore et al.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations, product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import AliasChoices, Field, FiniteFloat
from scipy import stats

from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.plots import RateChart, list_budgets, write_plot
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.formats.tables import read_table
from scenelogic.inversion.diffusion.policy import load_policy
from scenelogic.inversion.diffusion.rules import get_rules
from scenelogic.inversion.diffusion.searches import run_beam_search, run_hill_climbing
from scenelogic.inversion.languages.blocks import BLOCKS, GRID_SIZE, KINDS, Cell, find_relations, get_blocks, get_cells
from scenelogic.inversion.search import Search, SearchBudget, SearchState, run_search
from scenelogic.language.tree import Node
from scenelogic.perception.devices import choose_device
from scenelogic.progress import Progress, ignore_progress

# Accuracies reported by Blackmore et al., for the pair of blocks that excludes the common block.
PUBLISHED = {"people": 0.8238, "the paper's model": 0.7708}
_COMMON_BLOCK = "4"
_STIMULUS_COUNT = 48

type Key = tuple[int, int]
type Runs = dict[Key, list[SearchState]]
type Tiling = dict[str, frozenset[Cell]]


@dataclass(frozen=True)
class _Row:
    stimulus_set: int
    silhouette: int

    @property
    def key(self) -> Key:
        return self.stimulus_set, self.silhouette


@dataclass(frozen=True)
class _GridRow(_Row):
    grid: Annotated[str, Field(pattern=r"^[.1-4]{6}(/[.1-4]{6}){5}$")]
    accuracy: Annotated[float, Field(ge=0, le=1)] | None = None


@dataclass(frozen=True)
class _RelationRow(_Row):
    block_a: str
    block_b: str
    relation: Annotated[str, Field(pattern="^(left|above|right|below|not_connected)$")]


@dataclass(frozen=True)
class _TimeRow(_Row):
    rt: Annotated[FiniteFloat, Field(validation_alias=AliasChoices("rt", "rt_ms", "mean_rt_ms"))] = math.nan


@dataclass(frozen=True)
class Stimulus:
    image: ImageArray
    tiling: Tiling
    relations: dict[tuple[str, str], str]
    human_accuracy: float | None = None


def evaluate_silhouettes(
    data: Path | None = None,
    *,
    reaction_times: Path | None = None,
    nodes: int = 1000,
    runs: int = 5,
    seed: int = 0,
    weights: Path | None = None,
    device: str | None = None,
    plot: Path | None = None,
    progress: Progress = ignore_progress,
) -> Metrics:
    """Search each silhouette `runs` times, to simulate that many participants. Without `data`, sample the stimuli."""
    stimuli = _read_stimuli(data) if data else _sample_stimuli(np.random.default_rng(seed))
    times = _read_times(reaction_times or data / "stimuli.csv", stimuli) if data else {}
    if reaction_times and len(times) < 3:
        raise InputError(f"{reaction_times} must have a column rt for at least three silhouettes of --data")
    policy = load_policy(BLOCKS, weights, choose_device(device))

    def search_all(search: Search) -> Runs:
        found, budget = defaultdict(list), SearchBudget(nodes=nodes)
        for run, (index, key) in product(range(runs), enumerate(stimuli)):
            found[key].append(run_search(search, BLOCKS, stimuli[key].image, [seed, run, index], budget))
        return found

    progress(f"searching {len(stimuli)} silhouettes, {runs} times each")
    guided, unguided = search_all(partial(run_beam_search, policy=policy)), search_all(run_hill_climbing)
    budgets = list_budgets(1, nodes)
    curves, baseline = (_score_probes(stimuli, states, budgets) for states in (guided, unguided))
    levels = dict(PUBLISHED)
    if accuracies := [item.human_accuracy for item in stimuli.values() if item.human_accuracy is not None]:
        levels["people in this data"] = float(np.mean(accuracies))
    if plot:
        rates = {name: [rate["accuracy"] for rate in curve.values()] for name, curve in curves.items()}
        rates["all pairs, random mutation"] = [rate["accuracy"] for rate in baseline["all pairs"].values()]
        write_plot(plot, "accuracy", [RateChart("The relation probe", "nodes", budgets, rates, levels)])

    node_counts = {key: float(np.mean([state.nodes for state in states])) for key, states in guided.items()}
    answers = Counter(answer for stimulus in stimuli.values() for answer in stimulus.relations.values())
    return Metrics(
        _score_programs(stimuli, guided)
        | {f"probe, {name}": curve for name, curve in curves.items()}
        | {"probe, all pairs, random mutation": baseline["all pairs"]}
        | {"for comparison": levels | {"commonest relation": max(answers.values()) / answers.total()}}
        | {"nodes": {"median": float(np.median(list(node_counts.values()))), **_correlate_times(node_counts, times)}}
    )


def _get_tiling(program: Node) -> Tiling:
    return {block.args[0].name: frozenset(get_cells(block)) for block in get_blocks(program)}


def _find_answers(program: Node, pair: tuple[str, str]) -> list[str]:
    """Return the relations of the blocks `pair` in `program`, or none if it lacks one: the model does not guess."""
    blocks = {block.args[0].name: block for block in get_blocks(program)}
    return find_relations(*map(blocks.__getitem__, pair)) if blocks.keys() >= set(pair) else []


def _score_programs(stimuli: dict[Key, Stimulus], states: Runs) -> dict[str, dict[str, Any]]:
    counter = RateCounter()
    for key, stimulus in stimuli.items():
        for run, state in enumerate(states[key]):
            program = state.best.program
            correct = sum(_find_answers(program, pair)[:1] == [answer] for pair, answer in stimulus.relations.items())
            for section in ("first run", "all runs")[run > 0 :]:
                counter.add(section, "right_blocks", _get_tiling(program) == stimulus.tiling)
                counter.add(section, "right_relations", correct, len(stimulus.relations))
    return counter.get_rates()


def _score_probes(stimuli: dict[Key, Stimulus], states: Runs, budgets: list[float]) -> dict[str, dict[str, Any]]:
    """Return the probe accuracy of the best program within each of `budgets`."""
    counter = RateCounter()
    for key, stimulus in stimuli.items():
        probes = [(pair, answer) for pair, answer in stimulus.relations.items() if _COMMON_BLOCK not in pair]
        for state, budget in product(states[key], budgets):
            program = [best for best in state.improvements if best.nodes <= budget][-1].program
            for pair, answer in probes:
                for group in ("all pairs", "not connected" if answer == "not_connected" else "connected"):
                    counter.add(group, f"{budget:.0f} nodes", _find_answers(program, pair)[:1] == [answer])
    if not (rates := counter.get_rates()):
        raise InputError(f"no relation is between two blocks other than block {_COMMON_BLOCK}, so nothing is probed")
    return rates


def _correlate_times(node_counts: dict[Key, float], times: dict[Key, float]) -> dict[str, Any]:
    nodes, durations = [node_counts[key] for key in times], list(times.values())
    if len(times) < 3 or not np.ptp(nodes) or not np.ptp(durations):
        return {}
    linear, ranked = stats.pearsonr(nodes, durations), stats.spearmanr(nodes, durations)
    return {
        "silhouettes_with_times": len(times),
        "pearson_r_with_time": float(linear.statistic),
        "pearson_p": float(linear.pvalue),
        "spearman_r_with_time": float(ranked.statistic),
    }


def _read_times(path: Path, stimuli: dict[Key, Stimulus]) -> dict[Key, float]:
    """Return the mean reaction time of each silhouette, which may have one row or a row per trial."""
    times = defaultdict(list)
    for row in read_table(path, _TimeRow):
        if row.key in stimuli and not math.isnan(row.rt):
            times[row.key].append(row.rt)
    return {key: float(np.mean(values)) for key, values in times.items()}


def _read_stimuli(directory: Path) -> dict[Key, Stimulus]:
    stimuli = {}
    for row in read_table(directory / "stimuli.csv", _GridRow):
        grid = np.array([list(line) for line in row.grid.split("/")]).T
        kinds = KINDS.keys() & set(row.grid)
        tiling = {kind: frozenset((x, y) for x, y in np.ndindex(grid.shape) if grid[x, y] == kind) for kind in kinds}
        image = Image.fromarray(read_picture(directory / "png" / f"set{row.stimulus_set}_{row.silhouette:02}.png"))
        image = image.convert("L").resize((BLOCKS.size, BLOCKS.size), Image.Resampling.BOX)
        stimuli[row.key] = Stimulus(np.array(image), tiling, {}, row.accuracy)
    for entry in read_table(directory / "relations.csv", _RelationRow):
        if entry.key in stimuli:
            stimuli[entry.key].relations[entry.block_a, entry.block_b] = entry.relation
    return stimuli


def _sample_stimuli(rng: np.random.Generator) -> dict[Key, Stimulus]:
    """Sample silhouettes as in the task: the common block and two others, with one tiling and one relation per pair."""
    positions = list(map(str, range(GRID_SIZE)))
    blocks = [Node("Block", tuple(map(Node, args))) for args in product(KINDS, positions, positions)]
    stimuli: dict[Key, Stimulus] = {}
    while len(stimuli) < _STIMULUS_COUNT:
        program = get_rules(BLOCKS).sample_allowed_program(3, rng)
        tiling = _get_tiling(program)
        filled = {cell for cells in tiling.values() for cell in cells}
        within = [block for block in blocks if filled.issuperset(get_cells(block))]
        tilings = sum(set().union(*map(get_cells, triple)) == filled for triple in combinations(within, 3))
        answers = {pair: _find_answers(program, pair) for pair in permutations(tiling, 2)}
        if _COMMON_BLOCK in tiling and tilings == 1 and all(len(names) == 1 for names in answers.values()):
            relations = {pair: names[0] for pair, names in answers.items()}
            stimuli[0, len(stimuli)] = Stimulus(BLOCKS.render(program), tiling, relations)
    return stimuli
