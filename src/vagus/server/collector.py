"""Sends the audit log to a collector, in order and at least once.

The log itself is the queue. A stored cursor moves only when the collector has taken a batch, so an
outage or a restart loses nothing. One replica sends at a time.
"""

import asyncio
import logging

import msgspec

from vagus.config.records import Collector
from vagus.errors import VagusError
from vagus.host import Host
from vagus.net import aiohttp_session, model_route

BATCH_RECORDS = 500
IDLE_SECONDS = 0.5
MAX_RETRY_SECONDS = 10
REQUEST_SECONDS = 30

_LOCK = "audit collector"
_log = logging.getLogger("vagus")


class _TooLarge(VagusError):
    """The collector wants smaller batches."""


class AuditForwarder:
    """Delivers records for as long as `run` does, to the collector that the config names then."""

    def __init__(self, host: Host) -> None:
        self.problem: str | None = None  # why the last attempt failed
        self._host = host
        self._batch_size = BATCH_RECORDS

    async def run(self) -> None:
        delay = IDLE_SECONDS
        while True:
            try:
                while (collector := self._host.config.audit.collector) and await self._forward(
                    collector
                ):
                    self.problem = None
                self.problem, delay = None, IDLE_SECONDS
            except VagusError as error:
                problem = self._host.config.secrets.mask(str(error))
                if problem != self.problem:
                    _log.warning("Audit records wait for the collector. %s", problem)
                self.problem, delay = problem, min(delay * 2, MAX_RETRY_SECONDS)
            await asyncio.sleep(delay)

    async def _forward(self, collector: Collector) -> bool:
        """Send one batch. Return False if there is none, or another replica is the sender."""
        store = self._host.store
        if not await store.database.lock(_LOCK):  # each time, as a store that restarts forgets it
            return False
        delivered = await store.feed.delivered.get()
        page = await store.feed.read(str(delivered), self._batch_size)
        if not page.records:
            return False
        try:
            await _post(collector, msgspec.json.Encoder().encode_lines(page.records))
        except _TooLarge:
            if len(page.records) == 1:
                raise
            self._batch_size = len(page.records) // 2
        else:
            await store.feed.delivered.move(delivered, page.records[-1].seq)
            self._batch_size = min(self._batch_size + 1, BATCH_RECORDS)
        return True


async def _post(collector: Collector, body: bytes) -> None:
    import aiohttp

    headers = {"Content-Type": "application/x-ndjson"} | collector.headers
    try:
        async with (
            aiohttp_session(model_route(collector.url), total_seconds=REQUEST_SECONDS) as session,
            # A redirect turns a POST into a GET, whose 200 would pass for a delivery.
            session.post(collector.url, data=body, headers=headers, allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = str(error) or f"no answer in {REQUEST_SECONDS} s"
        raise VagusError(f"It cannot be reached: {cause}.") from error
    if status == 413:
        raise _TooLarge("It refuses a single record as too large. Raise its limit on a body.")
    if not 200 <= status < 300:
        raise VagusError(f"It answers with HTTP {status}.")
