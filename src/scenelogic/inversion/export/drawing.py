"""The result of `draw`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from scenelogic.errors import InputError
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import ImageArray, encode_image, read_picture, write_picture
from scenelogic.inversion.export.scad import to_scad
from scenelogic.inversion.export.svg import to_svg
from scenelogic.inversion.framing import BLACK, WHITE, ImageSpec, choose_backdrop, resize_image
from scenelogic.inversion.languages import DrawingLanguage, csg2d
from scenelogic.inversion.vector.elements import read_element
from scenelogic.inversion.vector.scad import format_scad
from scenelogic.inversion.vector.svg import format_svg, render_rgba
from scenelogic.language.tree import Node
from scenelogic.storage import write_file

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".svg", ".dxf", ".scad", ".txt")
_ALPHA_SUFFIXES = (".png", ".webp", ".tif", ".tiff")
MAX_SIDE, _MAX_SAMPLES_PER_SIDE = 11_000, 4096


@dataclass(frozen=True, eq=False)
class Drawing:
    """A program with an output size and colours. A square canvas spans the longer side, and a vector one fits inside.

    `width_mm` is the physical width of a vector drawing, for SVG, DXF and OpenSCAD. Without it, the unit is a pixel.
    """

    program: Node
    language: DrawingLanguage
    spec: ImageSpec
    width_mm: float | None = None

    @cached_property
    def picture(self) -> ImageArray:
        """The grey or RGB image. Vector and CSG are rendered at the output size, and the others are resized."""
        if is_vector(self.language):
            return read_picture(self._render_rgba(), choose_backdrop)
        self._check_size()
        spec, side = self.spec, max(self.spec.width, self.spec.height)
        if not is_csg(self.language):
            return resize_image(self.language.render(self.program), side, side)[: spec.height, : spec.width]
        coverage = render_coverage(self.program, spec.height, spec.width, jit=False)
        if {spec.paper, spec.ink} == {BLACK, WHITE}:
            return coverage if spec.paper == BLACK else ~coverage
        return np.asarray(np.linspace(spec.paper, spec.ink, 256).round().astype(np.uint8)[coverage])

    def to_svg(self) -> str:
        """Return an SVG document."""
        if not is_vector(self.language):
            return to_svg(self.program, self.language, self.spec)
        width = self.width_mm or self.spec.width
        size = width, width * self.spec.height / self.spec.width
        return format_svg(read_element(self.program), size, "mm" if self.width_mm else "")

    def to_dxf(self) -> str:
        """Return a DXF document of a vector drawing's outlines."""
        from scenelogic.inversion.vector.dxf import format_dxf

        check_suffix(Path("drawing.dxf"), self.language)
        return format_dxf(read_element(self.program), self._compute_scale(), bool(self.width_mm))

    def to_scad(self) -> str:
        """Return OpenSCAD source of a vector or CSG drawing."""
        check_suffix(Path("drawing.scad"), self.language)
        if is_vector(self.language):
            return format_scad(read_element(self.program), self._compute_scale(), bool(self.width_mm))
        return to_scad(self.program, self.spec)

    def save(self, path: StrPath) -> None:
        """Write the drawing in the format that the suffix of `path` names: an image, .svg, .dxf, .scad or .txt."""
        path = Path(path)
        check_suffix(path, self.language)
        writers = {".svg": self.to_svg, ".dxf": self.to_dxf, ".scad": self.to_scad, ".txt": lambda: f"{self}\n"}
        if writer := writers.get(path.suffix.lower()):
            write_file(path, writer().encode())
        elif is_vector(self.language) and path.suffix.lower() in _ALPHA_SUFFIXES:
            rgba = self._render_rgba()
            write_picture(rgba if rgba[..., 3].min() < 255 else rgba[..., :3], path)
        else:
            write_picture(self.picture, path)

    def _check_size(self) -> None:
        if max(self.spec.width, self.spec.height) > MAX_SIDE:
            raise InputError(f"a drawing of over {MAX_SIDE:,} pixels a side cannot be rasterised: write it as .svg")

    def _render_rgba(self) -> ImageArray:
        self._check_size()
        return render_rgba(read_element(self.program), (self.spec.width, self.spec.height))

    def _compute_scale(self) -> float:
        """Return the output units per pixel of a vector program's canvas."""
        width, height = (float(arg.name) for arg in self.program.args[:2])
        scale = min(self.spec.width / width, self.spec.height / height)
        return scale * self.width_mm / self.spec.width if self.width_mm else scale

    def __str__(self) -> str:
        return self.language.write(self.program)

    def _repr_png_(self) -> bytes:
        return encode_image(self.picture, "PNG")


def is_csg(language: DrawingLanguage) -> bool:
    return language.grammar is csg2d.GRAMMAR


def is_vector(language: DrawingLanguage) -> bool:
    return language.name == "vector"


def has_scad(language: DrawingLanguage) -> bool:
    return is_csg(language) or is_vector(language)


def check_suffix(path: Path, language: DrawingLanguage) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        suffixes = ".png, .jpg, .svg, .dxf, .scad or .txt"
        raise InputError(f"cannot tell what to write to {path}: end its name with {suffixes}")
    if path.suffix.lower() == ".scad" and not has_scad(language):
        raise InputError(f"only csg2d and vector can be written as OpenSCAD, not {language.name}: try .svg")
    if path.suffix.lower() == ".dxf" and not is_vector(language):
        raise InputError(f"only vector can be written as DXF, not {language.name}: invert with --language vector")


def render_coverage(program: Node, height: int, width: int, *, jit: bool = True) -> ImageArray:
    side = max(height, width)
    return csg2d.render(program, side, max(1, min(4, _MAX_SAMPLES_PER_SIDE // side)), jit=jit)[:height, :width]
