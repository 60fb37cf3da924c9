"""Audits refused requests, within bounds that keep a flood from filling the store."""

import time
from collections import Counter
from contextlib import suppress

from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.store.database import StoreError

WINDOW_SECONDS = 600
MAX_FROM_ONE = 20  # records in a window, for one caller or address
MAX_FROM_ALL = 100  # records in a window, for all strangers together; callers have as many again
UNKNOWN = "[unknown]"  # no key can have this name

_COUNTED_SOURCES = 1000
_NAMED_SOURCES = 20


class Refusals:
    """Records each refusal up to the bounds, and one summary of the rest when the window ends."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._began = time.monotonic()
        self._recorded: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
        self._skipped: Counter[str] = Counter()

    async def record(
        self, address: str, request: str, cause: str, caller: Caller | None = None
    ) -> None:
        """Record a refusal. `request` is the method and path, without the query."""
        await self.end_window()
        source, recorded = caller.name if caller else address, self._recorded[caller is None]
        if recorded[source] >= MAX_FROM_ONE or recorded.total() >= MAX_FROM_ALL:
            has_room = address in self._skipped or len(self._skipped) < _COUNTED_SOURCES
            self._skipped[address if has_room else "others"] += 1
            return
        recorded[source] += 1
        with suppress(StoreError):  # the request is refused either way
            await self._host.store.audit.record_event(
                "auth",
                "refused",
                caller=caller.name if caller else UNKNOWN,
                display=caller.display if caller else "",
                address=address,
                details={"request": request[:200], "cause": cause[:300]},
                outcome="denied",
            )

    async def end_window(self, *, now: bool = False) -> None:
        """Begin a new window if it is time, and record how many refusals the old one skipped."""
        if not now and time.monotonic() - self._began < WINDOW_SECONDS:
            return
        skipped, self._skipped = self._skipped, Counter()
        self._began = time.monotonic()
        for recorded in self._recorded.values():
            recorded.clear()
        if skipped:
            details = {"count": skipped.total(), "from": dict(skipped.most_common(_NAMED_SOURCES))}
            with suppress(StoreError):
                await self._host.store.audit.record_event(
                    "auth", "more_refused", caller=UNKNOWN, details=details, outcome="denied"
                )
