"""Embeddings from an OpenAI-compatible endpoint."""

import hashlib
from collections.abc import Sequence
from http.client import HTTPException
from urllib.request import Request, urlopen

import msgspec
import numpy as np

from vagus.retrieval.embedding import unit
from vagus.retrieval.encoder import ModelUnavailable, Vector

_BATCH = 10  # the least that a well-known provider accepts at once
_SECONDS = 30
_MOST_REPLY_BYTES = 16 << 20


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Embedding]


class EndpointEmbedder:
    def __init__(self, name: str, base_url: str, api_key: str | None) -> None:
        self._name = name
        self._url = f"{base_url.rstrip('/')}/embeddings"
        self._api_key = api_key
        self.identity = hashlib.sha256(f"{self._url} {name}".encode()).hexdigest()[:16]

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        starts = range(0, len(texts), _BATCH)
        return [vector for start in starts for vector in self._ask(texts[start : start + _BATCH])]

    def reads(self, text: str) -> bool:
        return bool(text.strip())

    def _ask(self, texts: Sequence[str]) -> list[Vector]:
        body = msgspec.json.encode({"model": self._name, "input": texts})
        request = Request(self._url, body, {"Content-Type": "application/json"})
        if self._api_key:
            request.add_unredirected_header("Authorization", f"Bearer {self._api_key}")
        try:
            with urlopen(request, timeout=_SECONDS) as response:
                data = msgspec.json.decode(response.read(_MOST_REPLY_BYTES), type=_Reply).data
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            raise ModelUnavailable(f"the endpoint for {self._name} failed ({error})") from error
        if len(data) != len(texts):
            raise ModelUnavailable(f"{self._name} gave {len(data)} vectors for {len(texts)} texts")
        data.sort(key=lambda entry: entry.index)
        return [unit(np.array(entry.embedding, dtype=np.float32)) for entry in data]
