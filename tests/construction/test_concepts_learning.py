import json
import textwrap
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from scenelogic import InputError, concepts
from scenelogic.construction.interpreter import Cell, normalize_cells, run_program, shift_to_origin
from scenelogic.construction.language import find_callees
from scenelogic.construction.library import Library
from scenelogic.construction.printing import format_function
from scenelogic.construction.scenes import make_scene
from scenelogic.construction.sketch import order_sizes
from scenelogic.english.commands.building import parse_sketch
from scenelogic.errors import BadReplyError
from scenelogic.formats.pictures import write_picture
from scenelogic.formats.placements import Demonstration, Placement
from scenelogic.formats.scenes import scene_to_json
from scenelogic.worlds import block_tables
from scenelogic.worlds.structures import STRUCTURES, make_demonstration, sample_building_program, sample_curriculum

PITCH = (0.09, 0.07, 0.05)
ONE_SIZE, TWO_SIZES = [(3,), (4,), (5,)], [(3, 4), (5, 3), (4, 5)]


def make_demos(name, make_cells, sizes=ONE_SIZE, pitch=PITCH):
    rng = np.random.default_rng(0)
    return [make_demonstration(name, size, [Cell(*cell) for cell in make_cells(*size)], pitch, rng) for size in sizes]


def is_built_as(library, name, make_cells, *sizes):
    return shift_to_origin(library.cells(name, sizes)) == shift_to_origin([Cell(*cell) for cell in make_cells(*sizes)])


def save_demos(path, demonstrations):
    path.write_text("".join(json.dumps(demo.to_json()) + "\n" for demo in demonstrations))
    return path


def make_wall(n, m):
    return [(x, 0, z) for z in range(m) for x in range(n)]


def test_learn_recovers_all_structures_under_any_names_and_order():
    course = sample_curriculum(7, scrambled=True)
    demonstrations = [demo for group in course.demonstrations.values() for demo in group]
    result = concepts.learn(demonstrations)
    for name, called in course.names.items():
        assert all(is_built_as(result.library, called, STRUCTURES[name], size) for size in (1, 2, 6, 20)), name
        assert result.concepts[called].show_next is None
    assert find_callees(result.library[course.names["staircase"]].program) == {course.names["tower"]}
    assert result.library[course.names["X"]].pitch == pytest.approx(course.pitch, abs=0.002)
    assert concepts.learn(demonstrations[::-1]).library == result.library


def test_learn_finds_callee_among_duplicates_and_distractors():
    def make_mast(arm):
        return lambda n: [(0, 0, 0), (0, 0, 1), *((i + 1, 0, 1 + arm) for i in range(n))]

    distractors = [
        demo for index in range(15) for demo in make_demos(f"mast {'a' * (index + 1)}", make_mast(index % 5))
    ]
    copies = [demo for name in ("tower", "turret", "twin") for demo in make_demos(name, STRUCTURES["tower"])]
    library = concepts.learn(copies, concepts.learn(distractors).library).library
    library = concepts.learn(make_demos("staircase", STRUCTURES["staircase"]), library).library
    assert find_callees(library["staircase"].program) == find_callees(library["twin"].program) == {"tower"}
    assert is_built_as(library, "staircase", STRUCTURES["staircase"], 9)


def test_learn_prefers_sized_callee_to_fixed_ones():
    posts = [
        Demonstration(f"Build a post{'t' * height}", tuple(Placement((0, 0, 0.05 * z)) for z in range(height)))
        for height in range(2, 17)
    ]
    both = [demo for name in ("tower", "staircase") for demo in make_demos(name, STRUCTURES[name])]
    library = concepts.learn(both, concepts.learn(posts).library).library
    assert find_callees(library["staircase"].program) == {"tower"}


@pytest.mark.parametrize(
    "make_cells",
    [
        make_wall,
        lambda n: [(i, i % 2, 0) for i in range(n)],
        lambda n: [(i, 0, 0) for i in range(n)] + [(n // 2, -j, 0) for j in range(1, n)],
        lambda n: [(x + z, y + z, z) for z in range(n) for y in range(2 * (n - z) - 1) for x in range(2 * (n - z) - 1)],
        lambda n: [(x, y, 0) for y in range(n) for x in range(n) if {x, y} & {0, n - 1}],
        lambda n, m: [(i * m, 0, z) for i in range(n) for z in range(m)],
        lambda n: [(x, i, 0) for i in range(n) for x in range(i * (i + 1) // 2, (i + 1) * (i + 2) // 2)],
        lambda n: [(x, y, 0) for y in range(n) for x in range(n) if (x + y) % 2 == 0],
        lambda n: [(0, y, 0) for y in range(n)] + [(x, n, 0) for x in range(-(n // 2), n // 2 + 1)],
        lambda n, m: [(x, 0, z) for x in range(n) for z in range(m - x - 1)],
    ],
    ids=[
        *("wall", "zigzag", "T", "solid pyramid", "ring by rows", "spaced by a size", "growing shifts", "checkers"),
        *("T with an odd bar", "later rounds are empty"),
    ],
)
def test_learn_generalizes_other_structures(make_cells):
    two = make_cells.__code__.co_argcount == 2
    library = concepts.learn(make_demos("glorp", make_cells, TWO_SIZES if two else ONE_SIZE)).library
    assert all(
        is_built_as(library, "glorp", make_cells, *sizes) for sizes in ([(7, 6), (2, 9)] if two else [(8,), (11,)])
    )


@pytest.mark.parametrize("seed", range(5))
def test_random_programs_print_as_equivalent_python_and_are_recovered(seed):
    program = sample_building_program(np.random.default_rng(seed))
    concept = concepts.learn(make_demos("glorp", lambda n, m: run_program(program, (n, m), {}), TWO_SIZES)).library[
        "glorp"
    ]
    learned = concept.program
    built, truth = (np.array(shift_to_origin(run_program(tree, (7, 8), {})))[:, :3] for tree in (learned, program))
    np.testing.assert_allclose(built * concept.pitch, truth * PITCH, rtol=0.03)
    for tree in (program, learned):
        assert run_as_python(format_function("glorp", ("", ""), tree), 6, 4) == run_program(tree, (6, 4), {})


def run_as_python(text, *sizes):
    cells, position = [], np.zeros(3, int)

    def shift(right=0, left=0, behind=0, front=0, up=0, down=0):
        position[:] += (right - left, behind - front, up - down)

    def focus(**offsets):
        position[:] = 0
        shift(**offsets)

    @contextmanager
    def saved_focus():
        before = position.copy()
        yield
        position[:] = before

    names = {"shift": shift, "focus": focus, "saved_focus": saved_focus, "place": lambda: cells.append(Cell(*position))}
    exec(text, names)
    names["glorp"](*sizes)
    return cells


def test_learn_replaces_irregular_order():
    def make_shuffled(n):
        cells = STRUCTURES["staircase"](n)
        return sorted(
            (cells[index] for index in np.random.default_rng(n).permutation(len(cells))), key=lambda cell: cell.z
        )

    result = concepts.learn(make_demos("steps", make_shuffled))
    assert normalize_cells(result.library.cells("steps", [9])) == normalize_cells(STRUCTURES["staircase"](9))
    assert "regular order" in str(result)


def test_empty_loop_does_not_shift_later_blocks():
    def make_ring(n, m):
        return [(x, y, 0) for y in range(m) for x in range(n) if x in (0, n - 1) or y in (0, m - 1)]

    library = concepts.learn(make_demos("ring", make_ring, TWO_SIZES)).library
    assert normalize_cells(library.cells("ring", (4, 1))) == normalize_cells([Cell(*cell) for cell in make_ring(4, 1)])


def test_learn_notes_unused_size():
    result = concepts.learn(make_demos("glorp", lambda n, m: STRUCTURES["tower"](n), TWO_SIZES))
    assert "makes no difference" in str(result)


def test_learn_tolerates_noise_on_small_bricks():
    def is_learned(rng):
        def make_steps(n):
            centres = [(0.06 * x + 0.03 * z, 0, 0.01 + 0.02 * z) for z in range(n) for x in range(n - z)]
            return tuple(Placement(tuple(rng.normal(centre, 0.003)), (0.06, 0.02, 0.02)) for centre in centres)

        result = concepts.learn(Demonstration(f"steps of size {n}", make_steps(n)) for n in (3, 4, 5))
        return not result.faults and result.library["steps"].pitch[::2] == (0.03, 0.02)

    assert sum(is_learned(np.random.default_rng(seed)) for seed in range(10)) >= 8


def test_learn_allows_pitch_per_demonstration():
    row = STRUCTURES["row"]
    demonstrations = [
        make_demos("row", row, [(n,)], (pitch, 1, 1))[0] for n, pitch in ((3, 0.11), (4, 0.08), (5, 0.095))
    ]
    library = concepts.learn(demonstrations).library
    assert is_built_as(library, "row", row, 9) and library["row"].pitch[0] == pytest.approx(0.095, abs=0.004)


def test_learn_pools_only_equal_pitches():
    def learn_pitches(*given):
        names = ("row", "inverted row", "staircase", "pyramid")[: len(given)]
        lines = [
            demo
            for name, x in zip(names, given, strict=True)
            for demo in make_demos(name, STRUCTURES[name], ONE_SIZE, (x, 1, 0.05))
        ]
        library = concepts.learn(lines).library
        return [library[name].pitch[0] for name in names]

    assert len(set(learn_pitches(0.09, 0.09, 0.09))) == 1
    *agreeing, apart = learn_pitches(0.09, 0.09, 0.09, 0.06)
    assert len(set(agreeing)) == 1 and apart == pytest.approx(0.06, abs=0.002)
    assert learn_pitches(0.08, 0.09, 0.1) == pytest.approx([0.08, 0.09, 0.1], abs=0.002)


def test_learn_handles_two_brick_orientations():
    def make_arch(n):
        legs = [
            Placement((x, 0, 0.03 + 0.06 * z), (0.02, 0.02, 0.06), "red", "brick") for x in (0, 0.04) for z in range(n)
        ]
        return (*legs, Placement((0.02, 0, 0.06 * n + 0.01), (0.06, 0.02, 0.02), "red", "brick"))

    library = concepts.learn(Demonstration(f"an arch of height {n}", make_arch(n)) for n in (1, 2, 3)).library
    built = concepts.build("an arch of height 7", library)
    assert [block.to_json() for block in built.placements] == [
        block.to_json() for block in make_arch(7)
    ] and not built.notes


def test_learn_suggests_disambiguating_size():
    first = concepts.learn(make_demos("wall", make_wall, [(3, 3), (4, 4), (5, 5)]))
    next_sizes = first.concepts["wall"].show_next
    assert next_sizes[0] != next_sizes[1] and "show that next" in str(first)
    second = concepts.learn(make_demos("wall", make_wall, [next_sizes]), first.library)
    assert is_built_as(second.library, "wall", make_wall, 9, 2) and second.concepts["wall"].show_next is None
    assert concepts.learn(make_demos("tower", STRUCTURES["tower"], [(3,)])).concepts["tower"].show_next > (3,)


@pytest.mark.parametrize(
    "outlier",
    [
        make_demos("tower", STRUCTURES["row"], [(4,)]),
        make_demos("tower", STRUCTURES["row"], [(5,)]),
        make_demos("tower", lambda n: STRUCTURES["tower"](n - 1), [(5,)]),
        make_demos("tower", lambda n: STRUCTURES["tower"](n + 1), [(5,)]),
        make_demos("tower", lambda n: STRUCTURES["tower"](n - 2), [(5,)]),
    ],
    ids=["same size", "another structure", "a block short", "a block over", "two short"],
)
def test_learn_reports_contradiction_and_keeps_library(outlier, run, tmp_path):
    library = tmp_path / "library.json"
    assert (
        run(
            "concepts", "learn", save_demos(tmp_path / "a.jsonl", make_demos("row", STRUCTURES["row"])), "-o", library
        ).exit_code
        == 0
    )
    before = library.read_bytes()
    demonstrations = save_demos(
        tmp_path / "b.jsonl", [*make_demos("tower", STRUCTURES["tower"], [(3,), (4,)]), *outlier]
    )
    result = run("concepts", "learn", demonstrations, "-o", library, "--json")
    reason = json.loads(result.stdout)["reason"]
    assert result.exit_code == 1 and "line 3" in reason and "line 2" in reason and "contradict" in reason
    assert library.read_bytes() == before


@pytest.mark.parametrize("name", ["staircase", "pyramid", "X"])
def test_learn_reports_missing_block_as_contradiction(name):
    make_cells = STRUCTURES[name]
    result = concepts.learn(
        make_demos(name, make_cells, [(3,), (4,)]) + make_demos(name, lambda n: make_cells(n)[:-1], [(5,)])
    )
    assert "which demonstration 3 (size 5) contradicts" in result.reason


def test_relearning_concept_preserves_its_callers():
    library = concepts.learn(
        make_demos("tower", STRUCTURES["tower"]) + make_demos("staircase", STRUCTURES["staircase"])
    ).library
    result = concepts.learn(make_demos("tower", STRUCTURES["column"]), library)
    assert "replaces" in str(result) and is_built_as(result.library, "tower", STRUCTURES["column"], 7)
    assert is_built_as(result.library, "staircase", STRUCTURES["staircase"], 9)
    assert "earlier demonstrations" in concepts.learn(make_demos("tower", STRUCTURES["row"], [(6,)]), library).reason


class ScriptedChat:
    identity = "replies"

    def __init__(self, *replies):
        self.replies, self.rejections = replies, []

    def chat(self, prompt, read, *, system="", pictures=()):
        for reply in self.replies:
            try:
                return read(reply)
            except ValueError as error:
                self.rejections.append(str(error))
        raise BadReplyError("no reply would do")


def test_learn_verifies_program_from_chat_model():
    from scenelogic import Options

    def make_cubic(n):
        return [(i * i * i, 0, 0) for i in range(n)]

    wrong, right = (
        "repeat(i, n, then(place(0), shift(1, 0, 0)))",
        "repeat(i, n, then(focus(mul(i, mul(i, i)), 0, 0), place(0)))",
    )
    chat = ScriptedChat("import os", wrong, right)
    library = concepts.learn(make_demos("cubic", make_cubic), options=Options(chat=chat)).library
    assert is_built_as(library, "cubic", make_cubic, 9) and len(chat.rejections) == 2
    towers = concepts.learn(make_demos("tower", STRUCTURES["tower"]), options=Options(chat=ScriptedChat(wrong))).library
    assert is_built_as(towers, "tower", STRUCTURES["tower"], 9)


def test_learn_reads_keyframe_scenes_with_distractors():
    rng = np.random.default_rng(1)
    lines = [
        {
            "instruction": demo.instruction,
            "keyframes": [
                scene_to_json(make_scene(dict(enumerate(table)))) for table in block_tables.sample_keyframes(demo, rng)
            ],
        }
        for demo in make_demos("staircase", STRUCTURES["staircase"])
    ]
    assert is_built_as(concepts.learn(lines).library, "staircase", STRUCTURES["staircase"], 8)
    del lines[0]["keyframes"][2]
    with pytest.raises(InputError, match="demonstration 1: keyframe 3 has 2 blocks in new places"):
        concepts.learn(lines)


def test_learn_reads_keyframe_images(tmp_path):
    rng, lines = np.random.default_rng(2), []
    for size, demo in enumerate(make_demos("staircase", STRUCTURES["staircase"], [(2,), (3,)])):
        film = block_tables.render_demonstration(demo, rng)
        names = [f"{size}-{index}.png" for index in range(len(film.keyframes))]
        for name, image in zip(names, film.keyframes, strict=True):
            write_picture(image, tmp_path / name)
        camera = {key: getattr(film.camera, key) for key in ("position", "target", "focal", "size")}
        lines.append(json.dumps({"instruction": demo.instruction, "keyframes": names, "camera": camera}))
    (tmp_path / "demos.jsonl").write_text("\n".join(lines))
    library = concepts.learn(tmp_path / "demos.jsonl").library
    assert is_built_as(library, "staircase", STRUCTURES["staircase"], 8)
    assert library["staircase"].pitch[0] == pytest.approx(PITCH[0], abs=0.005)


@pytest.mark.parametrize(
    ("instruction", "name", "sizes", "objects"),
    [
        ("Build a wall of height 3 and width 4 using red cubes", "wall", (4, 3), "red cubes"),
        ("make a 3 by 5 glorp", "glorp", (3, 5), ""),
        ("Build a 4 wide, 3 high brick wall", "brick wall", (4, 3), ""),
        ("make a 3x5 wall from blue bricks", "wall", (3, 5), "blue bricks"),
        ("Build a diagonal 45 of size 3 with dice", "diagonal 45", (3,), "dice"),
        ("Please build me a three-step staircase out of yellow blocks, thanks!", "staircase", (3,), "yellow blocks"),
        ("Stack 3 red cubes into a tower", "tower", (3,), "red cubes"),
        ("Using the red cubes, build an L-shape of size twenty-one", "L-shape", (21,), "red cubes"),
        ("Build a row of two hundred and five blocks", "row", (205,), "blocks"),
        ("Build a row of half a dozen dice", "row", (6,), "dice"),
        ("Build a red cube of size 3", "cube", (3,), "red blocks"),
        ("Build a staircase of size 3 using 6 red cubes", "staircase", (3,), "red cubes"),
        ("a cre\u0300che of size 3", "cr\u00e8che", (3,), ""),
        ("a tower 5 blocks high", "tower", (5,), ""),
        ("Build a tower of Hanoi of size 3", "tower of Hanoi", (3,), ""),
    ],
)
def test_parse_sketch_extracts_name_sizes_and_objects(instruction, name, sizes, objects):
    sketch = parse_sketch(instruction)
    assert (sketch.name, sketch.objects, sketch.unparsed) == (name, objects, ())
    assert order_sizes(sketch.sizes, ("width", "height")[: len(sizes)]) == sizes


@pytest.mark.parametrize(
    "wording", ["of height 2 and width 5", "2 high and 5 long", "with 2 rows and 5 columns", "with 2 layers of 5"]
)
def test_build_matches_sizes_to_dimensions(wording):
    lines = [
        replace(demo, instruction=f"a wall of size {n} by {m}")
        for n, m in TWO_SIZES
        for demo in make_demos("wall", make_wall, [(n, m)])
    ]
    assert concepts.build(f"a wall {wording}", concepts.learn(lines).library).program.endswith("wall(5, 2)")


def test_learn_normalizes_combining_characters_in_color():
    line = {"instruction": "a dot of size 1", "placements": [{"position": [0, 0, 0.025], "color": "cre\u0300me"}]}
    assert concepts.learn([line]).library["dot"].color == "cr\u00e8me"


def test_stored_library_loads_and_prints():
    library = Library.load(Path(__file__).parents[1] / "stored" / "concepts-v1.json")
    expected = """
        def staircase(n):
            for i in range(n):
                tower(i + 1)
                shift(right=1)"""
    assert library["staircase"].python == textwrap.dedent(expected).strip()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"program": "tower(n)"}, "unknown operator 'tower'"),
        ({"program": "repeat(i, m, place(0))"}, "variable m"),
        ({"program": "place(3)"}, "kind of block"),
        ({"pitch": [0, 1, 1]}, "pitch"),
    ],
)
def test_load_rejects_corrupt_library(change, message, tmp_path):
    stored = json.loads((Path(__file__).parents[1] / "stored" / "concepts-v1.json").read_text())
    stored["concepts"][0] |= change
    (tmp_path / "library.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=message):
        Library.load(tmp_path / "library.json")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "holds no demonstrations"),
        ("{", "line 1 is not valid JSON"),
        ('{"instruction": "a tower of size 2"}', "needs either `placements` or `keyframes`"),
        ('{"instruction": "a tower of size 2", "placements": [{"position": [0, 0, NaN]}]}', "position"),
        ('{"instruction": "a tower of size 0", "placements": [{"position": [0, 0, 0]}]}', "line 1: a size is from 1"),
        ('{"instruction": "a tower of size 2", "keyframes": ["a.png", "b.png"]}', "need a `camera`"),
    ],
)
def test_learn_command_reports_invalid_demonstration(line, message, run, tmp_path):
    (tmp_path / "demos.jsonl").write_text(line)
    result = run("concepts", "learn", tmp_path / "demos.jsonl", "-o", tmp_path / "library.json")
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "library.json").exists()


def test_learn_reports_structure_in_mixed_units(tmp_path):
    millimetres = make_demos("fence", STRUCTURES["row"], pitch=(90, 70, 50))
    with pytest.raises(InputError, match=r"fence.*line 4.*in one unit"):
        concepts.learn(save_demos(tmp_path / "demos.jsonl", [*make_demos("tower", STRUCTURES["tower"]), *millimetres]))


def test_learn_command_does_not_overwrite_other_file(run, tmp_path):
    (tmp_path / "mine.json").write_text("{}")
    demonstrations = save_demos(tmp_path / "a.jsonl", make_demos("row", STRUCTURES["row"]))
    assert run("concepts", "learn", demonstrations, "-o", tmp_path / "mine.json").exit_code == 2
    assert (tmp_path / "mine.json").read_text() == "{}"


def test_eval_command_scores_tower_family(run, tmp_path):
    tasks = [{"name": f"pile {n}", "blocks": [[0, 1 + 2 * z, 6, 2] for z in range(n)]} for n in range(2, 6)]
    (tmp_path / "towers.json").write_text(json.dumps({"tasks": tasks}))
    result = run("eval", "concepts", "--data", tmp_path, "--only", "towers", "--json")
    assert json.loads(result.stdout)["towers_largest_built"]["all families"]["right"] == 1
