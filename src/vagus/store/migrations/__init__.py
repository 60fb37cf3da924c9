"""The store's tables, as Alembic migrations that serve both engines.

To change a table, add a file to `versions/`, name it in `REVISIONS`, and run
`python -m vagus.store.migrations` to regenerate `sqlite.sql`.
"""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from vagus.store.database import StoreError

if TYPE_CHECKING:
    from alembic.config import Config
    from sqlalchemy import Engine

REVISIONS = ("0001", "0002")  # oldest first
TABLES = (
    "runs",
    "events",
    "orders",
    "audit",
    "audit_head",
    "cursors",
    "settings",
    "usage_days",
    "presence",
    "sign_ins",
    "access_tokens",
    "pending_sign_ins",
    "approvals",
    "definitions",
    "api_keys",
    "revocations",
    "held_calls",
    "vault_head",
    "vault",
    "accounts",
    "tickets",
    "replies",
    "schedules",
)

FOLDER = Path(__file__).parent
SQLITE_SCRIPT = FOLDER / "sqlite.sql"


def upgrade(engine: "Engine", lock: str) -> None:
    """Apply the missing migrations in one transaction.

    `lock` is a SQL statement that keeps other processes out meanwhile.
    """
    from alembic import command
    from sqlalchemy.exc import DBAPIError

    config = _config()
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(lock)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except DBAPIError as error:
        raise StoreError(f"The store could not be upgraded: {error.orig}") from error


def sqlite_statements() -> list[str]:
    """Return the statements that create the current schema in an empty SQLite file."""
    return SQLITE_SCRIPT.read_text(encoding="utf-8").split(";")


def render_sqlite_script() -> str:
    """Generate the text of `sqlite.sql` from the migrations."""
    from alembic import command

    config = _config()
    config.output_buffer = script = io.StringIO()
    command.upgrade(config, "head", sql=True)
    lines = ["-- Written by `python -m vagus.store.migrations`.", *script.getvalue().splitlines()]
    return "".join(f"{line.rstrip()}\n" for line in lines if line)


def _config() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    return config
