"""Resolves the scope of negations, and finds where a sentence starts to say what claims cannot express.

Both are patterns over a sentence's signature, in which each phrase is written as `<head:text:features>`.
"""

import re
from collections.abc import Iterator, Sequence

from scenelogic.english.statements.phrases import Amount
from scenelogic.english.statements.segmentation import Phrase
from scenelogic.english.word_classes import HEDGES, IMAGE_NOUNS, IMAGINING, LIKENESSES, MEDIA, STYLES

_ANY = "<[^>]*>"


def _match(heads: str, text: str = "[^:]*", feature: str = "") -> str:
    return rf"(?:<(?:{heads}):(?:{text}):[^>]*{feature}[^>]*>)"


_MENTION, _NONE, _NUMBERED = (_match("mention", feature=feature) for feature in ("", "none", "numbered"))
_NOT, _WITHOUT, _AND, _OR = _match("not"), _match("without"), _match("and"), _match("unknown", "or|nor")
_PREDICATE = _match("finite|nonfinite|link|anchored|location|description")
_DENIED = rf"(?:{_NONE}|{_WITHOUT}{_MENTION})"
_DENIED_LIST = re.compile(rf"{_DENIED}((?:(?:{_match('and', ',')}{_MENTION})*{_AND}?{_OR}{_MENTION})+)")
# The joiner before a modifier of the next subject: "and on the right, a sphere", "and above it is a bird".
_LINK = _match("link", "(?!with:|of:)[^:]*")
_FRONTED = rf"(?:{_LINK}{_match('mention|pronoun')}|{_match('location|anchored')})"
_CLAUSE_STARTS = [
    re.compile(pattern)
    for pattern in (
        rf"({_AND}){_FRONTED}(?:{_match('be|opening')}<mention|{_AND}<opening)",
        rf"({_AND})(?:{_LINK}{_match('pronoun')}|{_match('location|anchored')})<mention",
        rf"({_match('and', '(?:, )?and')}){_FRONTED}<and:,:><mention",
        rf"^<(?:link|location).*({_AND}){_FRONTED}<and:,:><mention",
    )
]
# The sentence is unread from the first match, or from its group if it has one.
_UNREADABLE = [
    re.compile(pattern)
    for pattern in (
        # "A cat or a dog" does not require a cat.
        rf"(?:{_MENTION}|^)(?:(?!{_MENTION}){_ANY})*{_match('unknown', 'or|nor|/|than|except|unless')}",
        _match("unknown", "|".join(HEDGES | {"just", "merely", "simply", "solely"})),
        # "No cats and dogs" may or may not allow dogs, as may "without a cat and a dog".
        rf"{_DENIED}{_AND}({_match('mention', feature='bare')})",
        rf"{_WITHOUT}{_MENTION}{_match('and', '(?![^:]*but)[^:]*')}((?!{_NONE}){_MENTION})(?:{_AND}|$)",
        # "The horse is not shown", "not three dogs", and "not large and red", which may deny one quality or the pair.
        rf"^.*{_NOT}{_AND}*$",
        rf"(?:{_NOT}|{_WITHOUT}){_NUMBERED}",
        rf"{_NOT}{_match('description', feature='several')}",
        rf"{_NOT}(?:(?!{_AND}){_ANY})*{_match('and', 'and')}{_PREDICATE}",
        _match("description|mention", feature="mixed"),
        # What is imagined, depicted or used in a simile need not be in the image.
        rf"{_NOT}?{_match('finite|nonfinite|unknown', IMAGINING.pattern)}"
        rf"(?!{_match('link', 'on|in|at|under|near|beside|by')}){_match('mention|link')}",
        rf"{_match('finite|nonfinite')}?{_match('link', 'for|about')}|{_match('nonfinite', 'turning')}<link:into:",
        rf"{_match('finite|nonfinite', '(?:tak|hold|mak|paint|draw)[a-z]*')}{_match('image')}<link",
        rf"{_match('mention', feature='likeness')}(<link:of:)",
        rf"{_match('link', 'like|as')}(?:{_MENTION}|{_ANY}<link:as:)",
        rf"^{_match('mention|and|opening')}*+(.*<unknown:respectively:)",
        # A claim is judged on the requested number of objects, which says nothing of "all", or of "two of them".
        rf"{_match('mention', feature='every')}|{_match('all', 'all|each')}{_MENTION}",
        rf"{_match('unknown')}(?:<link:of:|<be:)",
        rf"{_match('unknown', 'another|one|two|three|four|five|[0-9]+')}{_PREDICATE}",
        # "A 55 inch tv" counts nothing, and "a missing tooth" and "a no parking sign" forbid none.
        rf"{_match('unknown', 'an?|no')}(?:{_NUMBERED}|{_NOT}|{_NONE})|{_match('unknown', 'the')}<aside:only",
        _match("elliptical"),
    )
]


def resolve_scope(phrases: Sequence[Phrase]) -> tuple[list[Phrase], list[Phrase]]:
    """Return the phrases that claims can express, and the rest. Each negated noun phrase gets a count of zero."""
    kept = list(_normalize_phrases([phrase for phrase in phrases if phrase.head != "filler"]))
    signature = "".join(map(_write_signature, kept))
    for match in _DENIED_LIST.finditer(signature):
        for index in range(signature.count(">", 0, match.start(1)), signature.count(">", 0, match.end())):
            kept[index] = _deny_phrase(kept[index])
    for match in (match for pattern in _CLAUSE_STARTS for match in pattern.finditer(signature)):
        index = signature.count(">", 0, match.start(1))
        kept[index] = kept[index]._replace(head="opening")
    signature = "".join(map(_write_signature, kept))
    matches = filter(None, (pattern.search(signature) for pattern in _UNREADABLE))
    end = min((signature.count(">", 0, match.start(match.lastindex or 0)) for match in matches), default=len(kept))
    return kept[:end], kept[end:]


def _deny_phrase(phrase: Phrase) -> Phrase:
    """Rewrite an item or a joiner of a list such as "no cats, dogs or birds" as in "no cats and no dogs"."""
    if phrase.head != "mention":
        return phrase._replace(head="and")
    amount = Amount(0, 0, others=phrase.meaning.amount.others)
    return phrase._replace(meaning=phrase.meaning._replace(amount=amount, bare=False))


def _normalize_phrases(phrases: Sequence[Phrase]) -> Iterator[Phrase]:
    """Complete "a red" in "a red and a blue cube", and identify the phrases that denote the image itself."""
    for index, phrase in enumerate(phrases):
        following = phrases[index + 1 :]
        if phrase.head == "elliptical":
            rest = next((other for other in following if other.head not in ("and", "elliptical")), phrase)
            if rest.head == "mention" and rest.meaning.qualities and not rest.meaning.bare:
                phrase = phrase._replace(head="mention", meaning=phrase.meaning._replace(noun=rest.meaning.noun))
        elif phrase.head == "mention" and _denotes_image(phrase, phrases[:index], following):
            phrase = phrase._replace(head="image")
        # "Just a cat" requires a cat, and more than can be checked.
        elif phrase.text in ("only", "just") and following and following[0].head == "mention":
            is_denied = any(other.head in ("not", "without") for other in phrases[:index])
            phrase = phrase if is_denied else phrase._replace(head="aside")
        yield phrase


def _denotes_image(phrase: Phrase, before: Sequence[Phrase], after: Sequence[Phrase]) -> bool:
    """Return whether `phrase` is the image or its style: "a painting of a fox", but not "a painting on a wall"."""
    noun, following = phrase.meaning.noun, after[0] if after else phrase
    head = noun.split()[-1]
    # A search may ask for "photos of dogs".
    is_search = head[:-1] in IMAGE_NOUNS and all(other.head == "opening" for other in before)
    if head in ("image", "scene", "style") or (is_search and following.head in ("link", "without", "opening")):
        return True
    if not (head in IMAGE_NOUNS | MEDIA or {noun, head} & STYLES) or phrase.meaning.amount.min_count > 1:
        return False
    if following.text == "of" or (head not in STYLES and not STYLES.isdisjoint([noun, *phrase.text.split()])):
        return True
    is_located = following.head == "link" and following.text not in ("in", "by", "with")
    is_object = is_located or following.text in ("and", "hanging")
    is_leading = not before or before[-1].text in (",", "in", "is", "as", "not")
    return not is_object and (is_leading or (phrase.meaning.amount.definite and head in IMAGE_NOUNS))


def _write_signature(phrase: Phrase) -> str:
    features = {}
    if phrase.head == "mention":
        amount, _, noun, bare = phrase.meaning
        features = {"none": amount.max_count == 0, "numbered": amount.min_count > 1, "bare": bare}
        features |= {"every": amount.every, "likeness": noun.split()[-1].removesuffix("s") in LIKENESSES}
    if phrase.head in ("mention", "description"):
        qualities = phrase.meaning.qualities if phrase.head == "mention" else phrase.meaning
        signs = [quality.name == "negate" for quality in qualities]
        features |= {"several": len(signs) > 1, "mixed": signs != sorted(signs) and "non" not in phrase.text}
    text = re.sub("[<>:]", " ", phrase.text)
    return f"<{phrase.head}:{text}:{' '.join(name for name, is_set in features.items() if is_set)}>"
