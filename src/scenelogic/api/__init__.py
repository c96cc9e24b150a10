"""The public functions. They choose the defaults and connect the models to the tasks.

Names are imported on first use, so that a module of this package loads only the systems that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scenelogic.api.asking import ask
    from scenelogic.api.checking import check
    from scenelogic.api.options import Options
    from scenelogic.api.perceived_scene import PerceivedScene
    from scenelogic.api.seeing import see
    from scenelogic.api.teaching import teach

__all__ = ["Options", "PerceivedScene", "ask", "check", "see", "teach"]

_MODULES = {
    "Options": "options",
    "PerceivedScene": "perceived_scene",
    "ask": "asking",
    "check": "checking",
    "see": "seeing",
    "teach": "teaching",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
