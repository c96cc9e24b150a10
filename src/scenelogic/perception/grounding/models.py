"""The models behind the grounding service, each loaded on first use and behind a cache."""

import json
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import cached_property, lru_cache
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.backends.hub import get_model_identity
from scenelogic.backends.protocols import AnswerScorer, Prompt
from scenelogic.backends.vlm_labeller import VlmLabeller
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.grounding.heatmaps import REFERENCE_NOUNS, compute_heatmap
from scenelogic.storage.cache import DiskCache, hash_content

if TYPE_CHECKING:
    import torch

    from scenelogic.backends.siglip import Siglip

type Floats = NDArray[np.float32]

DEFAULT_EMBEDDER = "google/siglip2-base-patch16-224"

# Part of every cache key: increment it whenever a cached value would be computed differently.
_VERSION = 3
# Approximately SigLIP 2's learned factor from a cosine to a logit.
_LOGIT_SCALE = 100
_MAX_BATCH_SIZE = 16


class HashedImage:
    """Pixels that compare and hash by their digest, so that they can key a cache."""

    def __init__(self, pixels: ImageArray) -> None:
        self.pixels = pixels
        self.digest = hash_content(str(pixels.shape), pixels.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HashedImage) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


class Embedder:
    """SigLIP, loaded on first use, with its most recent embeddings kept in memory."""

    def __init__(self, name: str, get_device: Callable[[], torch.device]) -> None:
        self.identity = get_model_identity(name)
        self._name, self._get_device = name, get_device
        self.embed_text = lru_cache(4096)(lambda text: self._model.embed_text(text))
        self.embed_image = lru_cache(32)(lambda image: self._model.embed_image(image.pixels))
        self.embed_patches = lru_cache(4)(lambda image: self._model.embed_patches(image.pixels))

    @cached_property
    def _model(self) -> Siglip:
        from scenelogic.backends.siglip import Siglip

        return Siglip(self._name, self._get_device())


class GroundingModels:
    """SigLIP and a vision-language model. A result that is in `cache` loads neither of them, nor torch."""

    def __init__(self, scorer: AnswerScorer, embedder: Embedder, cache: DiskCache | None) -> None:
        self._scorer, self._embedder, self._cache = scorer, embedder, cache
        self._results: dict[str, Any] = {}

    def score_answers(self, image: HashedImage, prompt: Prompt) -> dict[str, float]:
        """Return the vision-language model's probabilities of the answers to `prompt`."""
        request = self._get_answer_request(image, prompt)
        return dict(self._get_cached(request, lambda: self._scorer.score_answers(image.pixels, prompt)))

    def find_cached_answers(self, image: HashedImage, prompt: Prompt) -> dict[str, float] | None:
        """Return the result of `score_answers` if it is cached."""
        return (scores := self._find_cached(_get_key(self._get_answer_request(image, prompt)))) and dict(scores)

    @property
    def can_batch(self) -> bool:
        """Whether the vision-language model is a local one, which runs prompts faster in batches."""
        return isinstance(self._scorer, VlmLabeller)

    def prefetch_answers(self, image: HashedImage, prompts: Sequence[Prompt]) -> None:
        """Cache `score_answers` for `prompts`, in batches. It requires `can_batch`."""
        assert isinstance(self._scorer, VlmLabeller)
        for batch in batched(prompts, _MAX_BATCH_SIZE, strict=False):
            for prompt, scores in zip(batch, self._scorer.score_batch(image.pixels, batch), strict=True):
                self._get_cached(self._get_answer_request(image, prompt), scores.copy)

    def score_texts(self, image: HashedImage, texts: Sequence[str]) -> Floats:
        """Return SigLIP's logit for each of `texts` as a caption of `image`. Only differences are meaningful."""

        def compute() -> list[float]:
            return [_LOGIT_SCALE * float(self.embed_text(text) @ self._embedder.embed_image(image)) for text in texts]

        return np.array(self._get_cached((self._embedder.identity, image.digest, list(texts)), compute), np.float32)

    def get_heatmap(self, image: HashedImage, noun: str) -> Floats:
        """Return a grid of logits: how much more each part of `image` resembles `noun` than an average noun."""

        def compute() -> Any:
            direction = _LOGIT_SCALE * (self.embed_text(noun) - self._mean_noun_embedding)
            return compute_heatmap(self._embedder.embed_patches(image), direction).astype(float).round(2).tolist()

        return np.array(self._get_cached((self._embedder.identity, image.digest, "heatmap", noun), compute), np.float32)

    def embed_image(self, image: HashedImage, *, store: bool = True) -> Floats:
        """Return SigLIP's embedding of `image`, which has unit length. Without `store`, it is not cached on disk."""
        if not store:
            return np.asarray(self._embedder.embed_image(image))
        key = self._embedder.identity, "image", image.digest
        return np.array(self._get_cached(key, lambda: self._embedder.embed_image(image).tolist()), np.float32)

    def embed_text(self, text: str) -> Floats:
        """Return SigLIP's embedding of `text`, which has unit length."""
        key = self._embedder.identity, "text", text
        return np.array(self._get_cached(key, lambda: self._embedder.embed_text(text).tolist()), np.float32)

    @cached_property
    def _mean_noun_embedding(self) -> Floats:
        return np.asarray(np.mean([self.embed_text(noun) for noun in REFERENCE_NOUNS], axis=0))

    def _get_answer_request(self, image: HashedImage, prompt: Prompt) -> tuple[object, ...]:
        return self._scorer.identity, image.digest, astuple(prompt)

    def _find_cached(self, key: str) -> Any:
        return self._results[key] if key in self._results else self._cache and self._cache.get(key)

    def _get_cached(self, request: tuple[object, ...], compute: Callable[[], Any]) -> Any:
        if (value := self._find_cached(key := _get_key(request))) is None:
            value = compute()
            if self._cache:
                self._cache.put(key, value)
        self._results[key] = value
        return value


def _get_key(request: tuple[object, ...]) -> str:
    return hash_content("grounding", json.dumps([_VERSION, *request]))
