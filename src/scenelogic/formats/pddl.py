"""The PDDL reader: STRIPS with types, constants, equality, negative conditions and action costs.

Names are read in lower case.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from scenelogic.errors import InputError, check_known, prefix_errors, quote_text, suggest_name
from scenelogic.formats import pddl_syntax, symbols
from scenelogic.formats.files import read_text
from scenelogic.formats.pddl_syntax import Expression, check_name, get_head, get_names, quote_expr
from scenelogic.formats.symbols import EQUALS, ROOT_TYPE, TOTAL_COST, Atom, Domain, Operator, Problem, State

MAX_BYTES, MAX_TYPES = 32 * 2**20, 1000

_Predicates = Mapping[str, tuple[str, ...]]

_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,20})?")
_COST_EFFECT = ("increase", (TOTAL_COST,))
# In a sequential plan, total-time is the number of actions.
_METRICS = (TOTAL_COST, "total-time")


def read_domain(path: Path) -> Domain:
    """Parse the PDDL domain at `path`. Raise InputError if it is invalid or uses an unsupported construct."""
    return parse_domain(read_text(path, MAX_BYTES), str(path))


def read_problem(path: Path, domain: Domain) -> Problem:
    """Parse the PDDL problem at `path`. Raise InputError if it is invalid or does not match `domain`."""
    return parse_problem(read_text(path, MAX_BYTES), domain, str(path))


def parse_domain(text: str, source: str = "the domain") -> Domain:
    with prefix_errors(source):
        keywords = {":requirements", ":types", ":constants", ":predicates", ":functions", ":action"}
        name, sections = _parse_definition(text, "domain", keywords)
        types = _parse_types(_get_items(sections, ":types"))
        predicates: dict[str, tuple[str, ...]] = {}
        for declaration in _get_items(sections, ":predicates"):
            if not get_head(declaration):
                raise InputError(f"expected a predicate in brackets, such as (on ?a ?b), not {quote_expr(declaration)}")
            predicate = check_name(get_head(declaration))
            if predicate in predicates:
                raise InputError(f"the predicate {quote_text(predicate)} is declared twice")
            predicates[predicate] = _parse_argument_types(declaration[1:], types)
        constants = parse_typed_terms(_get_items(sections, ":constants"), types)
        requirements = frozenset(get_names(_get_items(sections, ":requirements")))
        declarations = filter(get_head, _get_items(sections, ":functions"))
        functions = {check_name(get_head(item)): _parse_argument_types(item[1:], types) for item in declarations}
        domain = Domain(name, types, predicates, (), constants, requirements, functions)
        operators: dict[str, Operator] = {}
        all_predicates = _get_predicates(domain)
        for section in sections:
            if get_head(section) == ":action":
                operator = _parse_operator(section, domain, all_predicates)
                if operators.setdefault(operator.name, operator) is not operator:
                    raise InputError(f"the action {quote_text(operator.name)} is declared twice")
        if any(operator.costs for operator in operators.values()):
            functions = {TOTAL_COST: (), **functions}
        return replace(domain, operators=tuple(operators.values()), functions=functions)


def parse_problem(text: str, domain: Domain, source: str = "the problem") -> Problem:
    with prefix_errors(source):
        keywords = {":domain", ":requirements", ":objects", ":init", ":goal", ":metric"}
        name, sections = _parse_definition(text, "problem", keywords)
        if ":goal" not in map(get_head, sections):
            raise InputError("there is no (:goal ...)")
        objects = parse_typed_terms(_get_items(sections, ":objects"), domain.types)
        predicates, terms = _get_predicates(domain), {**domain.constants, **objects}
        facts = _get_items(sections, ":init")
        initial, _ = _parse_literals(("and", *(fact for fact in facts if get_head(fact) != EQUALS)), predicates, terms)
        goal, forbidden = _parse_literals(("and", *_get_items(sections, ":goal")), predicates, terms)
        values = _parse_values([fact for fact in facts if get_head(fact) == EQUALS], domain, terms)
        metric = _parse_metric(_get_items(sections, ":metric"))
        problem = Problem(objects, initial, goal, forbidden, name, values, metric)
        check_atom_types(problem, domain)
        return problem


def _parse_number(expression: Expression) -> Decimal:
    if not isinstance(expression, str) or not _NUMBER.fullmatch(expression):
        raise InputError(f"a cost is a non-negative number of at most 12 digits, not {quote_expr(expression)}")
    return Decimal(expression)


def _parse_function_term(expression: Expression, domain: Domain, terms: Mapping[str, str]) -> Atom:
    if get_head(expression) not in domain.functions:
        hint = suggest_name(get_head(expression), domain.functions)
        raise InputError(f"{quote_expr(expression)} is not a function declared in (:functions ...){hint}")
    return _parse_known_atom(expression, domain.functions, terms)


def _parse_values(assignments: Iterable[Expression], domain: Domain, terms: Mapping[str, str]) -> dict[Atom, Decimal]:
    """Parse the `(= TERM NUMBER)` entries of `:init`. Functions that no action cost refers to are skipped."""
    used = {term.predicate for operator in domain.operators for term in operator.costs if isinstance(term, Atom)}
    used |= {TOTAL_COST} & domain.functions.keys()
    values: dict[Atom, Decimal] = {}
    for assignment in assignments:
        if len(assignment) != 3:
            raise InputError(f"expected a value such as (= (toll a b) 5), not {quote_expr(assignment)}")
        if get_head(assignment[1]) in used:
            term, value = _parse_function_term(assignment[1], domain, terms), _parse_number(assignment[2])
            if values.setdefault(term, value) != value:
                raise InputError(f"{quote_text(str(term))} is given two values")
    return values


def _parse_metric(items: Expression) -> str | None:
    for metric in _METRICS:
        if items in (("minimize", (metric,)), ("minimize", metric)):
            return metric
    if items:
        raise InputError(f"the metric {quote_expr(items)} is not supported: use (:metric minimize (total-cost))")
    return None


def _parse_cost(effect: Expression, domain: Domain, terms: Mapping[str, str]) -> Decimal | Atom:
    if len(effect) != 3 or get_head(effect[2]) == TOTAL_COST:
        raise InputError(f"expected a cost such as (increase (total-cost) 5), not {quote_expr(effect)}")
    return _parse_function_term(effect[2], domain, terms) if get_head(effect[2]) else _parse_number(effect[2])


def check_atom_names(problem: Problem, domain: Domain) -> None:
    """Raise InputError if an atom of `problem` has an unknown predicate or object, or the wrong arity."""
    predicates, terms = _get_predicates(domain), {**domain.constants, **problem.objects}
    for atom in sorted(problem.initial | problem.goal | problem.forbidden):
        _parse_known_atom((atom.predicate, *atom.arguments), predicates, terms)


def check_atom_types(problem: Problem, domain: Domain) -> None:
    terms = {**domain.constants, **problem.objects}
    for atom in sorted(problem.initial | problem.goal | problem.forbidden):
        for term, kind in zip(atom.arguments, domain.predicates.get(atom.predicate, ()), strict=False):
            if term in terms and kind not in symbols.list_ancestors(terms[term], domain.types):
                raise InputError(f"in {quote_text(str(atom))}, {term} has the type {terms[term]}, not {kind}")


def parse_pddl_atom(expression: Expression, predicates: _Predicates) -> Atom:
    name = get_head(expression)
    if name not in predicates:
        _reject_unsupported(name)
        if not name:
            raise InputError(f"expected an atom such as (on a b), not {quote_expr(expression)}")
        check_known("predicate", name, predicates)
    arguments = get_names(expression)[1:]
    if len(arguments) != len(predicates[name]):
        raise InputError(f"{name} takes {len(predicates[name])} arguments, unlike {quote_expr(expression)}")
    return Atom(name, arguments)


def parse_typed_terms(items: Expression, types: Mapping[str, str]) -> dict[str, str]:
    """Parse a typed list such as `a b - block t - table` into types by name."""
    terms: dict[str, str] = {}
    for term, kind in _parse_typed_list(items, types):
        if terms.setdefault(term, kind) != kind:
            raise InputError(f"{quote_text(term)} is declared with two types")
    return terms


def _parse_definition(text: str, kind: str, keywords: set[str]) -> tuple[str, tuple[Expression, ...]]:
    expressions = pddl_syntax.parse_expressions(text)
    definitions = [item for item in expressions if get_head(item) == "define"]
    title = definitions[0][1] if len(definitions) == 1 and len(definitions[0]) > 1 else ()
    if get_head(title) != kind or len(title) != 2:
        raise InputError(f"expected a PDDL {kind}, which begins (define ({kind} NAME) ...)")
    for misplaced in (item for item in expressions if get_head(item) in keywords):
        raise InputError(f"{quote_expr(misplaced)} lies outside (define ...): move it before the last closing bracket")
    sections = tuple(definitions[0][2:])
    for section in sections:
        if get_head(section) not in keywords:
            _reject_unsupported(get_head(section))
            raise InputError(f"unknown section {quote_expr(section)}{suggest_name(get_head(section), keywords)}")
    return check_name(title[1]), sections


def _get_items(sections: Iterable[Expression], keyword: str) -> tuple[Expression, ...]:
    return tuple(item for section in sections if get_head(section) == keyword for item in section[1:])


def _reject_unsupported(keyword: str) -> None:
    if keyword in pddl_syntax.UNSUPPORTED:
        raise InputError(
            f"{pddl_syntax.UNSUPPORTED[keyword]} ({keyword} ...) are not supported: only STRIPS with types is"
        )


def _parse_typed_list(items: Expression, types: Mapping[str, str] | None) -> Iterator[tuple[str, str]]:
    if any(get_head(item) == "either" for item in items):
        raise InputError("(either ...) is supported only in predicates: declare a parent type")
    pending: list[str] = []
    remaining = iter(get_names(items))
    for word in remaining:
        if not word.startswith("-"):
            pending.append(check_name(word))
            continue
        kind = check_name(word[1:] or next(remaining, "-"))
        if types is not None and kind != ROOT_TYPE:
            check_known("type", kind, types)
        yield from ((term, kind) for term in pending)
        pending = []
    yield from ((term, ROOT_TYPE) for term in pending)


def _parse_argument_types(items: Expression, types: Mapping[str, str]) -> tuple[str, ...]:
    """Return the types of a declaration's parameters. An `(either ...)` is widened to its common supertype."""
    widened = tuple(
        symbols.find_common_type(get_names(item)[1:] or [ROOT_TYPE], types) if get_head(item) == "either" else item
        for item in items
    )
    return tuple(kind for _, kind in _parse_typed_list(widened, types))


def _parse_types(items: Expression) -> dict[str, str]:
    types: dict[str, str] = {}
    for kind, parent in _parse_typed_list(items, None):
        if types.get(kind, ROOT_TYPE) == ROOT_TYPE:
            types[kind] = parent
        elif parent not in (ROOT_TYPE, types[kind]):
            raise InputError(f"the type {quote_text(kind)} has two parents")
        types.setdefault(parent, ROOT_TYPE)
    types.pop(ROOT_TYPE, None)
    if len(types) > MAX_TYPES:
        raise InputError(f"there are more than {MAX_TYPES:,} types")
    for kind in types:
        ancestor = kind
        for _ in types:
            ancestor = types.get(ancestor, ROOT_TYPE)
        if ancestor != ROOT_TYPE:
            raise InputError(f"the ancestors of the type {quote_text(kind)} form a cycle")
    return types


def _parse_operator(section: Expression, domain: Domain, predicates: _Predicates) -> Operator:
    name = check_name(section[1] if len(section) > 1 else section)
    with prefix_errors(f"action {name}"):
        parts = dict(zip(section[2::2], section[3::2], strict=False))
        if 2 * len(parts) != len(section) - 2 or not parts.keys() <= {":parameters", ":precondition", ":effect"}:
            raise InputError("expected :parameters, :precondition and :effect, each followed by one list")
        declared = list(_parse_typed_list(parts.get(":parameters", ()), domain.types))
        parameters = dict(declared)
        if len(parameters) < len(declared) or not all(variable.startswith("?") for variable in parameters):
            raise InputError("parameters must differ, and begin with ?")
        terms = {**domain.constants, **parameters}
        preconditions, forbidden = _parse_literals(parts.get(":precondition", ()), predicates, terms)
        effects = list(_flatten_conjunction(parts.get(":effect", ())))
        costs = tuple(_parse_cost(effect, domain, terms) for effect in effects if effect[:2] == _COST_EFFECT)
        changes = [effect for effect in effects if effect[:2] != _COST_EFFECT]
        adds, deletes = _parse_literals(("and", *changes), predicates, terms)
        if any(atom.predicate == EQUALS for atom in adds | deletes):
            raise InputError("an effect cannot be an equality")
        return Operator(name, parameters, preconditions, adds, deletes, forbidden, costs=costs)


def _flatten_conjunction(formula: Expression) -> Iterator[Expression]:
    if get_head(formula) == "and":
        for part in formula[1:]:
            yield from _flatten_conjunction(part)
    elif formula:
        yield formula


def _parse_literals(formula: Expression, predicates: _Predicates, terms: Mapping[str, str]) -> tuple[State, State]:
    """Return the positive and the negative atoms of the conjunction `formula`."""
    positive: set[Atom] = set()
    negative: set[Atom] = set()
    for part in _flatten_conjunction(formula):
        negated = get_head(part) == "not" and len(part) == 2
        if negated and get_head(part[1]) in ("and", "not"):
            raise InputError(f"only an atom can be negated, unlike {quote_expr(part)}")
        (negative if negated else positive).add(_parse_known_atom(part[1] if negated else part, predicates, terms))
    return frozenset(positive), frozenset(negative)


def _get_predicates(domain: Domain) -> dict[str, tuple[str, ...]]:
    """Return the predicates of `domain`, and equality."""
    return {**domain.predicates, EQUALS: (ROOT_TYPE, ROOT_TYPE)}


def _parse_known_atom(expression: Expression, predicates: _Predicates, terms: Mapping[str, str]) -> Atom:
    atom = parse_pddl_atom(expression, predicates)
    for term in atom.arguments:
        if term not in terms:
            hint = suggest_name(term, terms)
            raise InputError(f"unknown object {quote_text(term)} in {quote_expr(expression)}{hint}")
    return atom
