"""Occlusion between objects with poses."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from scenelogic.scene import Camera, SceneObject
from scenelogic.scene.outline import project_outline
from scenelogic.scene.support import find_column_pairs

# The covered fraction of an object at which its probability of being occluded is 0.5.
_COVERAGE_THRESHOLD = 0.04


def find_occlusions(objects: Sequence[SceneObject], camera: Camera) -> tuple[tuple[int, int, float], ...]:
    """Return (occluded id, occluder id, probability) for each pair of overlapping silhouettes not in one stack."""
    stacked = {frozenset(pair) for pair in find_column_pairs(objects)}
    nearest_first = sorted(
        (
            camera.project(member.pose.position)[2],
            member.id,
            project_outline(member.value("shape"), member.pose, camera),
        )
        for member in objects
        if member.pose
    )
    hulls = [(object_id, cv2.convexHull(pixels.astype(np.float32))) for _, object_id, pixels in nearest_first]
    spans = {object_id: (hull[:, 0, 0].min(), hull[:, 0, 0].max()) for object_id, hull in hulls}
    pairs = []
    for (front, front_hull), (back, back_hull) in combinations(hulls, 2):
        if spans[front][0] > spans[back][1] or spans[back][0] > spans[front][1]:
            continue
        covered = cv2.intersectConvexConvex(front_hull, back_hull)[0] / max(cv2.contourArea(back_hull), 1)
        if covered > 0 and frozenset((front, back)) not in stacked:
            pairs.append((back, front, round(min(covered / (2 * _COVERAGE_THRESHOLD), 1.0), 2)))
    return tuple(pairs)
