"""Builds keep the demonstrated colours and shapes, and are `ok` only where the demonstrations determine them."""

import json
import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from scenelogic import InputError, concepts
from scenelogic.construction.language import find_callees
from scenelogic.construction.scenes import make_scene
from scenelogic.formats.placements import Placement

COLORS = ("red", "green", "blue", "yellow", "white")


def make_block(x, y, z, color="red", shape="cube"):
    return Placement((0.05 * x, 0.05 * y, 0.05 * z + 0.025), color=color, shape=shape)


def make_piles(heights):
    return [make_block(x, 0, z) for x, height in enumerate(heights) for z in range(height)]


def make_candle(size, color="blue"):
    return [*(make_block(0, 0, z, color) for z in range(size)), make_block(0, 0, size, "yellow", "cylinder")]


def make_square(size, choose_color):
    return [make_block(x, y, 0, choose_color(x, y)) for y in range(size) for x in range(size)]


def make_chessboard(size, colors=("black", "white")):
    return make_square(size, lambda x, y: colors[(x + y) % 2])


def make_spiral(size):
    position, blocks = 0j, [make_block(0, 0, 0)]
    for side in range(size):
        for _ in range(side + 1):
            position += (1, 1j, -1, -1j)[side % 4]
            blocks.append(make_block(position.real, position.imag, 0))
    return blocks


def make_ring(size):
    angles = (math.tau * index / size for index in range(size))
    return [make_block(0.3 * size * math.cos(angle), 0.3 * size * math.sin(angle), 0) for angle in angles]


def make_ruler(size):
    return [*make_ruler(size - 1), size, *make_ruler(size - 1)] if size else []


def make_demos(make_blocks, sizes, suffix="", name="glorp"):
    return [
        concepts.Demonstration(f"Build a {name} of size {size}{suffix}", tuple(make_blocks(size))) for size in sizes
    ]


def describe_blocks(blocks):
    """Return each block's cell, relative to the lowest corner, with its colour and shape."""
    low = [min(block.position[axis] for block in blocks) for axis in range(3)]
    return sorted(
        (*(round((block.position[axis] - low[axis]) / 0.05 + 0.013, 1) for axis in range(3)), block.color, block.shape)
        for block in blocks
    )


PATTERNS = {
    "cap": make_candle,
    "chessboard": make_chessboard,
    "stripes": lambda size: [make_block(0, 0, z, ("red", "white")[z % 2]) for z in range(size)],
    "border": lambda size: make_square(size, lambda x, y: "green" if {x, y} & {0, size - 1} else "brown"),
    "base": lambda size: [make_block(x, 0, z, "red" if z else "gray") for x in range(size) for z in range(x + 1)],
}


@pytest.mark.parametrize("name", PATTERNS)
def test_colors_and_shapes_are_built_as_demonstrated(name, tmp_path):
    learned = concepts.learn(make_demos(PATTERNS[name], (3, 4, 5)))
    learned.library.save(tmp_path / "library.json")
    assert learned.status == "ok" and concepts.Library.load(tmp_path / "library.json") == learned.library
    for size in (3, 6, 9):
        built = concepts.build(f"Build a glorp of size {size}", tmp_path / "library.json")
        assert (built.status, describe_blocks(built.placements)) == ("ok", describe_blocks(PATTERNS[name](size)))


RULES = {
    "period": (lambda size: make_piles(1 if index % 3 else 3 for index in range(size)), (3, 4, 5)),
    "growth": (lambda size: make_piles(2**index for index in range(size)), (2, 3, 4)),
    "minimum": (lambda size: make_piles(min(index + 1, 3) for index in range(size)), (4, 5, 6)),
    "gaps": (lambda size: [make_block(x, 0, 0) for x in range(size) if x % 3 != 2], (5, 7, 9)),
    "turns": (make_spiral, (3, 5, 6)),
    "polar": (make_ring, (6, 8, 10)),
    "recursion": (lambda size: make_piles(make_ruler(size)), (2, 3, 4)),
    "three colours": (lambda size: make_square(size, lambda x, y: COLORS[(x + y) % 3]), (3, 4, 5)),
    "diagonal": (lambda size: make_square(size, lambda x, y: COLORS[x + y == size - 1]), (3, 4, 5)),
}


@pytest.mark.parametrize("name", RULES)
def test_rules_generalize_to_larger_sizes(name, tmp_path):
    make_blocks, sizes = RULES[name]
    learned = concepts.learn(make_demos(make_blocks, sizes))
    learned.library.save(tmp_path / "library.json")
    assert learned.status == "ok" and concepts.Library.load(tmp_path / "library.json") == learned.library
    compile(learned.library["glorp"].python, "glorp", "exec")
    for size in (sizes[-1] + 1, sizes[-1] + 3):
        built = concepts.build(f"a glorp of size {size}", learned.library)
        assert (built.status, describe_blocks(built.placements)) == ("ok", describe_blocks(make_blocks(size)))


@pytest.mark.parametrize("name", ["period", "turns", "polar", "recursion", "diagonal"])
def test_stored_rules_build_as_before(name):
    built = concepts.build(f"a {name} of size 7", Path(__file__).parents[1] / "stored" / "concepts-v2.json")
    assert (built.status, describe_blocks(built.placements)) == ("ok", describe_blocks(RULES[name][0](7)))


def test_single_instance_of_a_period_is_ambiguous():
    def make_marked_row(size):
        return [*make_piles([1] * size), *(make_block(x, 0, 1) for x in range(2, size, 3))]

    library = concepts.learn(make_demos(make_marked_row, (3, 4, 5))).library
    assert concepts.build("a glorp of size 9", library).status == "ambiguous"


@pytest.mark.parametrize(("has_fixed_span", "corrupted_size", "missing_index"), [(False, 4, -1), (True, 3, -1)])
def test_rule_that_absorbs_a_missing_block_is_rejected(has_fixed_span, corrupted_size, missing_index):
    def make_arch(size):
        span = 2 if has_fixed_span else size
        blocks = [make_block(x, 0, z) for x in (0, span) for z in range(size)]
        blocks += [make_block(x, 0, size) for x in range(span + 1)]
        return [block for block in blocks if size != corrupted_size or block is not blocks[missing_index]]

    learned = concepts.learn(make_demos(make_arch, (3, 4, 5)))
    assert learned.status == "no_program" and "contradicts" in learned.reason


def test_shared_loop_becomes_a_library_entry(tmp_path):
    shapes = {"steps": lambda size: make_piles(range(1, size + 1)), "slab": lambda size: make_piles([size] * size)}
    demos = [demo for name, make in shapes.items() for demo in make_demos(make, (3, 4, 5), name=name)]
    concepts.learn(demos).library.save(tmp_path / "library.json")
    library = concepts.Library.load(tmp_path / "library.json")
    assert find_callees(library["steps"].program) == find_callees(library["slab"].program) == {"part_1"}
    for name, make_blocks in shapes.items():
        assert describe_blocks(concepts.build(f"{name} of size 7", library).placements) == describe_blocks(
            make_blocks(7)
        )


def test_unbounded_recursion_is_refused():
    library = concepts.learn(make_demos(lambda size: make_piles([size]), (3, 4, 5))).library
    looping = replace(library["glorp"], program=library.read_program("Recurse(n)", 1, 1))
    with pytest.raises(InputError, match="too large"):
        concepts.build("a glorp of size 3", concepts.Library((looping,)))


def test_named_colors_stay_parameters():
    colors = {2: "red", 3: "green", 4: "blue"}
    candles = [
        concepts.Demonstration(f"Build a candle of size {size} using {color} cubes", tuple(make_candle(size, color)))
        for size, color in colors.items()
    ]
    boards = make_demos(make_chessboard, (2, 3, 4), " using black and white cubes", "board")
    library = concepts.learn([*candles, *boards]).library
    for instruction, expected in [
        ("a candle of size 6 using purple cubes", make_candle(6, "purple")),
        ("a board of size 6 using red and green cubes", make_chessboard(6, ("red", "green"))),
    ]:
        built = concepts.build(instruction, library)
        assert (built.status, describe_blocks(built.placements)) == ("ok", describe_blocks(expected))


def test_accents_are_taken_from_the_table():
    library = concepts.learn(make_demos(make_candle, (2, 3, 4))).library
    supply = [("yellow", "cube"), ("blue", "cylinder"), *[("red", "cube")] * 4, *[("blue", "cube")] * 3]

    def build_from(instruction, blocks):
        table = {index: make_block(3 * index, 0, 0, *block) for index, block in enumerate(blocks)}
        return concepts.build(instruction, library, make_scene(table))

    assert "yellow cylinder" in build_from("a glorp of size 3", supply).reason
    for suffix, color in (("", "blue"), (" using red cubes", "red")):
        built = build_from(f"a glorp of size 3{suffix}", [*supply, ("yellow", "cylinder")])
        assert (built.status, describe_blocks(built.placements)) == ("ok", describe_blocks(make_candle(3, color)))


def test_further_demonstrations_keep_the_pattern():
    library = concepts.learn(make_demos(make_candle, (2, 3, 4))).library
    library = concepts.learn(make_demos(make_candle, (6,)), library).library
    assert describe_blocks(concepts.build("a glorp of size 8", library).placements) == describe_blocks(make_candle(8))


def test_undetermined_colors_are_ambiguous():
    # At odd sizes, a chessboard's colours also alternate in build order.
    library = concepts.learn(make_demos(make_chessboard, (3, 5, 7))).library
    assert [concepts.build(f"a glorp of size {size}", library).status for size in (9, 4)] == ["ok", "ambiguous"]

    rng = random.Random(0)
    demos = make_demos(lambda size: make_square(size, lambda x, y: rng.choice(("red", "blue"))), (3, 4, 5))
    learned = concepts.learn(demos)
    assert learned.status == concepts.build("a glorp of size 6", learned.library).status == "ambiguous"
    assert concepts.build("a glorp of size 6 using green cubes", learned.library).status == "ok"
    built = concepts.build("a glorp of size 4", learned.library)
    assert (built.status, describe_blocks(built.placements)) == ("ok", describe_blocks(demos[1].placements))


def test_arbitrary_colors_are_no_pattern():
    rng, colors = random.Random(0), ("red", "green", "blue", "yellow", "cyan", "purple", "brown")
    towers = make_demos(lambda size: [make_block(0, 0, z, rng.choice(colors)) for z in range(size)], (3, 4, 5))
    assert concepts.build("a glorp of size 9", concepts.learn(towers).library).status == "ok"


@pytest.mark.parametrize(
    ("make_blocks", "sizes"),
    [
        (lambda size: make_piles([2**size]), (2, 3, 4)),
        (lambda size: [make_block(x, (0, 1, 2, 1)[x % 4], 0) for x in range(size)], (3, 4, 5)),
        (lambda size: [make_block(0, 0, z, COLORS[z % 5]) for z in range(size)], (3, 4, 5)),
    ],
    ids=["one count", "wave", "colours that never repeat"],
)
def test_memorized_program_is_ok_only_at_demonstrated_sizes(run, tmp_path, make_blocks, sizes):
    lines = (json.dumps(demonstration.to_json()) for demonstration in make_demos(make_blocks, sizes))
    (tmp_path / "demos.jsonl").write_text("\n".join(lines))
    library = tmp_path / "library.json"
    result = run("concepts", "learn", tmp_path / "demos.jsonl", "-o", library, "--json")
    assert (result.exit_code, json.loads(result.stdout)["status"]) == (1, "ambiguous")
    assert concepts.build(f"a glorp of size {sizes[-1]}", library).status == "ok"
    result = run("concepts", "build", f"a glorp of size {sizes[-1] + 3}", "--library", library, "--json")
    assert (result.exit_code, json.loads(result.stdout)["status"]) == (1, "ambiguous")


def test_build_is_ambiguous_only_where_rival_programs_differ(tmp_path):
    walls = [
        concepts.Demonstration(f"Build a wall of size {size} by {size}", tuple(make_piles([size] * size)))
        for size in (3, 4, 5)
    ]
    learned = concepts.learn(walls)
    assert learned.status == "ambiguous" and "other programs fit" in learned.reason
    learned.library.save(tmp_path / "library.json")
    statuses = [concepts.build(f"a wall of size 7 by {size}", tmp_path / "library.json").status for size in (7, 2)]
    assert statuses == ["ok", "ambiguous"]


def test_demonstration_order_does_not_change_the_library():
    demonstrations = [demo for name, make in PATTERNS.items() for demo in make_demos(make, (3, 4, 5), name=name)]
    demonstrations += make_demos(lambda size: make_candle(size, "green"), (3, 5), name="cap")
    expected = concepts.learn(demonstrations).library
    for seed in range(3):
        assert concepts.learn(random.Random(seed).sample(demonstrations, len(demonstrations))).library == expected


def test_damaged_rule_is_refused(tmp_path):
    path = tmp_path / "library.json"
    concepts.learn(make_demos(make_candle, (2, 3, 4))).library.save(path)
    path.write_text(path.read_text().replace("Select(", "Choose("))
    with pytest.raises(InputError, match="unknown operator 'Choose'"):
        concepts.Library.load(path)


def test_size_for_a_dimension_that_never_changes_is_ambiguous():
    library = concepts.learn(make_demos(lambda size: make_piles([size]), (3, 4, 5), name="tower")).library
    statuses = [concepts.build(f"a tower of {label} 6", library).status for label in ("height", "width")]
    assert statuses == ["ok", "ambiguous"]


def test_object_order_in_a_scene_does_not_change_the_steps():
    library = concepts.learn(make_demos(lambda size: make_piles([size]), (3, 4, 5), name="tower")).library
    blocks = [*make_piles([2]), *(make_block(3 * index, 4, 0, ("red", "blue")[index % 2]) for index in range(8))]
    scene = make_scene(dict(enumerate(blocks)))
    for instruction in ("a tower of size 4", "Rebuild the tower of size 3 with blue blocks"):
        expected = concepts.build(instruction, library, scene).to_json()
        assert concepts.build(instruction, library, replace(scene, objects=scene.objects[::-1])).to_json() == expected
