"""BM25 over numbered texts, on tantivy, in memory or in a folder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tantivy import Document, Index, IndexWriter, Occur, Query, SchemaBuilder

from vagus.retrieval.fusion import Scores
from vagus.retrieval.terms import Analyzer

_WRITER_BYTES = 50_000_000


class LexicalIndex:
    """Each text has named fields, and a match in a field counts by that field's weight.

    A text also belongs to a numbered group, such as its document, which a search can keep to.
    """

    def __init__(
        self, weights: Mapping[str, float], analyzer: Analyzer, folder: Path | None = None
    ) -> None:
        self._weights = weights
        self._analyzer = analyzer
        builder = SchemaBuilder().add_integer_field("key", indexed=True, fast=True)
        builder.add_integer_field("group", indexed=True)
        for field in weights:
            builder.add_text_field(field, tokenizer_name="whitespace", index_option="freq")
        self._schema = builder.build()
        self._index = Index(self._schema, path=str(folder) if folder else None)
        self._index.config_reader("manual")

    def add(self, texts: Iterable[tuple[int, int, Mapping[str, str]]]) -> None:
        """Each is a key, a group and the fields."""
        with self._writer() as writer:
            for key, group, fields in texts:
                document = Document()
                document.add_integer("key", key)
                document.add_integer("group", group)
                for field, text in fields.items():
                    document.add_text(field, " ".join(self._analyzer.terms(text)))
                writer.add_document(document)

    def remove(self, keys: Sequence[int]) -> None:
        with self._writer() as writer:
            writer.delete_documents_by_query(Query.term_set_query(self._schema, "key", keys))

    def keys(self) -> set[int]:
        self._index.reload()  # another process may have written
        return set(self._best(Query.all_query(), self._index.searcher().num_docs or 1))

    def search(self, query: str, limit: int, groups: Sequence[int] | None = None) -> Scores:
        """The best keys. The query is plain words: nothing in it is read as an operator."""
        terms = dict.fromkeys(self._analyzer.terms(query))
        wanted = Query.boolean_query(
            [
                (Occur.Should, Query.boost_query(self._term(field, term), weight))
                for field, weight in self._weights.items()
                for term in terms
            ]
        )
        if groups is not None:
            among = Query.const_score_query(Query.term_set_query(self._schema, "group", groups), 0)
            wanted = Query.boolean_query([(Occur.Must, wanted), (Occur.Must, among)])
        return self._best(wanted, limit)

    def _best(self, wanted: Query, limit: int) -> Scores:
        searcher = self._index.searcher()
        hits = searcher.search(wanted, limit, count=False).hits
        keys = searcher.fast_field_values("key", [address for _, address in hits])
        return {int(key or 0): score for key, (score, _) in zip(keys, hits, strict=True)}

    def _term(self, field: str, term: str) -> Query:
        return Query.term_query(self._schema, field, term, index_option="freq")

    @contextmanager
    def _writer(self) -> Iterator[IndexWriter]:
        writer = self._index.writer(_WRITER_BYTES, num_threads=1)
        yield writer
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
