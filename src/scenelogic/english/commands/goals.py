"""Parses a goal: atoms as a task writes them, or English that uses the model's own names."""

import itertools
import re
from collections.abc import Mapping, Sequence

from scenelogic.english.words import split_words
from scenelogic.errors import InputError, quote_text
from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.skill_notation import parse_atom, split_atoms
from scenelogic.formats.symbols import Atom, list_ancestors, list_terms_of_type

_QUANTIFIERS = {"all", "every", "each", "both"}
_FILLERS = {"the", "a", "an", "is", "are", "be", "should", "must", "make", "put", "get", "have", "of", "with", "please"}
_PREPOSITIONS = {"on", "in", "at", "to", "up"}
# These verbs say only that an object should end up somewhere, unless a predicate's name has them.
_MOTION_VERBS = "stack place move bring take carry go walk push slide"
_PARAPHRASES = {r"on top of|onto|atop|upon": "on", r"into|inside( of)?": "in"}
_MAX_ATOMS = 1000


def parse_goal(text: str, predicates: Mapping[str, tuple[str, ...]], task: Demonstration) -> frozenset[Atom]:
    """Parse `text` into goal atoms. Words such as "not" and "or", and unknown ones, raise InputError."""
    if atoms := split_atoms(text, "the goal"):
        return frozenset(parse_atom(atom, "the goal") for atom in atoms)
    clauses = [clause for clause in re.split(r"[,;.\n]|\band\b", text, flags=re.IGNORECASE) if clause.strip()]
    if not clauses:
        raise InputError("the goal is empty")
    return frozenset(atom for clause in clauses for atom in _parse_clause(clause.strip(), predicates, task))


def _stem_words(text: str) -> list[str]:
    for pattern, preposition in _PARAPHRASES.items():
        text = re.sub(rf"\b({pattern})\b", preposition, text, flags=re.IGNORECASE)
    # Names are written as "onTable", "on_table", "on-table" and "block1".
    words = split_words(re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)", " ", text))
    kept = (word for word, _ in words if word not in _FILLERS)
    return [re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=...)(ies|ing|ed|es|e|s|y)$", "", word)) for word in kept]


def _parse_clause(clause: str, predicates: Mapping[str, tuple[str, ...]], task: Demonstration) -> list[Atom]:
    mentions, rest = _find_mentions(_stem_words(clause), clause, task)
    motion_verbs = set(_stem_words(_MOTION_VERBS))
    if sum(len(names) > 1 for names in mentions) > 1:
        raise InputError(f"the goal {quote_text(clause)} does not say which goes with which: name the objects")
    ancestries = [[list_ancestors(task.objects[name], task.types) for name in names] for names in mentions]
    matches = []
    for name, kinds in predicates.items():
        pairs = zip(kinds, ancestries, strict=True)
        if len(kinds) == len(mentions) and all(kind in types for kind, group in pairs for types in group):
            # A name may repeat its arguments' types, as cup_filled does. The mentions account for those words.
            words = set(_stem_words(name))
            if name.startswith("is") and words.isdisjoint(rest):
                # A name may run its verb into its adjective, as iscut does.
                words = set(_stem_words(name.removeprefix("is")))
            if words == {"at"} and "at" not in rest and rest & motion_verbs:
                words = {"to"}
            # "Cooked" also matches patty-after-cook.
            needed = words - {"after"} - {stem for kind in kinds for stem in _stem_words(kind)}
            if needed <= rest <= words | (_PREPOSITIONS if needed - _PREPOSITIONS else motion_verbs):
                matches.append((len(rest - words), name))
    matches.sort()
    if not matches and (completed := _complete_from_goal(mentions, rest, task)):
        return completed
    if not matches or [unused_count for unused_count, _ in matches].count(matches[0][0]) > 1:
        known = ", ".join(f"{name}({', '.join(kinds)})" for name, kinds in predicates.items())
        raise InputError(f"did not understand the goal {quote_text(clause)}; the model's predicates are {known}")
    groundings = (arguments for arguments in itertools.product(*mentions) if len(set(arguments)) == len(arguments))
    return [Atom(matches[0][1], arguments) for arguments in itertools.islice(groundings, _MAX_ATOMS)]


def _complete_from_goal(mentions: Sequence[Sequence[str]], rest: set[str], task: Demonstration) -> list[Atom]:
    """Return the atoms of `task.goal` that a clause denotes with some arguments omitted, if every mention has one."""
    atoms = []
    for atom in sorted(task.goal):
        kinds = {stem for name in atom.arguments for stem in _stem_words(task.objects.get(name, ""))}
        needed = set(_stem_words(atom.predicate)) - kinds
        is_partial = len(mentions) < len(atom.arguments) and all(set(names) & set(atom.arguments) for names in mentions)
        if is_partial and needed - _PREPOSITIONS and needed <= rest <= needed | _PREPOSITIONS:
            atoms.append(atom)
    covered = {name for atom in atoms for name in atom.arguments}
    return atoms if mentions and all(covered.issuperset(names) for names in mentions) else []


def _find_mentions(stems: Sequence[str], clause: str, task: Demonstration) -> tuple[list[list[str]], set[str]]:
    """Return the objects that each noun phrase denotes, in order, and the remaining stems."""
    kinds = {kind for object_type in task.objects.values() for kind in list_ancestors(object_type, task.types)}
    phrases = {tuple(_stem_words(kind)): list_terms_of_type(kind, task.objects, task.types) for kind in sorted(kinds)}
    described: dict[tuple[str, ...], list[str]] = {}
    for name, descriptor in task.descriptors.items():
        described.setdefault(tuple(_stem_words(descriptor)), []).append(name)
    phrases |= described | {tuple(_stem_words(name)): [name] for name in task.objects}
    quantifiers = set(_stem_words(" ".join(_QUANTIFIERS)))
    mentions, rest, position = [], set(), 0
    while position < len(stems):
        quantified = stems[position] in quantifiers
        start = position + quantified
        starting = (phrase for phrase in phrases if phrase and tuple(stems[start : start + len(phrase)]) == phrase)
        if found := max(starting, key=len, default=()):
            if len(phrases[found]) > 1 and not quantified:
                choices = ", ".join(phrases[found])
                raise InputError(f"the goal {quote_text(clause)} could mean any of {choices}: name one, or say 'every'")
            mentions.append(phrases[found])
            position = start + len(found)
        else:
            rest.add(stems[position])
            position += 1
    return mentions, rest
