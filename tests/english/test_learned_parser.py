"""Trains the learned parser on a small subset of Chinese, which has no spaces and is head-final."""

import json
import subprocess
import sys
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from scenelogic.answering.learning.lexicon_induction import induce_lexicon, learn_value_joins
from scenelogic.english.learned import LearnedParser
from scenelogic.english.learned.lexicon import Meaning, build_sentence
from scenelogic.english.learned.network import ParserNetwork
from scenelogic.english.learned.search import run_beam_search
from scenelogic.english.learned.steps import collect_productions, list_productions
from scenelogic.english.learned.words import split_words
from scenelogic.errors import InputError
from scenelogic.evaluation.parser import evaluate_parser
from scenelogic.formats.scenes import write_scene
from scenelogic.language import Node, execute, get_query_language, sample_program
from scenelogic.scene import Attribute
from scenelogic.scene.tabletop import VOCABULARY
from scenelogic.training.parser import train_parser
from scenelogic.worlds.tabletop import Layout, sample_scene

LANGUAGE = get_query_language(VOCABULARY)
CPU = torch.device("cpu")

SHAPES = {"方块": "cube", "球": "sphere", "圆柱": "cylinder"}
COLORS = {"红色": "red", "蓝色": "blue", "绿色": "green", "黄色": "yellow"}
SIZES = {"大": "large", "小": "small"}
SIDES = {"左边": "left", "右边": "right"}
# A value word and a question form that occur only in questions without a program.
METAL, HOW_MANY = "钢", "数一数"


def sample_noun(rng, is_supervised):
    def sample_entry(words):
        return list(words.items())[rng.integers(len(words))]

    text, shape = sample_entry(SHAPES)
    program = f"filter_shape(@, {shape})"
    for attribute, words in (("material", {METAL: "metal"}), ("color", COLORS), ("size", SIZES)):
        if rng.random() < 0.4 and not (is_supervised and attribute == "material"):
            word, value = sample_entry(words)
            text, program = word + text, f"filter_{attribute}({program}, {value})"
    return text, program


def sample_question(rng, is_supervised):
    text, objects = sample_noun(rng, is_supervised)
    if rng.random() < 0.4:
        (anchor, other), side = sample_noun(rng, is_supervised), list(SIDES)[rng.integers(2)]
        text, objects = f"{anchor}{side}的{text}", objects.replace("@", f"relate(unique({other}), {SIDES[side]})")
    forms = [
        (f"有几个{text}?", f"count({objects})"),
        (f"有没有{text}?", f"exist({objects})"),
        (f"{text}是什么材料?", f"query_material(unique({objects}))"),
        (f"{HOW_MANY}{text}。", f"count({objects})"),
    ]
    text, program = forms[rng.integers(len(forms) - is_supervised)]
    return text, LANGUAGE.read(program.replace("@", "scene"))


def sample_questions(scenes, count, program_count, rng):
    samples = []
    while len(samples) < count:
        is_supervised, number = len(samples) < program_count, int(rng.integers(len(scenes)))
        text, program = sample_question(rng, is_supervised)
        answer = execute(program, scenes[number]).answer
        if answer is not None and (answer not in ("0", "no") or rng.random() < 0.3):
            samples.append((number, text, answer, program if is_supervised else None))
    return samples


def write_lines(path, lines):
    path.write_text("\n".join(json.dumps(line, ensure_ascii=False) for line in lines), encoding="utf-8")
    return path


def write_questions(path, samples):
    lines = [
        {"image": f"{number}.json", "question": text, "answer": answer, "program": program and LANGUAGE.write(program)}
        for number, text, answer, program in samples
    ]
    return write_lines(path, lines)


@pytest.fixture(scope="module")
def scenes():
    rng = np.random.default_rng(0)
    return [sample_scene(rng, Layout(fewest=5, most=9, least_pixels=0)) for _ in range(40)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory, scenes):
    directory = tmp_path_factory.mktemp("questions")
    for number, scene in enumerate(scenes):
        write_scene(scene, directory / f"{number}.json")
    return directory


@pytest.fixture(scope="module")
def trained(directory, scenes):
    path = write_questions(directory / "many.jsonl", sample_questions(scenes, 500, 36, np.random.default_rng(1)))
    return train_parser(path, directory / "parser.safetensors", device="cpu")


@pytest.fixture(scope="module")
def parser(trained):
    return LearnedParser.load(trained.output, CPU)


def test_train_parser_learns_from_few_programs(trained):
    assert trained.programs == 36
    assert trained.set_aside.total >= 20
    assert trained.set_aside.accuracy >= 0.9
    assert json.loads(json.dumps(trained.to_json()))["status"] == "ok"
    assert "--parser" in str(trained)


@pytest.mark.parametrize(
    ("text", "program"),
    [
        (f"有几个{METAL}球", "count(filter_material(filter_shape(scene, sphere), metal))"),
        (f"{HOW_MANY}红色方块", "count(filter_color(filter_shape(scene, cube), red))"),
    ],
)
def test_train_parser_learns_words_from_answers_alone(parser, scenes, text, program):
    cost, parsed = parser.parse(text, VOCABULARY).readings[0]
    assert 0 <= cost < 0.7
    for scene in scenes:
        assert execute(parsed, scene).answer == execute(LANGUAGE.read(program), scene).answer


def test_parse_rejects_unseen_words_and_bigrams(parser):
    unknown_word = parser.parse("有几个紫球?", VOCABULARY)
    assert (unknown_word.readings, unknown_word.unknown) == ((), ("紫",))
    unseen_order = parser.parse("球球方块有没有", VOCABULARY)
    assert not unseen_order.readings
    assert unseen_order.unplaced
    for text in ("", " ?", "球" * 300, "球" * 3000):
        with pytest.raises(InputError):
            parser.parse(text, VOCABULARY)


def test_parse_rejects_value_missing_from_vocabulary(parser):
    size, _, material, shape = VOCABULARY.attributes
    plain = replace(VOCABULARY, attributes=(size, Attribute("color", {"blue": ()}), material, shape))
    parse = parser.parse("有几个红色球?", plain)
    assert not parse.readings
    assert "红" in parse.unknown[0]


def test_beam_search_is_well_typed_and_matches_training_scores():
    programs = [
        LANGUAGE.read("less_than(2, count(filter_color(relate(unique(scene), left), red)))"),
        LANGUAGE.read("equal_color(query_color(unique(union(scene, scene))), red)"),
    ]
    rules = collect_productions(programs, LANGUAGE, reuse=True)
    lexicon = {"a": (Meaning("color", "red"),), "b": (Meaning("Number", "2"), Meaning("Relation", "left"))}
    sentences = [build_sentence(split_words(text), lexicon) for text in ("a", "c a b", "b c c a a c")]
    torch.manual_seed(0)
    network = ParserNetwork(rules, ["a", "b", "c"])
    for sentence, beam in zip(sentences, run_beam_search(network, sentences, 64), strict=True):
        assert beam
        for hypothesis in beam:
            LANGUAGE.check(rules.build_program(hypothesis.derivation, sentence))
        scores = network.score_derivations([sentence] * len(beam), [hypothesis.derivation for hypothesis in beam])
        assert (-scores).tolist() == pytest.approx([hypothesis.cost for hypothesis in beam], abs=1e-3)


def test_program_round_trips_through_derivation(scenes):
    rng = np.random.default_rng(0)
    for _ in range(150):
        program = sample_program(LANGUAGE, rng, ("Number", "Boolean", "color")[rng.integers(3)], 12)
        meanings = [meaning for _, meaning in list_productions(program, LANGUAGE) if meaning]
        lexicon = {f"w{meaning.value}": (meaning,) for meaning in meanings}
        sentence = build_sentence(
            split_words(" ".join(["x", *(f"w{meaning.value}" for meaning in meanings[::-1])])), lexicon
        )
        rules = collect_productions([program], LANGUAGE, reuse=False)
        rebuilt = rules.build_program(rules.list_alignments(program, sentence, LANGUAGE)[0], sentence)
        assert execute(rebuilt, scenes[0]).answer == execute(program, scenes[0]).answer


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Wie viele WÜRFEL, bitte?", ["wie", "viele", "würfel", "bitte"]),
        ("कितने लाल गोले हैं?", ["कितने", "लाल", "गोले", "हैं"]),
        ("赤い球は3個?", ["赤", "い", "球", "は", "3", "個"]),
    ],
)
def test_split_words_handles_any_script(text, words):
    assert [word.text for word in split_words(text)] == words


def test_learn_value_joins_segments_unspaced_alphabet():
    # Each of these is made of letters that the others have too.
    names = {"กลม": "sphere", "มลก": "cube", "ลกม": "cylinder"}
    pairs = list(permutations(names, 2))
    lines = [split_words(f"มี{first}และ{second}ไหม") for first, second in pairs]
    joins = learn_value_joins(lines, [[Meaning("shape", names[name]) for name in pair] for pair in pairs])
    lexicon = induce_lexicon(
        [[word.text for word in split_words(f"มี{first}และ{second}ไหม", joins)] for first, second in pairs],
        [[Meaning("shape", names[name]) for name in pair] for pair in pairs],
    )
    for name, shape in names.items():
        sentence = build_sentence(split_words(f"มี{name}ไหม", joins), lexicon)
        assert [token.meaning.value for token in sentence if token.meaning] == [shape]


def test_train_parser_is_deterministic_for_seed(directory, scenes, tmp_path):
    path = write_questions(directory / "few.jsonl", sample_questions(scenes, 12, 6, np.random.default_rng(2)))
    before = torch.get_rng_state()
    first, second = (train_parser(path, tmp_path / name, seed=3, device="cpu").output for name in "ab")
    assert torch.equal(before, torch.get_rng_state())
    torch.testing.assert_close(safetensors.torch.load_file(first), safetensors.torch.load_file(second), rtol=0, atol=0)


def to_clevr_program(program):
    lines = []

    def add_node(node: Node):
        values = [arg.name for arg in node.args if arg.name not in LANGUAGE.by_name]
        inputs = [add_node(arg) for arg in node.args if arg.name in LANGUAGE.by_name]
        lines.append({"function": node.name, "inputs": inputs, "value_inputs": values})
        return len(lines) - 1

    add_node(program)
    return lines


@pytest.fixture(scope="module")
def clevr(tmp_path_factory, scenes):
    root = tmp_path_factory.mktemp("clevr")
    scene_records = [
        {
            "image_filename": f"{number}.png",
            "objects": [
                {**{name: member.value(name) for name in member.attributes}, "3d_coords": member.pose.position}
                for member in scene.objects
            ],
        }
        for number, scene in enumerate(scenes)
    ]
    questions = [
        {"image_filename": f"{number}.png", "question": text, "answer": answer, "program": to_clevr_program(program)}
        for number, text, answer, program in sample_questions(scenes, 150, 150, np.random.default_rng(4))
    ]
    for name, items in (("scenes", scene_records), ("questions", questions)):
        (root / name).mkdir()
        (root / name / "all.json").write_text(json.dumps({name: items}))
    return root


def test_evaluate_parser_scores_held_out_scenes(clevr):
    metrics = evaluate_parser(clevr, programs=30, device="cpu")
    result = metrics.to_json()
    counts = result["after_answers"]["all.json"]
    assert result["training"]["programs"] == 30
    assert result["training"]["questions"] + counts["total"] == 150
    assert counts["accuracy"] > result["always_the_commonest_answer"]["all.json"]["accuracy"] + 0.3
    assert "after programs" in str(metrics)
    with pytest.raises(InputError, match="cannot train on 270 programs"):
        evaluate_parser(clevr)


def test_train_parser_stops_at_time_limit(clevr, tmp_path):
    questions, output = clevr / "questions" / "all.json", tmp_path / "parser.safetensors"
    result = train_parser(questions, output, scenes=clevr / "scenes", minutes=1e-6, device="cpu")
    assert result.out_of_time
    assert "--minutes" in str(result)
    LearnedParser.load(output, CPU)
    with pytest.raises(InputError, match="needs --scenes"):
        train_parser(questions, output)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": "absent.json"}, "line 2: cannot read"),
        ({"image": "photo.png"}, "line 2: .*scenelogic see"),
        ({"question": "?"}, "line 2: the question is empty"),
        ({"question": 3}, "line 2: question"),
        ({"answer": None}, "line 2: it needs an answer"),
        ({"answer": "metall"}, "line 2: the answer must be .*did you mean 'metal'"),
        ({"program": "count(red)"}, "line 2: .*must be Objects"),
        ({"program": "scene"}, "line 2: the program must end in"),
        ({"program": {"a": 1}}, "line 2: a CLEVR program"),
        ({}, "no question has a program"),
    ],
)
def test_train_parser_reports_invalid_line(directory, tmp_path, change, message):
    line = {"image": "0.json", "question": "有几个球?", "answer": 2}
    with pytest.raises(InputError, match=message) as caught:
        train_parser(write_lines(directory / "bad.jsonl", [line, line | change]), tmp_path / "parser.safetensors")
    assert "\n" not in str(caught.value)


def test_load_rejects_other_files(trained, tmp_path):
    (tmp_path / "cut").write_bytes(trained.output.read_bytes()[:-100])
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "other")
    for name in ("cut", "other", "absent", "."):
        with pytest.raises(InputError):
            LearnedParser.load(tmp_path / name, CPU)


def test_grammar_does_not_import_torch():
    code = "import sys, scenelogic.english, scenelogic.answering; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_load_reads_format_version_1():
    stored = LearnedParser.load(Path(__file__).parents[1] / "stored" / "parser-v1.safetensors", CPU)
    _, parsed = stored.parse(f"{HOW_MANY}红色方块", VOCABULARY).readings[0]
    assert {node.name for _, node in parsed.walk()} >= {"count", "red", "cube"}
