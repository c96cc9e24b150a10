"""`check`: verifies an image against its prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scenelogic.api import factories, seeing
from scenelogic.api.arguments import check_arguments
from scenelogic.api.options import Options
from scenelogic.api.perceived_scene import PerceivedScene
from scenelogic.backends.protocols import Labeller, Region
from scenelogic.checking import Check, check_claims
from scenelogic.english.statements.claims import ParsedPrompt
from scenelogic.english.statements.parser import check_prompt, parse_prompt


@check_arguments
def check(image: seeing.SceneSource, prompt: str, options: Options | None = None) -> Check:
    """Verify an image or a scene against its prompt, one requirement at a time.

    Args:
        image: Anything that `see` accepts.
        prompt: The English text that `image` should match.
        options: The models and the cache to use. `labeller` defaults to "local", for what the scene cannot decide.

    Returns:
        The probability that the prompt holds, the verdict, and the outcome of each requirement.

    Raises:
        InputError: `image` cannot be read, or `prompt` is empty or too long.
        CannotTellError: `options` selects the tabletop parser, which rejects `image`.
        ModelError: A model cannot be loaded or run.
    """
    # Validate the text first: it is cheap compared with loading a network.
    check_prompt(prompt)
    options = options or Options()
    scene = seeing.perceive_scene(image, options)
    parsed = parse_prompt(prompt, scene.vocabulary)
    nouns = tuple(entity.noun for entity in parsed.things if entity.objects is None and len(entity.noun) <= 60)
    if nouns and seeing.can_detect_nouns(scene, options):
        scene = seeing.detect_nouns(scene, nouns, options)
        parsed = parse_prompt(prompt, scene.vocabulary)
    if (concepts := factories.get_concepts(options)) and scene.look:
        extended = seeing.add_taught_attributes(scene, options)
        reparsed = parse_prompt(prompt, extended.vocabulary)
        if any(claim.attribute in concepts.attributes for claim in reparsed.claims):
            scene, parsed = _label_objects(extended, concepts, concepts.attributes), reparsed
    return check_parsed_prompt(scene, parsed, options)


def _label_objects(
    scene: PerceivedScene, labeller: Labeller, attributes: Mapping[str, Sequence[str]]
) -> PerceivedScene:
    """Return `scene` with `attributes` filled in, so that programs can evaluate them and match objects by them."""
    assert scene.look is not None
    objects = list(scene.objects)
    for index, obj in enumerate(objects):
        if obj.box and obj.plausible:
            region = Region(scene.look(), obj.box)
            labels = {name: labeller.attribute(region, name, values) for name, values in attributes.items()}
            known = {name: label for name, label in labels.items() if label}
            objects[index] = replace(obj, attributes={**obj.attributes, **known})
    return replace(scene, objects=tuple(objects))


def check_parsed_prompt(
    scene: PerceivedScene, parsed: ParsedPrompt, options: Options, *, geneval: bool = False
) -> Check:
    """Verify the claims in `parsed`. With `geneval`, they are GenEval's ground truth, and its thresholds apply."""
    grounding = seeing.open_grounding(scene, options)
    # The grounding service runs the labeller of a photo, so only taught concepts precede it.
    labeller_options = replace(options, labeller="none") if grounding else options
    return check_claims(
        parsed, scene, scene.look, lambda: get_check_labellers(labeller_options), grounding, geneval=geneval
    )


def get_check_labellers(options: Options) -> list[Labeller]:
    """Return the labellers that `options` names, with the local one as the default."""
    return factories.get_labellers(replace(options, labeller=options.labeller or "local"))
