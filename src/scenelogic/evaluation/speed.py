"""`eval speed`: the time and memory of `ask` through each interface, on the CPU."""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torchvision import models

from scenelogic.api import Options, ask, check, see
from scenelogic.errors import InputError
from scenelogic.evaluation.labels import format_label
from scenelogic.evaluation.metrics import Metrics
from scenelogic.evaluation.samples import write_tabletops
from scenelogic.evaluation.timing import measure_median_seconds, run_command, time_call
from scenelogic.formats.clevr import ClevrDirectory
from scenelogic.formats.pictures import read_picture
from scenelogic.formats.scenes import write_scene
from scenelogic.language import SceneTable
from scenelogic.progress import Progress
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Box, Frame, Pose, Scene, SceneObject, tabletop
from scenelogic.worlds.tabletop import Layout, sample_scene

_QUESTION = "How many cubes that are behind the cylinder are large?"
_PROGRAMS = {
    "short": "count(filter_size(filter_shape(relate(unique(filter_shape(scene, cylinder)), behind), cube), large))",
    "long": "equal_color(query_color(unique(filter_shape(relate(unique(filter_material(relate(unique(filter_color("
    "filter_size(scene, large), red)), left), metal)), behind), cube))), query_color(unique(filter_size(intersect("
    "relate(unique(filter_shape(scene, sphere)), right), same_material(unique(filter_color(scene, blue)))), small))))",
}
# A process inherits its parent's peak memory, so a small launcher starts the command, which prints its own peak last.
_LAUNCHER = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]])"
_MEASURED_COMMAND = """import atexit
from scenelogic.cli import main
from scenelogic.evaluation.memory import get_peak_bytes
atexit.register(lambda: print(get_peak_bytes()))
main()"""
_CPU = Options(device="cpu")
_SCALING_TASKS: dict[str, Callable[[Scene], object]] = {
    "ask_next_to": partial(ask, question="How many cubes are next to a sphere?"),
    "check": partial(check, prompt="two red cubes left of a metal sphere, and a cylinder next to the sphere"),
}


def measure_speed(data: Path | None, seed: int, progress: Progress) -> Metrics:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        pairs = _read_clevr_pairs(data) if data else [(path, _QUESTION) for path in write_tabletops(directory, seed)]
        sections = {}
        for title, measure in {
            "picture_file_to_answer": partial(_measure_warm, pairs),
            "cold_command_seconds": partial(_measure_cold, pairs[0][0], directory),
            "batch": partial(_measure_batch, pairs, directory),
            "one_program_over_100000_scenes": partial(_measure_scene_table, rng),
            "cpu_ratio_for_ten_times_the_objects": partial(_measure_scaling, rng),
            "renderer": partial(_measure_renderer, rng),
        }.items():
            progress(f"timing: {format_label(title)}")
            sections[title] = measure()
    return Metrics(sections)


def _read_clevr_pairs(data: Path) -> list[tuple[Path, str]]:
    dataset = ClevrDirectory(data)
    asked = {dataset.picture(row.image_filename): row.question for _, rows in dataset.questions() for row in rows}
    if not (pairs := [(path.resolve(), question) for path, question in asked.items() if path]):
        raise InputError(f"no question in {data / 'questions'} has an image")
    return pairs[:200]


def _measure_warm(pairs: list[tuple[Path, str]]) -> dict[str, float]:
    ours = measure_median_seconds([partial(ask, path, question, _CPU) for path, question in [pairs[0], *pairs]])
    # NS-VQA's networks with random weights: the detector on the image, then the attribute network on seven crops.
    detector = models.detection.maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=49, min_size=320, max_size=480, box_detections_per_img=7
    ).eval()
    classifier = models.resnet34().eval()

    @torch.inference_mode()
    def run_ns_vqa(path: Path) -> None:
        detector([torch.from_numpy(read_picture(path)).permute(2, 0, 1) / 255])
        classifier(torch.rand(7, 3, 224, 224))

    baseline = measure_median_seconds([partial(run_ns_vqa, path) for path, _ in islice(cycle(pairs), 8)])
    return {"ours_ms": 1000 * ours, "ns_vqa_networks_ms": 1000 * baseline, "times_faster": baseline / ours}


def _measure_cold(image: Path, directory: Path) -> dict[str, float]:
    write_scene(see(image, _CPU), directory / "scene.json")
    commands = {
        "help": ["--help"],
        "ask_scene_file": ["ask", str(directory / "scene.json"), _QUESTION],
        "ask_picture": ["ask", str(image), _QUESTION],
    }
    return {name: measure_median_seconds([partial(run_command, arguments)] * 6) for name, arguments in commands.items()}


def _measure_batch(pairs: list[tuple[Path, str]], directory: Path) -> dict[str, float]:
    metrics = {}
    for count in (200, 2000):
        lines = [json.dumps({"image": str(path), "question": question}) for path, question in pairs]
        (directory / "batch.jsonl").write_text("\n".join(islice(cycle(lines), count)))
        command = [sys.executable, "-c", _LAUNCHER, _MEASURED_COMMAND, "ask", "--batch", str(directory / "batch.jsonl")]
        run, seconds = time_call(partial(subprocess.run, command, capture_output=True, check=True))
        metrics[f"{count}_pictures_seconds"] = seconds
        metrics[f"{count}_pictures_peak_mb"] = int(run.stdout.splitlines()[-1]) / 2**20
    return metrics


def _measure_scene_table(rng: np.random.Generator) -> dict[str, float]:
    distinct = [sample_scene(rng, Layout(least_pixels=0)) for _ in range(5000)]
    table, seconds = time_call(lambda: SceneTable(distinct[i] for i in rng.integers(len(distinct), size=100_000)))
    metrics = {"laying_out_seconds": seconds}
    for name, program in _PROGRAMS.items():
        seconds = measure_median_seconds([partial(table.run, program)] * 12)
        metrics[f"{name}_million_a_second"] = len(table) / seconds / 1e6
    return metrics


def _measure_renderer(rng: np.random.Generator) -> dict[str, float]:
    return {"picture_ms": 1000 * measure_median_seconds([partial(render, sample_scene(rng)) for _ in range(30)])}


def _measure_scaling(rng: np.random.Generator) -> dict[str, float]:
    """Return the larger CPU time ratio of 10 to 100 and 100 to 1,000 objects, for each task and kind of geometry."""
    ratios = {}
    for geometry in ("poses", "boxes"):
        scenes = [_sample_uncertain_scene(rng, count, posed=geometry == "poses") for count in (10, 100, 1000)]
        for name, task in _SCALING_TASKS.items():
            small, medium, large = (min(_measure_cpu(task, scene) for _ in range(3)) for scene in scenes)
            ratios[f"{name}_with_{geometry}"] = max(medium / small, large / medium)
    return ratios


def _measure_cpu(task: Callable[[Scene], object], scene: Scene) -> float:
    # A copy of the scene has no cached samples. The process clock on Windows can be too coarse for a short task.
    return max(time_call(partial(task, replace(scene)), time.process_time)[1], 1e-6)


def _sample_uncertain_scene(rng: np.random.Generator, object_count: int, *, posed: bool) -> Scene:
    """Return a scene of constant density in which every object's existence and attributes are uncertain."""
    objects = []
    for id in range(object_count):
        attributes = {
            attribute.name: dict(zip(rng.permutation(list(attribute.values)).tolist(), (0.97, 0.03), strict=False))
            for attribute in tabletop.VOCABULARY.attributes
        }
        x, y = rng.uniform(0, 2 * math.sqrt(object_count), 2).tolist()
        pose = Pose((x, y, 0.35), (0.7, 0.7, 0.7), error=0.05) if posed else None
        objects.append(SceneObject(id, attributes, None if posed else Box(x, y, x + 0.7, y + 0.7), pose, 0.98))
    return Scene(tuple(objects), tabletop.VOCABULARY, tabletop.FRAME if posed else Frame("px"))
