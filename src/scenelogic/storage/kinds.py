"""Classifies a file by its content, so that a write replaces only a file of the same kind."""

import json
import re
from enum import StrEnum
from typing import Any, BinaryIO


class FileKind(StrEnum):
    """Each value is the noun phrase that error messages use."""

    IMAGE = "an image"
    SVG = "an SVG drawing"
    PDF = "a PDF document"
    REPORT = "a scenelogic report"
    HTML = "an HTML page"
    SCENE = "a scenelogic scene file"
    LIBRARY = "a library of concepts"
    PDDL_MODEL = "a planning model"
    PDDL_DOMAIN = "a PDDL domain"
    PDDL_PROBLEM = "a PDDL problem"
    BATCH_ROWS = "a batch's output"
    GENEVAL_RESULTS = "a GenEval results file"
    CHAT_LOG = "a chat log"
    JSON = "a JSON file"
    HDF5 = "an HDF5 file"
    TAUGHT_CONCEPTS = "a file of taught concepts"
    TABLETOP_WEIGHTS = "a tabletop weights file"
    PARSER_WEIGHTS = "a learned parser"
    POLICY_WEIGHTS = "a drawing policy"
    PIXEDIT_WEIGHTS = "a PixEdit editor"
    DYNAMICS_WEIGHTS = "a dynamics model"
    SAFETENSORS = "a safetensors file"
    TEXT = "a text file"
    BINARY = "a binary file"


_HEAD_BYTES = 2**20
_MAX_JSON_BYTES = 64 * 2**20

_SIGNATURES = {
    FileKind.IMAGE: rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|II[*+]\0|MM\0[*+]|P[1-7]\s+[#\d]"
    rb"|....ftyp(avi[fs]|hei[cx]|m[is]f1)|\xff\x0a|\0\0\0\x0cJXL ",
    FileKind.HDF5: rb"\x89HDF",
    FileKind.PDF: rb"%PDF-",
    # The style rule is from rendering/report.html.jinja.
    FileKind.REPORT: rb"\s*<!doctype html>.*\n\.headline \{ font-size: ",
    FileKind.SVG: rb"\s*(<\?xml[^>]*>\s*)?(<!DOCTYPE svg[^>]*>\s*|<!--[^>]*-->\s*)*<svg\b",
    FileKind.HTML: rb"(?i)\s*<(!doctype html|html)\b",
    FileKind.PDDL_DOMAIN: rb"(?i)(\s|;[^\n]*+)*+\(\s*define\s*\(\s*domain\b",
    FileKind.PDDL_PROBLEM: rb"(?i)(\s|;[^\n]*+)*+\(\s*define\s*\(\s*problem\b",
    FileKind.BATCH_ROWS: rb'\{"line": \d+, ',
    FileKind.GENEVAL_RESULTS: rb'\{"filename": [^\n]*"correct": ',
    FileKind.CHAT_LOG: rb'\{"time": "[^"]*", "model": ',
}
# By the `format` key of a JSON object, or of a safetensors file's metadata.
_FORMATS = {
    "scenelogic.scene": FileKind.SCENE,
    "scenelogic.concepts": FileKind.LIBRARY,
    "scenelogic.pddl-model": FileKind.PDDL_MODEL,
    "scenelogic.tabletop": FileKind.TABLETOP_WEIGHTS,
    "scenelogic.parser": FileKind.PARSER_WEIGHTS,
    "scenelogic-invert": FileKind.POLICY_WEIGHTS,
    "scenelogic-pixedit": FileKind.PIXEDIT_WEIGHTS,
    "scenelogic-dynamics": FileKind.DYNAMICS_WEIGHTS,
    "scenelogic.dynamics-rules": FileKind.DYNAMICS_WEIGHTS,
    "scenelogic.dynamics-motion": FileKind.DYNAMICS_WEIGHTS,
}


def detect_kind(file: BinaryIO) -> FileKind | None:
    """Return the kind of a seekable file's content, or None if it is empty or only whitespace."""
    head = file.read(_HEAD_BYTES)
    header_size = int.from_bytes(head[:8], "little")
    if head[8:9] == b"{" and header_size <= _MAX_JSON_BYTES:
        file.seek(8)
        metadata = _parse_object(file.read(header_size)).get("__metadata__")
        if isinstance(metadata, dict) and "scenelogic.concepts" in metadata:
            return FileKind.TAUGHT_CONCEPTS
        return _get_format_kind(metadata) or FileKind.SAFETENSORS
    text = head.removeprefix(b"\xef\xbb\xbf")
    if len(head) < _HEAD_BYTES and not text.strip():
        return None
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, text, re.DOTALL):
            return kind
    if re.match(rb'\s*(\[\s*)?\{\s*"', text):
        return _get_format_kind(_parse_object(head + file.read(_MAX_JSON_BYTES))) or FileKind.JSON
    return FileKind.BINARY if b"\0" in head else FileKind.TEXT


def _parse_object(content: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(content)
    except ValueError, RecursionError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _get_format_kind(record: object) -> FileKind | None:
    name = record.get("format") if isinstance(record, dict) else None
    return _FORMATS.get(name) if isinstance(name, str) else None
