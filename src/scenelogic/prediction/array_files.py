"""A safetensors file of NumPy arrays and a JSON description, for the models that need no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike, NDArray

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.records import get_adapter, parse_json, validate_json
from scenelogic.storage import write_file

VERSION = "1"


def write_arrays(path: Path, format_name: str, description: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
    schema: Any = type(description)
    text = get_adapter(schema).dump_json(description).decode()
    metadata = {"format": format_name, "version": VERSION, "description": text}
    write_file(path, safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()}, metadata))


def read_format_name(path: Path) -> str | None:
    """Return the `format` in the file's metadata, or None if it is not a safetensors file."""
    try:
        with translate_os_errors("read", path), safetensors.safe_open(path, "np") as file:
            return dict(file.metadata() or {}).get("format")
    except safetensors.SafetensorError:
        return None


@dataclass(frozen=True)
class ArrayFile:
    """Each method raises InputError if the file does not hold what it expects."""

    path: Path
    metadata: Mapping[str, str]
    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def read(cls, path: Path) -> ArrayFile:
        try:
            with translate_os_errors("read", path), safetensors.safe_open(path, "np") as file:
                stored = cls(path, file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        except safetensors.SafetensorError, TypeError, AttributeError:
            stored = cls(path, {}, {})
        stored.require(stored.metadata.get("version") == VERSION)
        return stored

    def require(self, condition: object) -> None:
        if not condition:
            raise InputError(
                f"{self.path} does not hold a dynamics model of version {VERSION}: see `scenelogic dynamics learn`"
            )

    def get_description[Record](self, schema: type[Record]) -> Record:
        return validate_json(schema, parse_json(self.metadata.get("description", ""), str(self.path)), str(self.path))

    def get_array(
        self, name: str, dtype: DTypeLike, *shape: int | None, limits: tuple[float, float] = (-1e6, 1e6)
    ) -> Any:
        """Return the array `name`, with values in the half-open `limits`. None in `shape` is any length."""
        array = self.arrays.get(name, np.zeros(()))
        self.require(array.dtype == dtype and array.ndim == len(shape))
        self.require(all(expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)))
        self.require(not array.size or limits[0] <= array.min().item() <= array.max().item() < limits[1])
        return array
