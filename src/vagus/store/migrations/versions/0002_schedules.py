"""The table of schedules."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0002"
down_revision = "0001"


def _create_replies() -> None:
    op.create_table(
        "replies",
        Column("digest", Text, primary_key=True),
        Column("request", Text, nullable=False),
        Column("status", BigInteger),
        Column("body", Text, nullable=False, server_default=""),
        Column("expires", BigInteger, nullable=False, index=True),
    )


def upgrade() -> None:
    _create_replies()
    op.create_table(
        "schedules",
        Column("cluster", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("cron", Text, nullable=False, server_default=""),
        Column("job", Text, nullable=False, server_default="{}"),
        Column("due", BigInteger),
        Column("fired", BigInteger),
        Column("run", Text, nullable=False, server_default=""),
        Column("problem", Text, nullable=False, server_default=""),
    )
    _erasable_audit()
    _administration()


def _erasable_audit() -> None:
    """Add columns only. The records of format 1 keep their values, and so their hashes."""
    op.add_column("audit", Column("context", Text))
    op.add_column("audit", Column("seal", Text))
    for table in ("audit", "audit_head"):
        op.add_column(table, Column("chain", BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "cursors",
        Column("name", Text, primary_key=True),
        Column("chain", BigInteger, primary_key=True, server_default="0"),
        Column("seq", BigInteger, nullable=False),
    )


def _administration() -> None:
    op.create_table(
        "settings",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("body", Text, nullable=False),
    )
    key = ("day", "caller", "member_of", "server", "model")
    counters = ("calls", "refused", "requests", "input_tokens", "output_tokens", "nanodollars")
    op.create_table(
        "usage_days",
        *(Column(name, Text, primary_key=True) for name in key),
        Column("display", Text, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in (*counters, "unpriced")),
    )
    op.create_table(
        "presence",
        Column("replica", Text, primary_key=True),
        Column("report", Text, nullable=False),
        Column("expires", BigInteger, nullable=False),
    )
