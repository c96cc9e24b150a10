"""A trained parser and its file format."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from scenelogic.backends.weights import WeightsFormat
from scenelogic.english.chart import Word
from scenelogic.english.learned.lexicon import Meaning, Sentence, build_sentence, list_bigrams
from scenelogic.english.learned.network import ParserNetwork
from scenelogic.english.learned.search import Hypothesis, run_beam_search
from scenelogic.english.learned.steps import ProductionSet
from scenelogic.english.learned.words import Join, split_words
from scenelogic.english.questions.parser import Parse
from scenelogic.formats.records import get_adapter
from scenelogic.language import Language, Node, get_query_language
from scenelogic.scene import Vocabulary

_FORMAT = WeightsFormat("scenelogic.parser", "1", "a parser", "train parser")
_BEAM_WIDTH = 4
# The minimum probability of one parse, and of all that pass that threshold together.
_MIN_PROBABILITY, _MIN_TOTAL_PROBABILITY = 0.02, 0.5


@dataclass(frozen=True)
class TextModel:
    """The tokenizer, lexicon and coverage of the training questions.

    The network is equally confident on unseen wording, so a question is declined if it has a word outside `known`, or
    more than `most_new_pairs` bigrams outside `pairs`.
    """

    joins: tuple[Join, ...]
    lexicon: dict[str, tuple[Meaning, ...]]
    known: tuple[str, ...]
    pairs: tuple[str, ...]
    most_new_pairs: int


@dataclass(frozen=True)
class _Header:
    wording: TextModel
    rules: ProductionSet
    words: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LearnedParser:
    network: ParserNetwork
    wording: TextModel

    def parse(self, question: str, vocabulary: Vocabulary) -> Parse:
        """Return the plausible parses of `question`, best first. A cost is a negative log probability."""
        return self.parse_all([question], vocabulary)[0]

    def parse_all(self, questions: Sequence[str], vocabulary: Vocabulary) -> list[Parse]:
        """Parse `questions` as a batch, which is far faster than one at a time."""
        language = get_query_language(vocabulary)
        lines = [split_words(question, self.wording.joins) for question in questions]
        parses = [self._reject_unfamiliar(*pair) for pair in zip(questions, lines, strict=True)]
        accepted = [index for index, parse in enumerate(parses) if parse is None]
        sentences = [build_sentence(lines[index], self.wording.lexicon) for index in accepted]
        beams = run_beam_search(self.network, sentences, _BEAM_WIDTH)
        for index, sentence, beam in zip(accepted, sentences, beams, strict=True):
            parses[index] = self._build_parse(questions[index], sentence, beam, language)
        return [parse for parse in parses if parse is not None]

    @cached_property
    def _known_sets(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.wording.known), frozenset(self.wording.pairs)

    def _reject_unfamiliar(self, question: str, words: list[Word]) -> Parse | None:
        known, pairs = self._known_sets
        if unknown := tuple(dict.fromkeys(word.text for word in words if word.text not in known)):
            return Parse((), unknown=unknown)
        new = [index for index, pair in enumerate(list_bigrams(words, self.wording.lexicon)) if pair not in pairs]
        if len(new) > self.wording.most_new_pairs:
            return Parse((), unplaced=question[words[max(new[0] - 1, 0)].span[0] : words[-1].span[1]])
        return None

    def _build_parse(self, question: str, sentence: Sentence, beam: list[Hypothesis], language: Language) -> Parse:
        probabilities: dict[Node, float] = defaultdict(float)
        for cost, derivation in beam:
            probabilities[self.network.rules.build_program(derivation, sentence)] += math.exp(-cost)
        plausible = [
            (p, node) for node, p in probabilities.items() if p >= _MIN_PROBABILITY and language.is_well_typed(node)
        ]
        if sum(p for p, _ in plausible) >= _MIN_TOTAL_PROBABILITY:
            plausible.sort(key=lambda pair: -pair[0])
            return Parse(tuple((max(-math.log(p), 0.0), node) for p, node in plausible), tolerance=math.inf)
        # The vocabulary may lack a value that the training scenes had.
        literals = ((text, meaning) for text, _, meaning in sentence if meaning)
        missing = (text for text, (kind, value) in literals if not language.is_literal(Node(value), kind))
        unknown = tuple(dict.fromkeys(missing))
        return Parse((), unknown=unknown, unplaced="" if unknown else question.strip())

    def save(self, path: Path) -> None:
        header = _Header(self.wording, self.network.rules, self.network.words)
        metadata = json.dumps(get_adapter(_Header).dump_python(header, mode="json"))
        _FORMAT.save(path, self.network, {"parser": metadata}, halved=False)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> LearnedParser:
        stored = _FORMAT.read(path)
        header = stored.record("parser", _Header)
        kinds = {meaning.kind for meanings in header.wording.lexicon.values() for meaning in meanings}
        known = set(header.wording.known) <= set(header.words) and kinds <= set(header.rules.kinds)
        if not (known and all(header.wording.joins)):
            raise stored.refusal
        return cls(stored.network(lambda: ParserNetwork(header.rules, header.words)).to(device), header.wording)
