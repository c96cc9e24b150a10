"""Divides an image into connected regions of one colour each."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.vectorizing import pixel_kernels
from scenelogic.inversion.vectorizing.pixel_kernels import UNLABELLED, Labels, Mask
from scenelogic.inversion.vectorizing.preprocessing import compute_local_range, make_kernel

# The margin of background around the image, in pixels.
PADDING = 2
MAX_REGIONS = 5000
_MAX_COLORS, _MAX_PALETTE_SAMPLES = 48, 100_000
_PALETTE_ROUNDS = _CLEANUP_ROUNDS = 3
_MIN_OPAQUE_ALPHA, _RINGING_PIXELS = 243, 5
# Resampling and sharpening overshoot an edge by up to this share of its contrast.
_MAX_OVERSHOOT = 0.15


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The regions of a padded `image`. `region_map` holds each pixel's region, and region 0 surrounds the image.

    By region, `color_indices` has the index in `palette`, and `boxes` has the left, top, right and bottom.
    `neighbors` maps each adjacent region to the length of the shared boundary.
    """

    image: ImageArray
    palette: NDArray[np.float64]
    region_map: NDArray[np.int32]
    color_indices: NDArray[np.intp]
    areas: NDArray[np.intp]
    boxes: NDArray[np.intp]
    neighbors: list[dict[int, int]]

    def is_background(self, region: int) -> bool:
        return bool(self.color_indices[region] == self.color_indices[0])

    def is_translucent(self, region: int) -> bool:
        """Return whether lower layers would show through `region`. They do not show through a hole."""
        color = self.palette[self.color_indices[region]]
        return len(color) == 4 and color[3] < _MIN_OPAQUE_ALPHA and not self.is_background(region)

    def compute_width(self, region: int) -> float:
        """Return the mean width of `region` if it is a strip. A boundary is 4 / pi times longer along pixel sides."""
        return float(2.4 * self.areas[region] / max(sum(self.neighbors[region].values()), 1))


def segment_image(image: ImageArray, noise: float, min_area: float) -> Segmentation | None:
    """Segment a premultiplied `image`, dropping regions under `min_area`. Return None if there are too many."""
    if noise:
        image = _denoise_image(image, noise)
    palette, labels = _label_pixels(image, noise)
    background = _choose_background(palette, labels)
    padding = (PADDING,) * 4
    image = np.asarray(cv2.copyMakeBorder(image, *padding, cv2.BORDER_CONSTANT, value=palette[background]), np.uint8)
    labels = np.pad(labels, PADDING, constant_values=background)
    for round_index in range(_CLEANUP_ROUNDS + 1):
        pixel_kernels.connect_diagonals(image, palette, labels)
        labels[:PADDING] = labels[-PADDING:] = labels[:, :PADDING] = labels[:, -PADDING:] = background
        segmentation = _find_regions(image, palette, labels)
        if len(segmentation.areas) > 10 * MAX_REGIONS:
            return None
        replacements = _find_artefacts(segmentation, noise, min_area)
        is_removed = replacements != segmentation.color_indices
        if round_index == _CLEANUP_ROUNDS or not is_removed.any():
            break
        seeds = np.where(is_removed[segmentation.region_map], np.int16(UNLABELLED), labels)
        labels = replacements.astype(np.int16)[segmentation.region_map]
        pixel_kernels.label_blended_pixels(image, palette, seeds, 12 + 2 * noise, labels)
    return segmentation if len(segmentation.areas) <= MAX_REGIONS else None


def _denoise_image(image: ImageArray, noise: float) -> ImageArray:
    """Smooth `image` without blurring its edges. Flat areas are smoothed more, so that close colours stay apart."""
    smoothed = image.copy()
    smoothed[..., :3] = cv2.bilateralFilter(np.ascontiguousarray(image[..., :3]), 5, 8 + 4 * noise, 2)
    is_flat = compute_local_range(smoothed, 2) <= 6 + 1.5 * noise
    return np.where(is_flat[..., None], np.asarray(cv2.blur(smoothed, (5, 5)), np.uint8), smoothed)


def _label_pixels(image: ImageArray, noise: float) -> tuple[NDArray[np.float64], Labels]:
    """Return a palette, and each pixel's index in it. Flat areas give the first colours, and thin lines the rest."""
    ranges, radius = compute_local_range(image), 10 + 0.7 * noise
    is_flat = ranges <= max(4 + noise / 4, float(ranges.min()))
    palette, radius = _cluster_colors(_sample_colors(image, is_flat), radius, noise)
    if noise:
        is_remote = cv2.dilate(ranges, make_kernel(_RINGING_PIXELS)) < ranges.max() / 3
        palette = _drop_ringing_colors(palette, _sample_colors(image, is_flat & is_remote), radius, noise)
    radius += noise
    flat_color_count, seeds = len(palette), np.empty(image.shape[:2], np.int16)
    overshoots = cv2.dilate(ranges, make_kernel(1)) * np.float32(1.5 * _MAX_OVERSHOOT)
    for round_index in range(_PALETTE_ROUNDS + 1):
        pixel_kernels.label_pure_pixels(image, ranges, palette, 5 + noise, seeds)
        labels = seeds.clip(0)
        residuals = pixel_kernels.label_blended_pixels(image, palette, seeds, radius, labels)
        # A thin line's coverage varies, so pixels beside one that has a colour are not evidence of another.
        is_beside_line = cv2.dilate((labels >= flat_color_count).view(np.uint8), make_kernel(3)) > 0
        is_unexplained = (residuals > np.maximum(3 * radius, overshoots)) & (seeds != UNLABELLED) & ~is_beside_line
        if round_index == _PALETTE_ROUNDS or np.count_nonzero(is_unexplained) < 3 + noise:
            break
        palette = np.vstack([palette, *_find_line_colors(image[is_unexplained], residuals[is_unexplained], palette)])
    if image.shape[2] == 4:
        palette[palette[:, 3] < radius] = 0
    return palette, labels


def _drop_ringing_colors(
    palette: NDArray[np.float64], remote_colors: ImageArray, radius: float, noise: float
) -> NDArray[np.float64]:
    """Drop JPEG's colours, which occur only near edges and are a slight shift or blend of more frequent ones."""
    kept = [palette[0]]
    for color in palette[1:]:
        distances = np.linalg.norm(np.array(kept) - color, axis=1)
        blend_distance = min(_compute_blend_distance(color, kept[distances.argmin()], other) for other in kept)
        max_shift = 60 if blend_distance < 10 else 20 + 2 * noise
        remote_count = np.count_nonzero(np.linalg.norm(remote_colors - color, axis=1) < radius / 2)
        if distances.min() > max_shift or remote_count > 2 * noise:
            kept.append(color)
    return np.array(kept)


def _sample_colors(image: ImageArray, mask: Mask) -> ImageArray:
    indices = np.flatnonzero(mask)
    return image.reshape(-1, image.shape[2])[indices[:: 1 + len(indices) // _MAX_PALETTE_SAMPLES]]


def _cluster_colors(colors: ImageArray, radius: float, noise: float) -> tuple[NDArray[np.float64], float]:
    """Return the modes of `colors` that are `radius` apart, and `radius`, which grows if there are too many modes."""
    packed = (colors >> (2 if noise else 0)).astype(np.int64) @ (256 ** np.arange(colors.shape[1]))
    _, indices, counts = np.unique(packed, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(indices, channel) for channel in colors.T], axis=1) / counts[:, None]
    while True:
        remaining, palette = counts.copy(), list[NDArray[np.float64]]()
        while remaining.any() and len(palette) <= _MAX_COLORS:
            color = means[remaining.argmax()]
            is_member = np.linalg.norm(means - color, axis=1) <= radius
            if not palette or remaining[is_member].sum() >= 2 + 2 * noise:
                palette.append(np.average(means, axis=0, weights=remaining * is_member) if noise else color)
            remaining[is_member] = 0
        if len(palette) <= _MAX_COLORS:
            return np.round(palette), radius
        radius *= 1.4


def _find_line_colors(
    colors: ImageArray, residuals: NDArray[np.float32], palette: NDArray[np.float64]
) -> list[NDArray[np.float64]]:
    """Return the colours of thin lines. Pixels with a high residual are those that a line covers most."""
    found: list[NDArray[np.float64]] = []
    remaining = colors[np.argsort(residuals)].astype(float)
    while len(remaining) >= 3 and len(found) < _MAX_COLORS // 8:
        found.append(remaining[int(0.85 * len(remaining))])
        distances = [_compute_blend_distance(remaining, color, 1.3 * found[-1] - 0.3 * color) for color in palette]
        remaining = remaining[np.min(distances, axis=0) > 40]
    return found


def _compute_blend_distance(
    colors: np.ndarray, first: np.ndarray, second: np.ndarray, overshoot: float = 0
) -> np.ndarray:
    """Return the distance of each of `colors` from the line from `first` to `second`, extended by `overshoot`."""
    step = second - first
    shares = ((colors - first) @ step / max(step @ step, 1)).clip(-overshoot, 1 + overshoot)
    return np.asarray(np.linalg.norm(colors - first - np.multiply.outer(shares, step), axis=-1))


def _choose_background(palette: NDArray[np.float64], labels: Labels) -> int:
    """Return transparency if there is any, and else the colour of most corners. The border breaks a tie."""
    if palette.shape[1] == 4 and palette[:, 3].min() == 0:
        return int(palette[:, 3].argmin())
    border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    corner_counts = np.bincount(labels[[0, 0, -1, -1], [0, -1, 0, -1]], minlength=len(palette))
    return int((corner_counts + np.bincount(border, minlength=len(palette)) / len(border)).argmax())


def _find_regions(image: ImageArray, palette: NDArray[np.float64], labels: Labels) -> Segmentation:
    region_map = np.zeros(labels.shape, np.int32)
    color_indices: list[int] = []
    tables = []
    for color_index in sorted(range(len(palette)), key=lambda index: index != labels[0, 0]):
        mask = labels == color_index
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            continue
        crop = np.s_[top : top + height, left : left + width]
        count, components, stats, _ = cv2.connectedComponentsWithStats(mask[crop].view(np.uint8), connectivity=4)
        np.add(components, len(color_indices) - 1, out=region_map[crop], where=mask[crop])
        color_indices += [color_index] * (count - 1)
        tables.append(stats[1:] + np.array([left, top, 0, 0, 0]))
    table, count = np.concatenate(tables).astype(np.intp), len(color_indices)
    pairs = []
    for first, second in ((region_map[1:], region_map[:-1]), (region_map[:, 1:], region_map[:, :-1])):
        differs = first != second
        pairs.append(first[differs].astype(np.int64) * count + second[differs])
    neighbors: list[dict[int, int]] = [{} for _ in range(count)]
    keys, lengths = np.unique(np.concatenate(pairs), return_counts=True)
    for key, length in zip(keys.tolist(), lengths.tolist(), strict=True):
        region, other = divmod(key, count)
        neighbors[region][other] = neighbors[other][region] = neighbors[region].get(other, 0) + length
    boxes = np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]])
    return Segmentation(image, palette, region_map, np.array(color_indices), table[:, 4], boxes, neighbors)


def _list_nearby_colors(segmentation: Segmentation, region: int) -> NDArray[np.float64]:
    """Return the most frequent colours within a few pixels of `region`, other than its own."""
    left, top, right, bottom = segmentation.boxes[region].tolist()
    crop = segmentation.region_map[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3]
    is_near = cv2.dilate((crop == region).view(np.uint8), make_kernel(3)) > 0
    counts = np.bincount(segmentation.color_indices[crop[is_near]], minlength=len(segmentation.palette))
    counts[segmentation.color_indices[region]] = 0
    order = np.argsort(-counts, kind="stable")[:3]
    return segmentation.palette[order[counts[order] >= counts.max() / 5]]


def _find_artefacts(segmentation: Segmentation, noise: float, min_area: float) -> NDArray[np.intp]:
    """Return the colour index of each region, replaced by a larger neighbour's if it is a speck, a seam or a fringe."""
    areas, replacements = segmentation.areas, segmentation.color_indices.copy()
    colors = segmentation.palette[segmentation.color_indices]
    for region in np.argsort(-areas, kind="stable").tolist():
        lengths, width = segmentation.neighbors[region], segmentation.compute_width(region)
        larger = [other for other in lengths if (areas[other], -other) > (areas[region], -region)]
        if region == 0 or not larger:
            continue
        distances = np.linalg.norm(colors[larger] - colors[region], axis=1)
        is_artefact = areas[region] < min_area or areas[region] * (distances.min() / 255) ** 2 < 0.03 * (1 + noise)
        if not is_artefact and width < (5 if noise else 1.6):
            pairs = combinations_with_replacement(_list_nearby_colors(segmentation, region), 2)
            distance = min(_compute_blend_distance(colors[region], *pair, _MAX_OVERSHOOT) for pair in pairs)
            is_artefact = distance < 24 + 4 * noise
        # JPEG shifts the colour of a block, and of any small region.
        is_artefact |= areas[region] < 60 * min(noise, 10) and distances.min() < 10 + 2 * noise
        if is_artefact:
            replacements[region] = replacements[larger[distances.argmin()]]
    return replacements
