"""Run-time type checks for the arguments of public functions."""

import inspect
import os
from annotationlib import Format
from collections.abc import Callable
from functools import cache, wraps
from numbers import Integral, Real
from types import NoneType
from typing import Any, TypeAliasType, Union, get_args, get_origin

import numpy as np

from scenelogic.errors import InputError

# Also accepted for an annotated type: NumPy scalars, a list or a tuple for each other, and 1 or None for a flag.
_COMPATIBLE_TYPES: dict[type, Any] = {int: Integral, float: Real, bool: Integral | np.bool_ | None}
_COMPATIBLE_TYPES |= dict.fromkeys((list, tuple), list | tuple)
_TYPE_NAMES = {str: "text", os.PathLike: "a path", int: "a whole number", float: "a number", NoneType: "None"}


def check_arguments[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Wrap `function` to check each argument against its annotation. The items of containers are not checked."""
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        for name, value in [*zip(parameters, args, strict=False), *kwargs.items()]:
            if name in parameters:
                check_type(name, value, parameters[name].annotation)
        return function(*args, **kwargs)

    return wrapper


def check_type(name: str, value: object, annotation: Any) -> None:
    types = _flatten_annotation(annotation)
    if not any(isinstance(value, _COMPATIBLE_TYPES.get(cls, cls)) for cls in types):
        *allowed, found = (_TYPE_NAMES.get(cls, cls.__name__) for cls in (*types, type(value)))
        raise InputError(f"`{name}` must be {' or '.join(allowed)}, not {value if isinstance(value, float) else found}")


@cache
def _flatten_annotation(annotation: Any) -> list[type]:
    if get_origin(annotation) is Union:
        return [cls for member in get_args(annotation) for cls in _flatten_annotation(member)]
    cls = get_origin(annotation) or annotation
    if isinstance(cls, TypeAliasType):
        return _flatten_annotation(cls.__value__)
    # `isinstance` supports neither protocols nor forward references.
    return [cls if isinstance(cls, type) and cls is not Any and not getattr(cls, "_is_protocol", False) else object]
