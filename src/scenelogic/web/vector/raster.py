"""Rasterizes a vector file."""

import re
from pathlib import Path
from xml.etree import ElementTree

from scenelogic.errors import InputError, summarize_error
from scenelogic.formats.files import read_text
from scenelogic.storage import write_file

_FORMAT_NAMES = {".svg": "SVG", ".dxf": "DXF", ".scad": "OpenSCAD"}
_PHYSICAL_LENGTH = re.compile(r"[0-9.]+(?:mm|cm|in)")
_RASTER_SIDE = 1024
_MAX_SCAD_BYTES = 4 * 2**20


def is_vector_file(path: Path) -> bool:
    return path.suffix.lower() in _FORMAT_NAMES


def rasterize_drawing(source: Path, output: Path) -> str | None:
    """Write the vector file `source` to `output`, as a PNG image that fits in 1,024 pixels a side.

    Returns:
        The image's physical width, such as "120mm", if `source` has units.
    """
    import resvg_py

    try:
        root = ElementTree.fromstring(_convert_to_svg(source))
        _remove_external_links(root)
        text = ElementTree.tostring(root, encoding="unicode")
        content = resvg_py.svg_to_bytes(svg_string=text, width=_RASTER_SIDE, height=_RASTER_SIDE, dpi=96)
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        format_name = _FORMAT_NAMES[source.suffix.lower()]
        raise InputError(f"cannot read {source.name} as {format_name}: {summarize_error(error)}") from None
    write_file(output, bytes(content), disposable=True)
    return width if _PHYSICAL_LENGTH.fullmatch(width := root.get("width", "").strip()) else None


def _convert_to_svg(source: Path) -> str | bytes:
    if (suffix := source.suffix.lower()) == ".svg":
        return source.read_bytes()
    # The server imports this module, and needs neither shapely nor ezdxf.
    from scenelogic.web.vector import dxf, layers, scad

    if suffix == ".dxf":
        return layers.format_layers(*dxf.read_dxf(source))
    text = read_text(source, _MAX_SCAD_BYTES)
    # OpenSCAD's unit is a millimetre by convention, unless `draw` states otherwise.
    return layers.format_layers(scad.read_scad(text), None if text.startswith("// One unit is one pixel") else 1)


def _remove_external_links(root: ElementTree.Element) -> None:
    """Keep only links to elements and embedded images, since resvg would read any file of the server that one names."""
    for element in root.iter():
        for name, value in element.items():
            is_reference = value.startswith("#") and not element.tag.lower().endswith("image")
            is_embedded = value.startswith(("data:image/png;base64,", "data:image/jpeg;base64,"))
            if name.rpartition("}")[2] == "href" and not (is_reference or is_embedded):
                del element.attrib[name]
