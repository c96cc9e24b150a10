"""An LSTM encoder and decoder that scores each well-typed next step.

Its input has the type of a word's value but not the value, which it copies with a pointer, so it generalizes from
"the red cube" to "the blue ball". Tensors are indexed by sentence, then by step or hypothesis.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenelogic.english.learned.lexicon import Sentence
from scenelogic.english.learned.steps import FINISHED, Derivation, ProductionSet

IMPOSSIBLE = -1e9

_WIDTH = 96
_MAX_JUMP = 3
_DROPOUT, _WORD_DROPOUT, _VALUE_WORD_DROPOUT = 0.15, 0.08, 0.6


class Encoding(NamedTuple):
    """`usage` is the logit that the program uses a token's value. Choice i is `rules[i]` pointing at `positions[i]`."""

    states: Tensor
    words: Tensor
    mask: Tensor
    has_value: Tensor
    usage: Tensor
    rules: Tensor
    positions: Tensor


class DecoderState(NamedTuple):
    """A partial program: its last production, the next hole, the last token pointed at and a mask of used tokens."""

    rule: Tensor
    hole: Tensor
    position: Tensor
    used: Tensor


class ParserNetwork(nn.Module):
    fits: Tensor
    filtering: Tensor
    parts: Tensor
    plain: Tensor
    pointing: Tensor

    def __init__(self, rules: ProductionSet, words: Sequence[str]) -> None:
        super().__init__()
        self.rules, self.words = rules, tuple(words)
        # Word 0 is padding, and word 1 is the start. A word that has not been trained on stays at zero, as if masked.
        self._word_ids = {word: number for number, word in enumerate(("", *words), 1)}
        self._kind_ids = {kind: number for number, kind in enumerate(rules.kinds, 1)}
        self._register_rule_tables()
        self.word = nn.Embedding(len(words) + 2, _WIDTH, padding_idx=0)
        self.kind = nn.Embedding(len(rules.kinds) + 1, _WIDTH)
        self.forwards, self.backwards = (nn.LSTM(_WIDTH, _WIDTH // 2, batch_first=True) for _ in range(2))
        self.usage = nn.Linear(_WIDTH, 1)
        self.part_in, self.part_out = (nn.Embedding(int(self.parts.max()) + 1, _WIDTH) for _ in range(2))
        self.hole = nn.Embedding(len(rules.holes), _WIDTH)
        self.place = nn.Linear(2 * _WIDTH, _WIDTH)
        self.decoder = nn.LSTM(_WIDTH, _WIDTH, batch_first=True)
        self.attend = nn.Linear(_WIDTH, _WIDTH)
        self.mix = nn.Linear(3 * _WIDTH, _WIDTH)
        self.point = nn.Linear(_WIDTH, _WIDTH)
        self.jump = nn.Linear(_WIDTH, (2 * _MAX_JUMP + 1) * 3)
        nn.init.zeros_(self.word.weight)
        for table, std in ((self.kind, 0.5), (self.hole, 0.3), (self.part_in, 0.3), (self.part_out, 0.05)):
            nn.init.normal_(table.weight, std=std)

    def _register_rule_tables(self) -> None:
        """Register lookup tables. The extra index `no_rule` precedes the first step and follows the last."""
        rules, self.no_rule = self.rules.rules, len(self.rules.rules)
        fits = [[rule.result in kinds for rule in rules] + [False] for kinds in self.rules.holes]
        names = [
            (f"family {rule.family} {bool(rule.literal)}", f"attribute {rule.attribute}", f"rule {number}")
            for number, rule in enumerate(rules)
        ]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(sum(names, ())), 1)}
        by_kind = [[number for number, rule in enumerate(rules) if rule.literal == kind] for kind in self.rules.kinds]
        tables = {
            "fits": torch.tensor(fits),
            "filtering": torch.tensor([rule.is_filter for rule in rules] + [False]),
            "parts": torch.tensor([[numbers[name] for name in triple] for triple in names] + [[0, 0, 0]]),
            "plain": torch.tensor([number for number, rule in enumerate(rules) if not rule.literal], dtype=torch.long),
            "pointing": _pad_rows([[self.no_rule], *by_kind], self.no_rule),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def pad_rows(self, rows: Sequence[Sequence[int]], padding: int = 0) -> Tensor:
        return _pad_rows(rows, padding).to(self.fits.device)

    def encode(self, sentences: Sequence[Sentence]) -> Encoding:
        words = self.pad_rows([[self._word_ids[token.text] for token in sentence] for sentence in sentences])
        meanings = [[token.meaning for token in sentence] for sentence in sentences]
        kinds = self.pad_rows([[self._kind_ids[meaning.kind] if meaning else 0 for meaning in row] for row in meanings])
        mask, has_value = words > 0, kinds > 0
        if self.training:
            rates = torch.where(has_value, _VALUE_WORD_DROPOUT, _WORD_DROPOUT)
            words = words * (torch.rand_like(rates) > rates)
        # The factor speeds up learning of the word embeddings, which are initialized to zero.
        embedded = self._apply_dropout(4 * self.word(words) + self.kind(kinds))
        # Each sentence is reversed within its own length, so that padding never reaches a real word.
        indices = torch.arange(words.shape[1], device=words.device)
        reversal = (mask.sum(1, keepdim=True) - 1 - indices) % len(indices)
        backward = _gather_states(self.backwards(_gather_states(embedded, reversal))[0], reversal)
        states = self._apply_dropout(torch.cat([self.forwards(embedded)[0], backward], -1))
        pointing = self.pointing[kinds]
        rules = torch.cat([self.plain.expand(len(words), -1), pointing.flatten(1)], 1)
        positions = torch.cat([torch.zeros_like(self.plain), indices.repeat_interleave(pointing.shape[-1])])
        usage = self.usage(states)[..., 0]
        return Encoding(states, embedded, mask, has_value, usage, rules, positions.expand_as(rules))

    def embed_state(self, encoded: Encoding, state: DecoderState) -> Tensor:
        """Return the decoder's input for `state`."""
        current = _gather_states(encoded.states, state.position)
        pending = _gather_states(encoded.states, _find_next_value(encoded, state))
        rule = functional.embedding(state.rule, self.part_in(self.parts).sum(1))
        embedding: Tensor = rule + self.hole(state.hole) + self.place(torch.cat([current, pending], -1))
        return embedding

    def score_choices(self, encoded: Encoding, state: DecoderState, hidden: Tensor) -> Tensor:
        """Return the log probability of each choice, given the decoder's output `hidden`. Ill-typed ones are masked."""
        states = encoded.states
        attention = (self.attend(hidden) @ states.mT).masked_fill(~encoded.mask[:, None], IMPOSSIBLE).softmax(-1)
        context = torch.cat([hidden, attention @ states, attention @ encoded.words], -1)
        mixed = self._apply_dropout(self.mix(context).tanh())
        # The pointer also scores a token's distance in values from the last one, and whether it is used or next.
        ranks = encoded.has_value.cumsum(1)
        jumps = (ranks[:, None] - ranks.gather(1, state.position)[..., None]).clamp(-_MAX_JUMP, _MAX_JUMP) + _MAX_JUMP
        is_next = functional.one_hot(_find_next_value(encoded, state), ranks.shape[1])
        words = self.point(mixed) @ states.mT + self.jump(mixed).gather(2, 3 * jumps + is_next + 2 * state.used)
        rules = (mixed @ self.part_out(self.parts).sum(1).T).masked_fill(~self.fits[state.hole], IMPOSSIBLE)
        shape = (-1, hidden.shape[1], -1)
        logits = rules.gather(2, encoded.rules[:, None].expand(shape))
        logits = logits + (words * encoded.has_value[:, None]).gather(2, encoded.positions[:, None].expand(shape))
        # Filters commute, so a run of them is written in one order only: that of the words.
        in_run = self.filtering[state.rule][..., None] & self.filtering[encoded.rules][:, None]
        logits = logits.masked_fill(in_run & (encoded.positions[:, None] < state.position[..., None]), IMPOSSIBLE)
        return torch.log_softmax(logits, -1).masked_fill(logits < IMPOSSIBLE / 2, IMPOSSIBLE)

    def score_derivations(self, sentences: Sequence[Sentence], derivations: Sequence[Derivation]) -> Tensor:
        """Return the joint log probability of each derivation's steps and of the set of values that it uses."""
        encoded = self.encode(sentences)
        rules = self.pad_rows([[step.rule for step in steps] for steps in derivations], self.no_rule)
        positions = self.pad_rows([[step.position for step in steps] for steps in derivations])
        holes = self.pad_rows([self.rules.list_holes(steps) for steps in derivations], FINISHED)
        pointed = functional.one_hot(positions, encoded.mask.shape[1]) * encoded.has_value[:, None]
        before = functional.pad(positions[:, :-1], (1, 0))
        latest = (torch.arange(before.shape[1], device=before.device) * (before > 0)).cummax(1).values
        last_rules = functional.pad(rules[:, :-1], (1, 0), value=self.no_rule)
        state = DecoderState(last_rules, holes, before.gather(1, latest), pointed.cumsum(1) > pointed)
        scores = self.score_choices(encoded, state, self.decoder(self.embed_state(encoded, state))[0])
        taken = (encoded.rules[:, None] == rules[..., None]) & (encoded.positions[:, None] == positions[..., None])
        step_scores = (scores * (taken & (holes != FINISHED)[..., None])).sum((1, 2))
        usage = functional.logsigmoid(torch.where(pointed.any(1), encoded.usage, -encoded.usage))
        return step_scores + (usage * encoded.has_value).sum(1)

    def _apply_dropout(self, values: Tensor) -> Tensor:
        # Several times faster on a CPU than torch's own dropout.
        return values * ((torch.rand_like(values) > _DROPOUT) / (1 - _DROPOUT)) if self.training else values


def _pad_rows(rows: Sequence[Sequence[int]], padding: int) -> Tensor:
    width = max(map(len, rows))
    return torch.from_numpy(np.array([[*row, *[padding] * (width - len(row))] for row in rows], np.int64))


def _gather_states(states: Tensor, positions: Tensor) -> Tensor:
    return states.gather(1, positions[..., None].expand(-1, -1, states.shape[-1]))


def _find_next_value(encoded: Encoding, state: DecoderState) -> Tensor:
    """Return the index of the first token whose value is still unused, or 0 if there is none."""
    return ((encoded.has_value & (encoded.usage > 0))[:, None] & ~state.used).byte().argmax(-1)
