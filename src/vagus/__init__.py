"""Connect any language model to any tool over MCP, with the user in control of every action.

The public API is the names in `__all__`. Start with `run` and `Host`, in `host.py`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from vagus.version import VERSION as __version__

if TYPE_CHECKING:
    from vagus.errors import ConfigError, VagusError
    from vagus.events import Answer, ApprovalRequired, Event, Grant, Usage
    from vagus.host import Host, run
    from vagus.runs.conversation import Conversation, RunFailed, RunResult
    from vagus.server.app import Gateway
    from vagus.sources.functions import Tool

__all__ = [
    "Answer",
    "ApprovalRequired",
    "ConfigError",
    "Conversation",
    "Event",
    "Gateway",
    "Grant",
    "Host",
    "RunFailed",
    "RunResult",
    "Tool",
    "Usage",
    "VagusError",
    "__version__",
    "run",
]

_MODULES = ("errors", "events", "sources.functions", "runs.conversation", "host", "server.app")


def __getattr__(name: str) -> object:
    """Import a public name on first use.

    Every command and bundled server imports this package, so importing it must be quick.
    """
    for module_name in _MODULES if name in __all__ else ():
        if hasattr(module := import_module(f"vagus.{module_name}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'vagus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
