"""Copies one store into another, in a single transaction."""

import asyncio

from sqlalchemy import Connection, MetaData, Table, func, select
from sqlalchemy.exc import DBAPIError

from vagus.store.database import Database, StoreError
from vagus.store.migrations import TABLES
from vagus.store.store import Store

_BATCH = 500


async def copy_store(source: Store, target: Store) -> dict[str, int]:
    """Copy every table into an empty store, and return the number of rows by table."""
    if source.database.name == target.database.name:
        raise StoreError(
            f"{source.database.name} cannot be copied into itself. Name another store."
        )
    try:
        return await asyncio.to_thread(_copy, source.database, target.database)
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise StoreError(f"Nothing was copied: {cause}.") from error


def _copy(source: Database, target: Database) -> dict[str, int]:
    with source.engine().connect() as reader, target.engine().begin() as writer:
        reader.exec_driver_sql(source.begin_snapshot)
        schema = MetaData()
        schema.reflect(writer, only=TABLES)  # the target's types: its integers may be wider
        if writer.dialect.name == "postgresql":  # keep its own writers out, as SQLite does anyway
            writer.exec_driver_sql("LOCK TABLE audit_head IN EXCLUSIVE MODE")
        writer.execute(schema.tables["audit_head"].delete())
        for table in schema.sorted_tables:
            if writer.scalar(select(func.count()).select_from(table)):
                raise StoreError(
                    f"Nothing was copied: {target.name} already holds {table.name}, and two "
                    "stores cannot be merged. Name an empty database."
                )
        return {table.name: _copy_rows(table, reader, writer) for table in schema.sorted_tables}


def _copy_rows(table: Table, reader: Connection, writer: Connection) -> int:
    copied = 0
    rows = reader.execute(table.select(), execution_options={"yield_per": _BATCH}).mappings()
    for batch in rows.partitions():
        writer.execute(table.insert(), [dict(row) for row in batch])
        copied += len(batch)
    return copied
