"""Batched beam search. A stack of typed holes keeps every hypothesis well typed."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from scenelogic.english.learned.lexicon import Sentence
from scenelogic.english.learned.network import IMPOSSIBLE, DecoderState, ParserNetwork
from scenelogic.english.learned.steps import FINISHED, ROOT, Derivation, DerivationStep
from scenelogic.language.tree import MAX_DEPTH

_MAX_BATCH_HYPOTHESES = 512
_MAX_COST = 30.0


class Hypothesis(NamedTuple):
    """A complete derivation. `cost` is its negative log probability."""

    cost: float
    derivation: Derivation


def run_beam_search(network: ParserNetwork, sentences: Sequence[Sentence], width: int) -> list[list[Hypothesis]]:
    """Return up to `width` complete derivations for each of `sentences`, by ascending cost."""
    network.eval()
    order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
    beams: dict[int, list[Hypothesis]] = {}
    for batch in batched(order, max(min(_MAX_BATCH_HYPOTHESES // width, 128), 1), strict=False):
        beams.update(zip(batch, _search_batch(network, [sentences[index] for index in batch], width), strict=True))
    return [beams[index] for index in range(len(sentences))]


@torch.inference_mode()
def _search_batch(network: ParserNetwork, sentences: Sequence[Sentence], width: int) -> list[list[Hypothesis]]:
    encoded = network.encode(sentences)
    count, length = encoded.mask.shape
    device = encoded.mask.device
    max_steps = min(16 + 3 * int(encoded.has_value.sum(1).max()), MAX_DEPTH - 2)
    child_holes = network.pad_rows([*network.rules.child_holes, ()], FINISHED)
    # A finished hypothesis takes `no_rule` at no cost, which restores its last hole.
    growth = network.pad_rows([[len(holes) - 1 for holes in network.rules.child_holes] + [0]])[0]
    use_scores, skip_scores = (functional.logsigmoid(sign * encoded.usage) * encoded.has_value for sign in (1, -1))

    zeros = torch.zeros(count, width, dtype=torch.long, device=device)
    stacks = torch.full((count, width, (max_steps + 1) * child_holes.shape[1] + 2), FINISHED, device=device)
    stacks[..., 1], tops = ROOT, zeros + 1
    state = DecoderState(zeros + network.no_rule, zeros + ROOT, zeros, encoded.mask.new_zeros(count, width, length))
    scores = torch.full((count, width), IMPOSSIBLE, device=device)
    scores[:, 0] = 0
    history = zeros.new_zeros(count, width, 0, 2)
    rows, memory = torch.arange(count, device=device)[:, None], None
    choices = encoded.positions[:, None].expand(-1, width, -1)
    padding_scores = _make_padding_scores(encoded.rules, network.no_rule)

    for _ in range(max_steps):
        hidden, memory = network.decoder(network.embed_state(encoded, state).flatten(0, 1)[:, None], memory)
        step_scores = network.score_choices(encoded, state, hidden.view(count, width, -1))
        if not network.rules.reuse:
            step_scores.masked_fill_(state.used.gather(2, choices), IMPOSSIBLE)
        # A value is scored when it is first used, or else when the program ends without it.
        step_scores += (use_scores[:, None] * ~state.used).gather(2, choices)
        unused = skip_scores[:, None] * ~state.used
        ending = tops[..., None] + growth[encoded.rules][:, None] == 0
        step_scores += ending * (unused.sum(-1, keepdim=True) - unused.gather(2, choices))
        step_scores = torch.where((tops == 0)[..., None], padding_scores, step_scores)

        scores, best = (scores[..., None] + step_scores).flatten(1).topk(width)
        parents, chosen = best // step_scores.shape[-1], best % step_scores.shape[-1]
        rules, positions = encoded.rules.gather(1, chosen), encoded.positions.gather(1, chosen)
        stacks, tops = stacks[rows, parents], tops[rows, parents]
        stacks.scatter_(2, tops[..., None] + torch.arange(child_holes.shape[1], device=device), child_holes[rules])
        tops = (tops + growth[rules]).clamp(min=0)
        state = DecoderState(
            rules,
            stacks.gather(2, tops[..., None])[..., 0],
            torch.where(positions > 0, positions, state.position[rows, parents]),
            state.used[rows, parents] | (functional.one_hot(positions, length).bool() & encoded.has_value[:, None]),
        )
        memory = tuple(tensor[:, (rows * width + parents).flatten()] for tensor in memory)
        history = torch.cat([history[rows, parents], torch.stack([rules, positions], -1)[:, :, None]], 2)
        if ((tops == 0) | (scores < -_MAX_COST)).all():
            break

    costs = torch.where(tops == 0, -scores, torch.inf)
    return [
        [
            Hypothesis(max(cost, 0.0), tuple(DerivationStep(*step) for step in steps if step[0] != network.no_rule))
            for cost, steps in zip(row_costs, row_steps, strict=True)
            if cost < _MAX_COST
        ]
        for row_costs, row_steps in zip(costs.tolist(), history.tolist(), strict=True)
    ]


def _make_padding_scores(rules: Tensor, no_rule: int) -> Tensor:
    """Return scores that allow only the first choice that is `no_rule`. The start token always offers one."""
    is_padding = rules == no_rule
    return torch.where(is_padding & (is_padding.cumsum(1) == 1), 0.0, IMPOSSIBLE)[:, None]
