"""Confines the paths in uploaded JSON to the upload, since demonstrations and batches name the files to read."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path

from scenelogic.storage import write_file

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

# String literals are matched without parsing, so that every format and every invalid line is covered. The values of
# `_TEXT_ITEM`'s keys are text, which is never opened as a file.
_STRING = rb'"(?:[^"\\\r\n]|\\[^\r\n])*+"?'
_TEXT_ITEM = rb'"(?:prompt|question|instruction|descriptor|text|reason)"\s*+:\s*+%b' % _STRING
# A string with no separator, escape or ".." needs no rewriting. One match skips a whole run of them, for speed.
_PLAIN_STRING = rb'"(?:[^"\\/:.\r\n]++|\.(?!\.))*+"'
_LITERAL = re.compile(rb'(?:[^"]++|%b|%b)++|(%b)' % (_TEXT_ITEM, _PLAIN_STRING, _STRING))
_NOT_RELATIVE = re.compile(r"^[/\\]|^[A-Za-z]:\S|^[a-z]+://|(?:^|[/\\])\.\.(?:[/\\]|$)")


def confine_references(paths: Sequence[Path]) -> None:
    """Rewrite the absolute and `..` paths in the JSON files among `paths`, which are the files of one upload.

    Each is redirected to the uploaded file that shares its longest suffix, so a batch that was written on another
    machine finds its images. If there is none, it is reduced to its name.
    """
    paths_by_name = defaultdict(list)
    for path in paths:
        paths_by_name[path.name].append(path)

    def resolve_reference(reference: str, directory: Path) -> str:
        parts = [part for part in re.split(r"[/\\:]", reference) if part.strip().strip(".")] or ["missing"]
        candidates = paths_by_name.get(parts[-1], [])
        if (exact := Path(os.path.normpath(directory / reference))) in candidates:
            return os.path.relpath(exact, directory)
        lengths = [sum(takewhile(bool, map(eq, path.parts[::-1], parts[::-1], strict=False))) for path in candidates]
        if not candidates or lengths.count(max(lengths)) > 1:
            return parts[-1]
        return os.path.relpath(candidates[lengths.index(max(lengths))], directory)

    def rewrite_literal(match: re.Match[bytes], directory: Path) -> bytes:
        try:
            value = json.loads(match[1].decode(errors="surrogateescape"), strict=False).strip() if match[1] else ""
        except ValueError:
            return match[0]
        return json.dumps(resolve_reference(value, directory)).encode() if _NOT_RELATIVE.search(value) else match[0]

    for path in paths:
        if path.suffix.lower() in JSON_SUFFIXES:
            content = path.read_bytes()
            confined = _LITERAL.sub(lambda match: rewrite_literal(match, path.parent), content)  # noqa: B023
            if confined != content:
                write_file(path, confined, disposable=True)
