"""The knowledge base, which joins the store, its BM25 index and the models, and its options."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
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
    is_foreign,
)
from vagus.retrieval.encoder import ModelUnavailable, Reranker
from vagus.retrieval.lexical import Analyzer
from vagus.retrieval.loading import BackgroundLoader
from vagus.retrieval.ranking import Scores, best_first, fuse_ranks
from vagus.sandbox import folders
from vagus.sandbox.roots import Roots, own_folder
from vagus.toolbox.framework import RootedOptions, ServerOptions
from vagus.toolbox.knowledge import indexing, search
from vagus.toolbox.knowledge.languages import CrossLanguageSearch
from vagus.toolbox.knowledge.search import KeywordIndex
from vagus.toolbox.knowledge.store import IndexedDocument, Passage, Store
from vagus.toolbox.knowledge.store_postgres import PostgresStore
from vagus.toolbox.knowledge.store_sqlite import SqliteStore

_MODEL_WAIT_SECONDS = 10
_ONE_LANGUAGE = "A query finds only passages in its own language"
_READING_FRACTION = 0.3  # of indexing's progress. Embedding is the rest.


class EmbeddingEndpoint(ServerOptions, frozen=True, kw_only=True):
    """An embedding model served over HTTP."""

    name: str
    base_url: Annotated[str, Meta(pattern="^https?://")]
    api_key: str | None = None


class Options(RootedOptions, frozen=True, kw_only=True):
    # True means the default model, and False BM25 alone.
    embedding_model: str | EmbeddingEndpoint | bool = True
    reranker: str | None = None
    glossary: tuple[str, ...] = ()
    collections: tuple[str, ...] = ()  # the only ones that it may use
    store: Annotated[str, Meta(pattern="^postgres(ql)?://")] | None = None


class KnowledgeBase:
    """The user's indexed documents, with the operations to add, remove and search them."""

    def __init__(self, options: Options, roots: Roots) -> None:
        self._options = options
        self._roots = roots
        folder = folders.home() / "knowledge"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.store: Store = (
            PostgresStore(options.store) if options.store else SqliteStore(folder / "store.sqlite")
        )
        self._keyword_index = KeywordIndex(self.store, Analyzer(options.glossary), folder)
        name = options.embedding_model
        self._onnx = BackgroundLoader(
            name if isinstance(name, str) else DEFAULT_MODEL, OnnxEmbedder
        )
        self._languages = (
            CrossLanguageSearch(self.store, self._keyword_index) if name is True else None
        )
        self._reranker = BackgroundLoader(options.reranker, Reranker) if options.reranker else None
        self._indexing_lock = threading.Lock()
        self._searches = search.SearchCache()
        # Both are cached with the store revision that they were read at.
        # The documents come with the paths of those among them that are uploads.
        self._documents: tuple[int, dict[int, IndexedDocument], dict[int, str]] = (-1, {}, {})
        self._unembedded = (-1, 0)

    def index(
        self,
        paths: Sequence[Path],
        collection: str,
        on_progress: indexing.ProgressCallback,
        encoding: str = "",
    ) -> indexing.Indexed:
        """Bring a collection up to date with the files at or below `paths`."""
        for path in paths:
            if not path.exists() and not indexing.documents_under(self.store, [path], collection):
                raise ToolError(f"{path} does not exist.")

        def on_reading(fraction: float, message: str) -> None:
            on_progress(fraction * _READING_FRACTION, message)

        def on_embedding(fraction: float, message: str) -> None:
            on_progress(_READING_FRACTION + fraction * (1 - _READING_FRACTION), message)

        with self._indexing_lock:
            outcome = indexing.read_files(
                self.store, self._roots, paths, collection, on_reading, encoding
            )
            on_reading(1, "Indexing the words")
            self._keyword_index.sync()
            try:
                on_embedding(0, "Loading the embedding model")
                if embedder := self._embedder(None, partial(on_embedding, 0)):
                    indexing.embed_chunks(self.store, CachedEmbedder(embedder), on_embedding)
                    outcome.notice = self._index_across_languages(embedder, on_embedding)
            except ModelUnavailable as reason:
                outcome.notice = (
                    f"{_keywords_only_notice(reason)} Index again to add search by meaning."
                )
        return outcome

    def _index_across_languages(
        self, english: Embedder, on_progress: indexing.ProgressCallback
    ) -> str | None:
        """Add the multilingual vectors if they are needed, and return a notice if that fails."""
        try:
            if self._languages:
                self._languages.index(english, on_progress)
        except ModelUnavailable as reason:
            return f"{_ONE_LANGUAGE}: {reason}. Index again to mend that."
        return None

    def forget(self, paths: Sequence[Path], collection: str) -> int:
        """Remove the documents at or below `paths` from a collection, and return how many.

        Uploads there that have been deleted go from every collection, and leave no text behind.
        """
        keys = {key for key, _ in indexing.documents_under(self.store, paths, collection)}
        deleted = {
            key
            for key, document in self.store.documents().items()
            if (upload := folders.callers_file(document.source))
            and any(map(upload.is_relative_to, paths))
            and not upload.exists()
        }
        keys |= deleted
        self.store.remove(list(keys))
        self._keyword_index.sync()
        if deleted:
            self.store.scrub()
        return len(keys)

    def documents(self) -> dict[int, IndexedDocument]:
        """Return by its id every indexed document, but for other callers' and deleted uploads."""
        if (revision := self.store.revision()) != self._documents[0]:
            documents = self.store.documents()
            uploads = {
                k: it.source for k, it in documents.items() if folders.callers_file(it.source)
            }
            self._documents = (revision, documents, uploads)
        _, documents, uploads = self._documents
        hidden = {key for key, source in uploads.items() if _is_hidden(source)}
        return {k: it for k, it in documents.items() if k not in hidden} if hidden else documents

    def search(
        self, queries: Sequence[str], limit: int, search_filter: search.Filter
    ) -> tuple[list[tuple[Passage, float]], list[str]]:
        """Return the best passages with their scores, and notices for the user.

        `queries` are wordings of one question, whose rankings are fused.
        """
        revision, documents = self.store.revision(), self.documents()
        if not documents:
            return [], ["Nothing is indexed yet. Run: vagus index FOLDER"]
        document_ids = None
        if search_filter != search.Filter() or documents is not self._documents[1]:
            document_ids = [
                key for key, document in documents.items() if search_filter.matches(document)
            ]
            if not document_ids:
                return [], ["No document passes the filters."]
        key = (tuple(queries), limit, tuple(document_ids or ()))
        if (cached := self._searches.get(revision, key)) is not None:
            return cached, []
        best, notices = self._search(queries, limit, document_ids)
        if not notices:  # with one, a model was missing, and the next search may do better
            self._searches.put(revision, key, best)
        return best, notices

    def _search(
        self, queries: Sequence[str], limit: int, document_ids: list[int] | None
    ) -> tuple[list[tuple[Passage, float]], list[str]]:
        notices: list[str] = []
        rankings = self._rankings(queries, document_ids, notices)
        scores = rankings[0] if len(rankings) == 1 else fuse_ranks(rankings)
        if self._reranker:
            try:
                reranker = self._reranker.get(_MODEL_WAIT_SECONDS)
                scores = search.rerank(queries[0], scores, self.store, reranker)
            except ModelUnavailable as reason:
                notices.append(f"The results are not reranked: {reason}.")
        best = self._top_passages(scores, limit)  # an upload may have been indexed meanwhile
        return [each for each in best if not _is_hidden(each[0].document.source)], notices

    def _rankings(
        self, queries: Sequence[str], document_ids: list[int] | None, notices: list[str]
    ) -> list[Scores]:
        def rank(embedder: Embedder | None) -> list[Scores]:
            return [
                search.hybrid_scores(text, self.store, self._keyword_index, embedder, document_ids)
                for text in queries
            ]

        try:
            embedder = self._embedder(_MODEL_WAIT_SECONDS)
            if embedder and (count := self._count_unembedded(embedder)):
                notices.append(f"{count} passages are searched by keywords only. Index again.")
            rankings = rank(embedder)
        except ModelUnavailable as reason:
            notices.append(_keywords_only_notice(reason))
            return rank(None)
        if embedder and self._languages:
            try:
                return self._languages.extend(rankings, queries, embedder, document_ids, notices)
            except ModelUnavailable as reason:
                notices.append(f"{_ONE_LANGUAGE}: {reason}. Ask in each language.")
        elif any(is_foreign(text) and not (embedder and embedder.reads(text)) for text in queries):
            notices.append(f"{_ONE_LANGUAGE}, with this embeddingModel. Ask in each language.")
        return rankings

    def _top_passages(self, scores: Scores, limit: int) -> list[tuple[Passage, float]]:
        """Return the best passages. One that is in two collections appears once."""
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

    def _embedder(
        self, timeout_seconds: float | None, on_status: Callable[[str], None] = lambda status: None
    ) -> Embedder | None:
        match self._options.embedding_model:
            case False:
                return None
            case EmbeddingEndpoint(name=name, base_url=base_url, api_key=api_key):
                return EndpointEmbedder(name, base_url, api_key)
            case _:
                return self._onnx.get(timeout_seconds, on_status)


def _is_hidden(source: str) -> bool:
    """Tell whether a document is another caller's upload, or a deleted one."""
    path, own = folders.callers_file(source), own_folder.get()
    if path is None:
        return False
    return not (own and path.is_relative_to(own) and path.exists())


def _keywords_only_notice(reason: ModelUnavailable) -> str:
    return f"Search is lexical (BM25, by keywords only, in the query's language): {reason}."
