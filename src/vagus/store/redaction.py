"""Keeps named arguments out of the audit log."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from typing import Any

from vagus.config.records import Redaction

REDACTED = "[redacted]"

_Matcher = Callable[[str], object]


class Redactor:
    """Replaces the values of the arguments that `audit.redact` names, at any depth."""

    def __init__(self, redactions: Sequence[Redaction]) -> None:
        self._redactions = redactions
        self._matcher_for = lru_cache(4096)(self._compile)

    def redact(self, tool: str, server: str, arguments: dict[str, Any]) -> Any:
        """Return the arguments as they may be stored. `server` is empty if no tool was found."""
        matches = self._matcher_for(tool, server)
        return _redact(arguments, matches) if matches else arguments

    def _compile(self, tool: str, server: str) -> _Matcher | None:
        # A call under a misspelt name carries the same data, so every redaction applies to it.
        patterns = [
            translate(name)
            for each in self._redactions
            if not server
            or fnmatchcase(tool, each.tool)
            or fnmatchcase(f"{server}__{tool}", each.tool)
            for name in each.arguments
        ]
        return re.compile("|".join(patterns), re.IGNORECASE).match if patterns else None


def _redact(value: Any, matches: _Matcher) -> Any:
    if isinstance(value, dict):
        return {
            key: REDACTED if matches(str(key)) else _redact(item, matches)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_redact(item, matches) for item in value]
    return value
