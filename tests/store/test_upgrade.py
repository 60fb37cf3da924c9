"""The store that release 0.1.0 wrote becomes one of the current format, on both engines."""

import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData

from vagus.config.secrets import Secrets
from vagus.store import migrations
from vagus.store.audit import Intent
from vagus.store.database import execute
from vagus.store.store import Store, _database_for

RELEASED_HOME = Path(__file__).parents[1] / "release" / "0.1.0" / "home.zip"


@pytest.fixture
def released(url, tmp_path):
    """Puts the released store at `url`, and gives the rows of each of its tables."""
    with zipfile.ZipFile(RELEASED_HOME) as archive:
        path = archive.extract("vagus.db", tmp_path)  # which is where a SQLite `url` points
    with closing(sqlite3.connect(path)) as old:
        old.row_factory = sqlite3.Row
        assert old.execute("SELECT version_num FROM alembic_version").fetchone()[0] == "0001"
        # The sample has no rows in these.
        old.execute("INSERT INTO approvals VALUES ('user', 'a', 'tool', 'b', 'f', 1)")
        old.execute("INSERT INTO definitions VALUES ('a', 'b', 'f', '{}', 1)")
        old.execute("INSERT INTO tickets VALUES ('t', 9000000000000000)")
        old.execute("INSERT INTO orders SELECT MIN(id), 1, '{}', 0, NULL FROM runs")
        old.commit()
        names = old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        tables = {
            name: [dict(row) for row in old.execute(f"SELECT * FROM {name}")]
            for (name,) in names
            if name != "alembic_version"
        }
    if url.startswith("postgresql"):
        with _database_for(url).engine().begin() as connection:
            config = migrations._config()
            config.attributes["connection"] = connection
            command.upgrade(config, "0001")
            schema = MetaData()
            schema.reflect(connection, only=list(tables))
            for table in schema.sorted_tables:
                connection.execute(table.delete())
                connection.execute(table.insert(), tables[table.name])
    return tables


async def test_every_row_of_format_1_is_kept_and_its_chain_goes_on(url, released):
    async def rows_now(table):
        statement = f"SELECT {', '.join(released[table][0])} FROM {table}"
        return {tuple(row) for row in await execute(store.database, "scan", statement)}

    def rows_then(table):
        return {tuple(row.values()) for row in released[table]}

    async with await Store.open(url, Secrets()) as store:
        assert await store.database.revision() == migrations.REVISIONS[-1]
        assert len(released) == 9
        for table in released:
            assert await rows_now(table) == rows_then(table), table
        for table in migrations.TABLES:
            await execute(store.database, "scan", f"SELECT * FROM {table}")
        for run in await store.journal.runs():
            assert len(await store.journal.read(run.id)) == run.length
        assert [key.groups for key in await store.keys.issued()] == [("staff",)]
        old = await store.audit.verify()
        assert (old.problem, old.records) == (None, len(released["audit"]))
        calls = [call async for call in store.audit.calls()]
        await store.usage.count_calls()
        by_server = await store.usage.totals(["server"], date.min, date.max)
        assert sum(row.calls + row.refused for row in by_server) == len(calls)
        assert "files" in [row.server for row in by_server]

        upgraded = datetime.now(UTC)
        await store.audit.refuse(Intent("user", "tool", "a__b", {"x": 1}, "deny", ""), "denied")
        found = await store.eraser.records_of_person("user")
        assert (found.of_format_1, found.erasable) == (len(calls), [old.head.seq + 1])
        assert await store.audit.erase(range(1, old.head.seq + 2), "boss") == 1
        assert await rows_now("audit") > rows_then("audit")
        assert (await store.audit.verify(old.head)).problem is None

        assert await store.audit.prune(upgraded, "boss") == old.records
        assert (await store.audit.verify(old.head)).problem is None
