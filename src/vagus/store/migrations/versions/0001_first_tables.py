"""The first tables. Times are microseconds since 1970."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, ForeignKey, Integer, Text, text

revision = "0001"
down_revision = None

_NUMBER = BigInteger().with_variant(Integer(), "sqlite")  # there, only INTEGER names the row id


def upgrade() -> None:
    _journal()
    _audit()
    op.create_table(
        "approvals",
        Column("caller", Text, primary_key=True),
        Column("server", Text, primary_key=True),
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        _required("fingerprint", Text),
        _required("created", _NUMBER),
    )
    op.create_table(
        "definitions",
        Column("server", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        _required("fingerprint", Text),
        _required("definition", Text),
        _required("accepted", Integer),
    )
    op.create_table(
        "api_keys",
        Column("name", Text, primary_key=True),
        Column("hash", Text, nullable=False, unique=True),
        _required("member_of", Text),
        _required("created", _NUMBER),
    )
    op.create_table(
        "tickets", Column("digest", Text, primary_key=True), _required("expires", _NUMBER)
    )
    op.create_index("tickets_by_expiry", "tickets", ["expires"])


def _journal() -> None:
    op.create_table(
        "runs",
        Column("id", Text, primary_key=True),
        _required("caller", Text),
        _required("kind", Text),
        _required("title", Text),
        Column("parent", Text),
        _required("brief", Text),
        _required("status", Text),
        _required("usage", Text),
        _required("created", _NUMBER),
        _required("updated", _NUMBER),
        _required("length", _NUMBER),
        Column("holder", Text),
    )
    op.create_index("runs_by_parent", "runs", ["parent", "created", "id"])
    op.create_index("runs_by_caller", "runs", ["caller", "parent", "created", "id"])
    op.create_index("runs_by_status", "runs", ["status", "parent", "created", "id"])
    op.create_table(
        "events",
        Column("run", Text, ForeignKey("runs.id"), primary_key=True),
        Column("seq", _NUMBER, primary_key=True),
        _required("time", _NUMBER),
        _required("event", Text),
    )
    op.create_table(
        "orders",
        Column("run", Text, ForeignKey("runs.id"), primary_key=True),
        Column("number", _NUMBER, primary_key=True),
        Column("body", Text),
        _required("placed", _NUMBER),
        Column("taken", _NUMBER),
    )


def _audit() -> None:
    op.create_table(
        "audit",
        Column("seq", _NUMBER, primary_key=True, autoincrement=False),
        _required("time", _NUMBER),
        Column("concludes", _NUMBER),
        Column("caller", Text),
        Column("kind", Text),
        Column("tool", Text),
        Column("arguments", Text),
        Column("decision", Text),
        Column("rule", Text),
        Column("approved_by", Text),
        Column("run", Text),
        Column("outcome", Text),
        _required("hash", Text),
    )
    # Partial, so that a plain gateway call writes as few pages as it can.
    for column in ("concludes", "run"):
        given = text(f"{column} IS NOT NULL")
        op.create_index(
            f"audit_by_{column}", "audit", [column], sqlite_where=given, postgresql_where=given
        )
    op.create_table("audit_head", _required("seq", _NUMBER), _required("hash", Text))
    op.execute("INSERT INTO audit_head (seq, hash) VALUES (0, '')")


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)
