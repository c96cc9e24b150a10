"""`eval nouns` and `eval blocks`: locating any noun and counting toy blocks, against annotated boxes."""

from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from scenelogic.api import Options, ask
from scenelogic.api.seeing import open_grounding, perceive_scene
from scenelogic.english.words import singularize_noun
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.photos import is_held_out
from scenelogic.formats.records import read_json_lines
from scenelogic.progress import Progress, ignore_progress
from scenelogic.scene import Box
from scenelogic.scene.geometry import get_center

_MIN_AREA = 0.01


class _GraphObject(BaseModel):
    name: str
    x: float
    y: float
    w: float
    h: float


class _SceneGraph(BaseModel):
    image: str
    width: int
    height: int
    objects: dict[str, _GraphObject]


class _Block(BaseModel):
    shape: str


class _BlockPhoto(BaseModel):
    image: str
    objects: list[_Block]


def evaluate_nouns(
    path: Path, options: Options, limit: int | None = None, progress: Progress = ignore_progress
) -> Metrics:
    """Measure how often the best box for a noun has its centre in an annotated box, on held-out images.

    `path` holds GQA's scene graphs, one a line. Only objects that cover over 1% of their image are considered.
    """
    counter = RateCounter()
    graphs = (graph for graph in read_json_lines(path, _SceneGraph) if is_held_out(Path(graph.image)))
    for number, graph in enumerate(islice(graphs, limit), 1):
        progress(f"image {number}")
        if (grounding := open_grounding(perceive_scene(path.parent / graph.image, options), options)) is None:
            raise InputError(f"{graph.image} is not a photo")
        boxes = defaultdict(list)
        for obj in graph.objects.values():
            if obj.w * obj.h > _MIN_AREA * graph.width * graph.height:
                boxes[obj.name].append(Box(obj.x, obj.y, obj.x + obj.w, obj.y + obj.h))
        for noun, expected in boxes.items():
            x, y = get_center(grounding.locate(singularize_noun(noun))[0].box)
            point = x * graph.width / grounding.size[0], y * graph.height / grounding.size[1]
            has_detector = grounding.has_detector_for(singularize_noun(noun))
            points = {"scenelogic": point, "baseline_image_centre": (graph.width / 2, graph.height / 2)}
            for section in ("all_nouns", "detector_classes" if has_detector else "other_nouns"):
                for name, (x, y) in points.items():
                    is_hit = any(box.left <= x <= box.right and box.top <= y <= box.bottom for box in expected)
                    counter.add(section, name, is_hit)
    return Metrics(counter.get_rates(sort=True))


def evaluate_blocks(data: Path, options: Options, progress: Progress = ignore_progress) -> Metrics:
    """Ask for the number of each shape in the held-out photos of `data`/objects.jsonl."""
    counter = RateCounter()
    photos = read_json_lines(data / "objects.jsonl", _BlockPhoto)
    shapes = sorted({block.shape for photo in photos for block in photo.objects})
    for photo in (photo for photo in photos if is_held_out(Path(photo.image))):
        progress(photo.image)
        counts = Counter(block.shape for block in photo.objects)
        for shape in shapes:
            answer = ask(data / photo.image, f"How many {shape}s are there?", options).answer
            section = "shapes_that_are_present" if counts[shape] else "shapes_that_are_absent"
            counter.add(section, "scenelogic", answer == str(counts[shape]))
            counter.add(section, "baseline_always_1", counts[shape] == 1)
    return Metrics(counter.get_rates())
