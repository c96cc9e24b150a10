"""The features that `eval sweep` times, each with a function that writes its inputs."""

import json
import math
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np

import scenelogic
from scenelogic.api import concepts, dynamics, pddl
from scenelogic.backends.views import resize_image
from scenelogic.evaluation.samples import list_photos
from scenelogic.evaluation.vector_drawings import sample_part
from scenelogic.formats.episodes import write_episodes
from scenelogic.formats.pictures import ImageArray, read_picture, write_picture
from scenelogic.rendering.tabletop import render
from scenelogic.worlds.recording import make_environment, record_episodes
from scenelogic.worlds.structures import sample_curriculum
from scenelogic.worlds.tabletop import sample_scene

_QUESTION, _PROMPT = "How many cubes are left of a sphere?", "a red cube left of two spheres"
_PHOTO_QUESTION, _PHOTO_PROMPT = "What is behind the person?", "a smiling person next to a wooden fence"
_PROGRAM = "(- (+ (+ (Circle 3 4 8) (Quad A 8 A 2 H)) (Quad D C 3 5 G)) (Circle 1 4 8))"
_DISTINCT_IMAGE_COUNT = 4


@dataclass(frozen=True)
class Inputs:
    """What a workload is made from. Each `variant` of an image or a search differs, so that no cache has its result."""

    directory: Path
    data: Path | None
    size: float
    seed: int
    variant: int = 0

    def get_data_path(self, name: str) -> Path:
        assert self.data is not None
        return self.data / name

    def write_once(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return the path `name` in `directory`, after calling `write` on it if it does not exist."""
        if not (path := self.directory / name).exists():
            write(path)
        return path

    def write_image(self, image: ImageArray, suffix: str = ".jpg") -> Path:
        """Write `image` with `size` megapixels, and `variant` further columns."""
        scale = math.sqrt(self.size * 1e6 / (image.shape[0] * image.shape[1]))
        resized = resize_image(image, round(scale * image.shape[1]) + self.variant, round(scale * image.shape[0]))
        return self.write_once(f"{self.variant}{suffix}", partial(write_picture, resized))


@dataclass(frozen=True)
class Workload:
    """One job, as a command and as a call. `fields` are both a line of `--batch` and a page's values."""

    command: list[object]
    call: Callable[[], object]
    fields: Mapping[str, str | Path] = field(default_factory=dict)
    web_action: tuple[str, str] | None = None
    has_batch: bool = False


@dataclass(frozen=True)
class Feature:
    """`models` names the weights that a cold command loads. Unless it `uses_cache`, its cache is empty."""

    make_workload: Callable[[Inputs], Workload]
    size: float
    unit: str
    models: tuple[str, ...] = ()
    needs_data: bool = False
    uses_cache: bool = False
    scales: tuple[int, ...] = (1, 10)

    @property
    def sizes(self) -> list[float]:
        return [self.size * scale for scale in self.scales]


def _write_tabletop(inputs: Inputs) -> Path:
    return inputs.write_image(render(sample_scene(np.random.default_rng(inputs.seed))).picture)


def _write_photo(inputs: Inputs) -> Path:
    return inputs.write_image(read_picture(list_photos(inputs.get_data_path("photos/images"))[inputs.seed]))


def _make_see(inputs: Inputs) -> Workload:
    path = _write_tabletop(inputs)
    return Workload(["see", path], partial(scenelogic.see, path), {"image": path}, has_batch=True)


def _make_ask(write_image: Callable[[Inputs], Path], question: str, inputs: Inputs) -> Workload:
    fields: dict[str, str | Path] = {"image": (path := write_image(inputs)), "question": question}
    return Workload(
        ["ask", path, question],
        partial(scenelogic.ask, path, question),
        fields,
        ("ask", "ask_question"),
        has_batch=True,
    )


def _make_cached_ask(inputs: Inputs) -> Workload:
    path = _write_photo(replace(inputs, variant=0))
    return Workload(["ask", path, _PHOTO_QUESTION], partial(scenelogic.ask, path, _PHOTO_QUESTION))


def _make_check(write_image: Callable[[Inputs], Path], prompt: str, inputs: Inputs) -> Workload:
    fields: dict[str, str | Path] = {"image": (path := write_image(inputs)), "prompt": prompt}
    call = partial(scenelogic.check, path, prompt)
    return Workload(["check", path, prompt], call, fields, ("check", "check_image"), has_batch=True)


def _make_repair(inputs: Inputs) -> Workload:
    path, output = _write_tabletop(inputs), inputs.directory / "repaired.jpg"
    fields: dict[str, str | Path] = {"image": path, "prompt": _PROMPT}
    call = partial(scenelogic.repair, path, _PROMPT, output=output)
    return Workload(["repair", path, _PROMPT, "-o", output], call, fields, ("check", "repair_image"))


def _make_find(inputs: Inputs) -> Workload:
    def write_copies(directory: Path) -> None:
        directory.mkdir()
        photos = list_photos(inputs.get_data_path("photos/images"))[:_DISTINCT_IMAGE_COUNT]
        for index, path in zip(range(int(inputs.size)), cycle(photos)):
            shutil.copy(path, directory / f"{index}{path.suffix}")

    directory, text = (
        inputs.write_once("photos", write_copies),
        f"people skiing in {2000 + inputs.variant + inputs.size}",
    )
    fields: dict[str, str | Path] = {"images": directory, "description": text}
    return Workload(
        ["find", text, directory], partial(scenelogic.find, text, directory), fields, ("find", "find_images")
    )


def _make_compare(inputs: Inputs) -> Workload:
    def write_rows(path: Path) -> None:
        rng = np.random.default_rng(inputs.seed)
        results = [scenelogic.check(sample_scene(rng), _PROMPT).to_json() for _ in range(20)]
        rows = (
            {**results[rng.integers(len(results))], "prompt": f"prompt {index}", "generator": generator}
            for index, generator in product(range(int(inputs.size) // 4), "abcd")
        )
        path.write_text("\n".join(map(json.dumps, rows)))

    path = inputs.write_once("rows.jsonl", write_rows)
    return Workload(
        ["compare", path], partial(scenelogic.compare, path), {"rows": path}, ("batch", "compare_generators")
    )


def _make_invert(inputs: Inputs) -> Workload:
    path = inputs.write_image(sample_part(np.random.default_rng(inputs.seed)), ".png")
    call = partial(scenelogic.invert, path)
    return Workload(["invert", path], call, {"image": path}, ("draw", "fit_program"), has_batch=True)


def _make_draw(inputs: Inputs) -> Workload:
    path, side = inputs.directory / "drawing.png", round(math.sqrt(inputs.size * 1e6))
    command = ["draw", _PROGRAM, "--size", side, "-o", path]
    return Workload(command, lambda: scenelogic.draw(_PROGRAM, size=(side, side)).save(path))


def _write_structures(seed: int, count: int, path: Path, *, scrambled: bool) -> None:
    demos: list[Any] = []
    while len(demos) < count:
        curriculum = sample_curriculum(seed + len(demos), scrambled=scrambled)
        demos += [demo for group in curriculum.demonstrations.values() for demo in group]
    path.write_text("\n".join(json.dumps(demo.to_json()) for demo in demos))


def _make_concepts_learn(inputs: Inputs) -> Workload:
    write = partial(_write_structures, inputs.seed, int(inputs.size), scrambled=True)
    path = inputs.write_once("structures.jsonl", write)
    command = ["concepts", "learn", path, "-o", inputs.directory / f"{inputs.variant}.json"]
    return Workload(command, partial(concepts.learn, path), {"demonstrations": path}, ("build", "learn_file"))


def _make_concepts_build(inputs: Inputs) -> Workload:
    path = inputs.write_once("structures.jsonl", partial(_write_structures, inputs.seed, 1, scrambled=False))
    library = inputs.write_once("library.json", partial(concepts.add_to_library, path))
    text = f"Build a row of size {inputs.size} using red cubes"
    command, call = ["concepts", "build", text, "--library", library], partial(concepts.build, text, library)
    return Workload(command, call, {"library": library, "instruction": text}, ("build", "build_structure"))


def _make_pick_and_place(inputs: Inputs) -> Workload:
    blocks = [
        {"position": [0.1 * (index % 10), 0.1 * (index // 10), 0.025], "extent": [0.05] * 3, "shape": "cube"}
        | {"color": ("red", "green")[index % 2] if index else "yellow"}
        for index in range(int(inputs.size))
    ]
    path = inputs.write_once("blocks.json", lambda path: path.write_text(json.dumps({"placements": blocks})))
    text = "Put all the green blocks to the left of the yellow block"
    command, call = ["concepts", "build", text, "--scene", path], partial(concepts.build, text, scene=path)
    return Workload(command, call, {"scene": path, "instruction": text}, ("build", "build_structure"))


def _make_pddl_learn(inputs: Inputs) -> Workload:
    def copy_demonstrations(directory: Path) -> None:
        sources = sorted(inputs.get_data_path("demonstrations/blocks/demos").iterdir())
        for index, source in zip(range(int(inputs.size)), cycle(sources)):
            shutil.copytree(source, directory / str(index), copy_function=shutil.copyfile)

    path = inputs.write_once("demos", copy_demonstrations)
    command = ["pddl", "learn", path, "-o", inputs.directory / "model"]
    return Workload(command, partial(pddl.learn, path), {"demonstrations": path}, ("plan", "learn_domain"))


def _make_pddl_plan(inputs: Inputs) -> Workload:
    world = inputs.get_data_path("demonstrations/blocks")
    model, task = inputs.write_once("model", partial(pddl.learn, world / "demos")), min((world / "tasks").iterdir())
    fields = {"model": model, "task": task}
    return Workload(["pddl", "plan", model, task], partial(pddl.plan, model, task), fields, ("plan", "plan_task"))


def _record_game(seed: int, episode_count: float, path: Path) -> None:
    environment = make_environment("MiniGrid-DoorKey-5x5-v0", {})
    write_episodes(record_episodes(environment, int(episode_count), 20, seed), path, as_bytes=True)


def _make_dynamics_learn(inputs: Inputs) -> Workload:
    path = inputs.write_once("train.h5", partial(_record_game, inputs.seed, inputs.size))
    command = ["dynamics", "learn", path, "-o", inputs.directory / f"model{inputs.variant}"]
    return Workload(command, partial(dynamics.learn, path), {"episodes": path}, ("predict", "learn_rules"))


def _make_dynamics_predict(inputs: Inputs) -> Workload:
    train = inputs.write_once("train.h5", partial(_record_game, inputs.seed, 40))
    model, output = inputs.write_once("model", partial(dynamics.learn, train)), inputs.directory / "predicted.h5"
    path = inputs.write_once("test.h5", partial(_record_game, inputs.seed + 1, inputs.size))
    command, call = ["dynamics", "predict", model, path, "-o", output], partial(dynamics.predict, model, path, output)
    return Workload(command, call, {"model": model, "test_episodes": path}, ("predict", "predict_episodes"))


_PHOTO_MODELS = "detector", "text", "vision", "vlm"
FEATURES = {
    "see": Feature(_make_see, 0.15, "MP", ("tabletop",)),
    "ask": Feature(partial(_make_ask, _write_tabletop, _QUESTION), 0.15, "MP", ("tabletop",)),
    "check": Feature(partial(_make_check, _write_tabletop, _PROMPT), 0.15, "MP", ("tabletop",)),
    "repair": Feature(_make_repair, 1.5, "MP", ("tabletop",)),
    "ask-photo": Feature(partial(_make_ask, _write_photo, _PHOTO_QUESTION), 1.5, "MP", _PHOTO_MODELS, needs_data=True),
    "ask-cached": Feature(_make_cached_ask, 1.5, "MP", needs_data=True, uses_cache=True),
    "check-photo": Feature(
        partial(_make_check, _write_photo, _PHOTO_PROMPT), 1.5, "MP", _PHOTO_MODELS, needs_data=True
    ),
    "find-photos": Feature(_make_find, 100, "files", ("text",), needs_data=True, uses_cache=True),
    "compare": Feature(_make_compare, 2000, "rows"),
    "invert": Feature(_make_invert, 0.25, "MP"),
    "draw": Feature(_make_draw, 0.25, "MP"),
    "concepts-learn": Feature(_make_concepts_learn, 45, "demos"),
    "concepts-build": Feature(_make_concepts_build, 10, "blocks"),
    "pick-and-place": Feature(_make_pick_and_place, 10, "blocks"),
    "pddl-learn": Feature(_make_pddl_learn, 8, "demos", needs_data=True),
    "pddl-plan": Feature(_make_pddl_plan, 1, "task", needs_data=True, scales=(1,)),
    "dynamics-learn": Feature(_make_dynamics_learn, 40, "episodes"),
    "dynamics-predict": Feature(_make_dynamics_predict, 20, "episodes"),
}
