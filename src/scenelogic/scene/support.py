"""Support relations between posed objects."""

from collections.abc import Sequence

import numpy as np

from scenelogic.scene.objects import SceneObject

# The relations that follow from poses where a scene does not state them.
ON, UNDER = "on", "under"

# Surfaces within this fraction of the lower of two heights touch.
_CONTACT_TOLERANCE = 0.25
# Footprints are shrunk by this factor, so that diagonal neighbours, as in a staircase, do not overlap.
_FOOTPRINT_SCALE = 0.9


def find_column_pairs(objects: Sequence[SceneObject], *, touching: bool = False) -> list[tuple[int, int]]:
    """Return (upper id, lower id) for each object that is above another and overlaps its footprint.

    With `touching`, return only the pairs in which the upper object rests on the lower.
    """
    poses = {obj.id: obj.pose for obj in objects if obj.pose}
    spans = [(pose.position[2] - pose.extent[2] / 2, pose.position[2]) for pose in poses.values()]
    if not spans or max(bottom for bottom, _ in spans) <= min(centre for _, centre in spans):
        return []
    ids, yaws = np.array(list(poses)), np.array([pose.yaw for pose in poses.values()])
    centres = np.array([pose.position for pose in poses.values()])
    half_extents = np.array([pose.extent for pose in poses.values()]) / 2
    gaps = (centres[:, 2] - half_extents[:, 2])[:, None] - (centres[:, 2] + half_extents[:, 2])
    tolerances = 2 * _CONTACT_TOLERANCE * np.minimum(half_extents[:, 2:], half_extents[:, 2])
    upper, lower = np.nonzero((np.abs(gaps) if touching else -gaps) <= tolerances)
    # Two rectangles overlap unless one of their four axes separates them.
    cosines, sines = np.cos(yaws), np.sin(yaws)
    axes = np.array([[cosines, sines], [-sines, cosines]]).transpose(2, 0, 1)
    sides = axes * half_extents[:, :2, None] * _FOOTPRINT_SCALE
    pair_axes = np.concatenate([axes[upper], axes[lower]], axis=1).transpose(0, 2, 1)
    radii = np.abs(np.concatenate([sides[upper], sides[lower]], axis=1) @ pair_axes).sum(axis=1)
    distances = np.abs((centres[upper, None, :2] - centres[lower, None, :2]) @ pair_axes)[:, 0]
    overlapping = (distances < radii).all(axis=1)
    return list(zip(ids[upper[overlapping]].tolist(), ids[lower[overlapping]].tolist(), strict=True))
