"""Estimates which noun a modifier describes, from the relation before it and the classes of its nouns."""

from dataclasses import dataclass

from scenelogic.english.statements.entities import Discourse
from scenelogic.english.statements.phrases import Link
from scenelogic.english.statements.segmentation import EDGE, Cursor, Phrase
from scenelogic.english.word_classes import BODY_PARTS, POSTURES, SETTINGS, WORN_NOUNS

_DIRECTIONS = ("left", "right", "front", "behind", "above", "below")
# A verb before any other preposition forms one relation with it, as in "looking at".
SPATIAL = (*_DIRECTIONS, "hidden", "on", "under", "inside", "outside", "near", "between")


@dataclass(frozen=True)
class Relation:
    """A relation of `subjects` to `anchors`. `parent` is the relation that introduced `subjects` as its anchors."""

    link: Link
    phrase: Phrase
    subjects: list[int]
    negated: bool = False
    anchors: tuple[int, ...] = ()
    parent: Relation | None = None


def estimate_raising(link: Link, is_verb: bool, relation: Relation, cursor: Cursor, discourse: Discourse) -> float:
    """Return the probability that the modifier `link` describes the subjects of `relation`, and not its anchor."""
    subject, anchor = discourse.things[relation.subjects[-1]], discourse.things[relation.anchors[-1]]
    has_agent, is_agent, name = discourse.is_animate(subject.id), discourse.is_animate(anchor.id), relation.link.name
    target = cursor.peek(1 + (is_verb and cursor.precedes("link")))
    is_part = target.head == "mention" and (target.meaning.amount.owned or target.meaning.noun in BODY_PARTS)
    # Whatever is at a party or in a park, so is what it holds or stands on.
    is_setting = link.name == "at" or (target.head == "mention" and target.meaning.noun in SETTINGS)
    # "A table with a cup on it", "a man with a ring on his finger", "a woman with gloves on".
    is_part &= not (has_agent and (is_verb or link.name == "with"))
    if target.head in ("pronoun", "mutual", "description", "image") or is_part or (target is EDGE and not is_verb):
        return 0.05
    # "A dog with no leash on a bench", but "a kitchen with no dishes in the sink".
    if anchor.most == 0 and not (is_agent and is_verb):
        return 0.9 if has_agent or link.name == "at" else 0.3
    if has_agent and anchor.noun.split()[-1] in WORN_NOUNS:
        return 0.3 if link.name == "with" else 0.9
    # A word such as "placed" intervenes: "a house with a chair placed next to a table".
    if name == "with" and cursor.prompt[cursor.peek(-1).span[1] : cursor.peek(0).span[0]].strip():
        return 0.1
    if name == "with" and link.name in POSTURES:
        return 0.1 if is_agent else 0.45 if has_agent else 0.55
    if is_verb and link.name.split()[0].endswith("ing"):
        return (0.4 if has_agent else 0.1) if is_agent else 0.9 if has_agent or name in ("of", "with") else 0.55
    if name == "of":
        return 0.3 if is_agent or link.name == "with" else 0.7
    if has_agent and not (is_verb or is_agent) and name not in ("with", "near", *_DIRECTIONS):
        # "A man holding a cup in a kitchen", but "a man putting a cup into a bag".
        return 0.85 if is_setting else 0.7 if link.name in ("with", "on", "inside") else 0.35
    if name in ("on", "inside", "at") and not (is_verb or is_agent or anchor.objects) and link.name != "with":
        return 0.85 if is_setting else 0.65
    # Between nouns that programs evaluate, the nearest noun is the documented reading.
    is_documented = link.name not in ("on", "inside") if name == "with" else subject.objects and anchor.objects
    return 0.2 if is_documented else 0.3
