"""What a photo edit needs to know about the detector's classes. Any other class gets the default behaviour."""

from scenelogic.scene import SceneObject
from scenelogic.scene.geometry import compute_coverage
from scenelogic.scene.taxonomy import NOUN_CLASSES, split_words

_ANIMALS = frozenset({*NOUN_CLASSES["animal"], "teddy bear"})
_FOOD = frozenset(split_words("apple, banana, orange, broccoli, carrot, sandwich, hot dog, pizza, donut, cake"))
_MOTOR_VEHICLES = ("car", "truck", "bus")
_CYCLES = ("bicycle", "motorcycle")
_AIRBORNE = frozenset(split_words("airplane, bird, kite, frisbee, sports ball"))
_EQUIPMENT = split_words(
    "backpack, handbag, tie, umbrella, skis, snowboard, skateboard, surfboard, baseball bat, baseball glove, "
    "tennis racket, cell phone"
)
# For each class, the classes that move with it if they touch it.
_ATTACHMENTS = {
    "person": _EQUIPMENT,
    "vase": ("potted plant",),
    "potted plant": ("vase",),
    "bowl": (*_FOOD, "spoon"),
    "cup": ("spoon", "toothbrush"),
    "laptop": ("keyboard",),
    **dict.fromkeys(("horse", "elephant", "boat", "train", *_CYCLES, *_MOTOR_VEHICLES), ("person",)),
}
_NEUTRAL_PARTS = {
    **dict.fromkeys(_MOTOR_VEHICLES, ("wheel", "window")),
    **dict.fromkeys(("train", "boat"), ("window",)),
    **dict.fromkeys(_CYCLES, ("wheel",)),
    **dict.fromkeys(("laptop", "tv", "cell phone"), ("screen",)),
}


def get_category(obj: SceneObject) -> str:
    return obj.value("category") if "category" in obj.attributes else ""


def is_organic(obj: SceneObject) -> bool:
    """Return whether `obj` is an animal or food, which has no trim in another colour and no text."""
    return get_category(obj) in _ANIMALS | _FOOD


def is_frame(obj: SceneObject) -> bool:
    return get_category(obj) in _CYCLES


def is_animate(obj: SceneObject) -> bool:
    return get_category(obj) in _ANIMALS | {"person"}


def may_be_airborne(obj: SceneObject) -> bool:
    return get_category(obj) in _AIRBORNE


def may_be_attached(other: SceneObject, owner: SceneObject) -> bool:
    """Return whether `owner` may hold, wear or carry `other`, judging by their classes and boxes."""
    if not (other.box and owner.box) or get_category(other) not in _ATTACHMENTS.get(get_category(owner), ()):
        return False
    return compute_coverage(other.box, owner.box) > (0.4 if is_animate(other) else 0)


def get_neutral_parts(obj: SceneObject) -> tuple[str, ...]:
    """Return the names of the parts that do not take the colour of `obj`."""
    return _NEUTRAL_PARTS.get(get_category(obj), ())
