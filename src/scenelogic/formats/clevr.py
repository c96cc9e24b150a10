"""CLEVR's scene files, question files and directory layout."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, Field

from scenelogic.errors import InputError
from scenelogic.formats.records import FailFastList, read_json, validate_json
from scenelogic.scene import MAX_OBJECTS, Frame, Pose, Scene, SceneObject, Vector, tabletop

# CLEVR's own training questions take 0.7 GB.
_MAX_BYTES = 2**31
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp"}
# Maps synonyms and plurals to their value, so that a "block" in a file matches "cube" in a question. Colours such
# as "teal" and "gold" stay distinct values.
_SPELLINGS = {"grey": "gray"} | {
    spelling + suffix: value
    for attribute in tabletop.VOCABULARY.attributes
    if attribute.name != "color"
    for value, synonyms in attribute.values.items()
    for spelling in (value, *synonyms)
    for suffix in (("", "s", "es") if attribute.noun else ("",))
}


def _normalize_value(text: str) -> str:
    word = unicodedata.normalize("NFKC", text).strip().lower()
    return _SPELLINGS.get(word, word)


Value = Annotated[str, AfterValidator(_normalize_value)]


class ClevrObject(BaseModel):
    size: Value
    color: Value
    material: Value
    shape: Value
    position: Vector | None = Field(None, alias="3d_coords")
    pixel_coords: Vector | None = None
    rotation: float = 0.0

    @property
    def values(self) -> dict[str, str]:
        return {"size": self.size, "color": self.color, "material": self.material, "shape": self.shape}

    @property
    def pose(self) -> Pose | None:
        if self.position is None:
            return None
        # CLEVR's objects rest on the floor, so the centre's height gives the extent of an unknown size.
        extent = tabletop.EXTENTS.get(self.size, 2 * self.position[2])
        return Pose(self.position, (extent, extent, extent), self.rotation)


class ClevrScene(BaseModel):
    objects: list[ClevrObject] = Field(max_length=MAX_OBJECTS)
    image_filename: str = ""
    directions: dict[str, Vector] = {}
    relationships: dict[str, FailFastList[FailFastList[int]]] = {}

    def to_scene(self) -> Scene:
        objects = tuple(SceneObject.certain(index, obj.values, obj.pose) for index, obj in enumerate(self.objects))
        names = [attribute.name for attribute in tabletop.VOCABULARY.attributes]
        vocabulary = tabletop.VOCABULARY.with_values({name: {obj.value(name) for obj in objects} for name in names})
        frame = tabletop.FRAME
        if "right" in self.directions:
            frame = Frame(frame.units, self.directions["right"][:2], frame.margin)
        return Scene(objects, vocabulary, frame, relations=self._get_explicit_relations(frame), source="clevr")

    def _get_explicit_relations(self, frame: Frame) -> dict[str, tuple[tuple[int, int, float], ...]]:
        """Return the entries of `relationships` that the coordinates do not imply."""
        positions = np.array([obj.position or (np.nan,) * 3 for obj in self.objects]).reshape(-1, 3)
        explicit = {}
        for name, lists in self.relationships.items():
            relation = tabletop.VOCABULARY.relation(name)
            if len(lists) != len(self.objects):
                raise InputError(f"relationships.{name} needs one list for each of the {len(self.objects)} objects")
            pairs = {(subject, other) for other, subjects in enumerate(lists) for subject in subjects}
            coordinates = relation.sign * positions @ frame.axes[relation.axis == "behind"]
            implied = set(map(tuple, np.argwhere(coordinates[:, None] - coordinates > frame.margin).tolist()))
            if pairs != implied or relation.axis not in ("right", "behind") or np.isnan(coordinates).any():
                explicit[name] = tuple((subject, other, 1.0) for subject, other in sorted(pairs))
        return explicit


class ClevrQuestion(BaseModel):
    image_filename: str
    question: str
    answer: bool | int | str | None = None
    program: list[dict[str, Any]] | None = None

    @property
    def answer_text(self) -> str | None:
        """The answer as the released files spell it; the generator writes booleans and integers."""
        if isinstance(self.answer, bool):
            return "yes" if self.answer else "no"
        return None if self.answer is None else _normalize_value(str(self.answer))


class _ScenesFile(BaseModel):
    scenes: FailFastList[ClevrScene]


class _QuestionsFile(BaseModel):
    questions: FailFastList[ClevrQuestion]


def read_clevr_scenes(path: Path) -> list[ClevrScene]:
    """Return the records of the CLEVR scenes file at `path`. Raise InputError if it is invalid."""
    return validate_json(_ScenesFile, read_json(path, _MAX_BYTES), str(path)).scenes


def read_clevr_questions(path: Path) -> list[ClevrQuestion]:
    return validate_json(_QuestionsFile, read_json(path, _MAX_BYTES), str(path)).questions


@dataclass(frozen=True)
class ClevrDirectory:
    """A CLEVR directory, whose `images`, `scenes` and `questions` are joined on file names.

    Image indices are not used, as they repeat across splits. With a `split`, only the scene and question files whose
    names contain it are read.
    """

    root: Path
    split: str = ""

    def __post_init__(self) -> None:
        if not self.root.is_dir():
            raise InputError(f"{self.root} is not a directory")

    @cached_property
    def image_paths(self) -> dict[str, Path]:
        """The path of each image, by file stem."""
        return {path.stem: path for path in self._list_files("images", _IMAGE_SUFFIXES)}

    def picture(self, image_filename: str) -> Path | None:
        return self.image_paths.get(Path(image_filename).stem)

    @cached_property
    def scenes(self) -> dict[str, ClevrScene]:
        paths = self._list_split_files("scenes")
        return {scene.image_filename: scene for path in paths for scene in read_clevr_scenes(path)}

    def questions(self) -> Iterator[tuple[str, list[ClevrQuestion]]]:
        """Yield the name and the questions of each question file."""
        for path in self._list_split_files("questions"):
            yield path.name, read_clevr_questions(path)

    def _list_split_files(self, name: str) -> list[Path]:
        return [path for path in self._list_files(name, {".json"}) if self.split.lower() in path.name.lower()]

    def _list_files(self, name: str, suffixes: set[str]) -> list[Path]:
        paths = (self.root / name).rglob("*")
        return sorted(path for path in paths if path.suffix.lower() in suffixes and not path.name.startswith("."))
