"""`find`: searches a directory for the images that match a description, or that resemble an image."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from scenelogic.api import factories, index_paths, indexing, seeing
from scenelogic.api.arguments import check_arguments, check_type
from scenelogic.api.asking import parse_query
from scenelogic.api.executor import Executor, run_in_process, track_progress
from scenelogic.api.options import Options
from scenelogic.backends.hub import get_model_identity
from scenelogic.backends.views import shrink_image
from scenelogic.errors import InputError
from scenelogic.formats.directories import make_no_images_error
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import ImageArray, ImageSource, read_picture, read_reduced_picture
from scenelogic.perception.grounding import Grounding
from scenelogic.perception.grounding.models import DEFAULT_EMBEDDER, HashedImage
from scenelogic.progress import Progress, ignore_progress
from scenelogic.retrieval.description import remove_preamble
from scenelogic.retrieval.embeddings import Floats
from scenelogic.retrieval.index import Index
from scenelogic.retrieval.photo_query import plan_photo_query
from scenelogic.retrieval.photo_search import DEFAULT_CANDIDATE_COUNT, MIN_PROBABILITY, PhotoSearch
from scenelogic.retrieval.refresh import DirectoryStores, IndexEntry, has_categories, is_scene_file
from scenelogic.retrieval.result import SearchResult
from scenelogic.retrieval.search import SearchQuery, SkippedFiles, format_file_count, search_index
from scenelogic.scene import Scene, Vocabulary, tabletop
from scenelogic.scene.photo import COCO_LABELS, build_photo_vocabulary
from scenelogic.storage.cache import hash_content

type _EntryFunction = Callable[[Path, Options, Iterable[str]], Iterator[IndexEntry]]

_SAMPLE_SIZE = 32
# Part of every cache key: increment it whenever a photo would be verified differently.
_VERIFICATION_VERSION = 2


@check_arguments
def find(
    description: str | None,
    directory: StrPath,
    options: Options | None = None,
    *,
    like: ImageSource | None = None,
    candidates: int = DEFAULT_CANDIDATE_COUNT,
    spread: Executor = run_in_process,
    progress: Progress = ignore_progress,
) -> SearchResult:
    """Search a directory tree for the images and scene files that match a description, or resemble an image.

    Embeddings and scenes are stored in an index, so later searches read only new and modified files.

    Args:
        description: Any text, a yes-or-no question or a Boolean program; or None with `like`.
        directory: The root of the tree.
        options: The models and the cache to use. With a `labeller`, `check` judges the best photos.
        like: An image, to search for similar photos.
        candidates: How many of the most similar photos may be detected and verified.
        spread: The executor that indexes the files, such as one from `scenelogic.batch.cluster.on_ray`.
        progress: Receives progress messages.

    Returns:
        The matches in descending order of probability, with notes on what could not be searched or verified.

    Raises:
        InputError: An argument is invalid, or `directory` holds no readable image or scene file.
        ModelError: A model cannot be loaded or run.
    """
    options = options or Options()
    # The arguments are validated first, since indexing can take hours.
    if (description is None) == (like is None):
        raise InputError("give either a description or an image to search for")
    _check_candidate_count(candidates)
    if like is not None:
        pixels = _read_example(like, options)
        result = open_index(directory, options, spread=spread, progress=progress).search_similar(pixels)
        return replace(result, description=f"like {like}") if isinstance(like, str | os.PathLike) else result
    assert description is not None
    index = DirectoryIndex(Path(directory), options, spread, progress, _build_query(description, options))
    return index.search(description, candidates=candidates)


@check_arguments
def open_index(
    directory: StrPath,
    options: Options | None = None,
    *,
    spread: Executor = run_in_process,
    progress: Progress = ignore_progress,
) -> DirectoryIndex:
    """Update the index of a directory tree, and return it for many searches, which then do not list the tree again.

    Args:
        directory: The root of the tree.
        options: The models and the cache to use.
        spread: The executor that indexes the files.
        progress: Receives progress messages.

    Returns:
        The index of the files as they are now.

    Raises:
        InputError: `directory` holds no readable image or scene file.
        ModelError: A model cannot be loaded or run.
    """
    return DirectoryIndex(Path(directory), options or Options(), spread, progress, None)


class DirectoryIndex:
    """The result of `open_index`."""

    def __init__(
        self, directory: Path, options: Options, spread: Executor, progress: Progress, query: SearchQuery | None
    ) -> None:
        """Index the new files, except images that `query`, the only one to be searched, cannot apply to."""
        self._root, self._options, self._spread, self._progress = directory.absolute(), options, spread, progress
        self._prefix = "" if directory == Path() else os.path.join(directory, "")  # noqa: PTH118 (keeps the slash)
        self._stem = index_paths.get_index_stem(directory, options)
        self._embedding_stem = index_paths.get_embedding_stem(directory, options)
        self._skipped: list[SkippedFiles] = []
        embeds_photos = indexing.embeds_photos(options)
        if options.cache:
            index_paths.migrate_index(directory, options, self._stem)
        self._stores = DirectoryStores(
            directory,
            self._stem if options.cache else None,
            self._embedding_stem if options.cache and embeds_photos else None,
        )
        names = self._stores.list_new_files()
        if embeds_photos:
            self._add_entries(indexing.index_files, names, "looking at {} new or changed", query)
            self._add_entries(indexing.embed_files, self._stores.list_unembedded_photos(), "embedding {} indexed")
        else:
            names = self._skip_unsearchable(names, query) if query else names
            self._add_entries(indexing.perceive_files, names, "looking at {} new or changed", query)
        self.photos = PhotoSearch(self._stores.embeddings, self)
        if not (self._stores.scenes.partitions or self.photos.names or self._skipped):
            if errors := self._stores.scenes.faults:
                raise InputError(f"no file in {directory} could be read: {errors[0]}")
            raise make_no_images_error(directory)

    def search(self, description: str, *, candidates: int = DEFAULT_CANDIDATE_COUNT) -> SearchResult:
        """Return the files that match `description`. See `find` for the arguments."""
        _check_candidate_count(candidates)
        query, photos, skipped = _build_query(description, self._options), self.photos, self._skipped
        if not photos.names:
            return replace(search_index(self._stores.scenes, query, self._prefix, skipped), look=self._load_match)
        concepts, vocabulary = factories.get_concepts(self._options), self._get_photo_vocabulary()
        plan = plan_photo_query(query, vocabulary, set(concepts.attributes) if concepts else set())
        if plan is None:
            skipped = [SkippedFiles(photos.names, query.parse_text(vocabulary))]
            result = search_index(self._stores.select_exact_scenes(), query, self._prefix, skipped)
            return replace(result, look=self._load_match)
        probabilities, unverified_count = photos.score_query(plan, candidates)
        if self._options.labeller not in (None, "none") and query.program is None:
            rows = np.flatnonzero(probabilities >= MIN_PROBABILITY / 2)
            selected, names = photos.select_best(rows, probabilities[rows], candidates)
            probabilities, unverified_count = np.zeros_like(probabilities), unverified_count + len(rows) - len(names)
            probabilities[rows[selected]] = np.nan_to_num(self._check_photos(names, remove_preamble(description)))
            plan = replace(plan, unchecked=())
        notes = plan.notes
        if unverified_count:
            notes += (f"{format_file_count(unverified_count)} that may match went unverified: raise --candidates",)
        matches = photos.list_matches(probabilities, self._prefix)
        programs = {vocabulary: plan.program} if plan.program else {}
        result = SearchResult(description, "ok", None, matches, len(photos.names), programs, notes)
        result = search_index(self._stores.select_exact_scenes(), query, self._prefix, skipped, result)
        return replace(result, unchecked=plan.unchecked, look=partial(self._load_match, has_program=bool(programs)))

    def search_similar(self, image: ImageSource) -> SearchResult:
        """Return the photos that resemble `image`: a path, a PIL image or an RGB array."""
        if not self.photos.names:
            raise InputError("--like compares photos, and the directory has none; for renders, add --perceiver photo")
        models = indexing.get_embedding_models(self._options)
        probabilities = self.photos.score_similar(models.embed_image(HashedImage(_read_example(image, self._options))))
        matches, scenes = self.photos.list_matches(probabilities, self._prefix), self._stores.select_exact_scenes()
        count, other_count = len(self.photos.names), len(scenes) - len(scenes.failures)
        notes = [f"{format_file_count(other_count)} not searched: --like compares only photos"] * bool(other_count)
        notes += [f"{format_file_count(len(scenes.faults))} could not be read: {text}" for text in scenes.faults[:1]]
        result = SearchResult("like an image", "ok", None, matches, count, notes=tuple(notes), look=self._load_match)
        reason = f"nothing matches among {format_file_count(count)}"
        return result if matches else replace(result, status="no_match", reason=reason)

    def embed_text(self, text: str) -> Floats:
        """Return the embedding of `text`."""
        return indexing.get_embedding_models(self._options).embed_text(text)

    def detect_photos(self, names: list[str]) -> Index:
        """Detect those of `names` that have no scene, and return the index of all scenes."""
        names = sorted(filter(self._stores.lacks_scene, names))
        self._add_entries(indexing.perceive_files, names, "detecting objects in {} candidate")
        return self._stores.scenes

    def ground_photos(self, names: list[str], key: str, evaluate: Callable[[Grounding], float]) -> list[float]:
        """Return `evaluate` for each of `names`, or NaN if it is unreadable. `key` identifies `evaluate`."""
        options = replace(self._options, labeller="local")

        def ground_photo(path: Path) -> float:
            grounding = seeing.open_grounding(seeing.perceive_scene(path, options), options)
            return evaluate(grounding) if grounding else math.nan

        return self._map_cached(names, key, ground_photo)

    def _check_photos(self, names: list[str], prompt: str) -> list[float]:
        from scenelogic.api.checking import check

        key = repr(["check", prompt, [labeller.identity for labeller in factories.get_labellers(self._options)]])
        return self._map_cached(names, key, lambda path: check(path, prompt, self._options).probability)

    def _map_cached(self, names: list[str], key: str, compute: Callable[[Path], float]) -> list[float]:
        """Cache `compute` by each file's stamp, so that a repeated search decodes no image."""
        cache = factories.get_cache(self._options) if self._options.cache else None
        embedder = get_model_identity(str(self._options.embedder or DEFAULT_EMBEDDER))
        prefix = repr([_VERIFICATION_VERSION, self._stem.name, embedder, key])
        keys = {name: hash_content(prefix, name, str(self._stores.stamps[name])) for name in names}
        values = {name: value for name in names if cache and (value := cache.get(keys[name])) is not None}
        if missing := [name for name in names if name not in values]:
            self._progress(f"verifying {format_file_count(len(missing))}")
        for name in track_progress(missing, self._progress, len(missing)):
            try:
                values[name] = compute(self._root / name)
            except InputError:  # deleted or damaged since it was indexed
                values[name] = math.nan
            if cache and not math.isnan(values[name]):
                cache.put(keys[name], values[name])
        return [values[name] for name in names]

    def _add_entries(
        self, compute: _EntryFunction, names: list[str], message: str, query: SearchQuery | None = None
    ) -> None:
        if not names:
            return
        # Errors in the options must be raised here, since errors in the files are stored in the index.
        factories.check_options(self._options)
        index_paths.delete_outdated_indexes(self._stem, self._embedding_stem)
        self._progress(f"{message.format(f'{len(names):,}')} file{'s' * (len(names) > 1)}")
        entries = self._spread(partial(compute, self._root, self._options), names)
        if query and len(names) > _SAMPLE_SIZE:
            entries = _warn_if_unsearchable(entries, query, self._progress)
        self._stores.add_entries(zip(names, track_progress(entries, self._progress, len(names)), strict=True))

    def _skip_unsearchable(self, names: list[str], query: SearchQuery) -> list[str]:
        """Return `names` without the images, if `query` does not parse in the vocabulary that they would have."""
        images, options = [name for name in names if not is_scene_file(name)], self._options
        if not images:
            return names
        if options.annotations:
            vocabulary = factories.get_annotations(options.annotations).vocabulary
        else:
            vocabulary = factories.get_tabletop_parser(options).vocabulary if options.weights else tabletop.VOCABULARY
        if failure := query.refusal([seeing.extend_vocabulary(vocabulary, options)]):
            self._skipped.append(SkippedFiles(images, failure))
            return list(filter(is_scene_file, names))
        return names

    def _get_photo_vocabulary(self) -> Vocabulary:
        """Return the detector's vocabulary. It is loaded only if it is not the default and has not yet been run."""
        if not self._options.detector:
            return seeing.extend_vocabulary(build_photo_vocabulary(COCO_LABELS), self._options)
        for partition in self._stores.scenes.partitions:
            if has_categories(partition.columns.vocabulary) and not all(map(is_scene_file, partition.names)):
                return partition.columns.vocabulary
        return seeing.extend_vocabulary(factories.get_photo_perceiver(self._options).vocabulary, self._options)

    def _load_match(self, image: str, *, has_program: bool = False) -> tuple[Scene | None, ImageArray | None]:
        """Return the scene and the pixels of a match. A photo is not detected only to be drawn."""
        name = image.removeprefix(self._prefix)
        if self._stores.has_embedding(name) and (not has_program or self._stores.lacks_scene(name)):
            pixels = read_reduced_picture(self._root / name, indexing.REDUCED_SIDE)
            return None, shrink_image(pixels, indexing.REDUCED_SIDE)
        scene = seeing.perceive_scene(self._root / name, self._options)
        return indexing.label_taught_attributes(scene, self._options), scene.picture


def _build_query(description: str, options: Options) -> SearchQuery:
    return SearchQuery(description, parse_query(description, None)[1], factories.get_parser(options))


def _check_candidate_count(candidates: int) -> None:
    check_type("candidates", candidates, int)
    if candidates < 1:
        raise InputError(f"`candidates` must be at least 1, not {candidates}")


def _read_example(image: ImageSource, options: Options) -> ImageArray:
    if not indexing.embeds_photos(options):
        raise InputError("--like compares embeddings, so it does not go with --annotations or the tabletop perceiver")
    if isinstance(image, str | os.PathLike):
        return read_reduced_picture(Path(image), indexing.REDUCED_SIDE)
    return read_picture(image)


def _warn_if_unsearchable(
    entries: Iterator[IndexEntry], query: SearchQuery, progress: Progress
) -> Iterator[IndexEntry]:
    """Yield `entries`, and warn early if `query` applies to none of the first ones, which predict the rest."""
    sample = list(islice(entries, _SAMPLE_SIZE))
    vocabularies = dict.fromkeys(entry.vocabulary for entry in sample if isinstance(entry, Scene))
    if not any(isinstance(entry, np.ndarray) for entry in sample) and (failure := query.refusal(vocabularies)):
        progress(
            f"Note: none of the first {_SAMPLE_SIZE} can be searched ({failure.failure_reason}); going on with the rest"
        )
    yield from chain(sample, entries)
