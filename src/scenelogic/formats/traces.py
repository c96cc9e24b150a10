"""AMLGym's traces: `(:trajectory (:state (clear a) ...) (:action (pick_up a)) (:state ...) ...)`."""

from collections.abc import Iterable
from pathlib import Path

from scenelogic.errors import InputError, prefix_errors, quote_text, suggest_name, translate_os_errors
from scenelogic.formats.files import is_system_file, read_text
from scenelogic.formats.pddl import parse_pddl_atom, parse_typed_terms
from scenelogic.formats.pddl_syntax import Expression, get_head, get_names, parse_expressions, quote_expr
from scenelogic.formats.symbols import Action, Atom, Domain, State, Trace, list_ancestors

MAX_BYTES = 256 * 2**20
_OTHER_SUFFIXES = (".pddl", ".json", ".html", ".md")


def read_traces(paths: Iterable[Path], signature: Domain) -> list[Trace]:
    """Read the trace files and directories at `paths`, whose predicates and actions `signature` declares.

    In a directory, hidden files and the files of a model or its report are skipped.
    """
    files = []
    for path in paths:
        with translate_os_errors("read", path):
            children = sorted(filter(_may_be_trace, path.iterdir())) if path.is_dir() else [path]
        if not children:
            raise InputError(f"there are no traces in {path}")
        files += children
    return [trace for file in files for trace in parse_traces(read_text(file, MAX_BYTES), signature, str(file))]


def parse_traces(text: str, signature: Domain, source: str = "the trace") -> list[Trace]:
    with prefix_errors(source):
        expressions = parse_expressions(text)
        if not expressions or any(get_head(item) not in (":trajectory", ":observation") for item in expressions):
            raise InputError("expected a trace, which begins (:trajectory (:state ...) (:action ...) ...)")
    names = [source] if len(expressions) == 1 else [f"{source}, trace {index + 1}" for index in range(len(expressions))]
    return [_parse_trace(name, item[1:], signature) for name, item in zip(names, expressions, strict=True)]


def _may_be_trace(path: Path) -> bool:
    return path.is_file() and not is_system_file(path.name) and path.suffix.lower() not in _OTHER_SUFFIXES


def _parse_trace(name: str, entries: Expression, signature: Domain) -> Trace:
    objects = dict(signature.constants)
    atoms: dict[Expression, Atom] = {}
    states: list[State] = []
    actions: list[Action] = []
    for entry in entries:
        expects_state = len(states) == len(actions)
        with prefix_errors(f"{name}, step {len(states)}"):
            if get_head(entry) == ":objects":
                objects |= parse_typed_terms(entry[1:], signature.types)
            elif expects_state and get_head(entry) in (":state", ":init"):
                facts = [fact for fact in entry[1:] if fact in atoms or get_head(fact) not in ("not", "=")]
                atoms |= {fact: parse_pddl_atom(fact, signature.predicates) for fact in facts if fact not in atoms}
                states.append(frozenset(map(atoms.__getitem__, facts)))
            elif not expects_state and get_head(entry) == ":action" and len(entry) == 2:
                actions.append(_parse_action(entry[1], signature, objects))
            else:
                expected = "(:state ...)" if expects_state else "(:action (...))"
                raise InputError(f"expected {expected}, not {quote_expr(entry)}")
    if len(states) == len(actions):
        raise InputError(f"{name}, step {len(states)}: the state is missing")
    # An atom may be a mislabel, so an ill-typed one is not an error.
    mentions = (zip(atom.arguments, signature.predicates[atom.predicate], strict=True) for atom in atoms.values())
    for term, kind in dict.fromkeys(mention for item in mentions for mention in item):
        _narrow_type(objects, term, kind, signature)
    return Trace(name, objects, tuple(states), tuple(actions))


def _parse_action(action: Expression, signature: Domain, objects: dict[str, str]) -> Action:
    name, known = get_head(action), [operator.name for operator in signature.operators]
    if name not in known:
        raise InputError(f"unknown action {quote_expr(action)}{suggest_name(name, known)}")
    arguments, kinds = get_names(action)[1:], signature.operator(name).parameters.values()
    if len(arguments) != len(kinds):
        raise InputError(f"{name} takes {len(kinds)} arguments, unlike {quote_expr(action)}")
    for term, kind in zip(arguments, kinds, strict=True):
        if not _narrow_type(objects, term, kind, signature):
            raise InputError(f"in {quote_expr(action)}, {quote_text(term)} has the type {objects[term]}, not {kind}")
    return Action(name, arguments)


def _narrow_type(objects: dict[str, str], term: str, kind: str, signature: Domain) -> bool:
    """Narrow the type of `term` to `kind`, as traces seldom declare objects. Return False on a type conflict."""
    if objects.setdefault(term, kind) in list_ancestors(kind, signature.types):
        objects[term] = kind
    return kind in list_ancestors(objects[term], signature.types)
