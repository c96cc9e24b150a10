"""The text notation of skills and atoms: `pour(robot, cup)[0.1, 2]`, `pour(robot, cup, [0.1, 2])` or `(on a b)`."""

import math
import re

from scenelogic.errors import InputError, quote_text
from scenelogic.formats.demonstrations import Skill
from scenelogic.formats.symbols import Atom

MAX_CHARACTERS = 10_000

_NAME = r"[^\s()\[\],]+"
_CALL = re.compile(rf"({_NAME}) ?(?:\(([^()\[\]]*)(?:\[([^()\[\]]*)\] ?)?\))? ?(?:\[([^()\[\]]*)\])?(?: ?->)?")
_LISP = re.compile(rf"\( ?({_NAME})((?: {_NAME})*) ?\)")
_QUOTED = re.compile(r"""^(["'])(.+)\1$""")
# An integer is not matched, as it may be an object's name.
_DECIMAL = re.compile(r"(?:\w+ ?= ?)?[-+]?\d*\.\d+(?:e[-+]?\d+)?")
_ATOM = re.compile(rf"(?:{_NAME})?\([^()]*\)")


def _check_length(text: str, origin: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{origin} is longer than the limit of {MAX_CHARACTERS:,} characters")


def parse_skill(text: str, origin: str) -> Skill:
    _check_length(text, origin)
    text = " ".join(text.split())
    if match := _LISP.fullmatch(text):
        return Skill(match[1], tuple(match[2].split()))
    if not (match := _CALL.fullmatch(text)):
        raise InputError(f"{origin}: {quote_text(text)} is not of the form name(object, object)[number, number]")
    # The pix2pred reference sometimes appends an object's type, as in "cup:container".
    names = (re.split(r":(?! ?\d)", name)[0].strip() for name in (match[2] or "").split(",") if name.strip())
    objects = tuple(_QUOTED.sub(r"\2", name) for name in names)
    if any(map(_DECIMAL.fullmatch, objects)):
        raise InputError(f"{origin}: the numbers of {quote_text(text)} go in square brackets, as in pour(jug)[0.5]")
    try:
        values = tuple(float(item) for item in (match[3] or match[4] or "").replace(",", " ").split())
    except ValueError:
        values = (math.nan,)
    if not all(map(math.isfinite, values)):
        raise InputError(f"{origin}: the square brackets of {quote_text(text)} must hold finite numbers")
    return Skill(match[1], objects, values)


def parse_atom(text: str, origin: str) -> Atom:
    name, objects, values = parse_skill(text, origin)
    if values:
        raise InputError(f"{origin}: the atom {quote_text(text)} cannot hold numbers")
    return Atom(name, objects)


def split_atoms(text: str, origin: str) -> list[str] | None:
    """Return the atoms in `text`, or None if it has anything but atoms, separators and "and"."""
    _check_length(text, origin)
    text = re.sub(r"^\s*\(and\s(.*)\)\s*$", r"\1", text, flags=re.DOTALL)
    atoms = _ATOM.findall(text)
    return atoms if atoms and set(re.findall(r"[^\s,;&.]+", _ATOM.sub(" ", text))) <= {"and"} else None


def format_atom(atom: Atom) -> str:
    return str(Skill(*atom))


def format_skill(skill: Skill) -> str:
    """Format `skill` with its values in full precision, unlike `str`."""
    return str(skill._replace(values=())) + (str(list(skill.values)) if skill.values else "")
