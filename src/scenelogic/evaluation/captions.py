"""`eval captions`: agreement between parsed captions and the scene graphs that people wrote for them (FACTUAL)."""

import re
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from scenelogic.english.statements.claims import ParsedPrompt
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.english.words import singularize_noun
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.formats.records import read_json_lines
from scenelogic.scene.photo import COCO_LABELS, build_photo_vocabulary


class _Caption(BaseModel):
    caption: str
    graph: str


class HeadGraph(NamedTuple):
    """A scene graph reduced to the head nouns of its entities, and the (subject, object) pairs of its relations."""

    entities: frozenset[str]
    pairs: frozenset[tuple[str, str]]


def evaluate_captions(data: Path) -> Metrics:
    """Compare the parse of each caption with its reference graph.

    Args:
        data: A JSON Lines file with `caption` and `graph`, or a directory with factual_dev.jsonl.

    Returns:
        The rates of agreement, overall and by confidence.

    Raises:
        InputError: `data` is unreadable or holds no captions.
    """
    path = data / "factual_dev.jsonl" if data.is_dir() else data
    if not (rows := read_json_lines(path, _Caption)):
        raise InputError(f"{path} holds no captions")
    vocabulary, counter = build_photo_vocabulary(COCO_LABELS), RateCounter()
    for row in rows:
        parsed = parse_prompt(row.caption, vocabulary)
        is_same = reduce_parse(parsed) == read_reference_graph(row.graph)
        band = "confidence_0.8_or_more" if parsed.confidence >= 0.8 else "confidence_under_0.8"
        for section in ("all", band):
            counter.add(section, "same_graph", is_same)
            counter.add(section, "flagged", bool(parsed.unread))
            counter.add(section, "different_and_not_flagged", not is_same and not parsed.unread)
    return Metrics(counter.get_rates(sort=True))


def read_reference_graph(text: str) -> HeadGraph:
    """Read FACTUAL's notation, such as "( cat , on , bed ) , ( cat , is , black )"."""
    facts = [[part.strip() for part in fact.split(",")] for fact in re.findall(r"\(([^()]+)\)", text)]
    pairs = {(_get_head(fact[0]), _get_head(fact[-1])) for fact in facts if len(fact) > 2 and fact[1] != "is"}
    return HeadGraph(frozenset(_get_head(fact[0]) for fact in facts).union(*pairs), frozenset(pairs))


def reduce_parse(parsed: ParsedPrompt) -> HeadGraph:
    """Return the graph of `parsed`, with each entity under the caption's own noun."""
    heads = [_get_head(entity.synonym or entity.noun) for entity in parsed.things]
    relations = [claim.things for claim in parsed.claims if claim.kind == "relation"]
    pairs = {(heads[subject], heads[anchor]) for subject, *anchors in relations for anchor in anchors}
    return HeadGraph(frozenset(heads), frozenset(pairs))


def _get_head(noun: str) -> str:
    # FACTUAL tells two entities of one name apart as "cat" and "cat:1".
    return singularize_noun(re.split(r"[\s-]+", re.sub(r":\d+", "", noun).lower())[-1] or "?")
