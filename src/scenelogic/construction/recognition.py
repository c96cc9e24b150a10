"""Finds learned structures, whole or partial, among a scene's blocks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from scenelogic.construction.expressions import TooLargeError
from scenelogic.construction.geometry import estimate_scale, is_on_table, place_cells
from scenelogic.construction.library import Concept, Library, Sizes
from scenelogic.construction.scenes import Blocks
from scenelogic.formats.placements import Placement

# A block's maximum distance from its cell, as a fraction of its shortest side.
_POSITION_TOLERANCE = 0.45
_MAX_SIZES = (1, 60, 12, 6)


type Layout = tuple[Sizes, list[Placement]]


class Structure(NamedTuple):
    sizes: Sizes
    ids: frozenset[int]


class BuildSite(NamedTuple):
    """A structure's position. `score` sums the weights of the blocks that already occupy its cells."""

    score: float
    sizes: Sizes
    offset: tuple[float, float]


def list_layouts(library: Library, concept: Concept, scale: float, max_blocks: int) -> Iterator[Layout]:
    """Yield `concept` at each size that takes from 1 to `max_blocks` blocks, smallest first."""
    arity = len(concept.labels)
    for sizes in sorted(product(range(1, _MAX_SIZES[arity] + 1), repeat=arity), key=sum):
        with suppress(TooLargeError):
            if cells := library.list_unique_cells(concept.name, sizes, max_blocks):
                yield sizes, place_cells(cells, concept, scale)


def find_structures(library: Library, concept: Concept, blocks: Blocks) -> list[Structure]:
    """Return each maximal instance of two or more blocks, among the blocks of one colour and among all."""
    scale = estimate_scale([block.extent for block in blocks.values()], concept)
    shapes = [layout for layout in list_layouts(library, concept, scale, len(blocks)) if len(layout[1]) > 1]
    found: dict[frozenset[int], Sizes] = {}
    colors = [{color} for color in dict.fromkeys(block.color for block in blocks.values())]
    for palette in (*colors, set[str]().union(*colors)) if blocks else ():
        chosen = {key: block for key, block in blocks.items() if block.color in palette}
        instances = dict(_find_instances(shapes, chosen))
        found |= {ids: sizes for ids, sizes in instances.items() if not any(ids < other for other in instances)}
    # A single-colour part of a multicoloured pile is not a structure of its own.
    return [
        Structure(sizes, ids)
        for ids, sizes in found.items()
        if not any(ids < other and not all(is_on_table(blocks[key]) for key in other) for other in found)
    ]


def _find_instances(shapes: Sequence[Layout], blocks: Blocks) -> Iterator[tuple[frozenset[int], Sizes]]:
    ids, tree = np.array(list(blocks)), KDTree([block.position for block in blocks.values()])
    starts = np.array([block.position[:2] for block in blocks.values() if is_on_table(block)]).reshape(-1, 2)
    for sizes, shape in shapes if len(starts) else ():
        points = np.array([block.position for block in shape])
        offsets = np.pad(starts - next(filter(is_on_table, shape)).position[:2], ((0, 0), (0, 1)))
        distances, nearest = tree.query(points + offsets[:, None], p=np.inf)
        for row in nearest[(distances < _POSITION_TOLERANCE * min(shape[0].extent)).all(axis=1)]:
            yield frozenset(ids[row].tolist()), sizes


def find_best_site(sizes: Sizes, shape: Sequence[Placement], blocks: Blocks, weights: Mapping[int, float]) -> BuildSite:
    """Each pair of a block and a cell at its height votes for the offset that would align them."""
    tolerance = _POSITION_TOLERANCE * min(shape[0].extent)
    offsets = np.array([blocks[key].position for key in weights])[:, None] - [block.position for block in shape]
    voters, _ = level = np.nonzero(np.abs(offsets[..., 2]) < tolerance)
    votes, vote_weights = offsets[level][:, :2], np.array(list(weights.values()))[voters]
    if not len(votes):
        return BuildSite(0, sizes, (0.0, 0.0))
    groups = KDTree(votes).query_ball_point(votes, tolerance, p=np.inf)
    best = max(groups, key=lambda group: vote_weights[group].sum())
    x, y = np.median(votes[best], axis=0).tolist()
    return BuildSite(float(vote_weights[best].sum()), sizes, (x, y))


def find_partial_structure(
    shapes: Iterator[Layout], blocks: Blocks, weights: Mapping[int, float], max_stale_iterations: int
) -> BuildSite:
    """Return the smallest of `shapes` with the best score, stopping after `max_stale_iterations` with no gain."""
    best, stale = BuildSite(0, (), (0.0, 0.0)), 0
    for sizes, shape in shapes:
        site = find_best_site(sizes, shape, blocks, weights)
        best, stale = (site, 0) if site.score > best.score else (best, stale + 1)
        if stale > max_stale_iterations:
            break
    return best
