"""Assigns each requirement to the skill that it tests."""

from functools import lru_cache

_KIND_SKILLS = {
    "object": "objects",
    "count": "counts",
    "absence": "absences",
    "place": "positions",
    "row": "positions",
    "action": "actions",
    "style": "styles",
    "text": "text",
    "statement": "statements",
}
_ATTRIBUTE_SKILLS = {
    "color": "colours",
    "shape": "shapes",
    "size": "sizes",
    "material": "textures",
    "texture": "textures",
    "rank": "positions",
}
SKILL_ORDER = (
    *("objects", "counts", "colours", "positions", "actions", "shapes", "sizes", "textures", "other attributes"),
    *("absences", "styles", "text", "statements"),
)


@lru_cache(maxsize=4096)
def get_skill(kind: str, attribute: str | None, expected: str | None) -> str:
    """Return the skill of a requirement. A relation is an action if `expected` is a participle, such as "holding"."""
    if kind == "attribute":
        return _ATTRIBUTE_SKILLS.get(attribute or "", "other attributes")
    if kind == "relation":
        first_word = (expected or "").removeprefix("not ").partition(" ")[0]
        return "actions" if first_word.endswith("ing") else "positions"
    return _KIND_SKILLS.get(kind, kind)
