"""Embedders, which turn texts into unit vectors: on ONNX, at an endpoint, or from a cache."""

import hashlib
import logging
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPException
from typing import Protocol
from urllib.request import Request

import msgspec
import numpy as np

from vagus.net import model_route, urllib_opener
from vagus.retrieval.encoder import (
    MIN_READABLE_SHARE,
    Encoder,
    ModelFiles,
    ModelUnavailable,
    Vector,
)
from vagus.retrieval.lexical import HAN
from vagus.sandbox import folders

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_TOKENS = 256
_FOREIGN_WORD = re.compile(rf"[{HAN}]|[\u0400-\u0e7f\u3040-\u30ff\uac00-\ud7af]{{2}}")

_CACHE_FORMAT = 1
_log = logging.getLogger(__name__)

_BATCH_SIZE = 10  # the least that a well-known provider accepts at once
_TIMEOUT_SECONDS = 30
_MAX_REPLY_BYTES = 16 << 20


class Embedder(Protocol):
    """A model that turns texts into unit vectors."""

    identity: str
    """Vectors compare only if the embedders that made them have the same identity."""

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Return one unit vector for each text, or raise `ModelUnavailable`."""

    def reads(self, text: str) -> bool:
        """Return whether the model knows the text's language. If not, its vector is noise."""


class OnnxEmbedder:
    """An embedder that runs a sentence-transformers model, trained with mean pooling, locally."""

    def __init__(self, files: ModelFiles) -> None:
        self._encoder = Encoder(files, _MAX_TOKENS)
        with files.weights.open("rb") as weights:
            self.identity = hashlib.file_digest(weights, "sha256").hexdigest()[:16]

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        outputs = (self._encoder.run(text) for text in texts)
        return [normalize(np.atleast_2d(tokens).mean(axis=0)) for tokens in outputs]

    def reads(self, text: str) -> bool:
        return self._encoder.readable_share(text) >= MIN_READABLE_SHARE


def is_foreign(text: str) -> bool:
    """Return whether a text has a word in a script that the default model cannot read."""
    return bool(_FOREIGN_WORD.search(text))


def normalize(vector: Vector) -> Vector:
    """Scale a vector to length 1."""
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


class CachedEmbedder:
    """An embedder with a cache in SQLite. If the cache cannot be used, that only costs time."""

    def __init__(self, embedder: Embedder) -> None:
        self.model = embedder
        self._path = folders.cache() / f"embeddings-{_CACHE_FORMAT}" / f"{embedder.identity}.sqlite"
        self.identity = embedder.identity
        self.reads = embedder.reads

    def cached(self, texts: Sequence[str]) -> dict[str, Vector]:
        """Return the cached vectors of those texts that were embedded before."""
        found: dict[str, Vector] = {}
        with _ignore_cache_errors(), self._database() as database:
            for text in texts:
                rows = database.execute(
                    "SELECT vector FROM vectors WHERE text = ?", [_digest(text)]
                )
                for (vector,) in rows:
                    found[text] = np.frombuffer(vector, dtype=np.float32)
        return found

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        known = self.cached(texts)
        missing = [text for text in dict.fromkeys(texts) if text not in known]
        made = dict(zip(missing, self.model.embed(missing), strict=True))
        with _ignore_cache_errors(), self._database() as database:
            rows = [(_digest(text), vector.tobytes()) for text, vector in made.items()]
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        vectors = known | made
        return [vectors[text] for text in texts]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, vector)")
            yield database


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


@contextmanager
def _ignore_cache_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        _log.debug("The embedding cache could not be used: %s", error)


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Embedding]


class EndpointEmbedder:
    """An embedder that calls an OpenAI-compatible `/embeddings` endpoint."""

    def __init__(self, name: str, base_url: str, api_key: str | None) -> None:
        self._name = name
        self._url = f"{base_url.rstrip('/')}/embeddings"
        self._api_key = api_key
        self._open = urllib_opener(model_route(self._url), read_seconds=_TIMEOUT_SECONDS)
        self.identity = hashlib.sha256(f"{self._url} {name}".encode()).hexdigest()[:16]

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        starts = range(0, len(texts), _BATCH_SIZE)
        return [
            vector
            for start in starts
            for vector in self._embed_batch(texts[start : start + _BATCH_SIZE])
        ]

    def reads(self, text: str) -> bool:
        return bool(text.strip())

    def _embed_batch(self, texts: Sequence[str]) -> list[Vector]:
        body = msgspec.json.encode({"model": self._name, "input": texts})
        request = Request(self._url, body, {"Content-Type": "application/json"})
        if self._api_key:
            request.add_unredirected_header("Authorization", f"Bearer {self._api_key}")
        try:
            with self._open(request) as response:
                data = msgspec.json.decode(response.read(_MAX_REPLY_BYTES), type=_Reply).data
        except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
            raise ModelUnavailable(f"the endpoint for {self._name} failed ({error})") from error
        if len(data) != len(texts):
            raise ModelUnavailable(f"{self._name} gave {len(data)} vectors for {len(texts)} texts")
        data.sort(key=lambda entry: entry.index)
        return [normalize(np.array(entry.embedding, dtype=np.float32)) for entry in data]
