"""The schema of `demo.json`, `task.json` and `world.json`, and the size limits of a demonstration."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from scenelogic.formats.records import FailFastList

FORMAT, VERSION = "scenelogic.demonstration", 1
MAX_BYTES, MAX_STEPS, MAX_OBJECTS, MAX_CAMERAS, MAX_DEMONSTRATIONS = 16 * 2**20, 1000, 200, 8, 1000
_MAX_SECONDS = 10**6

Edges = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class ObjectRecord(_Record):
    type: str | None = None
    descriptor: Annotated[str, Field(max_length=200)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: object) -> object:
        return {"type": data} if isinstance(data, str) else data


class StateRecord(_Record):
    pictures: list[str] | None = None
    features: dict[str, dict[str, Annotated[FiniteFloat, Field(ge=-1e100, le=1e100)]]] = {}
    boxes: dict[str, Edges | list[Edges | None] | None] = {}
    atoms: list[str] = []


class DemonstrationRecord(_Record):
    format: Literal["scenelogic.demonstration"] = "scenelogic.demonstration"
    version: Literal[1] = 1
    types: Annotated[dict[str, str], Field(max_length=MAX_OBJECTS)] = {}
    skills: dict[str, list[str]] | None = None
    objects: Annotated[dict[str, ObjectRecord], Field(max_length=MAX_OBJECTS)] | None = None
    goal: list[str] = []
    steps: list[str] | None = None
    states: FailFastList[StateRecord] | None = None
    video: str | Annotated[list[str], Field(min_length=1, max_length=MAX_CAMERAS)] | None = None
    times: list[Annotated[FiniteFloat, Field(ge=0, le=_MAX_SECONDS)]] | None = None
