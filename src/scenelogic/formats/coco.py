"""COCO's instance annotations as scenes."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, Field

from scenelogic.errors import InputError, quote_text, suggest_name, translate_os_errors
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import MAX_PIXELS
from scenelogic.formats.records import FailFastList, read_json, validate_json
from scenelogic.scene import MAX_OBJECTS, Box, Mask, Scene, SceneObject
from scenelogic.scene.photo import build_photo_scene, build_photo_vocabulary, normalize_category

MAX_BYTES = 2**30
# cocoapi allocates 40 bytes for each pixel of a polygon's outline.
_MAX_PERIMETER = 4_000_000

# A crowd region holds an unknown number of objects. It becomes one certain object and four uncertain ones,
# so that a count which includes it is a lower bound with a low confidence.
_CROWD_EXISTENCES = (1.0, 0.45, 0.45, 0.45, 0.45)

# Converters write an image's id as 7 in one list and as "7" in the other.
_Id = Annotated[int | str, AfterValidator(str)]
_Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
_Length = Annotated[float, Field(ge=0, le=1e6)]


class _Image(BaseModel):
    id: _Id
    file_name: str
    width: int = Field(gt=0, le=10**6)
    height: int = Field(gt=0, le=10**6)


class _Category(BaseModel):
    id: _Id
    name: str


class _RunLengths(BaseModel):
    counts: list[int] | str
    size: tuple[int, int] | None = None


class _Annotation(BaseModel):
    category_id: _Id
    bbox: tuple[_Coordinate, _Coordinate, _Length, _Length]
    iscrowd: bool = False
    score: float = Field(1.0, ge=0, le=1)
    segmentation: list[list[_Coordinate]] | _RunLengths | None = None


class _ImageReference(BaseModel):
    image_id: _Id


class _Index(BaseModel):
    """A shallow schema. An image's annotations are validated in full only when its scene is built."""

    images: FailFastList[_Image]
    categories: list[_Category] = Field(min_length=1)
    annotations: FailFastList[_ImageReference]


def is_coco(data: Any) -> bool:
    """Return whether the parsed JSON `data` has the keys of a COCO annotation file."""
    return isinstance(data, dict) and "images" in data and "annotations" in data


def read_coco(path: StrPath, *, masks: bool = False) -> dict[str, Scene]:
    """Return the scene of each image at `path`, by file name. Masks are slow to decode, and need `masks`."""
    file = CocoFile.load(Path(path))
    return {name: file.build_scene(image, masks) for name, image in file.images.items()}


def coco_scene(data: Any, file_name: str | None = None, origin: str = "the COCO file") -> Scene:
    """Return the scene, with masks, of one image in the parsed COCO annotations `data`.

    `file_name` may omit its directories, and may be None if there is one image. `origin` names `data` in errors.
    """
    file = CocoFile(data, origin)
    if file_name is None:
        if len(file.images) != 1:
            raise InputError(f"{origin} annotates {len(file.images):,} images: name one of them")
        (file_name,) = file.images
    names = [file_name] if file_name in file.images else file.get_candidates(file_name)
    return file.build_scene(file.select_image(file_name, names), masks=True)


class CocoFile:
    """Parsed COCO annotations. `directory` holds their file, if they came from one."""

    def __init__(self, data: Any, origin: str, directory: Path = Path()) -> None:
        index = validate_json(_Index, data, origin)
        self.origin = origin
        self.images = {image.file_name: image for image in index.images}
        if not len(index.images) == len(self.images) == len({image.id for image in index.images}):
            raise InputError(f"{origin} lists an image's name or id twice: remove one of them")
        ids = {category.id for category in index.categories}
        if len(ids) < len({(category.id, category.name) for category in index.categories}):
            raise InputError(f"{origin} gives two categories the same id: make the ids unique")
        self.categories = {
            category.id: normalize_category(category.name) or f"class {position}"
            for position, category in enumerate(index.categories)
        }
        self.vocabulary = build_photo_vocabulary(self.categories.values())
        self.annotations: dict[_Id, list[tuple[int, Any]]] = defaultdict(list)
        for position, reference in enumerate(index.annotations):
            self.annotations[reference.image_id].append((position, data["annotations"][position]))
        self._directory = directory
        self._names_by_basename: dict[str, list[str]] = defaultdict(list)
        for name in self.images:
            self._names_by_basename[PureWindowsPath(name).name].append(name)

    @classmethod
    def load(cls, path: Path) -> CocoFile:
        return cls(read_json(path, MAX_BYTES), str(path), path.parent)

    def find_scene(self, path: Path, size: Sequence[int]) -> Scene:
        """Return the scene, with masks, of the image file at `path`, whose upright width and height are `size`.

        Raises:
            InputError: No entry or several entries match `path`, or the entry has another size.
        """
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links to other names)
        names = self.get_candidates(str(absolute))
        exact_names = [name for name in names if os.path.normpath(self._directory / _to_posix(name)) == str(absolute)]
        names = exact_names or [name for name in names if not self._is_other_file(name, absolute)]
        image = self.select_image(str(absolute), names)
        if (image.width, image.height) != tuple(size):
            is_rotated = (image.height, image.width) == tuple(size)
            raise InputError(
                f"{self.origin} gives {quote_text(image.file_name)} the size {image.width} x {image.height}, "
                f"but {path} is {size[0]} x {size[1]}: annotate the image "
                + ("upright, after its EXIF orientation is applied" if is_rotated else "at this size")
            )
        return self.build_scene(image, masks=True)

    def get_candidates(self, file_name: str) -> list[str]:
        """Return the annotated names with the same last component as `file_name`."""
        return self._names_by_basename.get(PureWindowsPath(file_name).name, [])

    def select_image(self, file_name: str, candidates: Sequence[str]) -> _Image:
        """Return the entry of the candidate that shares the most trailing components with `file_name`."""
        basename = PureWindowsPath(file_name).name
        if not candidates:
            hint = "" if self.get_candidates(file_name) else suggest_name(basename, list(self.images)[:1000])
            raise InputError(f"{self.origin} does not annotate {file_name[-300:]!r}{hint}")
        scores = {name: _score_suffix(name, file_name) for name in candidates}
        best_score = max(scores.values())
        first, *others = [name for name, score in scores.items() if score == best_score]
        if others:
            raise InputError(
                f"{self.origin} has several images named {quote_text(basename)}: keep the image under the same "
                f"directories as its entry, such as {quote_text(first)}"
            )
        return self.images[first]

    def _is_other_file(self, name: str, path: Path) -> bool:
        """Return whether `name` has other directories than `path`, and a different file exists under that name."""
        if _score_suffix(name, str(path))[0]:
            return False
        others = (root / _to_posix(name) for root in (self._directory, *path.parents))
        with translate_os_errors("read", path):
            return any(other.is_file() and not filecmp.cmp(other, path, shallow=False) for other in others)

    def build_scene(self, image: _Image, masks: bool) -> Scene:
        if (total := len(self.annotations[image.id])) > MAX_OBJECTS:
            raise InputError(f"{self.origin} gives an image {total:,} objects; the limit is {MAX_OBJECTS:,}")
        objects, ids, has_crowd = [], count(), False
        for position, record in self.annotations[image.id]:
            origin = f"{self.origin}: annotations.{position}"
            annotation = validate_json(_Annotation, record, origin)
            if (category_id := str(annotation.category_id)) not in self.categories:
                raise InputError(f"{origin}: add its category {quote_text(category_id)} to `categories`")
            left, top, width, height = annotation.bbox
            box = Box(left, top, left + width, top + height)
            attributes = {"category": {self.categories[category_id]: 1.0}}
            has_crowd |= annotation.iscrowd
            mask = _decode_mask(annotation, image, origin) if masks else None
            for existence in _CROWD_EXISTENCES if annotation.iscrowd else (annotation.score,):
                objects.append(SceneObject(next(ids), attributes, box, existence=existence, mask=mask))
                mask = None
        source = f"COCO annotations: {image.file_name}" + ", with crowds that nobody counted" * has_crowd
        return build_photo_scene(objects, self.vocabulary, (image.width, image.height), source)


def _to_posix(name: str) -> str:
    return name.replace("\\", "/")


def _score_suffix(name: str, path: str) -> tuple[bool, int]:
    """Return whether `path` ends with all of `name`, and the number of trailing components that they share."""
    # PureWindowsPath accepts both kinds of slash.
    name_parts, path_parts = (PureWindowsPath(text).parts[::-1] for text in (name, path))
    shared_count = len(list(takewhile(bool, map(str.__eq__, name_parts, path_parts, strict=False))))
    return shared_count == len(name_parts), shared_count


def _decode_mask(annotation: _Annotation, image: _Image, origin: str) -> Mask | None:
    segmentation, pixel_count = annotation.segmentation, image.width * image.height
    if not segmentation or pixel_count > MAX_PIXELS:
        return None
    if isinstance(segmentation, _RunLengths):
        runs = _decode_counts(segmentation.counts) if isinstance(segmentation.counts, str) else segmentation.counts
        if sum(runs) != pixel_count or min(runs) < 0:
            raise InputError(f"{origin}: its mask's counts must add up to the image's width times its height")
        if segmentation.size not in (None, (image.height, image.width)):
            raise InputError(f"{origin}: its mask's `size` must be the image's height and width")
        return _transpose_runs(runs, image.width, image.height)
    if any(len(polygon) % 2 for polygon in segmentation):
        raise InputError(f"{origin}: a polygon must list an x and a y for each corner")
    polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
    corners = (np.reshape(polygon, (-1, 2)) for polygon in polygons)
    if sum(np.abs(points - np.roll(points, 1, axis=0)).sum() for points in corners) > _MAX_PERIMETER:
        raise InputError(f"{origin}: its polygons' outline is longer than the limit of {_MAX_PERIMETER:,} pixels")
    return _transpose_runs(_rasterize_polygons(polygons, image.width, image.height), image.width, image.height)


def _rasterize_polygons(polygons: list[list[float]], width: int, height: int) -> list[int]:
    """Return the column-major runs of the union of `polygons`, exactly as cocoapi fills them."""
    from pycocotools import mask

    if not polygons:
        return [width * height]
    return _decode_counts(mask.merge(mask.frPyObjects(polygons, height, width))["counts"].decode())


def _transpose_runs(runs: list[int], width: int, height: int) -> Mask:
    """Convert column-major runs to a Mask. Only the object's columns and rows are expanded: a photo is large."""
    ends = np.cumsum(runs)
    if not sum(runs[1::2]):
        return Mask((width, height), (width * height,))
    left, right = runs[0] // height, -(-int(ends[1::2][-1]) // height)
    lengths = np.diff(ends.clip(left * height, right * height), prepend=left * height)
    columns = np.repeat(np.arange(len(runs)) % 2 == 1, lengths).reshape(right - left, height)
    rows = np.flatnonzero(columns.any(axis=0))
    # An empty row below makes the last run background, unless the band reaches the bottom.
    top, bottom = int(rows[0]), min(int(rows[-1]) + 2, height)
    band = np.zeros((bottom - top, width), bool)
    band[:, left:right] = columns[:, top:bottom].T
    row_runs = list(Mask.from_array(band).runs)
    row_runs[0] += width * top
    row_runs[-1] += width * (height - bottom)
    return Mask((width, height), tuple(row_runs))


def _decode_counts(text: str) -> list[int]:
    """Decode COCO's compressed RLE: 5 bits per character, delta-coded against `runs[-2]` from the fourth run."""
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        value |= (bits & 0x1F) << shift
        shift += 5
        if not bits & 0x20 or shift > 60:
            value -= (1 << shift) if bits & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
