"""Attaches a sentence's verbs, prepositions and locations to their subjects, and reads their anchors."""

from dataclasses import replace
from itertools import pairwise

from scenelogic.english.statements.attachment import SPATIAL, Relation, estimate_raising
from scenelogic.english.statements.claims import Claim
from scenelogic.english.statements.clause import ClauseReader
from scenelogic.english.statements.phrases import Link, Mention
from scenelogic.english.statements.segmentation import Phrase
from scenelogic.english.word_classes import (
    ASPECTS,
    COVERINGS,
    POSTURES,
    SETTINGS,
    WORN_NOUNS,
)
from scenelogic.scene.tabletop import ON_TOP_OF

# These assert nothing if they lead to a description or to the image itself.
_WEAK = ("with", "inside", "of", "as")
_OBJECT_HEADS = ("mention", "pronoun", "mutual")


class RelationReader(ClauseReader):
    """The readers of the phrases that modify an entity."""

    def _read_location(self, phrase: Phrase) -> None:
        side = phrase.meaning[0]
        if self.relation and self.relation.link.name == "with" and phrase.text.startswith("to "):
            # "A cube with a sphere to the left" locates the sphere relative to the cube.
            self._read_anchored(phrase._replace(meaning=Link(side, f"{side} of")))
            return
        negated, words = self._take_negation(), self.cursor.get_text().lower()

        def locate(ids: list[int]) -> None:
            for id in ids:
                self.discourse.add_claim(Claim("place", (id,), phrase.meaning, words, negated=negated))

        self._apply(phrase, locate, self._attach(Link("at", words)).subjects)

    def _read_nonfinite(self, phrase: Phrase) -> None:
        words, following = phrase.meaning, self.cursor.peek()
        if self.cursor.peek(-1).head == "mention" and self.focus == self.subjects[-1:] and not self.predicated:
            self.focus = self.siblings
        elif self.cursor.peek(-1).text == "," and self.focus == self.subjects[-1:]:
            # "A woman, green eyes, smiling".
            self.focus = [*filter(self.discourse.is_animate, self.subjects)] or self.focus
        relation = self._attach(Link(words, words), is_verb=True)
        is_posture = words in POSTURES
        is_transitive = following.head in _OBJECT_HEADS and not (self.fronted and is_posture)
        has_object = following.head == "link" and (self.gap or self.cursor.peek(2).head in _OBJECT_HEADS)
        if has_object and (words in COVERINGS or not (is_posture or following.meaning.name in (*SPATIAL, "with"))):
            words = f"{words} {self.cursor.advance().meaning.words}"
            self._complete(replace(relation, link=Link(words, words), negated=self._take_negation()))
        elif is_transitive or (self.gap and following.head != "link"):
            self._complete(replace(relation, negated=self._take_negation()))
        elif words == "touching" and self.last_relation:
            self._add_relation(replace(self.last_relation, link=relation.link, negated=self._take_negation()))
        else:
            self.focus, self.relation = relation.subjects, relation.parent
            self._skip(None if self.focus or is_posture else phrase)
            # "Not sitting on the bench" denies the location. Only people and animals have postures.
            if not (self.negation and following.head == "link"):
                negated = self._take_negation()
                for id in (id for id in self.focus if not is_posture or self.discourse.is_animate(id)):
                    self.discourse.add_claim(Claim("action", (id,), (words,), words, negated=negated))

    def _read_link(self, phrase: Phrase) -> None:
        # "A photo of" and "the image contains" only introduce the subject.
        if self.focus or phrase.meaning.name not in ("of", "with") or self.cursor.peek().head == "description":
            self._complete(replace(self._attach(phrase.meaning), negated=self._take_negation()))

    def _read_anchored(self, phrase: Phrase) -> None:
        subjects = self.relation.subjects if self.relation and self.relation.link.name != "with" else self.focus
        self._relate_to_antecedent(Relation(phrase.meaning, phrase, subjects, self._take_negation()))

    def _attach(self, link: Link, is_verb: bool = False) -> Relation:
        """Choose the subjects of a modifier: the nearest noun, or one that an earlier modifier describes."""
        subjects, relation = self.focus, self.relation
        while relation and relation.subjects and link.name != "of" and self.cursor.peek(-1).head not in ("that", "be"):
            probability = estimate_raising(link, is_verb, relation, self.cursor, self.discourse)
            self.probabilities.append(max(probability, 1 - probability))
            if probability < 0.5:
                break
            subjects, relation = relation.subjects, relation.parent
        return Relation(link, self.cursor.peek(0), subjects, parent=relation)

    def _complete(self, relation: Relation) -> None:
        """Read the anchors of `relation`, or whatever takes their position."""
        self.cursor.index += self.cursor.peek().head == "all"
        following, name, parent = self.cursor.peek(), relation.link.name, relation.parent
        if following.head == "mention":
            self.cursor.advance()
            self._read_anchors(relation)
        elif following.head == "pronoun":
            self.cursor.advance()
            self._relate_to_antecedent(relation)
        elif following.head == "mutual":
            self.cursor.advance()
            self._relate_mutually(relation)
        elif following.head == "description" and name in _WEAK and not self._may_be_worn(relation, following):
            self.negation = following if relation.negated else None
            self._describe(relation.subjects, self.cursor.advance().meaning)
        elif following.head == "text" or (following.head == "image" and name in _WEAK):
            self.negation = following if relation.negated else None
        elif self.gap:
            self._add_relation(replace(relation, anchors=tuple(self.gap)))
            self._start_clause(self.gap)
        elif name == "on" and following.head in (".", "and") and parent and parent.link.name == "with":
            # "A woman with gloves on".
            self.focus, self.relation = parent.subjects, parent.parent
        elif not (name in _WEAK and following.head == "link"):
            self._skip(relation.phrase)
            self._skip(self.cursor.advance() if following.head == "description" else None)

    def _may_be_worn(self, relation: Relation, description: Phrase) -> bool:
        """A "car in red" is red, but "a cat in red" wears it, and "a cat with red" has only some."""
        attributes = [claim.attribute for claim in self.discourse.make_claims(0, description.meaning)]
        if None in attributes or not ASPECTS.keys().isdisjoint(description.text.split()) or not relation.subjects:
            return False
        is_painted = relation.link.name == "inside" and attributes in (["color"], ["material"], ["texture"])
        return not is_painted or any(map(self.discourse.is_animate, relation.subjects))

    def _read_anchors(self, relation: Relation) -> None:
        discourse, mention, name = self.discourse, self.cursor.peek(0).meaning, relation.link.name
        entity_count = len(discourse.things)
        anchors = [self._read_entity(relation.subjects)]
        if name == "between" and self.cursor.precedes("and", "mention"):
            self.cursor.advance(2)
            anchors.append(self._read_entity(relation.subjects))
        ids = tuple(id for id in anchors if id is not None)
        if len(ids) < len(anchors) or (name == "between" and len(ids) == 1 and not discourse.things[ids[0]].plural):
            self._skip(relation.phrase)
            return
        # "On the street" presupposes the street, and "not wearing a hat" needs no hat, so only the relation is claimed.
        is_setting = name in ("on", "inside", "at") and mention.amount.definite and not discourse.things[ids[0]].objects
        is_optional = name not in SPATIAL and not mention.amount.definite if relation.negated else is_setting
        if is_optional and ids == (entity_count,) and discourse.claims[-1:] == [Claim("object", ids)]:
            discourse.claims.pop()
        # In "a vase and a candle on a table", both may be. In a setting such as a park, both are.
        if self.siblings[1:] and relation.subjects == self.siblings[-1:] and name in ("on", "inside", "at"):
            noun = discourse.things[ids[0]].noun
            if mention.amount.definite or ON_TOP_OF not in discourse.vocabulary.relations:
                relation = replace(relation, subjects=self.siblings) if noun in SETTINGS else relation
                self.probabilities += [0.5] * (noun not in SETTINGS | WORN_NOUNS)
        self._add_relation(replace(relation, anchors=ids))
        if relation.subjects:
            self.focus = list(ids[-1:])

    def _is_further_anchor(self, mention: Mention, relation: Relation) -> bool:
        """Return whether `mention`, after "and", continues the anchors of `relation` and starts no clause."""
        following, name = self.cursor.peek(), relation.link.name
        if following.head in ("be", "have", "finite") or name == "between":
            return False
        if not mention.amount.min_count or relation.phrase.head == "without":
            return name == "with" and mention.amount.max_count == 0
        # A list ends in "and". In "a cat on a sofa, sunlight", the comma starts a new description.
        if all(phrase.text == "," for phrase in self.cursor.phrases[self.cursor.index - 1 :] if phrase.head == "and"):
            return False
        is_last = following.head in (".", "and")
        if mention.bare:
            self.probabilities.append(0.9 if is_last else 0.6)
            return is_last or name not in SPATIAL
        if name not in (*SPATIAL, "of"):
            self.probabilities.append(0.8 if is_last and self.cursor.peek(-1).text != "," else 0.6)
            return is_last and self.cursor.peek(-1).text != ","
        rest = self.cursor.prompt[relation.phrase.span[0] : self.cursor.phrases[-1].span[1]]
        has_both = self.cursor.peek(-3).head == "all" or self.cursor.peek(-2).text.startswith("both")
        return is_last and ((self.predicated and "," not in rest) or mention.amount.definite or has_both)

    def _relate_to_antecedent(self, relation: Relation) -> None:
        things = self.discourse.things
        others = [id for id in self.discourse.mentioned if id not in relation.subjects and things[id].least]
        # In "a table with a cup and a plate on it", "it" is the table.
        owners = self.relation.subjects if self.relation and self.relation.subjects != relation.subjects else []
        if others:
            self._add_relation(replace(relation, anchors=tuple(owners[-1:] or others[-1:])))
            self.focus, self.relation = relation.subjects, relation.parent
        else:
            self._skip(relation.phrase)

    def _relate_mutually(self, relation: Relation) -> None:
        """Read "next to each other"."""
        subjects = self.subjects if len(self.subjects) > 1 else relation.subjects
        if relation.link.name == "touching" and self.last_relation and len(subjects) == 1:
            subjects = [*self.last_relation.subjects, *self.last_relation.anchors]
        for first, second in pairwise(subjects):
            self._add_relation(replace(relation, subjects=[first], anchors=(second,)))
        if len(subjects) == 1:
            words = f"{relation.link.words} each other"
            self.discourse.add_claim(Claim("action", (subjects[0],), (words,), words, negated=relation.negated))
        self.focus, self.relation = subjects, None
        self._skip(None if subjects else relation.phrase)

    def _add_relation(self, relation: Relation) -> None:
        discourse, (name, words), anchors = self.discourse, relation.link, relation.anchors

        def relate(subjects: list[int]) -> None:
            for subject in subjects:
                # In "a table with a cup on it", "with" only introduced the cup.
                introduction = Claim("relation", (*anchors, subject), ("with",), "with")
                discourse.claims = [claim for claim in discourse.claims if claim != introduction]
                if subject in anchors or not all(discourse.things[id].least for id in anchors):
                    self._skip(None if name == "with" else relation.phrase)
                else:
                    claim = Claim("relation", (subject, *anchors), (name,), words, negated=relation.negated)
                    discourse.add_claim(claim)

        self._apply(relation.phrase, relate, relation.subjects)
        self.relation = self.last_relation = relation if relation.subjects else None
