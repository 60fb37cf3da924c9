"""Compensation: the call that a tool declares as its undoing, made for each effect in reverse."""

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

SHOWN_ARGUMENTS = 100  # characters

_PLACEHOLDER = re.compile(r"\{(arguments|args|result)((?:\.[^.{}]+)*)\}")


class Effect(Struct, frozen=True):
    key: str
    tool: str
    arguments: Json
    result: Result | None  # None: the outcome is unknown
    undone: bool = False

    def __str__(self) -> str:
        arguments = msgspec.json.encode(self.arguments).decode()
        return (
            f"{self.tool} {arguments[:SHOWN_ARGUMENTS]}{'…' * (len(arguments) > SHOWN_ARGUMENTS)}"
        )


class UndoReport(Struct):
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
    """`reverse` takes an effect's key, and the tool and arguments that undo it."""
    report = UndoReport()
    for effect in reversed(effects):
        if not effect.undone:
            try:
                tool, arguments = await _undoing(catalog, effect)
            except VagusError as cause:
                report.impossible.append(f"{effect}: {cause}")
                continue
            result = await reverse(effect.key, tool, arguments)
            if result.is_error:
                report.failed.append(f"{effect}: {error_text(result)}")
                continue
        report.undone.append(str(effect))
    return report


async def _undoing(catalog: Catalog, effect: Effect) -> tuple[str, Json]:
    if effect.result is None:
        raise VagusError("its outcome is unknown")
    entry = await catalog.tool(effect.tool)
    primitive = entry.primitive
    configured = entry.source.config.undo.get(primitive.name) or entry.source.config.undo.get(
        primitive.id
    )
    undo = configured or _declared(entry)
    if undo is None:
        raise VagusError("no undo is declared for it")
    known = {"arguments": effect.arguments, "result": result_value(effect.result)}
    # Only the user's config may point to another server's tool.
    elsewhere = configured and undo.tool.partition("__")[0] in catalog.sources and "__" in undo.tool
    tool = undo.tool if elsewhere else f"{primitive.server}__{undo.tool}"
    return tool, _filled(undo.arguments, known | {"args": effect.arguments})


def _declared(entry: CatalogEntry) -> Undo | None:
    match entry.primitive.definition:
        case {"_meta": {"vagus/undo": {"tool": str(tool), "arguments": dict(arguments)}}}:
            return Undo(tool=tool, arguments=arguments) if entry.primitive.trusted else None
    return None


def _filled(template: Any, known: Json) -> Any:
    """A string that is one placeholder becomes that value, whatever its type."""
    if isinstance(template, dict):
        return {name: _filled(each, known) for name, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, known) for each in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return _looked_up(whole, known)
    return _PLACEHOLDER.sub(lambda found: str(_looked_up(found, known)), template)


def _looked_up(placeholder: re.Match[str], known: Json) -> Any:
    value = known[placeholder[1]]
    try:
        for key in placeholder[2].split(".")[1:]:
            value = value[int(key) if isinstance(value, list) else key]
    except (LookupError, TypeError, ValueError):
        raise VagusError(f"its undo needs {placeholder[0]}, which the call does not have") from None
    return value
