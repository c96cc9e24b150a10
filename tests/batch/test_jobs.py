import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from scenelogic import InputError, ModelError, Options, see, write_scene
from scenelogic.api import factories, prefetch, seeing
from scenelogic.batch import ASK, CHECK, SEE, Job
from scenelogic.batch.cluster import on_ray
from scenelogic.batch.job import Command, Request
from scenelogic.formats.pictures import read_picture, write_picture


@pytest.fixture
def batch(tmp_path, scene):
    for count in range(1, 6):
        write_scene(replace(scene, objects=scene.objects[:count]), tmp_path / f"{count}.json")
    lines = [json.dumps({"image": f"{n % 5 + 1}.json", "question": "How many things are there?"}) for n in range(600)]
    lines[7], lines[9] = "{broken", ""
    (tmp_path / "batch.jsonl").write_text("\n".join(lines))
    return tmp_path / "batch.jsonl"


def test_directory_job_yields_one_row_per_image(run, demo, tmp_path):
    (tmp_path / "inner").mkdir()
    shutil.copy(demo, tmp_path / "inner" / "B.PNG")
    (tmp_path / "a.png").write_bytes(b"broken")
    for arguments, key, value in [
        (["ask", tmp_path, "How many cubes are there?"], "answer", "4"),
        (["check", tmp_path, "a purple sphere"], "verdict", "pass"),
        (["see", tmp_path], "source", "tabletop"),
    ]:
        result = run(*arguments)
        bad, good = map(json.loads, result.stdout.splitlines())
        assert (bad["image"], bad["status"], result.exit_code) == (str(tmp_path / "a.png"), "error", 2)
        assert (good["image"], good[key]) == (str(tmp_path / "inner" / "B.PNG"), value)


@pytest.fixture
def tabletops(tmp_path, demo):
    """Return a directory of flipped and cropped renders, which differ in their numbers of views and crops."""
    (directory := tmp_path / "tabletops").mkdir()
    image = Image.open(demo)
    for number, margin in enumerate((0, 2, 40, 4, 6)):
        cropped = image.crop((margin, 0, image.width - margin, image.height))
        (cropped.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if number % 2 else cropped).save(
            directory / f"{number}.bmp"
        )
    return directory


@pytest.fixture
def batch_sizes(monkeypatch):
    """Return a list that records the size of each batch passed to the tabletop parser."""
    parser, counts = factories.get_tabletop_parser(Options(perceiver="tabletop")), []
    original = parser.perceive_batch

    def record_batch(images):
        counts.append(len(images))
        if any(image.shape[0] == 13 for image in images):
            raise MemoryError
        return original(images)

    monkeypatch.setattr(parser, "perceive_batch", record_batch)
    return counts


def test_row_is_independent_of_its_batch(tabletops, batch_sizes, tmp_path):
    job, output = Job(SEE, tabletops, Options(perceiver="tabletop")), tmp_path / "rows.jsonl"
    rows = list(job.rows(output))
    expected = output.read_text()
    output.write_text(expected.splitlines(keepends=True)[0])
    list(job.rows(output))
    assert output.read_text() == expected and batch_sizes == [5, 4]
    for row in rows:
        assert row["objects"] == see(row["image"], job.options).to_json()["objects"]


def test_failing_image_does_not_affect_its_batch(tabletops, batch_sizes):
    Image.new("RGB", (20, 13)).save(tabletops / "1b.png")
    (tabletops / "3b.png").write_bytes(b"broken")
    rows = list(Job(SEE, tabletops, Options(perceiver="tabletop")))
    assert [row.get("exit_status") for row in rows] == [None, None, 3, None, None, 2, None]


def test_prefetch_respects_byte_limit(tabletops, batch_sizes, monkeypatch):
    monkeypatch.setattr(prefetch, "_MAX_BYTES", 2 * (tabletops / "0.bmp").stat().st_size + 1000)
    assert len(list(Job(SEE, tabletops, Options(perceiver="tabletop")))) == 5 and max(batch_sizes) <= 2


def test_failed_images_are_freed_without_garbage_collection(tabletops, batch_sizes, monkeypatch):
    Image.new("RGB", (20, 13)).save(tabletops / "1b.png")
    Image.new("RGB", (480, 320), "gray").save(tabletops / "2b.png")
    (tabletops / "3b.bmp").write_bytes((tabletops / "3.bmp").read_bytes()[:9999])
    references = []

    def track_results(original):
        return lambda *arguments, **options: (
            references.append(weakref.ref(result := original(*arguments, **options))) or result
        )

    monkeypatch.setattr(seeing, "read_picture", track_results(seeing.read_picture))
    monkeypatch.setattr(Image, "open", track_results(Image.open))
    gc.disable()
    try:
        rows = list(Job(SEE, tabletops, Options(perceiver="tabletop")))
        assert sum("exit_status" in row for row in rows) == 2
        assert references and [reference() for reference in references if reference() is not None] == []
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no named pipes")
def test_pipe_input_is_unbuffered(demo, tmp_path):
    os.mkfifo(pipe := tmp_path / "lines")
    with open(os.open(pipe, os.O_RDWR), "w") as lines:  # noqa: PTH123
        rows = iter(Job(SEE, pipe))
        for number in (1, 2):
            print(json.dumps({"image": str(demo)}), file=lines, flush=True)
            assert next(rows)["line"] == number


@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev/stdin")
def test_stdin_paths_are_relative_to_working_directory(batch):
    command = [sys.executable, "-m", "scenelogic", "ask", "--batch", "/dev/stdin"]
    line = batch.read_bytes().splitlines()[2]
    assert json.loads(subprocess.check_output(command, input=line, cwd=batch.parent))["answer"] == "3"


@pytest.mark.parametrize(
    ("command", "field", "text"),
    [
        (ASK, "program", "not(" * 100_000 + "exist(scene)" + ")" * 100_000),
        (ASK, "question", "How many cubes " * 1000),
        (CHECK, "prompt", "a cube and " * 1000),
    ],
    ids=["program", "question", "prompt"],
)
def test_invalid_line_is_rejected_before_perception(demo, tmp_path, batch_sizes, command, field, text):
    (lines := tmp_path / "lines.jsonl").write_text(json.dumps({"image": str(demo), field: text}))
    (row,) = Job(command, lines, Options(perceiver="tabletop"))
    assert "limit" in row["reason"] and (row["image"], row["exit_status"], batch_sizes) == (str(demo), 2, [])


def test_directory_job_resumes_after_files_are_added_and_removed(run, scene, tmp_path):
    (directory := tmp_path / "scenes").mkdir()
    output = tmp_path / "rows.jsonl"

    def add_files_and_resume(names):
        for name in names:
            write_scene(scene, directory / f"{name}.json")
        before = output.read_text().rpartition("\n")[0] if output.exists() else ""
        assert run("see", directory, "-o", output).exit_code == 0 and output.read_text().startswith(before)
        rows = [json.loads(row) for row in output.read_text().splitlines()]
        assert [row["line"] for row in rows] == list(range(1, len(rows) + 1))
        return "".join(row["image"][-6] for row in rows)

    assert add_files_and_resume("bdfh") == "bdfh"
    output.write_bytes(output.read_bytes()[:-20])
    assert add_files_and_resume("cg") == "bdfcgh"
    (directory / "d.json").unlink()
    assert add_files_and_resume("az") == add_files_and_resume("") == "bdfcghaz"
    assert "is not from this job" in run("see", shutil.copytree(directory, tmp_path / "other"), "-o", output).stderr
    write_scene(replace(scene, objects=()), directory / "c.json")
    assert run("see", directory, "-o", output).exit_code == 0
    assert [bool(json.loads(row)["objects"]) for row in output.read_text().splitlines()] == [
        c != "c" for c in "bdfcghaz"
    ]


def test_stored_job_resumes_from_api_and_cli(run, tmp_path):
    stored = Path(__file__).parents[1] / "stored"
    output = Path(shutil.copy(stored / "rows-v1.jsonl", tmp_path))
    rows = list(Job(ASK, stored / "batch-v1.jsonl").rows(output))
    assert [row["answer"] for row in rows] == ["2", "yes"]
    assert output.read_bytes().startswith((stored / "rows-v1.jsonl").read_bytes())
    assert run("ask", "--batch", stored / "batch-v1.jsonl", "-o", output).exit_code == 0
    assert list(map(json.loads, output.read_text().splitlines())) == rows


def test_job_resumes_from_legacy_keys_of_large_files(tmp_path):
    """The stored row's key hashes only the first and last 32 KiB of its image and weights."""
    stored = Path(__file__).parents[1] / "stored"
    output = Path(shutil.copy(stored / "rows-large-files-v1.jsonl", tmp_path))
    batch = shutil.copy(stored / "batch-v1.jsonl", tmp_path)
    scene_text = (stored / "scene-v1.json").read_text()
    (tmp_path / "scene-v1.json").write_text(scene_text + " " * 100_000)
    job, messages = Job(ASK, batch, Options(weights=stored / "tabletop-v1.safetensors")), []
    assert [row["answer"] for row in job.rows(output, progress=messages.append)] == ["2", "yes"]
    assert messages == ["resuming after 1 rows"]
    assert output.read_bytes().startswith((stored / "rows-large-files-v1.jsonl").read_bytes())
    (tmp_path / "scene-v1.json").write_text(scene_text)
    list(job.rows(output, progress=messages.append))
    assert "updating 2 rows whose images have changed" in messages


def test_killed_job_resumes_with_identical_rows(run, batch, tmp_path):
    output = tmp_path / "rows.jsonl"
    with subprocess.Popen([sys.executable, "-m", "scenelogic", "ask", "--batch", batch, "-o", output]) as process:
        while process.poll() is None and not (output.exists() and output.stat().st_size > 20_000):
            time.sleep(0.002)
        process.kill()
    # The last row may be truncated at any byte.
    output.write_bytes(output.read_bytes()[:19_999])
    resumed = run("ask", "--batch", batch, "-o", output)
    assert "resuming after" in resumed.stderr and resumed.exit_code == 2
    assert output.read_text() == run("ask", "--batch", batch).stdout
    assert output.read_text().count("\n") == 599


@pytest.mark.parametrize("content", ["my notes", "my notes\n", '{"image": "a.png"}\n', '{"line": 1, "key": "x"}\n'])
def test_job_never_appends_to_foreign_file(run, batch, tmp_path, content):
    (output := tmp_path / "rows.jsonl").write_text(content)
    assert "is not from this job" in run("ask", "--batch", batch, "-o", output).stderr
    assert output.read_text() == content


def test_resume_accepts_appended_lines_but_rejects_changes(run, batch, tmp_path):
    output, lines = tmp_path / "rows.jsonl", batch.read_text().splitlines()
    for count in (2, 4):
        batch.write_text("\n".join(lines[:count]))
        assert run("ask", "--batch", batch, "-o", output).exit_code == 0
    assert [json.loads(row)["answer"] for row in output.read_text().splitlines()] == ["1", "2", "3", "4"]
    assert "row 1 " in run("ask", "--batch", batch, "-o", output, "--perceiver", "photo").stderr
    batch.write_text("\n".join(lines[:2] + lines[3:5]))
    assert "row 3 " in run("ask", "--batch", batch, "-o", output).stderr


def test_concurrent_jobs_cannot_share_output(batch, tmp_path, monkeypatch):
    first = Job(ASK, batch).rows(tmp_path / "rows.jsonl")
    next(first)
    monkeypatch.setenv("SCENELOGIC_CACHE", str(tmp_path / "another cache"))
    with pytest.raises(InputError, match="another run is writing"):
        next(Job(ASK, batch).rows(tmp_path / "rows.jsonl"))


def test_resume_replaces_rows_of_changed_images(run, batch, tmp_path):
    batch.write_text("\n".join(batch.read_text().splitlines()[:3]))
    command = "ask", "--batch", batch, "-o", tmp_path / "rows.jsonl"
    run(*command)
    os.utime(tmp_path / "1.json", (0, 0))
    (tmp_path / "3.json").unlink()
    assert run(*command).exit_code == 0
    shutil.copy(tmp_path / "5.json", tmp_path / "2.json")
    assert "updating 1 rows" in run(*command).stderr
    assert "updating" not in run(*command).stderr
    assert [json.loads(row)["answer"] for row in command[-1].read_text().splitlines()] == ["1", "5", "3"]


def test_resume_detects_change_in_middle_of_file(tmp_path):
    def sum_pixels(image, request, options):
        return {"sum": int(read_picture(image.path).sum())}

    pixels, output = np.zeros((300, 300, 3), np.uint8), tmp_path / "rows.jsonl"
    job = Job(Command("measure", Request, sum_pixels, perceives=False), tmp_path)
    write_picture(pixels, tmp_path / "a.bmp")
    (tmp_path / "b.bmp").touch()
    assert [row.get("sum") for row in job.rows(output)] == [0, None]
    pixels[150, 150] = 1
    for name in ("a.bmp", "b.bmp"):
        write_picture(pixels, tmp_path / name)
    assert [row["sum"] for row in job.rows(output)] == [3, 3]
    assert [json.loads(row) for row in output.read_text().splitlines()] == list(job)


@pytest.mark.parametrize("error", [ModelError("server is down"), KeyboardInterrupt()])
def test_failed_update_keeps_finished_rows_and_is_retried(tmp_path, error):
    calls, failing = [], set()

    def read_text(image, request, options):
        calls.append(image.path.stem)
        if image.path.stem in failing:
            raise error
        return {"text": image.path.read_text()}

    def write_inputs(text):
        for name in "abc":
            (tmp_path / f"{name}.png").write_text(text)

    job, output = Job(Command("read", Request, read_text, perceives=False), tmp_path), tmp_path / "rows.jsonl"
    write_inputs("old")
    list(job.rows(output))
    write_inputs("new")
    failing.add("b")
    with suppress(KeyboardInterrupt):
        list(job.rows(output))
    failing.clear()
    assert [row["text"] for row in job.rows(output)] == ["new"] * 3
    assert calls.count("a") == 2


@pytest.mark.parametrize(
    "serialize",
    [
        json.dumps,
        lambda records: "\n" + json.dumps(records, indent=2),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
        lambda records: "".join(f"\ufeff{json.dumps(record)}\r\n" for record in records),
    ],
)
def test_batch_accepts_json_array_and_indented_json(run, batch, tmp_path, serialize):
    records = [json.loads(line) for line in batch.read_text().splitlines()[:3]]
    for count in (2, 3):
        batch.write_text(serialize(records[:count]))
        assert run("ask", "--batch", batch, "-o", tmp_path / "rows.jsonl").exit_code == 0
    rows = map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())
    assert [(row["line"], row["answer"]) for row in rows] == [(1, "1"), (2, "2"), (3, "3")]


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty batch"), ("\n \n", "empty batch"), ("[]", "empty batch"), ('[\n{"image": "a"},', "not valid JSON")],
)
def test_empty_or_truncated_batch_is_rejected(run, batch, tmp_path, text, message):
    batch.write_text(text)
    result = run("see", "--batch", batch, "-o", tmp_path / "rows.jsonl")
    assert (result.exit_code, result.stdout, (tmp_path / "rows.jsonl").exists()) == (2, "", False)
    assert message in result.stderr


def test_resume_detects_image_changed_after_prefetch(tabletops, tmp_path):
    job, output = Job(SEE, tabletops, Options(perceiver="tabletop")), tmp_path / "rows.jsonl"
    rows = job.rows(output)
    next(rows)
    shutil.copy(tabletops / "0.bmp", tabletops / "3.bmp")
    assert len(list(rows)) == 4
    rows = list(job.rows(output))
    assert rows[3]["objects"] == rows[0]["objects"]


@pytest.mark.parametrize("error", [ModelError("no such model"), MemoryError()])
def test_job_stops_after_repeated_model_failures_and_resumes(scene, tmp_path, error):
    for number in range(40):
        write_scene(scene, tmp_path / f"{number:02}.json")
    (tmp_path / "15.png").write_bytes(b"broken")

    def run_or_raise(image, request, options):
        if image.path.suffix == ".json" and (int(image.path.stem) in (3, 4) or int(image.path.stem) >= 10):
            raise error
        return ASK.run(image, request, options)

    output, job = tmp_path / "rows.jsonl", Job(ASK, tmp_path, given={"question": "How many things are there?"})
    with pytest.raises(ModelError, match="20 images in a row"):
        list(replace(job, command=replace(ASK, run=run_or_raise)).rows(output))
    assert output.read_text().count("\n") == 31
    with output.open("ab") as file:
        file.write(bytes(100))
    rows, expected = list(job.rows(output)), list(job)
    assert rows == [json.loads(line) for line in output.read_text().splitlines()]
    assert [row["exit_status"] for row in rows[3:5]] == [3, 3]
    assert rows[:3] + rows[5:] == expected[:3] + expected[5:]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_job_accepts_non_unicode_file_name(run, scene, tmp_path):
    write_scene(scene, tmp_path / os.fsdecode(b"caf\xe9.json"))
    for _ in range(2):
        assert run("see", tmp_path, "-o", tmp_path / "rows.jsonl").exit_code == 0


def test_ray_rows_match_local_rows_after_worker_is_killed(batch, tmp_path):
    import psutil

    killed = tmp_path / "killed"

    def kill_worker_once(image, request, options):
        if image.path.name == "3.json" and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return ASK.run(image, request, options)

    with on_ray() as executor:
        rows = list(Job(replace(ASK, run=kill_worker_once), batch).rows(spread=executor))
        processes = psutil.Process().children(recursive=True)
        listening = {
            socket.laddr.ip for child in processes for socket in child.net_connections() if socket.status == "LISTEN"
        }
        assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert not any("dashboard.py" in " ".join(child.cmdline()) for child in processes)
    assert killed.exists() and rows == list(Job(ASK, batch))
