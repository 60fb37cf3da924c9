"""The hybrid index over tool definitions."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from vagus.retrieval import steps
from vagus.retrieval.embedding import CachedEmbedder, is_foreign, normalize
from vagus.retrieval.encoder import Vector
from vagus.retrieval.lexical import Analyzer, LexicalIndex
from vagus.retrieval.ranking import Scores, best_first, blend
from vagus.retrieval.translation import Translator, common_words, gloss

_FIELD_WEIGHTS = {"text": 1.0, "name": 0.2, "parameters": 0.15}
_SEMANTIC_WEIGHT = 0.75
# The weight of the whole request, in the score for one of its steps.
_WHOLE_IN_CLAUSE = 0.3
_WHOLE_IN_FILE_STEP = 0.15  # a file is written in the same way, whatever it is about
_CROSS_LANGUAGE_BOOST = 1.1  # similarity is a little lower between languages than within one
_SAMPLE_TOOLS = 200
_GLOSS_WEIGHT = 0.4
_GLOSSED_TOOLS = 50
_GLOSS_VOCABULARY = 300
_MIN_GLOSSED_WEIGHT = 0.4
_VIEW_WEIGHTS = np.array([1, 0.5, 0.5], dtype=np.float32)
_DUPLICATE_SIMILARITY = 0.7
_DUPLICATE_DISCOUNT = 0.75
_CENTRE_SMOOTHING = 20  # shrinks the mean vector of a small catalog towards zero
_CANDIDATES = 500
_GIST_CHARACTERS = 400
_FIELD_CHARACTERS = 10_000
_EMBEDDING_BATCH = 8
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")


@dataclass(frozen=True)
class ToolText:
    """The searchable text of a tool definition."""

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
    def is_foreign(self) -> bool:
        """Whether it is described in another script, and does not just quote a word of one."""
        gist = self.description[:_GIST_CHARACTERS]
        return is_foreign(gist) and len(gist.encode(errors="replace")) > 2 * len(
            gist.encode("ascii", "ignore")
        )

    @property
    def views(self) -> list[str]:
        """The texts to embed. The name and first sentence count again, as details dilute them."""
        gist = self.description[:_GIST_CHARACTERS]
        purpose = steps.SENTENCE_END.split(gist)[0][: _GIST_CHARACTERS // 2]
        return [f"{self.name}: {gist}", self.name, purpose or self.name]


class ToolVectors:
    """The vectors that one model has made of a catalog's tools so far."""

    def __init__(self, embedder: CachedEmbedder, texts: Sequence[ToolText], sample: range) -> None:
        """`sample` has the tools whose vectors stand for the whole catalog."""
        self._sample = sample
        self.embedder = embedder
        self.vectors: dict[int, Vector] = {}
        self._texts = texts
        self._matrix = np.empty((0, 0), dtype=np.float32)
        self._centre = np.empty(0, dtype=np.float32)

    def embed(self, keys: Iterable[int], deadline: float) -> int:
        """Embed these tools in order until the deadline, and return how many are left."""
        views = {key: self._texts[key].views for key in keys if key not in self.vectors}
        if not views:
            return 0
        known = self.embedder.cached([view for each in views.values() for view in each])
        missing = [each for each in views.values() if not known.keys() >= set(each)]
        while missing and time.monotonic() < deadline:
            batch = [view for each in missing[:_EMBEDDING_BATCH] for view in each]
            known.update(zip(batch, self.embedder.embed(batch), strict=True))
            del missing[:_EMBEDDING_BATCH]
        for key, each in views.items():
            if known.keys() >= set(each):
                self.vectors[key] = normalize(
                    _VIEW_WEIGHTS @ np.array([known[view] for view in each])
                )
        if vectors := list(self.vectors.values()):
            sample = [vector for key, vector in self.vectors.items() if key in self._sample]
            # What all tools have in common says nothing about which one suits a request.
            self._centre = np.sum(sample, axis=0) / np.float32(len(sample) + _CENTRE_SMOOTHING)
            self._matrix = np.array([normalize(vector - self._centre) for vector in vectors])
        return len(views.keys() - self.vectors.keys())

    def similarities(self, query: str) -> Scores:
        if not self.vectors or not self.embedder.reads(query):
            return {}
        similarity = np.vecdot(self._matrix, self.embedder.model.embed([query])[0] - self._centre)
        return dict(zip(self.vectors, similarity.tolist(), strict=True))


class ToolIndex:
    """A search index of tools: by words at once, and by meaning for those embedded so far.

    A multilingual model, if given, serves requests and tools in a script other than the Latin one.
    """

    def __init__(self, tools: Sequence[Mapping[str, Any]]) -> None:
        self._names: list[str] = [tool["name"] for tool in tools]
        self._texts = [ToolText.of(tool) for tool in tools]
        self._analyzer = Analyzer()
        self._lexical = LexicalIndex(_FIELD_WEIGHTS, self._analyzer)
        self._lexical.add((key, 0, text.fields) for key, text in enumerate(self._texts))
        self.foreign = [key for key, text in enumerate(self._texts) if text.is_foreign]
        self._main: ToolVectors | None = None
        self._multilingual: ToolVectors | None = None

    def embed(
        self, main: CachedEmbedder, multilingual: CachedEmbedder | None, query: str, seconds: float
    ) -> int:
        """Embed what a query needs for up to `seconds`, and return how many tools are left.

        Tools that share words with the query come first.
        """
        deadline = time.monotonic() + seconds
        count = len(self._texts)
        order = [*best_first(self._lexical.search(query, _CANDIDATES)), *range(count)]
        self._main = self._main or ToolVectors(main, self._texts, range(count))
        left = 0
        if multilingual:
            sample = range(0, count, 1 + count // _SAMPLE_TOOLS)
            self._multilingual = self._multilingual or ToolVectors(
                multilingual, self._texts, sample
            )
            wanted = order if is_foreign(query) else [*self.foreign, *sample]
            left = self._multilingual.embed(wanted, deadline)
        return max(left, self._main.embed(order, deadline))

    def search(self, query: str, limit: int) -> list[str]:
        """Return the names of the best tools, ranking near-duplicates of a better one lower.

        A request of several steps may need a tool for each, so each is searched for as well.
        """
        request = steps.without_file_names(query)
        whole = self._scores(request)
        parts = dict.fromkeys(steps.clauses(request), _WHOLE_IN_CLAUSE)
        parts |= dict.fromkeys(steps.file_steps(query), _WHOLE_IN_FILE_STEP)
        scores = dict(whole)
        for part, weight in parts.items():
            for key, score in self._scores(part).items():
                mixed = (1 - weight) * score + weight * whole.get(key, 0)
                scores[key] = max(scores.get(key, 0), mixed)
        best = best_first(scores)[:limit]
        varied = {
            key: scores[key] * (_DUPLICATE_DISCOUNT if self._has_duplicate(key, best[:rank]) else 1)
            for rank, key in enumerate(best)
        }
        return [self._names[key] for key in best_first(varied)]

    def _scores(self, query: str) -> Scores:
        if self._multilingual and is_foreign(query):
            return self._foreign_scores(query, self._multilingual)
        semantic = self._main.similarities(query) if self._main else {}
        if self._multilingual and self.foreign:
            across = self._multilingual.similarities(query)
            for key in across.keys() & self.foreign:
                semantic[key] = max(semantic.get(key, 0), _CROSS_LANGUAGE_BOOST * across[key])
        return self._blend(query, semantic)

    def _foreign_scores(self, query: str, multilingual: ToolVectors) -> Scores:
        across = multilingual.similarities(query)
        likely = best_first(self._blend(query, across))[:_GLOSSED_TOOLS]
        texts = (" ".join(self._texts[key].views[1:]) for key in likely)
        vocabulary = common_words(texts, self._analyzer, _GLOSS_VOCABULARY)
        words = Translator(vocabulary, self._analyzer, multilingual.embedder).translate(query)
        english = gloss(words, _MIN_GLOSSED_WEIGHT)
        glossed = self._main.similarities(english) if self._main else {}
        if glossed:  # the English model says little of a tool that is described in Chinese
            glossed |= {key: across[key] for key in self.foreign if key in across}
        semantic = blend((1 - _GLOSS_WEIGHT, across), (_GLOSS_WEIGHT, glossed))
        return self._blend(f"{query} {english}", semantic)

    def _blend(self, query: str, semantic: Scores) -> Scores:
        lexical = self._lexical.search(query, _CANDIDATES)
        return blend((1 - _SEMANTIC_WEIGHT, lexical), (_SEMANTIC_WEIGHT, semantic))

    def _has_duplicate(self, key: int, others: list[int]) -> bool:
        """Return whether `others` has another server's tool of the same name and meaning."""
        name = self._names[key].rpartition("__")[2]
        vectors = self._main.vectors if self._main else {}
        return any(
            vectors[key] @ vectors[other] > _DUPLICATE_SIMILARITY
            for other in others
            if self._names[other].endswith(f"__{name}") and vectors.keys() >= {key, other}
        )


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
