"""Tool search: the `search_tools` and `call_tool` tools, and the ranking behind them."""

import asyncio
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from vagus.extras import missing_library
from vagus.protocol.result import Json

if TYPE_CHECKING:
    from vagus.retrieval.embedding import CachedEmbedder, OnnxEmbedder
    from vagus.retrieval.loading import BackgroundLoader
    from vagus.retrieval.tools import ToolIndex


SEARCH_TOOLS = "search_tools"
CALL_TOOL = "call_tool"
DEFAULT_HITS = 5
MAX_HITS = 50

SEARCH_TOOL: Json = {
    "name": SEARCH_TOOLS,
    "description": "Find tools by what they do, best first. Then use one with call_tool.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "query": {
                "type": "string",
                "description": "What the tool should do",
                "maxLength": 4000,
            },
            "limit": {"type": "integer", "minimum": 1, "default": DEFAULT_HITS},
        },
        "required": ["query"],
    },
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
_CALL_TOOL: Json = {
    "name": CALL_TOOL,
    "description": "Call a tool that search_tools found.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["name"],
    },
}

MAX_QUERY_CHARACTERS = 2_000
_DOWNLOAD_SECONDS = 10
_EMBEDDING_SECONDS = 6


class _CallToolArguments(msgspec.Struct):
    name: str
    arguments: Json | str | None = None


def search_mode_tools(own_tools: Collection[str]) -> list[Json]:
    """Return what is listed in place of the servers' tools, given the allowed own tools."""
    return [_CALL_TOOL, SEARCH_TOOL] if SEARCH_TOOLS in own_tools else [_CALL_TOOL]


def unwrap(tool: str, arguments: Json) -> tuple[str, Json]:
    """Return the call inside `call_tool`, which is the one that rules and the audit log see.

    Any other call, and a `call_tool` that names no tool, is returned as it is.
    """
    while tool == CALL_TOOL:
        try:
            wrapped = msgspec.convert(arguments, _CallToolArguments)
            inner = wrapped.arguments or {}
            arguments = msgspec.json.decode(inner, type=Json) if isinstance(inner, str) else inner
        except (msgspec.DecodeError, RecursionError):
            break
        tool = wrapped.name
    return tool, arguments


class ToolSearch:
    """Ranks tools by words and by meaning. Nothing is loaded before the first search."""

    def __init__(self, embedding_model: str | None) -> None:
        self.notice: str | None = None
        """Why the last search used less than the whole hybrid index, if it did."""
        self._model_name = embedding_model
        self._models: dict[str, BackgroundLoader[OnnxEmbedder]] = {}
        self._tools: list[dict[str, Any]] = []
        self._index: ToolIndex | None = None
        self._lock = threading.Lock()

    async def rank(self, query: str, tools: Sequence[dict[str, Any]]) -> list[str]:
        """Return the names of the tools that best match a query, best first."""
        if not tools or not query.strip():
            return []
        if problem := missing_library("tantivy", "rjieba"):
            self.notice = f'{problem}\nOr have every tool listed: "toolSearch": "off".'
            return []
        return await asyncio.to_thread(self._rank, query[:MAX_QUERY_CHARACTERS], list(tools))

    def _rank(self, query: str, tools: list[dict[str, Any]]) -> list[str]:
        from vagus.retrieval.tools import ToolIndex

        with self._lock:
            if self._index is None or tools != self._tools:
                self._index = ToolIndex(tools)
            self._tools = tools
            self.notice = self._embed(self._index, query)
            return self._index.search(query, MAX_HITS)

    def _embed(self, index: "ToolIndex", query: str) -> str | None:
        """Embed as many tools as a short wait allows, and return a notice of what is missing."""
        from vagus.retrieval.embedding import DEFAULT_MODEL, MULTILINGUAL_MODEL, is_foreign
        from vagus.retrieval.encoder import ModelUnavailable

        try:
            main = self._load(self._model_name or DEFAULT_MODEL)
        except ModelUnavailable as reason:
            return f"Tool search is lexical (by keywords only): {reason}."
        multilingual = notice = None
        if self._model_name not in (None, DEFAULT_MODEL):
            if not main.reads(query):
                notice = (
                    "The embedding model cannot read this request, so the search was by keywords "
                    'only. Ask in English, or set a multilingual "embeddingModel".'
                )
        elif index.foreign or is_foreign(query):
            try:
                multilingual = self._load(MULTILINGUAL_MODEL)
            except ModelUnavailable as reason:
                notice = (
                    "Tools that are described in another language than the request's may be "
                    f"missing: {reason}. Ask in English and in Chinese."
                )
        if left := index.embed(main, multilingual, query, _EMBEDDING_SECONDS):
            return notice or (
                f"{left} of {len(self._tools)} tools were searched by keywords only. "
                "Each search embeds more of them, once and for all."
            )
        return notice

    def _load(self, name: str) -> "CachedEmbedder":
        from vagus.retrieval.embedding import CachedEmbedder, OnnxEmbedder
        from vagus.retrieval.loading import BackgroundLoader

        loader = self._models.setdefault(name, BackgroundLoader(name, OnnxEmbedder))
        return CachedEmbedder(loader.get(_DOWNLOAD_SECONDS))
