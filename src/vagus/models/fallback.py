"""A model with others behind it, which answer in turn while it is unavailable."""

import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from vagus.errors import VagusError
from vagus.events import Reply
from vagus.models.model import (
    CompletionRequest,
    Model,
    ModelCapabilities,
    ModelChanged,
    ProviderUnavailable,
    ignore_notice,
)

REST_SECONDS = 300  # after which the first model is tried again


class FallbackModel:
    """A `Model` that stands for whichever of several is in use. Each is opened when it is needed.

    It closes none of them, as they belong to whoever opens them.
    """

    def __init__(self, openers: Sequence[Callable[[], Awaitable[Model]]]) -> None:
        self._openers = openers
        self._position = 0
        self._failures: list[str] = []  # of the models before that position
        self._since = 0.0
        self._model: Model | None = None

    @property
    def name(self) -> str:
        assert self._model
        return self._model.name

    @property
    def capabilities(self) -> ModelCapabilities:
        assert self._model
        own = self._model.capabilities
        return replace(own, warnings=(self._notice(), *own.warnings)) if self._failures else own

    async def choose(self) -> Model:
        """Open the model that is now in use, going back to the first once it has rested."""
        if self._position and time.monotonic() - self._since > REST_SECONDS:
            self._position, self._failures = 0, []
        return await self._open_current()

    async def _open_current(self) -> Model:
        while True:
            position = self._position
            try:
                self._model = await self._openers[position]()
            except VagusError as error:
                self._give_up_on(position, error)
            else:
                return self._model

    async def reply(
        self,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_notice: Callable[[str], None] = ignore_notice,
    ) -> Reply:
        model = self._model or await self.choose()
        planned = model.capabilities
        while True:
            position = self._position
            try:
                return await model.reply(request, on_text, on_notice)
            except ProviderUnavailable as error:
                self._give_up_on(position, error)
            model = await self._open_current()
            if self._failures:
                on_notice(self._notice())
            if not _suits(request, planned, model.capabilities):
                raise ModelChanged(f'the request is too large for the fallback "{model.name}".')

    async def close(self) -> None:
        pass

    def _give_up_on(self, position: int, error: VagusError) -> None:
        """Move on to the next model, or raise every model's failure if there is none."""
        if position != self._position:  # another run has moved on already
            return
        failures = [*self._failures, str(error)]
        if position + 1 == len(self._openers):
            self._position, self._failures = 0, []
            raise ProviderUnavailable(" Then ".join(failures)) from error
        self._position, self._failures, self._since = position + 1, failures, time.monotonic()

    def _notice(self) -> str:
        return f'Using the fallback "{self.name}", after this: {" Then ".join(self._failures)}'


def _suits(request: CompletionRequest, planned: ModelCapabilities, new: ModelCapabilities) -> bool:
    """Tell whether a request that was built for one model can go to another as it is."""
    if request.tools and new.small != planned.small:
        return False
    most_tokens = len(repr(request).encode())  # no token is shorter than a byte
    return new.context_tokens >= min(planned.context_tokens, most_tokens)
