"""Format 2: schedules, sign-ins, accounts, administration and erasable audit records."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "0002"
down_revision = "0001"


def _sign_ins() -> None:
    op.create_table(
        "sign_ins",
        Column("id", Text, primary_key=True),
        Column("caller", Text, nullable=False, index=True),
        Column("body", Text, nullable=False),
        Column("digest", Text, nullable=False),
        Column("sealed", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("renewed", BigInteger, nullable=False),
        Column("expires", BigInteger, nullable=False),
        Column("leased_until", BigInteger, nullable=False),
    )
    op.create_index("ix_sign_ins_expires", "sign_ins", ["expires"])
    op.create_table(
        "access_tokens",
        Column("digest", Text, primary_key=True),
        Column("sign_in", Text, nullable=False),
        Column("expires", BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "pending_sign_ins",
        Column("digest", Text, primary_key=True),
        Column("body", Text, nullable=False),
        Column("expires", BigInteger, nullable=False, index=True),
    )


def _replies() -> None:
    op.create_table(
        "replies",
        Column("digest", Text, primary_key=True),
        Column("request", Text, nullable=False),
        Column("status", BigInteger),
        Column("body", Text, nullable=False, server_default=""),
        Column("expires", BigInteger, nullable=False, index=True),
    )


def _index_undos() -> None:
    op.execute(
        "CREATE INDEX ix_events_undo ON events (run)"
        """ WHERE substr(event, 1, 20) = '{"type":"undo_begun"'"""
    )


def upgrade() -> None:
    _index_undos()
    _replies()
    _access()
    _vault()
    _sign_ins()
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
    op.add_column("audit", Column("ties", Text))
    for table in ("audit", "audit_head"):
        op.add_column(table, Column("chain", BigInteger, nullable=False, server_default="0"))
    if op.get_context().dialect.name == "postgresql":  # only there do writers work side by side
        op.create_index("audit_head_by_chain", "audit_head", ["chain"], unique=True)
        op.execute("CREATE SEQUENCE audit_numbers")
    op.create_table(
        "cursors",
        Column("name", Text, primary_key=True),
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


def _access() -> None:
    """Keys that expire and rotate, revoked callers, and the calls that wait for a person."""
    op.add_column("api_keys", Column("expires", BigInteger))
    op.add_column("api_keys", Column("old_hash", Text))
    op.add_column("api_keys", Column("old_expires", BigInteger))
    op.create_index("api_keys_by_old_hash", "api_keys", ["old_hash"])
    op.create_table(
        "revocations",
        Column("name", Text, primary_key=True),
        Column("revoked", BigInteger, nullable=False),
        Column("restored", BigInteger),
    )
    op.create_table(
        "held_calls",
        Column("id", Text, primary_key=True),
        Column("caller", Text, nullable=False),
        Column("holder", Text),
        Column("expires", BigInteger, nullable=False),
        Column("record", Text, nullable=False),
    )


def _vault() -> None:
    """Encrypted values, and the accounts that callers have linked."""
    op.create_table(
        "vault_head",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("key_id", Text, nullable=False, server_default=""),
    )
    op.create_table(
        "vault",
        Column("name", Text, primary_key=True),
        Column("owner", Text, nullable=False),
        Column("topic", Text, nullable=False),
        Column("key_id", Text, nullable=False),
        Column("sealed", Text, nullable=False),
        Column("expires", BigInteger),
    )
    op.create_index("vault_by_owner", "vault", ["owner"])
    op.create_index("vault_by_expiry", "vault", ["expires"])
    op.create_table(
        "accounts",
        Column("caller", Text, primary_key=True),
        Column("server", Text, primary_key=True),
        Column("target", Text, nullable=False, server_default=""),
        Column("linked", BigInteger),
        Column("rejection", Text, nullable=False, server_default=""),
        Column("seq", BigInteger, nullable=False, server_default="0"),
    )
    op.create_index("accounts_by_seq", "accounts", ["seq"])
