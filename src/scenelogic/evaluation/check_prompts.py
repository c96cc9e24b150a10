"""Measures how completely a benchmark's prompts are parsed into requirements, without images or models."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from scenelogic.checking.geneval import convert_geneval_truth
from scenelogic.english.statements.claims import Claim, ParsedPrompt
from scenelogic.english.statements.entities import make_entity
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.english.word_classes import SIZES
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.formats.prompts import PROMPT_SUFFIXES, read_prompts
from scenelogic.scene.photo import COCO_LABELS, build_photo_vocabulary

_VOCABULARY = build_photo_vocabulary(COCO_LABELS)
# Maps ConceptMix's relations to ours and their converses, because its prompts use either direction.
_SPATIAL = {
    "top": ("on",),
    "bottom": ("under",),
    **dict.fromkeys(("left", "right"), ("left", "right")),
    **dict.fromkeys(("above", "below"), ("above", "below")),
    **dict.fromkeys(("behind", "in front of"), ("front", "behind")),
}
# Styles are matched by a prefix, because they have many endings: cubism, cubist, cubistic.
_STEM_LENGTH = 7


def evaluate_parsing(data: Path) -> Metrics:
    with translate_os_errors("read", data):
        paths = sorted(path for path in data.rglob("*") if path.suffix in PROMPT_SUFFIXES) if data.is_dir() else [data]
    if not paths:
        raise InputError(f"{data} has neither labels.jsonl nor prompt files")
    counter = RateCounter()
    for path in paths:
        prompts = read_prompts(path)
        for index, prompt in enumerate(prompts):
            parsed = parse_prompt(prompt.text, _VOCABULARY)
            counter.add(path.name, "nothing_left_unread", not parsed.unread)
            if prompt.truth:
                expected = _count_claims(convert_geneval_truth(prompt.truth, _VOCABULARY))
                is_exact = not parsed.unread and _count_claims(parsed) == expected
                counter.add(path.name, "exactly_the_published_truth", is_exact)
            half = "first_half" if index < len(prompts) // 2 else "second_half"
            for is_found in _match_concepts(prompt.concepts, parsed):
                counter.add(path.name, f"concepts_required,_{half}", is_found)
    return Metrics(counter.get_rates())


def _count_claims(parsed: ParsedPrompt) -> Counter[object]:
    """Return the multiset of claims, independent of the order of the entities."""
    entities = [(entity.noun, entity.values, entity.least, entity.most) for entity in parsed.things]
    return Counter(
        (replace(claim, things=(), words=""), *(entities[index] for index in claim.things)) for claim in parsed.claims
    )


def _match_concepts(concepts: tuple[tuple[str, str], ...], parsed: ParsedPrompt) -> Iterator[bool]:
    """Yield whether each concept has a claim of its category and value. Each claim matches at most one concept."""
    unmatched = [claim for claim in parsed.claims if not claim.negated]
    for concept in concepts:
        if match := next((claim for claim in unmatched if _is_match(claim, *concept, parsed)), None):
            unmatched.remove(match)
        yield match is not None


def _is_match(claim: Claim, category: str, value: str, parsed: ParsedPrompt) -> bool:
    if category == "object":
        return claim.kind == "object" and parsed.things[claim.things[0]].noun == make_entity(0, value, _VOCABULARY).noun
    if category == "number":
        entity = parsed.things[claim.things[0]] if claim.kind == "count" else None
        return entity is not None and str(entity.least) == str(entity.most) == value
    if category == "spatial":
        return claim.kind == "relation" and claim.wanted[0] in _SPATIAL.get(value, (value,))
    if category == "style":
        return claim.kind == "style" and value.removesuffix("sm")[:_STEM_LENGTH] in claim.words
    return claim.attribute == category and {**SIZES, "tiny": "small"}.get(value, value) in claim.wanted
