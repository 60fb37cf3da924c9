"""People's sign-ins through an issuer, with the tokens that Vagus gave their clients.

Tokens are stored as hashes. Every row expires, and expired rows go when another is added.
"""

from datetime import datetime

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.database import (
    Database,
    Row,
    Transaction,
    digest,
    execute,
    storable,
    to_json,
    where,
)

MAX_SIGN_INS = 100  # of one person; one more ends the one that was renewed longest ago
MAX_PENDING = 20_000  # of everyone together

_COLUMNS = "s.id, s.body, s.created, s.expires"


class Person(Struct, frozen=True):
    """What an issuer said of someone."""

    issuer: str
    name: str
    display: str = ""
    groups: tuple[str, ...] = ()


class Consent(Struct, frozen=True):
    """A person's leave for one client to act as them."""

    person: Person
    client_id: str
    client_name: str
    redirect_uri: str | None = None  # as the client asked, which it has to repeat with the code
    code_challenge: str | None = None


class SignIn(Struct, frozen=True):
    """A consent, for as long as it lasts. OAuth calls this a grant."""

    id: str
    consent: Consent
    created: datetime
    expires: datetime


class Renewal(Struct, frozen=True):
    """The one credential that renews a sign-in now: at first a code, and then a refresh token."""

    digest: str
    sealed: str  # the issuer's refresh token, which only that credential opens; or empty


class SignIns:
    """The tables of sign-ins and access tokens. Nothing is cached, so an end is seen at once."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(
        self, sign_in_id: str, consent: Consent, seconds: float, renewal: Renewal | None = None
    ) -> None:
        name, renewal = consent.person.name, renewal or Renewal("", "")

        def write(transaction: Transaction) -> None:
            now = clock.now()
            transaction.execute("DELETE FROM sign_ins WHERE expires <= ?", (now,))
            transaction.execute(
                "DELETE FROM sign_ins WHERE caller = ? AND id NOT IN"
                " (SELECT id FROM sign_ins WHERE caller = ? ORDER BY renewed DESC LIMIT ?)",
                (name, name, MAX_SIGN_INS - 1),
            )
            transaction.execute(
                "INSERT INTO sign_ins"
                " (id, caller, body, digest, sealed, created, renewed, expires, leased_until)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)",
                (
                    *(sign_in_id, name, to_json(consent), renewal.digest, renewal.sealed),
                    *(now, now, clock.after(seconds)),
                ),
            )

        await self._database.run("write", write)

    async def find(self, sign_in_id: str) -> tuple[SignIn, Renewal] | None:
        statement = (
            f"SELECT {_COLUMNS}, digest, sealed FROM sign_ins s WHERE id = ? AND expires > ?"
        )
        rows = await execute(self._database, "look", statement, storable(sign_in_id), clock.now())
        return (_from_row(rows[0]), Renewal(*rows[0][4:])) if rows else None

    async def of_token(self, access_token: str) -> SignIn | None:
        """Return the sign-in of an access token, if both are still valid."""
        statement = (
            f"SELECT {_COLUMNS} FROM access_tokens t JOIN sign_ins s ON s.id = t.sign_in"
            " WHERE t.digest = ? AND t.expires > ? AND s.expires > ?"
        )
        now = clock.now()
        rows = await execute(self._database, "look", statement, digest(access_token), now, now)
        return _from_row(rows[0]) if rows else None

    async def active(self, sign_in_id: str, seconds: float) -> SignIn | None:
        """Return a sign-in, if it was begun or renewed within so many seconds."""
        statement = (
            f"SELECT {_COLUMNS} FROM sign_ins s WHERE id = ? AND expires > ? AND renewed > ?"
        )
        values = (storable(sign_in_id), clock.now(), clock.after(-seconds))
        rows = await execute(self._database, "look", statement, *values)
        return _from_row(rows[0]) if rows else None

    async def listed(self, caller: str | None, limit: int) -> list[SignIn]:
        """List one caller's sign-ins, or everyone's, newest first."""
        clause, values = where({"caller = ?": caller, "expires > ?": clock.now()})
        statement = (
            f"SELECT {_COLUMNS} FROM sign_ins s WHERE {clause} ORDER BY created DESC LIMIT ?"
        )
        rows = await execute(self._database, "scan", statement, *values, limit)
        return [_from_row(row) for row in rows]

    async def lease(self, sign_in_id: str, current: Renewal, seconds: float) -> bool:
        """Take the sole right to renew a sign-in. It lapses, in case this process dies."""
        statement = (
            "UPDATE sign_ins SET leased_until = ?"
            " WHERE id = ? AND digest = ? AND leased_until <= ? RETURNING 1"
        )
        values = (clock.after(seconds), sign_in_id, current.digest, clock.now())
        return bool(await execute(self._database, "write", statement, *values))

    async def release(self, sign_in_id: str, current: Renewal) -> None:
        """Give up a lease. The same credential can be used again."""
        statement = "UPDATE sign_ins SET leased_until = 0, sealed = ? WHERE id = ? AND digest = ?"
        values = (current.sealed, sign_in_id, current.digest)
        await execute(self._database, "write", statement, *values)

    async def renew(self, renewed: SignIn, current: Renewal, following: Renewal) -> bool:
        """Replace the credential and end the lease. Returns False if the sign-in has ended."""
        statement = (
            "UPDATE sign_ins SET body = ?, digest = ?, sealed = ?, renewed = ?, expires = ?,"
            " leased_until = 0 WHERE id = ? AND digest = ? RETURNING 1"
        )
        values = (
            *(to_json(renewed.consent), following.digest, following.sealed, clock.now()),
            *(clock.to_stored(renewed.expires), renewed.id, current.digest),
        )
        return bool(await execute(self._database, "write", statement, *values))

    async def add_token(self, sign_in_id: str, access_token: str, seconds: float) -> None:
        def write(transaction: Transaction) -> None:
            transaction.execute("DELETE FROM access_tokens WHERE expires <= ?", (clock.now(),))
            transaction.execute(
                "INSERT INTO access_tokens (digest, sign_in, expires) VALUES (?, ?, ?)",
                (digest(access_token), sign_in_id, clock.after(seconds)),
            )

        await self._database.run("write", write)

    async def end(self, sign_in_id: str) -> None:
        """End a sign-in, and with it all its tokens."""
        await execute(self._database, "sync", "DELETE FROM sign_ins WHERE id = ?", sign_in_id)

    async def end_all(self, caller: str) -> int:
        """End all of a person's sign-ins, and return how many there were."""
        statement = "DELETE FROM sign_ins WHERE caller = ? RETURNING 1"
        return len(await execute(self._database, "sync", statement, storable(caller)))

    async def hold(self, key: str, body: str, seconds: float, *, bounded: bool = True) -> bool:
        """Keep a step of a sign-in for a while. Returns False if the key is taken, or all room.

        What a stranger can cause is `bounded` by MAX_PENDING.
        """

        def write(transaction: Transaction) -> bool:
            transaction.execute("DELETE FROM pending_sign_ins WHERE expires <= ?", (clock.now(),))
            count = "SELECT COUNT(*) FROM pending_sign_ins"
            if bounded and transaction.execute(count)[0][0] >= MAX_PENDING:
                return False
            statement = (
                "INSERT INTO pending_sign_ins (digest, body, expires) VALUES (?, ?, ?)"
                " ON CONFLICT (digest) DO NOTHING RETURNING 1"
            )
            row = (digest(key), storable(body), clock.after(seconds))
            return bool(transaction.execute(statement, row))

        return await self._database.run("write", write)

    async def take(self, key: str) -> str | None:
        """Remove and return what `hold` kept. Only the first to ask gets it."""
        statement = "DELETE FROM pending_sign_ins WHERE digest = ? AND expires > ? RETURNING body"
        rows = await execute(self._database, "write", statement, digest(key), clock.now())
        return rows[0][0] if rows else None


def _from_row(row: Row) -> SignIn:
    consent = msgspec.json.decode(row[1], type=Consent)
    return SignIn(row[0], consent, clock.to_datetime(row[2]), clock.to_datetime(row[3]))
