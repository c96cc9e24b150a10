"""`see`: converts an image or a scene file to a `Scene`."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from scenelogic.api import factories
from scenelogic.api.arguments import check_arguments
from scenelogic.api.options import Options
from scenelogic.api.perceived_scene import PerceivedScene
from scenelogic.english.words import singularize_noun
from scenelogic.errors import CannotTellError, InputError, translate_os_errors
from scenelogic.formats.pictures import ImageArray, ImageSource, decode_image, read_picture
from scenelogic.formats.scenes import read_scene, scene_from_json, scene_to_json
from scenelogic.perception.grounding import Grounding
from scenelogic.perception.photo.detector_names import get_detector_identity, is_open_vocabulary
from scenelogic.perception.routing import NotTabletopError
from scenelogic.scene import Attribute, Scene, Vocabulary
from scenelogic.scene.photo import BLOCK_SHAPES, find_new_categories
from scenelogic.storage.cache import hash_content

type SceneSource = ImageSource | Scene | dict[str, Any]

_MAX_CONTENT_BYTES = 128 * 2**20


@dataclass
class _LazyImage:
    """An encoded image whose scene was cached. It is decoded on first use, which most questions never reach."""

    content: bytes

    @cached_property
    def pixels(self) -> ImageArray:
        return decode_image(io.BytesIO(self.content))

    def __call__(self) -> ImageArray:
        return self.pixels


class PendingImage(NamedTuple):
    """An image that still needs inference. `content` holds its file's bytes, if they are its cache key."""

    pixels: ImageArray
    may_be_tabletop: bool
    content: bytes | None = None


@check_arguments
def see(image: SceneSource, options: Options | None = None, *, things: Sequence[str] = ()) -> PerceivedScene:
    """List the objects in an image.

    Args:
        image: A path, a PIL image or an RGB array; or a scene, a scene file or its JSON.
        options: The models and the cache to use.
        things: Nouns to detect in a photo beside the detector's classes. They become values of `category`.

    Returns:
        The scene, with a reference to the image. `ask` and `check` accept it instead of the image.

    Raises:
        InputError: `image` cannot be read, or `things` are given for something other than a photo.
        CannotTellError: `options` selects the tabletop parser, which rejects `image`.
        ModelError: A model cannot be loaded or run.
    """
    options = options or Options()
    scene = perceive_scene(image, options)
    return extend_scene(scene, things, options) if things or not isinstance(image, Scene) else scene


def extend_scene(scene: PerceivedScene, things: Sequence[str], options: Options) -> PerceivedScene:
    """Return `scene` with objects for the nouns in `things`, and with any toy blocks that are detected in a photo."""
    if isinstance(things, str) or not all(isinstance(noun, str) for noun in things):
        raise InputError("`things` must be a list of nouns, such as ['lamp']")
    grounding = open_grounding(scene, options)
    if grounding is None or scene.look is None:
        if things:
            raise InputError("--thing needs a photo and a vision-language model; for a render, add --perceiver photo")
        return scene
    from scenelogic.answering.photos.scenes import add_things
    from scenelogic.perception.grounding.blocks import add_blocks, may_show_blocks

    nouns = find_new_categories(things, scene.vocabulary.attribute("category").values)
    if nouns and can_detect_nouns(scene, options):
        return detect_nouns(scene, nouns, options)
    shapes = [noun for noun in nouns if singularize_noun(noun) in (*BLOCK_SHAPES, "block")]
    if shapes or (not options.annotations and may_show_blocks(grounding)):
        grounding = grounding.with_scene(add_blocks(grounding))
    nouns = tuple(noun for noun in nouns if noun not in shapes)
    return PerceivedScene.of(add_things(grounding, nouns) if nouns else grounding.scene, scene.look)


def open_grounding(scene: PerceivedScene, options: Options) -> Grounding | None:
    """Return the grounding service for `scene`, or None if it is not a photo or the labeller cannot score answers."""
    has_categories = any(attribute.name == "category" for attribute in scene.vocabulary.attributes)
    is_photo = scene.kind == "photo" and scene.size is not None and has_categories
    if not is_photo or scene.look is None or (models := factories.get_grounding_models(options)) is None:
        return None
    detect = cache(lambda noun: detect_nouns(scene, (noun,), options)) if can_detect_nouns(scene, options) else None
    return Grounding(scene, scene.look, models, detect)


def perceive_scene(image: SceneSource, options: Options) -> PerceivedScene:
    """Return what the tabletop parser or the photo detector alone finds in `image`."""
    prepared = prepare_input(image, options)
    result = perceive_batch([prepared], options)[0] if isinstance(prepared, PendingImage) else prepared
    if isinstance(result, CannotTellError):
        raise result
    return result


def prepare_input(image: SceneSource, options: Options) -> PerceivedScene | PendingImage:
    """Return the scene of `image` if it needs no inference, and otherwise the decoded image."""
    factories.check_device(options.device)
    if isinstance(image, Scene):
        return image if isinstance(image, PerceivedScene) else PerceivedScene.of(image)
    if isinstance(image, dict):
        return PerceivedScene.of(scene_from_json(image))
    path = Path(image) if isinstance(image, str | os.PathLike) else None
    if path and path.suffix.lower() == ".json":
        return PerceivedScene.of(read_scene(path))
    if options.annotations:
        if path is None:
            raise InputError("COCO annotations are looked up by file name, so give the image as a path")
        pixels = read_picture(path)
        annotations = factories.get_annotations(options.annotations)
        return PerceivedScene.of(annotations.find_scene(path, pixels.shape[1::-1]), pixels.view)
    if is_tabletop_only(options):
        return PendingImage(read_picture(image), may_be_tabletop=True)
    content = _read_content(path) if path and options.cache else None
    if content and (cached := _read_cache(options, content)):
        return PerceivedScene.of(cached, _LazyImage(content))
    pixels = read_picture(image)
    return PendingImage(pixels, options.perceiver == "auto" and has_floor(pixels), content)


def perceive_batch(images: Sequence[PendingImage], options: Options) -> list[PerceivedScene | CannotTellError]:
    """Run the tabletop parser on `images` as one batch, and then the photo detector on those that remain."""
    results: dict[int, Scene | CannotTellError] = {}
    if tabletops := {index: image.pixels for index, image in enumerate(images) if image.may_be_tabletop}:
        parsed = factories.get_tabletop_parser(options).perceive_batch([*tabletops.values()])
        results.update(zip(tabletops, parsed, strict=True))
    if not is_tabletop_only(options):
        photos = {index: image for index, image in enumerate(images) if not isinstance(results.get(index), Scene)}
        rejections = [error if isinstance(error := results.get(index), NotTabletopError) else None for index in photos]
        results.update(zip(photos, _perceive_photos([*photos.values()], rejections, options), strict=True))
    return [
        PerceivedScene.of(result, image.pixels.view) if isinstance(result := results[index], Scene) else result
        for index, image in enumerate(images)
    ]


def is_tabletop_only(options: Options) -> bool:
    """Return whether `options` sends every image to the tabletop parser."""
    return bool(options.weights) or options.perceiver == "tabletop"


def can_detect_nouns(scene: PerceivedScene, options: Options) -> bool:
    """Return whether `scene` is of a photo, and came from an open-vocabulary detector."""
    is_detected = scene.kind == "photo" and scene.look is not None and not options.annotations
    return is_detected and is_open_vocabulary(factories.get_detector_name(options))


def detect_nouns(scene: PerceivedScene, nouns: tuple[str, ...], options: Options) -> PerceivedScene:
    """Run the detector on the photo again, with `nouns` as further classes. It requires `can_detect_nouns`."""
    assert scene.look is not None
    pixels = scene.look()
    (detected,) = _perceive_photos([PendingImage(pixels, may_be_tabletop=False)], [None], options, nouns)
    return PerceivedScene.of(replace(detected, confidence=scene.confidence), pixels.view)


def add_taught_attributes(scene: PerceivedScene, options: Options) -> PerceivedScene:
    """Return `scene` with the taught attributes in its vocabulary. Their values are computed on demand."""
    concepts = factories.get_concepts(options)
    if concepts is None or scene.look is None:
        return scene
    taught = concepts.attributes
    objects = (
        replace(obj, attributes={name: label for name, label in obj.attributes.items() if name not in taught})
        for obj in scene.objects
    )
    return replace(scene, objects=tuple(objects), vocabulary=extend_vocabulary(scene.vocabulary, options))


def extend_vocabulary(vocabulary: Vocabulary, options: Options) -> Vocabulary:
    """Return `vocabulary` with the taught attributes first, replacing any of the same name."""
    concepts = factories.get_concepts(options)
    attributes = {attribute.name: attribute for attribute in vocabulary.attributes}
    taught = {}
    for name, values in concepts.attributes.items() if concepts else ():
        old = attributes.get(name) or Attribute(name, dict.fromkeys(values, ()))
        taught[name] = replace(old, values={value: old.values.get(value, ()) for value in values})
    return Vocabulary(tuple({**taught, **attributes, **taught}.values()), vocabulary.relations)


def has_floor(pixels: ImageArray) -> bool:
    """Return whether the image shows a floor like a tabletop's, in which case the tabletop parser decides."""
    from scenelogic.perception.tabletop.floor_regions import find_floor_regions

    return bool(find_floor_regions(pixels))


def _read_content(path: Path) -> bytes | None:
    with translate_os_errors("read", path):
        return path.read_bytes() if path.is_file() and path.stat().st_size <= _MAX_CONTENT_BYTES else None


def _make_key(options: Options, image: bytes | ImageArray, nouns: tuple[str, ...]) -> str:
    content = (image,) if isinstance(image, bytes) else (str(image.shape), image.tobytes())
    detector = get_detector_identity(factories.get_detector_name(options))
    return hash_content("scene 2", options.perceiver, detector, repr(nouns), *content)


def _read_cache(options: Options, image: bytes | ImageArray, nouns: tuple[str, ...] = ()) -> Scene | None:
    stored = factories.get_cache(options).get(_make_key(options, image, nouns)) if options.cache else None
    return None if stored is None else scene_from_json(stored, "the cache")


def _apply_rejection(scene: Scene, rejection: NotTabletopError | None) -> Scene:
    """Add the tabletop parser's reason to the source of a photo's scene, and lower its confidence to match."""
    if rejection is None:
        return scene
    confidence = round(scene.confidence * (1 - rejection.probability), 2)
    return replace(scene, source=f"{scene.source}; not tabletop, as {rejection}", confidence=confidence)


def _perceive_photos(
    photos: list[PendingImage], rejections: list[NotTabletopError | None], options: Options, nouns: tuple[str, ...] = ()
) -> list[Scene]:
    """Return each photo's scene from the cache, or else run the detector and cache its result."""
    contents = [photo.content or photo.pixels for photo in photos]
    scenes = {index: scene for index, content in enumerate(contents) if (scene := _read_cache(options, content, nouns))}
    if uncached := {index: photo.pixels for index, photo in enumerate(photos) if index not in scenes}:
        detected = factories.get_photo_perceiver(options).perceive_batch([*uncached.values()], nouns)
        for index, scene in zip(uncached, detected, strict=True):
            scenes[index] = _apply_rejection(scene, rejections[index])
            if options.cache:
                key = _make_key(options, contents[index], nouns)
                factories.get_cache(options).put(key, scene_to_json(scenes[index]))
    return [scenes[index] for index in range(len(photos))]
