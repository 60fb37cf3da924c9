"""The hybrid index over tool definitions."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from vagus.retrieval.embedding_cache import CachedEmbedder
from vagus.retrieval.encoder import Vector
from vagus.retrieval.fusion import Scores, best_first, blend
from vagus.retrieval.lexical import LexicalIndex
from vagus.retrieval.terms import Analyzer

_FIELD_WEIGHTS = {"text": 1.0, "name": 0.2, "parameters": 0.15}
_MEANING_WEIGHT = 0.65
_CANDIDATES = 500
_GIST_CHARACTERS = 400
_FIELD_CHARACTERS = 10_000
_EMBEDDING_BATCH = 16
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")


@dataclass(frozen=True)
class ToolText:
    """What a definition says in words."""

    name: str
    description: str
    parameters: str

    @classmethod
    def of(cls, tool: Mapping[str, Any]) -> Self:
        description = str(tool.get("description") or tool.get("title") or "")
        return cls(
            name=_words(tool["name"]),
            description=" ".join(description[:_FIELD_CHARACTERS].split()),
            parameters=_parameters(tool.get("inputSchema"))[:_FIELD_CHARACTERS],
        )

    @property
    def fields(self) -> dict[str, str]:
        text = f"{self.name} {self.description}"
        return {"text": text, "name": self.name, "parameters": self.parameters}

    @property
    def gist(self) -> str:
        return f"{self.name}: {self.description[:_GIST_CHARACTERS]}"


class ToolIndex:
    """Searches by words at once, and by meaning among the tools embedded so far."""

    def __init__(self, tools: Sequence[Mapping[str, Any]]) -> None:
        self._names: list[str] = [tool["name"] for tool in tools]
        self._texts = [ToolText.of(tool) for tool in tools]
        self._lexical = LexicalIndex(_FIELD_WEIGHTS, Analyzer())
        self._lexical.add((key, 0, text.fields) for key, text in enumerate(self._texts))
        self._vectors: dict[int, Vector] = {}
        self._matrix = np.empty((0, 0), dtype=np.float32)

    @property
    def unembedded(self) -> int:
        return len(self._texts) - len(self._vectors)

    def embed(self, embedder: CachedEmbedder, query: str, seconds: float) -> None:
        """Embeds for so long, first the tools that share words with the query."""
        deadline = time.monotonic() + seconds
        order = [*best_first(self._lexical.search(query, _CANDIDATES)), *range(len(self._texts))]
        gists = {key: self._texts[key].gist for key in order if key not in self._vectors}
        known = embedder.known(list(gists.values()))
        missing = [gist for gist in gists.values() if gist not in known]
        while missing and time.monotonic() < deadline:
            batch, missing = missing[:_EMBEDDING_BATCH], missing[_EMBEDDING_BATCH:]
            known.update(zip(batch, embedder.embed(batch), strict=True))
        self._vectors |= {key: known[gist] for key, gist in gists.items() if gist in known}
        self._matrix = np.array(list(self._vectors.values()))

    def search(self, query: str, embedder: CachedEmbedder | None, limit: int) -> list[str]:
        by_words = self._lexical.search(query, _CANDIDATES)
        by_meaning = self._by_meaning(query, embedder) if embedder else {}
        scores = blend((1 - _MEANING_WEIGHT, by_words), (_MEANING_WEIGHT, by_meaning))
        return [self._names[key] for key in best_first(scores)[:limit]]

    def _by_meaning(self, query: str, embedder: CachedEmbedder) -> Scores:
        if not self._vectors or not embedder.reads(query):
            return {}
        likeness = self._matrix @ embedder.model.embed([query])[0]
        return dict(zip(self._vectors, likeness.tolist(), strict=True))


def _words(identifier: str) -> str:
    return _WORD_BOUNDARY.sub(" ", identifier).strip()


def _parameters(schema: object) -> str:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(properties, dict):
        return ""
    return " ".join(
        f"{_words(name)} {entry.get('description', '') if isinstance(entry, dict) else ''}"
        for name, entry in properties.items()
    )
