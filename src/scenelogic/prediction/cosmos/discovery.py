"""Finds a world's SpriteModel in its frames: the background, the cells, the shapes, and how each looks at each cell.

Objects that stand alone give a first guess. The sprites are then refitted to whole frames, overlaps and all.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Episode, Frames
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.cosmos.blobs import Blob, StillBackground
from scenelogic.prediction.cosmos.lattice import Lattice, find_lattice
from scenelogic.prediction.cosmos.sprite_model import Floats, FrameLayout, SpriteModel

MAX_SHAPES = 24
MAX_SPRITE_VALUES = 2**26

_SAMPLE_BYTES = 2**27
_SAMPLE_STEPS = 10
_MIN_MOVES, _AMPLE_MOVES = 12, 50
_ROUNDS = 3
# How firmly a sprite's channels keep to their first guess, in sightings.
_FIRMNESS = np.array([0.02, 0.02, 0.5, 0.5, 0.5])

type Runs = list[tuple[Frames, Frames]]
type Moves = list[tuple[Blob, Blob]]


class Sighting(NamedTuple):
    shape: int
    cell_index: int
    color: Floats
    layers: Floats


def discover_sprites(episodes: Sequence[Episode]) -> SpriteModel:
    runs = _sample_runs(episodes)
    firsts = [before[0] for before, _ in runs]
    stride = sum(len(after) for _, after in runs) // 120 + 1
    segmenter = StillBackground(firsts + [frame for _, after in runs for frame in after[::-stride]])
    singles, moves = _observe_runs(segmenter, runs)
    if len(moves) < min(_AMPLE_MOVES, sum(len(before) for before, _ in runs) / 20):
        # In a crowd, objects seldom stand alone.
        segmenter.split_by_hue(firsts)
        crowded = _observe_runs(segmenter, runs, crowded=True)
        singles, moves = max((singles, moves), crowded, key=lambda seen: len(seen[1]))
    if len(moves) < _MIN_MOVES:
        raise CannotTellError(
            f"objects were seen to move over a still background only {len(moves)} times; "
            f"learning needs {_MIN_MOVES} or more"
        )
    shifts = np.array([second.center - first.center for first, second in moves])
    lattice = find_lattice(_get_centers(singles), _get_centers([first for first, _ in moves]), shifts)
    model = _initialize_sprites(segmenter.image, lattice, singles, moves)
    return _refine_sprites(model, [frame for before, after in runs for frame in (before[0], *after[2::3])])


def _observe_runs(segmenter: StillBackground, runs: Runs, *, crowded: bool = False) -> tuple[list[Blob], Moves]:
    """The blobs that are one whole object each, and their moves."""
    watched = [segmenter.observe_moves(*run) for run in runs]
    moves = [move for _, found in watched for move in found]
    if not moves:
        return [], []
    # Most of what moves whole is one object, so anything much larger is several. In a crowd, smaller is partly hidden.
    areas = [blob.area for blob, _ in moves]
    largest = 1.12 * np.quantile([blob.mask.shape for blob, _ in moves], 0.85, axis=0)
    smallest = 0.82 * np.quantile(areas, 0.9) if crowded else 0.3 * min(areas)

    def is_single(blob: Blob) -> bool:
        return bool((blob.mask.shape <= largest).all() and blob.area >= smallest)

    singles = [blob for found, _ in watched for blob in found if is_single(blob)]
    return singles, [move for move in moves if all(map(is_single, move))]


def _sample_runs(episodes: Sequence[Episode]) -> Runs:
    """The first steps of episodes from all over the file."""
    steps = min(len(episodes[0].action), _SAMPLE_STEPS)
    count = np.clip(_SAMPLE_BYTES // (2 * steps * episodes[0].obs[0].size), 8, 2400 // steps)
    max_steps = max(_SAMPLE_STEPS, count * steps // len(episodes))
    runs = []
    for number in np.unique(np.linspace(0, len(episodes) - 1, count).astype(int)).tolist():
        episode = episodes[number]
        assert episode.next_obs is not None
        runs.append((episode.obs[:max_steps].copy(), episode.next_obs[:max_steps].copy()))
    return runs


def _get_centers(blobs: Sequence[Blob]) -> NDArray[np.float64]:
    return np.array([blob.corner + np.divide(blob.mask.shape, 2) for blob in blobs])


def _initialize_sprites(background: ImageArray, lattice: Lattice, singles: list[Blob], moves: Moves) -> SpriteModel:
    blobs = list(dict.fromkeys([*singles, *(blob for move in moves for blob in move)]))
    indices = lattice.find_nearest(_get_centers(blobs))
    anchors = np.rint(lattice.points).astype(np.int64)
    tops = np.array([blob.corner for blob in blobs]) - anchors[indices]
    # A margin, for soft edges too faint to have been segmented.
    low = np.quantile(tops, 0.01, axis=0, method="lower") - 1
    high = np.quantile(tops + [blob.mask.shape for blob in blobs], 0.99, axis=0, method="higher") + 1
    masks = {}
    for blob, (top, left) in zip(blobs, tops - low, strict=True):
        if min(top, left) >= 0 and (np.add((top, left), blob.mask.shape) <= high - low).all():
            masks[blob] = np.zeros(high - low, bool)
            masks[blob][top : top + blob.mask.shape[0], left : left + blob.mask.shape[1]] = blob.mask
    kinds = _group_by_shape(masks, moves)
    if not 0 < len(kinds) <= MAX_SHAPES or len(kinds) * len(anchors) * np.prod(high - low) * 5 > MAX_SPRITE_VALUES:
        raise CannotTellError(f"the objects do not come in a few fixed shapes (the limit is {MAX_SHAPES})")

    sprites = np.zeros((len(kinds), len(anchors), *(high - low), 5), np.float32)
    order = np.argsort(lattice.points[:, 0].round(), kind="stable")
    model = SpriteModel(lattice.shape, (background / 255).astype(np.float32), anchors + low, order, sprites, 0.0)
    index_of = dict(zip(blobs, indices.tolist(), strict=True))
    sightings, energies = [], []
    for shape, members in enumerate(kinds):
        sprites[shape, ..., :2] = np.mean([masks[blob] for blob in members], axis=0)[..., None]
        for blob in members[:: len(members) * masks[members[0]].size // 200_000 + 1]:
            layers = model.compute_layers(model.empty._replace(frame=blob.frame), index_of[blob])
            # The rest of the window may hold a part of another object.
            layers[..., 3:] *= (masks[blob] | (np.abs(layers[..., 3:6]).max(axis=-1) < 0.05))[..., None]
            sightings.append(Sighting(shape, index_of[blob], blob.compute_color(), layers))
            energies.append(np.square(layers[..., 3:6]).sum())
    for shape in range(len(kinds)):
        sprites[shape] = _fit_sprite(sprites[shape, 0], [sighting for sighting in sightings if sighting.shape == shape])
    return replace(_refit_sprites(model, sightings), price=0.05 * float(np.quantile(energies, 0.05)))


def _group_by_shape(masks: dict[Blob, NDArray[np.bool_]], moves: Moves) -> list[list[Blob]]:
    """Blobs have one shape if they look the same, or if one was seen to become the other. Largest first."""
    moves = [move for move in moves if all(blob in masks for blob in move)]
    # Zero where objects are drawn alike everywhere, so that the finest difference then counts.
    tolerance = np.median([int(np.sum(masks[first] ^ masks[second])) for first, second in moves] or [0]) / 2
    groups = DisjointSet(masks)
    leaders: list[Blob] = []
    known: dict[bytes, Blob] = {}
    for blob, mask in masks.items():
        key = mask.tobytes()
        if key not in known:
            matches = (leader for leader in leaders if np.count_nonzero(masks[leader] ^ mask) <= tolerance)
            known[key] = next(matches, blob)
            leaders += [blob] * (known[key] is blob)
        groups.merge(known[key], blob)
    for move in moves:
        groups.merge(*move)
    members = defaultdict(list)
    for blob in masks:
        members[groups[blob]].append(blob)
    moving = {groups[first] for first, _ in moves}
    common = [group for key, group in members.items() if len(group) >= (0.01 if key in moving else 0.03) * len(masks)]
    return sorted(common, key=lambda group: -np.median([blob.area for blob in group]))


def _fit_sprite(guess: Floats, sightings: list[Sighting]) -> Floats:
    """The sprite that best draws these sightings. Each pixel is a small least-squares problem of its own."""
    layers = np.stack([sighting.layers for sighting in sightings]).reshape(len(sightings), -1, 7).transpose(1, 0, 2)
    design: Floats = np.zeros((*layers.shape[:2], 3, 5), np.float32)
    design[..., 0], design[..., 2:] = -layers[..., :3], np.eye(3)
    design[..., 1] = [sighting.color for sighting in sightings]
    design = (design * layers[..., 6, None, None]).reshape(len(layers), -1, 5)
    misses = layers[..., 3:6].reshape(len(layers), -1, 1) - (design * guess.reshape(-1, 1, 5)).sum(-1, keepdims=True)
    if np.abs(misses).max() < 1e-3:
        return guess
    change = np.linalg.solve(design.mT @ design + np.diag(_FIRMNESS), design.mT @ misses)
    return np.asarray(guess + change.reshape(guess.shape), np.float32)


def _refit_sprites(model: SpriteModel, sightings: list[Sighting]) -> SpriteModel:
    groups = defaultdict(list)
    for sighting in sightings:
        groups[sighting.shape, sighting.cell_index].append(sighting)
    sprites = model.sprites.copy()
    for key, group in groups.items():
        sprites[key] = _fit_sprite(sprites[key], group)
    return replace(model, sprites=sprites)


def _refine_sprites(model: SpriteModel, frames: list[ImageArray]) -> SpriteModel:
    trial = frames[:: len(frames) // 40 + 1]
    models = (model, replace(model, order=model.order[::-1].copy()))
    errors = [_compute_error(candidate, trial) for candidate in models]
    model = models[errors[1] < 0.95 * errors[0]]
    for _ in range(_ROUNDS if min(errors) > 1e-3 * model.price else 0):
        layouts = [model.parse_frame(frame) for frame in frames]
        model = _correct_background(model, layouts)
        model = _refit_sprites(model, _extract_sightings(model, layouts))
    return model


def _correct_background(model: SpriteModel, layouts: list[FrameLayout]) -> SpriteModel:
    """Mends the background where objects stood so often that one of their colours was taken for it."""
    (height, width), size = model.sprites.shape[2:4], model.background.shape
    totals, counts = 1e-3 * model.background, np.full((*size[:2], 1), 1e-3, np.float32)
    for layout in layouts:
        bare = np.ones((size[0] + 2 * height, size[1] + 2 * width, 1), bool)
        for cell_index in layout.cell_indices:
            sprite = model.sprites[layout.shapes[cell_index], cell_index]
            top, left = np.clip(model.corners[cell_index] + (height, width), 0, np.add(size[:2], (height, width)))
            bare[top : top + height, left : left + width, 0] &= np.abs(sprite[..., :2]).max(axis=-1) < 0.06
        bare = bare[height:-height, width:-width]
        totals += bare * layout.frame / np.float32(255)
        counts += bare
    wrong = np.abs(totals / counts - model.background).max(axis=-1, keepdims=True) > 0.05
    return replace(model, background=np.where(wrong, totals / counts, model.background))


def _extract_sightings(model: SpriteModel, layouts: Iterable[FrameLayout]) -> list[Sighting]:
    return [
        Sighting(int(layout.shapes[index]), index, layout.colors[index], model.compute_layers(layout, index))
        for layout in layouts
        for index in layout.cell_indices.tolist()
    ]


def _compute_error(model: SpriteModel, frames: list[ImageArray]) -> float:
    """The mean squared error that is left in an object's window."""
    errors = []
    for shape, cell_index, color, layers in _extract_sightings(model, map(model.parse_frame, frames)):
        sprite = model.sprites[shape, cell_index]
        drawn = sprite[..., 1:2] * color + sprite[..., 2:] - sprite[..., :1] * layers[..., :3]
        errors.append(np.square(layers[..., 3:6] - layers[..., 6:] * drawn).sum())
    return float(np.mean(errors or [0]))
