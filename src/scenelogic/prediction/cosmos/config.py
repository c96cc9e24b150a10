"""The configuration that a model file stores beside its weights."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from scenelogic.prediction.cosmos.symbols import Symbol
from scenelogic.prediction.splitting import MAX_ACTIONS

ModelKind = Literal["cosmos", "nps", "gnn"]
Size = tuple[Annotated[int, Field(ge=1, le=2048)], Annotated[int, Field(ge=1, le=2048)]]
_Move = Annotated[int, Field(ge=-2048, le=2048)]


@dataclass(frozen=True)
class ModelConfig:
    """`steps` are the observed moves of objects, in rows and columns. The first one is (0, 0).

    `frame`, `grid` and `window` are heights and widths. `actions` are the ids that occur in the episodes.
    """

    kind: ModelKind
    frame: Size
    grid: Size
    window: Size
    price: float
    actions: Annotated[tuple[int, ...], Field(min_length=1, max_length=MAX_ACTIONS)]
    steps: Annotated[tuple[tuple[_Move, _Move], ...], Field(min_length=1, max_length=16)]
    palette: tuple[tuple[float, float, float], ...]
    symbols: Annotated[tuple[Symbol, ...], Field(min_length=2)]
    segmenter: Literal["still", "sam", "own"] = "still"

    @property
    def shape_count(self) -> int:
        return len(self.symbols[0].table)
