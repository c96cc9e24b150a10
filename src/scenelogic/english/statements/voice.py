"""Gives each relation one direction: the agent or the owner first."""

import re
from collections.abc import Sequence

from scenelogic.english.statements.claims import Claim, Entity
from scenelogic.english.word_classes import COVERINGS, MASS_NOUNS
from scenelogic.scene.taxonomy import NOUN_CLASSES

_GERUNDS = {"worn": "wearing", "held": "holding", "ridden": "riding", "driven": "driving", "eaten": "eating"}
# After these, "by" means "next to".
_LOCATIVE = ("parked", "stopped", "seated", "docked", "gathered", "perched", "tied", "mounted")


def normalize_direction(claim: Claim, entities: Sequence[Entity]) -> Claim:
    """Rewrite "the leg of a table" as a table with a leg, and "a field surrounded by trees" in the active voice."""
    if claim.kind != "relation" or claim.negated or not all(entities[id].least for id in claim.things):
        return claim
    subject, anchor = entities[claim.things[0]], entities[claim.things[-1]]
    verb, _, preposition = claim.wanted[0].partition(" ")
    if verb == "of" and not _is_contents(anchor, subject):
        name = "with"
    elif (preposition == "by" and verb not in _LOCATIVE) or (verb in COVERINGS and preposition in ("in", "with")):
        name = _GERUNDS.get(verb, re.sub("ed$", "ing", re.sub("ied$", "yed", verb)))
        if name == verb:
            return claim
    else:
        return claim
    return Claim("relation", (anchor.id, subject.id), (name,), name, restrictive=False)


def _is_contents(anchor: Entity, subject: Entity) -> bool:
    """Return whether "of" introduces contents, as in "a bowl of soup" and "a field of trees", and not an owner."""
    # A count is of contents in "a bowl of three apples", but of owners in "the legs of two tables".
    is_counted_owner = anchor.most is not None and (subject.plural or not anchor.plural)
    is_bare = anchor.id > subject.id and not is_counted_owner and not re.match("(?i)(the|an?) ", anchor.phrase)
    is_container = subject.noun.split()[-1] in (*NOUN_CLASSES["container"], "container")
    return is_bare and (is_container or anchor.plural or anchor.noun.split()[-1] in MASS_NOUNS)
