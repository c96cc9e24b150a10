"""The syntax that PDDL files and traces share: S-expressions, names and keywords."""

import re

from scenelogic.errors import InputError, quote_text

type Expression = str | tuple[Expression, ...]

# The constructs beyond typed STRIPS, by keyword.
UNSUPPORTED = {
    **dict.fromkeys(["or", "imply"], "disjunctions"),
    **dict.fromkeys(["forall", "exists"], "quantifiers"),
    **dict.fromkeys(["increase", "decrease", "assign", "scale-up", "scale-down", "<", ">", "<=", ">="], "numbers"),
    "when": "conditional effects",
    ":derived": "derived predicates",
    ":durative-action": "durative actions",
    ":constraints": "constraints",
}

MAX_DEPTH = 50
_NAME = re.compile(r"\??\w[\w.-]*")
_COMMENT = re.compile(r";[^\n\r]*")
# A list with no sublist is one token, and is interned: traces repeat the same atoms millions of times.
_TOKEN = re.compile(r"\([^()]*+\)|[()]|[^\s()]+")


def parse_expressions(text: str) -> tuple[Expression, ...]:
    """Parse the S-expressions in `text`, in lower case and without comments."""
    stack: list[list[Expression]] = [[]]
    interned: dict[str, Expression] = {}
    for match in _TOKEN.finditer(_COMMENT.sub("", text).lower()):
        token = match[0]
        if token in interned:
            stack[-1].append(interned[token])
        elif token == "(":
            if len(stack) > MAX_DEPTH:
                raise InputError(f"brackets are nested more than {MAX_DEPTH} deep")
            stack.append([])
        elif token == ")":
            finished = tuple(stack.pop())
            if not stack:
                raise InputError(f"a closing bracket after {quote_expr(finished[-1:])} has no opening one")
            stack[-1].append(finished)
        elif token[0] == "(":
            stack[-1].append(interned.setdefault(token, tuple(token[1:-1].replace("?", " ?").split())))
        else:
            stack[-1].append(token)
    if len(stack) > 1:
        raise InputError(f"the bracket that opens {quote_expr(tuple(stack[-1]))} is never closed")
    return tuple(stack[0])


def get_head(expression: Expression) -> str:
    """Return the first item of a list if it is a name, and otherwise ""."""
    return expression[0] if isinstance(expression, tuple) and expression and isinstance(expression[0], str) else ""


def get_names(expression: Expression) -> tuple[str, ...]:
    """Return the items of a list, or raise InputError if they are not all names."""
    names = tuple(item for item in expression if isinstance(item, str))
    if isinstance(expression, str) or len(names) < len(expression):
        raise InputError(f"expected a list of names, not {quote_expr(expression)}")
    return names


def check_name(expression: Expression) -> str:
    """Return `expression` if it is a lower-case PDDL name or variable, and otherwise raise InputError."""
    if not isinstance(expression, str) or not _NAME.fullmatch(expression) or expression != expression.lower():
        raise InputError(f"{quote_expr(expression)} is not a PDDL name")
    return expression


def quote_expr(expression: Expression) -> str:
    """Quote the start of `expression` for an error message."""
    return quote_text(_format_expr(expression))


def _format_expr(expression: Expression) -> str:
    return expression if isinstance(expression, str) else f"({' '.join(map(_format_expr, expression[:12]))})"
