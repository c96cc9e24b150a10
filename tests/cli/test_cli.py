import json
import shutil
import struct
import subprocess
import sys
import zlib
from dataclasses import asdict

import pytest
import typer
from PIL import Image

from scenelogic import Options, ask, see, write_scene
from scenelogic.cli import app

QUESTION = "How many cubes that are behind the cylinder are large?"


@pytest.fixture
def scene_file(scene, tmp_path):
    write_scene(scene, tmp_path / "scene.json")
    return tmp_path / "scene.json"


def test_ask_prints_answer_and_steps(run, demo):
    result = run("ask", demo, QUESTION)
    assert result.exit_code == 0
    assert result.stdout.startswith("2 (confidence")
    assert "relate(#3, behind)" in result.stdout


def test_see_json_output_is_a_scene_file(run, demo, tmp_path):
    (tmp_path / "printed.json").write_text(run("see", demo, "--json").stdout)
    assert (
        "small cyan metal cylinder"
        in run("see", demo, "-o", tmp_path / "saved.json", "--draw", tmp_path / "drawn.png").stdout
    )
    assert see(tmp_path / "printed.json") == see(tmp_path / "saved.json") == see(demo)
    assert Image.open(tmp_path / "drawn.png").size == (960, 640)
    result = json.loads(run("ask", tmp_path / "printed.json", QUESTION, "--json").stdout)
    assert (result["status"], result["reason"], result["answer"]) == ("ok", None, "2")
    assert result["confidence"] > 0.9
    assert run("ask", demo, "--program", result["program"]).stdout.startswith("2 ")


@pytest.mark.parametrize(
    ("question", "status", "exit_code"),
    [
        ("Is there a brown cube?", "ok", 0),
        ("How big is the cube?", "cannot_tell", 1),
        ("Who made this?", "not_understood", 1),
    ],
)
def test_ask_exit_code_follows_status(run, scene_file, question, status, exit_code):
    result = run("ask", scene_file, question, "--json")
    assert (json.loads(result.stdout)["status"], result.exit_code) == (status, exit_code)


def make_png_header(width, height):
    def make_chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + make_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + make_chunk(b"IDAT", b"")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "missing.png", QUESTION], "cannot read missing.png"),
        (["ask", "cut.png", QUESTION], "cut.png is damaged"),
        (["ask", "text.png", QUESTION], "not an image"),
        (["ask", "huge.png", QUESTION], "limit"),
        (["ask", ".", " ? "], "the question is empty"),
        (["ask", "good.png", QUESTION, "--ray"], "not one image"),
        (["see", ".", "-o", "rows.json"], "end the name"),
        (["ask", "deep.json", QUESTION], "nested too deeply"),
        (["ask", "good.png", " ? "], "the question is empty"),
        (["ask", "good.png", "cube " * 1000], "limit"),
        (["ask", "good.png"], "give an image and a question"),
        (["ask", "good.png", "--program", "count(red)"], "at character 7"),
        (["ask", "good.png", "count(red)"], "at character 7"),
        (["ask", "good.png", QUESTION, "--device", "cuda:99"], "no device"),
        (["ask", "good.png", QUESTION, "--perceiver", "x"], "no perceiver"),
        (["ask", "good.png", QUESTION, "--server", "http://127.0.0.1:9"], "--chat"),
        (["ask", "good.png", QUESTION, "--report", "good.png"], "already an input"),
        (["ask", "good.png", QUESTION, "--report", "nowhere/out.html"], "directory does not exist"),
        (["ask", "good.png", QUESTION, "--report", "x" * 300], "cannot write"),
        (["ask", "--batch", "missing.jsonl"], "cannot read missing.jsonl"),
        (["see", "good.png", "--draw", "good.png"], "already an input"),
        (["see", "good.png", "-o", "cut.png"], "use --draw"),
        (["eval", "clevr", "--data", "."], "no question"),
        (["train", "tabletop", "--data", "."], "no scene"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(run, demo, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    files = {
        "good.png": demo.read_bytes(),
        "cut.png": demo.read_bytes()[:5000],
        "text.png": b"hello",
        "huge.png": make_png_header(40_000, 40_000),
        "deep.json": b"[" * 100_000,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    result = run(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_batch_yields_error_rows_for_invalid_lines(run, demo, scene_file, tmp_path):
    shutil.copy(demo, tmp_path / "a.png")
    lines = [
        json.dumps({"image": "a.png", "question": QUESTION}),
        "{not json",
        "",
        json.dumps({"image": "gone.png", "question": QUESTION}),
        json.dumps({"image": "a\0.png", "question": QUESTION}),
        json.dumps({"image": "a.png", "question": "x" * 2**21}),
        json.dumps({"question": QUESTION}),
        json.dumps({"image": "scene.json", "question": "How big is the cube?"}),
        json.dumps({"image": "scene.json", "program": [{"function": "scene"}, {"function": "count", "inputs": [0]}]}),
    ]
    (tmp_path / "batch.jsonl").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    result = run("ask", "--batch", tmp_path / "batch.jsonl")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["line"], row["status"], row["answer"]) for row in rows] == [
        (1, "ok", "2"),
        *((line, "error", None) for line in (2, 4, 5, 6, 7)),
        (8, "cannot_tell", None),
        (9, "ok", "7"),
    ]
    assert all(row["reason"] for row in rows[1:-1])
    (tmp_path / "batch.jsonl").write_bytes(b'{"image": "\xe9"}\r' + lines[0].encode() + b"\r")
    rows = [json.loads(line) for line in run("ask", "--batch", tmp_path / "batch.jsonl").stdout.splitlines()]
    assert ("not UTF-8" in rows[0]["reason"], rows[1]["answer"]) == (True, "2")


def test_report_is_self_contained_and_escapes_html(run, demo, scene_file, tmp_path):
    for image in (demo, scene_file):
        run("ask", image, QUESTION, "--report", tmp_path / "out.html")
        page = (tmp_path / "out.html").read_text()
        assert page.count('src="data:image/jpeg') == page.count("src=") == 7
    run("ask", demo, "<script>alert(1)</script>", "--report", tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page


def test_results_render_html_in_notebooks(demo):
    assert "data:image/jpeg" in see(demo)._repr_html_()
    assert "data:image/jpeg" in ask(demo, QUESTION)._repr_html_()


def test_eval_clevr_counts_by_stage_and_type(run, clevr_folder):
    metrics = json.loads(run("eval", "clevr", "--data", clevr_folder, "--json").stdout)
    assert {name: (stage["right"], stage["total"]) for name, stage in metrics["stages"].items()} == {
        "true_scenes_true_programs": (6, 6),
        "true_scenes_english": (11, 12),
        "pictures_true_programs": (6, 6),
        "pictures_english": (11, 12),
    }
    assert metrics["pictures_english_by_type"]["exist"]["right"] == 5
    assert metrics["scene_parser"]["scenes_exactly_right"]["right"] == 6


@pytest.mark.parametrize(
    "arguments", [["--help"], ["ask", "scene.json", QUESTION], ["draw", "(Circle 3 8 8)", "-o", "disc.png"]]
)
def test_light_commands_load_neither_torch_nor_numba(scene_file, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "scenelogic", *arguments]
    result = subprocess.run(command, cwd=scene_file.parent, capture_output=True, text=True, check=True)
    assert not {line.split("|")[-1].strip() for line in result.stderr.splitlines()} & {"torch", "numba", "transformers"}


def test_cli_defaults_match_options():
    commands = typer.main.get_command(app).commands
    defaults = {option.name: option.default for name in ("repair", "ask") for option in commands[name].params}
    assert asdict(Options()).items() <= defaults.items()


def test_misspelt_choice_suggests_nearest(run, demo):
    result = run("see", demo, "--perceiver", "camera")
    assert result.exit_code == 2
    assert "there is no perceiver 'camera'; choose from auto, tabletop, photo" in result.stderr
    assert "(did you mean 'tabletop'?)" in run("see", demo, "--perceiver", "tabeltop").stderr
