"""Assembles fitted layers into the blocks of a program."""

from collections.abc import Iterator, Sequence

import numpy as np

from scenelogic.inversion.vector.elements import Element
from scenelogic.inversion.vectorizing.layers import Layer
from scenelogic.inversion.vectorizing.refinement import Fit
from scenelogic.inversion.vectorizing.repeats import lift_repeats
from scenelogic.inversion.vectorizing.segmentation import Segmentation
from scenelogic.inversion.vectorizing.snapping import Snapper

_COLOR_NAMES = {"#000000": "black", "#ffffff": "white"}
_MIN_OPAQUE_ALPHA = 250


def build_blocks(segmentation: Segmentation, layers: Sequence[Layer], snapper: Snapper) -> Iterator[Element]:
    """Yield the blocks of each layer: one for each figure that has holes, and one for all other figures."""

    def finish_shapes(fits: list[Fit]) -> tuple[Element, ...]:
        return tuple(map(snapper.snap_fit, lift_repeats(fits, snapper.objective)))

    for regions, layer_figures in layers:
        color = format_color_literal(segmentation.palette[segmentation.color_indices[regions[0]]])
        block = Element("hole") if segmentation.is_background(regions[0]) else Element("fill", color=color)
        for solids, holes in layer_figures:
            if holes:
                yield block._replace(children=(*finish_shapes(solids), Element("hole", (), finish_shapes(holes))))
        if solids := [fit for figure in layer_figures if not figure.holes for fit in figure.solids]:
            yield block._replace(children=finish_shapes(solids))


def format_color_literal(color: np.ndarray) -> str:
    """Return the literal for an RGB or a premultiplied RGBA `color`."""
    alpha = int(color[3]) if len(color) == 4 else 255
    if alpha == 0:
        return "none"
    levels = (color[:3] * 255 / alpha).round().clip(0, 255).astype(np.uint8).tolist()
    text = "#" + bytes(levels if alpha >= _MIN_OPAQUE_ALPHA else [*levels, alpha]).hex()
    return _COLOR_NAMES.get(text, text)
