"""The tabletop parser's networks: one detects object centers, and one classifies a crop around each center."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from scenelogic.formats.pictures import ImageArray
from scenelogic.scene.detections import Detections, Floats

# The center detector's input is downscaled, and its output is a grid of cells. CELL_SIZE is in full-size pixels.
DOWNSCALE_FACTOR, CELL_SIZE = 2, 8
# The attribute network's input is a square of WINDOW_RADII radii, resampled to CROP_SIZE pixels.
WINDOW_RADII, CROP_SIZE = 3.7, 48
TYPICAL_RADIUS = 24.0


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor, skip: Tensor | None = None) -> Tensor:
        features = self.norm(self.conv(features))
        return functional.relu(features if skip is None else features + skip, inplace=True)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = ConvBlock(width, width), ConvBlock(width, width)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.second(self.first(features), features)
        return result


class CenterDetector(nn.Module):
    """Outputs for each cell: the logit that it contains a center, that center's offset in cells, and its log radius.

    With `stacks`, a fifth channel is the logit that the object rests on another.
    """

    def __init__(self, stacks: bool) -> None:
        super().__init__()
        self.fine = nn.Sequential(ConvBlock(3, 16, 2, 4), ConvBlock(16, 32, 2), ConvBlock(32, 32))
        self.middle = nn.Sequential(ConvBlock(32, 64, 2), ResidualBlock(64))
        self.coarse = nn.Sequential(ConvBlock(64, 96, 2), ResidualBlock(96), ConvBlock(96, 64, kernel=1))
        self.merge = nn.Sequential(ConvBlock(64, 64), ConvBlock(64, 32, kernel=1))
        self.head = nn.Sequential(ConvBlock(32, 32), nn.Conv2d(32, 4 + stacks, 1))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        middle = self.middle(fine)
        middle = self.merge(middle + functional.interpolate(self.coarse(middle), scale_factor=2))
        cells: Tensor = self.head(fine + functional.interpolate(middle, scale_factor=2)).float()
        return cells - cells.new_tensor([4.0, 0, 0, 0, 0])[: cells.shape[1], None, None]


class AttributeOutputs(NamedTuple):
    """One row for each crop. `geometry` is the center's offset in radii, then the log corrections to the radius and
    the aspect ratio. `rotation` is the sine and cosine of four times a cube's yaw. `stacked` is the logit that the
    object rests on another, and has no columns if the network was trained without stacks."""

    existence: Tensor
    geometry: Tensor
    rotation: Tensor
    attributes: tuple[Tensor, ...]
    stacked: Tensor


class AttributeNetwork(nn.Module):
    """Classifies the object at the center of a crop. `value_counts` has the number of values of each attribute."""

    def __init__(self, value_counts: list[int], stacks: bool) -> None:
        super().__init__()
        self.widths = [1, 4, 2, *value_counts, int(stacks)]
        self.body = nn.Sequential(
            ConvBlock(3, 32, 2, 4),
            ConvBlock(32, 32),
            ConvBlock(32, 64, 2),
            ResidualBlock(64),
            ConvBlock(64, 96, 2),
            ResidualBlock(96),
            ConvBlock(96, 128, 2),
        )
        self.gather = nn.Linear(128 * (CROP_SIZE // 16) ** 2, 192)
        self.place = nn.Linear(3, 192)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(192, 192), nn.ReLU(), nn.Linear(192, sum(self.widths)))

    def forward(self, crops: Tensor, positions: Tensor) -> AttributeOutputs:
        return self.apply_head(self.body(crops), positions)

    def apply_head(self, features: Tensor, positions: Tensor) -> AttributeOutputs:
        """Return the outputs for `features`, which are the outputs of `body`."""
        gathered = self.gather(features.flatten(1))
        with torch.autocast(features.device.type, enabled=False):
            outputs = self.head(gathered.to(positions.dtype) + self.place(positions)).float()
        existence, geometry, rotation, *attributes, stacked = outputs.split(self.widths, dim=1)
        return AttributeOutputs(existence[:, 0], geometry * 0.25, rotation, tuple(attributes), stacked)


def fuse_batch_norms(network: nn.Module) -> None:
    """Fold each batch norm into its convolution, for inference."""
    for layer in network.eval().modules():
        if isinstance(layer, ConvBlock) and isinstance(layer.norm, nn.BatchNorm2d):
            layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()


def to_input_tensor(images: ImageArray, device: torch.device) -> Tensor:
    """Return a batch of RGB `images` as a normalized tensor in channels-last memory format."""
    return torch.from_numpy(images).to(device).permute(0, 3, 1, 2).float().sub_(112).div_(48)


def to_position_tensor(circles: NDArray[np.float32], device: torch.device) -> Tensor:
    """Normalize rows of x, y and radius for the attribute network, since apparent size depends on position."""
    columns = circles[:, 0] / 120 - 2, circles[:, 1] / 60 - 2.5, 4 * np.log(circles[:, 2] / TYPICAL_RADIUS)
    return torch.from_numpy(np.stack(columns, axis=1, dtype=np.float32)).to(device)


def fit_to_frame(image: ImageArray, scale: tuple[float, float], size: tuple[int, int]) -> tuple[ImageArray, Floats]:
    """Return `image` scaled by `scale` and centered in a frame of `size`, and the offset of its top left corner."""
    if image.shape[1::-1] == size and scale == (1, 1):
        return image, np.zeros(2)
    width, height = max(round(image.shape[1] * scale[0]), 1), max(round(image.shape[0] * scale[1]), 1)
    scaled = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if max(scale) < 1 else cv2.INTER_CUBIC)
    offset = (np.subtract(size, (width, height)) // 2).astype(np.float64)
    framed = cv2.warpAffine(scaled, np.column_stack([np.eye(2), offset]), size, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(framed, np.uint8), offset


def downscale_image(image: ImageArray) -> ImageArray:
    scale = 1 / DOWNSCALE_FACTOR
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)


def crop_window(image: ImageArray, x: float, y: float, radius: float, aspect: float = 1.0) -> ImageArray:
    """Return the attribute network's window around (`x`, `y`), at the resolution of `image`."""
    size = max(round(WINDOW_RADII * radius / aspect), 2), max(round(WINDOW_RADII * radius), 2)
    return np.asarray(cv2.getRectSubPix(image, size, (float(x) - 0.5, float(y) - 0.5)), np.uint8)


def resample_window(window: ImageArray) -> ImageArray:
    return np.asarray(cv2.resize(window, (CROP_SIZE, CROP_SIZE), interpolation=cv2.INTER_AREA), np.uint8)


def detect_centers(cells: Tensor, min_logit: float, max_count: int) -> list[Detections]:
    """Return each image's `max_count` strongest local maxima above `min_logit`, as squares with their `logits`.

    `cells` is the output of `CenterDetector`. The data `logits` has columns for existence and, if trained, stacking.
    """
    results, size = [], (cells.shape[3] * CELL_SIZE, cells.shape[2] * CELL_SIZE)
    for maps in cells.cpu().numpy():
        heatmap = np.ascontiguousarray(maps[0])
        peaks = np.nonzero((heatmap == cv2.dilate(heatmap, np.ones((3, 3), np.uint8))) & (heatmap > min_logit))
        rows, columns = np.array(peaks)[:, np.argsort(-heatmap[peaks])[:max_count]]
        logits, x_offsets, y_offsets, log_radii, *stacked = maps[:, rows, columns]
        centers = np.stack([columns + 0.5 + x_offsets, rows + 0.5 + y_offsets], 1, dtype=np.float32) * CELL_SIZE
        radii = (TYPICAL_RADIUS * np.exp(log_radii.clip(-1.5, 1.5))).astype(np.float64)[:, None]
        boxes, confidence = np.hstack([centers - radii, centers + radii]), 1 / (1 + np.exp(-logits))
        results.append(Detections(boxes, confidence, size, data={"logits": np.stack([logits, *stacked], 1)}))
    return results


def to_circles(detections: Detections) -> NDArray[np.float32]:
    """Return the x, y and radius of each square in `detections`."""
    left, top, right, bottom = detections.boxes.T
    return np.stack([(left + right) / 2, (top + bottom) / 2, (right - left) / 2], 1, dtype=np.float32)
