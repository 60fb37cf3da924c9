"""A model that loads in the background, so that a slow download never holds up a search."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from vagus.retrieval.encoder import ModelFiles, ModelUnavailable, find_model

Model = TypeVar("Model")


class BackgroundLoader(Generic[Model]):
    """Finds or downloads a model's files in a thread, and builds the model on first use."""

    def __init__(self, name: str, build: Callable[[ModelFiles], Model]) -> None:
        self._name = name
        self._build = build
        self._files: Future[ModelFiles] | None = None
        self._model: Model | None = None

    def get(self, timeout_seconds: float | None) -> Model:
        """Return the model, or raise `ModelUnavailable`.

        Only the first caller waits for a download, for `timeout_seconds`. With None, a caller
        always waits, and tries a failed download again.
        """
        if self._model is None:
            self._model = self._build(self._wait_for_files(timeout_seconds))
        return self._model

    def _wait_for_files(self, timeout_seconds: float | None) -> ModelFiles:
        if self._files is None or (timeout_seconds is None and self._files.done()):
            self._files = Future()
            # A download cannot be cancelled, and must not keep the program from ending.
            threading.Thread(target=self._find, args=[self._files], daemon=True).start()
        elif timeout_seconds is not None:
            timeout_seconds = 0
        try:
            return self._files.result(timeout_seconds)
        except TimeoutError:
            raise ModelUnavailable(f"{self._name} is still downloading") from None

    def _find(self, files: Future[ModelFiles]) -> None:
        try:
            files.set_result(find_model(self._name))
        except Exception as error:
            files.set_exception(error)
