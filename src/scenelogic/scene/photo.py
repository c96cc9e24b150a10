"""The Vocabulary and Scene of a photo, built from the labels of a detector or of a set of annotations."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from scenelogic.errors import InputError, quote_text
from scenelogic.scene.objects import Box, SceneObject
from scenelogic.scene.scene import PIXEL_UNITS, Frame, Scene
from scenelogic.scene.tabletop import SPATIAL_RELATIONS
from scenelogic.scene.taxonomy import split_words
from scenelogic.scene.vocabulary import Attribute, Relation, Vocabulary

COCO_LABELS = split_words(
    "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, stop sign, "
    "parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella, "
    "handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard, "
    "surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, "
    "broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, "
    "mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, "
    "teddy bear, hair drier, toothbrush"
)

# Exact synonyms only: a hyponym ("woman", "puppy", "mug") would give wrong counts.
_SYNONYMS = {
    "person": "human, human being, persons",
    "bicycle": "bike",
    "car": "automobile",
    "motorcycle": "motorbike, motor bike, bike",
    "airplane": "aeroplane, plane",
    "bus": "busses",
    "truck": "lorry",
    "traffic light": "traffic signal, stoplight, stop light",
    "fire hydrant": "hydrant",
    "cow": "cattle",
    "backpack": "rucksack, back pack",
    "handbag": "purse, hand bag",
    "tie": "necktie",
    "skis": "pair of skis, pairs of skis",
    "sports ball": "ball",
    "baseball bat": "bat",
    "baseball glove": "baseball mitt",
    "skateboard": "skate board",
    "surfboard": "surf board",
    "tennis racket": "tennis racquet, racket, racquet",
    "wine glass": "wineglass",
    "broccoli": "piece of broccoli, pieces of broccoli",
    "hot dog": "hotdog",
    "donut": "doughnut",
    "couch": "sofa, settee",
    "potted plant": "pottedplant, pot plant, houseplant, house plant",
    "dining table": "diningtable, table",
    "tv": "television, tvmonitor",
    "laptop": "laptop computer",
    "mouse": "computer mouse",
    "remote": "remote control, tv remote",
    "keyboard": "computer keyboard",
    "cell phone": "cellphone, mobile phone, phone",
    "microwave": "microwave oven",
    "refrigerator": "fridge",
    "scissors": "pair of scissors, pairs of scissors",
    "teddy bear": "teddy",
    "hair drier": "hair dryer, hairdryer",
    "toothbrush": "tooth brush",
    "cube": "block, cuboid",
    "sphere": "ball",
}
# Some checkpoints spell COCO's classes as PASCAL VOC does.
_PASCAL_TO_COCO = {
    **{"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "pottedplant": "potted plant"},
    **{"diningtable": "dining table", "tvmonitor": "tv"},
}

# A hypernym is defined only if all classes in its first list are. Those in the second list are optional members.
_GROUPS = {
    "animal": (
        "bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe",
        "wild bird, duck, goose, swan, chicken, pigeon, parrot, penguin, pig, goat, donkey, camel, deer, antelope, "
        "yak, lion, tiger, fox, monkey, rabbit, squirrel, seal, dolphin, fish, goldfish, butterfly",
    ),
    "pet": ("cat, dog", "rabbit, parrot, goldfish"),
    "fruit": (
        "banana, apple, orange",
        "lemon, pear, peach, plum, grape, cherry, strawberry, watermelon, pineapple, mango, kiwi fruit, grapefruit",
    ),
    "vehicle": (
        "bicycle, car, motorcycle, airplane, bus, train, truck, boat",
        "van, suv, pickup truck, heavy truck, fire truck, sports car, ambulance, scooter, ship, sailboat, helicopter",
    ),
}

COLORS = split_words("black, white, gray, red, orange, yellow, green, blue, purple, pink, brown")

# Boxes do not determine contact or containment. These relations are listed so that a question about them parses,
# and is then declined or passed to a labeller.
RELATIONS = (
    *SPATIAL_RELATIONS,
    Relation("on", ("on", "on top of", "atop")),
    Relation("under", ("under", "underneath", "beneath")),
    Relation("inside", ("inside", "inside of", "in", "within")),
)

# Toy blocks. Each shape is also a category, and these are the adjectives for it.
BLOCK_SHAPES = {
    "cube": ("cubic",),
    "cylinder": ("cylindrical",),
    "sphere": ("round", "spherical"),
    "cone": ("conical",),
}

# The box side, as a fraction of the image side, at which "small" and "large" are equally probable.
_MEDIUM_SIDE = 0.3


def normalize_category(label: str) -> str | None:
    """Normalize `label` to a vocabulary value. Return None for a placeholder such as "N/A" or "LABEL_3"."""
    if re.fullmatch(r"n/a|label_\d+|_*(background|no[ _]object)_*", label.strip().lower()):
        return None
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", label).lower())
    if not words:
        return None
    name = " ".join(words if words[0][0].isalpha() else ["class", *words])
    return _PASCAL_TO_COCO.get(name, name)


def build_photo_vocabulary(categories: Iterable[str]) -> Vocabulary:
    """Return a vocabulary of size, colour and `categories`, with their known synonyms and hypernyms."""
    return _build_vocabulary(tuple(dict.fromkeys(categories)))


@lru_cache(maxsize=32)
def _build_vocabulary(categories: tuple[str, ...]) -> Vocabulary:
    words = {name: list(split_words(_SYNONYMS[name])) if name in _SYNONYMS else [] for name in categories}
    for group, (required, optional) in _GROUPS.items():
        if words.keys() >= set(split_words(required)):
            for name in words.keys() & {*split_words(required), *split_words(optional)}:
                words[name].append(group)
    return Vocabulary(
        (
            Attribute("size", {"small": ("little", "tiny"), "large": ("big",)}),
            Attribute("color", {**dict.fromkeys(COLORS, ()), "gray": ("grey",), "purple": ("violet",)}, ("colour",)),
            *([Attribute("shape", BLOCK_SHAPES)] if words.keys() >= BLOCK_SHAPES.keys() else []),
            Attribute("category", {name: tuple(words[name]) for name in words}, ("kind", "type"), noun=True),
        ),
        RELATIONS,
    )


def find_new_categories(names: Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    """Return the normalized `names` that are not a category, synonym or hypernym of the `known` categories."""
    values = build_photo_vocabulary(known).attribute("category").values
    known_words = {*values, *(word for words in values.values() for word in words)}
    categories = []
    for name in names:
        category = normalize_category(name)
        if category is None or len(category) > 60:
            raise InputError(f"cannot look for {quote_text(name)}: name a thing in a few words, such as 'desk lamp'")
        categories.append(category)
    return tuple(name for name in dict.fromkeys(categories) if name not in known_words)


def build_photo_scene(
    objects: Sequence[SceneObject], vocabulary: Vocabulary, size: tuple[int, int], source: str
) -> Scene:
    """Return a scene of `objects`, which have boxes and categories, with an estimated `size` attribute for each."""
    boxes: dict[str, list[Box]] = {}
    for obj in objects:
        if obj.present and obj.box:
            boxes.setdefault(obj.value("category"), []).append(obj.box)
    mean_log_sides = {name: fmean(map(_compute_log_side, group)) for name, group in boxes.items() if len(group) > 1}
    sized = []
    for obj in objects:
        assert obj.box is not None
        # Compare with the category's mean size. The fallback, the image size, gives less extreme probabilities.
        log_side = _compute_log_side(obj.box)
        if (category := obj.value("category")) in mean_log_sides:
            large = 0.5 + 0.48 * math.tanh(5 * (log_side - mean_log_sides[category]))
        else:
            large = 0.5 + 0.3 * math.tanh(2 * (log_side - math.log(_MEDIUM_SIDE * math.prod(size) ** 0.5)))
        distribution = {"small": round(1 - large, 4), "large": round(large, 4)}
        sized.append(replace(obj, attributes={"size": distribution, **obj.attributes}))
    return Scene(tuple(sized), vocabulary, Frame(units=PIXEL_UNITS, margin=max(size) / 100), size, source=source)


def _compute_log_side(box: Box) -> float:
    return (math.log(max(box.right - box.left, 1e-3)) + math.log(max(box.bottom - box.top, 1e-3))) / 2
