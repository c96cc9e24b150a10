"""Noun phrases whose meaning depends on their neighbours: appositions, members of a group, and items of a list."""

from collections.abc import Sequence

from scenelogic.english.statements.entities import PRONOUNS, Discourse
from scenelogic.english.statements.phrases import Amount, Mention
from scenelogic.english.statements.segmentation import Cursor
from scenelogic.english.word_classes import UPRIGHT


def is_restatement(cursor: Cursor, discourse: Discourse) -> bool:
    """Return whether the mention describes the previous entity: "a cat, a black one", "a cube, not a metal one"."""
    mention = cursor.peek(0).meaning
    if mention.noun not in PRONOUNS or not discourse.mentioned or mention.amount.max_count is not None:
        return False
    if cursor.peek(-1).head == "not":
        return len(mention.qualities) == 1
    later = [phrase.meaning.noun for phrase in cursor.phrases[cursor.index + 1 :] if phrase.head == "mention"]
    agrees = discourse.things[discourse.mentioned[-1]].plural == (mention.noun == "ones")
    return _is_apposition(cursor, discourse) and agrees and cursor.peek().text != "and" and not {*later} & {*PRONOUNS}


def _is_apposition(cursor: Cursor, discourse: Discourse) -> bool:
    """Return whether the mention follows a noun phrase and a comma, and contradicts nothing claimed of that noun."""
    if (cursor.peek(-2).head, cursor.peek(-1).text) != ("mention", ",") or cursor.peek(0).text.startswith("another"):
        return False
    mention, id = cursor.peek(0).meaning, discourse.mentioned[-1]
    known = {claim.attribute for claim in discourse.claims if claim.things == (id,)}
    is_new = known.isdisjoint(claim.attribute for claim in discourse.make_claims(id, mention.qualities))
    return is_new and discourse.things[id].least > 0 and not mention.amount.others


def may_be_known(mention: Mention, cursor: Cursor, discourse: Discourse, excluded: Sequence[int]) -> bool:
    """Return whether `mention`, which has no antecedent, may denote objects of an earlier entity."""
    is_pronoun = mention.noun in PRONOUNS
    if is_pronoun and mention.amount.definite and discourse.things:
        return True
    if _is_apposition(cursor, discourse) and not mention.bare:
        # "An animal, a cat" may be one object, but "an animal, a cat and a car" is a list.
        values, before = {*discourse.resolve_noun(mention)[0].values}, discourse.things[discourse.mentioned[-1]].values
        is_narrower = values and (values < {*before} or (values == {*before} and mention.qualities))
        if is_pronoun or (is_narrower and sum(phrase.head == "and" for phrase in cursor.phrases) == 1):
            return True
    groups = discourse.find_groups(mention)
    if cursor.prompt[: cursor.peek(0).span[0]].rstrip().endswith((":", "(", "including", "such as")):
        return bool(groups)
    groups = [id for id in groups if id not in excluded]
    is_apposed = cursor.peek(-1).text == "," and (is_pronoun or mention.amount.max_count == 1)
    is_resumed = cursor.peek().head in ("be", "finite", "nonfinite") and not discourse.complete.isdisjoint(groups)
    return bool(groups) and (mention.amount.definite or is_apposed or is_resumed)


def remove_doubtful_modifiers(mention: Mention, cursor: Cursor, discourse: Discourse) -> tuple[Mention, list[str]]:
    """Return `mention` without the modifiers whose scope in a list is ambiguous, and a note of each ambiguity."""
    entity, text, first = discourse.resolve_noun(mention)[0], cursor.get_text(), cursor.peek(-2)
    second = cursor.peek(2).meaning if cursor.precedes("and", "mention") else None
    # "A row of cubes and spheres".
    is_shared = second and not second.amount.in_row and (second.bare or mention.amount.max_count == 2)
    if mention.amount.in_row and (is_shared or UPRIGHT.search(cursor.prompt)):
        amount = Amount(*mention.amount[:2]) if mention.amount.max_count else Amount()
        return mention._replace(amount=amount), [f"what else is in {text}" if is_shared else "how they are lined up"]
    if not (mention.bare and entity.objects):
        return mention, []
    # "A black cat and dog".
    if cursor.peek(-1).text == "and" and first.head == "mention" and first.meaning.qualities and not mention.qualities:
        agrees = discourse.resolve_noun(first.meaning)[0].plural == entity.plural
        return mention, [f"whether the words before {text} describe it too"] * agrees
    # "Red and blue cubes" may be some of each. "Black and white cats" seldom are.
    claims = {quality: discourse.make_claims(0, [quality])[0] for quality in mention.qualities if quality.name == "is"}
    for attribute in ("color", "size", "material") if entity.plural else ():
        mixed = {quality: claim.words for quality, claim in claims.items() if claim.attribute == attribute}
        if len({*mixed.values()}) > 1 and {*mixed.values()} != {"black", "white"}:
            qualities = tuple(quality for quality in mention.qualities if quality not in mixed)
            return mention._replace(qualities=qualities), [f"which have which {attribute} in {text}"]
    return mention, []
