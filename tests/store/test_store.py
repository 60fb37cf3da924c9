import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest

from vagus.config.secrets import Secrets
from vagus.errors import ConfigError, VagusError
from vagus.events import UserMessage
from vagus.store import migrations
from vagus.store.approvals import Subject
from vagus.store.audit import Intent
from vagus.store.copying import copy_store
from vagus.store.database import StoreError, execute
from vagus.store.definitions import Definition
from vagus.store.journal import RunRecord
from vagus.store.presence import ReplicaReport
from vagus.store.sqlite import Sqlite
from vagus.store.store import Store

CALL = Intent("ann", "tool", "a__b", {"text": "你好"}, "allow", "")
SUBJECT = Subject("ann", "a", "tool", "b")


def test_the_script_for_a_new_file_is_what_the_migrations_write():
    assert migrations.SQLITE_SCRIPT.read_text("utf-8") == migrations.render_sqlite_script()
    files = sorted((migrations.FOLDER / "versions").glob("[0-9]*.py"))
    assert tuple(file.name.partition("_")[0] for file in files) == migrations.REVISIONS


async def test_alembic_makes_a_sqlite_store_that_opens_and_copy_knows_every_table(tmp_path):
    migrations.upgrade(Sqlite(tmp_path / "db").engine(), "BEGIN IMMEDIATE")

    async with await Store.open(f"sqlite:///{tmp_path}/db", Secrets()) as store:
        await store.audit.refuse(CALL, "denied")
        listed = "SELECT name FROM sqlite_master WHERE type = 'table'"
        tables = {name for (name,) in await execute(store.database, "look", listed)}
    assert tables == {*migrations.TABLES, "alembic_version"}


def test_the_default_store_is_private_and_loads_no_heavy_library(home):
    program = (
        "import asyncio, sys; from vagus.host import Host\n"
        "async def main():\n"
        "    async with Host({}): pass\n"
        "asyncio.run(main())\n"
        "print({'sqlalchemy', 'alembic', 'cel', 'limits', 'psycopg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
    if sys.platform != "win32":
        assert (home / "vagus.db").stat().st_mode & 0o077 == 0


async def test_a_newer_store_is_refused_untouched(store, url):
    await execute(store.database, "write", "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer Vagus"):
        await Store.open(url, Secrets())
    assert await store.database.revision() == "9999"


@pytest.mark.parametrize("name", ["text.db", "folder.db", "text.db/below.db"])
async def test_a_path_that_holds_no_store_is_named_and_left_alone(tmp_path, name):
    (tmp_path / "text.db").write_text("my notes " * 100)
    (tmp_path / "folder.db").mkdir()
    with pytest.raises(StoreError, match=name[-7:]):
        await Store.open(f"sqlite:///{tmp_path / name}", Secrets())
    assert (tmp_path / "text.db").read_text() == "my notes " * 100


@pytest.mark.parametrize("url", ["mysql://ann:hunter22@127.0.0.1/db", "sqlite:///:memory:", "x.db"])
async def test_an_unknown_kind_of_store_is_a_config_error(url):
    with pytest.raises(ConfigError, match="sqlite:///PATH") as raised:
        await Store.open(url, Secrets())
    assert "hunter22" not in str(raised.value)


async def test_a_write_waits_for_another_process_without_holding_up_the_loop(home):
    async with await Store.open(None, Secrets()) as store:
        with closing(sqlite3.connect(home / "vagus.db")) as rival:
            rival.execute("BEGIN IMMEDIATE")
            writing = asyncio.create_task(store.audit.record_intent(CALL))
            assert await store.audit.page() == []
            assert not writing.done()
        assert await writing == 1


async def test_a_full_disk_refuses_the_write_and_the_store_recovers():
    async with await Store.open(None, Secrets()) as store:
        await execute(store.database, "look", "PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match="full"):
            await store.audit.record_intent(
                Intent("u", "tool", "t", {"x": "x" * 99_999}, "allow", "")
            )
        await execute(store.database, "look", "PRAGMA max_page_count = 100000")

        assert await store.audit.record_intent(CALL) == 1
        assert (await store.audit.verify()).problem is None


@pytest.mark.full
async def test_postgresql_is_used_again_after_it_was_down(postgres):
    url = postgres.new_database().replace("vagus@", "vagus:hunter22@")
    async with await Store.open(url, Secrets()) as store:
        await store.audit.record_intent(CALL)
        await store.journal.create(RunRecord(id="r"))
        await store.journal.claim("r")
        postgres.stop()
        try:
            for work in (
                store.check(),
                store.audit.record_intent(CALL),
                Store.open(url, Secrets()),
            ):
                with pytest.raises(StoreError, match="cannot be used") as raised:
                    await work
                assert "hunter22" not in str(raised.value)
        finally:
            postgres.start()

        await store.check()
        assert await store.audit.record_intent(CALL) == 2
        assert await store.journal.append("r", [UserMessage(text="hi")]) == 1
        await store.journal.release("r")
        await store.journal.claim("r")
        assert (await store.audit.verify()).problem is None


async def test_a_key_is_kept_hashed_and_ends_at_once_for_everyone(store, other):
    token = await store.keys.add("张三", ["admin", "ops"])
    assert (await other.keys.find(token)).groups == ("admin", "ops")
    assert await other.keys.find(token[:-1]) is None
    assert token not in repr(await execute(store.database, "look", "SELECT * FROM api_keys"))
    for name in ("张三", "user", "", "a b", "group:admin"):
        with pytest.raises(VagusError):
            await store.keys.add(name)

    await store.keys.revoke("张三")
    assert await other.keys.find(token) is None
    with pytest.raises(VagusError, match="no key"):
        await store.keys.revoke("张三")


async def test_a_ticket_is_redeemed_once_and_not_after_it_expires(store, other):
    await store.tickets.issue("new", 600)
    await store.tickets.issue("old", -1)
    assert [await other.tickets.holds(each) for each in ("new", "old")] == [True, False]
    assert not await other.tickets.redeem("old")
    assert sum(await asyncio.gather(store.tickets.redeem("new"), other.tickets.redeem("new"))) == 1


@pytest.mark.parametrize("earlier", ["old", "0.2.0 old"])
async def test_an_approval_of_a_bundled_tool_passes_to_one_definition_of_a_release(store, earlier):
    await store.approvals.grant(SUBJECT, earlier)
    assert not await store.approvals.holds(SUBJECT, "of-another-server")
    assert await store.approvals.holds(SUBJECT, "0.3.0 sandboxed")
    assert not await store.approvals.holds(SUBJECT, "0.3.0 with-the-network")
    assert await store.approvals.holds(SUBJECT, "0.3.0 sandboxed")


async def test_an_approval_of_another_servers_tool_does_not_pass_to_a_bundled_one(store):
    await store.definitions.save("a", [Definition("b", "theirs", {}, False)])
    await store.approvals.grant(SUBJECT, "theirs")
    assert not await store.approvals.holds(SUBJECT, "0.3.0 ours")


async def test_tickets_are_found_by_their_exact_start(store):
    names = ["p /a/x", "p /a/é", "p /a-b/x", "p /A/x", "p /a", "p /a0", "p /b/x", "p /c/x"]
    for seconds, name in enumerate(names, 1):
        await store.tickets.issue(name, 600 * seconds)
    await store.tickets.issue("p /a/old", -1)
    assert await store.tickets.starting_with(["p /a/", "p /b/"], 9) == [
        "p /b/x",
        "p /a/é",
        "p /a/x",
    ]
    assert await store.tickets.starting_with(["p /a/"], 1) == ["p /a/é"]
    assert await store.tickets.starting_with([], 1) == []


async def test_an_approval_does_not_come_back_with_its_old_definition(store):
    await store.approvals.grant(SUBJECT, "old")
    await store.definitions.save("a", [Definition("b", "old", {}, False)])
    assert await store.approvals.holds(SUBJECT, "old")
    assert not await store.approvals.holds(SUBJECT, "new")

    await store.definitions.save("a", [Definition("b", "new", {}, False)])
    assert not await store.approvals.holds(SUBJECT, "old")


async def test_copy_moves_everything_once(store):
    async with await Store.open(None, Secrets()) as old:
        await old.journal.create(RunRecord(id="r"))
        await old.journal.append("r", [UserMessage(text="你好\0")])
        await asyncio.gather(*(old.audit.record_intent(CALL) for _ in range(600)))
        await old.approvals.grant(SUBJECT, "f")
        await old.definitions.save("a", [Definition("b", "f", {"name": "b"}, True)])
        token = await old.keys.add("ann", same_person=True)
        await old.revocations.revoke("bob")
        await old.vault.put("v", "value")
        await old.accounts.link("ann", "mail", "target")
        await execute(old.database, "write", "INSERT INTO held_calls VALUES ('i', 'c', 'h', 1, '')")
        await old.tickets.issue("t", 60)
        await old.schedules.add("c", "daily", "@daily", {}, datetime.now(UTC))
        await old.turn_queue.place("r", UserMessage(text="Go on."))
        await old.usage.count_calls()
        await old.presence.publish(ReplicaReport("a", datetime.now(UTC), []), 60)
        await execute(old.database, "write", "INSERT INTO settings VALUES ('rule', 'r', '{}')")
        for row in (
            "sign_ins VALUES ('i', 'c', '', '', '', 1, 1, 1, 1)",
            "access_tokens VALUES ('d', 'i', 1)",
            "pending_sign_ins VALUES ('d', '', 1)",
            "replies VALUES ('d', '', 200, '', 1)",
        ):
            await execute(old.database, "write", f"INSERT INTO {row}")

        assert all((await copy_store(old, store)).values())

        async def contents(it):
            runs, events = await it.journal.runs(), await it.journal.read("r")
            kept = await it.approvals.granted(), await it.definitions.load("a")
            return runs, events, kept, await it.keys.find(token), await it.audit.verify()

        assert await contents(store) == await contents(old)
        for target in (store, old):
            with pytest.raises(StoreError, match=r"already holds|Name another"):
                await copy_store(old, target)
    assert await store.audit.record_intent(CALL) == 601
    assert (await store.audit.verify()).problem is None
