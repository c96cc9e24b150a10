"""The words of one instruction: the scene's terms, the library's colours and shapes, and nouns for structures."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from scenelogic.construction.library import Concept, Library
from scenelogic.construction.scenes import make_block_vocabulary
from scenelogic.construction.sketch import get_core_name
from scenelogic.english.commands.block_goals import BLOCK_COUNT, MAX_BLOCK_COUNT, STRUCTURE
from scenelogic.english.words import pluralize_noun
from scenelogic.formats.placements import Placement
from scenelogic.scene import Attribute, Relation, Scene, SceneObject, Vocabulary

MIXED = "mixed"
# Values of STRUCTURE. The marks stand for the sets that pronouns denote, and no instruction spells them.
SINGLE, STACK, ROW = "single_block", "stack", "row"
FOCUS, MENTIONED, SCOPE = MARKS = "focus_mark", "mentioned_mark", "scope_mark"

_STRUCTURE_WORDS = {STACK: ("tower", "pile", "column", "structure"), ROW: ("line", "structure")}
_SIZE_WORDS = {"small": ("tiny", "little", "short"), "medium": ("middle sized",), "large": ("big", "tall", "long")}
_MIXED_WORDS = ("multicolored", "multicoloured", "multicolor", "multi", "colorful", "colourful", "striped")
_RELATIONS = (
    Relation("in", ("in", "of", "from")),
    Relation("holding", ("with", "containing", "that contains", "that has")),
    *(Relation(name, ()) for name in ("topped", "based", "anywhere above", "anywhere below")),
)
# Volumes within this ratio count as equal.
_SAME_VOLUME_RATIO = 1.3


def find_concept(name: str, library: Library) -> Concept | None:
    """Look up a concept by its name, its plural, or its name without a word such as "shape"."""
    if name in library:
        return library[name]
    core = get_core_name(name)
    cores = ((concept, get_core_name(concept.name)) for concept in library.concepts)
    return next((concept for concept, singular in cores if core in (singular, pluralize_noun(singular))), None)


def find_named_colors(text: str, vocabulary: Vocabulary) -> list[str]:
    """Return the colours that `text` mentions, in order."""
    values = vocabulary.attribute("color").values
    names = {word: value for value, words in values.items() for word in words} | {name: name for name in values}
    words = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return [names[word] for word in re.findall(rf"\b(?:{words})\b", text)]


def build_vocabulary(instruction: str, concepts: Sequence[Concept], scene: Scene | None) -> Vocabulary:
    """Return the vocabulary for `instruction`, including any CSS colour name and any concept that it mentions."""
    from PIL import ImageColor

    words = set(re.findall(r"[a-z]+", instruction.lower())) & ImageColor.colormap.keys()
    attributes = scene.vocabulary.attributes if scene else ()
    synonyms = {word for attribute in attributes for group in attribute.values.values() for word in group}
    colors = [*sorted(words - (synonyms if scene else {"grey"})), *(concept.color for concept in concepts)]
    colors += [color for concept in concepts if concept.colors for color in concept.colors.values]
    shapes = [block.shape for concept in concepts for block in concept.blocks]
    shapes += [shape for concept in concepts if concept.shapes for shape in concept.shapes.values]
    base = make_block_vocabulary(colors, shapes, scene.vocabulary if scene else None)
    known = {attribute.name: attribute for attribute in base.attributes}
    if scene:
        size = known.pop("size", Attribute("size", _SIZE_WORDS))
        values = {name: (*size.values.get(name, ()), *extra) for name, extra in _SIZE_WORDS.items()}
        known = {"size": replace(size, values={**size.values, **values})} | known
    shape = known["shape"]
    shape_words = {**shape.values, "dice": (*shape.values["dice"], "die")}
    if scene and not any("brick" in member.attributes.get("shape", ()) for member in scene.objects):
        shape_words = {name: words + ("brick",) * ("block" in words) for name, words in shape_words.items()}
        del shape_words["brick"]
    known["shape"] = replace(shape, values=shape_words)
    text = f" {get_core_name(instruction)} "
    names = (get_core_name(concept.name) for concept in concepts)
    learned = [name for name in names if name[:1].isalpha() and len(name) <= 100 and f" {name}" in text]
    learned = [name for name in learned if name not in (*shape.values, *known["color"].values, "tower", "pile", "line")]
    structures = dict.fromkeys((SINGLE, *MARKS, *learned), ()) | _STRUCTURE_WORDS
    attributes = tuple(
        replace(item, values={**item.values, MIXED: _MIXED_WORDS * (item.name == "color")}) for item in known.values()
    )
    relations = {relation.name: relation for relation in (*make_block_vocabulary((), ()).relations, *_RELATIONS)}
    # What hides what changes with every move.
    del relations["hidden"]
    counts = Attribute(BLOCK_COUNT, {f"count_{count}": () for count in range(1, MAX_BLOCK_COUNT + 2)})
    return Vocabulary((*attributes, counts, Attribute(STRUCTURE, structures, noun=True)), tuple(relations.values()))


def list_block_values(scene: Scene) -> dict[int, dict[str, str]]:
    """Return each object's most probable values. Where the scene gives no size, it follows from the volumes."""

    def compute_volume(member: SceneObject) -> float:
        return math.prod(member.pose.extent) if member.pose else 1

    volumes = {member.id: compute_volume(member) for member in scene.objects}
    low, high = min(volumes.values(), default=1) * _SAME_VOLUME_RATIO, max(volumes.values(), default=1)
    values = {}
    for member in scene.objects:
        volume = volumes[member.id]
        size = "medium" if high <= low else "small" if volume <= low else "medium"
        size = "large" if high > low and volume * _SAME_VOLUME_RATIO >= high and size != "small" else size
        values[member.id] = {"size": size, "color": Placement.color, "shape": Placement.shape} | {
            name: member.value(name) for name in member.attributes
        }
    return values
