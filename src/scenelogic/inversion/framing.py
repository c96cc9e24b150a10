"""Converts any image to a language's target: scaled until its longer side fills the canvas, aligned top left."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages import DrawingLanguage

type Color = tuple[int, int, int]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
INKS = ("auto", "light", "dark", "other")

_MAX_SIDE = 4096
# In levels: the minimum contrast of ink, the maximum range of one tone, and the maximum standard deviation of noise.
_MIN_CONTRAST, _TONE_RANGE, _MAX_NOISE = 6, 48, 10
# The range of pure noise is less than this many standard deviations.
_NOISE_SPAN = 14
_MAX_OUTLIER_SHARE = 0.04
_KERNEL = np.ones((5, 5), np.uint8)
_TOO_MANY_TONES = "the image has more than two tones, as a photo does, so only its silhouette was fitted"


@dataclass(frozen=True)
class ImageSpec:
    """The size of an image in pixels, and the colours for a language that draws in one tone."""

    width: int
    height: int
    paper: Color = BLACK
    ink: Color = WHITE
    is_paper_transparent: bool = False

    def fit_shape(self, side: int) -> tuple[int, int]:
        """Return the row and column counts of the image when it is scaled to fit a square canvas of `side` pixels."""
        scale = side / max(self.width, self.height)
        return max(1, round(self.height * scale)), max(1, round(self.width * scale))


@dataclass(frozen=True, eq=False)
class FramedImage:
    """An image converted to a search target.

    `coverage` is the ink alone, at about the original size. `failure_reason` says why no program can be correct.
    `assumes_light_ink` marks an image that appears dark on light but was read as light on dark because of its size.
    """

    spec: ImageSpec
    target: ImageArray
    coverage: ImageArray | None = None
    failure_reason: str | None = None
    assumes_light_ink: bool = False


def resize_image(image: ImageArray, rows: int, columns: int) -> ImageArray:
    method = cv2.INTER_AREA if rows * columns <= image.shape[0] * image.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (columns, rows), interpolation=method), np.uint8)


def is_blank(image: ImageArray) -> bool:
    """Return whether `image` has no contrast above its noise, at full size and when downsampled."""
    if not all(map(_is_noise, cv2.split(image))):
        return False
    return min(image.shape[:2]) < 64 or is_blank(resize_image(image, image.shape[0] // 4, image.shape[1] // 4))


def _is_noise(plane: np.ndarray) -> bool:
    # In Gaussian noise, the median difference between two pixels is about the standard deviation.
    levels = plane[:: 1 + len(plane) // 64].astype(np.int16)
    differences = np.abs(levels[:, 2:] - levels[:, :-2])
    noise = min(float(np.median(differences)), _MAX_NOISE) if differences.size >= 256 else 0
    return int(plane.max()) - int(plane.min()) < _MIN_CONTRAST + _NOISE_SPAN * noise


def is_outline(target: ImageArray) -> bool:
    """Return whether the rarer tone of the silhouette `target` occurs only in thin strokes."""
    rarer = min(target > 128, target < 128, key=np.count_nonzero).view(np.uint8)
    return not cv2.erode(rarer, np.ones((4, 4), np.uint8)).any() and min(cv2.boundingRect(rarer)[2:]) > 16


def choose_backdrop(image: ImageArray, alpha: ImageArray) -> str:
    """Return "black" if most opaque pixels that border the transparent background are nearly white, else "white"."""
    opaque = alpha > alpha.max() // 2
    boundary = opaque & (cv2.erode(opaque.view(np.uint8), _KERNEL) == 0)
    is_white = image[boundary].min(axis=1) > 255 - _TONE_RANGE // 2
    return "black" if is_white.size and is_white.mean() > 0.5 else "white"


def frame_silhouette(image: ImageArray, language: DrawingLanguage, ink: str) -> FramedImage:
    """Frame `image` for a one-tone language. The target is white on black, and half covered outside the image."""
    spec = ImageSpec(image.shape[1], image.shape[0])
    if max(image.shape) > _MAX_SIDE:
        image = resize_image(image, *spec.fit_shape(_MAX_SIDE))
    coverage, darker, lighter = _separate_tones(image)
    assumes_light_ink = False
    if ink == "auto":
        # The paper has the tone of most corners, and the border breaks a tie.
        has_light_paper = bool((_get_corners(coverage) >= 128).sum() + (_get_border(coverage) >= 128).mean() > 2.5)
        assumes_light_ink = has_light_paper and language.name == "csg2d" and _may_be_rendering(image, language.size)
        ink = "dark" if has_light_paper and not assumes_light_ink else "light"
    reason = None if _has_two_tones(image, coverage, spec, darker, lighter) else _TOO_MANY_TONES
    if ink == "dark":
        coverage, darker, lighter = ~coverage, lighter, darker
    spec = replace(spec, paper=darker, ink=lighter)
    return FramedImage(spec, _fit_to_canvas(coverage, spec, language.size, 128), coverage, reason, assumes_light_ink)


def frame_sketch(image: ImageArray, language: DrawingLanguage) -> FramedImage:
    """Frame `image` as dark strokes on white, regardless of its pen colour, paper colour and lighting."""
    spec = ImageSpec(image.shape[1], image.shape[0])
    small = resize_image(image, *spec.fit_shape(language.size))
    grey = ~small.min(axis=2) if np.median(small) >= np.mean(small) else small.max(axis=2)
    strokes = np.asarray(cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((11, 11), np.uint8)), np.uint8)
    strokes = _scale_levels(strokes, max(int(strokes.max()), 2))
    reason = None if 0 < np.mean(strokes > 32) < 0.3 else "the image is not an outline on plain paper"
    return FramedImage(spec, _fit_to_canvas(~strokes, spec, language.size, 255), failure_reason=reason)


def frame_like(image: ImageArray, example: ImageArray) -> FramedImage:
    """Frame `image` with the size and channels of the rendering `example`, padded with its most frequent level."""
    spec = ImageSpec(image.shape[1], image.shape[0])
    levels = image if example.ndim == 3 else np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
    return FramedImage(spec, _fit_to_canvas(levels, spec, len(example), int(np.bincount(example.ravel()).argmax())))


def _fit_to_canvas(image: ImageArray, spec: ImageSpec, side: int, padding: int) -> ImageArray:
    rows, columns = spec.fit_shape(side)
    canvas = np.full((side, side, *image.shape[2:]), padding, np.uint8)
    canvas[:rows, :columns] = resize_image(image, rows, columns)
    return canvas


def _separate_tones(image: ImageArray) -> tuple[ImageArray, Color, Color]:
    """Return each pixel's coverage by the lighter tone, then the darker and the lighter tone.

    Pixels are ranked by their distance from the most frequent colour, so the tones may differ in hue alone.
    """
    sample = image[:: 1 + image.shape[0] // 128, :: 1 + image.shape[1] // 128].reshape(-1, 3)
    bins = (sample >> 5).astype(np.intp) @ (64, 8, 1)
    common = _round_color(np.median(sample[bins == np.bincount(bins).argmax()], axis=0))
    distance = _compute_distance(image, np.full_like(image, common))
    far = distance > cv2.threshold(distance, 0, 255, cv2.THRESH_OTSU)[0]
    # Antialiased edges of thin shapes would bias the other tone, so it is estimated from the most distant pixels.
    level = np.percentile(distance[far], 75, method="nearest") if far.any() else distance.max()
    other = _round_color(image[distance == level][:10_000].mean(axis=0))
    coverage = _scale_levels(distance, max(int(level), 1))
    return (coverage, common, other) if sum(other) >= sum(common) else (~coverage, other, common)


def _compute_distance(image: np.ndarray, other: np.ndarray) -> ImageArray:
    """Return the absolute difference of each pixel, in the channel that differs most."""
    red, green, blue = cv2.split(cv2.absdiff(image, other))
    return np.asarray(np.maximum(np.maximum(red, green), blue), np.uint8)


def _scale_levels(levels: np.ndarray, max_level: int) -> ImageArray:
    return np.asarray(cv2.convertScaleAbs(levels, alpha=255 / max_level), np.uint8)


def _round_color(levels: np.ndarray) -> Color:
    red, green, blue = map(round, levels.tolist())
    return red, green, blue


def _get_border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _get_corners(image: np.ndarray) -> np.ndarray:
    return np.asarray(image[[0, 0, -1, -1], [0, -1, 0, -1]])


def _may_be_rendering(image: ImageArray, canvas_size: int) -> bool:
    """Return whether CSG2D may have drawn `image` white on black. Its shapes rarely cover all four corners."""
    return image.shape[:2] == (canvas_size, canvas_size) and bool(_get_corners(image).min() < 128)


def _has_two_tones(image: ImageArray, coverage: ImageArray, spec: ImageSpec, darker: Color, lighter: Color) -> bool:
    """Return whether nearly every pixel away from the edges is close to `darker` or `lighter`.

    Low contrast tightens the tolerance, which then applies to a blurred copy so that noise does not count.
    """
    shape = spec.fit_shape(min(256, max(spec.width, spec.height)))
    small, light = resize_image(image, *shape), resize_image(255 * (coverage >= 128).view(np.uint8), *shape)
    expected = np.array([darker, lighter], np.uint8)[(light >= 128).view(np.uint8)]
    on_edge = cv2.morphologyEx(light, cv2.MORPH_GRADIENT, _KERNEL) > 0
    tolerance = max(np.abs(np.subtract(lighter, darker)).max() / 3, _MIN_CONTRAST)
    outliers = _compute_distance(small, expected) > _TONE_RANGE
    outliers |= _compute_distance(cv2.blur(small, (3, 3)), expected) > tolerance
    rarer_tone_area = min(int(np.sum(light >= 128)), int(np.sum(light < 128)))
    return bool(np.count_nonzero(outliers & ~on_edge) <= _MAX_OUTLIER_SHARE * max(rarer_tone_area, 100))
