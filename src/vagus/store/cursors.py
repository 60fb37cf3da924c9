"""Named numbers that every replica shares, such as how far the audit log has been delivered."""

from vagus.store.database import Database, Transaction


class Cursor:
    """One stored position. It begins at 0, and only moves forward."""

    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self._database = database

    async def get(self) -> int:
        return await self._database.run("look", self.read)

    async def move(self, old: int, new: int) -> bool:
        return await self._database.run("sync", lambda each: self.advance(each, old, new))

    def read(self, transaction: Transaction) -> int:
        rows = transaction.execute("SELECT seq FROM cursors WHERE name = ?", (self.name,))
        return int(rows[0][0]) if rows else 0

    def advance(self, transaction: Transaction, old: int, new: int) -> bool:
        """Move from `old` to `new`. Return False if another process has moved it meanwhile."""
        statement = (
            "INSERT INTO cursors (name, seq) VALUES (?, ?) ON CONFLICT (name)"
            " DO UPDATE SET seq = excluded.seq WHERE cursors.seq = ? RETURNING 1"
        )
        return bool(transaction.execute(statement, (self.name, new, old)))


def increment(transaction: Transaction, name: str) -> None:
    """Move a cursor on by one. Its other writers then wait for the transaction's end."""
    statement = (
        "INSERT INTO cursors (name, seq) VALUES (?, 1) ON CONFLICT (name)"
        " DO UPDATE SET seq = cursors.seq + 1"
    )
    transaction.execute(statement, (name,))
