"""Parses an instruction into a sketch: a concept's name, its sizes, and the phrases about material.

The name may be any words, so it is found by its context. Phrases about objects are only extracted here,
and `instructions` parses those about position and size before they reach this module.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from scenelogic.english import function_words
from scenelogic.english.chart import Chart, Grammar, Word
from scenelogic.english.rules import select_rules
from scenelogic.english.words import normalize_punctuation, pluralize_noun, split_tokens
from scenelogic.errors import InputError, quote_text
from scenelogic.scene.tabletop import COLORS

MAX_CHARACTERS = 1000
MAX_SIZE = 10_000
MAX_SIZE_COUNT = 3

BASIC_COLORS = (*COLORS, "white", "black", "orange", "pink", "magenta")
_DIMENSIONS = {
    **dict.fromkeys(("size", "sizes", "sized", "big", "large"), ""),
    **dict.fromkeys(("width", "wide", "across"), "width"),
    **dict.fromkeys(("height", "high", "tall"), "height"),
    **dict.fromkeys(("length", "long"), "length"),
    **dict.fromkeys(("depth", "deep"), "depth"),
}
_LEVELS = ("level", "layer", "storey", "story", "tier", "course", "floor")
_UNITS = (*_LEVELS, "step", "tiered", "sided", "unit", "row", "column", "cell")
_MEASURES = {"side", "base", "arm", "leg", "edge", "radius", "diameter", "span", "stem", "bar", "order", "dimension"}
_MEASURES |= {"n", "m", "p", "k", "w", "h", "exactly", "square", "number", *_DIMENSIONS, *_UNITS}
_LENGTHS = {"cm", "mm", "inch", "inche", "metre", "meter", "centimetre", "centimeter", "millimetre", "millimeter"}
_ALONG = {"column": "width", **dict.fromkeys((*_LEVELS, "storie"), "height")}
_NOUNS = ("cube", "block", "brick", "dice", "die", "box", "cylinder", "object", "piece", "thing", "one")
_REBUILDING = {"rebuild", "restack", "repair", "fix", "correct", "redo"}
_FINISHING = _REBUILDING | {"finish", "complete", "continue", "extend"}
_VERBS = _FINISHING | {"build", "make", "construct", "create", "form", "assemble", "stack", "arrange", "erect"}
_VERBS |= {"lay", "put", "place", "set", "draw", "give", "show", "produce", "want", "need", "like", "line", "use"}
_LINKS = {"of", "with", "using", "from", "out", "made", "that", "which", "whose", "having", "in", "on", "at", "into"}
_LINKS |= {"for", "to", "where", "and", ",", "please", "so", "without", "but", "not", "except"}
_FILLERS = {"a", "an", "the", "is", "are", "it", "its", "be", "has", "have", "should", "equal", "=", "by", "x", "each"}
_FILLERS |= {"can", "could", "would", "will", "you", "me", "us", "i", "d", "let", "s", "robot", "now", "up", "as"}
_FILLERS |= {"together", "table", "floor", "here", "thanks", "thank", "only", "some", "just", "hey", "hi", "total"}

_END = r"(?= (?:using|made|out of|with|from|of size|whose|where|such that|so that|,) | $)"
_QUOTED_NAME = r'(?<=\w )["“][^\W\d][^"“”\d]{0,100}["”]'
_CLAUSES = {
    "objects": r" (?:using|from|with|out of) ((?:\w+ ){1,4}that (?:are|is) (?!as )\D*?)(?= , | $)",
    "replace": rf" (?:whose|where|in which|with|,|and)(?: the| its| each| all| every)* (\w+(?: \w+)??)(?: are| is)?"
    rf"(?: each| all)? replaced (?:by|with)(?: an?)? (.+?){_END}",
    "replacing": rf"(?: ,| and| by)* replac(?:e|ing)(?: the| its| each| all| every)* (.+?) (?:by|with)"
    rf"(?: an?)? (.+?){_END}",
    "rules": r"(?: ,)? (?:whose|where|such that|so that|in which|with(?= no | each | every | all ))"
    r" ((?:(?! using ).)*?\b(?:colou?r|differ|match)(?:(?! using ).)*?)(?= using | $)",
    "place": rf"(?: to the| on the)? ((?:left of|right of|in front of|behind|on top of|next to|beside) the .+?){_END}",
    "start": rf"(?: starting| beginning)? (?:from|on|with) (?:the|an?|this|that)((?: existing)? .+?){_END}",
}


class LabelledSize(NamedTuple):
    """`label` is the instruction's word for the size, such as "height", or empty."""

    value: int
    label: str

    @property
    def dimension(self) -> str:
        """The label, except that a number of layers is a height, and so on."""
        return _ALONG.get(self.label.removesuffix("s"), self.label)

    def find_unknown_words(self, labels: Sequence[str]) -> list[str]:
        """Return the words of `label` that are neither size words nor in a concept's `labels`."""
        taught = {word.removesuffix("s") for label in labels for word in label.split()}
        return [word for word in self.label.split() if not {word, word.removesuffix("s")} & (_MEASURES | taught)]


@dataclass(frozen=True)
class Sketch:
    """A parsed instruction. `unparsed` holds the phrases that were not understood."""

    name: str
    sizes: tuple[LabelledSize, ...]
    objects: str = ""
    """The material, such as "red cubes"."""
    alternating: bool = False
    rules: str = ""
    """The constraints on neighbours' colours."""
    replace: tuple[str, str] | None = None
    """The parts to replace, and the concept that replaces them."""
    finishing: bool = False
    rebuilding: bool = False
    """Whether blocks that are already in position must also match `objects`."""
    start: str = ""
    """The phrase for the existing partial structure."""
    counted: bool = False
    """Whether the first size directly precedes the name, as in "2 towers", so that it may count structures."""
    unparsed: tuple[str, ...] = ()


def parse_sketch(
    instruction: str,
    colors: Iterable[str] = (),
    shapes: Iterable[str] = (),
    *,
    is_sized: bool = False,
    names: Iterable[str] = (),
) -> Sketch:
    """Parse `instruction`. `colors` and `shapes` are words for blocks in addition to the built-in ones.

    If it `is_sized` by a comparison, it needs no number. A name in double quotes, or one of `names` that starts
    with a colour, is taken whole.
    """
    if not isinstance(instruction, str) or not instruction.strip():
        raise InputError("the instruction is empty")
    instruction = unicodedata.normalize("NFC", instruction)
    text = f" {' '.join(_tokenize(_join_names(instruction, names)))} "
    opening_words = set(re.split(r" (?:an?|the) ", text)[0].split())
    finishing = bool(opening_words & _FINISHING)
    found: dict[str, tuple[str, ...]] = {}
    for clause, pattern in _CLAUSES.items():
        if (clause != "start" or finishing) and (match := re.search(pattern, text)):
            found[clause], text = match.groups(), f"{text[: match.start()]} ,{text[match.end() :]}"
    text, alternations = re.subn(r"(?: that| which)? alternat(?:ing|es?|ely)(?: between)?(?= )", "", text)
    nouns = {form for noun in (*_NOUNS, *shapes) for word in noun.split() for form in (word, pluralize_noun(word))}
    parser = _SketchParser({word for color in (*BASIC_COLORS, "grey", *colors) for word in color.split()}, nouns)
    name = " ".join(parser.parse_name(text.split(), sized=is_sized or finishing)).replace("_", " ").split()
    if not name:
        raise InputError(f'{quote_text(instruction)} names no structure: write it like "Build a tower of size 3"')
    if len(parser.sizes) > MAX_SIZE_COUNT:
        raise InputError(f"{quote_text(instruction)} has {len(parser.sizes)} sizes; the limit is {MAX_SIZE_COUNT}")
    typed = re.search(r"(?<![^\W_])" + r"[\W_]*".join(map(re.escape, name)) + r"(?![^\W_])", instruction, re.I)
    replace = found.get("replace") or found.get("replacing")
    return Sketch(
        name=" ".join(typed[0].split() if typed else name),
        sizes=tuple(parser.sizes or parser.counts),
        objects=found["objects"][0] if "objects" in found else parser.get_objects_phrase(),
        alternating=bool(alternations),
        rules=found.get("rules", ("",))[0],
        replace=(replace[0], replace[1]) if replace else None,
        finishing=finishing,
        rebuilding=bool(opening_words & _REBUILDING),
        start="the" + found["start"][0].removeprefix(" existing") if "start" in found else "",
        counted=bool(re.search(rf" \d+ (?:(?:{'|'.join(parser.colors)}) )?{re.escape(name[0])} ", text)),
        unparsed=(*parser.unparsed, *found.get("place", ())),
    )


def _join_names(instruction: str, names: Iterable[str]) -> str:
    """Join the words of each quoted or colour-led name with underscores, so that they are one token."""
    known = [re.escape(name) for name in names if name.lower().partition(" ")[0] in BASIC_COLORS]
    pattern = "|".join([_QUOTED_NAME, *(rf"\b{name}(?=s?\b)" for name in sorted(known, key=len, reverse=True))])
    return re.sub(pattern, lambda match: "_".join(re.findall(r"\w+", match[0])), instruction, flags=re.IGNORECASE)


def _tokenize(instruction: str) -> list[str]:
    if len(instruction) > MAX_CHARACTERS:
        raise InputError(f"the instruction has {len(instruction):,} characters; the limit is {MAX_CHARACTERS:,}")
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", normalize_punctuation(instruction).lower())
    if invalid := re.search(r"(?<![\w-])(-\d+|\d*\.\d+|\d+/\d+)", text):
        raise InputError(f"a size is a whole number from 1 up, not {invalid[0]}")
    text = re.sub(r"\b\d+(?:\s*[x\u00d7*]\s*\d+)+\b", lambda match: " by ".join(re.findall(r"\d+", match[0])), text)
    # A colon or a bracket does not separate a size from its label.
    text = re.sub(r"[^\w,.;!?=&]|(?<=\d),(?=\d)", lambda match: ", " if match[0] == "," else " ", text)
    return [word.replace(".", ",") for word in _convert_numbers(split_tokens(text))]


@cache
def _build_number_grammar() -> Grammar:
    return Grammar(select_rules([function_words.RULES], ["number"]), ())


def _convert_numbers(tokens: list[Word]) -> Iterator[str]:
    """Yield the text of `tokens`, with a numeral for each number in words. In "the one above", "one" is no number."""
    cells, index = Chart(_build_number_grammar(), tokens).cells, 0
    while index < len(tokens):
        word = tokens[index].text
        is_pronoun = word == "one" and index and tokens[index - 1].text in ("the", *COLORS)
        index, _, value = max([] if is_pronoun else cells[index]["number"], default=(index + 1, 0, word))
        yield str(value)


@dataclass
class _SketchParser:
    """Parses what remains of an instruction once its clauses are removed."""

    colors: set[str]
    nouns: set[str]
    sizes: list[LabelledSize] = field(default_factory=list)
    counts: list[LabelledSize] = field(default_factory=list)
    """Numbers of blocks, which serve as the size if there is no other."""
    objects: list[str] = field(default_factory=list)
    unparsed: list[str] = field(default_factory=list)

    def get_objects_phrase(self) -> str:
        named = not self.objects or self.objects[-1] in self.nouns
        return " ".join(self.objects if named else [*self.objects, "blocks"])

    def parse_name(self, words: list[str], sized: bool) -> list[str]:
        """Return the name's words. With `sized`, no number is needed, so one after the name is part of it."""
        start = self._find_start(words)
        self._parse_phrases(words[:start])
        first = self._skip_modifiers(words, start)
        end = first + 1
        while end < len(words) and self._is_name_part(words, end, sized):
            end += 1
        self._parse_phrases(words[start:first])
        name = [word for word in words[first:end] if word != ","]
        unparsed_count = len(self.unparsed)
        self._parse_phrases(words[end:])
        # "Tower of Hanoi", "bridge with arches".
        if len(self.unparsed) > unparsed_count and words[end] in ("of", "with"):
            more = self.unparsed[unparsed_count].split()
            if words[end + 1 : end + 1 + len(more)] == more:
                name += [words[end], *self.unparsed.pop(unparsed_count).split()]
        return name if name and name[0] not in _LINKS and not all(map(str.isdecimal, name)) else []

    def _find_start(self, words: list[str]) -> int:
        """Return the index after the article of the thing to build, or else after the verb."""
        leads = _VERBS | {"", ",", "me", "us", "into", "in", "as", "up", "out", "together"}
        for articles in (("a", "an", "another"), ("the", "this", "that")):
            for index, (before, word) in enumerate(pairwise(["", *words[:-1]])):
                if word in articles and before in leads and (before != "use" or word == "a"):
                    return index + 1
        return next((index + 1 for index, word in enumerate(words[:-1]) if word in _VERBS - {"use"}), 0)

    def _skip_modifiers(self, words: list[str], start: int) -> int:
        """Return the index at which the name starts, after any "red", "3 by 5" or "4 block high"."""
        index, counted = start, False
        while index + 1 < len(words):
            word, following = words[index], words[index + 1]
            if following in _LINKS - {"and", ","} or following.startswith("degree") or words[index + 1 :] == [","]:
                break
            unit = word in _DIMENSIONS or word.removesuffix("s") in _UNITS or word in self.nouns
            joins = word in ("by", "x", "and", "or", ",") and index > start
            if not (
                word.isdecimal()
                or word in self.colors
                or (unit and counted and words[index - 1].isdecimal() and not following.isdecimal())
                or (word in _DIMENSIONS and (counted or following.isdecimal()))
                or (joins and (following.isdecimal() or following in self.colors or following in _DIMENSIONS))
            ):
                break
            index, counted = index + 1, counted or word.isdecimal()
        return index

    def _is_name_part(self, words: list[str], index: int, sized: bool) -> bool:
        word, rest = words[index], words[index + 1 :]
        following = rest[0] if rest else ""
        if word.isdecimal():
            others = any(map(str.isdecimal, rest)) or any(map(str.isdecimal, words[:index]))
            marked = following in _LINKS - {"and"} or following in ("", "size") or following.startswith("degree")
            return marked and (sized or others)
        if word in ("n", "m") and following == "=":
            return False
        return word not in _LINKS and not (word in _DIMENSIONS and any(map(str.isdecimal, rest[:2])))

    def _parse_phrases(self, words: list[str]) -> None:
        phrase: list[str] = []
        link = ""
        for before, word, following in zip(["", *words], [*words, ","], [*words[1:], "", ""], strict=False):
            between_colors = before in self.colors and (following in self.colors or following == "and")
            # "With arms of length 3" is one phrase, and "of towers of size 3" is two.
            measuring = following.isdecimal() or following in _DIMENSIONS
            measuring = measuring and word in ("of", "to") and bool(phrase) and (link != "of" or before in _DIMENSIONS)
            if word not in _LINKS or between_colors or measuring:
                phrase += [word] * (word != ",")
            else:
                self._parse_phrase([token for token in phrase if token not in _VERBS], link)
                phrase, link = [], word

    def _parse_phrase(self, words: list[str], link: str) -> None:
        numbers = [index for index, word in enumerate(words) if word.isdecimal()]
        described = [word for word in words if word not in _FILLERS]
        if link in ("without", "not", "except"):
            self.unparsed.append(" ".join([link, *words]))
            return
        if not numbers:
            if described and (described[-1] in self.nouns or described[-1] in self.colors):
                self.objects += described
            elif set(described) - {"color", "colour", "colors", "colours", *_DIMENSIONS}:
                self.unparsed.append(" ".join(words))
            return
        if re.match(rf"an? ({'|'.join(_UNITS)}) of ", " ".join(words)):
            self.unparsed.append(" ".join(words))
        colored = [index for index, word in enumerate(words) if word in self.colors]
        self.objects += words[colored[0] : colored[-1] + 1] if colored else []
        nouns = [word for word in words if word in self.nouns][:1]
        self.objects += nouns if colored or (nouns and not _DIMENSIONS.keys() & set(words)) else []
        # Labels come before their numbers ("width 4 height 3") or after them ("4 wide 3 high").
        leading = not described[0].isdecimal()
        edges = [-1, *numbers] if leading else [*numbers, len(words)]
        for index, (start, end) in zip(numbers, pairwise(edges), strict=True):
            if not 1 <= int(words[index][:9]) <= MAX_SIZE:
                raise InputError(f"a size is from 1 to {MAX_SIZE:,}, not {words[index][:20]}")
            after = words[index + 1 :] if leading and index == numbers[-1] else []
            beside = [*words[start + 1 : end], *(word for word in after if word.removesuffix("s") not in _MEASURES)]
            label = [word for word in beside if word not in _FILLERS | _LINKS | self.colors | self.nouns]
            size = LabelledSize(int(words[index]), " ".join(_DIMENSIONS.get(word, word) for word in label).strip())
            if any(word.removesuffix("s") in _LENGTHS for word in label):
                raise InputError(f"a size is a number of blocks, not {quote_text(' '.join(words))}")
            is_count = nouns and not label and len(numbers) == 1 and link in ("using", "with", "from", "")
            (self.counts if is_count else self.sizes).append(size)
