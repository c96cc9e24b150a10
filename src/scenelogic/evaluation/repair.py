"""`eval repair`: the gain from repair, compared with best-of-N at equal cost."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenelogic.api import Options, check, factories
from scenelogic.api.repairing import DEFAULT_BUDGET, repair
from scenelogic.backends.editing import Edit
from scenelogic.editing.loop import sample_best_image
from scenelogic.editing.planners.simulation import get_camera, replace_object
from scenelogic.editing.result import Repair
from scenelogic.editing.scoring import get_rank_key
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.evaluation.check import SEED_STRIDE, ScoreCollector, find_labels_file, load_images
from scenelogic.evaluation.check_agreement import LabelledImage
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.pictures import ImageArray, read_picture, write_picture
from scenelogic.formats.prompts import PromptRecord
from scenelogic.formats.records import read_json_lines
from scenelogic.progress import Progress, ignore_progress
from scenelogic.rendering.studio import Studio
from scenelogic.rendering.tabletop import count_visible_pixels, render
from scenelogic.scene import Camera, Scene, SceneObject
from scenelogic.storage import write_file
from scenelogic.worlds.faults import PromptSpec, sample_faulty_scene, sample_spec

_SYNTHETIC_COUNT, _MAX_CONCEPTS, _MAX_FAULTS = 700, 7, 3
# The minimum visible area of an object, and the maximum error of its perceived position, in pixels.
_MIN_VISIBLE_PIXELS, _MAX_PIXEL_ERROR = 100, 15


@dataclass(frozen=True)
class RepairEvaluation:
    options: Options
    budget: int = DEFAULT_BUDGET
    best_of: int = 1
    seed: int = 0
    limit: int | None = None
    output: Path | None = None
    progress: Progress = ignore_progress

    def evaluate(self, data: Path | None = None, images: Path | None = None) -> Metrics:
        labels = data and find_labels_file(data)
        if data is None and (images or self.options.generator or self.options.has_external_editor):
            raise InputError("planted faults are judged through the built-in editor: give --data for other parts")
        if data and not (labels or images or self.options.generator):
            raise InputError("a prompt file needs images: name a --generator, or a directory with --images")
        if self.output:
            with translate_os_errors("write", self.output):
                self.output.mkdir(exist_ok=True)
                if any(self.output.iterdir()):
                    raise InputError(f"{self.output} is not empty: name a new directory")
        if data is None:
            return self._score_planted_faults()
        if labels:
            rows = read_json_lines(labels, LabelledImage)[: self.limit]
            return self._score_images(
                (PromptRecord("", row.prompt), read_picture(labels.parent / row.image)) for row in rows
            )
        return self._score_images(load_images(data, images, self.options, self.limit, self.seed, self.progress))

    def _repair_image(
        self, index: int, image: ImageArray, prompt: str, options: Options, counter: RateCounter
    ) -> Repair:
        seed = self.seed + SEED_STRIDE * index + 1
        result = repair(image, prompt, options, budget=self.budget, best_of=self.best_of, seed=seed)
        changed = not np.array_equal(result.picture, image)
        counter.add("harm", "lowered_the_score", result.after.score < result.before.score)
        if result.before.verdict == "pass":
            counter.add("harm", "changed_a_picture_that_passed", changed)
        if self.output:
            after = Image.fromarray(result.picture).resize(image.shape[1::-1])
            write_picture(np.hstack([image, np.asarray(after)]), self.output / f"{index:05}.png")
            record = json.dumps({"prompt": prompt, **result.to_json()})
            write_file(self.output / f"{index:05}.json", record.encode())
        return result

    def _score_images(self, images: Iterable[tuple[PromptRecord, ImageArray]]) -> Metrics:
        """Repair and rescore `images`. Our requirements guide repair, so only a file's own questions are unbiased."""
        scores, counter, made = ScoreCollector(self.options), RateCounter(), []
        for index, (prompt, image) in enumerate(images):
            result = self._repair_image(index, image, prompt.text, self.options, counter)
            scores.add("before", prompt, result.before)
            scores.add("after_repair", prompt, result.after)
            made.append(result.made)
            if self.options.generator is not None:
                best, seeds = result.before, count(self.seed + SEED_STRIDE * index + 1)
                generate = map(partial(factories.get_generator(self.options).generate, prompt.text), seeds).__next__
                if result.made:
                    score = partial(check, prompt=prompt.text, options=self.options)
                    best = max(best, sample_best_image(result.made, generate, score)[1], key=get_rank_key)
                scores.add("best_of_N_at_equal_cost", prompt, best)
        cost = {"further_pictures_made_for_each": sum(made) / max(len(made), 1)}
        return Metrics({**scores.get_sections(), **counter.get_rates(), "cost": cost})

    def _score_planted_faults(self) -> Metrics:
        """Repair synthetic images from their pixels alone, then apply the edits to the true scene and score that."""
        counter, seconds, total = RateCounter(), 0.0, self.limit or _SYNTHETIC_COUNT
        options, made = replace(self.options, labeller="none", perceiver="tabletop"), 0
        for index in range(total):
            rng = np.random.default_rng([self.seed, index])
            concepts = 1 + index % _MAX_CONCEPTS
            spec = sample_spec(rng, concepts)
            faults = int(rng.integers(1, _get_max_faults(spec) + 1))
            truth, image = _render_sample(rng, spec, faults)
            job = partial(self._repair_image, index, image, spec.prompt, options, counter)
            result, duration = time_call(job, time.process_time)
            seconds += duration
            is_repaired = _is_correct(spec, _apply_edits(truth, result.edits))
            for name in ("all", f"K_=_{concepts}", f"faults_=_{faults}"):
                counter.add("right_after_repair", name, is_repaired)
            counter.add("edits", "no_more_than_the_faults", len(result.edits) <= faults)
            counter.add("edits", "said_to_pass_but_wrong", result.after.verdict == "pass" and not is_repaired)
            made += result.made
            if not is_repaired:
                self.progress(f"Image {index} is not correct: {spec.prompt}")

            # An edit renders twice, so best-of-N gets two new images per edit. About one in four is correct.
            best, best_truth = result.before, truth
            for _ in range(2 * result.made):
                other_truth, other = _render_sample(rng, spec, int(rng.integers(_get_max_faults(spec) + 1)))
                if get_rank_key(checked := check(other, spec.prompt, options)) > get_rank_key(best):
                    best, best_truth = checked, other_truth
                if best.verdict == "pass":
                    break
            counter.add("baselines", "best_of_N_at_equal_cost", spec.is_met(best_truth))
            counter.add("baselines", "no_repair", spec.is_met(truth))
            if index % 10 == 0:
                self._repair_image(total + index, _render_sample(rng, spec, 0)[1], spec.prompt, options, counter)
            if index % 50 == 49:
                self.progress(f"{index + 1:,} of {total:,} images")
        sections = counter.get_rates()
        correct = dict(sorted(sections.pop("right_after_repair").items(), key=lambda item: item[0].lower()))
        cost = {"edits_tried_for_each": made / total, "CPU_seconds_for_each": seconds / total}
        return Metrics({"right_after_repair": correct, **sections, "cost": cost})


def _get_max_faults(spec: PromptSpec) -> int:
    """Return the maximum number of faults, which cannot exceed the number of concepts in `spec`."""
    concepts = len(spec.relations) + sum(len(group.values) + (group.number > 1) for group in spec.groups)
    return min(concepts, _MAX_FAULTS)


def _render_sample(rng: np.random.Generator, spec: PromptSpec, faults: int) -> tuple[Scene, ImageArray]:
    """Sample and render a scene, with a camera and lights that differ from those that the editor assumes."""
    scene = sample_faulty_scene(rng, spec, faults)
    return scene, render(scene, Studio().randomize(rng)).picture


def _is_correct(spec: PromptSpec, scene: Scene) -> bool:
    return spec.is_met(scene) and bool((count_visible_pixels(scene, get_camera(scene)) >= _MIN_VISIBLE_PIXELS).all())


def _apply_edits(truth: Scene, edits: Iterable[Edit]) -> Scene:
    """Apply `edits` to `truth`, locating each removed or added object by its pixel under the true camera."""
    camera = get_camera(truth)
    for edit in edits:
        assert edit.scene is not None
        old, new = None, edit.new
        if edit.old and truth.objects:
            pixel = _project_centre(edit.old, get_camera(edit.scene))
            distances = [np.linalg.norm(_project_centre(obj, camera) - pixel) for obj in truth.objects]
            old = truth.objects[int(np.argmin(distances))] if min(distances) < _MAX_PIXEL_ERROR else None
        if new and new.pose:
            x, y, z = camera.unproject(_project_centre(new, get_camera(edit.scene)), new.pose.position[2]).tolist()
            id = 1 + max((obj.id for obj in truth.objects), default=0)
            new = replace(new, id=id, pose=replace(new.pose, position=(x, y, z)))
        truth = replace(truth, objects=tuple(replace_object(truth, old, new)))
    return truth


def _project_centre(obj: SceneObject, camera: Camera) -> NDArray[np.float64]:
    assert obj.pose is not None
    return camera.project(obj.pose.position)[:2]
