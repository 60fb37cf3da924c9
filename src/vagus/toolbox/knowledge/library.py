"""The store, its BM25 index and the models, as one thing to index into and to search."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from msgspec import Meta

from vagus.retrieval.embedding import (
    DEFAULT_MODEL,
    CachedEmbedder,
    Embedder,
    EndpointEmbedder,
    OnnxEmbedder,
)
from vagus.retrieval.encoder import ModelUnavailable, Reranker
from vagus.retrieval.lexical import Analyzer
from vagus.retrieval.loading import BackgroundLoader
from vagus.retrieval.ranking import Scores, best_first, fuse_ranks
from vagus.sandbox import folders
from vagus.sandbox.roots import Roots
from vagus.toolbox.framework import RootedOptions, ServerOptions
from vagus.toolbox.knowledge import indexing, search
from vagus.toolbox.knowledge.search import Words
from vagus.toolbox.knowledge.store import Document, Passage, Store
from vagus.toolbox.knowledge.store_postgres import PostgresStore
from vagus.toolbox.knowledge.store_sqlite import SqliteStore

_DOWNLOAD_SECONDS = 10
_READING_SHARE = 0.3


class Endpoint(ServerOptions, frozen=True, kw_only=True):
    name: str
    base_url: Annotated[str, Meta(pattern="^https?://")]
    api_key: str | None = None


class Options(RootedOptions, frozen=True, kw_only=True):
    embedding_model: str | Endpoint | bool = True  # true: the default one; false: BM25 alone
    reranker: str | None = None
    glossary: tuple[str, ...] = ()
    collections: tuple[str, ...] = ()  # the only ones that it may use
    store: Annotated[str, Meta(pattern="^postgres(ql)?://")] | None = None


class Library:
    def __init__(self, options: Options, roots: Roots) -> None:
        self._options = options
        self._roots = roots
        folder = folders.home() / "knowledge"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.store: Store = (
            PostgresStore(options.store) if options.store else SqliteStore(folder / "store.sqlite")
        )
        self._words = Words(self.store, Analyzer(options.glossary), folder)
        name = options.embedding_model
        self._onnx = BackgroundLoader(
            name if isinstance(name, str) else DEFAULT_MODEL, OnnxEmbedder
        )
        self._reranker = BackgroundLoader(options.reranker, Reranker) if options.reranker else None
        self._indexing = threading.Lock()  # PDFium serves one thread at a time
        self._documents: tuple[int, dict[int, Document]] = (-1, {})
        self._unembedded = (-1, 0)

    def index(
        self, paths: Sequence[Path], collection: str, report: indexing.Report
    ) -> indexing.Indexed:
        for path in paths:
            if not path.exists() and not indexing.under(self.store, [path], collection):
                raise ToolError(f"{path} does not exist.")

        def reading(share: float, message: str) -> None:
            report(share * _READING_SHARE, message)

        def embedding(share: float, message: str) -> None:
            report(_READING_SHARE + share * (1 - _READING_SHARE), message)

        with self._indexing:
            outcome = indexing.read_files(self.store, self._roots, paths, collection, reading)
            reading(1, "Indexing the words")
            self._words.catch_up()
            try:
                embedding(0, "Loading the embedding model")
                if embedder := self._embedder(patience=None):
                    indexing.embed_chunks(self.store, CachedEmbedder(embedder), embedding)
            except ModelUnavailable as reason:
                outcome.notice = f"{_lexical(reason)} Index again to add search by meaning."
        return outcome

    def forget(self, paths: Sequence[Path], collection: str) -> int:
        keys = [key for key, _ in indexing.under(self.store, paths, collection)]
        self.store.remove(keys)
        self._words.catch_up()
        return len(keys)

    def documents(self) -> dict[int, Document]:
        if (revision := self.store.revision()) != self._documents[0]:
            self._documents = (revision, self.store.documents())
        return self._documents[1]

    def search(
        self, queries: Sequence[str], limit: int, wanted: search.Filter
    ) -> tuple[list[tuple[Passage, float]], list[str]]:
        """The best passages with their scores, and what the user should know of the search."""
        documents = self.documents()
        if not documents:
            return [], ["Nothing is indexed yet. Run: vagus index FOLDER"]
        among = None
        if wanted != search.Filter():
            among = [key for key, document in documents.items() if wanted.admits(document)]
            if not among:
                return [], ["No document passes the filters."]
        notices: list[str] = []
        rankings = self._rankings(queries, among, notices)
        scores = rankings[0] if len(rankings) == 1 else fuse_ranks(rankings)
        if self._reranker:
            try:
                reranker = self._reranker.get(_DOWNLOAD_SECONDS)
                scores = search.reranked(queries[0], scores, self.store, reranker)
            except ModelUnavailable as reason:
                notices.append(f"The results are not reranked: {reason}.")
        return self._best(scores, limit), notices

    def _rankings(
        self, queries: Sequence[str], among: list[int] | None, notices: list[str]
    ) -> list[Scores]:
        def rank(embedder: Embedder | None) -> list[Scores]:
            return [
                search.hybrid(text, self.store, self._words, embedder, among) for text in queries
            ]

        try:
            embedder = self._embedder(_DOWNLOAD_SECONDS)
            if embedder and (count := self._count_unembedded(embedder)):
                notices.append(f"{count} passages are searched by keywords only. Index again.")
            return rank(embedder)
        except ModelUnavailable as reason:
            notices.append(_lexical(reason))
            return rank(None)

    def _best(self, scores: Scores, limit: int) -> list[tuple[Passage, float]]:
        """A file that is in two collections shows once."""
        keys = [key for key in best_first(scores)[: limit * 2] if scores[key] > 0]
        passages = self.store.passages(keys)
        best: dict[object, tuple[Passage, float]] = {}
        for key in keys:
            if passage := passages.get(key):
                best.setdefault((passage.document.source, passage.chunk), (passage, scores[key]))
        return list(best.values())[:limit]

    def _count_unembedded(self, embedder: Embedder) -> int:
        if (revision := self.store.revision()) != self._unembedded[0]:
            self._unembedded = (revision, len(self.store.unembedded(embedder.identity)))
        return self._unembedded[1]

    def _embedder(self, patience: float | None) -> Embedder | None:
        match self._options.embedding_model:
            case False:
                return None
            case Endpoint(name=name, base_url=base_url, api_key=api_key):
                return EndpointEmbedder(name, base_url, api_key)
            case _:
                return self._onnx.get(patience)


def _lexical(reason: ModelUnavailable) -> str:
    return f"Search is lexical (BM25, by keywords only): {reason}."
