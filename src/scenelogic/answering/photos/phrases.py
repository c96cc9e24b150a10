"""Writes parts of an open program as English, for the prompts of a vision-language model."""

from typing import NamedTuple

from scenelogic.english.words import singularize_noun
from scenelogic.language import Node

_MASS_NOUNS = {"people", "grass", "water", "snow", "sand", "food", "furniture", "clothing", "bread", "meat", "cheese"}


class Description(NamedTuple):
    """A program of type Objects, flattened: its head noun as written, and the conditions on it, innermost first."""

    noun: str
    conditions: tuple[Node, ...]

    @property
    def lemma(self) -> str:
        return singularize_noun(self.noun)

    @property
    def is_plural(self) -> bool:
        return self.noun != self.lemma or self.noun in ("pants", "jeans", "shorts", "scissors", "skis")


def flatten_objects(objects: Node) -> Description:
    """Return the head noun and the conditions of `objects`."""
    if objects.name == "image":
        return Description("image", ())
    if objects.name == "detect":
        return Description(objects.args[0].name, ())
    inner = flatten_objects(objects.args[0])
    return inner._replace(conditions=(*inner.conditions, objects.args[1])) if objects.name == "where" else inner


def write_reference(objects: Node, depth: int = 1) -> str:
    """Return a noun phrase with its article, such as "the tall man on a horse". `depth` limits nested clauses."""
    description = flatten_objects(objects)
    if objects.name == "image":
        return "this"
    if description.noun == "thing" and objects.name != "the":
        return " ".join(["something", *(write_condition(condition, depth - 1) for condition in description.conditions)])
    words = [description.noun]
    for condition in description.conditions:
        if condition.name == "is" and not condition.args[0].name.startswith("made of "):
            words.insert(0, condition.args[0].name)
        elif depth > 0:
            words.append(_write_clause(condition, depth - 1))
    inner = objects.args[0] if objects.name == "the" else objects
    phrase = " ".join([inner.args[1].name, *words] if inner.name == "best" else words)
    if objects.name in ("the", "best"):
        return f"the {phrase}"
    return phrase if description.is_plural or description.noun in _MASS_NOUNS else add_article(phrase)


def write_condition(condition: Node, depth: int = 1) -> str:
    """Return the words that follow "is" to state `condition`."""
    match condition.name, condition.args:
        case "is", (word,):
            return word.name
        case "is_a", (word,):
            return add_article(word.name)
        case "in_region", (region,):
            return f"{'on' if region.name in ('left', 'right') else 'at'} the {region.name}"
        case "related_to", (relation, other):
            return f"{relation.name} {write_reference(other, depth)}"
        case "target_of", (relation, other):
            return f"what {write_reference(other, depth)} {get_copula(other)} {relation.name}"
        case "same_as", (attribute, other):
            return f"the same {attribute.name} as {write_reference(other, depth)}"
        case "negate", (inner,):
            return f"not {write_condition(inner, depth)}"
    conjunction = " and " if condition.name == "both" else " or "
    return conjunction.join(write_condition(argument, depth) for argument in condition.args)


def get_copula(objects: Node) -> str:
    return "are" if flatten_objects(objects).is_plural else "is"


def add_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def _write_clause(condition: Node, depth: int) -> str:
    text = write_condition(condition, depth)
    if condition.name == "target_of":
        return text.replace("what", "that", 1)
    return text if condition.name in ("related_to", "in_region") else f"that is {text}"
