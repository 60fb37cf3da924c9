"""What Vagus keeps: the journal, the audit log, approvals, tool definitions and keys.

The tables come from Alembic migrations. The few statements of daily use are plain SQL that
SQLite and PostgreSQL both accept, so that no command pays for importing SQLAlchemy.
"""
