"""The PDDL writer, for the fragment that `formats.pddl` reads."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal

from scenelogic.formats.pddl_syntax import UNSUPPORTED, check_name
from scenelogic.formats.symbols import EQUALS, ROOT_TYPE, TOTAL_COST, Atom, Domain, Problem, State

_RESERVED = {"and", "not", "either", "define", "domain", "problem", "number", ROOT_TYPE, *UNSUPPORTED}


def sanitize_names(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Map each of `names` to a distinct lower-case PDDL name that is neither reserved nor in `taken`."""
    used = {*_RESERVED, *taken}
    sanitized: dict[str, str] = {}
    for name in dict.fromkeys(names):
        text = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        stem = re.sub(r"[^a-z0-9_-]+", "_", text).strip("_-")[:80]
        stem = candidate = stem if stem[:1].isalpha() else f"x{stem}"
        suffix = 1
        while candidate in used:
            suffix += 1
            candidate = f"{stem}_{suffix}"
        used.add(candidate)
        sanitized[name] = candidate
    return sanitized


def format_pddl_domain(domain: Domain, notes: Mapping[str, str] | None = None) -> str:
    """Format `domain` as PDDL. `notes` maps the names of predicates and operators to comments."""

    def format_comment(name: str, indent: str) -> list[str]:
        note = (notes or {}).get(name, "")
        text = " ".join(note.encode("ascii", "replace").decode().split())
        return [f"{indent}; {''.join(filter(str.isprintable, text))}"] if text else []

    conditions = [atom for op in domain.operators for atom in op.preconditions | op.forbidden]
    usage = {
        ":strips": True,
        ":typing": bool(domain.types),
        ":negative-preconditions": any(op.forbidden for op in domain.operators),
        ":equality": any(atom.predicate == EQUALS for atom in conditions),
        ":action-costs": TOTAL_COST in domain.functions,
    }
    requirements = " ".join(name for name, is_used in usage.items() if is_used or name in domain.requirements)
    lines = [f"(define (domain {check_name(domain.name)})", f"  (:requirements {requirements})"]
    for keyword, terms in ((":types", domain.types), (":constants", domain.constants)):
        if terms:
            lines.append(f"  ({keyword} {_format_typed_list(terms, domain)})")
    lines.append("  (:predicates")
    for name, kinds in domain.predicates.items():
        lines += [*format_comment(name, "    "), f"    {_format_declaration(name, kinds, domain)}"]
    lines[-1] += ")"
    if domain.functions:
        functions = (f"{_format_declaration(name, kinds, domain)} - number" for name, kinds in domain.functions.items())
        lines.append(f"  (:functions {' '.join(functions)})")
    for operator in domain.operators:
        lines += [
            "",
            *format_comment(operator.name, "  "),
            f"  (:action {check_name(operator.name)}",
            f"    :parameters ({_format_typed_list(operator.parameters, domain)})",
            f"    :precondition {_format_conjunction(operator.preconditions, operator.forbidden)}",
            f"    :effect {_format_conjunction(operator.adds, operator.deletes, operator.costs)})",
        ]
    return "\n".join(lines) + "\n)\n"


def format_pddl_problem(problem: Problem, domain: Domain) -> str:
    objects = {name: kind for name, kind in problem.objects.items() if name not in domain.constants}
    facts = [*map(_format_atom, sorted(problem.initial))]
    values = {Atom(TOTAL_COST): Decimal()} if TOTAL_COST in domain.functions else {}
    facts += [f"(= {_format_atom(term)} {value:f})" for term, value in sorted({**values, **problem.values}.items())]
    lines = [
        f"(define (problem {check_name(problem.name)})",
        f"  (:domain {check_name(domain.name)})",
        f"  (:objects {_format_typed_list(objects, domain)})",
        "  (:init" + "".join(f"\n    {fact}" for fact in facts) + ")",
        f"  (:goal {_format_conjunction(problem.goal, problem.forbidden)})",
    ]
    if problem.metric:
        lines.append(f"  (:metric minimize ({problem.metric}))")
    return "\n".join(lines) + ")\n"


def _format_declaration(name: str, kinds: Iterable[str], domain: Domain) -> str:
    variables = _format_typed_list({f"?x{index}": kind for index, kind in enumerate(kinds, 1)}, domain)
    return f"({check_name(name)} {variables}".rstrip() + ")"


def _format_typed_list(terms: Mapping[str, str], domain: Domain) -> str:
    items = (f"{check_name(term)} - {check_name(terms[term])}" if domain.types else check_name(term) for term in terms)
    return " ".join(items)


def _format_atom(atom: Atom) -> str:
    predicate = EQUALS if atom.predicate == EQUALS else check_name(atom.predicate)
    return str(Atom(predicate, tuple(map(check_name, atom.arguments))))


def _format_conjunction(positive: State, negative: State, costs: Iterable[Decimal | Atom] = ()) -> str:
    literals = [*map(_format_atom, sorted(positive)), *(f"(not {_format_atom(atom)})" for atom in sorted(negative))]
    amounts = (_format_atom(cost) if isinstance(cost, Atom) else f"{cost:f}" for cost in costs)
    literals += [f"(increase ({TOTAL_COST}) {amount})" for amount in amounts]
    return f"({' '.join(['and', *literals])})"
