"""Expiring tickets, by which any replica can check that Vagus issued a value."""

from collections.abc import Sequence

from vagus.store import clock
from vagus.store.database import Database, Transaction, execute

_VALID = "FROM tickets WHERE digest = ? AND expires > ?"


class Tickets:
    """The table of tickets, each identified by a digest of what was issued."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def issue(self, digest: str, seconds: float) -> None:
        """Store a ticket that is valid for `seconds`, and delete the expired ones."""

        def write(transaction: Transaction) -> None:
            transaction.execute("DELETE FROM tickets WHERE expires <= ?", (clock.now(),))
            transaction.execute(
                "INSERT INTO tickets (digest, expires) VALUES (?, ?)"
                " ON CONFLICT (digest) DO UPDATE SET expires = excluded.expires",
                (digest, clock.after(seconds)),
            )

        await self._database.run("write", write)

    async def holds(self, digest: str) -> bool:
        """Return whether a ticket is valid, without using it up."""
        statement = f"SELECT 1 {_VALID}"
        return bool(await execute(self._database, "look", statement, digest, clock.now()))

    async def starting_with(self, prefixes: Sequence[str], limit: int) -> list[str]:
        """Return the valid tickets that start with any prefix, those that last longest first."""
        if not prefixes:
            return []
        digest = f"digest{self._database.bytewise}"
        ranges = " OR ".join([f"({digest} >= ? AND {digest} < ?)"] * len(prefixes))
        bounds = [end for each in prefixes for end in (each, each[:-1] + chr(ord(each[-1]) + 1))]
        # The `+` keeps SQLite from reading the whole table through the index on `expires`.
        statement = (
            f"SELECT digest FROM tickets WHERE ({ranges}) AND +expires > ?"
            " ORDER BY +expires DESC LIMIT ?"
        )
        rows = await execute(self._database, "look", statement, *bounds, clock.now(), limit)
        return [row[0] for row in rows]

    async def redeem(self, digest: str) -> bool:
        """Use up a ticket. Returns True only to the first caller, and only if it is valid."""
        statement = f"DELETE {_VALID} RETURNING 1"
        return bool(await execute(self._database, "write", statement, digest, clock.now()))
