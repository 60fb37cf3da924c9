"""A cross-encoder, which reads a query and a passage together: slower, and more exact."""

import numpy as np

from vagus.retrieval.embedding import LEAST_LEGIBILITY
from vagus.retrieval.encoder import Encoder, ModelFiles

_MOST_TOKENS = 512


class Reranker:
    def __init__(self, files: ModelFiles) -> None:
        self._encoder = Encoder(files, _MOST_TOKENS)

    def reads(self, text: str) -> bool:
        return self._encoder.legibility(text) >= LEAST_LEGIBILITY

    def relevance(self, query: str, passage: str) -> float:
        """The model's logit: higher is better."""
        return float(np.ravel(self._encoder.run(query, passage))[-1])
