"""Splits a statement into sentences of tokens, and tags each token with the terms of a Vocabulary added."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from scenelogic.english import function_words, noun_phrases, tagger
from scenelogic.english.chart import Grammar, Word
from scenelogic.english.lexicon import NUMBER_WORDS, TENS, Terms, collect_terms, list_entries
from scenelogic.english.rules import select_rules
from scenelogic.english.statements import phrases
from scenelogic.english.word_classes import (
    ANIMATE_NOUNS,
    ASPECTS,
    CLOSED,
    LISTED_NOUNS,
    NOUNS,
    QUALITIES,
    SINGULARS,
    STYLES,
)
from scenelogic.english.words import (
    apply_corrections,
    correct_spelling,
    is_dictionary_word,
    singularize_noun,
    split_tokens,
)
from scenelogic.scene import Vocabulary

_QUOTED = re.compile(r"\"[^\"]+\"|\u201c[^\u201d]+\u201d|(?<!\w)['\u2018](?!s\b).+?['\u2019](?!\w)")
_PART_QUALITIES = QUALITIES["color"] | QUALITIES["size"]


def split_sentences(text: str, vocabulary: Vocabulary) -> tuple[list[list[Word]], dict[str, str]]:
    """Return the tokens of each sentence, and the spelling corrections that were applied to them."""
    tokens = _merge_tokens(text)
    terms, grammar = collect_terms(vocabulary), build_grammar(vocabulary)
    known = {*terms.nouns, *(value for attribute in vocabulary.attributes for value in attribute.values)}
    corrections = {}
    for word, span in tokens:
        # A capitalised or short word that the dictionary lacks is more probably a name than a typo of a common word.
        if word not in grammar.words and word not in terms.values and word not in known:
            is_common = text[span[0]].islower() and len(word) > 4
            if found := correct_spelling(word, known | tagger.KNOWN_WORDS if is_common else known):
                corrections[word] = found[0]
    tokens = apply_corrections(tokens, corrections)
    return [list(group) for stop, group in groupby(tokens, lambda token: token.text == ".") if not stop], corrections


def _merge_tokens(text: str) -> list[Word]:
    """Tokenize `text`, with one token for a quotation, and for a compound such as "three-legged" or "sugar-free"."""
    quotes = [match.span() for match in _QUOTED.finditer(text) if len(match[0]) < len(text.strip())]
    tokens: list[Word] = []
    for word, (start, end) in split_tokens(text):
        last = tokens[-1] if tokens else Word("", (0, 0))
        quote = next((span for span in quotes if span[0] < start < span[1]), None)
        gap = text[last.span[1] : start]
        is_part = last.text in _PART_QUALITIES and word.endswith("ed") and word not in (*ASPECTS, "red", "haired")
        is_compound = is_part or word == "free" or last.text in NUMBER_WORDS[:20] or last.text.isdecimal()
        if quote:
            tokens += [Word(text[slice(*quote)], quote)] * (last.span != quote)
        elif gap in ("-", "\u2013") and last.text.isdecimal() and word.isdecimal():
            tokens += [Word("to", (last.span[1], start)), Word(word, (start, end))]
        elif gap == "-" and is_compound:
            tokens[-1] = Word(f"{last.text} {word}", (last.span[0], end))
        elif word == "can" and last.text and singularize_noun(last.text) != last.text:
            # After a plural, "can" is a modal verb and not the noun in "trash can".
            tokens.append(Word("might", (start, end)))
        elif min(len(last.text), len(word)) > 2 and last.text + word in tagger.KNOWN_WORDS and word not in CLOSED:
            tokens[-1] = Word(last.text + word, (last.span[0], end))
        else:
            tokens.append(Word(word, (start, end)))
    return tokens


@lru_cache(maxsize=16)
def build_grammar(vocabulary: Vocabulary) -> Grammar:
    terms, heads = collect_terms(vocabulary), {"number": "number", "_here": "_floor", "relation": "relation"}
    entries = [(heads[head], words, meaning) for head, words, meaning in list_entries(vocabulary) if head in heads]
    for head, texts in (("noun", [*terms.nouns, *STYLES]), ("adjective", terms.values)):
        entries += [(head, text.split(), text) for text in texts if " " in text]
    rules = select_rules([function_words.RULES, noun_phrases.RULES, phrases.RULES], phrases.SEGMENT_HEADS)
    return Grammar(rules, [*entries, *tagger.list_phrase_entries()])


def tag_token(terms: Terms, word: str) -> Iterator[tagger.Tag]:
    is_known = word in terms.nouns or word in terms.values
    if _QUOTED.fullmatch(word):
        yield "quoted", word[1:-1], 0
    elif " " in word or word in ("different", "first", "second", "third", "last"):
        yield "adjective", word, 0
    elif not is_known and (word in CLOSED or word in TENS or max(word) > "\u024f"):
        yield from (tag for tag in tagger.tag_word(word) if tag[0] == "preposition")
    else:
        is_noun = word in terms.nouns or word in ANIMATE_NOUNS or word in STYLES
        tags = tagger.tag_word(word, is_noun=is_noun, is_adjective=word in terms.values)
        # The tagger has no tag for a superlative or for a word with digits.
        tags = tags or [(head, word, 1.0) for head in ("word_noun", "adjective") if is_known or word.isalpha()]
        # A material is as often an adjective as a noun.
        extra = {"adjective": -1 * (word in NOUNS), "word_noun": 2 * (word in ASPECTS) + 0.5 * (word in NOUNS)}
        extra["verb"] = 2 * (word in ASPECTS)
        yield from ((head, meaning, cost + extra.get(head, 0)) for head, meaning, cost in tags)
        yield from (("adjective", word, 0.5) for tag in tags if tag[0] == "comparative")
        yield "stem", word, 0
        if word.endswith("ly") and not is_known and word not in tagger.KNOWN_WORDS and len(word) > 5:
            yield "_adverb", word, 0


def is_doubtful_noun(mention: phrases.Mention, text: str, previous: str) -> bool:
    """Return whether the noun of `mention`, typed as `text` after `previous`, may be a typo, a verb or an adjective."""
    if mention.noun in LISTED_NOUNS or mention.noun in QUALITIES["texture"]:
        return False
    *modifiers, head = words = mention.noun.split()
    costs = {tag: cost for tag, _, cost in tagger.tag_word(head, is_noun=head in ANIMATE_NOUNS)}
    follows_noun = bool(modifiers) and modifiers[-1] in LISTED_NOUNS and head not in LISTED_NOUNS
    may_be_verb = "verb" in costs and (follows_noun or (previous == "to" and mention.bare))
    may_be_adjective = costs.get("word_noun", 0) > min(costs.get("adjective", 9), costs.get("gerund", 9))
    return len(words) > 2 or may_be_verb or may_be_adjective or any(word in text and _is_typo(word) for word in words)


def _is_typo(word: str) -> bool:
    """Return whether `word` is long, and is neither in the dictionary nor two words that are, as "touchpad" is."""
    splits = [(word,), (word.removesuffix("s"),), *((word[:index], word[index:]) for index in range(3, len(word) - 2))]
    return len(word) > 4 and word.isalpha() and not any(all(map(is_dictionary_word, parts)) for parts in splits)


def is_plural(noun: str, terms: Terms) -> bool:
    if noun in terms.nouns:
        return noun in terms.plurals
    return singularize_noun(noun) != noun and not noun.endswith(("ss", "us")) and noun.split()[-1] not in SINGULARS
