"""The exceptions that scenelogic raises, and helpers for their messages. Each message is one line."""

import difflib
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

_EXTRAS = {
    **{"diffusers": "diffusers", "openai": "server", "ray": "ray"},
    **dict.fromkeys(("gradio", "gradio_client", "shapely", "starlette", "uvicorn"), "web"),
    **dict.fromkeys(("gymnasium", "mujoco", "z3"), "worlds"),
    **dict.fromkeys(("psutil", "sklearn"), "eval"),
    **dict.fromkeys(("unified_planning", "up_fast_downward"), "pddl"),
}
# pyproject.toml excludes these on Python 3.15 with environment markers.
_NO_WHEEL_FOR_3_15 = ("h5py", "ray")


class SceneLogicError(Exception):
    """The base class of all errors. `exit_status` is the exit status of the command line."""

    exit_status = 2


class InputError(SceneLogicError, ValueError):
    """A file, question, program or option that cannot be used."""


class ProgramError(InputError):
    """A malformed or ill-typed program. `span` is the offending character range, if known."""

    def __init__(self, message: str, span: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.span = span


class ModelError(SceneLogicError):
    """A model that could not be loaded or run."""

    exit_status = 3


class BadReplyError(ModelError):
    """A model replied, but none of its replies could be parsed."""


class CannotTellError(SceneLogicError):
    """A valid input that cannot be interpreted, such as a photo given to the tabletop parser."""

    exit_status = 1


@contextmanager
def translate_missing_extras() -> Iterator[None]:
    """Translate the import error of an optional package into a ModelError that gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in _NO_WHEEL_FOR_3_15 and sys.version_info >= (3, 15):
            extra = f"[{_EXTRAS[package]}]" if package in _EXTRAS else ""
            raise ModelError(
                f"this needs the {package} package, which has no wheel for Python 3.15: in a clone of scenelogic, "
                f"run `uv venv --python 3.14 && uv pip install '.{extra}'`"
            ) from None
        if package not in _EXTRAS:
            raise
        raise ModelError(f"this needs the {package} package: pip install 'scenelogic[{_EXTRAS[package]}]'") from None


@contextmanager
def translate_os_errors(action: str, path: str | os.PathLike[str]) -> Iterator[None]:
    """Translate file system errors into an InputError that names `action` and `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {str(path)[:300]}: {error.strerror or error}") from None
    except ValueError as error:
        if isinstance(error, InputError) or ("\0" not in str(path) and not isinstance(error, UnicodeEncodeError)):
            raise
        raise InputError(f"cannot {action} {str(path)[:300]!r}: no file can have that name") from None


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix the message of any InputError raised in the block with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def summarize_error(error: object) -> str:
    """Return the first line of a third-party `error`, truncated for inclusion in a message."""
    return (str(error).strip().splitlines() or ["no reason given"])[0][:200].rstrip(". ")


def quote_text(text: str, max_length: int = 60) -> str:
    """Return `text` truncated to `max_length` characters and quoted for a one-line message."""
    return repr(text if len(text) <= max_length else text[: max_length - 3] + "...")


def suggest_name(word: str, candidates: Iterable[str]) -> str:
    """Return a "did you mean" clause with the closest of `candidates` to `word`, or "" if none is close."""
    nearest = difflib.get_close_matches(word[:60], list(candidates), n=1, cutoff=0.7)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""


def check_known(kind: str, name: str, known: Collection[str]) -> None:
    """Raise an "unknown `kind`" InputError, with a spelling suggestion, if `name` is not in `known`."""
    if name not in known:
        raise InputError(f"unknown {kind} {quote_text(name)}{suggest_name(name, known)}")


def check_choice(kind: str, name: str, choices: Collection[str]) -> None:
    """Raise InputError if `name` is not in `choices`. `kind` is the noun for a choice, such as "planner"."""
    if name not in choices:
        hint = suggest_name(str(name), choices)
        raise InputError(f"there is no {kind} {quote_text(str(name))}{hint}; choose from {', '.join(choices)}")
