"""Computes the entries of an index: scenes, and the embeddings of photos. These functions run on an executor."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scenelogic.answering.labelling import SceneLabeller
from scenelogic.api import factories, seeing
from scenelogic.api.executor import UnexpectedError, wrap_unexpected_errors
from scenelogic.api.options import Options
from scenelogic.api.perceived_scene import PerceivedScene
from scenelogic.api.prefetch import prefetch_scenes
from scenelogic.backends.views import shrink_image
from scenelogic.errors import CannotTellError, InputError, SceneLogicError
from scenelogic.formats.directories import is_non_scene_json
from scenelogic.formats.pictures import ImageArray, read_picture, read_reduced_picture
from scenelogic.perception.grounding.models import GroundingModels, HashedImage
from scenelogic.retrieval.embeddings import Floats
from scenelogic.retrieval.refresh import IndexEntry, TransientFailure, is_scene_file
from scenelogic.scene import Scene

# Images that may be tabletops are buffered for the parser, up to either limit.
_MAX_BUFFERED_FILES, _MAX_BUFFERED_BYTES = 32, 128 * 2**20
# SigLIP's input is smaller than this, and a tabletop's floor is still recognised.
REDUCED_SIDE = 640
# The embedder hashes its inputs and retains the last few, so they are scaled down to this first.
_MAX_SIDE = 1024


class _PossibleTabletop(NamedTuple):
    name: str
    pixels: ImageArray


def embeds_photos(options: Options) -> bool:
    """Return whether photos are searched by embedding. Annotated scenes are exact, so they need none."""
    return not (options.annotations or seeing.is_tabletop_only(options))


def get_embedding_models(options: Options) -> GroundingModels:
    """Return the grounding service's models. A search never calls their vision-language model, so it is not loaded."""
    models = factories.get_grounding_models(replace(options, labeller="local"))
    assert models is not None
    return models


def index_files(root: Path, options: Options, names: Iterable[str]) -> Iterator[IndexEntry]:
    """Yield the embedding of each photo, the scene of each tabletop image or scene file, or an error message."""
    buffer: list[IndexEntry | _PossibleTabletop] = []
    for name in names:
        buffer.append(_catch_file_errors(name, partial(_route_file, root, options, name)))
        size = sum(item.pixels.nbytes for item in buffer if isinstance(item, _PossibleTabletop))
        if not size or size >= _MAX_BUFFERED_BYTES or len(buffer) == _MAX_BUFFERED_FILES:
            yield from _parse_tabletops(buffer, options)
            buffer = []
    yield from _parse_tabletops(buffer, options)


def embed_files(root: Path, options: Options, names: Iterable[str]) -> Iterator[IndexEntry]:
    """Yield the embedding of each of the photos `names`, or an error message."""

    def embed_file(name: str) -> Floats:
        return _embed_photo(read_reduced_picture(root / name, REDUCED_SIDE), options)

    return (_catch_file_errors(name, partial(embed_file, name)) for name in names)


def perceive_files(root: Path, options: Options, names: Iterable[str]) -> Iterator[IndexEntry]:
    """Yield each file's scene, its error message, or an empty string if it is unrelated JSON."""
    results = prefetch_scenes(names, lambda name: None if is_non_scene_json(root / name) else root / name, options)
    for name, result in results:
        if isinstance(result, SceneLogicError):
            yield _describe_file_error(name, result)
        else:
            yield _catch_file_errors(name, partial(label_taught_attributes, result, options)) if result else ""


def label_taught_attributes(scene: PerceivedScene, options: Options) -> Scene:
    """Return `scene` without its image, and with the taught attributes of every plausible object."""
    concepts = factories.get_concepts(options)
    labelling = SceneLabeller(
        seeing.add_taught_attributes(scene, options), scene.look, factories.get_labellers(options)
    )
    for attribute in concepts.attributes if concepts and scene.look else ():
        for object_id in (obj.id for obj in scene.objects if obj.plausible):
            labelling.label(attribute, (object_id,))
    return PerceivedScene.of(labelling.scene)


def _route_file(root: Path, options: Options, name: str) -> IndexEntry | _PossibleTabletop:
    path = root / name
    if is_scene_file(name):
        return "" if is_non_scene_json(path) else label_taught_attributes(seeing.perceive_scene(path, options), options)
    pixels = read_reduced_picture(path, REDUCED_SIDE)
    if options.perceiver == "auto" and seeing.has_floor(pixels):
        # The parser gets the same pixels as in `see`.
        return _PossibleTabletop(name, pixels if min(pixels.shape[:2]) < REDUCED_SIDE else read_picture(path))
    return _embed_photo(pixels, options)


def _parse_tabletops(items: list[IndexEntry | _PossibleTabletop], options: Options) -> Iterator[IndexEntry]:
    """Yield `items`, with each possible tabletop replaced by its scene or, if it is a photo, by its embedding."""
    images = [item for item in items if isinstance(item, _PossibleTabletop)]
    parsed: dict[str, Scene | CannotTellError] = {}
    # If the batch fails, each image is retried alone, to attribute the error to it.
    with suppress(SceneLogicError), wrap_unexpected_errors():
        if images:
            results = factories.get_tabletop_parser(options).perceive_batch([image.pixels for image in images])
            parsed = dict(zip((image.name for image in images), results, strict=True))

    def make_entry(image: _PossibleTabletop) -> IndexEntry:
        scene = parsed.get(image.name) or factories.get_tabletop_parser(options).perceive_batch([image.pixels])[0]
        if isinstance(scene, Scene):
            return label_taught_attributes(PerceivedScene.of(scene, image.pixels.view), options)
        return _embed_photo(image.pixels, options)

    for item in items:
        yield _catch_file_errors(item.name, partial(make_entry, item)) if isinstance(item, _PossibleTabletop) else item


def _embed_photo(pixels: ImageArray, options: Options) -> Floats:
    return get_embedding_models(options).embed_image(HashedImage(shrink_image(pixels, _MAX_SIDE)), store=False)


def _catch_file_errors[T](name: str, compute: Callable[[], T]) -> T | str:
    try:
        with wrap_unexpected_errors():
            return compute()
    except SceneLogicError as error:
        return _describe_file_error(name, error)


def _describe_file_error(name: str, error: SceneLogicError) -> str:
    """Return the message to store for the file `name`. A model error is not the file's, so it is raised."""
    if not isinstance(error, InputError | CannotTellError | UnexpectedError):
        raise error
    reason = str(error) if name in str(error) else f"{name}: {error}"
    # Only operating system errors have an errno. Pillow's errors, which concern the content, have none.
    is_transient = isinstance(error, UnexpectedError) or getattr(error.__context__, "errno", None)
    return TransientFailure(reason) if is_transient else reason
