"""Finds a language model's most probable short answers, by best-first search over its tokens."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

type Tokens = tuple[int, ...]
# Maps continuations of one prompt, all of the same length, to the probabilities of the next token after each.
type NextToken = Callable[[Sequence[Tokens]], Tensor]
# For each token prefix, its probability and the (candidate, spelling) pairs that start with it.
type _Frontier = dict[Tokens, tuple[float, list[tuple[str, Tokens]]]]

_BEAM_WIDTH = 6
_MAX_ANSWER_TOKENS = 24
# A branch with less than this fraction of the best answer's probability is not worth a forward pass.
_MIN_RELATIVE_PROBABILITY = 0.05


def score_candidates(next_token: NextToken, tokenizer: Any, candidates: Sequence[str]) -> dict[str, float]:
    """Return the probability that the answer starts with each candidate, in lower case or capitalised.

    Only probable branches are followed, so most prompts need one further forward pass at most.
    """
    probabilities = dict.fromkeys(candidates, 0.0)
    frontier: _Frontier = {(): (1.0, _tokenize_spellings(tokenizer, tuple(probabilities)))}
    while frontier:
        ambiguous: _Frontier = {}
        for (prefix, (mass, members)), distribution in zip(frontier.items(), next_token(list(frontier)), strict=True):
            branches = defaultdict(list)
            for word, tokens in members:
                branches[tokens[: len(prefix) + 1]].append((word, tokens))
            complete = branches.pop(prefix, [])
            shares = distribution[[tokens[-1] for tokens in branches]].tolist()
            for word, _ in complete:
                probabilities[word] += mass * max(1 - sum(shares), 0)
            ambiguous |= {key: (mass * share, branches[key]) for key, share in zip(branches, shares, strict=True)}
        max_mass = max([*probabilities.values(), *(mass for mass, _ in ambiguous.values())])
        threshold = _MIN_RELATIVE_PROBABILITY * max_mass
        frontier = {}
        for tokens, (mass, members) in sorted(ambiguous.items(), key=lambda item: -item[1][0]):
            words = {word for word, _ in members}
            is_decided = len(words) == 1 and (len(candidates) <= 2 or any(tokens == full for _, full in members))
            if not is_decided and mass > threshold and len(frontier) < _BEAM_WIDTH:
                frontier[tokens] = mass, members
            else:
                # "blue" is seldom the start of "blueberry".
                shortest, spelling = min(members, key=lambda member: len(member[1]))
                probabilities[shortest] += mass * (1 if is_decided or spelling == tokens else 0.1)
    return probabilities


@lru_cache(maxsize=64)
def _tokenize_spellings(tokenizer: Any, candidates: tuple[str, ...]) -> list[tuple[str, Tokens]]:
    cased = [(word, text) for word in candidates for text in dict.fromkeys((word, word[:1].upper() + word[1:]))]
    spellings = [(word, space + text) for word, text in cased for space in ("", " ")]
    return [(word, tuple(tokenizer.encode(text, add_special_tokens=False))) for word, text in spellings]


def search_answers(next_token: NextToken, tokenizer: Any) -> dict[str, float]:
    """Return the most probable answers, in lower case, with their probabilities. An answer ends at a full stop."""
    probabilities: dict[str, float] = defaultdict(float)
    special_tokens = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    frontier: dict[Tokens, float] = {(): 1.0}
    while frontier:
        extended = {}
        top = next_token(list(frontier)).topk(2 * _BEAM_WIDTH)
        for (prefix, mass), shares, tokens in zip(frontier.items(), top[0].tolist(), top[1].tolist(), strict=True):
            text = tokenizer.decode(prefix).strip().lower()
            # A point after a digit may be a decimal point.
            terminators = ("\n",) if text[-1:].isdigit() else ("\n", ".")
            for share, token in zip(shares, tokens, strict=True):
                is_end = token in special_tokens or tokenizer.decode([token]).startswith(terminators)
                if not is_end and len(prefix) < _MAX_ANSWER_TOKENS:
                    extended[*prefix, token] = mass * share
                elif text:
                    probabilities[text.rstrip(".")] += mass * share
        ranked = sorted(extended.items(), key=lambda item: -item[1])[:_BEAM_WIDTH]
        best_answer, best_branch = max(probabilities.values(), default=0), max(extended.values(), default=0)
        threshold = _MIN_RELATIVE_PROBABILITY * max(best_answer, best_branch)
        frontier = {tokens: mass for tokens, mass in ranked if mass > threshold and best_branch > best_answer / 2}
    return dict(probabilities)
