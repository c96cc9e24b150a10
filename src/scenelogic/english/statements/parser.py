"""Parses a prompt, caption or search into entities and claims, and lists what is unread or doubtful."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from scenelogic.english.chart import Word
from scenelogic.english.questions.parser import parse_description
from scenelogic.english.statements.claims import Claim, ParsedPrompt
from scenelogic.english.statements.entities import Discourse
from scenelogic.english.statements.scope import resolve_scope
from scenelogic.english.statements.segmentation import Cursor, segment_sentence
from scenelogic.english.statements.sentence import SentenceReader
from scenelogic.english.statements.tags import remove_tags
from scenelogic.english.statements.tokens import split_sentences
from scenelogic.english.statements.voice import normalize_direction
from scenelogic.english.word_classes import is_foreign
from scenelogic.english.words import split_checked_words
from scenelogic.errors import InputError
from scenelogic.language.tree import Span
from scenelogic.scene import Vocabulary

MAX_CHARACTERS = 4000
MAX_WORDS = 400
# A sentence with a less probable decision is listed as unread, whole, although its claims are kept.
_MIN_PROBABILITY = 0.75
# The confidence of a sentence with no ambiguous decision, and its factor if a span is unread.
_BASE_CONFIDENCE, _UNREAD_FACTOR = 0.92, 0.4
_VAGUE_LINKS = ("to", "from", "with", "of", "by", "as")


class _SentenceResult(NamedTuple):
    unread: list[str]
    confidence: float


def check_prompt(prompt: str) -> None:
    """Raise InputError if `prompt` is empty or too long."""
    split_checked_words(prompt, "prompt", MAX_CHARACTERS, MAX_WORDS)


def parse_prompt(prompt: str, vocabulary: Vocabulary) -> ParsedPrompt:
    """Parse `prompt`, in which any noun, adjective or verb is accepted.

    Args:
        prompt: A prompt, caption or search, of one or more sentences.
        vocabulary: The terms that programs can evaluate. An entity with any other noun has no program.

    Returns:
        The entities and claims, with their confidence and whatever they do not cover.

    Raises:
        InputError: `prompt` is empty or too long.
    """
    check_prompt(prompt)
    text, tags = remove_tags(prompt)
    sentences, corrections = split_sentences(text, vocabulary)
    spans = [(tokens[0].span[0], tokens[-1].span[1]) for tokens in sentences]
    discourse, unread, clauses, confidence = Discourse(vocabulary), [], [], 1.0
    for index, (tokens, (start, end)) in enumerate(zip(sentences, spans, strict=True)):
        before = discourse.copy()
        result = _read_sentence(prompt, tokens, discourse)
        is_suspect = any(_is_suspect(claim, discourse) for claim in discourse.claims if claim not in before.claims)
        # The question grammar takes "like a sphere" as a shape, but a dog that "looks like a bear" is no bear.
        if (is_suspect or result.unread) and all(token.text != "like" for token in tokens[2:]):
            # A sentence such as "One is metal." needs the one before it.
            texts = (prompt[offset:end] for offset, _ in reversed(spans[max(index - 1, 0) : index + 1]))
            if statement := next(filter(None, (_parse_statement(text, vocabulary) for text in texts)), None):
                discourse, result = before if is_suspect else discourse, _SentenceResult([], _BASE_CONFIDENCE)
                discourse.claims.append(statement)
        unread += result.unread
        clauses += [prompt[start:end]] * bool(result.unread)
        confidence *= result.confidence
    if withdrawn := discourse.withdraw_contradictions():
        unread, clauses, confidence = unread + withdrawn, [text.strip()], confidence * _UNREAD_FACTOR
    directed = (normalize_direction(claim, discourse.things) for claim in discourse.claims)
    claims, unread = tuple(dict.fromkeys(directed)), unread + tags
    corrections |= {typo: word for claim in claims if claim.parse for typo, word in claim.parse.corrections}
    if not claims:
        unread, clauses, confidence = unread or [prompt.strip()], clauses or [prompt.strip()], 0.0
    things = tuple(discourse.things)
    return ParsedPrompt(prompt, things, claims, tuple(unread), tuple(corrections.items()), tuple(clauses), confidence)


def _read_sentence(prompt: str, tokens: list[Word], discourse: Discourse) -> _SentenceResult:
    """Add the entities and claims of one sentence to `discourse`."""
    end = tokens[-1].span[1]
    sentence = prompt[tokens[0].span[0] : end]
    try:
        phrases, probability = segment_sentence(tokens, discourse.vocabulary)
    except InputError:
        return _SentenceResult([sentence], 0.0)
    if is_foreign(sentence):
        return _SentenceResult([sentence], 0.0)
    phrases, rest = resolve_scope(phrases)
    first_id = len(discourse.things)
    reader = SentenceReader(Cursor(prompt, phrases), discourse)
    reader.read_phrases()
    discourse.complete.update(range(len(discourse.things)))
    if rest and discourse.things[first_id:] and phrases[-1].head in ("mention", "be", "that", "link"):
        # In "two cubes that are [unread]", further cubes may not fit the unread words, so they are allowed.
        if (last := discourse.things[-1]).most and last.least:
            discourse.set_count(last.id, last.least, None)
        elif last.most is not None:
            discourse.claims = [claim for claim in discourse.claims if last.id not in claim.things]
    unread = reader.notes + _quote_spans(prompt, reader.unread + [(phrase.span[0], end) for phrase in rest[:1]])
    probabilities = [probability, *reader.probabilities]
    confidence = _BASE_CONFIDENCE * math.prod(probabilities) * (_UNREAD_FACTOR if unread else 1)
    return _SentenceResult(unread or [sentence] * (min(probabilities) < _MIN_PROBABILITY), confidence)


def _quote_spans(prompt: str, spans: Sequence[Span]) -> list[str]:
    """Return the text of `spans`, with adjacent ones merged."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and not re.search(r"\w", prompt[merged[-1][1] : start]):
            start, end = merged[-1][0], max(merged.pop()[1], end)
        merged.append((start, end))
    return [text for start, end in merged if (text := prompt[start:end].strip(", "))]


def _parse_statement(text: str, vocabulary: Vocabulary) -> Claim | None:
    parse = parse_description(text, vocabulary)
    return Claim("statement", wanted=(text,), words=text, parse=parse) if parse.readings else None


def _is_suspect(claim: Claim, discourse: Discourse) -> bool:
    """Return whether `claim` treats words as open vocabulary, which is wrong if the question grammar knows them."""
    if claim.kind == "relation" and claim.wanted[0] in _VAGUE_LINKS:
        return True
    if claim.kind == "attribute" and claim.attribute != "rank" and claim.words != "black and white":
        return not {value for item in discourse.vocabulary.attributes for value in item.values}.issuperset(claim.wanted)
    return claim.kind == "action" or any(discourse.things[id].objects is None for id in claim.things)
