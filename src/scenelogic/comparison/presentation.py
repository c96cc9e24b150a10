"""Formats a comparison for a terminal, and as an HTML page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from scenelogic.comparison.gallery import Failure
from scenelogic.comparison.statistics import Estimate
from scenelogic.errors import InputError

if TYPE_CHECKING:
    from scenelogic.comparison.result import Comparison

_THUMBNAIL_SIDE = 384
_MAX_THUMBNAILS = 100


class _Axis(NamedTuple):
    low: float
    high: float

    def to_percent(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low or 1):.1f}%"


class _GalleryItem(NamedTuple):
    """A failure with the data URL of its image, or else the reason that it has none."""

    failure: Failure
    url: str | None
    missing_reason: str = ""


def format_text(comparison: Comparison) -> str:
    generators, by = comparison.generators, comparison.by
    scores = [[by, comparison.metric, "95% interval", "prompts", "images", *generators[0].means, "rating", "errors"]]
    scores += [
        [
            item.name,
            *_format_estimate(item.score),
            f"{item.image_count:,}",
            *(f"{value:.3f}" for value in item.means.values()),
            "" if item.rating is None else f"{item.rating:.2f}",
            f"{item.error_count:,}" if item.error_count else "",
        ]
        for item in generators
    ]
    differences = [["pair", "difference", "95% interval", "prompts", "p (Holm)"]]
    differences += [
        [f"{pair.first} - {pair.second}", *_format_estimate(pair.estimate, "+"), pair.format_p_value()]
        for pair in comparison.differences
    ]
    skills = [[f"{comparison.skill_metric} by skill", *comparison.skills]]
    skills += [
        [item.name, *(f"{item.skills[name].value:.3f}" if name in item.skills else "" for name in skills[0][1:])]
        for item in generators
        if item.skills
    ]
    blocks = ["\n".join(map(_escape_controls, [comparison.headline, *(f"Note: {note}" for note in comparison.notes)]))]
    blocks += [_align_table(table) for table in (scores, differences, skills) if len(table) > 1]
    blocks += [f"Agreement with `rating`: {comparison.agreement}"] * bool(comparison.agreement)
    return "\n\n".join(blocks)


def _format_estimate(estimate: Estimate, sign: str = "") -> list[str]:
    return [f"{estimate.value:{sign}z.3f}", estimate.format_interval(sign), f"{estimate.prompt_count:,}"]


def _escape_controls(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _align_table(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows`, whose first is the header, as aligned lines. Empty columns are omitted."""
    columns = [list(map(_escape_controls, column)) for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in zip(*columns, strict=True))


def render_html(comparison: Comparison) -> str:
    from scenelogic.rendering.report import render_template

    score_bounds = [bound for item in comparison.generators for bound in item.score[:3] if bound is not None]
    max_difference = max((abs(bound or 0) for pair in comparison.differences for bound in pair.estimate[:3]), default=0)
    max_count = _MAX_THUMBNAILS // len(comparison.generators)
    galleries = {
        generator.name: [failure for failure in comparison.failures if failure.generator == generator.name][:max_count]
        for generator in comparison.generators
    }
    return render_template(
        "comparison.html.jinja",
        title=f"Comparison by {comparison.by}",
        headline=comparison.headline,
        notes=comparison.notes,
        comparison=comparison,
        score_axis=_Axis(min(0, *score_bounds), max(1, *score_bounds)),
        difference_axis=_Axis(-(max_difference or 1), max_difference or 1),
        galleries={name: list(map(_make_gallery_item, failures)) for name, failures in galleries.items() if failures},
    )


def _make_gallery_item(failure: Failure) -> _GalleryItem:
    from scenelogic.formats.pictures import encode_data_url, read_picture
    from scenelogic.rendering.overlay import draw_thumbnail

    if failure.path is None:
        return _GalleryItem(failure, None, "The image is missing or has changed. If it has moved, pass --images.")
    if failure.path.suffix.lower() == ".json":
        return _GalleryItem(failure, None, "A scene file, with no image.")
    try:
        image = read_picture(failure.path)
    except InputError as error:
        return _GalleryItem(failure, None, str(error))
    return _GalleryItem(failure, encode_data_url(draw_thumbnail(image, failure.boxes, _THUMBNAIL_SIDE)))
