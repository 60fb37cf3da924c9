"""The MCP Apps extension: a tool may name a `ui://` page, and say who may call it."""

from typing import Literal

from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at

UI_EXTENSION = "io.modelcontextprotocol/ui"
PAGE_TYPE = "text/html;profile=mcp-app"
PAGE_SCHEME = "ui://"
UI_CAPABILITY: Json = {UI_EXTENSION: {"mimeTypes": [PAGE_TYPE]}}


def page_of(tool: Json) -> str | None:
    """Return the URI of the page that shows a tool's result, if it has one."""
    meta = object_at(tool, "_meta")
    uri = object_at(meta, "ui").get("resourceUri") or meta.get("ui/resourceUri")
    return uri if isinstance(uri, str) and uri.startswith(PAGE_SCHEME) else None


def with_page(tool: Json, uri: str) -> Json:
    """Return a tool with another URI for its page, under every key of `_meta` that had the old."""
    old = page_of(tool)

    def renamed(fields: Json) -> Json:
        return {key: uri if each == old else each for key, each in fields.items()}

    meta = renamed(tool["_meta"])
    if ui := object_at(meta, "ui"):
        meta["ui"] = renamed(ui)
    return tool | {"_meta": meta}


def is_for(tool: Json, who: Literal["model", "app"]) -> bool:
    """Return whether a model, or a page of the tool's own server, may call a tool."""
    visibility = object_at(tool, "_meta", "ui").get("visibility")
    return who in visibility if isinstance(visibility, list | str) else True


def belongs_to_app(tool: Json) -> bool:
    """Return whether a tool has a page, or is only for one to call."""
    return page_of(tool) is not None or not is_for(tool, "model")
