"""Compares sentences across languages, with a model that is loaded only when that is needed."""

from collections.abc import Sequence

from vagus.retrieval.embedding import MULTILINGUAL_MODEL, CachedEmbedder, OnnxEmbedder
from vagus.retrieval.encoder import ModelUnavailable
from vagus.retrieval.loading import BackgroundLoader

_DOWNLOAD_SECONDS = 30


class CrossLanguageSimilarity:
    """The `Similarity` that the citation check uses."""

    def __init__(self) -> None:
        self._model = BackgroundLoader(MULTILINGUAL_MODEL, OnnxEmbedder)

    def __call__(self, claim: str, sentences: Sequence[str]) -> list[float] | None:
        try:
            embedder = CachedEmbedder(self._model.get(_DOWNLOAD_SECONDS))
        except ModelUnavailable:
            return None
        vector, *others = embedder.embed([claim, *sentences])
        return [float(vector @ other) for other in others]
