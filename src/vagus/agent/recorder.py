"""Records a run's events: each is masked, applied to the state, journaled, and then shown."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from vagus.config.secrets import Secrets
from vagus.events import CallSent, Event
from vagus.store.journal import Journal

AnyEvent = TypeVar("AnyEvent", bound=Event)

# Fields that are never masked: names that other events refer to, and data that must reach a
# provider byte for byte.
_VERBATIM = frozenset({"id", "run_id", "step", "status", "by", "opaque", "attachments"})


class EventRecorder:
    """The writer of one run's events.

    A single task writes them in order, so cancelling a caller never leaves a partial write.
    """

    def __init__(
        self, journal: Journal, run_id: str, secrets: Secrets, apply: Callable[[Event], None]
    ) -> None:
        self.show: Callable[[Event], None] = lambda _: None
        self.failure: Exception | None = None  # once a write has failed, nothing more may happen
        self.claim: str | None = None  # the id of the claimed record, in a delegated step
        self.posted = 0  # the number of events, without those that were replayed
        self._journal = journal
        self._run_id = run_id
        self._secrets = secrets
        self._apply = apply
        self._queue: list[Event] = []
        self._written = asyncio.Event()  # set once the latest event has been dealt with
        self._written.set()
        self._writer: asyncio.Task[None] | None = None

    def post(self, event: AnyEvent, step: str = "") -> AnyEvent:
        """Apply an event at once, queue it for the journal, and return it as recorded."""
        event = replace(self.masked(event), step=step, at=round(time.time(), 3))
        self._apply(event)
        self.posted += 1
        if not self._queue:
            self._written = asyncio.Event()
        self._queue.append(event)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return event

    async def flush(self) -> None:
        """Wait until the posted events are in the journal. Raises if any write has failed."""
        await self._written.wait()
        if self.failure:
            raise self.failure

    async def close(self) -> None:
        """Wait for pending writes, without raising if they fail."""
        await self._written.wait()

    def masked(self, event: AnyEvent) -> AnyEvent:
        """Return a copy of the event with secrets masked, as it would be recorded."""
        masked: AnyEvent = self._mask(event)
        return masked

    def _mask(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._mask, value))
        if not isinstance(value, Struct):
            return self._secrets.mask(value)
        fields = {name: each for name, each in asdict(value).items() if name not in _VERBATIM}
        return replace(value, **{name: self._mask(each) for name, each in fields.items()})

    async def _write(self) -> None:
        while self._queue:
            batch, written, self._queue = self._queue, self._written, []
            try:
                if self.failure is None:
                    sync = any(map(_needs_sync, batch))
                    await self._journal.append(self._run_id, batch, sync=sync, claim=self.claim)
                    for event in batch:
                        self.show(event)
            except Exception as error:
                self.failure = error
            finally:
                written.set()


def _needs_sync(event: Event) -> bool:
    """Return whether an event announces a side effect, and so must survive a power cut."""
    return isinstance(event, CallSent) and not event.origin["repeatable"]
