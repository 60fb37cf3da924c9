"""Opens the store that a config names."""

from pathlib import Path
from typing import Self

from vagus.config.secrets import Secrets
from vagus.errors import ConfigError
from vagus.extras import install_command
from vagus.sandbox.folders import home
from vagus.store.accounts import AccountRecords
from vagus.store.appending import Appender
from vagus.store.approvals import RememberedApprovals
from vagus.store.audit import AuditLog
from vagus.store.cursors import increment
from vagus.store.database import Database, StoreError
from vagus.store.definitions import Definitions
from vagus.store.erasing import Eraser
from vagus.store.feed import AuditFeed
from vagus.store.held import HeldCalls
from vagus.store.journal import Journal
from vagus.store.keys import Keys
from vagus.store.migrations import REVISIONS
from vagus.store.presence import Presence
from vagus.store.replies import Replies
from vagus.store.revocations import Revocations
from vagus.store.schedules import Schedules
from vagus.store.settings import SettingsTable
from vagus.store.signins import SignIns
from vagus.store.sqlite import Sqlite
from vagus.store.sqlite_appending import SqliteAppender
from vagus.store.tickets import Tickets
from vagus.store.turn_queue import TurnQueue
from vagus.store.usage import UsageLedger
from vagus.store.vault import Vault


class Store:
    """One database, with an attribute for each kind of record in it."""

    def __init__(self, database: Database, secrets: Secrets) -> None:
        self.database = database
        self.journal = Journal(database, secrets)
        self.sign_ins = SignIns(database)
        self.turn_queue = TurnQueue(database, secrets)
        appender = _appender_for(database)
        self.audit = AuditLog(appender, secrets)
        self.feed = AuditFeed(appender)
        self.usage = UsageLedger(appender)
        self.presence = Presence(database)
        self.approvals = RememberedApprovals(database)
        self.definitions = Definitions(database)
        self.replies = Replies(database)
        self.revocations = Revocations(database)
        self.keys = Keys(database, self.revocations)
        self.held = HeldCalls(database, self.audit)
        self.vault = Vault(database)
        self.settings = SettingsTable(database, self.vault)
        self.eraser = Eraser(database)
        self.accounts = AccountRecords(database)
        self.tickets = Tickets(database)
        self.schedules = Schedules(database)

    @classmethod
    async def open(cls, url: str | None, secrets: Secrets, *, create: bool = True) -> Self:
        """Open the store at `url`, creating or migrating its tables as needed.

        A `url` of None means the SQLite file in Vagus's home.
        """
        database = _database_for(url)
        try:
            revision = await database.revision()
            if revision is None and not create:
                raise StoreError(f"There is no store at {database.name}.")
            if revision is not None and revision not in REVISIONS:
                raise StoreError(
                    f"The store {database.name} was written by a newer Vagus (revision {revision}; "
                    f"this one knows up to {REVISIONS[-1]}). It was not changed. Upgrade Vagus."
                )
            if revision != REVISIONS[-1]:
                await database.migrate()
        except BaseException:
            await database.close()
            raise
        return cls(database, secrets)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def check(self) -> None:
        """Raise StoreError unless a call could be audited now."""
        await self.database.run("write", lambda transaction: increment(transaction, "checks"))

    async def close(self) -> None:
        """Write the queued audit records, then close the database."""
        try:
            await self.audit.drain()
        finally:
            await self.database.close()


def _appender_for(database: Database) -> Appender:
    if isinstance(database, Sqlite):
        return SqliteAppender(database)
    from vagus.store.postgres import Postgres
    from vagus.store.postgres_appending import PostgresAppender

    assert isinstance(database, Postgres)
    return PostgresAppender(database)


def _database_for(url: str | None) -> Database:
    if not url:
        return Sqlite(home() / "vagus.db")
    path = url.removeprefix("sqlite:///")
    if path not in (url, "", ":memory:"):
        return Sqlite(Path(path).expanduser().absolute())
    if url.startswith(("postgresql://", "postgres://")):
        try:
            from vagus.store.postgres import Postgres
        except ImportError as error:
            raise ConfigError(
                f"A PostgreSQL store needs an extra. Run: {install_command('cluster')}"
            ) from error
        return Postgres(url)
    raise ConfigError(
        'A store is "postgresql://USER@HOST/DATABASE" or "sqlite:///PATH". Leave "store" out to '
        "use SQLite in the home."
    )
