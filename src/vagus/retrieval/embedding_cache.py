"""Embeddings kept on disk by content, so that no text is embedded twice by one model."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from vagus.confine import places
from vagus.retrieval.embedding import Embedder
from vagus.retrieval.encoder import Vector

_FORMAT = 1
_log = logging.getLogger(__name__)


class CachedEmbedder:
    """An embedder that remembers. A cache that cannot be read or written only costs time."""

    def __init__(self, embedder: Embedder) -> None:
        self.model = embedder
        self._path = places.cache() / f"embeddings-{_FORMAT}" / f"{embedder.identity}.sqlite"
        self.identity = embedder.identity
        self.reads = embedder.reads

    def known(self, texts: Sequence[str]) -> dict[str, Vector]:
        """The vectors of those texts that were embedded before."""
        found: dict[str, Vector] = {}
        with _forgiving(), self._database() as database:
            for text in texts:
                rows = database.execute("SELECT vector FROM vectors WHERE text = ?", [digest(text)])
                for (vector,) in rows:
                    found[text] = np.frombuffer(vector, dtype=np.float32)
        return found

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        known = self.known(texts)
        missing = [text for text in dict.fromkeys(texts) if text not in known]
        made = dict(zip(missing, self.model.embed(missing), strict=True))
        with _forgiving(), self._database() as database:
            rows = [(digest(text), vector.tobytes()) for text, vector in made.items()]
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        vectors = known | made
        return [vectors[text] for text in texts]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, vector)")
            yield database


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


@contextmanager
def _forgiving() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        _log.debug("The embedding cache was passed over: %s", error)
