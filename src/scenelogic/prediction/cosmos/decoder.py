"""Renders each object's sprite, in its colour and at its cell, from back to front."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from scenelogic.prediction.cosmos.config import ModelConfig
from scenelogic.prediction.cosmos.objects import Objects
from scenelogic.prediction.cosmos.sprite_model import SpriteModel


class Decoder(nn.Module):
    corners: Tensor
    order: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.grid, self.window, self.price = config.grid, config.window, config.price
        cell_count = self.grid[0] * self.grid[1]
        self.background = nn.Parameter(torch.empty(*config.frame, 3))
        self.sprites = nn.Parameter(torch.empty(config.shape_count, cell_count, *self.window, 5))
        self.register_buffer("corners", torch.zeros(cell_count, 2, dtype=torch.int64))
        self.register_buffer("order", torch.arange(cell_count))

    def load_sprites(self, sprite_model: SpriteModel) -> None:
        self.load_state_dict({name: torch.from_numpy(getattr(sprite_model, name)) for name in self.state_dict()})

    def export_sprites(self) -> SpriteModel:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        return SpriteModel(self.grid, price=self.price, **arrays)

    def places(self, cells: Tensor) -> Tensor:
        """Return the row-major index of each of `cells`."""
        rows, columns = (cells[..., axis].round().long().clamp(0, size - 1) for axis, size in enumerate(self.grid))
        return rows * self.grid[1] + columns

    def compute_basis(self) -> Tensor:
        """Return the mean pixel offsets of one grid row and one grid column."""
        corners = self.corners.view(*self.grid, 2).float()
        return torch.stack([corners.diff(dim=axis).mean((0, 1)).nan_to_num() for axis in (0, 1)])

    def forward(self, objects: Objects, backgrounds: Tensor | None = None) -> Tensor:
        """Return frames with values from 0 to 1, as (scene, height, width, 3)."""
        (height, width), device = self.window, self.corners.device
        indices = self.places(objects.cells)
        sprites = self.sprites[objects.shapes, indices] * objects.present[..., None, None, None]
        if objects.cells.requires_grad:
            sprites = _shift_sprites(sprites, (objects.cells - objects.cells.detach().round()) @ self.compute_basis())
        layers = sprites[..., 1:2] * objects.colors[:, :, None, None] + sprites[..., 2:]
        size = self.background.shape
        # Windows may overhang the frame.
        last = self.corners.new_tensor([size[0] - height, size[1] - width])
        margin = int(torch.maximum(-self.corners, self.corners - last).max().clamp(min=0))
        base = self.background.expand(len(objects), *size) if backgrounds is None else backgrounds
        canvas = pad(base, (0, 0, margin, margin, margin, margin))
        scenes = torch.arange(len(objects), device=device)
        for slots in self.order.argsort()[indices].argsort(dim=1).T:
            top, left = (self.corners[indices[scenes, slots]] + margin).T
            rows = top[:, None] + torch.arange(height, device=device)
            columns = left[:, None] + torch.arange(width, device=device)
            window = scenes[:, None, None], rows[:, :, None], columns[:, None]
            canvas[window] = canvas[window] * (1 - sprites[scenes, slots, ..., :1]) + layers[scenes, slots]
        return canvas[:, margin : margin + size[0], margin : margin + size[1]]


def _shift_sprites(sprites: Tensor, pixels: Tensor) -> Tensor:
    """Shift `sprites` by `pixels` to first order, so that a pixel loss has a gradient for object positions."""
    gradients = torch.stack(torch.gradient(sprites, dim=(2, 3)), dim=-1)
    return sprites - (gradients * pixels[:, :, None, None, None]).sum(-1)
