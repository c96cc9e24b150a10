"""The self-contained HTML report: a result, its images, further sections, and the scene."""

from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader

from scenelogic.formats.pictures import ImageArray, encode_data_url
from scenelogic.scene import Scene


class Panel(NamedTuple):
    title: str
    caption: str
    picture: ImageArray | None


class Section(NamedTuple):
    """A titled section of a report. The first of `rows` is the table's header."""

    title: str
    text: str = ""
    code: str = ""
    panels: Sequence[Panel] = ()
    rows: Sequence[Sequence[str]] = ()


def render_report(
    title: str,
    headline: str,
    notes: Sequence[str],
    program: str | None,
    panels: Sequence[Panel],
    scene: Scene | None = None,
    sections: Sequence[Section] = (),
) -> str:
    content = {"program": program, "panels": panels, "scene": scene, "sections": sections}
    return render_template("report.html.jinja", title=title, headline=headline, notes=notes, **content)


def render_template(name: str, **variables: object) -> str:
    """Render the template `name` of this package, with HTML escaping."""
    environment = Environment(loader=PackageLoader("scenelogic.rendering", "."), autoescape=True, trim_blocks=True)
    environment.filters["data_uri"] = encode_data_url
    return environment.get_template(name).render(variables)
