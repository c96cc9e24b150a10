"""Building demonstrations: one JSON line each, with an instruction and either placements or keyframes."""

import difflib
import re
import unicodedata
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from scenelogic.errors import InputError, quote_text
from scenelogic.formats.records import iter_json_lines
from scenelogic.scene import Camera

MAX_PLACEMENTS = 2000
_MAX_BYTES = 256 * 2**20


def _normalize_word(text: str) -> str:
    word = " ".join(unicodedata.normalize("NFKC", text).lower().replace("_", " ").split())
    if len(word) > 100 or not re.fullmatch(r"[^\W\d_]\w*(?:[ -]\w+)*", word):
        raise ValueError(f"{quote_text(text)} should be a word, such as 'red' or 'cube'")
    return word


_Coordinate = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]
_Length = Annotated[float, Field(ge=1e-6, le=1e6, allow_inf_nan=False)]
Extent = tuple[_Length, _Length, _Length]
Word = Annotated[str, AfterValidator(_normalize_word)]

CUBE_EXTENT = (0.05, 0.05, 0.05)


@dataclass(frozen=True)
class _SpellCheckedRecord:
    """A record that allows extra keys, but rejects a misspelling of an absent key, whose default would apply."""

    @model_validator(mode="before")
    @classmethod
    def _check_spelling(cls, data: object) -> object:
        if isinstance(data, dict):
            known = [field.name for field in fields(cls)]
            # With `placements`, the keyframe keys are unused, so they cannot have been intended.
            absent = [key for key in (["instruction"] if data.get("placements") else known) if key not in data]
            for key in (str(key) for key in data if absent and key not in known):
                for intended in difflib.get_close_matches(key[:60].strip().lower(), absent, n=1, cutoff=0.8):
                    raise ValueError(f"unknown key {quote_text(key)} (did you mean {intended!r}?)")
        return data


@dataclass(frozen=True)
class Placement(_SpellCheckedRecord):
    """A block's centre and full extents, in metres: x right, y away from the viewer, z up."""

    position: tuple[_Coordinate, _Coordinate, _Coordinate]
    extent: Extent = CUBE_EXTENT
    color: Word = "gray"
    shape: Word = "cube"

    def to_json(self) -> dict[str, Any]:
        position = [round(coordinate, 6) + 0.0 for coordinate in self.position]
        return {"position": position, "extent": list(self.extent), "color": self.color, "shape": self.shape}


@dataclass(frozen=True)
class Demonstration(_SpellCheckedRecord):
    """A building demonstration. `keyframes` are scenes or images, before the first placement and after each.

    Images need their `camera`, and the `extents` of the blocks that may appear in them.
    """

    instruction: str
    placements: Annotated[tuple[Placement, ...], Field(max_length=MAX_PLACEMENTS, fail_fast=True)] = ()
    keyframes: Annotated[tuple[Any, ...], Field(max_length=MAX_PLACEMENTS + 1)] = ()
    camera: Camera | None = None
    extents: Annotated[tuple[Extent, ...], Field(min_length=1, max_length=8)] = (CUBE_EXTENT,)

    def __post_init__(self) -> None:
        if "\x1b" in self.instruction:
            raise InputError(f"the instruction {quote_text(self.instruction)} has terminal escape codes: remove them")
        if bool(self.placements) == bool(self.keyframes):
            raise InputError("a demonstration needs either `placements` or `keyframes`")
        if len(self.keyframes) == 1:
            raise InputError("a demonstration needs a keyframe from before the first placement, and one after each")

    def to_json(self) -> dict[str, Any]:
        """Return the JSON record of a demonstration that has `placements`."""
        return {"instruction": self.instruction, "placements": [block.to_json() for block in self.placements]}


def read_building_demonstrations(path: Path) -> list[tuple[str, Demonstration]]:
    """Return the location in the file and the record of each demonstration at `path`."""
    demonstrations = list(iter_json_lines(path, Demonstration, _MAX_BYTES))
    if not demonstrations:
        raise InputError(f"{path} holds no demonstrations")
    return demonstrations
