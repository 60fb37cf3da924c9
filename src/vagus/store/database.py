"""The `Database` protocol that each engine implements, and what builds queries and rows."""

import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import msgspec

from vagus.errors import VagusError

if TYPE_CHECKING:
    from sqlalchemy import Engine

Row = Sequence[Any]
Value = TypeVar("Value")

# The kinds of transaction:
#   "look"   reads a few rows by key
#   "write"  writes a few rows by key
#   "scan"   reads any number of rows from one snapshot
#   "sync"   writes any number of rows, and returns only when they would survive a power cut
Mode = Literal["look", "write", "scan", "sync"]

WAIT_SECONDS = 10  # for a lock, or for the database to answer


class StoreError(VagusError):
    """The store cannot be used. If it is only down, the next use connects again."""


class Transaction(Protocol):
    """An open transaction. Statements mark their parameters with `?`."""

    def execute(self, statement: str, parameters: Row = (), /) -> list[Row]: ...

    def execute_many(self, statement: str, rows: Sequence[Row], /) -> None: ...


class Database(Protocol):
    """A database engine: SQLite or PostgreSQL."""

    name: str  # for messages: it holds no password
    for_update: str  # ends a SELECT whose rows no other writer may touch until the commit
    bytewise: str  # follows a text column that is to be compared byte by byte
    begin_snapshot: str  # for a connection of `engine()`: later commits are not seen

    async def run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        """Call `work` in one transaction. It may be called again if that did not commit."""

    async def revision(self) -> str | None:
        """Return the schema's Alembic revision, or None if there are no tables. Writes nothing."""

    async def migrate(self) -> None:
        """Bring the tables up to date, also when other processes try at the same moment."""

    def engine(self) -> "Engine":
        """Return a SQLAlchemy engine, for migrating and copying. This imports SQLAlchemy."""

    async def lock(self, name: str) -> bool:
        """Take a lock that ends with this process. Returns False if another process has it."""

    async def unlock(self, name: str) -> None: ...

    async def scrub(self) -> None:
        """Drop the copies of deleted rows that the engine still keeps, if it can be told to."""

    async def close(self) -> None: ...


async def execute(database: Database, mode: Mode, statement: str, *parameters: Any) -> list[Row]:
    """Run one statement in its own transaction, and return its rows."""
    return await database.run(mode, lambda transaction: transaction.execute(statement, parameters))


def storable(text: str) -> str:
    """Escape NUL, which PostgreSQL rejects, and lone surrogates, which both engines reject."""
    if text.isprintable():
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def digest(secret: str) -> str:
    """Return what is stored in place of a token, which is too random to be guessed from it."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def where(conditions: dict[str, Any]) -> tuple[str, list[Any]]:
    """Build a WHERE clause and its parameters from the conditions whose value is not None.

    A condition with several parameters has a tuple.
    """
    given = {clause: value for clause, value in conditions.items() if value is not None}
    flat = [it for each in given.values() for it in (each if isinstance(each, tuple) else [each])]
    values = [storable(value) if isinstance(value, str) else value for value in flat]
    return " AND ".join(given) or "TRUE", values
