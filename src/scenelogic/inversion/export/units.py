"""Parses the physical width of a drawing."""

import re

from scenelogic.errors import InputError, quote_text

_MILLIMETRES_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "pt": 25.4 / 72}
_MIN_MILLIMETRES, _MAX_MILLIMETRES = 0.1, 1e6


def parse_width(width: str | float) -> float:
    """Return `width` in millimetres. It is a number of millimetres, or text such as "120mm" or "4.5 in"."""
    match = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+) *(mm|cm|m|in|pt)?", str(width).strip().lower())
    if not match:
        units = ", ".join(_MILLIMETRES_PER_UNIT)
        raise InputError(f"--width is a length in {units}, such as 120mm, not {quote_text(str(width))}")
    millimetres = float(match[1]) * _MILLIMETRES_PER_UNIT[match[2] or "mm"]
    if not _MIN_MILLIMETRES <= millimetres <= _MAX_MILLIMETRES:
        raise InputError(f"--width must be from {_MIN_MILLIMETRES} mm to {_MAX_MILLIMETRES:,.0f} mm")
    return millimetres
