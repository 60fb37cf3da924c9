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
