"""Proof, for any replica, that Vagus handed something out and that it has not been used."""

from vagus.store import clock
from vagus.store.database import Database, Transaction, execute

_VALID = "FROM tickets WHERE digest = ? AND expires > ?"


class Tickets:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def issue(self, digest: str, seconds: float) -> None:
        def write(transaction: Transaction) -> None:
            now = clock.now()
            transaction.execute("DELETE FROM tickets WHERE expires <= ?", (now,))
            transaction.execute(
                "INSERT INTO tickets (digest, expires) VALUES (?, ?)"
                " ON CONFLICT (digest) DO UPDATE SET expires = excluded.expires",
                (digest, now + round(seconds * 1_000_000)),
            )

        await self._database.run("write", write)

    async def holds(self, digest: str) -> bool:
        statement = f"SELECT 1 {_VALID}"
        return bool(await execute(self._database, "look", statement, digest, clock.now()))

    async def redeem(self, digest: str) -> bool:
        """True for one asker only."""
        statement = f"DELETE {_VALID} RETURNING 1"
        return bool(await execute(self._database, "write", statement, digest, clock.now()))
