"""A gateway's work beside its requests: the collector, retention, and saying who is connected."""

import asyncio
import logging
import os
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from vagus.background import BackgroundTasks
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.server.collector import AuditForwarder
from vagus.server.refusals import Refusals
from vagus.store.presence import ConnectedCaller, ReplicaReport

CONNECTED_SECONDS = 300  # after their last request, for a caller with no session
REPORT_SECONDS = 5
COUNTING_SECONDS = 60
RETENTION_SECONDS = 3600

_COUNTING_LOCK = "counting"
_RETENTION_LOCK = "retention"
_log = logging.getLogger("vagus")


class Upkeep:
    """Owns the periodic tasks of one replica."""

    def __init__(self, host: Host, refusals: Refusals) -> None:
        self.seen: dict[str, tuple[Caller, float]] = {}  # each caller's last request, and its time
        self._replica = f"{socket.gethostname()}-{os.urandom(3).hex()}"
        self._host = host
        self._refusals = refusals
        self._forwarder = AuditForwarder(host)
        self._sessions: Callable[[], Counter[str]] = Counter
        self._tasks = BackgroundTasks()

    def start(self, sessions: Callable[[], Counter[str]]) -> None:
        """Start the tasks. `sessions` counts each caller's open MCP sessions."""
        self._sessions = sessions
        self._tasks.start(self._forwarder.run())
        self._tasks.start(_repeat(self.report, REPORT_SECONDS))
        self._tasks.start(_repeat(self._refusals.end_window, REPORT_SECONDS))
        self._tasks.start(_repeat(self._count_calls, COUNTING_SECONDS))
        self._tasks.start(_repeat(self.apply_retention, RETENTION_SECONDS, at_once=True))

    async def close(self) -> None:
        await self._tasks.close()
        await self._refusals.end_window(now=True)
        with suppress(VagusError, TimeoutError):  # the report lapses by itself
            async with asyncio.timeout(1):
                await self._host.store.presence.withdraw(self._replica)

    async def report(self) -> None:
        """Tell the other replicas, through the store, who is connected to this one."""
        sessions, oldest = self._sessions(), time.time() - CONNECTED_SECONDS
        is_revoked = self._host.store.revocations.is_revoked
        for name, (_, at) in list(self.seen.items()):
            if (at < oldest and not sessions[name]) or await is_revoked(name):
                self.seen.pop(name, None)
        callers = [
            ConnectedCaller(
                name=caller.name,
                display=caller.label,
                groups=caller.groups,
                address=caller.address,
                last_seen=datetime.fromtimestamp(at, UTC),
                sessions=sessions[caller.name],
                replicas=(self._replica,),
            )
            for caller, at in self.seen.values()
        ]
        report = ReplicaReport(self._replica, datetime.now(UTC), callers, self._forwarder.problem)
        await self._host.store.presence.publish(report, 3 * REPORT_SECONDS)

    async def _count_calls(self) -> None:
        """Bring the usage totals up to date, unless another replica is reading the same records."""
        store = self._host.store
        if await store.database.lock(_COUNTING_LOCK):
            try:
                await store.usage.count_calls()
            finally:
                await store.database.unlock(_COUNTING_LOCK)

    async def apply_retention(self) -> None:
        """Delete the runs and audit records that are past their time, on one replica at a time."""
        config, store, now = self._host.config, self._host.store, datetime.now(UTC)
        run_days, audit_days = config.retention.run_days, config.retention.audit_days
        if not (run_days or audit_days) or not await store.database.lock(_RETENTION_LOCK):
            return
        from vagus.runs.erasure import delete_old_runs, prune_audit

        try:
            if run_days:
                before = now - timedelta(days=run_days)
                if deleted := await delete_old_runs(self._host.runs, before):
                    details = {"runs": deleted, "before": before.isoformat()}
                    await store.audit.record_event(
                        "admin", "delete_old_runs", caller="[retention]", details=details
                    )
            if audit_days:
                before = now - timedelta(days=audit_days)
                oldest = (await store.feed.read(limit=1)).records
                if oldest and oldest[0].time < before:  # pruning first checks the whole chain
                    await prune_audit(store, config, before, "[retention]")
        finally:
            await store.database.unlock(_RETENTION_LOCK)


async def _repeat(
    work: Callable[[], Awaitable[object]], seconds: float, *, at_once: bool = False
) -> None:
    """Do some work at intervals. A failure is logged once, and the work is tried again."""
    problem = ""
    await asyncio.sleep(0 if at_once else seconds)
    while True:
        try:
            await work()
            problem = ""
        except VagusError as error:
            if str(error) != problem:
                _log.warning("%s", problem := str(error))
        await asyncio.sleep(seconds)
