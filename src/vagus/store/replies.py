"""The replies to API requests that carry an idempotency key, for any replica to give again."""

from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Database, Transaction, execute


class StoredReply(Struct, frozen=True):
    """What is known of the first request that had a key."""

    request: str  # its digest
    status: int | None  # None: it has not been answered
    body: str


class Replies:
    """The table of replies, each identified by a digest of its caller and its key."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, digest: str, request: str, seconds: float) -> bool:
        """Take a key for `seconds`, and delete the expired ones. Only the first gets True."""

        def write(transaction: Transaction) -> bool:
            transaction.execute("DELETE FROM replies WHERE expires <= ?", (clock.now(),))
            rows = transaction.execute(
                "INSERT INTO replies (digest, request, expires) VALUES (?, ?, ?)"
                " ON CONFLICT (digest) DO NOTHING RETURNING 1",
                (digest, request, clock.after(seconds)),
            )
            return bool(rows)

        return await self._database.run("write", write)

    async def save(self, digest: str, status: int, body: str) -> None:
        statement = "UPDATE replies SET status = ?, body = ? WHERE digest = ?"
        await execute(self._database, "write", statement, status, body, digest)

    async def release(self, digest: str) -> None:
        """Free the key of a request that did nothing."""
        await execute(self._database, "write", "DELETE FROM replies WHERE digest = ?", digest)

    async def find(self, digest: str) -> StoredReply | None:
        statement = "SELECT request, status, body FROM replies WHERE digest = ?"
        rows = await execute(self._database, "look", statement, digest)
        return StoredReply(*rows[0]) if rows else None
