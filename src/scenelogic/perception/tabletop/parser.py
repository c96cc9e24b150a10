"""The tabletop parser: detects object centers, classifies a crop around each, and estimates its pose."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from scenelogic.errors import CannotTellError
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.batches import pin_convolutions, run_in_batches
from scenelogic.perception.routing import CONFIDENT, MISFIT_THRESHOLD, NotTabletopError, Routing, estimate_routing
from scenelogic.perception.tabletop import networks
from scenelogic.perception.tabletop.colors import discount_colors
from scenelogic.perception.tabletop.floor_regions import FloorRegion, find_floor_regions, get_full_region
from scenelogic.perception.tabletop.model import SHIPPED_WEIGHTS, TabletopModel
from scenelogic.perception.tabletop.occlusion import find_occlusions
from scenelogic.perception.tabletop.stacks import exclude_impossible_sizes, place_solids, resolve_stacked_sizes
from scenelogic.perception.tabletop.views import View, build_views, build_zoomed_views
from scenelogic.scene import Box, Camera, Pose, Scene, SceneObject, tabletop
from scenelogic.scene.geometry import enclose_points
from scenelogic.scene.outline import project_outline

type Floats = NDArray[np.float32]
type Flags = NDArray[np.bool_]

_MIN_PEAK_LOGIT, _MAX_PEAKS, _MIN_EXISTENCE = -3.0, 48, 0.1
# Two candidates of different colours with this existence logit are both real, even where they seem to intersect.
_CERTAIN_LOGIT = 8.0
# For weights with no output for stacks, which leave the decision to geometry.
_PRIOR_STACKED_LOGIT = -1.5
# Test-time augmentations of an uncertain object's crop: whether it is mirrored, and the scale of its radius.
_AUGMENTATIONS = ((False, 1.0), (True, 1.0), (False, 1.08), (True, 0.93))
# An object is uncertain if the most probable value of any attribute has a lower probability than this.
_AUGMENTATION_THRESHOLD = 0.95
# A view's misfit is the median log error of its objects' sizes and aspect ratios.
_MAX_UNZOOMED_MISFIT, _MAX_OBJECT_MISFIT = 0.11, 0.15
_MISSING_OBJECT_COST, _FIRST_VIEW_BONUS = 0.04, 0.02
# The batch sizes of the center detector and of the attribute network. A CPU gains little from larger ones.
_CPU_BATCH_SIZES, _GPU_BATCH_SIZES = (2, 16), (16, 128)


class _CropSet(NamedTuple):
    """Crops to classify: rows of x, y and radius in `pixels`, and whether each is mirrored."""

    pixels: ImageArray
    circles: Floats
    mirrored: Flags


@dataclass(frozen=True)
class _Candidates:
    """One row for each candidate: its x, y and radius, and the attribute network's logits and regressions."""

    circles: Floats
    existence: Floats
    log_aspect: Floats
    rotation: Floats
    logits: Floats
    stacked: Floats


class _Source(NamedTuple):
    """An image without its tint, the region to parse, and the number of tabletops of similar size in the image."""

    image: ImageArray
    region: FloorRegion
    region_count: int


class _ViewParse(NamedTuple):
    """The objects detected in one view, with boxes in the image's pixels, and their goodness of fit."""

    view: View
    objects: list[SceneObject]
    misfit: float
    net_fitted_count: int
    routing: Routing
    stack_probability: float
    is_zoomed: bool = False

    @property
    def cost(self) -> float:
        return self.misfit + _MISSING_OBJECT_COST * (1 - self.routing.probability - self.net_fitted_count)


class TabletopParser:
    """Parses images like CLEVR's, or like the training images of `weights`. Scenes are independent of batching.

    With `wary`, it rejects an image that is probably not of CLEVR's table.
    """

    def __init__(self, weights: Path | None = None, device: torch.device | None = None, *, wary: bool = True) -> None:
        self.device, self.rejects_photos = device or torch.device("cpu"), wary
        self.model = TabletopModel.load(weights or SHIPPED_WEIGHTS)
        networks.fuse_batch_norms(self.model)
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._image_batch, self._crop_batch = _CPU_BATCH_SIZES if self.device.type == "cpu" else _GPU_BATCH_SIZES
        self._pad = not pin_convolutions(self.model, self.device)
        # A linear layer's rounding depends on the thread count. In float64 the difference is negligible.
        for layer in (self.model.reader.gather, self.model.reader.place, self.model.reader.head):
            layer.cpu().double()
        self.config, self.vocabulary = self.model.config, self.model.config.vocabulary
        self._splits = np.cumsum([len(values) for values in self.config.values.values()])[:-1]

    @torch.inference_mode()
    def perceive_batch(self, images: Sequence[ImageArray]) -> list[Scene | CannotTellError]:
        """Return the scene of each RGB image, with boxes in its pixels, or the reason that it is not a tabletop."""
        sources = {index: source for index, image in enumerate(images) if (source := self._prepare_source(image))}
        parses = self._parse_sources(sources, build_views)
        uncertain = {index: sources[index] for index, parse in parses.items() if self._may_be_zoomed(parse)}
        for index, zoomed in self._parse_sources(uncertain, build_zoomed_views).items():
            if zoomed.routing.probability > 0.9:
                parses[index] = zoomed._replace(is_zoomed=True)
        scenes = {index: self._build_scene(source, parses[index]) for index, source in sources.items()}
        reason = "the image does not show a bare grey tabletop"
        return [scenes[index] if index in scenes else NotTabletopError(reason) for index in range(len(images))]

    def _prepare_source(self, image: ImageArray) -> _Source | None:
        """Find the tabletop in `image` and remove its tint. Return None if there is none and photos are rejected."""
        regions = find_floor_regions(image) if self.config.studio_floor or self.rejects_photos else []
        if not regions:
            return None if self.rejects_photos else _Source(image, get_full_region(image), 1)
        region_count = sum(2 * math.prod(region.size) > math.prod(regions[0].size) for region in regions)
        return _Source(regions[0].floor.remove_tint(image), regions[0], region_count)

    def _may_be_zoomed(self, parse: _ViewParse) -> bool:
        is_uncertain = parse.misfit > _MAX_UNZOOMED_MISFIT or parse.routing.probability < 0.9
        return self.config.studio_floor and is_uncertain and parse.routing.probability > 0

    def _parse_sources(
        self, sources: dict[int, _Source], build: Callable[[ImageArray, FloorRegion, tuple[int, int]], list[View]]
    ) -> dict[int, _ViewParse]:
        """Return the best parse of each source, among the views of it that `build` returns."""
        if not sources:
            return {}
        size = self.config.camera.size
        views = {index: build(source.image, source.region, size) for index, source in sources.items()}
        candidates = iter(self._detect_candidates([view.pixels for group in views.values() for view in group]))
        best = {}
        for index, group in views.items():
            parses = [self._parse_view(view, next(candidates), sources[index].region) for view in group]
            best[index] = min(parses, key=lambda parse: parse.cost - _FIRST_VIEW_BONUS * (parse.view is group[0]))
        return best

    def _parse_view(self, view: View, raw: _Candidates | None, region: FloorRegion) -> _ViewParse:
        objects, misfits, stack_probability = self._build_objects(raw, view, region) if raw else ([], [], 1.0)
        misfit = statistics.median(misfits) if misfits else MISFIT_THRESHOLD
        background = ~region.floor.get_mask(_get_region_boxes(objects, region), padded=True)
        unexplained_count = region.floor.count_unexplained_cells(background)
        routing = estimate_routing(objects, misfit, unexplained_count, region.floor.measure_texture(background))
        # A stretched view reads one tall solid as several, so an object of implausible size counts against it.
        pairs = zip(objects, misfits, strict=True)
        net_fitted_count = sum(
            1 if error < _MAX_OBJECT_MISFIT else -1 for member, error in pairs if member.existence > CONFIDENT
        )
        return _ViewParse(view, objects, misfit, net_fitted_count, routing, stack_probability)

    def _build_scene(self, source: _Source, parse: _ViewParse) -> Scene | CannotTellError:
        probability, reason = parse.routing if self.rejects_photos else (1.0, "")
        if probability < 0.5:
            return NotTabletopError(reason, probability)
        objects, region, camera = parse.objects, source.region, self.config.camera
        if region.floor.is_visible or not region.floor.chroma.any():
            boxes = _get_region_boxes(objects, region)
            objects = discount_colors(objects, boxes, region.floor, self.config.values["color"])
        if parse.is_zoomed:
            objects = _discount_sizes(objects, self.config.values["size"])
        relations = {tabletop.HIDDEN.name: find_occlusions(objects, camera)}
        # Estimated positions are compared by sign: the unknown camera moves them by as much as CLEVR's margin.
        frame = replace(self.config.frame, margin=0.0)
        size = source.image.shape[1], source.image.shape[0]
        image_camera = parse.view.to_image_camera(camera, size)
        # Of several tabletops in one image, only the largest is parsed.
        confidence = round(probability * parse.stack_probability / source.region_count, 2)
        return Scene(tuple(objects), self.vocabulary, frame, size, image_camera, relations, "tabletop", confidence)

    def _run_network(self, network: torch.nn.Module, images: ImageArray, batch_size: int) -> torch.Tensor:
        to_input = partial(networks.to_input_tensor, device=self.device)
        return run_in_batches(lambda batch: network(to_input(batch)), images, batch_size, pad=self._pad).cpu()

    def _detect_candidates(self, views: list[ImageArray]) -> list[_Candidates | None]:
        """Return the classified candidates in each of `views`, or None for a view with no detections."""
        downscaled = np.stack([networks.downscale_image(view) for view in views])
        cells = self._run_network(self.model.finder, downscaled, self._image_batch)
        detections = networks.detect_centers(cells, _MIN_PEAK_LOGIT, _MAX_PEAKS)
        circles = {index: networks.to_circles(centers) for index, centers in enumerate(detections) if centers}
        requests = {index: _CropSet(views[index], rows, np.zeros(len(rows), bool)) for index, rows in circles.items()}
        raw = self._classify_crops(requests)
        self._refine_uncertain(views, raw)
        # The center detector has more context and the attribute network more detail, so their logits are combined.
        for index, result in raw.items():
            logits = detections[index].data["logits"]
            existence, stacked = result.existence + 1.5 * (logits[:, 0] + 1), 0.75 * (result.stacked + logits[:, 1:])
            raw[index] = replace(result, existence=existence, stacked=stacked)
        return [raw.get(index) for index in range(len(views))]

    def _refine_uncertain(self, views: list[ImageArray], raw: dict[int, _Candidates]) -> None:
        """Replace each uncertain row of `raw` with its mean over `_AUGMENTATIONS`, in place."""
        mirrored = [is_mirrored for is_mirrored, _ in _AUGMENTATIONS]
        scales = np.array([(1, 1, scale) for _, scale in _AUGMENTATIONS], np.float32)[:, None]
        uncertain = {index: rows for index, result in raw.items() if len(rows := self._find_uncertain(result))}
        requests = {}
        for index, rows in uncertain.items():
            circles = (raw[index].circles[rows] * scales).reshape(-1, 3)
            requests[index] = _CropSet(views[index], circles, np.repeat(mirrored, len(rows)))
        for index, augmented in self._classify_crops(requests).items():
            rows = uncertain[index]
            for name, array in vars(raw[index]).items():
                array[rows] = getattr(augmented, name).reshape(len(_AUGMENTATIONS), *array[rows].shape).mean(axis=0)

    def _find_uncertain(self, raw: _Candidates) -> NDArray[np.intp]:
        confidence = np.min([values.max(axis=1) for values in self._apply_softmax(raw.logits)], axis=0)
        return np.flatnonzero((raw.existence > -4) & ((confidence < _AUGMENTATION_THRESHOLD) | (raw.existence < 4)))

    def _classify_crops(self, requests: dict[int, _CropSet]) -> dict[int, _Candidates]:
        """Run the attribute network. The crops of all `requests` share the batches of its convolutions."""
        if not requests:
            return {}
        crops = np.concatenate([_extract_crops(request) for request in requests.values()])
        features = self._run_network(self.model.reader.body, crops, self._crop_batch)
        chunks = features.double().split([len(request.circles) for request in requests.values()])
        return dict(zip(requests, map(self._decode_features, requests.values(), chunks, strict=True), strict=True))

    def _decode_features(self, request: _CropSet, features: torch.Tensor) -> _Candidates:
        pixels, circles, mirrored = request
        positions = circles.copy()
        positions[mirrored, 0] = pixels.shape[1] - positions[mirrored, 0]
        normalized = networks.to_position_tensor(positions, features.device).double()
        outputs = self.model.reader.apply_head(features, normalized)
        existence, geometry, rotation = (tensor.numpy() for tensor in outputs[:3])
        geometry[mirrored, 0] *= -1
        rotation[mirrored, 0] *= -1
        centers = circles[:, :2] + geometry[:, :2] * circles[:, 2:]
        refined = np.column_stack([centers, circles[:, 2] * np.exp(geometry[:, 2].clip(-1, 1))])
        logits = torch.cat(outputs.attributes, 1).numpy()
        return _Candidates(refined, existence, geometry[:, 3], rotation, logits, outputs.stacked.numpy())

    def _apply_softmax(self, logits: Floats) -> list[Floats]:
        weights = [np.exp(part - part.max(axis=1, keepdims=True)) for part in np.split(logits, self._splits, axis=1)]
        return [np.divide(part, part.sum(axis=1, keepdims=True)) for part in weights]

    def _build_objects(
        self, raw: _Candidates, view: View, region: FloorRegion
    ) -> tuple[list[SceneObject], list[float], float]:
        """Return the objects from left to right, the misfit of each, and the probability of their stacking."""
        camera, values = self.config.camera, self.config.values
        existence = 1 / (1 + np.exp(-raw.existence.clip(-30, 30)))
        probabilities = dict(zip(values, self._apply_softmax(raw.logits), strict=True))
        size_extents = np.array([self.config.extents[size] for size in values["size"]])
        if not self.config.stacks:
            probabilities["size"] = exclude_impossible_sizes(raw.circles, probabilities["size"], size_extents, camera)
        extents = size_extents[probabilities["size"].argmax(axis=1)]
        stacked = raw.stacked[:, 0] if self.config.stacks else np.full(len(extents), _PRIOR_STACKED_LOGIT, np.float32)
        centres = (raw.circles[:, :2] - view.offset) / view.scale
        padding = raw.circles[:, 2:] / view.scale
        is_inside = ((centres + padding > region[:2]) & (centres - padding < region[2:4])).all(axis=1)
        is_eligible = (existence >= _MIN_EXISTENCE) & is_inside
        kept = _suppress_duplicates(
            raw, extents, probabilities["color"].argmax(axis=1), stacked > 0, is_eligible, camera
        )
        kept.sort(key=lambda row: raw.circles[row, 0])
        sizes = probabilities["size"]
        sizes[kept] = resolve_stacked_sizes(raw.circles[kept], sizes[kept], size_extents, stacked[kept], camera)
        extents = size_extents[sizes.argmax(axis=1)]
        placements = place_solids(raw.circles[kept], extents[kept], stacked[kept], camera, existence[kept] >= 0.5)
        depths = camera.project(placements.positions)[:, 2].tolist()
        if not self.config.stacks:
            # Networks trained without stacks misclassify the shadow under a stacked solid as a reflection in metal.
            supports = [kept[index] for index in placements.supports if index >= 0]
            materials = probabilities["material"]
            materials[supports] = 0.2 * materials[supports] + 0.8 / materials.shape[1]
        objects, misfits = [], []
        for index, row in enumerate(kept):
            attributes = {name: _to_distribution(values[name], table[row]) for name, table in probabilities.items()}
            shape = max(attributes["shape"], key=attributes["shape"].__getitem__)
            yaw = (camera.heading + math.atan2(*raw.rotation[row]) / 4) % (math.pi / 2) if shape == "cube" else 0.0
            (x, y, z), extent = placements.positions[index].round(3).tolist(), float(extents[row])
            # The camera's position is uncertain, which matters more far from the center of the table.
            error = round(0.03 + 0.01 * math.hypot(x, y), 3)
            pose = Pose((x, y, z), (extent, extent, extent), round(yaw, 3), error)
            box = _clip_box(view.to_image_box(enclose_points(project_outline(shape, pose, camera))), region)
            objects.append(SceneObject(index, attributes, box, pose, round(float(existence[row]), 4)))
            size_ratio = 2 * raw.circles[row, 2] * depths[index] / (extent * camera.focal)
            misfits.append(abs(math.log(max(size_ratio, 1e-3))) + abs(float(raw.log_aspect[row])))
        return objects, misfits, placements.probability


def _suppress_duplicates(
    raw: _Candidates,
    extents: NDArray[np.float64],
    colors: NDArray[np.intp],
    is_stacked: Flags,
    is_eligible: Flags,
    camera: Camera,
) -> list[int]:
    """Return the eligible rows, without the weaker of two candidates that would be intersecting solids."""
    positions = camera.unproject(raw.circles[:, :2], extents / 2)
    is_eligible = is_eligible & (camera.project(positions)[:, 2] > 0)
    floor_distances = np.linalg.norm(positions[:, None, :2] - positions[:, :2], axis=2)
    # A stacked solid is not where its line of sight meets the floor.
    is_apart = (floor_distances > 0.35 * (extents[:, None] + extents)) | (is_stacked[:, None] != is_stacked)
    is_apart |= (colors[:, None] != colors) & (np.minimum(raw.existence[:, None], raw.existence) > _CERTAIN_LOGIT)
    pixel_distances = np.linalg.norm(raw.circles[:, None, :2] - raw.circles[:, :2], axis=2)
    is_apart &= pixel_distances > 0.3 * np.minimum(raw.circles[:, 2:], raw.circles[:, 2])
    kept: list[int] = []
    for row in np.argsort(-raw.existence).tolist():
        if is_eligible[row] and is_apart[row, kept].all():
            kept.append(row)
    return kept


def _clip_box(box: Box, region: FloorRegion) -> Box:
    limits = 2 * [(region.left, region.right), (region.top, region.bottom)]
    return Box(*(round(float(min(max(edge, low), high)), 1) for edge, (low, high) in zip(box, limits, strict=True)))


def _get_region_boxes(objects: Sequence[SceneObject], region: FloorRegion) -> list[Box]:
    boxes, x, y = (member.box for member in objects if member.box), region.left, region.top
    return [Box(box.left - x, box.top - y, box.right - x, box.bottom - y) for box in boxes]


def _discount_sizes(objects: list[SceneObject], sizes: list[str]) -> list[SceneObject]:
    """At an unknown zoom, objects that are all one size could be any size."""
    if len({member.value("size") for member in objects if member.present}) > 1:
        return objects
    discounted = []
    for member in objects:
        probabilities = {size: 0.1 * (size == member.value("size")) + 0.9 / len(sizes) for size in sizes}
        discounted.append(replace(member, attributes={**member.attributes, "size": probabilities}))
    return discounted


def _extract_crops(request: _CropSet) -> ImageArray:
    windows = (networks.crop_window(request.pixels, *circle) for circle in request.circles.tolist())
    crops = np.stack([networks.resample_window(window) for window in windows])
    crops[request.mirrored] = crops[request.mirrored, :, ::-1]
    return crops


def _to_distribution(values: list[str], probabilities: Floats) -> dict[str, float]:
    """Return the probabilities by value, rounded to four decimals, without those that round to zero."""
    rounded = {value: round(probability, 4) for value, probability in zip(values, probabilities.tolist(), strict=True)}
    best = max(rounded, key=rounded.__getitem__)
    others = {value: probability for value, probability in rounded.items() if probability and value != best}
    return {best: round(1 - sum(others.values()), 4), **others}
