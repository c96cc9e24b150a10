"""Evaluates the predicates of a program on one photo."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from scenelogic.backends.protocols import Prompt, Region
from scenelogic.backends.views import crop_region, shrink_image
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.grounding.heatmaps import find_peaks
from scenelogic.perception.grounding.models import GroundingModels, HashedImage
from scenelogic.perception.photo.colors import is_monochrome
from scenelogic.scene import Box, Scene
from scenelogic.scene.geometry import compute_mutual_coverage
from scenelogic.scene.photo import COLORS
from scenelogic.scene.taxonomy import CLASS_SYNONYMS, DETECTOR_PARENTS, NOUN_CLASSES

# No model looks at more pixels than this, and hashing a phone's photo would take longer than a cached answer.
_MAX_SIDE = 1024
_MAX_CLASSIFIED_PEOPLE = 8
_PERSON_CAPTIONS = ("a photo of a man", "a photo of a woman", "a photo of a boy", "a photo of a girl")
# For each noun, the probability that it applies to a person whom each of those captions fits best.
PERSON_KINDS = {
    **dict.fromkeys(("man", "guy", "gentleman"), (1, 0, 0.3, 0)),
    **dict.fromkeys(("woman", "lady"), (0, 1, 0, 0.45)),
    **dict.fromkeys(("child", "kid"), (0, 0, 1, 0.8)),
    **{"boy": (0.15, 0, 1, 0), "girl": (0, 0.3, 0, 1)},
}


class Detection(NamedTuple):
    """A box that may show `noun`. `object_id` is set if it is an object of the detector's scene."""

    box: Box
    probability: float
    noun: str
    object_id: int | None = None


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def compute_count_probability(probabilities: Iterable[float], min_count: int, max_count: int | None) -> float:
    """Return the probability that from `min_count` to `max_count` of independent events occur."""
    distribution = reduce(np.convolve, ([1 - value, value] for value in probabilities), np.ones(1))
    return float(distribution[min_count : None if max_count is None else max_count + 1].sum())


class Grounding:
    """The predicates of one photo. Each is evaluated when it is first requested.

    Args:
        scene: What the detector found.
        load_image: Returns the photo. It is not called for what `scene` alone answers.
        models: SigLIP and the vision-language model.
        detect_open: Runs an open-vocabulary detector for a noun, if the detector is one.
    """

    def __init__(
        self,
        scene: Scene,
        load_image: Callable[[], ImageArray],
        models: GroundingModels,
        detect_open: Callable[[str], Scene] | None = None,
    ) -> None:
        assert scene.size is not None
        self.scene, self.size = scene, scene.size
        self.load_image, self._models, self._detect_open = load_image, models, detect_open

    def with_scene(self, scene: Scene) -> Grounding:
        """Return the service for the same photo, with `scene` in place of the detector's."""
        return Grounding(scene, lambda: self.pixels, self._models, self._detect_open)

    def get_categories(self, noun: str) -> list[str]:
        """Return the detector's classes that the singular `noun` names, or none if the detector lacks it."""
        values = self.scene.vocabulary.attribute("category").values
        return [noun] if noun in values else [name for name, synonyms in values.items() if noun in synonyms]

    def get_parent(self, noun: str) -> str:
        """Return the detector's class of which `noun` names a subset, or else `noun`."""
        parent = DETECTOR_PARENTS.get(noun, noun)
        return (
            parent if not self._detect_open and not self.get_categories(noun) and self.get_categories(parent) else noun
        )

    def has_detector_for(self, noun: str) -> bool:
        """Return whether a detector finds the instances of `noun` or of its parent class."""
        return bool(self._detect_open or self.get_categories(self.get_parent(noun)))

    def classifies(self, noun: str) -> bool:
        """Return whether `detect` separates `noun` from the rest of its parent class."""
        return self.get_parent(noun) == noun or noun in PERSON_KINDS

    def detect(self, noun: str) -> list[Detection]:
        """Return the detector's boxes for the singular `noun`, its parent class or its members, most probable first."""
        if noun == "thing":
            categories = list(self.scene.vocabulary.attribute("category").values)
        elif not (categories := self.get_categories(self.get_parent(noun))):
            if self._detect_open:
                scene = self._detect_open(noun)
                return [detection._replace(object_id=None) for detection in _list_detections(scene, [noun], noun)]
            members = NOUN_CLASSES.get(CLASS_SYNONYMS.get(noun, noun), ())
            categories = [name for member in members for name in self.get_categories(member)]
        detections = _list_detections(self.scene, categories, noun)
        return self._classify_people(detections, PERSON_KINDS[noun]) if noun in PERSON_KINDS else detections

    def locate(self, noun: str, within: Box | None = None) -> list[Detection]:
        """Like `detect`, but with the peaks of SigLIP's heatmap if no detection is plausible, so it is never empty.

        If `within` is given, the heatmap is searched only there.
        """
        detections = self.detect(noun)
        if detections and detections[0].probability >= (0.02 if noun in PERSON_KINDS else 0.3):
            return detections
        located = []
        for box, logit in find_peaks(self._models.get_heatmap(self._image, noun), self.size, within):
            # A weak detection that the heatmap confirms has the more accurate box.
            confirmed = (detection for detection in detections if compute_mutual_coverage(box, detection.box) > 0.3)
            detection = next(confirmed, Detection(box, 0, noun))
            located.append(detection._replace(probability=max(sigmoid(0.6 * (logit - 4)), 0.01)))
        return located

    def get_peak_logit(self, noun: str) -> float:
        """Return the maximum of SigLIP's heatmap for `noun`. An object that is present typically gives 4 or more."""
        return float(self._models.get_heatmap(self._image, noun).max())

    def score_answers(self, prompt: Prompt, box: Box | None = None) -> dict[str, float]:
        """Return the vision-language model's probabilities of the answers, for the photo or for a crop around `box`."""
        return self._models.score_answers(self._crop(box), prompt)

    def prefetch_answers(self, evaluate: Callable[[Grounding], object]) -> None:
        """Compute in one batch the answers about the whole photo that `evaluate` requests in a dry run."""
        if not self._models.can_batch:
            return
        dry_run = _DryRun(self.scene, lambda: self.pixels, self._models, self._detect_open)
        dry_run._image, dry_run.prompts = self._image, {}
        evaluate(dry_run)
        self._models.prefetch_answers(self._image, list(dry_run.prompts))

    def score_texts(self, texts: Sequence[str], box: Box | None = None) -> NDArray[np.float32]:
        """Return SigLIP's logit for each of `texts` as a caption of the photo, or of a crop around `box`."""
        return self._models.score_texts(self._crop(box), texts)

    def score_colors(self, detection: Detection) -> dict[str, float]:
        """Return the probability of each basic colour of `detection`, from SigLIP and pixels, without the VLM."""
        logits = self.score_texts([f"{color} {detection.noun}" for color in COLORS], detection.box)
        attributes = next((obj.attributes for obj in self.scene.objects if obj.id == detection.object_id), {})
        prior = np.array([attributes.get("color", {}).get(color, 0) for color in COLORS]) + 1e-3
        odds = (np.exp(logits - logits.max()) * np.sqrt(prior)) ** 0.75
        return dict(zip(COLORS, (odds / odds.sum()).tolist(), strict=True))

    def _classify_people(self, people: list[Detection], weights: Sequence[float]) -> list[Detection]:
        """Multiply each probability by the mean of `weights` under SigLIP's distribution over `_PERSON_CAPTIONS`."""
        classified = []
        for index, person in enumerate(
            sorted(people, key=lambda detection: -detection.probability * detection.box.area**0.25)
        ):
            share = 0.4
            if index < _MAX_CLASSIFIED_PEOPLE and person.probability >= 0.3:
                logits = self.score_texts(_PERSON_CAPTIONS, person.box)
                odds = np.exp(logits - logits.max())
                share = float(odds @ weights / odds.sum())
            classified.append(person._replace(probability=person.probability * max(share, 0.03)))
        return sorted(classified, key=lambda detection: -detection.probability)

    @cached_property
    def pixels(self) -> ImageArray:
        return self.load_image()

    @property
    def is_monochrome(self) -> bool:
        return is_monochrome(shrink_image(self._image.pixels, 96).reshape(-1, 3))

    @cached_property
    def _image(self) -> HashedImage:
        return HashedImage(shrink_image(self.pixels, _MAX_SIDE))

    def _crop(self, box: Box | None) -> HashedImage:
        if box is None:
            return self._image
        return HashedImage(shrink_image(crop_region(Region(self.pixels, box), 0.1), _MAX_SIDE))


class _DryRun(Grounding):
    """Records the prompts about the whole photo that are not cached, and assumes their first candidate.

    An open prompt gets a word that is no noun, so that no other model is run on it.
    """

    prompts: dict[Prompt, None]

    @override
    def score_answers(self, prompt: Prompt, box: Box | None = None) -> dict[str, float]:
        if scores := self._models.find_cached_answers(self._crop(box), prompt):
            return scores
        if box is None:
            self.prompts[prompt] = None
        return {
            answer: 0.01 if index else 1
            for index, answer in enumerate(("the",) if prompt.is_open else prompt.candidates)
        }


def _list_detections(scene: Scene, categories: Sequence[str], noun: str) -> list[Detection]:
    detections = []
    for member in scene.objects:
        share = sum(member.attributes.get("category", {}).get(name, 0) for name in set(categories))
        if member.box and share * member.existence > 0.01:
            detections.append(Detection(member.box, min(share, 1) * member.existence, noun, member.id))
    return sorted(detections, key=lambda detection: -detection.probability)
