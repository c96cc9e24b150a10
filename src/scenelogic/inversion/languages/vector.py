"""The vector language as a `DrawingLanguage`. `inversion.vector` defines it, and `inversion.vectorizing` fits it."""

from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.inversion.languages.definition import DrawingLanguage
from scenelogic.inversion.languages.goals import compare_colors
from scenelogic.inversion.vector.elements import read_element
from scenelogic.inversion.vector.svg import render_rgba
from scenelogic.inversion.vector.syntax import GRAMMAR
from scenelogic.language.tree import Node

_SIZE = 256


def _render_on_white(program: Node) -> ImageArray:
    return read_picture(render_rgba(read_element(program), (_SIZE, _SIZE)))


VECTOR = DrawingLanguage("vector", GRAMMAR, _SIZE, _render_on_white, compare_colors)
