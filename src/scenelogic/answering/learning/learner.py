"""The two stages of training: supervised by programs, then by answers alone.

NS-VQA's second stage is REINFORCE. This one is stochastic EM: search for the programs that give a question's
answer, sample one by its probability, and use it as the training target.
"""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import batched, cycle, islice
from typing import NamedTuple

import numpy as np
import torch

from scenelogic.answering.learning.examples import AnswerEvaluator, QuestionExample
from scenelogic.answering.learning.lexicon_induction import (
    find_suspect_words,
    induce_lexicon,
    learn_value_joins,
    revise_entry,
)
from scenelogic.backends.training_loop import use_seed
from scenelogic.english.learned import LearnedParser
from scenelogic.english.learned.lexicon import Lexicon, Meaning, Sentence, build_sentence, list_bigrams
from scenelogic.english.learned.network import ParserNetwork
from scenelogic.english.learned.parser import TextModel
from scenelogic.english.learned.search import Hypothesis, run_beam_search
from scenelogic.english.learned.steps import Derivation, collect_productions, list_productions
from scenelogic.english.learned.words import learn_joins, split_words
from scenelogic.errors import InputError
from scenelogic.progress import Progress, ignore_progress
from scenelogic.scene import Vocabulary

_BATCH_SIZE, _LEARNING_RATE = 32, 5e-3
_MAX_PROGRAMS = 1000
_ROUND_SIZE, _MIN_ROUNDS, _MAX_ROUNDS, _EPOCHS = 1000, 8, 60, 3
_BEAM_WIDTH, _MAX_CONFIDENT_COST = 12, 0.1
# Supplied programs and uncertain questions are the most informative, so they are sampled more often.
_HARD_WEIGHT = 3.0
# Of two programs that give the answer, the shorter is preferred: the other may only add redundant steps.
_STEP_COST = 0.5
_SUSPECTS_PER_ROUND = 4


class _Target(NamedTuple):
    """A derivation to train on. `weight` is its relative sampling frequency."""

    sentence: Sentence
    derivation: Derivation
    weight: float


class ParserTrainer:
    """Call `learn_programs`, then `learn_answers`. The schedule depends on the data alone, so a seed fixes the result.

    Training stops early, and sets `out_of_time`, once `minutes` have passed.
    """

    def __init__(
        self,
        examples: Sequence[QuestionExample],
        vocabulary: Vocabulary,
        *,
        seed: int,
        device: torch.device,
        minutes: float = math.inf,
        progress: Progress = ignore_progress,
    ) -> None:
        self._deadline, self.out_of_time = time.monotonic() + 60 * minutes, False
        self._examples, self._progress, self._device = examples, progress, device
        self._rng, self._evaluator = np.random.default_rng(seed), AnswerEvaluator(vocabulary)
        self._programs = {index: example.program for index, example in enumerate(examples) if example.program}
        if not self._programs:
            raise InputError("no question has a program: give at least one for each kind of question")
        language = self._evaluator.language
        values = {
            index: [meaning for _, meaning in list_productions(program, language) if meaning]
            for index, program in self._programs.items()
        }
        joins = learn_joins(examples[index].question for index in self._rng.permutation(len(examples)))
        subset = list(values)[:_MAX_PROGRAMS]
        lines = [split_words(examples[index].question, joins) for index in subset]
        self._joins = joins + learn_value_joins(lines, [values[index] for index in subset])
        self._lines = [split_words(example.question, self._joins) for example in examples]
        self._texts = [[word.text for word in line] for line in self._lines]
        self._lexicon: Lexicon = induce_lexicon([self._texts[index] for index in values], list(values.values()))
        denoted = {index: [token.meaning for token in self._build_sentence(index)] for index in values}
        reuse = any(used.count(item) > denoted[index].count(item) for index, used in values.items() for item in used)
        self._rules = collect_productions(self._programs.values(), language, reuse=reuse)
        words = sorted({word for line in self._texts for word in line})
        with self._seed_torch():
            self._network = ParserNetwork(self._rules, words).to(device)
        self._optimiser = torch.optim.AdamW(
            self._network.parameters(), _LEARNING_RATE, (0.9, 0.98), weight_decay=0.05, fused=True
        )
        self._targets: dict[int, _Target] = {}
        # Whether the greedy parse of each question gave its answer at the last attempt.
        self._correct: dict[int, bool] = {}
        # The temperature for sampling programs. It anneals to 0, so that the parser converges on one.
        self._temperature = 1.0
        self._test_counts: Counter[str] = Counter()

    def learn_programs(self) -> None:
        """Train on the supplied programs. Ambiguous alignments of values with words follow the network's scores."""
        supervised = self._rng.permutation(list(self._programs))[:_MAX_PROGRAMS].tolist()
        rounds, steps = 4, min(20 + len(supervised) // 2, 100)
        for number in range(rounds):
            self._align_programs(supervised, trained=number > 0)
            loss = self._train_steps(steps, _LEARNING_RATE)
            self._progress(f"programs: round {number + 1} of {rounds}, loss {loss:.3f}")
            if self._check_deadline():
                return

    def learn_answers(self) -> None:
        size = min(_ROUND_SIZE, len(self._examples))
        rounds = min(max(_EPOCHS * len(self._examples) // size, _MIN_ROUNDS), _MAX_ROUNDS)
        queue = self._cycle_indices()
        for number in range(rounds):
            if self._check_deadline():
                return
            self._temperature = max(1 - 2 * number / rounds, 0.0)
            chosen = list(dict.fromkeys(islice(queue, size)))
            self._align_programs([index for index in chosen if index in self._programs], trained=True)
            unsupervised = [index for index in chosen if index not in self._programs]
            if unsupervised:
                self._infer_programs(unsupervised)
                self._revise_lexicon(unsupervised)
            loss = self._train_steps(20 + size // 12, _LEARNING_RATE * min(1.0, 1.5 * (1 - number / rounds)))
            correct = [self._correct[index] for index in unsupervised]
            summary = f", {np.mean(correct):.1%} right at first try" if correct else ""
            self._progress(f"answers: round {number + 1} of {rounds}, loss {loss:.3f}{summary}")

    def parser(self) -> LearnedParser:
        """Return the current parser. It shares the network, so further training changes it."""
        lines = [self._lines[index] for index in sorted({*self._targets, *self._programs})]
        pairs = [list_bigrams(line, self._lexicon) for line in lines]
        counts = Counter(pair for line in pairs for pair in set(line))
        # Leave-one-out estimate: a bigram that occurs in one question would be unseen if that question were held out.
        new = [sum(counts[pair] == 1 for pair in line) for line in pairs]
        max_new_pairs = int(np.quantile(new, 0.999, method="higher"))
        lexicon = {word: meanings for word, meanings in self._lexicon.items() if meanings}
        text_model = TextModel(self._joins, lexicon, self._list_known_words(), tuple(sorted(counts)), max_new_pairs)
        return LearnedParser(self._network, text_model)

    def _list_known_words(self) -> tuple[str, ...]:
        """Return the words of supervised questions, and those whose questions have near-average accuracy."""
        known = {word for index in self._programs for word in self._texts[index]}
        tried = Counter(word for index in self._correct for word in set(self._texts[index]))
        correct = Counter(word for index in self._correct if self._correct[index] for word in set(self._texts[index]))
        accuracy = sum(self._correct.values()) / max(len(self._correct), 1)
        known |= {word for word in correct if correct[word] >= max(2, 0.8 * accuracy * tried[word])}
        return tuple(sorted(known))

    def _build_sentence(self, index: int) -> Sentence:
        return build_sentence(self._lines[index], self._lexicon)

    def _align_programs(self, indices: Sequence[int], *, trained: bool) -> None:
        for batch in batched(indices, _BATCH_SIZE, strict=False):
            options = [
                (index, sentence, derivation)
                for index in batch
                for sentence in [self._build_sentence(index)]
                for derivation in self._rules.list_alignments(self._programs[index], sentence, self._evaluator.language)
            ]
            scores = [0.0] * len(options)
            if trained and options:
                with torch.inference_mode():
                    _, sentences, derivations = zip(*options, strict=True)
                    scores = self._network.eval().score_derivations(sentences, derivations).tolist()
            best: dict[int, float] = {}
            for (index, sentence, derivation), score in zip(options, scores, strict=True):
                if score > best.get(index, -math.inf):
                    best[index], self._targets[index] = score, _Target(sentence, derivation, _HARD_WEIGHT)

    def _infer_programs(self, indices: Sequence[int]) -> None:
        """Find a program that gives each question's answer. Greedy decoding suffices for most."""
        uncertain = {}
        sentences = [self._build_sentence(index) for index in indices]
        for index, sentence, beam in zip(indices, sentences, run_beam_search(self._network, sentences, 1), strict=True):
            self._correct[index] = bool(beam) and self._is_correct(beam[0], sentence, index)
            if self._correct[index] and beam[0].cost < _MAX_CONFIDENT_COST:
                self._targets[index] = _Target(sentence, beam[0].derivation, 1.0)
            else:
                self._targets.pop(index, None)
                uncertain[index] = sentence
        beams = run_beam_search(self._network, list(uncertain.values()), _BEAM_WIDTH)
        for (index, sentence), beam in zip(uncertain.items(), beams, strict=True):
            # Sample a correct program by its probability. With argmax, two spurious programs, one for "yes" answers and
            # one for "no" answers, could exclude the one that is always correct.
            noise = self._temperature * self._rng.gumbel(size=len(beam))
            costs = [hypothesis.cost + _STEP_COST * len(hypothesis.derivation) for hypothesis in beam]
            sampled = (beam[rank] for rank in np.argsort(costs - noise))
            if correct := next((sample for sample in sampled if self._is_correct(sample, sentence, index)), None):
                self._targets[index] = _Target(sentence, correct.derivation, _HARD_WEIGHT)

    def _is_correct(self, hypothesis: Hypothesis, sentence: Sentence, index: int) -> bool:
        example = self._examples[index]
        program = self._rules.build_program(hypothesis.derivation, sentence)
        return self._evaluator.compute_answer(program, example.scene) == example.answer

    def _revise_lexicon(self, indices: Sequence[int]) -> None:
        literals = self._evaluator.language.literals
        meanings = [Meaning(kind, value) for kind in self._rules.kinds for value in literals[kind]]
        words = find_suspect_words([(self._texts[index], self._correct[index]) for index in indices])
        # A word can fail for reasons other than its meaning, so the least tested words go first.
        for word in sorted(words, key=lambda word: self._test_counts[word])[:_SUSPECTS_PER_ROUND]:
            self._test_counts[word] += 1
            containing = [index for index, line in enumerate(self._texts) if word in line]
            # Short questions have the fewest other sources of error.
            sample = sorted(self._rng.permutation(containing)[:120].tolist(), key=lambda index: len(self._texts[index]))
            supervised = [index for index in containing if index in self._programs]
            revised = revise_entry(word, self._lexicon, meanings, sample, self._test_lexicons, bool(supervised))
            if revised is not self._lexicon:
                self._lexicon = revised
                named = ", ".join(meaning.value for meaning in revised[word]) or "no value"
                self._progress(f"answers: {word!r} names {named}")
                for index in containing:
                    self._targets.pop(index, None)
                self._align_programs(supervised, trained=True)
                self._infer_programs([index for index in containing if index in self._correct])

    def _test_lexicons(self, lexicons: Sequence[Lexicon], indices: Sequence[int]) -> list[list[bool]]:
        sentences = [build_sentence(self._lines[index], lexicon) for lexicon in lexicons for index in indices]
        outcomes = [
            bool(beam) and self._is_correct(beam[0], sentence, index)
            for index, sentence, beam in zip(cycle(indices), sentences, run_beam_search(self._network, sentences, 1))
        ]
        return [outcomes[row * len(indices) : (row + 1) * len(indices)] for row in range(len(lexicons))]

    def _train_steps(self, steps: int, rate: float) -> float:
        targets = list(self._targets.values())
        weights = np.array([target.weight for target in targets])
        choices = self._rng.choice(len(targets), steps * _BATCH_SIZE, p=weights / weights.sum())
        sampled = [targets[index] for index in choices]
        # Bucketing by noisy length reduces padding and still mixes question types in a batch.
        lengths = np.array([len(target.sentence) for target in sampled]) * self._rng.uniform(0.7, 1.3, len(sampled))
        batches = self._rng.permutation(np.argsort(lengths).reshape(steps, _BATCH_SIZE))
        self._network.train()
        self._optimiser.param_groups[0]["lr"] = rate
        total = 0.0
        with self._seed_torch():
            for batch in batches:
                sentences, derivations, _ = zip(*(sampled[index] for index in batch), strict=True)
                loss = -self._network.score_derivations(sentences, derivations).mean()
                self._optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self._network.parameters(), 2.0, foreach=True)
                self._optimiser.step()
                total += loss.item()
        return total / steps

    def _cycle_indices(self) -> Iterator[int]:
        while True:
            yield from self._rng.permutation(len(self._examples)).tolist()

    def _check_deadline(self) -> bool:
        self.out_of_time = time.monotonic() > self._deadline
        return self.out_of_time

    def _seed_torch(self) -> AbstractContextManager[None]:
        return use_seed(int(self._rng.integers(2**63)), self._device)
