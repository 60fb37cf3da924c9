"""Approvals that a caller asked Vagus to remember."""

import hashlib
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from vagus.store import clock
from vagus.store.database import Database, execute, storable, where

_KEY = "caller = ? AND server = ? AND kind = ? AND name = ?"
# Release 0.1.0 wrote only the hash. That of any other server's tool is also in `definitions`.
_CARRY_OVER = (
    f"UPDATE approvals SET fingerprint = ? WHERE {_KEY} AND fingerprint IN (?, ?)"
    " AND NOT EXISTS (SELECT 1 FROM definitions AS seen WHERE seen.server = approvals.server"
    " AND seen.name = approvals.name AND seen.fingerprint = approvals.fingerprint) RETURNING 1"
)


class Subject(Struct, frozen=True):
    """What an approval covers: one caller's use of one tool, prompt or resource."""

    caller: str
    server: str
    kind: str
    name: str


class RememberedApproval(Struct, frozen=True):
    """A stored "always allow" answer."""

    id: str
    subject: Subject
    created: datetime


class RememberedApprovals:
    """The table of remembered approvals.

    Nothing is cached, so a revocation takes effect at once in every process.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    async def grant(self, subject: Subject, fingerprint: str) -> None:
        """Remember an approval, valid only while the definition has this fingerprint."""
        statement = (
            "INSERT INTO approvals (caller, server, kind, name, fingerprint, created)"
            " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (caller, server, kind, name)"
            " DO UPDATE SET fingerprint = excluded.fingerprint, created = excluded.created"
        )
        await execute(self._database, "write", statement, *_key(subject), fingerprint, clock.now())

    async def holds(self, subject: Subject, fingerprint: str) -> bool:
        """Return whether an approval exists for this subject and fingerprint.

        The fingerprint of a tool that comes with Vagus is `RELEASE HASH`. An upgrade rewords such
        tools, so an approval from another release passes to the definition that this one has.
        """
        statement = f"SELECT fingerprint FROM approvals WHERE {_KEY}"
        rows = await execute(self._database, "look", statement, *_key(subject))
        if not rows or rows[0][0] == fingerprint:
            return bool(rows)
        release, stored = fingerprint.rpartition(" ")[0], rows[0][0]
        if release in ("", stored.rpartition(" ")[0]):
            return False
        values = (fingerprint, *_key(subject), stored, fingerprint)
        return bool(await execute(self._database, "write", _CARRY_OVER, *values))

    async def revoke(self, subject: Subject) -> None:
        statement = f"DELETE FROM approvals WHERE {_KEY}"
        await execute(self._database, "sync", statement, *_key(subject))

    async def granted(self, caller: str | None = None) -> list[RememberedApproval]:
        """List the approvals of one caller, or of all callers."""
        clause, values = where({"caller = ?": caller})
        statement = (
            f"SELECT caller, server, kind, name, created FROM approvals WHERE {clause}"
            " ORDER BY caller, server, kind, name"
        )
        return [
            RememberedApproval(_short_id(key), Subject(*key), clock.to_datetime(created))
            for *key, created in await execute(self._database, "scan", statement, *values)
        ]


def _key(subject: Subject) -> list[str]:
    return [storable(part) for part in astuple(subject)]


def _short_id(key: list[str]) -> str:
    return hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:8]
