"""Learns structures from demonstrations, builds them at any size, and follows commands about blocks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scenelogic.api import factories
from scenelogic.api.arguments import check_arguments
from scenelogic.api.options import Options
from scenelogic.api.seeing import SceneSource, perceive_scene, see
from scenelogic.construction import commands
from scenelogic.construction.build_result import Build
from scenelogic.construction.concept_data import DemonstratedBuild
from scenelogic.construction.keyframes import extract_placements
from scenelogic.construction.learn import learn_concepts
from scenelogic.construction.learn_result import Learned
from scenelogic.construction.library import Library
from scenelogic.construction.scenes import make_scene
from scenelogic.errors import CannotTellError, InputError, translate_missing_extras
from scenelogic.formats import scenes
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import read_picture
from scenelogic.formats.placements import Demonstration, Placement, read_building_demonstrations
from scenelogic.formats.records import FailFastList, read_json, validate_json
from scenelogic.progress import Progress, ignore_progress
from scenelogic.scene import Camera, Scene
from scenelogic.storage import FileKind, check_writable, lock_file

if TYPE_CHECKING:
    from scenelogic.construction.execution import Workbench

__all__ = [
    "Build",
    "Demonstration",
    "Learned",
    "Library",
    "Placement",
    "add_to_library",
    "build",
    "execute",
    "learn",
]

type DemoSource = StrPath | Iterable[Demonstration | Mapping[str, Any]]


@check_arguments
def learn(
    demonstrations: DemoSource, library: Library | StrPath | None = None, options: Options | None = None
) -> Learned:
    """Learn a program for each demonstrated structure. No file is written.

    Args:
        demonstrations: A JSON Lines file, or its records as `Demonstration`s or dictionaries.
        library: Known concepts, or their file. The new programs may call them.
        options: If it names a `chat` model, that model also proposes programs.

    Returns:
        The outcome for each concept, and the extended `library`, which `library.save(path)` stores.

    Raises:
        InputError: `demonstrations` is empty or malformed, or `library` cannot be read.
        CannotTellError: The blocks in a keyframe image cannot be located.
        ModelError: The chat model cannot be loaded or run.
    """
    base = Library() if library is None else _load_library(library)
    if isinstance(demonstrations, str | os.PathLike):
        directory, records = Path(demonstrations).parent, read_building_demonstrations(Path(demonstrations))
    else:
        origins = ((f"demonstration {number}", demo) for number, demo in enumerate(demonstrations, 1))
        directory, records = (
            Path(),
            [(origin, validate_json(Demonstration, demo, origin)) for origin, demo in origins],
        )
    if not records:
        raise InputError("there are no demonstrations")
    examples = []
    for origin, demo in records:
        try:
            placements = _extract_placements(demo, directory)
            examples.append(DemonstratedBuild(origin.rpartition(", ")[2], demo.instruction, placements))
        except (InputError, CannotTellError) as error:
            raise type(error)(f"{origin}: {error}") from None
    return learn_concepts(examples, base, factories.get_chat_model(options or Options()))


@check_arguments
def add_to_library(
    demonstrations: DemoSource, path: StrPath, options: Options | None = None, *, progress: Progress = ignore_progress
) -> Learned:
    """Run `learn` on top of a library file, and save the result there unless it has `faults`.

    The file is locked throughout, so concurrent callers run in turn and each sees the earlier ones' concepts.

    Args:
        demonstrations: As for `learn`.
        path: The library file, which need not exist.
        options: As for `learn`.
        progress: Receives a message if another process holds the lock.

    Returns:
        The result of `learn`.

    Raises:
        InputError: `path` is unwritable or is not a library. The errors of `learn` also propagate.
    """
    path = Path(path)
    check_writable(path, FileKind.LIBRARY)
    with lock_file(path, progress):
        result = learn(demonstrations, path if path.exists() and path.stat().st_size else None, options)
        if not result.faults:
            result.library.save(path)
    return result


@check_arguments
def build(
    instruction: str,
    library: Library | StrPath | None = None,
    scene: SceneSource | None = None,
    options: Options | None = None,
    *,
    camera: Camera | StrPath | None = None,
) -> Build:
    """Plan the pick-and-place moves that follow an instruction.

    Args:
        instruction: English text, such as "Build a tower of size 6 using red cubes" or "Swap the red and blue blocks".
        library: The concepts from `learn`, or their file. Moving blocks, and plain stacks and rows, need none.
        scene: The blocks on the table: anything that `see` accepts, or JSON with `placements`. None is unlimited.
        options: The models that perceive `scene`, if it is an image.
        camera: The camera that took `scene`, if that is a photo of toy blocks, or its JSON file.

    Returns:
        The moves and the finished scene. If they are impossible or ambiguous, `status` and `reason` say why.

    Raises:
        InputError: `instruction` cannot be parsed, or `library`, `scene` or `camera` cannot be read.
        CannotTellError: The photo shows no toy block.
        ModelError: A required model or optional package is unavailable.
    """
    concepts = Library() if library is None else _load_library(library)
    if camera is not None and scene is None:
        raise InputError("a camera is for a photo: give that with --scene")
    with translate_missing_extras():
        if camera is None or scene is None:
            return commands.plan_build(instruction, concepts, None if scene is None else _load_table(scene, options))
        planned = commands.plan_build(instruction, concepts, _load_photo(scene, camera, options or Options()))
    return replace(planned, notes=(*planned.notes, "the blocks were located in a photo: check them before executing"))


@check_arguments
def execute(planned: Build, bench: Workbench | None = None, *, failures: float = 0.0, seed: int = 0) -> Build:
    """Execute a build, observing the table after each move and replanning if necessary.

    Args:
        planned: The result of `build`. If it has no scene, it is given exactly the blocks that it needs.
        bench: An object with `observe()`, which returns a `Scene`, and `move(block, placement)`. None is MuJoCo.
        failures: The probability that a move fails in MuJoCo.
        seed: The random seed of those failures.

    Returns:
        `planned` with its `execution` set, or unchanged if it has no placements.

    Raises:
        InputError: `failures` is outside [0, 1).
        ModelError: `bench` is None and the `worlds` extra is not installed.
    """
    from scenelogic.construction.execution import execute_goals

    if not 0 <= failures < 1:
        raise InputError(f"the share of moves that fail must be from 0 up to 1, not {failures}")
    if planned.goal is None or not planned.goal.placements:
        return planned
    goal, scene = planned.goal, planned.before
    if bench is None:
        with translate_missing_extras():
            from scenelogic.worlds.block_physics import BlockPhysics
        from scenelogic.worlds.block_tables import make_supply

        bench = BlockPhysics(scene or make_scene(make_supply(goal.placements)), failures, np.random.default_rng(seed))
    if scene is None:
        goal = replace(goal, usable={block.id for block in bench.observe().objects})
    return replace(planned, execution=execute_goals((*planned.earlier_goals, goal), bench))


def _load_library(library: Library | StrPath) -> Library:
    return library if isinstance(library, Library) else Library.load(library)


@dataclass(frozen=True)
class _TableRecord:
    placements: FailFastList[Placement]


def _is_scene(source: object) -> bool:
    is_file = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".json"
    return is_file or isinstance(source, Scene | dict)


def _load_table(source: Any, options: Options | None = None) -> Scene:
    """Return the scene in `source`: anything that `see` accepts, or JSON with the blocks' `placements`."""
    if isinstance(source, Scene) or not _is_scene(source):
        return source if isinstance(source, Scene) else perceive_scene(source, options or Options())
    origin = "the scene" if isinstance(source, dict) else str(source)
    data = source if isinstance(source, dict) else read_json(Path(source), scenes.MAX_BYTES)
    if isinstance(data, dict) and "placements" in data:
        return make_scene(dict(enumerate(validate_json(_TableRecord, data, origin).placements)))
    return scenes.scene_from_json(data, origin)


def _load_photo(source: SceneSource, camera: Camera | StrPath, options: Options) -> Scene:
    from scenelogic.construction.photo_scenes import locate_blocks

    if not isinstance(camera, Camera):
        camera = validate_json(Camera, read_json(Path(camera), scenes.MAX_BYTES), str(camera))
    photo = (
        _load_table(source) if _is_scene(source) else see(source, replace(options, perceiver="photo"), things=["cube"])
    )
    return locate_blocks(photo, camera)


def _extract_placements(demo: Demonstration, directory: Path) -> Sequence[Placement]:
    frames = [directory / frame if isinstance(frame, str) else frame for frame in demo.keyframes]
    if not frames:
        return demo.placements
    if all(map(_is_scene, frames)):
        return extract_placements([_load_table(frame) for frame in frames])
    if demo.camera is None:
        raise InputError("keyframe images need a `camera`, with its position, target, focal and size")
    from scenelogic.construction.keyframe_images import estimate_placements

    return estimate_placements(map(read_picture, frames), demo.camera, demo.extents)
