"""Proposes meaning-preserving edits of a tabletop question that does not parse."""

import re
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from scenelogic.english.chart import Word
from scenelogic.english.lexicon import collect_terms
from scenelogic.english.words import get_word_frequency, pluralize_noun, singularize_noun
from scenelogic.scene import Vocabulary

_ATTRIBUTE = "(?:colou?r|shape|size|material|finish|texture)s?"
_LOCATION = r"(?:in|on|at|to|between|behind|beside|next|near|left|right|closest|nearest|f[au]rthest|alone|apart|away)\b"
_NUMBER = "two|three|four|five|six|seven|eight|nine|ten|[2-9]"
# Each row is a regular expression over whole words, and its replacements, which are separated by "|".
_REWRITES = rf"""
# Fillers: adjectives that hold of every tabletop object, intensifiers, and references to the image
opaque|geometric(al)?|3d|(3|three) dimensional|individual|particular|specific|oh|um|significantly|noticeably|much ->
(directly|immediately|right)(?= between| beside| next| in between)|(completely|entirely|very)(?= {_LOCATION}) ->
(?<!not )(?<!ly )(shown|pictured|present|displayed|depicted|visible|seen|here|total|overall|also|exact|single) ->
(in|on|of|within|from) (the |this |these )?(picture|image|photo|scene|frame|screen|table|group|set)s?|[/>]$ ->
(that |which )?(you|i|we) (can )?see|(regardless of|no matter( the| what)?|of any) {_ATTRIBUTE}|(?<=made )up ->
(found|laid|set|sandwiched|nestled|tucked|wedged|resting|laying|being|seen|appearing)(?= {_LOCATION}) ->
(bright|dark|deep)(?= (red|green|gr[ae]y|brown|purple|yellow|blue)\b)|(royal|navy)(?= blue)|from (view|sight) ->
# Synonyms
(?<!not )shine|shining|polished|chrome|steel|mirrored|lustrous|gleaming -> shiny
rubbery|rubberized|plain|matted|flat(?= finish)|non (metal|metallic|shiny|reflective) -> matte
(shines?|(has|have) an? (shine|sheen|gloss|luster))$ -> is shiny|are shiny
(silver|gold|green|yellow|brown|gr[ae]y)(?:ish|y) -> \1
cubed|cuboid|squared -> cubic
colou?ring|hue|paint -> color
(?:element|article|structure|form)(s?)|stuff -> object\1
(comprised|built|formed|created|crafted|generated|manufactured)(?= of| from| out) -> made
(similar|alike|equal|matching|identical|shared|common)(?= (in )?{_ATTRIBUTE}\b) -> same|the same
(same|alike)(?= (object|thing|item|cube|sphere|ball|cylinder)s) -> identical
dissimilar|differing|distinct|(its|their|it is) own( unique)? -> different|a unique
closet -> closest
(what|which) (shiny|metallic|metal|matte|rubber) ({_ATTRIBUTE})(?! is on\b) -> \1 \3 \2 object
duplicated|repeating|recurring -> repeated
(halfway|half|mainly|a bit|a little)(?= hid| obs| cov| blo) -> partly
(hidden|obscured|blocked|covered) (partially|partly|slightly) -> \2 \1
unobstructed|unobscured|in full view -> fully visible
(furth|farth)ermost|most far -> farthest
(to|from) the (?:screen|lens|observer|photographer) -> \1 the camera
(on|to) (?:your|my|our) -> \1 the
(left|right)(?:side|hand)|up(front) -> \1 side|up \2
(stands|sits|rests|lies|lays|comes|appears)(?= {_LOCATION}) -> is
((when |as )?compared|in comparison|as opposed) (to|with)( the (number|amount) of)?|versus|vs -> than
(shap|siz|colou?r)ed (?:like|the same as) -> the same \1e as|the same \1 as
((can|could|will|would|(is|are) able to) (be )?)?roll(ed|s)?( away| easily| if pushed)? -> roll
(cannot|can't|can not|won't|will not|would not) roll -> do not roll
^(?:can|could|will|would) (?:you roll (.+)|(.+) roll)$ -> do \1\2 roll
^can (.+) be (fully |completely )?seen$ -> are \1 \2visible
^are (the .+) mostly -> are most of \1
# A comparative without "than" is a superlative
(clos|near|larg|bigg|small|furth|farth|few|tall|short)er(?!.* th[ae]n\b) -> \1est
(?<!many )more(?!.* (th[ae]n|or)\b) -> most
(same {_ATTRIBUTE}) (?:of|than|that) -> \1 as
({_ATTRIBUTE} and) (?:the )?same -> \1
(of|among|between|behind|to|as) ({_NUMBER}|others?|rest) -> \1 the \2
(has|by|on|in|there) (?:one|1) -> \1 only one
(another|any other)$ -> \1 object
"""
# Stray, omitted and confused words. Unlike a rewrite, such an edit is a guess, so a question gets at most one.
_GUESSES = r"""
(?<=. )(?<!left )(?<!right )(?<!front )(?<!middle )(is|are|the|a|of|to|that|there)(?! not) ->
(?<=. )(is|are|has|have|does|do) -> that \1
(number|made|most(?= the)|(?:many|any|some|one|each|front|left|right)(?= the\b))(?! of\b) -> \1 of
^there is(?! an?\b) -> there is a
^how( make| man|(?! many\b)) -> how many
^the(?= the\b| is\b)|hat -> is|what|that
(?<!of )(it|i|in|if|s|are)(?=.) -> is
is|area -> are
do|has -> does|have
does|have -> do|has
then|that -> than
(?<=^is )the|(?<=^are )the|the$|thee|their -> there
a|he|thee|they|then -> the
there|(?<=is )it is -> their|its
"""
# Only a rare word is taken for a typo, and only of a much commoner word: "black" is not "back", nor "glassy" "glossy".
# `_CONFUSIONS` lists the frequent exceptions.
_MAX_TYPO_FREQUENCY, _MIN_FREQUENCY_RATIO = 5000, 10
_CONFUSIONS = {"are": "as", "no": "not", "from": "front", "mental": "metal", "read": "red", "same": "shape"}


class Repair(NamedTuple):
    """Edited words, with the (typed text, replacement) pair of each edit."""

    words: tuple[Word, ...]
    corrections: tuple[tuple[str, str], ...] = ()
    is_guess: bool = False


def list_repairs(base: Repair, unknown: Set[str], known: Set[str], vocabulary: Vocabulary) -> Iterator[Repair]:
    """Yield each single edit of `base`. If it has `unknown` words, the edit must replace the first of them."""
    texts = [word.text for word in base.words]
    required = next((index for index, text in enumerate(texts) if text in unknown), None)
    rewrites = list(_list_rewrites(texts, _REWRITES))
    guesses = () if base.is_guess else (*_list_rewrites(texts, _GUESSES), *_list_word_edits(texts, known, vocabulary))
    for index, (start, end, replacement) in enumerate((*rewrites, *guesses)):
        typed, parts = base.words[start:end], replacement.split()
        if parts != texts[start:end] and (required is None or start <= required < end):
            spans = dict(reversed(typed))
            words = (*base.words[:start], *(Word(x, spans.get(x, typed[0].span)) for x in parts), *base.words[end:])
            # A deletion is reported with an adjacent word.
            before, after = ([], []) if parts else (texts[start - 1 : start], texts[end : end + (start == 0)])
            correction = " ".join(before + texts[start:end] + after), " ".join(before + parts + after)
            yield Repair(words, (*base.corrections, correction), base.is_guess or index >= len(rewrites))


def _list_rewrites(texts: Sequence[str], table: str) -> Iterator[tuple[int, int, str]]:
    text = " ".join(texts)
    for pattern, templates in re.findall(r"(?m)^(.+) ->(.*)$", table):
        for match in re.finditer(rf"(?<!\S)(?:{pattern})(?!\S)", text):
            start, end = text.count(" ", 0, match.start()), text.count(" ", 0, match.end()) + 1
            yield from ((start, end, match.expand(template)) for template in templates.split("|"))


def _list_word_edits(texts: Sequence[str], known: Set[str], vocabulary: Vocabulary) -> Iterator[tuple[int, int, str]]:
    """Yield the changes of a noun's number, and the corrections of typos that are English words, such as "sliver"."""
    nouns = {*collect_terms(vocabulary).nouns, "object", "thing", "item", "shape", "shapes"}
    for index, text in enumerate(texts):
        singular, edits = singularize_noun(text), _CONFUSIONS.get(text, "").split()
        if singular in nouns and index > 0:
            plurals = [pluralize_noun(text)] * any(verb in texts for verb in ("are", "do"))
            edits += plurals if text == singular else [singular, f"{singular} 's"]
        elif text not in known and len(text) > 3 and 0 < get_word_frequency(text) < _MAX_TYPO_FREQUENCY:
            # An unknown noun must not become a known one: "bell" is not "ball".
            similar = (x for x in known - nouns if x[0] == text[0] and _list_deletions(x) & _list_deletions(text))
            edit = max([text, *sorted(similar)], key=get_word_frequency)
            edits += [edit] * (get_word_frequency(edit) > _MIN_FREQUENCY_RATIO * get_word_frequency(text))
        yield from ((index, index + 1, edit) for edit in edits)


def _list_deletions(word: str) -> set[str]:
    return {word[:index] + word[index + 1 :] for index in range(len(word) + 1)}
