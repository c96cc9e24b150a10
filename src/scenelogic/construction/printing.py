"""Formats a building program as Python, for display only. The text is never run."""

from collections.abc import Iterator, Mapping, Sequence

from scenelogic.construction.expressions import list_items
from scenelogic.construction.language import SIZES, list_statements
from scenelogic.language import Node

# Each operator's sign and precedence.
_SIGNS = {"Or": ("or", 1), "And": ("and", 2), "Eq": ("==", 3), "Ne": ("!=", 3), "Le": ("<=", 3), "Gt": (">", 3)}
_SIGNS |= {"add": ("+", 5), "sub": ("-", 5), "mul": ("*", 6), "div": ("//", 6), "mod": ("%", 6), "Pow": ("**", 8)}
_DIRECTIONS = (("right", "left"), ("behind", "front"), ("up", "down"))
_NAMED_SIZES = ("width", "height", "length", "depth")


def format_function(name: str, labels: Sequence[str], program: Node) -> str:
    """Format `program` as a function. Sizes labelled width, height, length or depth keep those names."""
    named = len(labels) > 1 and len(set(labels)) == len(labels) and set(labels) <= set(_NAMED_SIZES)
    names = dict(zip(SIZES, labels if named else SIZES[: len(labels)], strict=False))
    body = _format_block(program, names | {"Recurse": name})
    return "\n".join([f"def {name}({', '.join(names.values())}):", *body])


def format_selection(rule: Node, values: Sequence[str]) -> str:
    """Format `rule`, whose results are indices into `values`."""
    if rule.name == "Select":
        first, rest = (format_selection(arg, values) for arg in rule.args[1:])
        return f"{first} if {_format_expression(rule.args[0], {}, 1)} else {rest}"
    if rule.name == "Cycle":
        return _format_cycle(rule.args[0], [format_selection(item, values) for item in list_items(rule.args[1])], {})
    return repr(values[int(rule.name)])


def format_statements(program: Node) -> str:
    return "\n".join(_format_lines(program, {}))


def _format_block(program: Node, names: Mapping[str, str]) -> Iterator[str]:
    return ("    " + line for line in _format_lines(program, names))


def _format_lines(program: Node, names: Mapping[str, str]) -> Iterator[str]:
    for step in list_statements(program):
        args = step.args
        if step.name == "repeat":
            yield f"for {args[0].name} in range({_format_expression(args[1], names)}):"
        elif step.name == "If":
            yield f"if {_format_expression(args[0], names)}:"
        elif step.name == "Turn":
            yield f"with quarter_turns({_format_expression(args[0], names)}):"
        elif step.name == "saved":
            yield "with saved_focus():"
        elif step.name == "along":
            yield f"with along({_format_directions(args[:2], names)}):"
        elif step.name in ("shift", "focus"):
            yield f"{step.name}({_format_directions(args, names)})"
        elif step.name == "place":
            yield "place()" if args[0].name == "0" else f"place(kind={args[0].name})"
        else:
            yield _format_call(names.get(step.name, step.name), args, names)
        if step.name in ("repeat", "saved", "along", "If", "Turn"):
            yield from _format_block(args[-1], names)


def _format_directions(amounts: Sequence[Node], names: Mapping[str, str]) -> str:
    parts = []
    for (forward, backward), amount in zip(_DIRECTIONS, amounts, strict=False):
        if amount.name.startswith("-"):
            parts.append(f"{backward}={amount.name[1:]}")
        elif amount.name == "sub" and amount.args[0].name == "0":
            parts.append(f"{backward}={_format_expression(amount.args[1], names)}")
        elif amount.name != "0":
            parts.append(f"{forward}={_format_expression(amount, names)}")
    return ", ".join(parts)


def _format_call(name: str, args: Sequence[Node], names: Mapping[str, str]) -> str:
    return f"{name}({', '.join(_format_expression(arg, names) for arg in args)})"


def _format_cycle(index: Node, items: Sequence[str], names: Mapping[str, str]) -> str:
    return f"[{', '.join(items)}][{_format_expression(index, names, _SIGNS['mod'][1])} % {len(items)}]"


def _format_expression(node: Node, names: Mapping[str, str], min_precedence: int = 0) -> str:
    if not node.args:
        return names.get(node.name, node.name)
    if node.name == "Cycle":
        items = [_format_expression(item, names) for item in list_items(node.args[1])]
        return _format_cycle(node.args[0], items, names)
    if node.name == "Select":
        condition, first = (_format_expression(arg, names, 1) for arg in node.args[:2])
        text, precedence = f"{first} if {condition} else {_format_expression(node.args[2], names)}", 0
    elif node.name in _SIGNS:
        sign, precedence = _SIGNS[node.name]
        is_associative = node.name in ("And", "Or")
        left = _format_expression(node.args[0], names, precedence)
        text = f"{left} {sign} {_format_expression(node.args[1], names, precedence + (not is_associative))}"
    else:
        return _format_call(node.name.lower(), node.args, names)
    return f"({text})" if precedence < min_precedence else text
