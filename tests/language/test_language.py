import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenelogic import ProgramError
from scenelogic.language import CALLS, S_EXPRESSIONS, Language, Node, Operator, get_query_language, sample_program
from scenelogic.language.clevr import parse_clevr_program
from scenelogic.scene import tabletop

QUERIES = get_query_language(tabletop.VOCABULARY)
DRAWINGS = Language(
    (Operator("Circle", ("Digit",) * 3, "Shape"), Operator("+", ("Shape", "Shape"), "Shape")),
    {"Digit": tuple("0123456789ABCDEF")},
    roots=("Shape",),
    notation=S_EXPRESSIONS,
)
names = st.text(min_size=1, max_size=6)
trees = st.recursive(
    names.map(Node), lambda inner: st.builds(Node, names, st.lists(inner, max_size=3).map(tuple)), max_leaves=8
)


@pytest.mark.parametrize("language", [QUERIES, DRAWINGS])
def test_sampled_programs_are_well_typed_and_round_trip(language):
    rng = np.random.default_rng(0)
    programs = [sample_program(language, rng, most_nodes=25) for _ in range(1500)]
    for program in programs:
        assert program.size <= 25
        assert language.read(language.write(program)) == program
    assert {node.name for program in programs for _, node in program.walk()} >= set(language.by_name)


@settings(derandomize=True, deadline=None)
@given(trees)
def test_any_tree_round_trips_in_both_notations(tree):
    for notation in (CALLS, S_EXPRESSIONS):
        assert notation.read(notation.write(tree)) == tree


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(["count", "scene", "red", "3", "(", ")", ",", '"', "\\", " ", "\n"])).map("".join))
def test_read_raises_only_program_error(text):
    with contextlib.suppress(ProgramError):
        assert QUERIES.read(QUERIES.write(QUERIES.read(text))) == QUERIES.read(text)


@pytest.mark.parametrize(
    ("text", "expected_span", "message"),
    [
        ("query_color(filter_shape(scene, cube))", "filter_shape(scene, cube)", r"must be Object, .* try unique"),
        ("count(filter_color(scene, cube))", "cube", "must be color, but 'cube' is shape"),
        ("count(filter_color(scene, bleu))", "bleu", "did you mean 'blue'"),
        ("cuont(scene)", "cuont(scene)", "did you mean 'count'"),
        ("exist(scene, scene)", "exist(scene, scene)", r"takes \(Objects\), but was given 2"),
        ("equal_color(red, query_size(unique(scene)))", "query_size(unique(scene))", "argument 2 of equal_color"),
        ("count(scene) scene", "scene", "expected the end"),
        ("count(scene", "", r"expected '\)'"),
    ],
)
def test_program_error_gives_span(text, expected_span, message):
    with pytest.raises(ProgramError, match=message) as caught:
        QUERIES.read(text)
    assert text[slice(*caught.value.span)] == expected_span
    assert f"at character {caught.value.span[0] + 1}" in str(caught.value)


def test_replace_subtree_changes_node_at_path():
    program = DRAWINGS.read("(+ (Circle 1 2 3) (Circle 4 5 6))")
    assert DRAWINGS.write(program.replace_subtree((1, 0), Node("F"))) == "(+ (Circle 1 2 3) (Circle F 5 6))"


@pytest.mark.parametrize(
    ("name", "values"), [("function", "value_inputs"), ("type", "value_inputs"), ("type", "side_inputs")]
)
def test_clevr_program_accepts_field_aliases(name, values):
    lines = [
        {name: "scene", "inputs": [], "_output": [0]},
        {name: "filter_color", "inputs": [0], values: ["red"]},
        {name: "count", "inputs": [1], values: []},
    ]
    assert parse_clevr_program(lines) == QUERIES.read("count(filter_color(scene, red))")


def test_clevr_program_rejects_forward_reference():
    with pytest.raises(ProgramError, match="earlier nodes"):
        parse_clevr_program([{"function": "count", "inputs": [0]}])


def test_oversized_program_is_rejected():
    with pytest.raises(ProgramError, match="too large"):
        QUERIES.read("not(" * 20_000 + "scene" + ")" * 20_000)
    doubling = [{"function": "scene"}] + [{"function": "union", "inputs": [n, n]} for n in range(100)]
    with pytest.raises(ProgramError, match="too large"):
        parse_clevr_program(doubling)
