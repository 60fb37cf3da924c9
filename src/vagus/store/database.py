"""What the store needs of a database engine."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from vagus.errors import VagusError

if TYPE_CHECKING:
    from sqlalchemy import Engine

Row = Sequence[Any]
Value = TypeVar("Value")

# "look" and "write" touch a few rows by key. "scan" reads any number from one snapshot, and
# "sync" writes any number and returns only when they would survive a power cut.
Mode = Literal["look", "write", "scan", "sync"]

WAIT_SECONDS = 10  # for a lock, or for the database to answer


class StoreError(VagusError):
    """The store cannot be used. If it is only down, the next use connects again."""


class Transaction(Protocol):
    """Statements mark their parameters with `?`."""

    def execute(self, statement: str, parameters: Row = (), /) -> list[Row]: ...

    def execute_many(self, statement: str, rows: Sequence[Row], /) -> None: ...


class Database(Protocol):
    name: str  # for messages: it holds no password
    for_update: str  # ends a SELECT whose rows no other writer may touch until the commit
    begin_snapshot: str  # for a connection of `engine()`: later commits are not seen

    async def run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        """Do the work in one transaction. It may be begun again if it did not commit."""

    def write_at_once(self, work: Callable[[Transaction], Value]) -> Value | None:
        """A "write" with no wait. None if that is not to be had, and then nothing was written."""

    async def revision(self) -> str | None:
        """Of the tables, if there are any. Asking changes nothing."""

    async def migrate(self) -> None:
        """Bring the tables up to date, also when other processes try at the same moment."""

    def engine(self) -> "Engine":
        """For migrating and copying. This imports SQLAlchemy."""

    async def lock(self, name: str) -> bool:
        """Take a lock that ends with this process. False if another has it."""

    async def unlock(self, name: str) -> None: ...

    async def close(self) -> None: ...


async def execute(database: Database, mode: Mode, statement: str, *parameters: Any) -> list[Row]:
    return await database.run(mode, lambda transaction: transaction.execute(statement, parameters))


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and neither engine takes half of a surrogate pair."""
    if text.isprintable():
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def where(conditions: dict[str, Any]) -> tuple[str, list[Any]]:
    """The conditions whose one parameter is given, joined, and those parameters."""
    given = {clause: value for clause, value in conditions.items() if value is not None}
    values = [storable(value) if isinstance(value, str) else value for value in given.values()]
    return " AND ".join(given) or "TRUE", values
