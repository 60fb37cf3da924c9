"""A rule's `when`: a CEL expression over a call."""

from collections.abc import Callable
from typing import Any

from vagus.config.policy import compile_when
from vagus.guard.caller import Caller
from vagus.protocol.result import Json
from vagus.sources.offer import Offer


class ConditionFailed(Exception):
    """It gave neither true nor false."""


class Condition:
    def __init__(self, source: str) -> None:
        import cel
        from cel.stdlib import STDLIB_FUNCTIONS

        self._program = compile_when(source)
        self._context = cel.Context
        # Extensions such as lowerAscii(). Each costs time on every call, so only those it uses.
        used = set(self._program.functions()) - {"contains"}
        self._functions: dict[str, Callable[..., Any]] = {
            name: function for name, function in STDLIB_FUNCTIONS.items() if name in used
        }

    def holds(self, caller: Caller, offer: Offer, arguments: Json) -> bool:
        variables = {
            "args": arguments,
            "name": offer.name,
            "server": offer.server,
            "caller": {"name": caller.name, "groups": caller.groups},
        }
        try:
            value = self._program.execute(self._context(variables, self._functions))
        except KeyError as error:
            raise ConditionFailed(f"the call has no {error}") from error
        except Exception as error:  # the library raises whichever built-in error is nearest
            raise ConditionFailed(str(error).partition(". ")[0][:200]) from error
        if not isinstance(value, bool):
            raise ConditionFailed("it gave neither true nor false")
        return value
