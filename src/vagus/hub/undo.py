"""Undoes calls, newest first, each with the compensating call that its tool declares."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from vagus.config.servers import Undo
from vagus.errors import VagusError
from vagus.hub.catalog import Catalog
from vagus.hub.index import CatalogEntry
from vagus.protocol.content import error_text, result_value
from vagus.protocol.result import Json, Result

MAX_SHOWN_CHARACTERS = 100  # of the arguments, in a report

_PLACEHOLDER = re.compile(r"\{(arguments|args|result)((?:\.[^.{}]+)*)\}")


class Effect(Struct, frozen=True):
    """A call that may have changed something, with its result."""

    key: str
    tool: str
    arguments: Json
    result: Result | None  # None: the outcome is unknown
    undone: bool = False

    def __str__(self) -> str:
        arguments = msgspec.json.encode(self.arguments).decode()
        cut = "…" if len(arguments) > MAX_SHOWN_CHARACTERS else ""
        return f"{self.tool} {arguments[:MAX_SHOWN_CHARACTERS]}{cut}"


class UndoReport(Struct):
    """Which effects were undone, which failed to be, and which have no undo."""

    undone: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    impossible: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        sections = {"Undone": self.undone, "Could not be undone": self.failed + self.impossible}
        parts = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
        return "\n".join(parts) or "There was nothing to undo."


async def compensate(
    catalog: Catalog,
    effects: Sequence[Effect],
    reverse: Callable[[str, str, Json], Awaitable[Result]],
) -> UndoReport:
    """Undo the effects in reverse order, and report how each went.

    `reverse` makes one compensating call. It takes the effect's key, a tool and its arguments.
    """
    report = UndoReport()
    for effect in reversed(effects):
        if not effect.undone:
            try:
                tool, arguments = await _compensating_call(catalog, effect)
            except VagusError as cause:
                report.impossible.append(f"{effect}: {cause}")
                continue
            result = await reverse(effect.key, tool, arguments)
            if result.is_error:
                report.failed.append(f"{effect}: {error_text(result)}")
                continue
        report.undone.append(str(effect))
    return report


async def _compensating_call(catalog: Catalog, effect: Effect) -> tuple[str, Json]:
    """Return the tool and arguments that undo an effect, or raise VagusError with the reason."""
    if effect.result is None:
        raise VagusError("its outcome is unknown")
    entry = await catalog.tool(effect.tool)
    primitive = entry.primitive
    configured = entry.source.config.undo.get(primitive.name) or entry.source.config.undo.get(
        primitive.id
    )
    undo = configured or _declared_undo(entry)
    if undo is None:
        raise VagusError("no undo is declared for it")
    values = {"arguments": effect.arguments, "result": result_value(effect.result)}
    # Only the user's config may point to another server's tool.
    on_other_server = (
        configured and undo.tool.partition("__")[0] in catalog.sources and "__" in undo.tool
    )
    tool = undo.tool if on_other_server else f"{primitive.server}__{undo.tool}"
    return tool, _fill_template(undo.arguments, values | {"args": effect.arguments})


def _declared_undo(entry: CatalogEntry) -> Undo | None:
    """Return the undo that a tool declares in its `_meta`, if its server is trusted."""
    match entry.primitive.definition:
        case {"_meta": {"vagus/undo": {"tool": str(tool), "arguments": dict(arguments)}}}:
            return Undo(tool=tool, arguments=arguments) if entry.primitive.trusted else None
    return None


def _fill_template(template: Any, values: Json) -> Any:
    """Fill in a template's placeholders. A string that is only one keeps the value's type."""
    if isinstance(template, dict):
        return {name: _fill_template(each, values) for name, each in template.items()}
    if isinstance(template, list):
        return [_fill_template(each, values) for each in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return _look_up(whole, values)
    return _PLACEHOLDER.sub(lambda found: str(_look_up(found, values)), template)


def _look_up(placeholder: re.Match[str], values: Json) -> Any:
    value = values[placeholder[1]]
    try:
        for key in placeholder[2].split(".")[1:]:
            value = value[int(key) if isinstance(value, list) else key]
    except (LookupError, TypeError, ValueError):
        raise VagusError(f"its undo needs {placeholder[0]}, which the call does not have") from None
    return value
