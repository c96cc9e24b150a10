"""The result of an action, as data that `templates/result.html.jinja` renders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

type Severity = Literal["pass", "fail", "unsure", "error", "info"]


class Figure(NamedTuple):
    """An image with a caption. A click opens `link`."""

    url: str | None
    caption: str = ""
    link: str | None = None


class Gallery(NamedTuple):
    figures: Sequence[Figure]
    has_thumbnails: bool = False


class Listing(NamedTuple):
    """Preformatted text."""

    title: str
    text: str


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Report(NamedTuple):
    """A self-contained HTML report, shown at its full height. With a `title`, it is collapsed at first.

    Its own title, headline and notes are hidden unless `shows_heading` is set.
    """

    url: str
    title: str = ""
    shows_heading: bool = False


class Marker(NamedTuple):
    """An object's box, and the top left corner and the width of its label, as fractions of the image's size."""

    object_id: int
    box: tuple[float, float, float, float]
    label: str
    label_position: tuple[float, float]
    label_width: float
    is_uncertain: bool


class Highlight(NamedTuple):
    """A list item that highlights the objects `object_ids` when it is selected. None highlights nothing."""

    text: str
    detail: str = ""
    object_ids: Sequence[int] | None = None
    severity: Severity | None = None


class Overlay(NamedTuple):
    """An image with its objects' boxes, above a list of `highlights`. `url` is None if there is no image.

    If `is_plain`, boxes are drawn only while a highlight is selected.
    """

    url: str | None
    size: tuple[int, int]
    markers: Sequence[Marker]
    title: str
    highlights: Sequence[Highlight]
    selected_index: int | None
    is_plain: bool = False


class Button(NamedTuple):
    """A button that runs the action `action_name` with `argument`."""

    label: str
    action_name: str
    argument: str


class AppendButton(NamedTuple):
    """A button that appends `text` to the field `field_name`."""

    label: str
    field_name: str
    text: str


class TransferButton(NamedTuple):
    """A button that passes the section's upload to the field `field_name`, and opens its page `page_name`."""

    label: str
    page_name: str
    field_name: str


class Toolbar(NamedTuple):
    buttons: Sequence[Button | AppendButton | TransferButton]
    label: str = ""


type Block = Gallery | Listing | Table | Report | Overlay | Toolbar


@dataclass(frozen=True)
class View:
    """A result. `updates` holds new values for fields, with a path for an upload field.

    `error_span` is the range to mark in the action's editor.
    """

    headline: str
    severity: Severity = "info"
    notes: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    updates: Mapping[str, Any] = field(default_factory=dict)
    error_span: tuple[int, int] | None = None


def get_severity(status: str) -> Severity:
    """Return the severity with which a result's `status` is shown."""
    if status == "ok":
        return "pass"
    return "unsure" if status in ("unsure", "ambiguous", "poor", "cannot_tell", "gave_up") else "fail"
