"""Candidate transforms from a region of an image to the tabletop camera's frame."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.tabletop.floor_regions import FloorRegion
from scenelogic.perception.tabletop.networks import fit_to_frame
from scenelogic.scene import Box, Camera

# Log aspect ratios within the tolerance are equal. Beyond the maximum, only a squeeze is tried.
_ASPECT_TOLERANCE, _MAX_ASPECT_CHANGE = 0.02, 1.2
_ZOOMS = 0.58, 0.7, 0.84, 1.2, 1.44, 1.73, 2.07, 2.5, 3.0


class View(NamedTuple):
    """`pixels` is in the camera's frame, where the image's pixel p lies at `p * scale + offset`."""

    pixels: ImageArray
    offset: NDArray[np.float64]
    scale: tuple[float, float]

    def to_image_camera(self, camera: Camera, size: tuple[int, int]) -> Camera | None:
        """Return `camera` for an image of `size`, or None if the view is squeezed or off the image's centre."""
        shift = np.divide(size, 2) * self.scale + self.offset - np.divide(camera.size, 2)
        if abs(math.log(self.scale[0] / self.scale[1])) >= _ASPECT_TOLERANCE or np.abs(shift).max() > 3:
            return None
        return Camera(camera.position, camera.target, camera.focal / self.scale[0], size)

    def to_image_box(self, box: Box) -> Box:
        return Box(*((np.reshape(box, (2, 2)) - self.offset) / self.scale).ravel().tolist())


def build_views(image: ImageArray, region: FloorRegion, camera_size: tuple[int, int]) -> list[View]:
    """Return the views of `region` as squeezed, or as cropped or extended along one axis, the likeliest first.

    If only the whole image has the camera's aspect ratio, its frame may be drawn over the tabletop, not around it.
    """
    scale_x, scale_y = camera_size[0] / region.size[0], camera_size[1] / region.size[1]
    aspect_change = abs(math.log(scale_x / scale_y))
    scales = [(scale_x, scale_y)]
    if _ASPECT_TOLERANCE <= aspect_change <= _MAX_ASPECT_CHANGE:
        scales += [(scale_x, scale_x), (scale_y, scale_y)]
    views = [_build_view(image, region, scale, camera_size) for scale in scales]
    height, width = image.shape[:2]
    scale_x, scale_y = camera_size[0] / width, camera_size[1] / height
    is_most_of_image = 0.5 <= math.prod(region.size) / (width * height) < 1
    if is_most_of_image and abs(math.log(scale_x / scale_y)) < _ASPECT_TOLERANCE / 4:
        full_region = FloorRegion(0, 0, width, height, region.floor)
        views.insert(0, _build_view(image, full_region, (scale_x, scale_y), camera_size))
    return views


def build_zoomed_views(image: ImageArray, region: FloorRegion, camera_size: tuple[int, int]) -> list[View]:
    """Return the views of `region` that undo a range of zooms."""
    scale = math.sqrt(math.prod(camera_size) / math.prod(region.size))
    return [_build_view(image, region, (scale / zoom, scale / zoom), camera_size) for zoom in _ZOOMS]


def _build_view(
    image: ImageArray, region: FloorRegion, scale: tuple[float, float], camera_size: tuple[int, int]
) -> View:
    pixels, offset = fit_to_frame(region.crop(image), scale, camera_size)
    return View(pixels, offset - np.multiply((region.left, region.top), scale), scale)
