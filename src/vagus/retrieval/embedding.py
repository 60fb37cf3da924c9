"""Texts as unit vectors, so that a dot product says how alike they are in meaning."""

import hashlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from vagus.retrieval.encoder import Encoder, ModelFiles, Vector

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
LEAST_LEGIBILITY = 0.5
_MOST_TOKENS = 256


class Embedder(Protocol):
    identity: str
    """Vectors compare only if the embedders that made them have the same identity."""

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """One unit vector for each text. Raises `ModelUnavailable`."""

    def reads(self, text: str) -> bool:
        """Whether the text is in a language of the model's. If not, its vector is noise."""


class OnnxEmbedder:
    """A sentence-transformers model that was trained with mean pooling."""

    def __init__(self, files: ModelFiles) -> None:
        self._encoder = Encoder(files, _MOST_TOKENS)
        with files.weights.open("rb") as weights:
            self.identity = hashlib.file_digest(weights, "sha256").hexdigest()[:16]

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        outputs = (self._encoder.run(text) for text in texts)
        return [unit(np.atleast_2d(tokens).mean(axis=0)) for tokens in outputs]

    def reads(self, text: str) -> bool:
        return self._encoder.legibility(text) >= LEAST_LEGIBILITY


def unit(vector: Vector) -> Vector:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
