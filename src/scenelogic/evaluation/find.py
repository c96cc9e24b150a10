"""`eval find`: the time to index photos, and to search a large directory that is already indexed."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scenelogic.api import Options, ask, factories, indexing, see, seeing
from scenelogic.api.finding import find, open_index
from scenelogic.backends.hub import load_pretrained
from scenelogic.evaluation.metrics import Metrics
from scenelogic.evaluation.samples import list_photos, write_tabletops
from scenelogic.evaluation.timing import measure_median_seconds, run_command, time_call
from scenelogic.formats.pictures import read_picture
from scenelogic.perception.grounding.models import DEFAULT_EMBEDDER, HashedImage
from scenelogic.progress import Progress
from scenelogic.retrieval.refresh import IndexEntry

_TABLETOP_QUERIES = ("two red cubes left of a sphere", "a metal thing behind a small thing")
_PHOTO_QUERIES = ("people skiing", "two people and no cars")
_PHOTO_COUNT = 20
_REPEAT_COUNT = 6


def measure_find(photos: Path | None, count: int, seed: int, progress: Progress) -> Metrics:
    """Index `count` empty files with the entries of a few real images, repeated, and time searches of them."""
    with tempfile.TemporaryDirectory() as name:
        directory, options = Path(name, "images"), Options(cache=Path(name, "cache"))
        for index in range(count):
            (child := directory / str(index // 1000)).mkdir(parents=True, exist_ok=True)
            (child / f"{index}.png").touch()
        if photos:
            return _measure_photos(list_photos(photos)[:_PHOTO_COUNT], directory, options, progress)
        return _measure_tabletops(write_tabletops(Path(name), seed), directory, options, count)


def _measure_tabletops(paths: list[Path], directory: Path, options: Options, count: int) -> Metrics:
    scenes = [see(path) for path in paths]
    open_index(directory, options, spread=partial(_repeat_entries, scenes, scenes))
    sections: dict[str, dict[str, float]] = {"index": {"files": count, "megabytes": _get_megabytes(options)}}
    for query in _TABLETOP_QUERIES:
        per_scene = measure_median_seconds([partial(ask, scene, f"is there {query}") for scene in scenes[:1] + scenes])
        sections[query] = {
            "matches": len(find(query, directory, options)),
            "command_seconds": measure_median_seconds([partial(_run_find, query, directory, options)] * _REPEAT_COUNT),
            "python_seconds": measure_median_seconds([partial(find, query, directory, options)] * 4),
            "asking_each_in_memory_seconds": per_scene * count,
        }
    return Metrics(sections)


def _measure_photos(paths: list[Path], directory: Path, options: Options, progress: Progress) -> Metrics:
    progress("timing the indexing")
    embed_image, embed_text = _load_plain_siglip()
    (sample := directory.with_name("sample")).mkdir()
    for number, path in enumerate(paths):
        shutil.copy(path, sample / f"{number}{path.suffix}")
    # This loads the models, on an image that is not timed, since the embedder retains its recent results.
    indexing.get_embedding_models(options).embed_image(HashedImage(np.zeros((8, 8, 3), np.uint8)), store=False)
    factories.get_tabletop_parser(options)
    plain_seconds = measure_median_seconds([partial(embed_image, path) for path in paths[:1] + paths[:8]])
    _, seconds = time_call(partial(open_index, sample, options))
    embeddings = list(indexing.index_files(Path(), options, map(str, paths)))
    progress("timing the searches")
    spread = partial(_repeat_entries, embeddings, [seeing.perceive_scene(path, Options()) for path in paths])
    index = open_index(directory, options, spread=spread)
    matrix = np.random.default_rng(0).standard_normal((len(index.photos.names), len(embed_text("a"))), np.float32)
    sections: dict[str, dict[str, float]] = {
        "index": {
            "files": len(matrix),
            "megabytes": _get_megabytes(options),
            "ms_per_photo": 1000 * seconds / len(paths),
            "plain_siglip_ms_per_photo": 1000 * plain_seconds,
        }
    }
    for query in _PHOTO_QUERIES:
        # The model ignores case and the caches do not, so each variant is encoded anew and has the same candidates.
        variants = [query[:length].upper() + query[length:] for length in range(2 * _REPEAT_COUNT + 1)]
        texts = [*dict.fromkeys(variants)]
        sections[query] = {
            "matches": len(index.search(query)),
            "plain_siglip_seconds": measure_median_seconds([lambda: matrix @ embed_text("a photo")] * _REPEAT_COUNT),
            "open_index_seconds": measure_median_seconds([partial(index.search, text) for text in texts[::2]]),
            "find_seconds": measure_median_seconds([partial(find, text, directory, options) for text in texts[1::2]]),
            "repeated_command_seconds": measure_median_seconds([partial(_run_find, query, directory, options)] * 3),
        }
    sections["index"]["new_text_command_seconds"] = time_call(partial(_run_find, "people skiing.", directory, options))[
        1
    ]
    return Metrics(sections)


def _repeat_entries(
    indexed: Sequence[IndexEntry], detected: Sequence[IndexEntry], function: Any, names: Iterable[Any]
) -> Iterator[Any]:
    """An executor that yields a stored entry for each name, without running `function`."""
    entries = detected if function.func is indexing.perceive_files else indexed
    return (entries[int(Path(name).stem) % len(entries)] for name in names)


def _run_find(query: str, directory: Path, options: Options) -> None:
    run_command(["find", query, directory, "--json"], SCENELOGIC_CACHE=str(options.cache))


def _get_megabytes(options: Options) -> float:
    return sum(path.stat().st_size for path in Path(str(options.cache), "folders").iterdir()) / 1e6


def _load_plain_siglip() -> tuple[Callable[[Path], Any], Callable[[str], Any]]:
    """Return functions that embed an image file and a text with transformers' own classes, in float32."""
    import torch
    from transformers import AutoModel, AutoProcessor

    model, processor = load_pretrained(AutoModel, DEFAULT_EMBEDDER), load_pretrained(AutoProcessor, DEFAULT_EMBEDDER)

    @torch.inference_mode()
    def embed_image(path: Path) -> Any:
        return model.get_image_features(**processor(images=read_picture(path), return_tensors="pt"))

    @torch.inference_mode()
    def embed_text(text: str) -> Any:
        tokens = processor(text=[text], padding="max_length", max_length=64, return_tensors="pt")
        return model.get_text_features(**tokens).pooler_output[0].numpy()

    return embed_image, embed_text
