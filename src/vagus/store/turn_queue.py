"""The queue of turn requests for workers. It is in the store, so Temporal never sees a message."""

from typing import Any

import msgspec
from msgspec import Struct

from vagus.config.secrets import Secrets
from vagus.store import clock
from vagus.store.database import Database, Transaction, execute
from vagus.store.journal import masked_json, title_from


class QueuedTurn(Struct, frozen=True):
    """A turn request that no worker has finished yet."""

    number: int  # from 1, within its run
    body: dict[str, Any]
    # The length of the run's journal when it was placed, and when a worker first took it.
    placed: int
    taken: int


class TurnQueue:
    """Each run's turn requests, in order. A closed request keeps its row, but not its body."""

    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database = database
        self._secrets = secrets

    async def place(self, run_id: str, request: Struct, message: str = "") -> None:
        """Queue a request, and mark the run as running. `message` titles a run with no title."""
        title, body = title_from(self._secrets, message), masked_json(self._secrets, request)

        def write(transaction: Transaction) -> None:
            [(length,)] = transaction.execute(
                "UPDATE runs SET status = 'running', updated = ?,"
                " title = COALESCE(NULLIF(title, ''), ?) WHERE id = ? RETURNING length",
                (clock.now(), title, run_id),
            )
            transaction.execute(
                "INSERT INTO orders (run, number, body, placed)"
                " SELECT ?, COUNT(*) + 1, ?, ? FROM orders WHERE run = ?",
                (run_id, body, length, run_id),
            )

        await self._database.run("sync", write)

    async def take(self, run_id: str) -> QueuedTurn | None:
        """Return the oldest open request, even if it was taken before. Hold the run's claim."""
        statement = (
            "UPDATE orders SET taken = COALESCE(taken, (SELECT length FROM runs WHERE id = run))"
            " WHERE run = ? AND number ="
            " (SELECT MIN(number) FROM orders WHERE run = ? AND body IS NOT NULL)"
            " RETURNING number, body, placed, taken"
        )
        rows = await execute(self._database, "write", statement, run_id, run_id)
        for number, body, placed, taken in rows:
            return QueuedTurn(number, msgspec.json.decode(body), placed, taken)
        return None

    async def untaken(self, run_id: str) -> list[tuple[int, dict[str, Any]]]:
        """Return the number and body of each open request that no worker has taken yet."""
        statement = (
            "SELECT number, body FROM orders"
            " WHERE run = ? AND body IS NOT NULL AND taken IS NULL ORDER BY number"
        )
        rows = await execute(self._database, "look", statement, run_id)
        return [(number, msgspec.json.decode(body)) for number, body in rows]

    async def close(self, run_id: str, number: int | None = None) -> None:
        """Close the request with that number, or else all of the run's requests."""
        statement = "UPDATE orders SET body = NULL WHERE run = ? AND number = COALESCE(?, number)"
        await execute(self._database, "write", statement, run_id, number)

    async def count(self, run_id: str) -> tuple[int, int]:
        """Return how many requests the run has ever had, and how many are open."""
        statement = "SELECT COUNT(*), COUNT(body) FROM orders WHERE run = ?"
        [(ever, still_open)] = await execute(self._database, "look", statement, run_id)
        return ever, still_open
