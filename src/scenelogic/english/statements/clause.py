"""The state of the clause that is being read, and the entities that its noun phrases introduce."""

from collections.abc import Callable, Sequence

from scenelogic.english.statements.attachment import Relation
from scenelogic.english.statements.claims import Claim
from scenelogic.english.statements.entities import Discourse
from scenelogic.english.statements.phrases import Amount
from scenelogic.english.statements.references import may_be_known, remove_doubtful_modifiers
from scenelogic.english.statements.segmentation import Cursor, Phrase
from scenelogic.english.statements.tokens import is_doubtful_noun
from scenelogic.english.word_classes import (
    MEDIA,
    STYLES,
)
from scenelogic.language.tree import Node, Span


class ClauseReader:
    """`subjects` head the current clause, and `focus` is the last noun phrase, which `relation` may have introduced.

    `unread` collects the spans that yield no claim, `notes` the unresolved ambiguities, and `probabilities` an estimate
    for each decision that could have gone another way.
    """

    def __init__(self, cursor: Cursor, discourse: Discourse) -> None:
        self.cursor, self.discourse = cursor, discourse
        self.first_id = len(discourse.things)
        self.unread: list[Span] = []
        self.notes: list[str] = []
        self.probabilities: list[float] = []
        self.negation: Phrase | None = None
        self.last_relation: Relation | None = None
        # Modifiers that precede their subject: "on the left, a cat".
        self.fronted: list[tuple[Phrase, Callable[[list[int]], None]]] = []
        self._start_clause([])

    def _skip(self, phrase: Phrase | None) -> None:
        self.unread += [phrase.span] if phrase else []

    def _skip_rest(self) -> None:
        self.unread.append((self.cursor.peek(0).span[0], self.cursor.phrases[-1].span[1]))
        self.cursor.index = len(self.cursor.phrases)

    def _take_negation(self) -> bool:
        negation, self.negation = self.negation, None
        return negation is not None

    def _start_clause(self, subjects: list[int]) -> None:
        self.subjects = self.focus = subjects
        # The last subjects that have no modifier between them, and may share one: "a cat and a dog sleeping".
        self.siblings = subjects[-1:]
        self.relation: Relation | None = None
        self.predicated = False
        # The noun that a relative clause lacks: the desk in "the desk the laptop is on".
        self.gap: list[int] = []
        if subjects:
            self.discourse.topic = subjects
            while self.fronted:
                self.fronted.pop(0)[1](subjects)

    def _apply(self, phrase: Phrase, modifier: Callable[[list[int]], None], subjects: list[int]) -> None:
        if subjects:
            modifier(subjects)
        else:
            self.fronted.append((phrase, modifier))

    def _read_entity(self, excluded: Sequence[int]) -> int | None:
        """Return the entity of the current mention, or of the last in "the man's hat". None means it is unread."""
        discourse, phrase = self.discourse, self.cursor.peek(0)
        mention, text = phrase.meaning, self.cursor.get_text()
        if self._take_negation():
            mention = mention._replace(amount=Amount(0, 0, others=mention.amount.others), bare=False)
        if (id := discourse.find_antecedent(mention, excluded)) is not None:
            discourse.complete.add(id)
        elif may_be_known(mention, self.cursor, discourse, excluded):
            self._skip_rest()
            return None
        else:
            mention, notes = remove_doubtful_modifiers(mention, self.cursor, discourse)
            self.notes += notes
            id = discourse.add_entity(mention, text)
            if not discourse.things[id].objects and is_doubtful_noun(mention, text, self.cursor.peek(-1).text):
                self.probabilities.append(0.5)
        discourse.mentioned.append(id)
        if self.cursor.precedes("possessive", "mention"):
            self.cursor.advance(2)
            if (part := self._read_entity([*excluded, id])) is not None:
                discourse.add_claim(Claim("relation", (part, id), ("of",), "of"))
            return part
        return id

    def _describe(self, ids: list[int], qualities: Sequence[Node]) -> None:
        """Claim `qualities` of each of `ids` or, if there are none, of the image's style."""
        negated = self._take_negation()
        for id in ids:
            self.discourse.describe(id, qualities, negated)
        # Qualities with no noun, other than a style, more probably describe a noun that was missed.
        is_style = any(quality.args[1:] or quality.args[0].name in STYLES | MEDIA for quality in qualities)
        if qualities and not (ids or is_style) and self.cursor.peek(0).head != "image":
            self.probabilities.append(0.5)
        styles = [] if ids else self.discourse.make_claims(0, qualities)
        for claim in (claim for claim in styles if claim.words not in ("artistic", "art", "overall")):
            self.discourse.add_claim(Claim("style", (), claim.wanted, claim.words, negated=claim.negated != negated))
