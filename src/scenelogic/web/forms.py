"""The declarations of a page: its fields, and the actions that compute a result from them."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from scenelogic.errors import InputError, quote_text

if TYPE_CHECKING:
    from scenelogic.web.context import JobContext
    from scenelogic.web.views import View


@dataclass(frozen=True)
class Field:
    """An input control. Its `name` is that of the parameter which receives its value in each action.

    `flag` is the equivalent command-line option, which messages replace with `label`. An `is_derived` field is
    reset when the result that filled it becomes stale. An edit by the visitor resets the fields in `reset_names`.
    `is_advanced` fields are collapsed at first.
    """

    name: str
    label: str
    _: KW_ONLY
    default: Any = ""
    help: str = ""
    flag: str | None = None
    is_derived: bool = False
    is_advanced: bool = False
    reset_names: tuple[str, ...] = ()

    def parse_value(self, value: Any) -> Any:
        """Return the argument for the control's `value`, or None if the control is empty."""
        return value if value.strip() else None


@dataclass(frozen=True, kw_only=True)
class TextField(Field):
    placeholder: str = ""


@dataclass(frozen=True, kw_only=True)
class CodeField(Field):
    """An editor, which can load a text file, and marks the span of a `ProgramError`."""


@dataclass(frozen=True, kw_only=True)
class NumberField(Field):
    minimum: float = 0
    maximum: float = 10**9
    number_type: type[int | float] = int
    placeholder: str = ""

    def parse_value(self, value: str) -> float | None:
        if not value.strip():
            return None
        try:
            if self.minimum <= (number := self.number_type(value)) <= self.maximum:
                return number
        except ValueError:
            pass
        expected = (
            f"{'an integer' if self.number_type is int else 'a number'} from {self.minimum:,} to {self.maximum:,}"
        )
        raise InputError(f"“{self.label}” must be {expected}, not {quote_text(value)}")


@dataclass(frozen=True, kw_only=True)
class ChoiceField(Field):
    """A drop-down list. `choices` maps each value to its label."""

    choices: Mapping[str, str]

    def parse_value(self, value: str) -> str | None:
        if value not in self.choices:
            raise InputError(f"“{self.label}” has no choice {quote_text(value)}")
        return value or None


@dataclass(frozen=True, kw_only=True)
class CheckboxField(Field):
    default: bool = False

    def parse_value(self, value: bool) -> bool:
        return value


@dataclass(frozen=True, kw_only=True)
class UploadField(Field):
    """One uploaded file, whose argument is its path."""

    default: None = None

    def parse_value(self, value: Any) -> Any:
        return value and value.path


@dataclass(frozen=True, kw_only=True)
class ImageField(UploadField):
    """An uploaded image or scene file, with a preview."""


@dataclass(frozen=True, kw_only=True)
class DrawingField(ImageField):
    """An image that can also be painted in the browser, or uploaded in a vector format."""


@dataclass(frozen=True, kw_only=True)
class DirectoryField(UploadField):
    """Uploaded files, a directory or ZIP archives. The argument is the path of a directory that holds them."""


@dataclass(frozen=True, kw_only=True)
class BoardsField(Field):
    """Grids on which blocks are placed by clicking. The value is JSON, which `static/boards.js` edits."""


@dataclass(frozen=True)
class Action:
    """A function that computes a section's result in a worker process.

    `function` takes a `JobContext`, and then fields' values by name. A parameter with no default is required. The
    parameter `argument` is not a field: it is sent by a button in a result. An action with no `label` has no button,
    and runs whenever its inputs change. An `is_interactive` action starts in the pool for short jobs. The action
    `next_name` runs after this one succeeds.
    """

    function: Callable[..., View]
    label: str = ""
    is_interactive: bool = False
    next_name: str | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def parameters(self) -> dict[str, bool]:
        """Whether each parameter after the context is required."""
        _, *parameters = inspect.signature(self.function, annotation_format=Format.FORWARDREF).parameters.values()
        return {parameter.name: parameter.default is parameter.empty for parameter in parameters}


@dataclass(frozen=True)
class Example:
    """Values for fields, or a function that creates them in a worker, and the names of the actions to run on them."""

    label: str
    values: Mapping[str, Any] | Callable[[JobContext], Mapping[str, Any]]
    action_names: Sequence[str]


@dataclass(frozen=True, eq=False)
class Section:
    """A form with one result. Its actions may also read the fields of other sections."""

    title: str
    fields: Sequence[Field]
    actions: Sequence[Action]


@dataclass(frozen=True, eq=False)
class Page:
    """A page at the path `name`. `replacements` maps regular expressions in the API's messages to its own wording."""

    name: str
    title: str
    introduction: str
    sections: Sequence[Section]
    examples: Sequence[Example] = ()
    replacements: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def fields(self) -> dict[str, Field]:
        return {control.name: control for section in self.sections for control in section.fields}

    @cached_property
    def actions(self) -> dict[str, tuple[Section, Action]]:
        return {action.name: (section, action) for section in self.sections for action in section.actions}
