"""Jobs and benchmarks assume neither Unix nor a shared working directory."""

import json
import pickle
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from scenelogic import Options
from scenelogic.batch.cluster import _run_block
from scenelogic.batch.geneval import check_geneval
from scenelogic.evaluation.memory import get_peak_bytes
from scenelogic.formats.geneval import read_samples
from scenelogic.progress import ignore_progress


def test_benchmarks_import_without_the_resource_module():
    modules = "scenelogic.evaluation.dynamics, scenelogic.evaluation.speed"
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['resource'] = None; import {modules}"], check=True)
    assert 2**20 < get_peak_bytes() < 2**40


def test_geneval_worker_may_have_another_working_directory(demo, tmp_path, monkeypatch):
    def run_in_other_directory(function, samples):
        with chdir(tmp_path.parent):
            return list(function(samples))

    monkeypatch.chdir(tmp_path)
    Path("data/00000/samples").mkdir(parents=True)
    shutil.copy(demo, "data/00000/samples/0000.png")
    truth = {"tag": "single_object", "prompt": "a cube", "include": [{"class": "cube", "count": 1}]}
    Path("data/00000/metadata.jsonl").write_text(json.dumps(truth))
    (row,) = check_geneval(
        read_samples(Path("data")), Options(perceiver="tabletop"), run_in_other_directory, ignore_progress
    )
    assert (Path(row["filename"]), row["correct"]) == (Path("data/00000/samples/0000.png"), True)


def test_ray_block_resolves_paths_from_the_drivers_directory(tmp_path, monkeypatch):
    (tmp_path / "weights.txt").write_text("found")
    monkeypatch.chdir(tmp_path.parent)
    block = {"items": pickle.dumps([Path("weights.txt")])}
    assert pickle.loads(_run_block(lambda paths: map(Path.read_text, paths), tmp_path, block)["results"]) == ["found"]
