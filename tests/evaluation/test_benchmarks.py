"""Benchmarks print tables, and `eval all` writes them into the page that lists them."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from scenelogic.cli import app
from scenelogic.evaluation.labels import format_label
from scenelogic.evaluation.metrics import Metrics, make_rate

PAGE = """# Figures

```sh
scenelogic eval english --data $DATA/questions.txt
```

| old | table |
|---|---|

| another | old one |
|---|---|

Published:

| kept | as it is |
|---|---|

```sh
scenelogic eval clevr --data $DATA/missing
```

| stale | but kept |
|---|---|
"""


def parse_cells(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if "--" not in line]


def test_sections_with_same_metrics_share_one_table():
    sections = {
        "ours": {"right": make_rate(3047, 3050), "mean_ms": 21.04},
        "setup": {"pictures": 2000, "device": "cpu"},
        "cost": {"seconds": 0.5},
        "base_line": {"right": make_rate(3, 8), "mean_ms": 1189.4},
    }
    assert parse_cells(str(Metrics(sections))) == [
        ["", "correct", "mean (ms)"],
        ["ours", "99.90% of 3,050", "21"],
        ["base line", "3 of 8", "1,189"],
        [],
        ["", "metric", "value"],
        ["setup", "images", "2,000"],
        ["", "device", "cpu"],
        ["cost", "time (s)", "0.5"],
    ]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("ns_vqa_networks_ms", "NS-VQA networks (ms)"),
        ("200_pictures_peak_mb", "200 images, peak memory (MiB)"),
        ("nothing_moves_eq_mrr", "static baseline equivariant MRR"),
        ("right_after_repair", "correct after repair"),
        ("solved in 0.5 seconds", "solved in 0.5 seconds"),
        ("a cup right of a person", "a cup right of a person"),
        ("CLEVR_val_questions.json", "CLEVR_val_questions.json"),
        ("drawings --only tinysvg_offset", "drawings --only tinysvg_offset"),
    ],
)
def test_format_label_spells_out_names_and_units(key, expected):
    assert format_label(key) == expected


def test_wide_table_is_transposed():
    metrics = {f"a_long_name_{index}": index for index in range(12)}
    rows = parse_cells(str(Metrics({"ours": metrics, "theirs": metrics})))
    assert rows[:2] == [["", "ours", "theirs"], ["a long name 0", "0", "0"]]


def test_eval_all_replaces_only_generated_tables(run, tmp_path):
    data, page = tmp_path / "my data", tmp_path / "page.md"
    data.mkdir()
    (data / "questions.txt").write_text("How many cubes are there?\n")
    page.write_text(PAGE)
    tables = run("eval", "english", "--data", data / "questions.txt").stdout
    assert "1 of 1" in tables
    expected = PAGE[: PAGE.index("| old")] + tables + PAGE[PAGE.index("\nPublished") :]

    failing = run("eval", "all", page, "--data", data)
    assert failing.exit_code == 3
    assert "eval clevr" in failing.stderr
    assert page.read_text() == expected
    assert run("eval", "all", page, "--data", data, "--only", "english").exit_code == 0
    assert page.read_text() == expected


def test_eval_all_validates_options_before_running(run, tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    for options, cause in ((["--only", "englsh"], "did you mean 'english'"), ([], "needs --data")):
        result = run("eval", "all", page, *options)
        assert result.exit_code == 2
        assert cause in result.stderr
    assert page.read_text() == PAGE


def test_benchmarks_page_has_valid_commands_with_tables():
    page = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text()
    blocks = re.findall(r"^```sh\nscenelogic eval (.*)\n```\n\n(.)", page, re.MULTILINE)
    assert len(blocks) == page.count("```") / 2
    commands = typer.main.get_command(app).commands["eval"].commands
    for line, following in blocks:
        name, *arguments = shlex.split(line)
        commands[name].make_context(name, arguments)
        assert following == "|" or name == "all", line
    assert {line.split()[0] for line, _ in blocks} == set(commands)
