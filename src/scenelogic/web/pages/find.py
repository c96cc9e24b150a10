"""The Find page: searches uploaded images, or the server's directory."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import scenelogic
from scenelogic.errors import InputError
from scenelogic.formats.pictures import encode_image, write_picture
from scenelogic.retrieval.result import SearchResult
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import Action, DirectoryField, Example, ImageField, NumberField, Page, Section, TextField
from scenelogic.web.pages.common import make_pager
from scenelogic.web.pages.model_files import CONCEPTS_FIELD, WEIGHTS_FIELD, override_options
from scenelogic.web.views import Block, Figure, Gallery, Listing, View

_PAGE_SIZE = 24
_THUMBNAIL_SIDE = 480
_EXAMPLE_IMAGE_COUNT = 24


def find_images(
    context: JobContext,
    images: Path | None = None,
    description: str | None = None,
    like: Path | None = None,
    candidates: int = 200,
    concepts: Path | None = None,
    weights: Path | None = None,
    argument: str = "0",
) -> View:
    """Show the matches from the index `argument`. The directory's index makes the search for a later page fast."""
    directory, options = (images, context.options) if images else get_server_directory(context)
    if directory is None:
        raise InputError("“Images” is empty: upload some, or click an example")
    if (description is None) == (like is None):
        raise InputError("fill in either “Description” or “Similar to”")
    # The persistent cache must not hold an index for each visitor's weights.
    options = override_options(context, None if weights else options, concepts=concepts, weights=weights)
    result = scenelogic.find(
        description, directory, options, like=like, candidates=candidates, progress=context.report_progress
    )
    blocks: list[Block] = []
    if result.matches:
        stem = make_stem(description or f"like {like and like.stem}")
        context.add_download("Matches", f"{stem}-matches.jsonl", result.to_json_lines() + "\n")
        context.add_deferred_download(
            "Contact sheet", f"{stem}.png", lambda: encode_image(result.contact_sheet(), "PNG")
        )
        context.add_deferred_download("Report", f"{stem}-report.html", result.to_html)
        blocks += _show_page(context, result, directory, argument)
    blocks += [Listing("Program", result.program)] if result.program else []
    return View(result.headline, "pass" if result.matches else "fail", result.notes, blocks)


def get_server_directory(context: JobContext) -> tuple[Path | None, scenelogic.Options]:
    """Return the server's directory of images, and the options with the persistent cache that holds its index."""
    directory = context.search_directory
    return directory, replace(context.options, cache=context.search_cache) if directory else context.options


def _show_page(context: JobContext, result: SearchResult, directory: Path, argument: str) -> list[Block]:
    indices, pager = make_pager(find_images.__name__, argument, len(result), _PAGE_SIZE)
    figures = [
        Figure(
            None if pixels is None else context.publish_image(pixels, max_side=_THUMBNAIL_SIDE),
            f"{Path(os.path.relpath(image, directory)).as_posix()}\nconfidence {confidence:.2f}",
            context.publish_file(Path(image)),
        )
        for (image, confidence), pixels in replace(result, matches=result.matches[indices]).drawn()
    ]
    return [pager, Gallery(figures, has_thumbnails=True)]


def render_examples(context: JobContext) -> Path:
    """Return a new directory of tabletop images."""
    from scenelogic.rendering.tabletop import render
    from scenelogic.worlds.tabletop import sample_scene

    (directory := context.get_path("tabletops")).mkdir()
    rng = np.random.default_rng(0)
    for number in range(1, _EXAMPLE_IMAGE_COUNT + 1):
        context.report_progress(f"Rendering example {number} of {_EXAMPLE_IMAGE_COUNT}")
        write_picture(render(sample_scene(rng)).picture, directory / f"{number}.png")
    return directory


def _create_example(description: str, context: JobContext) -> dict[str, Any]:
    return {"images": render_examples(context), "description": description, "like": None}


PAGE = Page(
    "find",
    "Find",
    "Find the images that match a description. The first search indexes every image, and later ones are fast. "
    "Click a match to open the original.",
    [
        Section(
            "Search",
            [
                DirectoryField("images", "Images", help="If empty, the server's own directory, if it was given one."),
                TextField("description", "Description", placeholder="two dogs on a beach"),
                ImageField(
                    "like", "Similar to", help="A photo, in place of a description.", flag="--like", is_advanced=True
                ),
                NumberField(
                    "candidates",
                    "Photos to verify",
                    minimum=1,
                    placeholder="200",
                    flag="--candidates",
                    is_advanced=True,
                ),
                CONCEPTS_FIELD,
                WEIGHTS_FIELD,
            ],
            [Action(find_images, "Find")],
        )
    ],
    [
        Example(description, partial(_create_example, description), ["find_images"])
        for description in ("a metal sphere left of a cube", "at least three cubes and no red things")
    ],
    {r"; for renders, add --perceiver photo": ""},
)
