"""A chat client sends its whole history each time. This tells what lies behind that history."""

import hashlib
from collections.abc import Sequence

import msgspec

from vagus.agent.provenance import has_read_outside
from vagus.store.store import Store

REMEMBERED_RUNS = 10_000
EXPOSURE_SECONDS = 365 * 24 * 3600


class Conversations:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._runs: dict[str, str] = {}  # by all that was said

    def run_after(self, said: object) -> str | None:
        return self._runs.get(_digest(said))

    def remember(self, said: object, run_id: str) -> None:
        self._runs[_digest(said)] = run_id
        if len(self._runs) > REMEMBERED_RUNS:
            del self._runs[next(iter(self._runs))]

    def forget(self, said: object) -> None:
        self._runs.pop(_digest(said), None)

    async def note_exposure(self, caller: str, message: str, run_id: str) -> None:
        """If the run has read outside content, its reply to this message may repeat that.

        The note is in the store, for any replica. It goes by the user's message, as a client may
        keep only a part of the reply, or let the user edit it.
        """
        entries = await self._store.journal.read(run_id)
        if has_read_outside(entry.event for entry in entries):
            await self._store.tickets.issue(_exposure(caller, message), EXPOSURE_SECONDS)

    async def were_exposed(self, caller: str, messages: Sequence[str]) -> bool:
        for message in reversed(messages):
            if await self._store.tickets.holds(_exposure(caller, message)):
                return True
        return False


def _exposure(caller: str, message: str) -> str:
    return _digest(["exposed", caller, message.strip()])


def _digest(facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
