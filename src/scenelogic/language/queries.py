"""The query language: its types and operators, for any vocabulary."""

from functools import lru_cache
from itertools import chain

from scenelogic.errors import InputError
from scenelogic.language.definition import Language, Operator
from scenelogic.scene import Attribute, Vocabulary

OBJECTS, OBJECT, NUMBER, BOOLEAN, RELATION = "Objects", "Object", "Number", "Boolean", "Relation"
# The answer to an either-or question: a relation's name, a value, or one of `_COMPARISONS`.
OPTION = "Option"
_COMPARISONS = ("larger", "smaller", "more", "fewer", "even", "odd")

_GENERAL = (
    Operator("scene", (), OBJECTS),
    Operator("unique", (OBJECTS,), OBJECT),
    Operator("some", (OBJECTS,), OBJECTS),
    Operator("exactly", (OBJECTS, NUMBER), OBJECTS),
    Operator("just", (OBJECT,), OBJECTS),
    Operator("relate", (OBJECT, RELATION), OBJECTS),
    *(Operator(name, (OBJECTS, RELATION), OBJECTS) for name in ("relate_any", "relate_all")),
    Operator("between", (OBJECT, OBJECT), OBJECTS),
    *(Operator(name, (OBJECTS,), OBJECTS) for name in ("near", "larger", "smaller")),
    *(Operator(name, (OBJECTS, OBJECTS), OBJECTS) for name in ("union", "intersect", "without")),
    Operator("most", (OBJECTS, RELATION), OBJECTS),
    *(Operator(name, (OBJECTS,), OBJECTS) for name in ("largest", "smallest", "central", "identical", "aligned")),
    Operator("side", (RELATION,), OBJECTS),
    *(Operator(name, (OBJECTS, OBJECT), OBJECTS) for name in ("nearest", "farthest")),
    Operator("count", (OBJECTS,), NUMBER),
    *(Operator(name, (NUMBER, NUMBER), NUMBER) for name in ("minus", "difference")),
    Operator("is_even", (NUMBER,), BOOLEAN),
    Operator("choose", (BOOLEAN, OPTION, BOOLEAN, OPTION), OPTION),
    Operator("exist", (OBJECTS,), BOOLEAN),
    Operator("member", (OBJECT, OBJECTS), BOOLEAN),
    *(Operator(name, (OBJECTS, OBJECTS), BOOLEAN) for name in ("all", "any")),
    Operator("not", (BOOLEAN,), BOOLEAN),
    *(Operator(name, (BOOLEAN, BOOLEAN), BOOLEAN) for name in ("and", "or")),
    *(Operator(name, (NUMBER, NUMBER), BOOLEAN) for name in ("equal_integer", "less_than", "greater_than")),
    *(Operator(name, (NUMBER, NUMBER), BOOLEAN) for name in ("at_least", "at_most")),
)


def get_set_type(attribute: Attribute) -> str:
    return f"Set[{attribute.name}]"


def _make_attribute_operators(attribute: Attribute) -> tuple[Operator, ...]:
    # The values' type is the attribute's name. It is in lower case, so it cannot collide with a built-in type.
    name = value = attribute.name
    return (
        Operator(f"filter_{name}", (OBJECTS, value), OBJECTS),
        Operator(f"same_{name}", (OBJECT,), OBJECTS),
        Operator(f"matching_{name}", (OBJECTS,), OBJECTS),
        Operator(f"query_{name}", (OBJECT,), value),
        Operator(f"equal_{name}", (value, value), BOOLEAN),
        *(Operator(f"{family}_{name}", (OBJECTS,), value) for family in ("shared", "commonest", "rarest")),
        Operator(f"repeated_{name}", (OBJECTS,), OBJECTS),
        Operator(f"list_{name}", (OBJECTS,), get_set_type(attribute)),
        Operator(f"distinct_{name}", (OBJECTS,), NUMBER),
    )


@lru_cache(maxsize=32)
def get_query_language(vocabulary: Vocabulary) -> Language:
    """Return the query language over the attributes and relations of `vocabulary`."""
    operators = (*_GENERAL, *chain.from_iterable(map(_make_attribute_operators, vocabulary.attributes)))
    if len({operator.name for operator in operators}) < len(operators):
        raise InputError("an attribute cannot be named 'integer'")
    values = {attribute.name: tuple(attribute.values) for attribute in vocabulary.attributes}
    relations = tuple(relation.name for relation in vocabulary.relations)
    options = tuple(dict.fromkeys(chain(relations, _COMPARISONS, *values.values())))
    literals = {**values, NUMBER: tuple(map(str, range(11))), RELATION: relations, OPTION: options}
    roots = (NUMBER, BOOLEAN, *values, OPTION, *map(get_set_type, vocabulary.attributes), OBJECT, OBJECTS)
    return Language(operators, literals, roots, patterns={NUMBER: "[0-9]{1,6}"})
