"""Undoes calls, newest first, each with the compensating call that its tool declares."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from vagus.config.servers import Undo
from vagus.errors import VagusError
from vagus.hub import bundled
from vagus.hub.catalog import Catalog
from vagus.hub.index import CatalogEntry
from vagus.protocol.content import error_text, result_value
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.wording import capped, shortened

MAX_SHOWN_CHARACTERS = 100  # of the arguments, in a report
MAX_SHOWN_PATHS = 20  # of one call, in a preview
NOT_UNDONE = "Could not be undone"  # heads the rest of a report

_PLACEHOLDER = re.compile(r"\{(arguments|args|result)((?:\.[^.{}]+)*)\}")


class Effect(Struct, frozen=True):
    """A call that may have changed something, with its result."""

    key: str
    tool: str
    arguments: Json
    result: Result | None  # None: the outcome is unknown
    undone: bool = False  # by an earlier undo
    paths: Sequence[str] = ()  # the files that it is known to have changed

    def __str__(self) -> str:
        arguments = msgspec.json.encode(self.arguments).decode()
        return f"{self.tool} {shortened(arguments, MAX_SHOWN_CHARACTERS)}"


class UndoReport(Struct):
    """Which effects were undone, which failed to be, and which have no undo."""

    undone: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    impossible: list[str] = field(default_factory=list)
    undone_before: bool = False  # an earlier undo has taken some back

    def __str__(self) -> str:
        return self.describe("Undone", NOT_UNDONE)

    def describe(self, undone_title: str, rest_title: str) -> str:
        sections = {undone_title: self.undone, rest_title: self.failed + self.impossible}
        parts = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
        if self.undone_before and not (self.undone or self.failed):
            parts.insert(0, "There is nothing left to undo.")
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
    async for effect, tool, arguments in _steps(catalog, effects, report):
        result = await reverse(effect.key, tool, arguments)
        if result.is_error:
            report.failed.append(f"{effect}: {error_text(result)}")
            continue
        outcome = object_at(result.json(), "structuredContent")
        is_bundled = (await catalog.tool(tool)).primitive.bundled
        remains = outcome.get("remains", []) if is_bundled else []
        report.impossible += [f"{effect}: {each}" for each in remains]
        if not remains or outcome.get("paths"):
            report.undone.append(str(effect))
    return report


async def rehearse(
    catalog: Catalog, effects: Sequence[Effect], session: str, caller: str
) -> UndoReport:
    """Report how `compensate` would go, and change nothing.

    Bundled tools are asked. For others, the report names the call that would be made.
    """
    report = UndoReport()
    restored: set[str] = set()
    async for effect, tool, arguments in _steps(catalog, effects, report):
        try:
            entry = await catalog.tool(tool)
            if not (entry.primitive.bundled and entry.primitive.meta(bundled.PREVIEW)):
                report.undone.append(f"{effect}, by calling {tool}")
                continue
            meta = {bundled.PREVIEW: True, bundled.SESSION: session, bundled.RESTORED: [*restored]}
            meta[bundled.RUN] = session
            result = await bundled.call_directly(
                entry.source, entry.primitive.name, arguments, meta | {bundled.CALLER: caller}
            )
        except VagusError as cause:
            report.failed.append(f"{effect}: {cause}")
            continue
        answer = object_at(result.json(), "_meta")
        changes = bundled.previewed_changes(result) or answer.get(bundled.CHANGES, [])
        remains = answer.get(bundled.REMAINS, [])
        if result.is_error and len(effect.paths) == 1 and effect.paths[0] in restored:
            report.undone.append(str(effect))  # a later call's change is in the way only for now
            continue
        if changes or not (remains or result.is_error):
            report.undone.append("\n    ".join([str(effect), *_lines_for(changes)]))
        if result.is_error:
            report.failed.append(f"{effect}: {error_text(result)}")
        report.impossible += [f"{effect}: {each}" for each in remains]
        restored |= {change["path"] for change in changes}
    return report


def _lines_for(changes: Sequence[Json]) -> list[str]:
    lines = [
        f"{'delete' if change['action'] == 'delete' else 'restore'} {change['path']}"
        for change in changes
    ]
    return capped(lines, MAX_SHOWN_PATHS)


async def _steps(
    catalog: Catalog, effects: Sequence[Effect], report: UndoReport
) -> AsyncIterator[tuple[Effect, str, Json]]:
    """Yield each effect that is still to be undone, newest first, with its tool and arguments.

    Those that have no undo go into the report.
    """
    for effect in reversed(effects):
        report.undone_before |= effect.undone
        try:
            call = None if effect.undone else await _compensating_call(catalog, effect)
        except VagusError as cause:
            report.impossible.append(f"{effect}: {cause}")
            continue
        if call:
            yield effect, *call


async def _compensating_call(catalog: Catalog, effect: Effect) -> tuple[str, Json] | None:
    """Return the tool and arguments that undo an effect, or None if it has changed nothing.

    Raises VagusError with the reason if it cannot be undone.
    """
    entry = await catalog.tool(effect.tool)
    primitive = entry.primitive
    undos = entry.source.config.undo
    configured = undos.get(primitive.name) or undos.get(primitive.id)
    if effect.result is None:
        configured, undo = None, _declared_undo(entry, "vagus/undoInterrupted")
    else:
        undo = configured or _declared_undo(entry, "vagus/undo")
    if undo is None:
        raise VagusError(
            "no undo is declared for it" if effect.result else "its outcome is unknown"
        )
    value = effect.result and result_value(effect.result)
    changed_nothing = isinstance(value, dict) and value.get("change", "") is None
    if changed_nothing and primitive.bundled and not configured:
        return None
    values = {"arguments": effect.arguments, "result": value}
    # Only the user's config may point to another server's tool.
    on_other_server = (
        configured and undo.tool.partition("__")[0] in catalog.sources and "__" in undo.tool
    )
    tool = undo.tool if on_other_server else f"{primitive.server}__{undo.tool}"
    return tool, _fill_template(undo.arguments, values | {"args": effect.arguments})


def _declared_undo(entry: CatalogEntry, key: str) -> Undo | None:
    """Return the undo that a tool declares in its `_meta`, if its server is trusted."""
    match entry.primitive.meta(key):
        case {"tool": str(tool), "arguments": dict(arguments)} if entry.primitive.trusted:
            return Undo(tool=tool, arguments=arguments)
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
