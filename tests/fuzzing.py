"""Seeded mutation of text, bytes and JSON, and the contract that every reader must meet on the result.

FUZZ_ROUNDS=50 runs fifty times as many cases.
"""

import copy
import math
import os
import re
from contextlib import contextmanager

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from scenelogic.errors import SceneLogicError

EDGE_TOKENS = ["", "(", ")", "()", ",", ".", '"', "'s", "\\", "-", "?", "0", "-1", "1.5", "1e999", "nan", "9" * 30]
EDGE_TOKENS += ["\n", "\0", "\u00b2", "\u0663", "\u0130", "\u00df", "e\u0301", "\u7ea2", "\U0001f600", "\udc80", "_"]
EDGE_VALUES = [None, True, 0, -1, 1, 2, 0.5, 1e-320, 10**9, 10**30, 10**400, -1e308, math.nan, math.inf]
EDGE_VALUES += ["", " ", "x", "7", "\0", "\ud800", "x" * 300, [], [[]], [0], [0, 0, 0], [-2, -4], ["x"], {}, {"x": 1}]


def fuzzed(case_count):
    """Return a decorator that runs a test `case_count` times, each with a seeded `random` argument."""
    configure = settings(
        max_examples=case_count * int(os.environ.get("FUZZ_ROUNDS", "1")),
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=[HealthCheck.function_scoped_fixture],
    )
    return lambda test: configure(given(random=st.randoms(use_true_random=True))(test))


@contextmanager
def done_or_refused():
    """Assert that the block either succeeds or raises a SceneLogicError with a short one-line message."""
    try:
        yield
    except SceneLogicError as error:
        assert len(str(error).splitlines()) == 1 and len(str(error)) < 1000, str(error)


def damaged_text(random, text, words=()):
    """Return `text` with a few spans of tokens dropped, repeated, moved, or replaced by one of `words`."""
    tokens = re.findall(r"\s*(?:[(),]|[^\s(),]+)", text)
    for _ in range(random.choice([1, 1, 2, 4])):
        start, other = random.randint(0, len(tokens)), random.randint(0, len(tokens))
        end = start + random.choice([0, 1, 1, 1, 2, 4])
        word = random.choice([" ", " ", ""]) + random.choice(random.choice([EDGE_TOKENS, words or EDGE_TOKENS]))
        tokens[start:end] = random.choice([[], [word], [word], tokens[start:end] * 2, tokens[other : other + 3]])
    return "".join(tokens)


def damaged_bytes(random, content):
    """Return `content` truncated, or with a few bytes changed, most often in the header."""
    if random.random() < 0.2:
        return content[: random.randrange(len(content))]
    mutated = bytearray(content)
    for _ in range(random.choice([1, 2, 5])):
        offset = random.randrange(min(len(content), random.choice([40, 200, len(content)])))
        mutated[offset] = random.choice([0, 1, 127, 255, random.randrange(256)])
    return bytes(mutated)


def damaged_json(random, data):
    """Return `data` with one or two members dropped, repeated, renamed, or replaced by an edge case or a member."""
    root = [copy.deepcopy(data)]
    for _ in range(random.choice([1, 1, 2])):
        slots = list(_list_slots(root))
        (container, key), (other, other_key) = random.choice(slots), random.choice(slots)
        mutation = random.choice(["edge", "edge", "edge", "other", "drop", "repeat"])
        if mutation == "other":
            container[key] = copy.deepcopy(other[other_key])
        elif mutation == "edge" or container is root:
            container[key] = copy.deepcopy(random.choice(EDGE_VALUES))
        elif mutation == "drop":
            del container[key]
        elif isinstance(container, list):
            container.append(copy.deepcopy(container[key]))
        else:
            container[random.choice(["", "x", "\n", key.upper()])] = container.pop(key)
    return root[0]


def _list_slots(container):
    # Long lists are truncated, or they would receive nearly all the mutations.
    for key in container if isinstance(container, dict) else range(min(len(container), 4)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _list_slots(container[key])
