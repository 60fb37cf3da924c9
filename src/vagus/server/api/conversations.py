"""Links the history that a chat client sends with each request to the run that produced it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from vagus.agent.provenance import has_read_outside
from vagus.store.journal import RunNotFound
from vagus.store.store import Store

REMEMBERED_RUNS = 10_000
EXPOSURE_SECONDS = 365 * 24 * 3600


class Conversations:
    """Finds a history's run, and records which conversations have read outside content."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[str, str] = {}  # by all that was said

    async def run_after(self, history: object) -> str | None:
        """Return the id of the run that ended with exactly this history, if it is known."""
        if run_id := self._runs.get(_digest(history)):
            with suppress(RunNotFound):  # it has been deleted
                return (await self._store.journal.find(run_id)).id
        return None

    def remember(self, history: object, run_id: str) -> None:
        self._runs[_digest(history)] = run_id
        if len(self._runs) > REMEMBERED_RUNS:
            del self._runs[next(iter(self._runs))]

    def forget(self, history: object) -> None:
        self._runs.pop(_digest(history), None)

    async def note_exposure(self, caller: str, message: str, run_id: str) -> None:
        """Record that the reply to a message may repeat outside content, if its run read any.

        The note is in the store, for any replica. It is keyed by the user's message, as a client
        may keep only a part of the reply, or let the user edit it.
        """
        entries = await self._store.journal.read(run_id)
        if has_read_outside(entry.event for entry in entries):
            await self._store.tickets.issue(_exposure(caller, message), EXPOSURE_SECONDS)

    async def were_exposed(self, caller: str, messages: Sequence[str]) -> bool:
        """Return whether `note_exposure` has recorded any of these messages."""
        for message in reversed(messages):
            if await self._store.tickets.holds(_exposure(caller, message)):
                return True
        return False


def _exposure(caller: str, message: str) -> str:
    return _digest(["exposed", caller, message.strip()])


def _digest(facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
