"""A data set of image edits: a source image, an instruction and a target image each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.formats.records import read_json_lines

PAIRS_FILE = "pairs.jsonl"


@dataclass(frozen=True)
class EditPair:
    source: Path
    instruction: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
    target: Path

    def pictures(self) -> tuple[ImageArray, ImageArray]:
        source, target = read_picture(self.source), read_picture(self.target)
        if not 0.95 < (source.shape[0] * target.shape[1]) / (source.shape[1] * target.shape[0]) < 1.05:
            raise InputError(f"{self.source} and {self.target} differ in proportions: crop them alike")
        return source, target


def read_edit_pairs(path: Path) -> list[EditPair]:
    """Read the pairs at `path`, which is the data set's directory or its JSON Lines file."""
    index = path / PAIRS_FILE if path.is_dir() else path
    if path.is_dir() and not index.exists():
        raise InputError(f"{path} has no {PAIRS_FILE}: write one, with source, instruction and target on each line")
    return [
        EditPair(index.parent / pair.source, pair.instruction, index.parent / pair.target)
        for pair in read_json_lines(index, EditPair)
    ]
