"""The tabletop parser's weights file: its two networks, and the configuration of their training scenes."""

import json
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from scenelogic.backends.weights import WeightsFormat
from scenelogic.formats.records import get_adapter
from scenelogic.perception.tabletop.networks import AttributeNetwork, CenterDetector
from scenelogic.scene import Camera, Frame, Vocabulary, tabletop
from scenelogic.scene.camera import MAX_NUMBER

SHIPPED_WEIGHTS = Path(__file__).parents[2] / "weights" / "tabletop.safetensors"

_FORMAT = WeightsFormat("scenelogic.tabletop", "1", "tabletop weights", "train tabletop")


@dataclass(frozen=True)
class TabletopConfig:
    """`values` lists each attribute's values in the order of the network's outputs. `extents` maps sizes to extents.

    `stacks` says whether the training images had stacked objects, and so whether the networks have outputs for them.
    `studio_floor` says whether they showed CLEVR's grey floor, by which an image can be cropped and white-balanced.
    """

    values: dict[str, list[str]]
    extents: dict[str, float]
    camera: Camera
    frame: Frame
    stacks: bool = False
    studio_floor: bool = False

    @property
    def vocabulary(self) -> Vocabulary:
        return tabletop.VOCABULARY.with_values({name: set(values) for name, values in self.values.items()})


_CLEVR_VALUES = {attribute.name: list(attribute.values) for attribute in tabletop.VOCABULARY.attributes}
CLEVR_CONFIG = TabletopConfig(
    _CLEVR_VALUES, tabletop.EXTENTS, tabletop.CAMERA, tabletop.FRAME, stacks=True, studio_floor=True
)


class TabletopModel(nn.Module):
    def __init__(self, config: TabletopConfig) -> None:
        super().__init__()
        self.config = config
        self.finder = CenterDetector(config.stacks)
        self.reader = AttributeNetwork([len(values) for values in config.values.values()], config.stacks)

    def save(self, path: Path) -> None:
        _FORMAT.save(
            path, self, {"table": json.dumps(get_adapter(TabletopConfig).dump_python(self.config, mode="json"))}
        )

    @classmethod
    def load(cls, path: Path) -> TabletopModel:
        stored = _FORMAT.read(path)
        config = stored.record("table", TabletopConfig)
        if not all(0 < config.extents.get(size, 0) <= MAX_NUMBER for size in config.values.get("size", [""])):
            raise stored.refusal
        return stored.network(lambda: cls(config))
