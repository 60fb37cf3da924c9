"""A model that loads in the background, so that a slow download never holds up a search."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from vagus.retrieval.encoder import ModelFiles, ModelUnavailable, find_model

Model = TypeVar("Model")

_REPORT_SECONDS = 0.5


class BackgroundLoader(Generic[Model]):
    """Finds or downloads a model's files in a thread, and builds the model on first use."""

    def __init__(self, name: str, build: Callable[[ModelFiles], Model]) -> None:
        self._name = name
        self._build = build
        self._files: Future[ModelFiles] | None = None
        self._model: Model | None = None
        self._arrived = ""

    def get(
        self,
        timeout_seconds: float | None,
        on_status: Callable[[str], None] = lambda status: None,
    ) -> Model:
        """Return the model, or raise `ModelUnavailable`.

        Only the first caller waits for a download, for `timeout_seconds`. With None, a caller
        always waits, tries a failed download again, and is told through `on_status` how far it is.
        """
        if self._model is None:
            self._model = self._build(self._wait_for_files(timeout_seconds, on_status))
        return self._model

    def _wait_for_files(
        self, timeout_seconds: float | None, on_status: Callable[[str], None]
    ) -> ModelFiles:
        if self._files is None or (timeout_seconds is None and self._files.done()):
            self._files = Future()
            # A download cannot be cancelled, and must not keep the program from ending.
            threading.Thread(target=self._find, args=[self._files], daemon=True).start()
        elif timeout_seconds is not None:
            timeout_seconds = 0
        while timeout_seconds is None and not wait([self._files], _REPORT_SECONDS).done:
            on_status(f"Downloading {self._name.rpartition('/')[2]}{self._arrived}")
        try:
            return self._files.result(timeout_seconds)
        except TimeoutError:
            raise ModelUnavailable(f"{self._name} is still downloading{self._arrived}") from None

    def _find(self, files: Future[ModelFiles]) -> None:
        def on_download(done: int, size: int) -> None:
            self._arrived = f" ({done / 1e6:.0f} of {size / 1e6:.0f} MB)"

        try:
            files.set_result(find_model(self._name, on_download))
        except Exception as error:
            files.set_exception(error)
