"""Reads a list to its end, whatever its server does with cursors."""

from msgspec import Struct

from vagus.protocol.connection import Connection
from vagus.protocol.result import Json
from vagus.wire.failures import Lost

MAX_PAGES = 1000
MAX_ITEMS = 100_000


class ListKind(Struct, frozen=True):
    method: str
    field: str  # of the result
    key: str  # what tells its items apart
    capability: str


TOOLS = ListKind("tools/list", "tools", "name", "tools")
PROMPTS = ListKind("prompts/list", "prompts", "name", "prompts")
RESOURCES = ListKind("resources/list", "resources", "uri", "resources")
TEMPLATES = ListKind("resources/templates/list", "resourceTemplates", "uriTemplate", "resources")


async def read_list(connection: Connection, kind: ListKind, patience: float) -> list[Json]:
    """Each item once. One without a name is left out, and nothing else about an item is judged."""
    items: dict[str, Json] = {}
    cursors: list[object] = []
    while len(cursors) < MAX_PAGES and len(items) <= MAX_ITEMS:
        page = await connection.ask(
            kind.method, {"cursor": cursors[-1]} if cursors else {}, patience
        )
        listed = page.get(kind.field)
        for item in listed if isinstance(listed, list) else ():
            name = item.get(kind.key) if isinstance(item, dict) else None
            if name and isinstance(name, str):
                items.setdefault(name, item)
            else:
                connection.link.client.log(
                    f'Vagus left out one of the {kind.field}: no "{kind.key}".'
                )
        cursor = page.get("nextCursor")
        if (cursor is None or cursor in cursors) and len(items) <= MAX_ITEMS:
            return list(items.values())
        cursors.append(cursor)
    raise Lost(f"{kind.method} went past the limit of {MAX_PAGES:,} pages or {MAX_ITEMS:,} items.")
