"""Extracts placements from keyframe scenes: each has one block where the previous one had none."""

import math
from collections.abc import Sequence
from itertools import pairwise

from scenelogic.construction.scenes import get_blocks
from scenelogic.errors import InputError
from scenelogic.formats.placements import Placement
from scenelogic.scene import Scene


def extract_placements(keyframes: Sequence[Scene]) -> list[Placement]:
    """Ids are ignored, as separately perceived scenes do not share them. A keyframe with no change is skipped."""
    numbered = enumerate(keyframes, 1)
    tables = [get_blocks(scene, f"keyframe {number}", squared=True).values() for number, scene in numbered]
    placements = []
    for number, (before, after) in enumerate(pairwise(tables), 2):
        new = [b for b in after if all(math.dist(b.position, old.position) > 0.6 * min(b.extent) for old in before)]
        if len(new) > 1:
            raise InputError(f"keyframe {number} has {len(new)} blocks in new places: give a keyframe for each")
        placements += new
    if not placements:
        raise InputError("no block moves in the keyframes")
    return placements
