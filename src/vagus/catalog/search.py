"""Finding the few tools that suit a request, among thousands."""

import asyncio
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from vagus.catalog.generic import MAX_HITS

if TYPE_CHECKING:
    from vagus.retrieval.embedding import OnnxEmbedder
    from vagus.retrieval.embedding_cache import CachedEmbedder
    from vagus.retrieval.loading import Loading
    from vagus.retrieval.tools import ToolIndex

MOST_QUERY_CHARACTERS = 2_000
_DOWNLOAD_SECONDS = 10
_EMBEDDING_SECONDS = 6


class ToolSearch:
    """Ranks tools by words and by meaning. Nothing is loaded before the first search."""

    def __init__(self, embedding_model: str | None) -> None:
        self.notice: str | None = None
        """Why the last search used less than the whole hybrid index, if it did."""
        self._model_name = embedding_model
        self._model: Loading[OnnxEmbedder] | None = None
        self._tools: list[dict[str, Any]] = []
        self._index: ToolIndex | None = None
        self._lock = threading.Lock()

    async def rank(self, query: str, tools: Sequence[dict[str, Any]]) -> list[str]:
        """The names of the best tools, best first."""
        if not tools or not query.strip():
            return []
        return await asyncio.to_thread(self._rank, query[:MOST_QUERY_CHARACTERS], list(tools))

    def _rank(self, query: str, tools: list[dict[str, Any]]) -> list[str]:
        from vagus.retrieval.tools import ToolIndex

        with self._lock:
            if self._index is None or tools != self._tools:
                self._index = ToolIndex(tools)
            self._tools = tools
            return self._index.search(query, self._embed(self._index, query), MAX_HITS)

    def _embed(self, index: "ToolIndex", query: str) -> "CachedEmbedder | None":
        """Brings the index's vectors as far as a short wait allows, and sets the notice."""
        from vagus.retrieval.embedding import DEFAULT_MODEL, OnnxEmbedder
        from vagus.retrieval.embedding_cache import CachedEmbedder
        from vagus.retrieval.encoder import ModelUnavailable
        from vagus.retrieval.loading import Loading

        self._model = self._model or Loading(self._model_name or DEFAULT_MODEL, OnnxEmbedder)
        try:
            embedder = CachedEmbedder(self._model.get(_DOWNLOAD_SECONDS))
        except ModelUnavailable as reason:
            self.notice = f"Tool search is lexical (by keywords only): {reason}."
            return None
        if index.unembedded:
            index.embed(embedder, query, _EMBEDDING_SECONDS)
        self.notice = None
        if index.unembedded:
            self.notice = (
                f"{index.unembedded} of {len(self._tools)} tools were searched by keywords only. "
                "Each search embeds more of them, once and for all."
            )
        elif not embedder.reads(query):
            self.notice = (
                "The embedding model cannot read this request, so the search was by keywords "
                'only. Ask in English, or set a multilingual "embeddingModel".'
            )
        return embedder
