"""Alembic runs this file to reach the database."""

from alembic import context

if context.is_offline_mode():
    context.configure(dialect_name="sqlite")
else:
    context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
