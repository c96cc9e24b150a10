"""Compares the rendered program with the image. Both are premultiplied, with the same channels."""

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.vector.elements import Element
from scenelogic.inversion.vector.svg import render_rgba
from scenelogic.inversion.vectorizing import preprocessing
from scenelogic.inversion.vectorizing.preprocessing import make_kernel
from scenelogic.inversion.verification import find_silhouette_defect

# In levels, for an image without noise: the maximum difference of a thin detail, of a patch, and of a wide area.
_MAX_DETAIL_DIFFERENCE, _MAX_PATCH_DIFFERENCE, _MAX_AREA_DIFFERENCE = 72, 20, 12
_MIN_REGION_AREA = 4


def compute_min_area(noise: float, factor: int) -> float:
    """Return the area under which a region is a speck, in an image with `noise` that was reduced by `factor`."""
    return _MIN_REGION_AREA + min(noise, 8) / factor**2


def verify_canvas(
    canvas: Element, palette: np.ndarray, image: ImageArray, factor: int, tolerance: float
) -> tuple[float, str | None]:
    """Return the score of `canvas` on `image` reduced by `factor`, and how they differ beyond `tolerance`, if at all.

    `palette` has the colours of `canvas`, the background first.
    """
    reference = preprocessing.reduce_image(image, factor)
    size = reference.shape[1], reference.shape[0]
    rgba = render_rgba(canvas._replace(numbers=(factor * size[0], factor * size[1])), size)
    drawn = preprocessing.premultiply_alpha(rgba) if image.shape[2] == 4 else np.ascontiguousarray(rgba[..., :3])
    radius, noise = max(1, round(tolerance / factor)), preprocessing.measure_noise(reference)
    defect = _find_topology_defect(drawn, reference, palette, radius) if len(palette) == 2 else None
    defect = defect or _find_color_defect(drawn, reference, palette[0], radius, noise, factor)
    return _compute_score(drawn, reference, palette[0]), defect


def _compute_score(drawn: ImageArray, image: ImageArray, background: np.ndarray) -> float:
    """Return 1 minus the squared error, as a fraction of both images' squared difference from `background`."""
    blank = np.full_like(image, background)
    ink = cv2.norm(drawn, blank, cv2.NORM_L2SQR) + cv2.norm(image, blank, cv2.NORM_L2SQR)
    return max(0.0, 1 - cv2.norm(drawn, image, cv2.NORM_L2SQR) / ink) if ink else 1.0


def _find_color_defect(
    drawn: ImageArray, image: ImageArray, background: np.ndarray, radius: int, noise: float, factor: int
) -> str | None:
    """Return a message if either image has colours that the other lacks within `radius` pixels, else None."""
    kernel, outside = make_kernel(radius), background.tolist()
    excess = np.zeros_like(image)
    for source, other in ((image, drawn), (drawn, image)):
        below = cv2.subtract(cv2.erode(other, kernel, borderValue=outside), source)
        above = cv2.subtract(source, cv2.dilate(other, kernel, borderValue=outside))
        cv2.max(excess, cv2.max(below, above), dst=excess)
    differences = preprocessing.take_channel_max(excess)
    is_wrong = differences > _MAX_DETAIL_DIFFERENCE + 2 * noise
    for levels, limit, extent in (
        (differences, _MAX_PATCH_DIFFERENCE + 3 * noise, 1),
        (cv2.blur(differences, (5, 5)), _MAX_AREA_DIFFERENCE + noise / 2, 4),
    ):
        is_wrong |= cv2.morphologyEx((levels > limit).view(np.uint8), cv2.MORPH_OPEN, make_kernel(extent)) > 0
    if not is_wrong.any():
        return None
    _, _, stats, centres = cv2.connectedComponentsWithStats(is_wrong.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if not (count := int(np.count_nonzero(areas >= compute_min_area(noise, factor)))):
        return None
    x, y = factor * centres[1 + areas.argmax()]
    return f"the program differs from the image in {count} area{'s' * (count != 1)}, most at x={x:.0f}, y={y:.0f}"


def _find_topology_defect(drawn: ImageArray, image: ImageArray, palette: np.ndarray, radius: int) -> str | None:
    """Return how the parts and holes differ, if at all. `palette` is the background and the only other colour."""
    step = palette[1] - palette[0]
    transform = np.append(step, -step @ palette[0])[None] * 255 / max(step @ step, 1)
    drawn_coverage, coverage = (np.asarray(cv2.transform(pixels, transform), np.uint8) for pixels in (drawn, image))
    return find_silhouette_defect(drawn_coverage, coverage, radius + 1)
