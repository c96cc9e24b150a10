"""`eval english`: the fraction of human-written questions that the grammar parses."""

import zlib
from pathlib import Path

from scenelogic.english import parse_question
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.formats.files import read_text
from scenelogic.scene import tabletop


def evaluate_english(data: Path) -> Metrics:
    """Parse the questions in `data`: a file with one per line, or a CLEVR directory with questions/humans.txt.

    The grammar was developed on three quarters of CLEVR-Humans, by checksum, so the rest is reported separately.
    """
    path = data / "questions" / "humans.txt" if data.is_dir() else data
    questions = [line.strip() for line in read_text(path, 2**28).splitlines() if line.strip()]
    if not questions:
        raise InputError(f"{path} holds no questions")
    counter = RateCounter()
    for question in questions:
        split = "held_out" if zlib.crc32(question.lower().encode()) % 4 == 3 else "development"
        try:
            parse = parse_question(question, tabletop.VOCABULARY)
        except InputError:
            counter.add(split, "read", False)
            continue
        counter.add(split, "read", bool(parse.readings))
        counter.add(split, "has_unknown_words", bool(parse.unknown))
        counter.add(split, "could_not_be_placed", bool(parse.unplaced))
    return Metrics(counter.get_rates(sort=True))
