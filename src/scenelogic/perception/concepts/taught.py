"""Concepts that a user teaches from a few example crops, and their file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from scenelogic.backends.hub import get_model_identity, resolve_model_name
from scenelogic.backends.protocols import Region
from scenelogic.backends.views import crop_region, shrink_image
from scenelogic.errors import InputError, ModelError, translate_os_errors
from scenelogic.formats.arrays import write_arrays
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.records import parse_json, validate_json
from scenelogic.perception.concepts.few_shot import Classifier, fit_classifier, softmax
from scenelogic.scene import Attribute

if TYPE_CHECKING:
    import torch

    from scenelogic.perception.concepts.crop_features import CropEncoder

type CropsByValue = Mapping[str, Sequence[ImageArray]]

DEFAULT_ENCODER = "facebook/dinov2-small"
MAX_CROPS = 2000

_METADATA_KEY = "scenelogic.concepts"
_MAX_AUGMENTED_CROPS = 200  # With more crops, augmentation is slow and gains little accuracy.


class _Header(BaseModel):
    version: Literal[1]
    model: str
    attributes: dict[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class TaughtConcepts:
    """A Labeller of `attributes` only. It loads `model` on first use."""

    attributes: dict[str, tuple[str, ...]]
    classifiers: dict[str, Classifier]
    model: str
    device: torch.device | str

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256(repr(sorted(self.attributes.items())).encode())
        for _, tensor in sorted(self._get_tensors().items()):
            digest.update(tensor.tobytes())
        return f"taught/1 {get_model_identity(self.model)} {digest.hexdigest()[:32]}"

    def attribute(self, region: Region, name: str, values: Sequence[str]) -> dict[str, float] | None:
        """Return the probability of each of `values`, or None unless all of them were taught."""
        taught, values = self.attributes.get(name, ()), list(dict.fromkeys(values))
        if not values or not set(values) <= set(taught):
            return None
        features, classifier = (
            load_encoder(self.model, self.device).encode([crop_region(region)]),
            self.classifiers[name],
        )
        if features.shape[1:] != classifier.weights.shape[1:]:
            raise ModelError(f"{name!r} was taught with another model than {self.model} is now: teach it again")
        scores = classifier.scores(features)[0, [taught.index(value) for value in values]]
        return dict(zip(values, softmax(scores).tolist(), strict=True))

    def relation(self, subject: Region, phrase: str, other: Region) -> None:
        return None

    def yes_or_no(self, region: Region, question: str) -> None:
        return None

    def merge_concepts(self, other: TaughtConcepts) -> TaughtConcepts:
        """Return the attributes of both. `other` takes precedence for an attribute that both have."""
        if other.model != self.model:
            raise InputError(f"concepts taught with {self.model} and {other.model} do not mix: teach both with one")
        attributes, classifiers = self.attributes | other.attributes, self.classifiers | other.classifiers
        return replace(self, attributes=attributes, classifiers=classifiers)

    def save(self, path: StrPath) -> None:
        header = _Header(version=1, model=self.model, attributes=self.attributes)
        write_arrays(Path(path), self._get_tensors(), {_METADATA_KEY: header.model_dump_json()})

    @classmethod
    def load(cls, path: StrPath, device: torch.device | str = "cpu") -> TaughtConcepts:
        invalid = InputError(f"{path} is not a file of concepts that this version reads: run `scenelogic teach` again")
        with translate_os_errors("read", path):
            Path(path).open("rb").close()  # Python's OSError messages are clearer than those of safetensors.
        try:
            with safe_open(path, "numpy") as file:
                header = validate_json(
                    _Header, parse_json((file.metadata() or {})[_METADATA_KEY], str(path)), str(path)
                )
                classifiers = {
                    name: Classifier(file.get_tensor(f"{name}.weights"), file.get_tensor(f"{name}.bias"))
                    for name in header.attributes
                }
        except SafetensorError, KeyError, TypeError, OSError, InputError:
            raise invalid from None
        for name, values in header.attributes.items():
            _validate_names(name, values)
            weights, bias = classifiers[name].weights, classifiers[name].bias
            is_valid = weights.ndim == 3 and weights.shape[:1] == bias.shape == (len(set(values)),) == (len(values),)
            if not (is_valid and np.isfinite(weights).all() and np.isfinite(bias).all()):
                raise invalid
        return cls(header.attributes, classifiers, header.model, device)

    def _get_tensors(self) -> dict[str, NDArray[np.floating]]:
        return {
            f"{name}.{part}": np.ascontiguousarray(tensor)
            for name, classifier in self.classifiers.items()
            for part, tensor in (("weights", classifier.weights), ("bias", classifier.bias))
        }


def teach_concepts(
    examples: Mapping[str, CropsByValue], device: torch.device | str = "cpu", model: str = DEFAULT_ENCODER
) -> TaughtConcepts:
    """Fit a classifier for each attribute of `examples`, such as {"material": {"metal": [crop, ...], ...}}."""
    if not examples:
        raise InputError("there is nothing to teach: give crops of two or more values of an attribute")
    for name, values in examples.items():
        _validate_examples(name, values)
    classifiers, crop_encoder = {}, load_encoder(model, device)
    for name, values in examples.items():
        crops = [image for group in values.values() for image in group]
        labels = np.repeat(np.arange(len(values)), [len(group) for group in values.values()])
        augment = len(crops) <= _MAX_AUGMENTED_CROPS
        views = encode_views(crop_encoder, crops) if augment else crop_encoder.encode(crops)[None]
        classifiers[name] = fit_classifier(views, labels)
    model_name = resolve_model_name(model)
    return TaughtConcepts({name: tuple(values) for name, values in examples.items()}, classifiers, model_name, device)


def load_encoder(model: str, device: torch.device | str) -> CropEncoder:
    """Return a cached encoder, so that teaching and then labelling loads `model` once."""
    return _load_cached_encoder(model, get_model_identity(model), str(device))


@lru_cache(maxsize=1)
def _load_cached_encoder(model: str, identity: str, device: str) -> CropEncoder:
    from scenelogic.perception.concepts.crop_features import CropEncoder

    return CropEncoder(model, device)


def encode_views(crop_encoder: CropEncoder, crops: Sequence[ImageArray]) -> NDArray[np.float32]:
    """Return the features for `fit_classifier`: of `crops`, then of flipped, rotated, gray and blurred copies."""
    augmented = [
        (
            view[:, ::-1],
            np.rot90(view),
            np.asarray(Image.fromarray(view).convert("L").convert("RGB")),
            shrink_image(view, 28),
        )
        for view in (shrink_image(image, 448) for image in crops)
    ]
    return np.stack([crop_encoder.encode(view) for view in (crops, *zip(*augmented, strict=True))])


def _validate_names(name: str, values: Sequence[str]) -> None:
    if len(values) < 2:
        raise InputError(f"attribute {name!r} needs two or more values: add crops of another value")
    Attribute(name, dict.fromkeys(values, ()))


def _validate_examples(name: str, values: CropsByValue) -> None:
    _validate_names(name, list(values))
    for value, crops in values.items():
        if len(crops) < 2:
            raise InputError(f"{name} {value!r} needs at least 2 crops, and has {len(crops)}: give it about 5")
    if sum(map(len, values.values())) > MAX_CROPS:
        raise InputError(f"attribute {name!r} has more than the limit of {MAX_CROPS:,} crops: remove some")
