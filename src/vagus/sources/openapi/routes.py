"""Filling in a path, so that no argument can lead to another operation than the one allowed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from vagus.sources.openapi.operations import PLACEHOLDER, Operation
from vagus.wire.failures import NotSent


class Routes:
    def __init__(self, operations: Iterable[Operation], *, slashes: bool) -> None:
        self._slashes = slashes
        self._paths: dict[tuple[str, int], list[str]] = defaultdict(list)
        for operation in operations:
            self._paths[operation.method, operation.path.count("/")].append(operation.path)

    def fill(self, operation: Operation, values: Mapping[str, str]) -> str:
        """`values` are percent-encoded already."""
        for name in PLACEHOLDER.findall(operation.path):
            self._check(name, unquote(values.get(name, "")))
        parts = PLACEHOLDER.split(operation.path)
        path = "".join(
            values[part] if index % 2 else quote(part, safe="/:@!$&'()*+,;=%?")
            for index, part in enumerate(parts)
        )
        for other in self._paths[operation.method, operation.path.count("/")]:
            if _is_narrower(other, operation.path) and _fits(other, unquote(path)):
                raise NotSent(
                    f"These arguments make the path of another operation, {operation.method} "
                    f"{other}. Call its own tool."
                )
        return path

    def _check(self, name: str, value: str) -> None:
        # Many servers decode a path before they route it, and some proxies decode it twice.
        segments = re.split(r"[/\\]", unquote(value))
        if any(segment.partition(";")[0] in (".", "..") or not segment for segment in segments):
            raise NotSent(f'The path argument "{name}" cannot be empty, "." or "..".')
        if len(segments) > 1 and not self._slashes:
            raise NotSent(
                f'The path argument "{name}" cannot hold a slash, which could change the route. '
                'If this service needs one, set "pathSlashes": true in its entry.'
            )


def _is_narrower(template: str, than: str) -> bool:
    return len(PLACEHOLDER.sub("", template)) > len(PLACEHOLDER.sub("", than))


def _fits(template: str, path: str) -> bool:
    """Whether the literal parts occur in order, with something between them."""
    first, *rest = PLACEHOLDER.split(template.lower())[::2]
    path = path.lower()
    if not rest:
        return path == first
    position = len(first)
    for part in rest[:-1]:
        if (found := path.find(part, position + 1)) < 0:
            return False
        position = found + len(part)
    return (
        path.startswith(first) and path.endswith(rest[-1]) and position + len(rest[-1]) < len(path)
    )
