"""The constants of CLEVR's tabletop: its vocabulary, colours, sizes, frame and mean camera."""

from dataclasses import replace

from scenelogic.scene.camera import Camera
from scenelogic.scene.scene import Frame
from scenelogic.scene.support import ON, UNDER
from scenelogic.scene.vocabulary import Attribute, Relation, Vocabulary

SPATIAL_RELATIONS = (
    Relation("left", ("left of",), "right", -1, ("leftmost",), ("left",)),
    Relation("right", ("right of",), "right", 1, ("rightmost",), ("right",)),
    Relation(
        "front",
        ("in front of", "in the front of", "closer than", "nearer than", "closer to the camera than"),
        "behind",
        -1,
        ("frontmost", "foremost", "nearest", "closest"),
        ("front", "foreground", "forefront", "forward"),
    ),
    Relation(
        "behind",
        ("behind", "behind of", "in back of", "farther away than", "further away than"),
        "behind",
        1,
        ("rearmost", "backmost", "farthest", "furthest", "most distant"),
        ("back", "rear", "background"),
    ),
    Relation("above", ("above", "higher than"), "up", 1, ("highest", "topmost", "uppermost"), ("top",)),
    Relation("below", ("below", "lower than"), "up", -1, ("lowest", "bottommost"), ("bottom",)),
)

_EXTRA_PHRASES = {"above": ("over",)}
ON_TOP_OF = Relation(ON, ("on top of", "atop", "stacked on", "stacked on top of", "on", "upon"))
_UNDERNEATH = Relation(UNDER, ("under", "underneath", "beneath"))
_OCCLUDED = ("hidden", "obscured", "blocked", "covered", "obstructed", "occluded")
HIDDEN = Relation(
    "hidden",
    ("hiding behind", *(f"{word} {preposition}" for word in _OCCLUDED for preposition in ("by", "behind"))),
    states=(*_OCCLUDED, "hiding"),
)

# Linear RGB out of 255.
COLORS = {
    "gray": (87, 87, 87),
    "red": (173, 35, 35),
    "blue": (42, 75, 215),
    "green": (29, 105, 20),
    "brown": (129, 74, 25),
    "purple": (129, 38, 192),
    "cyan": (41, 208, 208),
    "yellow": (255, 238, 51),
}

EXTENTS = {"small": 0.7, "large": 1.4}

VOCABULARY = Vocabulary(
    (
        Attribute("size", {"small": ("tiny", "little"), "large": ("big",)}),
        Attribute(
            "color",
            {
                **dict.fromkeys(COLORS, ()),
                "gray": ("grey", "silver"),
                "purple": ("violet",),
                "cyan": ("teal", "turquoise", "aqua", "light blue"),
                "blue": ("dark blue",),
                "brown": ("bronze", "copper", "tan"),
                "yellow": ("gold", "golden"),
            },
            synonyms=("colour",),
        ),
        Attribute(
            "material",
            {"rubber": ("matte", "matt", "dull"), "metal": ("metallic", "shiny", "reflective", "glossy")},
            synonyms=("finish", "texture", "surface"),
        ),
        Attribute(
            "shape",
            {
                "cube": ("block", "box", "square", "cubic", "cubical"),
                "sphere": ("ball", "orb", "circle", "round", "circular", "spherical"),
                "cylinder": ("cylindrical",),
            },
            noun=True,
        ),
    ),
    (
        *(replace(rel, phrases=rel.phrases + _EXTRA_PHRASES.get(rel.name, ())) for rel in SPATIAL_RELATIONS),
        HIDDEN,
        ON_TOP_OF,
        _UNDERNEATH,
    ),
)

FRAME = Frame(units="clevr", right=(0.6563113, 0.7544903), margin=0.2)

CAMERA = Camera(position=(7.4811, -6.5076, 5.3437), target=(0.0, 0.0, 0.0), focal=525.0, size=(480, 320))
