"""The open query language for photos, in which any noun, adjective or relation is a predicate."""

from scenelogic.language.definition import Language, Operator
from scenelogic.language.queries import BOOLEAN, NUMBER, OBJECTS
from scenelogic.language.tree import Node

CONDITION, TEXT, WORD, REGION, RANKING = "Condition", "Text", "Word", "Region", "Ranking"

REGIONS = ("left", "right", "top", "bottom", "middle")
RANKINGS = ("leftmost", "rightmost", "highest", "lowest", "largest", "smallest", "tallest", "nearest", "farthest")

OPEN_LANGUAGE = Language(
    operators=(
        Operator("image", (), OBJECTS),
        Operator("detect", (WORD,), OBJECTS),
        Operator("where", (OBJECTS, CONDITION), OBJECTS),
        Operator("the", (OBJECTS,), OBJECTS),
        Operator("best", (OBJECTS, RANKING), OBJECTS),
        *(Operator(name, (WORD,), CONDITION) for name in ("is", "is_a")),
        Operator("in_region", (REGION,), CONDITION),
        *(Operator(name, (WORD, OBJECTS), CONDITION) for name in ("related_to", "target_of", "same_as")),
        Operator("negate", (CONDITION,), CONDITION),
        *(Operator(name, (CONDITION, CONDITION), CONDITION) for name in ("both", "either")),
        Operator("exist", (OBJECTS,), BOOLEAN),
        *(Operator(name, (OBJECTS, CONDITION), BOOLEAN) for name in ("holds", "all")),
        Operator("not", (BOOLEAN,), BOOLEAN),
        *(Operator(name, (BOOLEAN, BOOLEAN), BOOLEAN) for name in ("and", "or")),
        Operator("count", (OBJECTS,), NUMBER),
        Operator("name", (OBJECTS,), TEXT),
        Operator("query", (OBJECTS, WORD), TEXT),
        Operator("choose", (OBJECTS, CONDITION, CONDITION), TEXT),
        Operator("compare", (OBJECTS, OBJECTS, WORD), TEXT),
    ),
    literals={REGION: REGIONS, RANKING: RANKINGS},
    roots=(BOOLEAN, NUMBER, TEXT, OBJECTS),
    patterns={WORD: r"(?=.{1,100}$)[^\W_]+(?:[ '-][^\W_]+)*"},
)


def uses_open_operators(program: Node) -> bool:
    """Return whether `program` is in the open language, where every set derives from `detect` or `image`."""
    return any(
        (node.name == "detect" and node.args) or [argument.name for argument in node.args[:1]] == ["image"]
        for _, node in program.walk()
    )
