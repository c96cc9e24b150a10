"""Synthetic negative examples, from which the attribute network learns to reject unknown shapes."""

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray

_SIDE = 96


def paste_random_shape(crop: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Return `crop` with an irregular, textured shape pasted over its center."""
    mask = np.zeros((_SIDE, _SIDE), np.uint8)
    scale = np.exp(rng.normal(0, 0.3, 2)) * rng.uniform(16, 42)
    for part in range(rng.integers(1, 4)):
        angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(7, 30)))
        radii = np.exp(rng.normal(0, rng.uniform(0.02, 0.3), len(angles))) * (0.6 if part else 1.0)
        centre = _SIDE / 2 + rng.normal(0, 16 if part else 3, 2)
        corners = centre + np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] * scale
        cv2.fillPoly(mask, [corners.astype(np.int32)], 255)

    base, saturation = rng.uniform(15, 235), rng.uniform(0, 70)
    tint = rng.normal(0, saturation, 3)

    def sample_color() -> list[float]:
        return list((base + tint + rng.normal(0, 40) + rng.normal(0, saturation / 3, 3)).clip(0, 255).tolist())

    pattern = np.full((_SIDE, _SIDE, 3), sample_color(), np.float32)
    for _ in range(int(rng.exponential(25))):
        x, y = rng.integers(_SIDE, size=2).tolist()
        width, height = (1 + rng.exponential(7, 2)).astype(int).tolist()
        if rng.random() < 0.6:
            cv2.ellipse(pattern, (x, y), (width, height), rng.uniform(0, 180), 0, 360, sample_color(), -1)
        else:
            cv2.rectangle(pattern, (x - width, y - height), (x + width, y + height), sample_color(), -1)
    noise = sum(
        cv2.resize(rng.normal(0, rng.uniform(0, 0.16), (cells, cells)).astype(np.float32), (_SIDE, _SIDE))
        for cells in (3, 9, 30)
    )
    texture = cv2.GaussianBlur(pattern, (5, 5), rng.uniform(0.3, 2)) * np.exp(noise)[..., None]
    size = crop.shape[1], crop.shape[0]
    alpha = cv2.resize(mask, size, interpolation=cv2.INTER_AREA)[..., None] / 255
    blended = crop * (1 - alpha) + cv2.resize(texture, size, interpolation=cv2.INTER_AREA) * alpha
    return np.asarray(blended.clip(0, 255), np.uint8)
