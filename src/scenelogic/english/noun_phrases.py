"""The open-vocabulary noun-phrase grammar, over the parts of speech of `tagger`. Questions and statements extend it.

A `nominal` means a program of type Objects, and a `quality` one of type Condition. Each extension decides
which single words are a `noun`. Of two parses, the one with the lower total cost is preferred.
"""

from functools import partial

from scenelogic.english.meanings import call
from scenelogic.english.rules import GrammarRules
from scenelogic.language import Node
from scenelogic.scene.taxonomy import ATTRIBUTE_VALUES, NOUN_CLASSES

RULES = GrammarRules()

THING, PERSON = call("detect", "thing"), call("detect", "person")


def restrict(objects: Node, condition: Node | None) -> Node:
    """Return those of `objects` that satisfy `condition`. A ranking applies to the restricted set."""
    if condition is None:
        return objects
    if objects.name == "best":
        return call("best", restrict(objects.args[0], condition), objects.args[1])
    return call("where", objects, condition)


def _join_compound(first: str, rest: str) -> str | None:
    """Return a compound noun of at most three words. In "is the dog black, white or brown", "dog black" is none."""
    is_color = rest in ATTRIBUTE_VALUES["color"] and rest != "orange"
    return None if is_color or rest.count(" ") > 1 else f"{first} {rest}"


# Nouns

RULES.add("noun", "<word_noun> <noun>", _join_compound, cost=1.25)
RULES.add("noun", "(pieces | items) of <noun>", lambda noun: noun if noun in NOUN_CLASSES else None, -0.5)
RULES.add("noun", "(piece | item | article | pair) of <noun> | <noun> (item | items)", cost=-0.5)
RULES.add("nominal", "<noun>", partial(call, "detect"))
RULES.add("nominal", "<_thing> | <_things>", THING, cost=-0.25)
RULES.add("nominal", "<quality> [and] <nominal>", lambda quality, objects: restrict(objects, quality), cost=0.0625)
RULES.add("nominal", "<region_name> <nominal>", lambda name, objects: restrict(objects, call("in_region", name)), 0.5)
RULES.add("nominal", "<ranking> <nominal>", "best($2, $1)")
RULES.add("quality", "<adjective> [colored | coloured]", partial(call, "is"))
RULES.add("quality", "<gerund>", partial(call, "is"), cost=1)
RULES.add("ranking", "leftmost | left most | far left", "leftmost")
RULES.add("ranking", "rightmost | right most | far right", "rightmost")
RULES.add_choices("ranking", {"highest": "highest | topmost", "lowest": "lowest", "tallest": "tallest | taller"})
RULES.add_choices("ranking", {"largest": "largest | biggest | larger | bigger", "smallest": "smallest | smaller"})
RULES.add_choices("ranking", {"nearest": "<_nearest>", "farthest": "<_farthest>"})

# Regions of the image

RULES.add_words("region_name", "left right")
RULES.add_choices("region_name", {"top": "top | upper", "bottom": "bottom | lower", "middle": "<_middle>"})
RULES.add("_part", "[[hand] side | part | half | corner] [of <_image>]")

# Positions. The meaning is the phrase that follows "is", such as "to the left of".

_POSITIONS = {
    "to the left of": "[(to | on | at) [the]] left [[hand] side] of",
    "to the right of": "[(to | on | at) [the]] right [[hand] side] of",
    "in front of": "in [the] front of",
    "behind": "behind of | in back of",
    "on top of": "on [the] top of | on top",
    "next to": "next to | close to | adjacent to",
    "inside": "inside of",
    "under": "under of",
    "on the side of": "on the side of",
    "on the edge of": "(on | at) the edge of",
}
RULES.add_choices("position", _POSITIONS, cost=-2)
RULES.add("position", "<preposition>", lambda word: None if word in ("to", "for", "up", "down", "off", "of") else word)
