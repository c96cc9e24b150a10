"""Finds how objects and actions permute when the board is rotated or mirrored."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.prediction.rewriting.layers import EDGE, EMPTY

type Sharing = Literal["none", "left-right", "top-bottom", "mirrors", "rotations", "all"]
type Matrix = tuple[int, int, int, int]

_ROTATION, _LEFT_RIGHT, _TOP_BOTTOM = (0, 1, -1, 0), (1, 0, 0, -1), (-1, 0, 0, 1)
_MAX_EVENTS, _MAX_PERMUTED, _MAX_SWEEPS = 600, 20, 4
_SWAP_COST = 0.2


class Permutation(NamedTuple):
    objects: tuple[int, ...]
    actions: tuple[int, ...]


class Transform(NamedTuple):
    """`matrix` maps (dy, dx) offsets, row by row. `objects` and `actions` map indices."""

    matrix: Matrix
    objects: tuple[int, ...]
    actions: tuple[int, ...]

    def map_offset(self, dy: int, dx: int) -> tuple[int, int]:
        return self.matrix[0] * dy + self.matrix[1] * dx, self.matrix[2] * dy + self.matrix[3] * dx

    def compose(self, first: Transform) -> Transform:
        """Return the transform that applies `first`, and then this one."""
        (a, c), (b, d) = self.map_offset(*first.matrix[::2]), self.map_offset(*first.matrix[1::2])
        objects = tuple(self.objects[index] for index in first.objects)
        return Transform((a, b, c, d), objects, tuple(self.actions[index] for index in first.actions))


@dataclass(frozen=True)
class Symmetries:
    """The permutations that go with a clockwise quarter turn and with each mirror."""

    rotation: Permutation
    left_right: Permutation
    top_bottom: Permutation

    @cached_property
    def transforms(self) -> dict[Sharing, tuple[Transform, ...]]:
        identity = Transform((1, 0, 0, 1), *(tuple(range(len(values))) for values in self.rotation))
        rotations = [identity]
        for _ in range(3):
            rotations.append(Transform(_ROTATION, *self.rotation).compose(rotations[-1]))
        left_right, top_bottom = Transform(_LEFT_RIGHT, *self.left_right), Transform(_TOP_BOTTOM, *self.top_bottom)
        return {
            "none": (identity,),
            "left-right": (identity, left_right),
            "top-bottom": (identity, top_bottom),
            "mirrors": (identity, left_right, top_bottom, left_right.compose(top_bottom)),
            "rotations": tuple(rotations),
            "all": (*rotations, *(rotation.compose(left_right) for rotation in rotations)),
        }

    def list_orbits(self) -> list[frozenset[int]]:
        """Return the sets of objects that are one object facing different ways."""
        images = zip(*(transform.objects for transform in self.transforms["all"]), strict=True)
        return list(dict.fromkeys(orbit for orbit in map(frozenset, images) if len(orbit) > 1))


def find_symmetries(events: NDArray[Any], counts: NDArray[Any], sprites: NDArray[Any], action_count: int) -> Symmetries:
    """Return the permutations under which most `events` of `list_events` are also observed in the transformed board.

    `sprites` are square images of the objects less their floor, and decide what the events do not. The permutations
    are only hypotheses: each rule is shared under a transform only if the data agrees.
    """
    order = np.argsort(-counts, kind="stable")
    images = {_ROTATION: np.rot90(sprites, -1, (1, 2)), _LEFT_RIGHT: sprites[:, :, ::-1], _TOP_BOTTOM: sprites[:, ::-1]}
    priors = {matrix: _match_sprites(transformed, sprites) for matrix, transformed in images.items()}
    return Symmetries(
        *(_fit_permutation(events[order], counts[order], *prior, action_count) for prior in priors.items())
    )


def _match_sprites(transformed: NDArray[Any], sprites: NDArray[Any]) -> NDArray[np.intp]:
    """Return the object that each `transformed` sprite clearly shows, or else its own."""
    distances = np.array([np.square(sprites - sprite).sum(axis=(1, 2, 3)) for sprite in transformed])
    distances[:, : EDGE + 1] = np.inf
    identity, nearest = np.arange(len(sprites)), distances.argmin(axis=1)
    mapping = np.where(distances.min(axis=1) < 0.6 * distances.diagonal(), nearest, identity)
    # Only cycles are permutations.
    fourth_power = mapping[mapping][mapping[mapping]]
    return np.where(fourth_power == identity, mapping, identity)


def _fit_permutation(
    events: NDArray[Any], counts: NDArray[Any], matrix: Matrix, prior: NDArray[np.intp], action_count: int
) -> Permutation:
    """Hill-climb over swaps. Partial views of an event, such as its action and offset, reward a partial solution."""
    object_count = len(prior)
    # Each view keeps the action or not, and each of the four objects or only whether it is empty.
    views = np.array([[1, 1, 1, 1, 1], [0, 1, 1, 1, 1], [1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0]])
    radices = np.array([9 * (object_count + 1) ** 4, *(9 * (object_count + 1) ** np.arange(4))])

    def encode_views(offsets: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
        masked = (values != EMPTY) * object_count * [0, 1, 1, 1, 1]
        keys = values @ (views * radices).T + masked @ ((1 - views) * radices).T + (offsets @ [3, 1] + 4)[:, None]
        return np.asarray(keys * len(views) + np.arange(len(views)))

    values = events[:, [0, 3, 4, 5, 6]]
    keys = encode_views(events[:, 1:3], values)
    observed, inverse = np.unique(keys.ravel(), return_inverse=True)
    totals = np.bincount(inverse, np.repeat(counts, len(views)))
    view_totals = totals[inverse].reshape(keys.shape)[:_MAX_EVENTS]
    values, counts = values[:_MAX_EVENTS], counts[:_MAX_EVENTS]
    offsets = events[:_MAX_EVENTS, 1:3] @ np.reshape(matrix, (2, 2)).T
    weights = counts[:, None] / view_totals * np.log1p(view_totals)
    objects, actions = prior.copy(), np.arange(action_count)

    def compute_score(weights: NDArray[Any]) -> float:
        mapped = encode_views(offsets, np.column_stack([actions[values[:, 0]], objects[values[:, 1:]]]))
        positions = np.searchsorted(observed, mapped).clip(max=len(observed) - 1)
        # An image that is much rarer than its event is a coincidence, but the policy alone can make it a few times so.
        support = (observed[positions] == mapped) * np.minimum(10 * totals[positions] / view_totals, 1)
        moved = int((objects != prior).sum() + (actions != np.arange(action_count)).sum())
        return float((support * weights).sum()) - _SWAP_COST * moved

    swaps = []
    for mapping, used in ((objects, values[:, 1:][values[:, 1:] != EMPTY]), (actions, values[:, 0])):
        swaps += [(mapping, list(pair)) for pair in combinations(list(dict.fromkeys(used.tolist()))[:_MAX_PERMUTED], 2)]

    def climb_swaps(weights: NDArray[Any]) -> tuple[float, Permutation]:
        best = compute_score(weights)
        for _ in range(_MAX_SWEEPS):
            previous = best
            for mapping, pair in swaps:
                mapping[pair] = mapping[pair[::-1]]
                if (score := compute_score(weights)) > best + 1e-9:
                    best = score
                else:
                    mapping[pair] = mapping[pair[::-1]]
            if best == previous:
                break
        return best, Permutation(tuple(objects.tolist()), tuple(actions.tolist()))

    # Changes of one cell, such as turns, hold under the identity, which makes that a local optimum.
    is_directed = offsets.any(axis=1, keepdims=True)
    climb_swaps(weights * is_directed * (views.sum(axis=1) == 1))
    results = [climb_swaps(weights)]
    objects[:], actions[:] = prior, np.arange(action_count)
    return max([climb_swaps(weights), *results], key=lambda result: result[0])[1]
