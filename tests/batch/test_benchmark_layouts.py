"""The extra fields of batch lines, and the layouts of GenEval 2 and T2I-CompBench."""

import json
import shutil

import pytest

from scenelogic import InputError, Options, compare, write_scene
from scenelogic.backends.chat_labeller import ChatLabeller
from scenelogic.batch import ASK, CHECK, Job
from scenelogic.batch.benchmarks import make_prompts_job
from scenelogic.comparison.soft_tifa import compute_soft_tifa
from scenelogic.evaluation.check import evaluate_check
from scenelogic.formats.benchmark_images import find_prompt_images

GENEVAL2_LINES = [
    {
        "prompt": "four cubes",
        "atom_count": 2,
        "vqa_list": [["How many cubes are in the image?", "four"], ["Are there any cubes in the image?", "Yes"]],
        "skills": ["count", "object"],
    },
    {
        "prompt": "a cube",
        "atom_count": 1,
        "vqa_list": [["How many cubes are in the image?", "one"]],
        "skills": ["count"],
    },
]


class FixedScorer:
    """A vision-language model with one distribution for counts and one for other questions."""

    identity = "fixed"

    def score_answers(self, image, prompt):
        probabilities = {"four": 0.15, "4": 0.05, "one": 0.4, "yes": 0.8, "no": 0.1}
        return {candidate: probabilities.get(candidate, 0.0) for candidate in prompt.candidates}

    def attribute(self, *arguments):
        return None

    relation = yes_or_no = attribute


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_rows_keep_extra_fields(scene, tmp_path):
    write_scene(scene, tmp_path / "scene.json")
    extras = {"model": "é", "tags": [1, {"a": None}], "seed": float("nan"), "answer": "7", "input_answer": 0, "key": 1}
    line = {"image": "scene.json", "question": "How many cubes are there?", **extras, "exit_status": 9}
    job = Job(ASK, write_lines(tmp_path / "batch.jsonl", [line, line | {"image": "missing.png"}, extras]))
    rows = list(job.rows(tmp_path / "rows.jsonl"))
    expected = {"model": "é", "tags": [1, {"a": None}], "seed": None, "input_input_answer": "7", "input_key": 1}
    assert all(expected.items() <= row.items() for row in rows)
    assert [(row["answer"], row.get("exit_status")) for row in rows] == [("4", None), (None, 2), (None, 2)]
    assert rows[1]["question"] == line["question"] and list(job.rows(tmp_path / "rows.jsonl")) == rows


def test_geneval2_file_gives_soft_tifa_scores(demo, tmp_path):
    prompts = write_lines(tmp_path / "geneval2_data.jsonl", GENEVAL2_LINES)
    paths = write_lines(tmp_path / "paths.json", [{"a cube": str(demo), "four cubes": str(demo)}])
    job = make_prompts_job(prompts, paths, Options(labeller=FixedScorer()))
    rows = list(job.rows(tmp_path / "rows.jsonl"))
    assert [(row["vqa_scores"], row["soft_tifa_am"], row["soft_tifa_gm"]) for row in rows] == [
        ([0.2, 0.8], 0.5, 0.4),
        ([0.4], 0.4, 0.4),
    ]
    assert all(line.items() <= row.items() for line, row in zip(GENEVAL2_LINES, rows, strict=True))
    result = compare(job.rows(tmp_path / "rows.jsonl"))
    (generator,) = result.generators
    assert (result.metric, generator.score.value, generator.means["soft_tifa_am"]) == ("soft_tifa_gm", 0.4, 0.45)
    assert {name: item.value for name, item in generator.skills.items()} == pytest.approx({"count": 0.3, "object": 0.8})
    assert "How many cubes are in the image? P(four) = 0.20" in result.failures[-1].reasons
    metrics = evaluate_check(prompts, job.options, images=paths).sections["Soft-TIFA"]
    assert metrics == pytest.approx({"arithmetic_mean": 0.45, "geometric_mean": 0.4})
    assert (
        "need a vision-language model"
        in next(iter(make_prompts_job(prompts, paths, Options(labeller="none"))))["reason"]
    )


def test_soft_tifa_accepts_chat_labeller_and_zero_probability():
    class Chat:
        def chat(self, prompt, read, **settings):
            return read("4. 90%" if "How many" in prompt else "Yes. 80%")

    vqa_list = GENEVAL2_LINES[0]["vqa_list"]
    scores = compute_soft_tifa(lambda prompt: ChatLabeller(Chat()).score_answers(None, prompt), vqa_list)
    assert scores.probabilities == pytest.approx([0.9, 0.8], abs=0.01)
    scores = compute_soft_tifa(lambda prompt: {"yes": 0.5}, vqa_list)
    assert (scores.arithmetic_mean, scores.geometric_mean) == (0.25, 0)


def test_invalid_vqa_list_gives_error_row(demo, tmp_path):
    lines = [{"image": str(demo), "prompt": "a cube", "vqa_list": value} for value in ([], [["Is there a cube?"]])]
    assert ["vqa_list" in row["reason"] for row in Job(CHECK, write_lines(tmp_path / "a.jsonl", lines))] == [True] * 2


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["00000.png", "1.jpg"], [["00000.png"], ["1.jpg"]]),
        (["a cat.png"], [["a cat.png"], []]),
        (["A dog._000000.png", "A dog._000001.png"], [[], ["A dog._000000.png", "A dog._000001.png"]]),
        (["samples/a cat_000007.png", "a cat-grid-00000.png"], [["a cat_000007.png"], []]),
        (["1.png", "2.png"], "number the prompts from 0"),
        (["a bird.png"], "no image for any of the 2 prompts"),
    ],
)
def test_find_prompt_images_in_directory(tmp_path, names, expected):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            find_prompt_images(tmp_path, ["a cat", "A dog."])
    else:
        assert [
            [path.name for path in paths] for paths in find_prompt_images(tmp_path, ["a cat", "A dog."])
        ] == expected


def test_mapping_paths_are_relative_to_file_or_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (directory := tmp_path / "run").mkdir()
    (directory / "0.png").touch()
    for name in ("0.png", "run/0.png"):
        mapping = write_lines(directory / "paths.json", [{"a cat": name}])
        assert find_prompt_images(mapping, ["a cat", "a dog"]) == [[directory / "0.png"], []]


def test_compbench_directories_are_checked_and_compared(run, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for generator, image in {"a": demo, "b": demo.parent / "tables" / "1.jpg"}.items():
        (tmp_path / "runs" / generator / "samples").mkdir(parents=True)
        for name in ("samples/Four cubes._000000.png", "samples/a cyan cylinder_000001.png", "a cube-grid-00000.png"):
            shutil.copy(image, tmp_path / "runs" / generator / name)
    command = ("check", "--compbench", "runs", "-o", "rows.jsonl", "--labeller", "none")
    assert "skipping 2 files" in run(*command).stderr and "resuming after 4 rows" in run(*command).stderr
    result = compare("rows.jsonl", "directory", metric="pass_rate")
    assert result.prompts == ("a cyan cylinder", "Four cubes.")
    assert (result.generators[0].name, result.generators[0].score.value) == ("runs/a", 1)
    assert "not in T2I-CompBench's layout" in run("check", "--compbench", demo.parent / "tables").stderr
