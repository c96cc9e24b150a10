"""Lexicon induction: from programs by co-occurrence, and from answers by hypothesis testing."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from difflib import SequenceMatcher

from scenelogic.english.chart import Word
from scenelogic.english.learned.lexicon import Lexicon, Meaning
from scenelogic.english.learned.words import Join, list_runs

# Returns, for each lexicon and each question index, whether the question is answered correctly.
type LexiconTest = Callable[[Sequence[Lexicon], Sequence[int]], list[list[bool]]]

_MAX_CANDIDATES = 30
# For each stage of a test: the number of questions, and the number of candidate meanings that survive.
_SELECTION_STAGES = ((8, 5), (40, 1))
_MIN_FAILURE_Z = 2.0
# In standard deviations. Overriding an entry that was induced from programs needs stronger evidence.
_MIN_Z, _MIN_Z_AGAINST_PROGRAMS = 2.2, 3.5


def learn_value_joins(lines: Sequence[Sequence[Word]], values: Sequence[Sequence[Meaning]]) -> tuple[Join, ...]:
    """Return the token runs that denote values. In an unspaced alphabet, a word may have no distinctive letter."""
    line_runs = [list(list_runs(line)) for line in lines]
    pieces = {"".join(run): run for line in line_runs for run in line}
    texts = [["".join(run) for run in line] for line in line_runs]
    lexicon = induce_lexicon(texts, values, preference=lambda text: -len(pieces[text]))
    return tuple(sorted((pieces[text] for text in lexicon if len(pieces[text]) > 1), key=len, reverse=True))


def induce_lexicon(
    lines: Sequence[Sequence[str]], values: Sequence[Sequence[Meaning]], preference: Callable[[str], int] = len
) -> dict[str, tuple[Meaning, ...]]:
    """Return a small lexicon that gives each of `values` a word in the corresponding question of `lines`.

    Entries are chosen greedily. The best is a word that rarely occurs without the value and covers many of its uses.
    `preference` breaks ties between words that always co-occur; the longest most probably carries the meaning.
    """
    counts = [Counter(line) for line in lines]
    totals = Counter(word for line in lines for word in line)
    lexicon: dict[str, tuple[Meaning, ...]] = {}
    unexplained: dict[Meaning, dict[int, int]] = defaultdict(dict)
    for index, meanings in enumerate(values):
        for meaning, count in Counter(meanings).items():
            unexplained[meaning][index] = count
    synonyms: dict[Meaning, list[str]] = defaultdict(list)

    def score_candidates(meaning: Meaning) -> dict[str, float]:
        coverage: Counter[str] = Counter()
        for index, missing in unexplained[meaning].items():
            coverage.update({word: min(count, missing) for word, count in counts[index].items()})
        # While much is unexplained, a frequent word with a few exceptions outranks a rare one with none.
        smoothing = 1 + 0.1 * sum(unexplained[meaning].values())
        scores = {
            word: count / (totals[word] + smoothing)
            for word, count in coverage.items()
            if word not in synonyms[meaning]
        }
        best = sorted(scores, key=lambda word: (scores[word], preference(word)), reverse=True)[:_MAX_CANDIDATES]
        return {word: scores[word] + 0.2 * _compute_similarity(word, synonyms[meaning]) for word in best}

    candidates = {meaning: score_candidates(meaning) for meaning in unexplained}
    while candidates:
        _, _, word, meaning = max(
            (score * (0.5 if word in lexicon else 1), preference(word), word, meaning)
            for meaning, scores in candidates.items()
            for word, score in scores.items()
        )
        lexicon[word] = (*lexicon.get(word, ()), meaning)
        synonyms[meaning].append(word)
        remaining = {index: missing - counts[index][word] for index, missing in unexplained[meaning].items()}
        unexplained[meaning] = {index: missing for index, missing in remaining.items() if missing > 0}
        # One word can be used twice, as in "red cubes or balls", so only a value with no word at all forces an entry.
        uncovered = [index for index in unexplained[meaning] if counts[index].keys().isdisjoint(synonyms[meaning])]
        candidates[meaning] = {
            word: score
            for word, score in score_candidates(meaning).items()
            if score >= 0.6 or any(counts[index][word] for index in uncovered)
        }
        if not candidates[meaning]:
            del candidates[meaning]
    return lexicon


def _compute_similarity(word: str, others: Collection[str]) -> float:
    """Return the best spelling similarity of `word` to `others`, as inflections of one word are spelled alike."""
    ratio = max((SequenceMatcher(None, word, other).ratio() for other in others), default=0.0)
    return ratio if ratio > 0.6 else 0.0


def find_suspect_words(outcomes: Sequence[tuple[Collection[str], bool]]) -> list[str]:
    """Return the words whose questions fail significantly more often than average, by descending z-score."""
    rate = 1 - sum(is_correct for _, is_correct in outcomes) / len(outcomes)
    seen = Counter(word for line, _ in outcomes for word in dict.fromkeys(line))
    failed = Counter(word for line, is_correct in outcomes if not is_correct for word in dict.fromkeys(line))
    z_scores = {
        word: (count - rate * seen[word]) / math.sqrt(seen[word] * rate * (1 - rate) + 0.5)
        for word, count in failed.items()
    }
    return sorted((word for word in z_scores if z_scores[word] > _MIN_FAILURE_Z), key=lambda word: -z_scores[word])


def revise_entry(
    word: str,
    lexicon: Lexicon,
    meanings: Sequence[Meaning],
    questions: Sequence[int],
    test: LexiconTest,
    is_supervised: bool,
) -> Lexicon:
    """Test every meaning of `word` on `questions`. Return `lexicon` itself unless one is significantly better.

    The network alone would not find it: ignoring a new word is correct often enough to be a local optimum.
    """
    current = lexicon.get(word, ())
    entries = [(), *((meaning,) for meaning in meanings)]
    entries += [(*current, meaning) for meaning in meanings if current and meaning not in current]
    variants: list[Lexicon] = [{**lexicon, word: entry} for entry in entries if entry != current]
    for count, survivor_count in _SELECTION_STAGES:
        before, *after = test([lexicon, *variants], questions[:count])
        # Ties go to the entry with fewer meanings.
        ranking = sorted(range(len(variants)), key=lambda index: -sum(after[index]))[:survivor_count]
        variants, best = [variants[index] for index in ranking], after[ranking[0]]
        if sum(best) <= sum(before):
            return lexicon
    if not _passes_sign_test(best, before, _MIN_Z_AGAINST_PROGRAMS if is_supervised else _MIN_Z):
        return lexicon
    # Any meaning changes the network's input, which can help at random. The true one outperforms others of its type.
    entry = variants[0][word]
    others = [meaning for meaning in meanings if entry and meaning.kind == entry[-1].kind and meaning not in entry]
    controls = test([{**lexicon, word: (*entry[:-1], meaning)} for meaning in others[:1]], questions[: len(best)])
    return variants[0] if all(_passes_sign_test(best, control, _MIN_Z) for control in controls) else lexicon


def _passes_sign_test(first: Sequence[bool], second: Sequence[bool], min_z: float) -> bool:
    """Return whether `first` is correct more often than `second`, by at least `min_z` standard deviations."""
    differing = sum(one != other for one, other in zip(first, second, strict=True))
    return sum(first) - sum(second) >= min_z * math.sqrt(max(differing, 1))
