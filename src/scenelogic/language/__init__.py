"""Typed trees, and the query language built on them.

`tree`, `definition`, `notation` and `sampler` are generic over languages. `queries` defines the query language,
`executor` runs a query on one scene, and `table` on many.
"""

from scenelogic.language.definition import Language, Operator
from scenelogic.language.executor import Execution, ExecutionFailure, ExecutionStep, execute
from scenelogic.language.notation import CALLS, S_EXPRESSIONS, Notation
from scenelogic.language.queries import get_query_language
from scenelogic.language.sampler import sample_program
from scenelogic.language.table import SceneTable, TableAnswers
from scenelogic.language.tree import Node

__all__ = [
    "CALLS",
    "S_EXPRESSIONS",
    "Execution",
    "ExecutionFailure",
    "ExecutionStep",
    "Language",
    "Node",
    "Notation",
    "Operator",
    "SceneTable",
    "TableAnswers",
    "execute",
    "get_query_language",
    "sample_program",
]
