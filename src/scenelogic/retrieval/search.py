"""Parses a description in each vocabulary of an index, and ranks the scenes that satisfy it."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from scenelogic.errors import ProgramError
from scenelogic.language import Node, SceneTable, get_query_language
from scenelogic.language.columns import UNKNOWN
from scenelogic.language.filters import defer_filters
from scenelogic.language.queries import BOOLEAN
from scenelogic.language.scene_batch import get_draw_count
from scenelogic.retrieval.description import ParsedDescription, Parser, parse_search_text
from scenelogic.retrieval.index import Index, IndexPartition
from scenelogic.retrieval.result import Match, SearchResult
from scenelogic.scene import Vocabulary

# NumPy releases the GIL, so partitions are scored in parallel.
_MAX_THREADS = 4


class SearchQuery(NamedTuple):
    """A search query. `program`, if it is given, replaces the parse of `description`."""

    description: str
    program: Node | None
    parser: Parser

    def parse_text(self, vocabulary: Vocabulary) -> ParsedDescription:
        if self.program is None:
            return parse_search_text(self.description, vocabulary, self.parser)
        try:
            get_query_language(vocabulary).check(self.program, BOOLEAN)
        except ProgramError as error:
            return ParsedDescription(None, str(error))
        return ParsedDescription(self.program)

    def refusal(self, vocabularies: Iterable[Vocabulary]) -> ParsedDescription | None:
        """Return None if any of `vocabularies` parses the query, or else the failure with the fewest unknown words."""
        failures = []
        for parsed in map(self.parse_text, vocabularies):
            if parsed.program:
                return None
            failures.append(parsed)
        return min(failures, key=attrgetter("unknown_count"), default=None)


class SkippedFiles(NamedTuple):
    """Files that were not perceived, as the query does not parse in any vocabulary that their scenes could have."""

    names: list[str]
    parsed: ParsedDescription


def search_index(
    index: Index, query: SearchQuery, prefix: str, skipped: Sequence[SkippedFiles], photos: SearchResult | None = None
) -> SearchResult:
    """Return the scenes of `index` that satisfy `query`, with the matches of `photos`. Names get `prefix`."""
    groups, description = index.group_by_vocabulary(), query.description
    parses = list(map(query.parse_text, groups))
    if (photos is not None and not photos.programs) or any(
        parsed.program and not parsed.corrections for parsed in parses
    ):
        # A word that is in one vocabulary, or that similarity judges, must not be spell-corrected in the others.
        failure = ParsedDescription(None, "their scenes lack a word")
        parses = [failure if parsed.corrections else parsed for parsed in parses]
    notes = list(dict.fromkeys(note for parsed in parses for note in parsed.corrections + parsed.notes))
    matches: list[Match] = []
    searched, unanswered, programs = 0, 0, {}
    omissions = [_describe_skipped(*files) for files in skipped]
    for (vocabulary, partitions), parsed in zip(groups.items(), parses, strict=True):
        if parsed.program is None:
            names = [name for partition in partitions for name in partition.current_names]
            omissions.append(_describe_skipped(names, parsed))
            continue
        programs[vocabulary] = _reorder_filters(parsed.program, partitions)
        group_matches, undecided = _find_matches(programs[vocabulary], partitions, prefix)
        matches += group_matches
        searched += sum(len(partition.current) for partition in partitions)
        unanswered += len(undecided)
        if undecided:
            omissions.append(
                f"{format_file_count(len(undecided))} gave no answer, such as {min(undecided)}: `ask` says why"
            )
    if faults := index.faults:
        omissions.append(f"{format_file_count(len(faults))} could not be read: {faults[0]}")
    matches.sort()
    if photos is not None:
        matches += photos.matches
        searched, programs, notes = searched + photos.searched, {**photos.programs, **programs}, [*photos.notes, *notes]
    matches.sort(key=lambda match: -match.confidence)
    if not searched:
        closest = min([*parses, *(files.parsed for files in skipped)], key=attrgetter("unknown_count"))
        return SearchResult(description, "not_understood", closest.failure_reason)
    result = SearchResult(
        description, "ok", None, tuple(matches), searched, programs, (*dict.fromkeys(notes), *omissions)
    )
    reason = f"nothing matches among {format_file_count(searched - unanswered)}"
    if unanswered and not matches:
        reason += f", and the scenes of {unanswered:,} more do not say"
        return replace(result, status="cannot_tell", reason=reason)
    return result if matches else replace(result, status="no_match", reason=reason)


def _find_matches(program: Node, partitions: list[IndexPartition], prefix: str) -> tuple[list[Match], list[str]]:
    """Return the matches of `program`, and the names of the files for which it has no answer."""
    tables = [SceneTable(partition.columns) for partition in partitions]
    matched_rows, undecided = [], []
    for partition, table in zip(partitions, tables, strict=True):
        answers, rows = table.run(program), partition.current
        matched_rows.append(rows[(answers.values & answers.answered)[rows]])
        # An absent anchor is a non-match: an image with no car does not show "a person larger than a car".
        undecided += [partition.names[row] for row in rows[(~answers.answered & ~answers.absent)[rows]].tolist()]
    # One sample count for all partitions, so that a confidence does not depend on how the index is partitioned.
    sizes = (partition.columns.sizes[rows] for partition, rows in zip(partitions, matched_rows, strict=True))
    draws = get_draw_count(sum(int(size.sum()) for size in sizes))
    matches: list[Match] = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        confidences = pool.map(
            lambda table, rows: table.compute_confidences(program, rows, draws), tables, matched_rows
        )
        for partition, rows, values in zip(partitions, matched_rows, confidences, strict=True):
            paths = [prefix + partition.names[row] for row in rows.tolist()]
            matches += map(Match, paths, values.round(3).tolist(), strict=False)
    return matches, undecided


def _reorder_filters(program: Node, partitions: list[IndexPartition]) -> Node:
    """Move filters on partly unknown attributes last: people have no colour, so "a red car" selects cars first."""

    def has_unknown_values(attribute: str) -> bool:
        return any((partition.columns.tables[f"value {attribute}"].cells == UNKNOWN).any() for partition in partitions)

    return defer_filters(program, has_unknown_values)


def _describe_skipped(names: list[str], parsed: ParsedDescription) -> str:
    return f"{format_file_count(len(names))} not searched, such as {min(names)}: {parsed.failure_reason}"


def format_file_count(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"
