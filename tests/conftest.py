import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from scenelogic.cli import app
from scenelogic.scene import Frame, Pose, Scene, SceneObject, tabletop

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SCENELOGIC_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def demo():
    return ROOT / "examples" / "tabletop.png"


@pytest.fixture
def run():
    """Invoke the command line. Any exception other than an exit fails the test, as a user would see a traceback."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def table():
    """Build a scene from rows of (description, x, y), where x is to the right and y is away from the viewer."""

    def build_scene(*rows):
        objects = []
        for index, (description, right, behind) in enumerate(rows):
            values = dict(zip(("size", "color", "material", "shape"), description.split(), strict=True))
            extent = tabletop.EXTENTS[values["size"]]
            objects.append(SceneObject.certain(index, values, Pose((right, behind, extent / 2), (extent,) * 3)))
        return Scene(objects, tabletop.VOCABULARY, Frame("table", (1.0, 0.0), 0.2))

    return build_scene


@pytest.fixture
def scene(table):
    return table(
        ("large red rubber cube", -2.5, 2),
        ("small yellow rubber cube", -0.5, 3),
        ("large blue metal cube", 2, 2.5),
        ("small cyan metal cylinder", 0.2, -1),
        ("large purple metal sphere", -1.5, -2),
        ("small green metal cube", 1.2, -2.5),
        ("small red rubber sphere", 3, 0),
    )


@pytest.fixture(scope="session")
def clevr_folder(tmp_path_factory):
    """Six renders in CLEVR's layout, with two questions each. The last image's second answer is wrong."""
    import numpy as np

    from scenelogic.formats.pictures import write_picture
    from scenelogic.rendering.tabletop import render
    from scenelogic.worlds.tabletop import Layout, sample_scene

    root = tmp_path_factory.mktemp("clevr")
    for subdirectory in ("images/val", "scenes", "questions"):
        (root / subdirectory).mkdir(parents=True)
    scenes, questions = [], []
    for index in range(6):
        sampled = sample_scene(np.random.default_rng([77, index]), Layout(most=5))
        name = f"val_{index}.png"
        write_picture(render(sampled).picture, root / "images/val" / name)
        objects = [
            {
                **{attribute: obj.value(attribute) for attribute in obj.attributes},
                "3d_coords": obj.pose.position,
                "rotation": obj.pose.yaw,
                "pixel_coords": sampled.camera.project(obj.pose.position).tolist(),
            }
            for obj in sampled.objects
        ]
        scenes.append({"image_filename": name, "image_index": 0, "objects": objects})
        program = [
            {"function": "scene", "inputs": []},
            {"function": "filter_shape", "inputs": [0], "value_inputs": ["cube"]},
            {"function": "count", "inputs": [1]},
        ]
        cubes = sum(obj["shape"] == "cube" for obj in objects)
        has_red = any(obj["color"] == "red" for obj in objects)
        questions += [
            {"image_filename": name, "question": "How many blocks are there?", "answer": cubes, "program": program},
            {"image_filename": name, "question": "Is there a red thing?", "answer": has_red != (index == 5)},
        ]
    (root / "scenes/val_scenes.json").write_text(json.dumps({"scenes": scenes}))
    (root / "questions/val_questions.json").write_text(json.dumps({"questions": questions}))
    return root
