"""Vagus's database: the run journal, audit log, remembered approvals, tool definitions and keys.

Start at `store.Store`. It has one object for each kind of record, over the `Database` protocol that
`sqlite` and `postgres` implement. The audit log begins at `audit`, and `chain` has its format.

The tables come from Alembic migrations. Everyday statements are plain SQL that both engines accept,
so that no command pays for importing SQLAlchemy.
"""
