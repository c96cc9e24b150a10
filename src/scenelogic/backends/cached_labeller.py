"""A Labeller that caches the results of another."""

import json
from collections.abc import Callable, Sequence

from scenelogic.backends.protocols import Labeller, Region
from scenelogic.storage.cache import DiskCache, hash_content


class CachedLabeller:
    def __init__(self, labeller: Labeller, cache: DiskCache) -> None:
        self.labeller, self.cache = labeller, cache

    @property
    def identity(self) -> str:
        return self.labeller.identity

    def attribute(self, region: Region, name: str, values: Sequence[str]) -> dict[str, float] | None:
        return self._call_cached(self.labeller.attribute, region, name, list(values))

    def relation(self, subject: Region, phrase: str, other: Region) -> float | None:
        return self._call_cached(self.labeller.relation, subject, phrase, other)

    def yes_or_no(self, region: Region, question: str) -> float | None:
        return self._call_cached(self.labeller.yes_or_no, region, question)

    def _call_cached[Label](self, method: Callable[..., Label | None], region: Region, *args: object) -> Label | None:
        arguments = [method.__name__, region.picture.shape, region, *args]
        request = json.dumps(arguments, default=lambda other: [other.box, other.noun])
        key = hash_content("judgement", self.identity, request, region.picture.tobytes())
        label: Label | None = self.cache.get(key)
        if label is None and (label := method(region, *args)) is not None:
            self.cache.put(key, label)
        return label
