import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from scenelogic.rendering.tabletop import render
from scenelogic.worlds.tabletop import Layout, sample_scene


def test_taught_attribute_works_in_ask_find_and_check(run, demo, tmp_path):
    names = {"sphere": "Smooth", "cube": "Angular"}
    counts = dict.fromkeys(names, 0)
    rng = np.random.default_rng(5)
    while min(counts.values()) < 5:
        rendering = render(sample_scene(rng, Layout(most=4)))
        for obj in rendering.scene.objects:
            if (shape := obj.value("shape")) in names and counts[shape] < 5:
                counts[shape] += 1
                (directory := tmp_path / "crops" / "Form" / names[shape]).mkdir(parents=True, exist_ok=True)
                Image.fromarray(rendering.picture).crop(obj.box).save(directory / f"{counts[shape]}.png")
    (directory / ".DS_Store").write_text("clutter")
    concepts = tmp_path / "concepts.safetensors"

    taught = run("teach", tmp_path / "crops", "-o", concepts, "--json")
    assert json.loads(taught.stdout).get("attributes") == {"form": ["angular", "smooth"]}, taught.stderr
    assert run("ask", demo, "How many large things are angular?").exit_code == 1
    assert run("ask", demo, "How many large things are angular?", "--concepts", concepts).stdout.startswith("2 ")
    assert run("ask", demo, "What form is the purple thing?", "--concepts", concepts).stdout.startswith("smooth ")
    (search_directory := tmp_path / "album").mkdir()
    shutil.copy(demo, search_directory)
    assert run("find", "two large angular things", search_directory, "--concepts", concepts).exit_code == 0
    assert run("find", "an angular purple thing", search_directory, "--concepts", concepts).exit_code == 1

    for form, verdict in (("smooth", "pass"), ("angular", "fail")):
        checked = run("check", demo, f"a {form} purple thing", "--concepts", concepts, "--labeller", "none")
        assert checked.stdout.startswith(verdict), checked.stdout


def test_teach_rejects_other_file_kind_and_empty_directory(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert run("teach", tmp_path, "-o", tmp_path / "notes.txt").exit_code == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert "holds no crops" in run("teach", tmp_path, "-o", tmp_path / "new.safetensors").stderr


def test_ask_loads_version_1_concepts(run, demo):
    stored = Path(__file__).parents[1] / "stored" / "taught-v1.safetensors"
    assert run("ask", demo, "What form is the purple thing?", "--concepts", stored).stdout.startswith("smooth ")
