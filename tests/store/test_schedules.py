import shutil
from datetime import UTC, datetime, timedelta

from alembic import command
from sqlalchemy import MetaData

from scripts.release_record import RECORDS
from vagus.config.secrets import Secrets
from vagus.store import migrations
from vagus.store.copying import _copy_rows
from vagus.store.sqlite import Sqlite
from vagus.store.store import Store, _database_for

DUE = datetime(2027, 1, 1, tzinfo=UTC)
NEXT = DUE + timedelta(days=1)


async def test_of_two_processes_only_one_moves_a_schedule_on(store, other):
    assert await store.schedules.add("c", "日报", "@daily", {"task": "a\0b"}, DUE)
    assert not await other.schedules.add("c", "日报", "@daily", {}, DUE)
    assert await other.schedules.needing_work("c", DUE) == ["日报"]
    assert await other.schedules.needing_work("another", DUE) == []
    read = await store.schedules.get("c", "日报")
    assert await store.schedules.fire(read, DUE, NEXT, "run1")
    assert not await other.schedules.fire(read, DUE, NEXT, "run2")
    [fired] = await other.schedules.all("c")
    assert (fired.run, fired.due, fired.job) == ("run1", NEXT, {"task": "a\0b"})
    assert [await each.schedules.conclude(fired) for each in (store, other)] == [True, False]
    assert await store.schedules.needing_work("c", DUE) == []


async def test_the_first_releases_store_is_upgraded_whole(url, tmp_path):

    shutil.unpack_archive(RECORDS / "0.1.0" / "home.zip", tmp_path / "old")
    released, database = Sqlite(tmp_path / "old" / "vagus.db"), _database_for(url)
    config, schema = migrations._config(), MetaData()
    with released.engine().connect() as reader, database.engine().begin() as writer:
        config.attributes["connection"] = writer
        command.upgrade(config, "0001")
        schema.reflect(writer)
        tables = [each for each in schema.sorted_tables if each.name != "alembic_version"]
        writer.execute(schema.tables["audit_head"].delete())
        assert sum(_copy_rows(table, reader, writer) for table in tables) > 20
        before = [set(writer.execute(table.select())) for table in tables]
    await database.close()

    async with await Store.open(url, Secrets()) as store:
        assert await store.database.revision() == migrations.REVISIONS[-1]
        assert await store.schedules.add("c", "new", "@daily", {}, DUE)
        with store.database.engine().connect() as reader:
            assert [set(reader.execute(table.select())) for table in tables] == before
