"""The definition of a drawing language."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.language.definition import Language
from scenelogic.language.tree import Node, NodePath


class Match(NamedTuple):
    """The similarity of two images, from 0 to 1, and whether it passes the goal test."""

    score: float
    solved: bool


class Frame(NamedTuple):
    """The box in which a part of a program draws, in pixels, rotated clockwise about its centre."""

    x: float
    y: float
    width: float
    height: float
    degrees: float = 0.0


@dataclass(frozen=True, eq=False)
class DrawingLanguage:
    """A grammar, a renderer and a goal test. The other fields are optional, and help a policy to learn.

    `render` returns a grey or RGB uint8 array, `size` pixels square. `compare` takes such an image, then the target.
    """

    name: str
    grammar: Language
    size: int
    render: Callable[[Node], ImageArray]
    compare: Callable[[ImageArray, ImageArray], Match]
    # Searches and training use only programs that have at most this many shapes and that `allows` accepts.
    most_shapes: int = 8
    allows: Callable[[Node], bool] = lambda program: True
    # Samples a training program with about the given number of shapes, if random programs are uninformative.
    sample: Callable[[int, np.random.Generator], Node] | None = None
    # The frame of each part, by its path. The network samples the target within it.
    frames: Callable[[Node], Mapping[NodePath, Frame]] = lambda program: {}
    # Renders training targets, if their style differs from that of `render`.
    imitate: Callable[[Node, np.random.Generator], ImageArray] | None = None
    # The side of the network's input images, a multiple of 16; and a faster renderer at that size.
    view: int = 64
    preview: Callable[[Node], ImageArray] | None = None

    def read(self, text: str) -> Node:
        return self.grammar.read(text)

    def write(self, program: Node) -> str:
        return self.grammar.write(program)


@cache
def compile_kernel(kernel: Callable[..., None]) -> Callable[..., None]:
    """Compile `kernel` on first use, because importing numba takes longer than rendering one drawing."""
    from numba import njit

    return cast(Callable[..., None], njit(cache=True, nogil=True)(kernel))
