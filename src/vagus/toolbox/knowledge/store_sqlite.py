"""The store in one file. Its vectors are searched exactly, in memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mcp.server.mcpserver.exceptions import ToolError
from numpy.typing import NDArray

from vagus.retrieval.encoder import Vector
from vagus.retrieval.ranking import Scores
from vagus.toolbox.knowledge.store import Store

_BUSY_SECONDS = 60
_VECTORS = (
    "FROM knowledge_vectors JOIN knowledge_chunks ON id = chunk "
    "WHERE model = ? AND embedding IS NOT NULL"
)


@dataclass(frozen=True)
class _Matrix:
    model: str
    revision: int
    keys: NDArray[np.int64]
    documents: NDArray[np.int64]
    vectors: Vector


class SqliteStore(Store):
    KEY_TYPE = "INTEGER PRIMARY KEY AUTOINCREMENT"
    VECTOR_TYPE = "BLOB"

    def __init__(self, file: Path) -> None:
        self._file = file
        self._matrix: _Matrix | None = None
        self._connection = sqlite3.connect(
            file, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        with FileLock(f"{file}.lock"), self._explaining():  # turning WAL on does not wait its turn
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
            )
        super().__init__()

    def likeness(
        self, model: str, query: Vector, limit: int, also: Iterable[int], among: list[int] | None
    ) -> Scores:
        matrix = self._loaded(model, len(query))
        scores = np.vecdot(matrix.vectors, query)  # `@` starts threads, which a busy machine stalls
        places = np.arange(len(scores))
        if among is not None:
            places = places[np.isin(matrix.documents, among)]
        if len(places) > limit:
            places = places[np.argpartition(scores[places], -limit)[-limit:]]
        places = np.union1d(places, np.flatnonzero(np.isin(matrix.keys, list(also))))
        return dict(zip(matrix.keys[places].tolist(), scores[places].tolist(), strict=True))

    def _loaded(self, model: str, size: int) -> _Matrix:
        with self._lock, self._explaining():
            revision = self.revision()
            if not self._matrix or (self._matrix.model, self._matrix.revision) != (model, revision):
                self._matrix = None
                found = self._connection.execute(
                    f"SELECT chunk, document, embedding {_VECTORS}", [model]
                )
                numbers, packed = [], bytearray()
                for key, document, embedding in found:
                    numbers.append((key, document))
                    packed += embedding
                keys, documents = np.array(numbers, dtype=np.int64).reshape(-1, 2).T
                vectors = np.frombuffer(packed, dtype="<f4").reshape(len(keys), size)
                self._matrix = _Matrix(model, revision, keys, documents, vectors)
            return self._matrix

    def _run(self, sql: str, *values: object) -> list[Any]:
        with self._lock, self._explaining():
            return self._connection.execute(sql, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._explaining(), self._connection:
            self._run("BEGIN IMMEDIATE")
            yield

    def _encoded(self, vector: Vector) -> bytes:
        return vector.astype("<f4").tobytes()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise ToolError(f"{self._file}: {error}.") from error
