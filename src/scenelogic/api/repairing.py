"""`repair` and `generate`: edit an existing or a new image until it matches a prompt."""

import io
import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count
from pathlib import Path

from PIL import Image

from scenelogic.api import factories
from scenelogic.api.arguments import check_arguments
from scenelogic.api.checking import check
from scenelogic.api.options import BUILT_IN, Options
from scenelogic.api.perceived_scene import PerceivedScene
from scenelogic.api.seeing import SceneSource, perceive_scene
from scenelogic.checking import Check
from scenelogic.editing import loop
from scenelogic.editing.editors.alpha import restore_alpha
from scenelogic.editing.naturalness import is_natural
from scenelogic.editing.plan import EditPlanner, EditStep
from scenelogic.editing.planners.simulation import is_tabletop
from scenelogic.editing.planners.symbolic import SymbolicPlanner
from scenelogic.editing.result import Repair
from scenelogic.english.statements.parser import check_prompt
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import ImageArray, encode_image, get_image_format, read_picture, write_picture
from scenelogic.perception.grounding import Grounding
from scenelogic.storage import write_file

DEFAULT_BUDGET = 10

_FORMATS_WITH_ALPHA = ("PNG", "WEBP", "TIFF", "AVIF")


@check_arguments
def repair(
    image: SceneSource,
    prompt: str,
    options: Options | None = None,
    *,
    output: StrPath | None = None,
    budget: int = DEFAULT_BUDGET,
    best_of: int = 1,
    mirror: bool = False,
    seed: int = 0,
    on_step: Callable[[EditStep], None] = lambda step: None,
) -> Repair:
    """Edit an image until it matches its prompt, keeping only the edits that improve it.

    Args:
        image: Anything that `see` accepts. A scene is rendered first. An input file is never modified.
        prompt: The English text that the result should match.
        options: The perception models, the planner and the editor.
        output: The image file to write.
        budget: The maximum number of edits to try. With 0, the edits are only planned.
        best_of: The number of candidates for each edit, of which the best is kept.
        mirror: Allow a horizontal flip of a photo, to correct left and right.
        seed: The random seed.
        on_step: Called with each attempted edit.

    Returns:
        The final image, the steps, and the checks before and after.

    Raises:
        InputError: An argument is invalid, `image` cannot be read or rendered, or `output` is unwritable or is `image`.
        ModelError: A model cannot be loaded or run.
    """
    options = options or Options()
    _check_request(prompt, options, output, budget, best_of, seed)
    path = Path(image) if isinstance(image, str | os.PathLike) else None
    with translate_os_errors("write", output or ""):
        if path and output and Path(output).exists() and path.exists() and path.samefile(output):
            raise InputError(f"{output} is the input, which is never changed: choose another name")
    scene = perceive_scene(image, options)
    if (pixels := scene.picture) is None:
        from scenelogic.rendering.overlay import get_base_image

        pixels, path = get_base_image(scene, None)[0], None
        if pixels is None:
            raise InputError("this scene cannot be rendered, so there is no image to repair: give the image")
        before = check(pixels, prompt, replace(options, perceiver="tabletop"))
    else:
        before = check(scene, prompt, options)
    repair_loop = _make_loop(before, options, output, mirror, seed)
    result = replace(repair_loop, budget=budget, candidates=best_of, on_step=on_step).run(pixels, before)
    input_format = Image.registered_extensions().get(path.suffix.lower()) if output and path else None
    if output and path and not result.edits and input_format == get_image_format(output):
        # Re-encoding would change a JPEG's pixels, and lose transparency and metadata.
        with translate_os_errors("read", path):
            write_file(Path(output), path.read_bytes())
    elif output:
        restored = restore_alpha(result.picture, pixels, read_picture(path, lambda *_: "black") if path else pixels)
        keeps_alpha = get_image_format(output) in _FORMATS_WITH_ALPHA
        result = replace(result, lost_transparency=restored.shape[2] == 4 and not keeps_alpha)
        write_picture(restored if keeps_alpha else result.picture, output)
    return result


@check_arguments
def generate(
    prompt: str,
    options: Options | None = None,
    *,
    output: StrPath | None = None,
    budget: int = DEFAULT_BUDGET,
    best_of: int = 1,
    mirror: bool = False,
    seed: int = 0,
    on_step: Callable[[EditStep], None] = lambda step: None,
) -> Repair:
    """Generate images for a prompt, and repair the best one.

    Args:
        prompt: The English text that the result should match.
        options: The generator, and the models that `repair` uses. The default generator renders tabletops.
        output: The image file to write.
        budget: The maximum number of edits to try. With 0, this is plain best-of-N sampling.
        best_of: The number of candidates for the first image and for each edit.
        mirror: Allow a horizontal flip of a photo, to correct left and right.
        seed: The random seed.
        on_step: Called with each attempted edit.

    Returns:
        The final image, the steps, and the checks before and after.

    Raises:
        InputError: An argument is invalid, or `output` is unwritable.
        ModelError: A model cannot be loaded or run.
    """
    options = options or Options()
    _check_request(prompt, options, output, budget, best_of, seed)
    if options.generator in (None, BUILT_IN):
        options = replace(options, generator=BUILT_IN, perceiver="tabletop")
    generator, seeds = factories.get_generator(options), count(seed)
    checker = _make_checker(prompt, options, output)
    pixels, before, sample_count = loop.sample_best_image(
        best_of, lambda: generator.generate(prompt, next(seeds)), checker
    )
    repair_loop = _make_loop(before, options, output, mirror, next(seeds))
    result = replace(repair_loop, budget=budget, candidates=best_of, on_step=on_step).run(pixels, before, sample_count)
    if output:
        write_picture(result.picture, output)
    return result


def _check_request(prompt: str, options: Options, output: StrPath | None, budget: int, best_of: int, seed: int) -> None:
    check_prompt(prompt)
    if budget < 0 or seed < 0 or best_of < 1:
        raise InputError("the budget and the seed cannot be negative, and best-of must be at least 1")
    if options.annotations:
        raise InputError("an edited image has no annotations, so a repair needs a detector")
    if options.planner == "chat" and budget and not options.has_external_editor:
        raise InputError(
            "the chat planner's edits are only words, which the built-in editors cannot follow: "
            "name an --editor, or see the plan alone with --budget 0"
        )
    if output:
        get_image_format(output)


def _make_loop(before: Check, options: Options, output: StrPath | None, mirror: bool, seed: int) -> loop.RepairLoop:
    tabletop = is_tabletop(before.scene)
    planner: EditPlanner = SymbolicPlanner(may_restart=options.generator is not None, may_mirror=mirror, seed=seed)
    if options.planner == "chat" and (model := factories.get_chat_model(options)):
        from scenelogic.editing.planners.chat import ChatPlanner

        planner = ChatPlanner(model)
    # Two checks are comparable only if they use the same perceiver and vocabulary.
    checker = _make_checker(before.prompt, replace(options, perceiver="tabletop" if tabletop else "photo"), output)
    generator = None if options.generator is None else factories.get_generator(options)
    editor = factories.get_editor(options, tabletop=tabletop)
    judge = None if tabletop or options.has_external_editor else _make_judge(options)
    return loop.RepairLoop(checker, planner, editor, generator, seeds=count(seed), judge=judge)


def _make_judge(options: Options) -> loop.EditJudge | None:
    """Return the judge of the built-in photo editor, or None if `options.labeller` cannot score answers."""
    if (models := factories.get_grounding_models(options)) is None:
        return None

    def open_grounding(result: Check) -> Grounding:
        assert result.look is not None
        return Grounding(result.scene, result.look, models)

    return lambda before, after, edits: is_natural(open_grounding(before), open_grounding(after), edits)


def _make_checker(prompt: str, options: Options, output: StrPath | None) -> loop.ImageChecker:
    """Return a function that checks an image in the format of `output`, since lossy encoding can change a verdict."""
    encoding = get_image_format(output) if output else "PNG"

    # Every step keeps its check, so a check must not hold a second copy of the step's pixels.
    @lru_cache(maxsize=2)
    def decode_image(content: bytes) -> ImageArray:
        return read_picture(Image.open(io.BytesIO(content)))

    def check_image(pixels: ImageArray) -> Check:
        load_image = pixels.view if encoding == "PNG" else partial(decode_image, encode_image(pixels, encoding))
        return check(PerceivedScene.of(perceive_scene(load_image(), options), load_image), prompt, options)

    return check_image
