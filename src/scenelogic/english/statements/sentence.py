"""Reads the phrases of one sentence from left to right. Connectives and subjects decide which clause each is in."""

import re

from scenelogic.english.meanings import call
from scenelogic.english.statements.attachment import Relation
from scenelogic.english.statements.claims import Claim
from scenelogic.english.statements.entities import PRONOUNS
from scenelogic.english.statements.phrases import Amount, Link, Mention
from scenelogic.english.statements.references import is_restatement
from scenelogic.english.statements.relations import RelationReader
from scenelogic.english.statements.segmentation import EDGE, Phrase
from scenelogic.english.word_classes import (
    MEDIA,
    STYLES,
    UPRIGHT,
)


class SentenceReader(RelationReader):
    """Passes each phrase to the `_read_` method that is named after its head."""

    def read_phrases(self) -> None:
        while (phrase := self.cursor.advance()) is not EDGE:
            getattr(self, f"_read_{phrase.head}", self._skip)(phrase)
        for phrase, _ in self.fronted:
            self._skip(phrase)
            # With no subject, "over three dogs" is an approximate number.
            if phrase.text in ("around", "over", "above", "under", "below") and self.discourse.mentioned:
                self.discourse.set_count(self.discourse.mentioned[-1], 1, None)
        self._skip(self.negation)
        self.probabilities += [0.5] * bool(self.gap)

    def _read_opening(self, phrase: Phrase) -> None:
        if self.focus and phrase.text in ("showing", "displaying") and self.cursor.peek(-1).head == "mention":
            self._read_nonfinite(phrase._replace(meaning=phrase.text))
            return
        if phrase.text == "where" and self.cursor.peek(-1).head == "mention":
            self._add_relation(Relation(Link("at", "at"), phrase, [], anchors=tuple(self.focus[-1:])))
        # "While eating" continues with the same subject.
        self._start_clause(self.subjects if self.cursor.peek().head == "nonfinite" else [])

    def _read_and(self, phrase: Phrase) -> None:
        if self.relation and not self.cursor.precedes("mention"):
            # "Left of the ball and behind the cube" continues with the same subject.
            self.focus, self.relation = self.relation.subjects, self.relation.parent
        if phrase.text == "," and self.cursor.precedes("description"):
            self.discourse.complete.update(self.focus)

    def _read_that(self, phrase: Phrase) -> None:
        self.discourse.complete.update(self.focus if phrase.text.startswith(",") else ())

    def _read_all(self, phrase: Phrase) -> None:
        """After "both" or "all", a predicate applies to every subject, and does not restrict them."""
        things = self.discourse.things
        if len(self.subjects) < 2 and not any(things[id].plural for id in self.focus):
            named = [id for id in dict.fromkeys(self.discourse.mentioned) if things[id].least]
            self.subjects = named[-2:] if phrase.text == "both" else named
        if len(self.subjects) > 1:
            self.focus, self.relation = self.subjects, None
        self.discourse.complete.update(self.focus)

    def _read_have(self, phrase: Phrase) -> None:
        self._read_be(phrase)
        if self.cursor.peek().head != "nonfinite":
            self._read_link(phrase._replace(meaning=Link("with", "with")))

    def _read_be(self, verb: Phrase) -> None:
        """Move `focus` to the subjects of the finite `verb`."""
        things, previous = self.discourse.things, self.cursor.peek(-1).head
        is_singular = verb.text.split()[0].endswith("s")
        if previous not in ("that", "and", "pronoun") and not self.predicated:
            # In "there is a cat and the dog is brown", the verb shows that it has one subject.
            self.focus = self.subjects = self.subjects[-1:] if is_singular else self.subjects
            self.relation = None
        elif not is_singular and self.focus == self.subjects[-1:] and not any(things[id].plural for id in self.focus):
            self.focus = self.subjects
        self.predicated |= previous != "that"
        # In "a cat is not red but a dog is", the predicate is elided.
        self._skip(verb if verb.head == "be" and not re.search(r"\w", self.cursor.prompt[verb.span[1] :]) else None)
        # One brown dog does not prove "the dogs are brown".
        is_universal = self.cursor.peek().head == "all"
        for entity in (things[id] for id in self.focus if is_universal or id in self.discourse.definite):
            if entity.objects and entity.plural and entity.least and entity.most is None and len(self.focus) == 1:
                self.notes.append(f"whether that holds of all of {entity.phrase}")

    def _read_not(self, phrase: Phrase) -> None:
        self.negation = phrase

    def _read_without(self, phrase: Phrase) -> None:
        self.negation = phrase
        if self.focus and self.cursor.precedes("mention"):
            self._complete(Relation(Link("with", "with"), phrase, self.focus, parent=self.relation))
        elif self.relation and self.cursor.precedes("nonfinite"):
            self.focus, self.relation = self.relation.subjects, self.relation.parent

    def _read_aside(self, phrase: Phrase) -> None:
        self._skip(phrase)
        if self.cursor.peek().head != "mention":
            self._skip(self.negation)
            self.negation = None

    def _read_bound(self, phrase: Phrase) -> None:
        """Apply a trailing "at most" or "at least" to the sentence's last exact count."""
        exact = [entity for entity in self.discourse.things[self.first_id :] if 0 < entity.least == entity.most]
        if not exact:
            self._skip(phrase)
        else:
            count = exact[-1].least
            self.discourse.set_count(exact[-1].id, *((0, count) if phrase.meaning == "max" else (count, None)))

    def _read_row(self, phrase: Phrase) -> None:
        """A row is level and has one entity. "Two cats and two dogs in a row" does not say which are in it."""
        entities = [self.discourse.things[id] for id in self.subjects]
        following = self.cursor.peek()
        is_qualified = following.head == "unknown" or following.text in ("of", "with") or self.negation is not None
        is_single = len(entities) == 1 and self.focus == self.subjects and entities[0].plural and entities[0].least
        if is_single and not is_qualified and not UPRIGHT.search(self.cursor.prompt):
            self.discourse.require_row(entities[0].id)
        else:
            # "No cubes in a row" allows cubes.
            absent = [(entity.id,) for entity in entities if not entity.least]
            self.discourse.claims = [claim for claim in self.discourse.claims if claim.things[:1] not in absent]
            self._read_aside(phrase)

    def _read_image(self, phrase: Phrase) -> None:
        noun = phrase.meaning.noun
        *modifiers, head = noun.split()
        self.negation = phrase if phrase.meaning.amount.max_count == 0 else self.negation
        names = [noun] if noun in STYLES else [" ".join(modifiers), head * (head in MEDIA | STYLES)]
        self._describe([], (*phrase.meaning.qualities, *(call("is", name) for name in names if name)))

    def _read_text(self, phrase: Phrase) -> None:
        self.discourse.add_claim(Claim("text", (), (phrase.meaning,), phrase.meaning, negated=self._take_negation()))

    def _read_pronoun(self, phrase: Phrase) -> None:
        discourse, subjects = self.discourse, self.subjects or self.discourse.topic
        if re.search("the[ym]|which", phrase.text) and len(subjects) == 1 and not discourse.things[subjects[0]].plural:
            subjects = discourse.mentioned[-1 if discourse.things[discourse.mentioned[-1]].plural else -2 :]
        if not subjects and (noun := {"he": "man", "she": "woman", "they": "people"}.get(phrase.text)):
            subjects = [discourse.add_entity(Mention(Amount(), (), noun), phrase.text)]
            discourse.mentioned += subjects
        self._start_clause(subjects)
        discourse.complete.update(subjects)
        self._skip(None if subjects else phrase)

    def _read_mention(self, phrase: Phrase) -> None:
        mention, previous, following = phrase.meaning, self.cursor.peek(-1), self.cursor.peek()
        if self.focus and "be" in (previous.head, self.cursor.peek(-1 - (previous.head == "not")).head):
            self._read_predicate_noun(phrase)
        elif is_restatement(self.cursor, self.discourse):
            self.discourse.describe(self.discourse.mentioned[-1], mention.qualities, self._take_negation())
        elif previous.head == "and" and self.relation and self._is_further_anchor(mention, self.relation):
            self._read_anchors(self.relation)
        elif (id := self._read_entity([])) is not None:
            is_listed = previous.head == "and" and not self.predicated and not self.relation and id not in self.subjects
            is_relative = previous.head in ("mention", "that") and following.head not in (".", "and")
            gap = self.focus if is_relative else []
            is_adjacent = self.focus and previous.head in ("mention", "pronoun", "location", "description")
            self.probabilities.append(0.3 if is_adjacent and not is_relative else 1)
            siblings = self.siblings if is_listed and self.cursor.peek(-2).head == "mention" else []
            self._start_clause([*self.subjects, id] if is_listed else [id])
            self.siblings, self.gap = [*siblings, id], gap
            # One determiner for the whole list makes it one noun phrase: "a cup and saucer on a table".
            self.focus = self.siblings if mention.bare and mention.amount.min_count and previous.text != "," else [id]

    def _read_predicate_noun(self, phrase: Phrase) -> None:
        """Read "a cube" in "the red thing is a cube"."""
        amount, qualities, noun, _ = phrase.meaning
        if amount != Amount() or (self.negation and qualities):
            self._skip_rest()
            return
        entity, modifiers = self.discourse.resolve_noun(phrase.meaning)
        negated, value = self._take_negation(), self.discourse.terms.nouns.get(noun)
        for id in self.focus:
            self.discourse.describe(id, [*qualities, *modifiers], negated)
            if noun not in PRONOUNS and entity.noun != "object":
                attribute, names = value or ("quality", (entity.noun,))
                self.discourse.add_claim(Claim("attribute", (id,), names, " or ".join(names), attribute, negated))

    def _read_description(self, phrase: Phrase) -> None:
        self._describe(self.focus, phrase.meaning)

    def _read_finite(self, phrase: Phrase) -> None:
        self._read_be(phrase)
        self._read_nonfinite(phrase)
