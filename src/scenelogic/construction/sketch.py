"""Matches the name and sizes of a parsed instruction to those of a concept."""

import re
from collections.abc import Sequence, Set

from scenelogic.english.commands.building import LabelledSize


def get_core_name(name: str) -> str:
    """Return `name` without optional words, such as "shape" in "L shape"."""
    text = " ".join(re.findall(r"[^\W_]+", name.casefold()))
    return " ".join(re.sub(r"^(letter|capital) |( (shaped?|structure|pattern|formation))+$", "", text).split())


def order_sizes(
    sizes: Sequence[LabelledSize], labels: Sequence[str], spans: Sequence[Set[str]] = ()
) -> tuple[int, ...]:
    """Order `sizes` by a concept's `labels`, or else by its `spans`: the dimensions that grow with each size.

    Sizes that neither determines keep their order.
    """
    rest, named = list(sizes), dict[int, int]()
    for names in ([{LabelledSize(0, label).dimension} for label in labels], spans):
        for size in list(rest):
            indices = [index for index, options in enumerate(names) if size.dimension in options and index not in named]
            is_unique = [other.dimension for other in rest].count(size.dimension) == 1
            if size.label and len(indices) == 1 and is_unique:
                named[indices[0]] = size.value
                rest.remove(size)
    return tuple(named[index] if index in named else rest.pop(0).value for index in range(len(labels)))
