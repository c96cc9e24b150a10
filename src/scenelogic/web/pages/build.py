"""The Build page: learns structures from boards or a file into a library, and follows instructions with it."""

import json
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

import scenelogic
from scenelogic.errors import InputError
from scenelogic.formats.pictures import write_animation, write_picture
from scenelogic.formats.placements import CUBE_EXTENT, Demonstration, Placement
from scenelogic.formats.scenes import write_scene
from scenelogic.storage import write_file
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import (
    Action,
    BoardsField,
    CheckboxField,
    DirectoryField,
    Example,
    ImageField,
    Page,
    Section,
    TextField,
    UploadField,
)
from scenelogic.web.pages.common import find_file
from scenelogic.web.references import JSON_SUFFIXES
from scenelogic.web.views import Block, Figure, Gallery, Listing, Table, View, get_severity

if TYPE_CHECKING:
    from scenelogic.api.concepts import Build, Learned

_BOARD_SIZES = (2, 3, 4)
_MAX_LISTED_STEPS = 200
_EXAMPLE_CELLS = {
    "staircase": lambda size: [(x, z) for x in range(size) for z in range(x + 1)],
    "pyramid": lambda size: [(x, z) for z in range(size) for x in range(z, 2 * size - 1 - z)],
    "arch": lambda size: [(x, z) for x in (0, 3) for z in range(size)] + [(x, size) for x in range(4)],
}


class _Board(msgspec.Struct):
    """A size as typed, and each block's column, row and colour, in the order of placement."""

    size: str
    blocks: list[tuple[int, int, str]]


def learn_boards(context: JobContext, name: str, boards: str, library: Path | None = None) -> View:
    try:
        parsed = msgspec.json.decode(boards, type=list[_Board])
    except ValueError as error:
        raise InputError(f"“Boards” is invalid: {error}") from None
    if not any(board.blocks for board in parsed):
        raise InputError("“Boards” is empty: click some cells, or click an example")
    # An empty board is an empty line, so that the line numbers in messages are the boards' numbers.
    lines = [json.dumps(_make_demonstration(name, board).to_json()) if board.blocks else "" for board in parsed]
    path = context.get_path(f"{make_stem(name)}-demonstrations.jsonl")
    write_file(path, "".join(f"{line}\n" for line in lines).encode())
    context.add_download("Demonstrations", path.name, path)
    name_boards = partial(re.sub, rf"(?:{re.escape(str(path))}, )?\bline (?=\d)", "board ")
    try:
        view = _show_learned(context, scenelogic.concepts.learn(path, library, context.options), library)
    except InputError as error:
        raise InputError(name_boards(str(error))) from None
    return View(name_boards(view.headline), view.severity, [*map(name_boards, view.notes)], view.blocks, view.updates)


def learn_file(context: JobContext, demonstrations: Path, library: Path | None = None) -> View:
    context.report_progress("Learning")
    path = find_file(demonstrations, "Demonstrations", (".jsonl", ".ndjson"), JSON_SUFFIXES)
    return _show_learned(context, scenelogic.concepts.learn(path, library, context.options), library)


def list_library(context: JobContext, library: Path) -> View:
    concepts = scenelogic.concepts.Library.load(library).concepts
    context.add_download("Library", library.name, library)
    programs = Listing("Programs", "\n\n".join(concept.python for concept in concepts))
    return View(f"The library has: {', '.join(concept.name for concept in concepts)}", blocks=[programs])


def build_structure(
    context: JobContext,
    instruction: str,
    library: Path | None = None,
    scene: Path | None = None,
    camera: Path | None = None,
    physics: bool = False,
) -> View:
    context.report_progress("Planning the moves")
    result = scenelogic.concepts.build(instruction, library, scene, context.options, camera=camera)
    if physics:
        context.report_progress("Executing the moves")
        result = scenelogic.concepts.execute(result)
    blocks: list[Block] = []
    if result.goal:
        context.report_progress("Rendering")
        blocks.append(_add_build_files(context, result, make_stem(instruction)))
        steps = [(str(number), str(step)) for number, step in enumerate(result.steps[:_MAX_LISTED_STEPS], 1)]
        blocks += [Listing("Program", result.program)] if result.program else []
        blocks += [Table(("Step", "Move"), steps)] if steps else []
    return View(result.headline, get_severity(result.status), result.notes, blocks)


def _make_demonstration(name: str, board: _Board) -> Demonstration:
    width, _, height = CUBE_EXTENT
    placements = tuple(Placement((x * width, 0, (z + 0.5) * height), color=color) for x, z, color in board.blocks)
    size = f" of size {board.size}" if board.size.strip() else ""
    return Demonstration(f'Build a "{name.strip()}"{size}', placements)


def _show_learned(context: JobContext, learned: Learned, library: Path | None) -> View:
    if learned.faults:
        return View(learned.headline, "fail", learned.faults)
    path = context.get_path(library.name if library else "library.json")
    learned.library.save(path)
    context.add_download("Library", path.name, path)
    context.add_deferred_download("Report", f"{path.stem}-report.html", learned.to_html)
    notes = [f"{name}: {remark}" for name, lesson in learned.concepts.items() for remark in lesson.remarks]
    programs = [Listing(name, lesson.concept.python) for name, lesson in learned.concepts.items()]
    return View(learned.headline, get_severity(learned.status), notes, programs, {"library": path})


def _add_build_files(context: JobContext, result: Build, stem: str) -> Gallery:
    image, scene, animation = (context.get_path(stem + suffix) for suffix in (".png", "-scene.json", ".gif"))

    def make_animation() -> Path:
        write_animation(result.frames(), animation)
        return animation

    write_picture(result.picture(), image)
    write_scene(result.scene, scene)
    image_url = context.add_download("Image", image.name, image)
    context.add_deferred_download("Animation", animation.name, make_animation)
    context.add_download("Scene", scene.name, scene)
    context.add_json(f"{stem}-moves", result.to_json())
    context.add_deferred_download("Report", f"{stem}-report.html", result.to_html)
    return Gallery([Figure(image_url, "The finished table")])


def _encode_boards(example_name: str | None = None) -> str:
    cells = [_EXAMPLE_CELLS[example_name](size) if example_name else [] for size in _BOARD_SIZES]
    boards = [
        _Board(str(size), [(x, z, "red") for x, z in shape]) for size, shape in zip(_BOARD_SIZES, cells, strict=True)
    ]
    return msgspec.json.encode(boards).decode()


PAGE = Page(
    "build",
    "Build",
    "Show a structure at three sizes, and have it built at any size. Each one that you teach joins your library.",
    [
        Section(
            "Teach a structure",
            [
                TextField("name", "Name", placeholder="tower"),
                BoardsField(
                    "boards",
                    "Boards",
                    default=_encode_boards(),
                    help="Click a cell to place a block, and again to remove it. Build in the same order each time.",
                ),
                DirectoryField(
                    "demonstrations",
                    "Demonstrations",
                    help="In place of the boards: a .jsonl file, with any keyframes.",
                ),
            ],
            [Action(learn_boards, "Learn from the boards"), Action(learn_file, "Learn from the file")],
        ),
        Section(
            "Your library",
            [
                UploadField(
                    "library", "Library", help="Download it to keep it, and upload it to go on.", flag="--library"
                )
            ],
            [Action(list_library)],
        ),
        Section(
            "Follow an instruction",
            [
                TextField(
                    "instruction",
                    "Instruction",
                    placeholder="Build a tower of size 7, or: Put the red block on the blue one",
                ),
                ImageField(
                    "scene", "Table", help="A scene file or an image. If empty, blocks are unlimited.", flag="--scene"
                ),
                UploadField(
                    "camera", "Camera", help="For a photo of the table: a JSON file.", flag="--camera", is_advanced=True
                ),
                CheckboxField("physics", "Execute it in MuJoCo", is_advanced=True),
            ],
            [Action(build_structure, "Build")],
        ),
    ],
    [
        Example(
            name,
            {
                "name": name,
                "boards": _encode_boards(name),
                "instruction": f"Build the {name} of size 6 using alternating red and blue cubes",
                "scene": None,
            },
            ["learn_boards", "build_structure"],
        )
        for name in _EXAMPLE_CELLS
    ],
    {"give them with --scene": "upload them as “Table”", "give that with --scene": "upload that as “Table”"},
)
