"""The record of what is indexed. Each change is one transaction, so a kill loses only that one.

The SQL here suits SQLite and PostgreSQL alike. They differ in connecting, and in their vectors.
"""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import astuple, dataclass
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError

from vagus.retrieval.encoder import Vector
from vagus.retrieval.ranking import Scores
from vagus.toolbox.knowledge.chunks import Chunk

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS knowledge_documents (
    id {key}, collection TEXT NOT NULL, source TEXT NOT NULL, version TEXT NOT NULL,
    date TEXT NOT NULL, UNIQUE (collection, source));
CREATE TABLE IF NOT EXISTS knowledge_chunks (
    id {key}, document BIGINT NOT NULL REFERENCES knowledge_documents ON DELETE CASCADE,
    page INTEGER, heading TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS knowledge_chunks_of ON knowledge_chunks (document);
CREATE TABLE IF NOT EXISTS knowledge_vectors (
    chunk BIGINT NOT NULL REFERENCES knowledge_chunks ON DELETE CASCADE, model TEXT NOT NULL,
    embedding {vector}, PRIMARY KEY (chunk, model))
"""


@dataclass(frozen=True)
class Document:
    collection: str
    source: str
    version: str
    date: str


@dataclass(frozen=True)
class Passage:
    document_id: int
    document: Document
    chunk: Chunk


class Store(ABC):
    KEY_TYPE: str  # numbers that are never used twice
    VECTOR_TYPE: str

    def __init__(self) -> None:
        self._lock = threading.RLock()
        with self._transaction():
            self._run(
                "CREATE TABLE IF NOT EXISTS knowledge_store "
                "(format INTEGER, identity TEXT, revision BIGINT)"
            )
            if not self._run("SELECT 1 FROM knowledge_store"):
                for statement in _SCHEMA.split(";"):
                    self._run(statement.format(key=self.KEY_TYPE, vector=self.VECTOR_TYPE))
                self._run("INSERT INTO knowledge_store VALUES (?, ?, 0)", FORMAT, uuid.uuid4().hex)
            [(found, self.identity)] = self._run("SELECT format, identity FROM knowledge_store")
        if found > FORMAT:
            raise ToolError("A newer Vagus made this knowledge store. Upgrade Vagus to use it.")

    @abstractmethod
    def likeness(
        self, model: str, query: Vector, limit: int, also: Iterable[int], among: list[int] | None
    ) -> Scores:
        """For the nearest chunks `among` those documents, and `also` for these."""

    @abstractmethod
    def _run(self, sql: str, *values: object) -> list[Any]:
        """The rows of one statement, whose parameters are written as `?`."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[None]:
        """With no other writer, in this process or another."""

    @abstractmethod
    def _encoded(self, vector: Vector) -> object: ...

    def revision(self) -> int:
        """Grows with every change."""
        return int(self._run("SELECT revision FROM knowledge_store")[0][0])

    def documents(self) -> dict[int, Document]:
        rows = self._run("SELECT id, collection, source, version, date FROM knowledge_documents")
        return {key: Document(*fields) for key, *fields in rows}

    def put(self, document: Document, chunks: Iterable[Chunk]) -> None:
        with self._changing():
            self._run(
                "DELETE FROM knowledge_documents WHERE collection = ? AND source = ?",
                document.collection,
                document.source,
            )
            [(key,)] = self._run(
                "INSERT INTO knowledge_documents (collection, source, version, date) "
                "VALUES (?, ?, ?, ?) RETURNING id",
                *astuple(document),
            )
            for chunk in chunks:
                self._run(
                    "INSERT INTO knowledge_chunks (document, page, heading, text) "
                    "VALUES (?, ?, ?, ?)",
                    key,
                    *astuple(chunk),
                )

    def remove(self, documents: Sequence[int]) -> None:
        if documents:
            with self._changing():
                self._run(f"DELETE FROM knowledge_documents WHERE id IN ({listed(documents)})")

    def keys(self) -> set[int]:
        return {key for (key,) in self._run("SELECT id FROM knowledge_chunks")}

    def passages(self, keys: Sequence[int]) -> dict[int, Passage]:
        rows = self._run(
            "SELECT c.id, d.id, collection, source, version, date, page, heading, text "
            "FROM knowledge_chunks c JOIN knowledge_documents d ON d.id = c.document "
            f"WHERE c.id IN ({listed(keys)})"
        )
        return {row[0]: Passage(row[1], Document(*row[2:6]), Chunk(*row[6:])) for row in rows}

    def unembedded(self, model: str) -> list[int]:
        rows = self._run(
            "SELECT id FROM knowledge_chunks WHERE NOT EXISTS "
            "(SELECT 1 FROM knowledge_vectors WHERE chunk = id AND model = ?)",
            model,
        )
        return [key for (key,) in rows]

    def add_vectors(self, model: str, vectors: Mapping[int, Vector | None]) -> None:
        """None marks a chunk in a language that the model cannot read."""
        with self._changing():
            for key, vector in vectors.items():
                self._run(
                    f"INSERT INTO knowledge_vectors SELECT id, ?, CAST(? AS {self.VECTOR_TYPE}) "
                    "FROM knowledge_chunks WHERE id = ? ON CONFLICT DO NOTHING",
                    model,
                    None if vector is None else self._encoded(vector),
                    key,
                )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._transaction():
            yield
            self._run("UPDATE knowledge_store SET revision = revision + 1")


def listed(keys: Iterable[int]) -> str:
    """For `IN (...)`, which takes more numbers than a statement takes parameters."""
    return ", ".join(f"{key:d}" for key in keys) or "NULL"
