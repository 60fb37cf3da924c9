"""What each replica last said about the callers who are connected to it."""

from datetime import datetime

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Database, Transaction, execute, to_json


class ConnectedCaller(Struct, frozen=True, kw_only=True):
    name: str
    display: str
    groups: tuple[str, ...]
    address: str  # of their latest request
    last_seen: datetime
    sessions: int  # open MCP sessions; a stateless client has none
    replicas: tuple[str, ...]


class ReplicaReport(Struct, frozen=True):
    name: str
    last_seen: datetime
    callers: list[ConnectedCaller]
    collector_problem: str | None = None


class Presence:
    """One row for each replica. It lapses unless the replica renews it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def publish(self, report: ReplicaReport, seconds: float) -> None:
        def write(transaction: Transaction) -> None:
            transaction.execute(
                "INSERT INTO presence (replica, report, expires) VALUES (?, ?, ?)"
                " ON CONFLICT (replica)"
                " DO UPDATE SET report = excluded.report, expires = excluded.expires",
                (report.name, to_json(report), clock.after(seconds)),
            )
            transaction.execute("DELETE FROM presence WHERE expires < ?", (clock.now(),))

        await self._database.run("write", write)

    async def withdraw(self, replica: str) -> None:
        await execute(self._database, "write", "DELETE FROM presence WHERE replica = ?", replica)

    async def reports(self) -> list[ReplicaReport]:
        statement = "SELECT report FROM presence WHERE expires >= ? ORDER BY replica"
        rows = await execute(self._database, "scan", statement, clock.now())
        return [msgspec.json.decode(text, type=ReplicaReport) for (text,) in rows]
