"""Which caller has linked an account at which server. The credentials are in the vault."""

from datetime import datetime
from functools import partial

from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Database, Row, Transaction, execute, storable, where
from vagus.store.vault import lock_vault

_SELECT = "SELECT caller, server, target, linked, rejection, seq FROM accounts"


class AccountRecord(Struct, frozen=True):
    """One caller's account at one server."""

    caller: str
    server: str
    target: str  # a digest of where the credential may be sent
    linked: datetime | None
    rejection: str  # the server's last refusal as JSON, until the caller links anew
    seq: int  # rises with each link and unlink, across the table


class AccountRecords:
    """The table of accounts. An unlinked one keeps its row, so that other replicas notice."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, caller: str, server: str) -> AccountRecord | None:
        statement = f"{_SELECT} WHERE caller = ? AND server = ?"
        rows = await execute(self._database, "look", statement, storable(caller), storable(server))
        return _decode(rows[0]) if rows else None

    async def of(self, caller: str) -> list[AccountRecord]:
        statement = f"{_SELECT} WHERE caller = ? ORDER BY server"
        rows = await execute(self._database, "look", statement, storable(caller))
        return list(map(_decode, rows))

    async def changed_after(self, seq: int) -> list[AccountRecord]:
        """Return the accounts that were linked or unlinked after `seq`, in that order."""
        statement = f"{_SELECT} WHERE seq > ? ORDER BY seq"
        return list(map(_decode, await execute(self._database, "look", statement, seq)))

    async def link(self, caller: str, server: str, target: str) -> None:
        """Record that the vault now has the caller's credential."""

        def write(transaction: Transaction) -> None:
            seq = _next_seq(self._database, transaction)
            transaction.execute(
                "INSERT INTO accounts (caller, server, target, linked, seq) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (caller, server) DO UPDATE SET target = excluded.target,"
                " linked = excluded.linked, seq = excluded.seq, rejection = ''",
                (storable(caller), storable(server), target, clock.now(), seq),
            )

        await self._database.run("sync", write)

    async def note_rejection(self, caller: str, server: str, rejection: str) -> None:
        """Keep a server's refusal for the next login, which any replica may begin."""
        statement = (
            "INSERT INTO accounts (caller, server, rejection) VALUES (?, ?, ?)"
            " ON CONFLICT (caller, server) DO UPDATE SET rejection = excluded.rejection"
        )
        values = map(storable, (caller, server, rejection))
        await execute(self._database, "write", statement, *values)

    async def drop(self, *, caller: str | None = None, server: str | None = None) -> None:
        """Unlink the accounts of a caller, at a server, or both, and delete their credentials."""
        await self._database.run("sync", partial(drop_accounts, self._database, caller, server))


def drop_accounts(
    database: Database, caller: str | None, server: str | None, transaction: Transaction
) -> None:
    """Do `AccountRecords.drop` as part of a larger transaction."""
    assert caller or server
    seq = _next_seq(database, transaction)
    clause, values = where({"caller = ?": caller, "server = ?": server})
    transaction.execute(
        f"UPDATE accounts SET linked = NULL, seq = ? WHERE {clause}", (seq, *values)
    )
    clause, values = where({"owner = ?": caller, "topic = ?": server and topic_of(server)})
    transaction.execute(f"DELETE FROM vault WHERE {clause}", values)


def topic_of(server: str) -> str:
    """Return the vault's topic for the credentials of a server's accounts."""
    return f"accounts/{server}"


def _next_seq(database: Database, transaction: Transaction) -> int:
    lock_vault(database, transaction)  # so that the numbers are committed in order
    return int(transaction.execute("SELECT max(seq) FROM accounts")[0][0] or 0) + 1


def _decode(row: Row) -> AccountRecord:
    caller, server, target, linked, rejection, seq = row
    since = None if linked is None else clock.to_datetime(linked)
    return AccountRecord(caller, server, target, since, rejection, seq)
