"""Measures an image's noise and blur, and removes uneven lighting."""

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.framing import resize_image

_THUMBNAIL_SIDE = 256
_MAX_NOISE, _CLIPPED_NOISE = 40.0, 4.0
# The maximum 3 x 3 range of levels on paper, in a thumbnail.
_MAX_PAPER_RANGE = 10
# In levels: paper's minimum brightness, its maximum difference between channels, and the span of even lighting.
_MIN_PAPER_LEVEL, _MAX_PAPER_TINT, _MAX_EVEN_SPAN = 110, 60, 6


def premultiply_alpha(image: ImageArray) -> ImageArray:
    """Return an RGBA `image` with its colours scaled by alpha, so that edges are linear blends. RGB is unchanged."""
    return image if image.shape[2] == 3 else np.asarray(cv2.cvtColor(image, cv2.COLOR_RGBA2mRGBA), np.uint8)


def make_kernel(radius: int) -> ImageArray:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def take_channel_max(image: np.ndarray) -> ImageArray:
    first, *others = cv2.split(image)
    for channel in others:
        first = cv2.max(first, channel)
    return np.asarray(first, np.uint8)


def compute_local_range(image: ImageArray, radius: int = 1) -> ImageArray:
    """Return the range of levels within `radius` pixels of each pixel, in the channel that varies most."""
    return take_channel_max(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, make_kernel(radius)))


def reduce_image(image: ImageArray, factor: int) -> ImageArray:
    """Average blocks of `factor` x `factor` pixels. The last row and column are repeated to fill their blocks."""
    if factor == 1:
        return image
    padded = cv2.copyMakeBorder(image, 0, -image.shape[0] % factor, 0, -image.shape[1] % factor, cv2.BORDER_REPLICATE)
    return resize_image(np.asarray(padded, np.uint8), padded.shape[0] // factor, padded.shape[1] // factor)


def measure_noise(image: ImageArray) -> float:
    """Return the median 3 x 3 range of the pixels beside edges, where JPEG's artefacts are. It is 0 in a rendering."""
    ranges = compute_local_range(image)
    edges = (ranges > 0.4 * ranges.max()).view(np.uint8)
    beside = ranges[cv2.dilate(edges, make_kernel(4)) > cv2.dilate(edges, make_kernel(1))]
    if not beside.size:
        return 0.0
    # Clipping at black and white hides most of the noise, but a rendering has hardly any small ranges.
    is_clipped = float(np.mean((beside > 0) & (beside < 4 * _CLIPPED_NOISE))) > 0.15
    return min(float(np.median(beside)) or _CLIPPED_NOISE * is_clipped, _MAX_NOISE)


def measure_blur(image: ImageArray) -> int:
    """Return the factor by which `image` can be reduced before its sharper edges are about one pixel wide."""
    grey = np.asarray(cv2.transform(image, np.full((1, image.shape[2]), 1 / image.shape[2])), np.uint8)
    steps, spans = compute_local_range(grey), compute_local_range(grey, 8)
    is_steepest = (steps >= cv2.dilate(steps, make_kernel(1))) & (spans > spans.max() // 2) & (steps > spans // 8)
    ratios = spans[is_steepest] / steps[is_steepest]
    return int(np.percentile(ratios, 30) + 0.45) if ratios.size else 1


def flatten_lighting(image: ImageArray) -> ImageArray | None:
    """Return `image` divided by a smooth fit to the brightness of its paper, or None if the lighting is even."""
    if image.shape[2] == 4 or min(image.shape[:2]) < _THUMBNAIL_SIDE // 4:
        return None
    small = np.asarray(cv2.blur(make_thumbnail(image), (3, 3)), np.uint8)
    is_smooth = compute_local_range(small) <= _MAX_PAPER_RANGE
    count, labels = cv2.connectedComponents(is_smooth.view(np.uint8), connectivity=4)
    labels = np.asarray(labels, np.intp)
    border_counts = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]), minlength=count)
    means = np.stack([np.bincount(labels.ravel(), plane.ravel(), count) for plane in cv2.split(small)], axis=1)
    means /= np.bincount(labels.ravel(), minlength=count)[:, None].clip(1)
    # Paper is the smooth areas on the border that are bright and nearly grey.
    is_paper = (border_counts > 0) & (means.min(axis=1) > _MIN_PAPER_LEVEL) & (np.ptp(means, axis=1) < _MAX_PAPER_TINT)
    is_paper[0] = False
    if border_counts[is_paper].sum() < border_counts.sum() / 2:
        return None
    rows, columns = np.nonzero(is_paper[labels])
    levels = small[rows, columns].astype(float)
    darkest, brightest = np.percentile(levels.mean(axis=1), (1, 99))
    if brightest - darkest < _MAX_EVEN_SPAN:
        return None
    y, x = np.indices(labels.shape) / max(labels.shape)
    basis = np.stack([x**i * y ** (degree - i) for degree in range(4) for i in range(degree + 1)], axis=-1)
    # The lowest degree that fits is used, because it extrapolates best under the drawing.
    for term_count in (3, 6, 10):
        field = basis[..., :term_count] @ np.linalg.lstsq(basis[rows, columns, :term_count], levels)[0]
        residual = float(np.std(cv2.blur((field - small) * is_paper[labels][..., None], (9, 9))[rows, columns]))
        if residual < 1:
            break
    if residual > (brightest - darkest) / 10:
        return None
    gain = np.percentile(levels, 95, axis=0) / field.clip(_MIN_PAPER_LEVEL / 2)
    full_gain = cv2.resize(gain.astype(np.float32), image.shape[1::-1])
    return np.asarray(cv2.multiply(image, full_gain, dtype=cv2.CV_8U), np.uint8)


def make_thumbnail(image: ImageArray) -> ImageArray:
    scale = min(1, _THUMBNAIL_SIDE / max(image.shape[:2]))
    return resize_image(image, max(1, round(scale * image.shape[0])), max(1, round(scale * image.shape[1])))
