"""CSG2D programs whose target is a hand-drawn outline, black on white."""

from dataclasses import replace

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.csg2d import CSG2D, SIZE, get_frame, get_terms, paint
from scenelogic.inversion.languages.definition import Frame, Match
from scenelogic.language.tree import Node

_SUPERSAMPLED_SIZE = 2 * SIZE
# Standard deviations in pixels: of a shape's centre and size, and of the ends of a stroke.
_SHAPE_NOISE, _STROKE_NOISE = 2.0, 0.6
_DISTANCE_SCALE, _MAX_DISTANCE = 3.0, 7.0


def draw_sketch(program: Node, rng: np.random.Generator) -> ImageArray:
    """Render the outline of a left-nested `program` with random noise that imitates a freehand sketch."""
    mask = np.zeros((_SUPERSAMPLED_SIZE, _SUPERSAMPLED_SIZE), np.uint8)
    noise_scale = rng.uniform(0.5, 1.2)
    for sign, shape in get_terms(program):
        noise = rng.normal(0, noise_scale * np.array([_SHAPE_NOISE] * 4 + [1.0]))
        paint(mask, shape.name, Frame(*(get_frame(shape) + noise).tolist()), sign)
    strokes = [np.zeros((0, 2, 2))]
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        corners = cv2.approxPolyDP(contour, 1.2, closed=True)[:, 0]
        ends = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
        on_border = np.any((ends.max(axis=1) <= 1) | (ends.min(axis=1) >= _SUPERSAMPLED_SIZE - 2), axis=1)
        jittered = corners + rng.normal(0, 2 * noise_scale * _STROKE_NOISE, corners.shape)
        ends = np.stack([jittered, np.roll(jittered, 1, axis=0)], axis=1)
        # Long strokes are drawn one by one, so they overshoot or fall short.
        is_long = np.abs(ends[:, 0] - ends[:, 1]).max(axis=1) > 30
        ends += is_long[:, None, None] * rng.normal(0, 2 * noise_scale * _STROKE_NOISE, ends.shape)
        strokes.append(ends[~on_border])
    paper = np.full_like(mask, 255)
    lines = list(np.concatenate(strokes).round().astype(np.int32))
    cv2.polylines(paper, lines, isClosed=False, color=int(rng.integers(128)), thickness=int(rng.integers(1, 4)))
    return np.asarray(cv2.resize(paper, (SIZE, SIZE), interpolation=cv2.INTER_AREA))


def compare_outlines(image: ImageArray, sketch: ImageArray) -> Match:
    """Score how close the edges of `image` are to the ink of `sketch`, and the reverse.

    The goal is that little of either is far from the other. Most programs meet it on their own sketches.
    """
    edge = cv2.morphologyEx((image >= 128).astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    ink = ~sketch > 0.4 * (255 - sketch.min())
    if not edge.any() or not ink.any():
        return Match(0.0, False)
    pairs = (edge, ink), (ink, edge)
    distances = [cv2.distanceTransform((~to).astype(np.uint8), cv2.DIST_L2, 3)[source] for source, to in pairs]
    precision, recall = (float(np.mean(1 / (1 + (values / _DISTANCE_SCALE) ** 2))) for values in distances)
    score = 2 * precision * recall / (precision + recall)
    return Match(score, score > 0.7 and all(np.mean(values > _MAX_DISTANCE) < 0.05 for values in distances))


CSG2D_SKETCH = replace(CSG2D, name="csg2d-sketch", compare=compare_outlines, imitate=draw_sketch)
