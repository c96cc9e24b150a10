"""Local search over a stack of layers, later ones on top, by adding, refitting, reordering and dropping layers.

A `LayerModel` defines the layers, and finds the best one for a slot, which is an index in the stack.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Protocol

import numpy as np

type RoundLimit[L] = Callable[[LayerStack[L]], int]
_get_loss = attrgetter("loss")


class LayerModel[L](Protocol):
    def compute_error(self, layers: tuple[L, ...]) -> float:
        """Return the distance between the rendered `layers` and the target."""

    def propose_layers(self, layers: tuple[L, ...], rng: np.random.Generator) -> Iterable[tuple[int, L]]:
        """Return candidate layers, each with the slot for which it was fitted."""

    def refit(self, others: tuple[L, ...], slot: int, old: L) -> L:
        """Return the best replacement for `old` at `slot` among `others`."""

    def get_centre(self, layer: L) -> tuple[float, float]: ...


@dataclass(frozen=True, eq=False)
class LayerStack[L]:
    """`loss` is `error` plus the cost of the layers. `move` describes how they were derived from `parent`."""

    layers: tuple[L, ...]
    error: float
    loss: float
    move: str
    parent: LayerStack[L] | None

    def drop_layers(self, *indices: int) -> tuple[L, ...]:
        return tuple(layer for index, layer in enumerate(self.layers) if index not in indices)


@dataclass(frozen=True)
class Refitter[L]:
    """The search. A layer is kept only if it removes more error than `cost`."""

    model: LayerModel[L]
    max_layers: int
    cost: float
    rng: np.random.Generator
    should_stop: Callable[[], bool]

    def make_stack(self, layers: tuple[L, ...], move: str, parent: LayerStack[L] | None = None) -> LayerStack[L]:
        error = self.model.compute_error(layers)
        return LayerStack(layers, error, error + self.cost * len(layers), move, parent)

    def search(self, start: LayerStack[L], get_round_limit: RoundLimit[L]) -> Iterator[LayerStack[L]]:
        """Yield stacks of decreasing loss. Each round drops a few layers and rebuilds.

        `get_round_limit` returns the number of rounds to spend on improving a stack.
        """
        best = current = self._build(self.shorten(start, self.max_layers))
        yield best
        rounds_left = get_round_limit(best)
        while rounds_left > 0 and not self.should_stop():
            rounds_left -= 1
            rebuilt = self._build(self.make_stack(current.drop_layers(*self._choose_dropped(current.layers)), "drop"))
            # Accepting a worse stack, in proportion to the remaining loss, lets the search leave a local minimum.
            slack = self.rng.exponential(0.05) * best.loss
            if rebuilt.loss < current.loss + slack and rebuilt.layers != current.layers:
                current = rebuilt
            if current.loss < best.loss:
                if current.loss < 0.98 * best.loss:
                    rounds_left = get_round_limit(current)
                best = replace(current, move="drop some shapes and build again", parent=best)
                yield best

    def find_best(self, get_round_limit: RoundLimit[L], start: LayerStack[L] | None = None) -> LayerStack[L]:
        """Return the last result of `search`, from an empty stack by default."""
        *_, best = self.search(start or self.make_stack((), "start"), get_round_limit)
        return best

    def shorten(self, stack: LayerStack[L], max_layers: int) -> LayerStack[L]:
        """Greedily remove the layers whose removal costs least, until at most `max_layers` remain."""
        while len(stack.layers) > max_layers:
            shorter = map(stack.drop_layers, range(len(stack.layers)))
            stack = min([self.make_stack(layers, "remove a shape", stack) for layers in shorter], key=_get_loss)
        return stack

    def _polish(self, stack: LayerStack[L]) -> LayerStack[L]:
        """Remove, refit or reorder each layer where that lowers the loss. Removal continues after `should_stop`."""
        for index in reversed(range(len(stack.layers))):
            layer, others = stack.layers[index], stack.drop_layers(index)
            options = [self.make_stack(others, "remove a shape", stack), stack]
            if not self.should_stop():
                options.append(self._insert(stack, others, index, self.model.refit(others, index, layer), "refit"))
                for slot in self.rng.permutation(len(stack.layers))[:2].tolist():
                    options.append(self._insert(stack, others, slot, layer, "reorder"))
            stack = min(options, key=_get_loss)
        return stack

    def _choose_dropped(self, layers: tuple[L, ...]) -> list[int]:
        """Return the indices of a few random layers, or of a spatial cluster, which may approximate one shape."""
        order: list[int] = self.rng.permutation(len(layers)).tolist()
        if not layers or self.rng.random() < 0.5:
            return order[: self.rng.integers(1, 5)]
        middle = self.model.get_centre(layers[order[0]])
        order.sort(key=lambda index: math.dist(self.model.get_centre(layers[index]), middle))
        return order[: self.rng.integers(2, 4 + len(layers) // 2)]

    def _build(self, stack: LayerStack[L]) -> LayerStack[L]:
        while True:
            while (grown := self._grow(stack)) is not stack:
                stack = grown
            polished = self._polish(stack)
            if polished.loss > 0.999 * stack.loss - 1e-9:
                return polished
            stack = polished

    def _grow(self, stack: LayerStack[L]) -> LayerStack[L]:
        if len(stack.layers) >= self.max_layers or stack.error <= self.cost or (stack.layers and self.should_stop()):
            return stack
        additions = self.model.propose_layers(stack.layers, self.rng)
        grown = [self._insert(stack, stack.layers, slot, layer, "add") for slot, layer in additions]
        return min([stack, *grown], key=_get_loss)

    def _insert(self, parent: LayerStack[L], others: tuple[L, ...], slot: int, layer: L, verb: str) -> LayerStack[L]:
        return self.make_stack((*others[:slot], layer, *others[slot:]), f"{verb} a shape", parent)
