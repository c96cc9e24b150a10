"""Turn images into scenes and programs that people can read, check and run.

Names are imported on first use, so that `import scenelogic` is fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scenelogic.answering import Answer
    from scenelogic.api import Options, PerceivedScene, ask, check, concepts, dynamics, pddl, see, teach
    from scenelogic.api.comparing import compare
    from scenelogic.api.finding import find, open_index
    from scenelogic.api.inverting import draw, invert
    from scenelogic.api.repairing import generate, repair
    from scenelogic.checking import Check, Requirement
    from scenelogic.comparison.result import Comparison
    from scenelogic.editing.result import Repair
    from scenelogic.errors import InputError, ModelError, ProgramError, SceneLogicError
    from scenelogic.formats.scenes import read_scene, write_scene
    from scenelogic.inversion.result import Inversion
    from scenelogic.language import SceneTable
    from scenelogic.retrieval.result import SearchResult
    from scenelogic.scene import Scene, SceneObject, Vocabulary

__all__ = [
    "Answer",
    "Check",
    "Comparison",
    "InputError",
    "Inversion",
    "ModelError",
    "Options",
    "PerceivedScene",
    "ProgramError",
    "Repair",
    "Requirement",
    "Scene",
    "SceneLogicError",
    "SceneObject",
    "SceneTable",
    "SearchResult",
    "Vocabulary",
    "ask",
    "check",
    "compare",
    "concepts",
    "draw",
    "dynamics",
    "find",
    "generate",
    "invert",
    "open_index",
    "pddl",
    "read_scene",
    "repair",
    "see",
    "teach",
    "write_scene",
]

_EXPORTS = {
    "errors": ("InputError", "ModelError", "ProgramError", "SceneLogicError"),
    "scene": ("Scene", "SceneObject", "Vocabulary"),
    "language": ("SceneTable",),
    "formats.scenes": ("read_scene", "write_scene"),
    "answering": ("Answer",),
    "checking": ("Check", "Requirement"),
    "comparison.result": ("Comparison",),
    "api.comparing": ("compare",),
    "editing.result": ("Repair",),
    "inversion.result": ("Inversion",),
    "api": ("Options", "PerceivedScene", "ask", "check", "see", "teach"),
    "retrieval.result": ("SearchResult",),
    "api.finding": ("find", "open_index"),
    "api.repairing": ("generate", "repair"),
    "api.inverting": ("draw", "invert"),
}
# Commands with subcommands, such as `concepts learn`, are modules of functions.
_SUBMODULES = ("concepts", "dynamics", "pddl")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"scenelogic.api.{name}")
    for module, names in _EXPORTS.items():
        if name in names:
            globals()[name] = getattr(import_module(f"scenelogic.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'scenelogic' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
