"""A learned world model, which parses a frame, steps its objects and renders them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from scenelogic.errors import InputError
from scenelogic.formats.episodes import Frames, format_size
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.cosmos.config import ModelConfig
from scenelogic.prediction.cosmos.cutouts import Cutouts
from scenelogic.prediction.cosmos.decoder import Decoder
from scenelogic.prediction.cosmos.network import THUMBNAIL, Network
from scenelogic.prediction.cosmos.objects import MAX_OBJECTS, Objects
from scenelogic.prediction.cosmos.sprite_model import FrameLayout, SpriteModel
from scenelogic.prediction.cosmos.symbols import get_center_sprites
from scenelogic.prediction.predictor import WorldState, index_actions
from scenelogic.scene import Attribute, Box, Frame, Scene, SceneObject, Vocabulary
from scenelogic.scene.tabletop import SPATIAL_RELATIONS

_PIXELS_PER_BATCH = 2**18
_PAIRS_PER_BATCH = 2**13


class WorldModel(nn.Module):
    """`cutouts` is set if the model was learned with a segmenter other than the built-in one."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.blueprint, self.network, self.decoder = config, Network(config), Decoder(config)
        self.cutouts: Cutouts | None = None

    def load_sprites(self, model: SpriteModel) -> None:
        self.decoder.load_sprites(model)
        tints = torch.from_numpy(get_center_sprites(model)[..., 1].copy())
        self.network.thumbnails[:] = adaptive_avg_pool2d(tints, THUMBNAIL).flatten(1)

    @cached_property
    def stage(self) -> SpriteModel:
        return self.decoder.export_sprites()

    @property
    def device(self) -> torch.device:
        return self.decoder.corners.device

    def forward(self, objects: Objects, actions: Tensor) -> Tensor:
        """Return the next frames, with gradients for every parameter."""
        return cast(Tensor, self.decoder(self.network.step(objects, actions)))

    def indices(self, actions: Any) -> Tensor:
        """Return the network's index of each id in `actions`."""
        return torch.as_tensor(index_actions(self.blueprint.actions, actions), device=self.device)

    def read(self, frame: ImageArray) -> FrameLayout:
        if frame.shape[:2] != self.blueprint.frame:
            expected = format_size(self.stage.background)
            raise InputError(f"the frames are {format_size(frame)}, but the model learned from frames of {expected}")
        layout = self.stage.parse_frame(self.cutouts.remove_background(frame[None])[0] if self.cutouts else frame)
        layout.shapes[layout.cell_indices[MAX_OBJECTS:]] = -1
        return layout

    def objects(self, layouts: Iterable[FrameLayout]) -> Objects:
        return Objects.from_frames([self.stage.extract_objects(layout) for layout in layouts]).to(self.device)

    def see(self, frame: ImageArray) -> NetworkState:
        objects = self.objects([self.read(frame)])
        return NetworkState(self, objects, self.cutouts.inpaint_background(frame) if self.cutouts else None)

    @torch.no_grad()
    def roll_out(self, objects: Objects, actions: Tensor) -> Tensor:
        """Return the cells after each of the (scene, step) `actions`, as (scene, step, slot, 2)."""
        paths = []
        batch_size = max(_PAIRS_PER_BATCH // objects.cells.shape[1] ** 2, 1)
        for start in range(0, len(objects), batch_size):
            state, path = objects[start : start + batch_size], []
            for column in actions[start : start + batch_size].T:
                state = self.network.step(state, column)
                path.append(state.cells)
            paths.append(torch.stack(path, dim=1))
        return torch.cat(paths)

    @torch.no_grad()
    def draw(self, objects: Objects, background: ImageArray | Frames | None = None) -> Frames:
        """Render `objects` over the learned background, or over `background`: one for all scenes, or one each."""
        frames = np.empty((len(objects), *self.blueprint.frame, 3), np.uint8)
        base = None if background is None else torch.as_tensor(background, device=self.device).expand(frames.shape)
        batch_size = max(3 * _PIXELS_PER_BATCH // self.decoder.background.numel(), 1)
        for start in range(0, len(objects), batch_size):
            batch = slice(start, start + batch_size)
            drawn = self.decoder(objects[batch], None if base is None else base[batch] / 255)
            frames[batch] = drawn.mul_(255).add_(0.5).clamp_(0, 255).byte().cpu().numpy()
        return frames

    @cached_property
    def vocabulary(self) -> Vocabulary:
        def make_attribute(name: str, values: Sequence[str]) -> Attribute:
            synonyms = {value: (value.split()[0],) * value[-1].isdigit() for value in values}
            return Attribute(name, synonyms, ("colour",) * (name == "color"), noun=name == "shape")

        symbols = sorted(self.blueprint.symbols, key=lambda symbol: symbol.name == "shape")
        relations = tuple(relation for relation in SPATIAL_RELATIONS if relation.axis != "behind")
        return Vocabulary(tuple(make_attribute(symbol.name, symbol.values) for symbol in symbols), relations)


@dataclass(frozen=True, eq=False)
class NetworkState(WorldState):
    model: WorldModel
    objects: Objects
    background: ImageArray | None = None

    def after(self, *actions: int) -> NetworkState:
        if not actions:
            return self
        path = self.model.roll_out(self.objects, self.model.indices([actions]))
        return replace(self, objects=self.objects.at(path[:, -1]))

    def render_rollout(self, actions: Sequence[int]) -> Frames:
        """Return the frame after each of `actions`."""
        if not len(actions):
            return self.picture[None][:0]
        path = self.model.roll_out(self.objects, self.model.indices([actions]))[0]
        return self.model.draw(self.objects[[0] * len(path)].at(path), self.background)

    @cached_property
    def picture(self) -> ImageArray:
        return np.asarray(self.model.draw(self.objects, self.background)[0])

    @cached_property
    def scene(self) -> Scene:
        """Boxes include the occluded parts of objects."""
        model, stage, objects = self.model, self.model.stage, []
        indices, symbols = model.decoder.places(self.objects.cells)[0], model.network.compute_symbols(self.objects)[0]
        for slot in range(int(self.objects.present.sum())):
            opacity = stage.sprites[int(self.objects.shapes[0, slot]), int(indices[slot]), ..., 0]
            pixels = np.argwhere(opacity >= opacity.max() / 2) + stage.corners[int(indices[slot])]
            box = Box(*pixels.min(axis=0)[::-1].tolist(), *(pixels.max(axis=0)[::-1] + 1).tolist())
            values = zip(model.blueprint.symbols, symbols[slot].tolist(), strict=True)
            attributes = {symbol.name: {symbol.values[index]: 1.0} for symbol, index in values}
            objects.append(SceneObject(slot, attributes, box))
        # The box centres of different shapes differ slightly, which must not put one above its neighbour.
        frame = Frame("pixels", margin=0.25 * float(model.decoder.compute_basis().norm(dim=1).max()))
        return Scene(tuple(objects), model.vocabulary, frame, model.blueprint.frame[::-1], source="a dynamics model")
