"""`eval concepts`: learns from three noisy demonstrations, and tests at sizes that were not demonstrated."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np

from scenelogic.api import concepts
from scenelogic.construction.geometry import place_cells, shift_blocks
from scenelogic.construction.interpreter import Cell, run_program
from scenelogic.construction.learn_result import LearnedConcept
from scenelogic.construction.library import Library
from scenelogic.construction.scenes import make_scene
from scenelogic.errors import CannotTellError, InputError, check_choice
from scenelogic.evaluation.block_commands import score_commands
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.placements import Demonstration, Placement
from scenelogic.formats.towers import read_towers
from scenelogic.language import Node
from scenelogic.progress import Progress
from scenelogic.scene import Vector
from scenelogic.worlds import block_tables, structures
from scenelogic.worlds.patterns import BlockPattern, sample_pattern
from scenelogic.worlds.structures import STRUCTURES

PARTS = ("structures", "programs", "patterns", "towers", "pictures", "physics", "commands")
_SIZES = range(1, 21)
_PROGRAMS_PER_SEED = 40
_TEST_SIZES = ((6, 6), (7, 3), (4, 9), (10, 8), (12, 13))
_UNSEEN_STEPS = (3, 4, 7)
_FAILURE_RATE = 0.1
_BASELINE = "baseline: copy the nearest demonstration"


def evaluate_concepts(data: Path | None, only: Sequence[str], seeds: Sequence[int], progress: Progress) -> Metrics:
    for part in only:
        check_choice("part", part, PARTS)
    if data is None and "towers" in only:
        raise InputError("the part `towers` needs --data")
    counter, durations = RateCounter(), []
    if data and (not only or "towers" in only):
        _score_towers(data / "towers.json" if data.is_dir() else data, counter)
    scorers = {
        "programs": _score_programs,
        "patterns": _score_patterns,
        "pictures": _score_images,
        "physics": _score_physics,
    }
    for part, seed in product([part for part in only or PARTS if part != "towers"], seeds):
        progress(f"{part}, seed {seed}")
        if part == "structures":
            durations += [_score_structures(seed, scrambled, counter) for scrambled in (False, True)]
        elif part == "commands":
            score_commands(seed, _FAILURE_RATE, counter)
        else:
            scorers[part](seed, counter)
    speed = {"slowest_seed": {"seconds_to_learn_all_15": max(durations)}} if durations else {}
    return Metrics(counter.get_rates() | speed)


def _is_correct(library: Library, name: str, sizes: Sequence[int], truth: Sequence[Cell], pitch: Vector) -> bool:
    """Return whether `name` builds the cells of `truth` in order, with a pitch within 5% of `pitch`."""
    if name not in library:
        return False
    built = place_cells(list(dict.fromkeys(library.cells(name, sizes))), library[name])
    expected = np.array([cell[:3] for cell in truth]) * pitch if truth else []
    return _has_same_positions([block.position for block in built], expected)


def _has_same_positions(built: Any, truth: Any) -> bool:
    if len(built) != len(truth) or not len(truth):
        return len(built) == len(truth)
    built, truth = np.subtract(built, built[0]), np.subtract(truth, truth[0])
    scale = np.divide(np.ptp(built, axis=0) + 1e-9, np.ptp(truth, axis=0) + 1e-9)
    return bool(np.abs(scale - 1).max() < 0.05 and np.abs(built / scale - truth).max() < 1e-4)


def _is_correct_at_all_sizes(library: Library, learned_name: str, name: str, pitch: Vector) -> bool:
    return all(_is_correct(library, learned_name, [size], STRUCTURES[name](size), pitch) for size in _SIZES)


def _score_structures(seed: int, scrambled: bool, counter: RateCounter) -> float:
    """Score one course, and return the seconds that learning took. The baseline follows the `scrambled` course."""
    course, section = structures.sample_curriculum(seed, scrambled), "structures_right_at_sizes_1_to_20"
    demos = list(chain(*course.demonstrations.values()))
    shuffled = [demos[index] for index in np.random.default_rng(seed).permutation(len(demos))]
    result, seconds = time_call(lambda: concepts.learn(shuffled))
    for name, learned_name in course.names.items():
        is_correct = _is_correct_at_all_sizes(result.library, learned_name, name, course.pitch)
        counter.add(section, "scrambled names" if scrambled else "true names", is_correct)
    for build in STRUCTURES.values() if scrambled else ():
        counter.add(section, _BASELINE, all(build(size) == build(min(max(size, 3), 5)) for size in _SIZES))
    return seconds


def _score_images(seed: int, counter: RateCounter) -> None:
    course, rng, library = structures.sample_curriculum(seed), np.random.default_rng([seed, 1]), Library()
    for name, demos in course.demonstrations.items():
        with suppress(CannotTellError):
            library = concepts.learn([block_tables.render_demonstration(demo, rng) for demo in demos], library).library
        is_correct = _is_correct_at_all_sizes(library, name, name, course.pitch)
        counter.add("from_pictures", "right at sizes 1 to 20", is_correct)
        counter.add("from_pictures", "learned wrongly", name in library and not is_correct)


def _score_programs(seed: int, counter: RateCounter) -> None:
    rng = np.random.default_rng([seed, 2])
    pairs = list(product((3, 4, 5), repeat=2))
    for _ in range(_PROGRAMS_PER_SEED):
        program, pitch = structures.sample_building_program(rng), structures.sample_pitch(rng)
        sizes = [pairs[index] for index in rng.choice(len(pairs), 3, replace=False)]
        is_collinear = abs(np.linalg.det(np.c_[sizes, np.ones(3)])) < 0.5
        is_correct, lesson = _learn_program(program, sizes, pitch, rng)
        requested = lesson and lesson.show_next
        section = "random_programs_right_at_unseen_sizes"
        counter.add(section, "three demonstrations", is_correct)
        counter.add(section, f"those whose sizes {'are' if is_collinear else 'are not'} on a line", is_correct)
        is_resolved = _learn_program(program, [*sizes, requested], pitch, rng)[0] if requested else is_correct
        counter.add(section, "with a fourth, where it asks for one", is_resolved)
        largest = run_program(program, max(sizes), {})
        counter.add(section, _BASELINE, all(run_program(program, size, {}) == largest for size in _TEST_SIZES))
        counter.add("random_programs", "asks for a fourth size", bool(requested))
        counter.add("random_programs", "wrong without asking", bool(lesson) and not is_correct and not requested)
        counter.add("random_programs", "no program found", not lesson)


def _learn_program(
    program: Node, sizes: Sequence[Sequence[int]], pitch: Vector, rng: np.random.Generator
) -> tuple[bool, LearnedConcept | None]:
    result = concepts.learn(
        structures.make_demonstration("glorp", size, run_program(program, size, {}), pitch, rng) for size in sizes
    )
    truths = ((size, list(dict.fromkeys(run_program(program, size, {})))) for size in _TEST_SIZES)
    is_correct = all(_is_correct(result.library, "glorp", size, truth, pitch) for size, truth in truths)
    return is_correct, result.concepts.get("glorp")


def _score_patterns(seed: int, counter: RateCounter) -> None:
    """Score random patterns by the cells, colours and shapes that they build at three larger sizes."""
    rng = np.random.default_rng([seed, 4])
    for _ in range(_PROGRAMS_PER_SEED):
        pattern, pitch = sample_pattern(rng), structures.sample_pitch(rng)
        outcomes, requested = _learn_pattern(pattern, pattern.sizes, pitch, rng)
        resolved = _learn_pattern(pattern, (*pattern.sizes, *requested), pitch, rng)[0] if requested else outcomes
        largest, section = pattern.build(max(pattern.sizes)), "random_patterns_right_at_unseen_sizes"
        counter.add(section, "three demonstrations", all(is_correct for is_correct, _ in outcomes))
        counter.add(section, "and the status is ok", all(map(all, outcomes)))
        counter.add(section, "with a fourth, where it asks for one", all(map(all, resolved)))
        counter.add(section, _BASELINE, all(largest == pattern.build(max(pattern.sizes) + n) for n in _UNSEEN_STEPS))
        counter.add("random_patterns", "wrong with the status ok", (False, True) in (*outcomes, *resolved))


def _learn_pattern(
    pattern: BlockPattern, sizes: Sequence[int], pitch: Vector, rng: np.random.Generator
) -> tuple[list[tuple[bool, bool]], tuple[int, ...]]:
    """Return whether each unseen size is built correctly and with the status `ok`, and the size to show next."""
    demos = []
    for size in sizes:
        cells, colors, shapes = zip(*pattern.build(size), strict=True)
        rows = zip(
            structures.make_demonstration("glorp", [size], cells, pitch, rng).placements, colors, shapes, strict=True
        )
        blocks = tuple(replace(block, color=color, shape=shape) for block, color, shape in rows)
        demos.append(Demonstration(f"Build a glorp of size {size}", blocks))
    learned = concepts.learn(demos)
    if learned.faults:
        return [(False, False)], ()

    def describe_blocks(positions: Any, values: Sequence[tuple[str, str]]) -> list[tuple[Any, ...]]:
        ranks = [np.unique(np.round(axis, 6), return_inverse=True)[1].tolist() for axis in np.transpose(positions)]
        return sorted(zip(*ranks, values, strict=True))

    outcomes = []
    for size in (max(pattern.sizes) + more for more in _UNSEEN_STEPS):
        built, truth = concepts.build(f"a glorp of size {size}", learned.library), pattern.build(size)
        actual = [block.position for block in built.placements], [(b.color, b.shape) for b in built.placements]
        expected = describe_blocks([row[0][:3] for row in truth], [row[1:] for row in truth])
        outcomes.append((bool(built.placements) and describe_blocks(*actual) == expected, built.status == "ok"))
    return outcomes, learned.concepts["glorp"].show_next or ()


def _score_towers(path: Path, counter: RateCounter) -> None:
    for family, members in read_towers(path).items():
        if len(members) >= 4:
            towers = sorted(members, key=lambda tower: len(tower.placements))
            texts = ["Build a glorp of size " + " by ".join(map(str, tower.sizes)) for tower in towers]
            *examples, expected = (tower.placements for tower in towers)
            result = concepts.learn(list(map(Demonstration, texts[:-1], examples, strict=True)))
            built = () if result.faults else concepts.build(texts[-1], result.library).placements
            extents = [tuple(round(side, 6) for side in block.extent) for block in expected]
            positions = ([block.position for block in blocks] for blocks in (built, expected))
            is_correct = [block.extent for block in built] == extents and _has_same_positions(*positions)
            for name in ("all families", family):
                counter.add("towers_largest_built", name, is_correct)


def _score_physics(seed: int, counter: RateCounter) -> None:
    """Build each structure at two sizes from scattered blocks, and score it by the simulator's true poses."""
    from scenelogic.construction.execution import execute_plan
    from scenelogic.worlds.block_physics import BlockPhysics

    course, rng = structures.sample_curriculum(seed), np.random.default_rng([seed, 3])
    library = concepts.learn(chain(*course.demonstrations.values())).library
    for name, size in product(STRUCTURES, (3, 5)):
        demo = structures.make_demonstration(name, [size], STRUCTURES[name](size), course.pitch, rng, noise=0)
        scene = make_scene(dict(enumerate(block_tables.sample_keyframes(demo, rng)[0])))
        goal = concepts.build(demo.instruction, library, scene).goal
        assert goal is not None
        truth = shift_blocks(
            demo.placements, np.subtract(goal.placements[0].position, demo.placements[0].position).tolist()
        )
        for replanning in (True, False):
            world = BlockPhysics(scene, _FAILURE_RATE, rng)
            outcome = execute_plan(goal, world, replanning)
            metric = "replanning" if replanning else "baseline: the first plan, blindly"
            counter.add("finished_in_physics", metric, _is_built(truth, world.truth()))
            counter.add("moves_in_physics", "made to fail", world.failed, len(outcome.moves))


def _is_built(expected: Sequence[Placement], blocks: Sequence[Placement]) -> bool:
    """Return whether a block of the expected colour is within 2 cm of each goal, and all others are on the table."""
    matches = [next((b for b in blocks if math.dist(b.position, goal.position) < 0.02), None) for goal in expected]
    has_extra = any(block not in matches and block.position[2] > 0.045 for block in blocks)
    pairs = zip(matches, expected, strict=True)
    return not has_extra and all(block and block.color == goal.color for block, goal in pairs)
