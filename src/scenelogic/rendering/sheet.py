"""A contact sheet: a grid of captioned images."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from scenelogic.formats.pictures import ImageArray

_WIDTH, _HEIGHT, _CAPTION, _GAP = 320, 220, 24, 8
_MAX_LINE_LENGTH = 44


def draw_contact_sheet(captioned: Sequence[tuple[str, ImageArray | None]], columns: int = 4) -> ImageArray:
    columns = min(columns, len(captioned))
    captions = [
        [line for part in caption.split("\n") for line in textwrap.wrap(part, _MAX_LINE_LENGTH, max_lines=3)]
        for caption, _ in captioned
    ]
    line_count = max(1, *map(len, captions))
    step_x, step_y = _WIDTH + _GAP, _HEIGHT + _CAPTION + 18 * (line_count - 1) + _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, math.ceil(len(captioned) / columns) * step_y + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, (_, image) in enumerate(captioned):
        left, top = _GAP + index % columns * step_x, _GAP + index // columns * step_y
        if image is not None:
            sheet.paste(ImageOps.pad(Image.fromarray(image), (_WIDTH, _HEIGHT), color="#f2f4f7"), (left, top))
        draw.text((left, top + _HEIGHT + 4), "\n".join(captions[index]), fill="black", font=font)
    return np.asarray(sheet)
