"""`eval pixedit`: trains a tiny PixEdit on tabletop recolourings, and tests it on unseen ones."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scenelogic.backends.editing import Edit
from scenelogic.backends.pixedit import PixEdit, PixEditSettings
from scenelogic.backends.views import resize_image
from scenelogic.errors import translate_os_errors
from scenelogic.evaluation.metrics import Metrics
from scenelogic.evaluation.timing import time_call
from scenelogic.evaluation.tiny_pixart import SIDE, write_tiny_pixart
from scenelogic.formats.edit_pairs import PAIRS_FILE, read_edit_pairs
from scenelogic.formats.pictures import ImageArray, write_picture
from scenelogic.perception.devices import choose_device
from scenelogic.progress import Progress, ignore_progress
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Pose, Scene, SceneObject, tabletop
from scenelogic.storage import write_file

# Takes the directory of the pairs, the directory of the checkpoint, and the output file.
type Train = Callable[[Path, Path, Path], None]

WORDS = ("make", "the", "left", "right", "object", *tabletop.COLORS)
_CLOSE_UP = replace(tabletop.CAMERA, target=(0.0, 0.0, 0.7), focal=7.0 * SIDE, size=(2 * SIDE, 2 * SIDE))


def evaluate_pixedit(
    directory: Path,
    train: Train,
    *,
    pairs: int,
    tests: int,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> Metrics:
    """Write all files under `directory`. Errors are in levels out of 255, over all pixels of all unseen pairs."""
    chosen, weights = choose_device(device), directory / "pixedit.safetensors"
    progress(f"rendering {pairs + tests:,} pairs")
    write_recolourings(directory / "train", pairs, np.random.default_rng([seed, 0]))
    write_recolourings(directory / "unseen", tests, np.random.default_rng([seed, 1]))
    write_tiny_pixart(directory / "checkpoint", WORDS, seed)
    _, seconds = time_call(lambda: train(directory / "train", directory / "checkpoint", weights), time.process_time)

    unseen = read_edit_pairs(directory / "unseen")
    sources, targets = zip(*(pair.pictures() for pair in unseen), strict=True)
    instructions = [pair.instruction for pair in unseen]

    def edit_all(editor: PixEdit, texts: Sequence[str]) -> list[ImageArray]:
        return [editor.edit(sources[row], Edit("recolor", text), seed + row) for row, text in enumerate(texts)]

    progress(f"editing {tests:,} unseen images with three settings")
    unguided = PixEdit(weights, chosen)
    guided = PixEdit(
        weights, chosen, guidance=PixEditSettings.guidance, picture_guidance=PixEditSettings.picture_guidance
    )
    results = {
        "copying_the_source": list(sources),
        "pixedit": edit_all(unguided, instructions),
        "with_another_pairs_instruction": edit_all(unguided, instructions[1:] + instructions[:1]),
        "with_the_papers_guidance": edit_all(guided, instructions),
    }
    errors = {name: np.abs(np.subtract(images, targets, dtype=float)) for name, images in results.items()}
    sections = {}
    for title, power in (("mean_absolute_error", 1), ("mean_squared_error", 2)):
        means = {name: float((error**power).mean()) for name, error in errors.items()}
        sections[title] = means | {"pixedit_over_copying": means["pixedit"] / means["copying_the_source"]}
    sections["run"] = {"training_pairs": pairs, "unseen_pairs": tests, "training_cpu_seconds": seconds}
    return Metrics(sections)


def write_recolourings(directory: Path, count: int, rng: np.random.Generator) -> None:
    """Write `count` close-ups of two large adjacent objects, before and after one of them changes colour."""
    with translate_os_errors("write", directory):
        directory.mkdir(parents=True)
    lines = []
    for pair_id in range(count):
        before = [_sample_object(rng, 0, -1.0), _sample_object(rng, 1, 1.0)]
        index = int(rng.integers(2))
        values = {name: before[index].value(name) for name in before[index].attributes}
        color = str(rng.choice([name for name in tabletop.COLORS if name != values["color"]]))
        after = list(before)
        after[index] = SceneObject.certain(index, values | {"color": color}, before[index].pose)
        line = {"instruction": f"Make the {('left', 'right')[index]} object {color}"}
        for role, objects in (("source", before), ("target", after)):
            scene = Scene(tuple(objects), tabletop.VOCABULARY, tabletop.FRAME, _CLOSE_UP.size, _CLOSE_UP)
            line[role] = f"{pair_id:05}-{role}.png"
            write_picture(resize_image(render(scene, samples=1).picture, SIDE, SIDE), directory / line[role])
        lines.append(json.dumps(line) + "\n")
    write_file(directory / PAIRS_FILE, "".join(lines).encode())


def _sample_object(rng: np.random.Generator, object_id: int, lateral_offset: float) -> SceneObject:
    values = {attribute.name: str(rng.choice(list(attribute.values))) for attribute in tabletop.VOCABULARY.attributes}
    extent = tabletop.EXTENTS["large"]
    x, y, _ = np.array([lateral_offset * rng.uniform(0.9, 1.1), rng.uniform(-1, 1), 0]) @ tabletop.FRAME.axes
    pose = Pose((float(x), float(y), extent / 2), (extent, extent, extent), rng.uniform(0, 2 * math.pi))
    return SceneObject.certain(object_id, values | {"size": "large"}, pose)
