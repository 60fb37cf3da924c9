"""Deleting runs, erasing people, retention, and the push to a collector."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from aiohttp import web

from tests.support.gateway import running
from tests.support.scripted_model import call
from tests.support.site import rules, site
from vagus.agent.context.scratchpad import Scratchpad
from vagus.runs.erasure import prune_audit
from vagus.runs.uploads import Uploads
from vagus.sandbox.folders import notes_folder
from vagus.server import collector
from vagus.store.database import execute
from vagus.store.journal import RunRecord

ALLOW = {"default": "allow"}
SEARCH = """
import pathlib, sys
files = [it for it in pathlib.Path(sys.argv[1]).rglob("*") if it.is_file()]
print(*(it.name for it in files if sys.argv[2].encode() in it.read_bytes()))
"""


def echo(text: str) -> str:
    """Echo."""
    return text


def files_with(text, folder):
    """In another process, as closing a database's file here would drop SQLite's locks on it."""
    command = [sys.executable, "-IS", "-c", SEARCH, str(folder), text]
    return subprocess.check_output(command, text=True).split()


async def test_deleting_a_run_leaves_only_its_audit_records(tmp_path):
    script = [call("echo", text="a"), "Done.", call("notes__add", text="b")]
    policy = ALLOW | rules(add="ask")
    async with site(tmp_path, script, [echo], policy=policy) as user:
        ann, store = await user.other("ann"), user.served.host.store
        await ann.end(run_id := await ann.start())
        await store.journal.create(RunRecord(id="step", caller="ann", parent=run_id))
        Scratchpad(run_id).folder.mkdir(parents=True, exist_ok=True)
        for other in (await user.other("bob"), await user.other("ada", "auditor")):
            await other.send("DELETE", f"runs/{run_id}", status=404)

        await ann.send("DELETE", f"runs/{run_id}")
        await ann.get(f"runs/{run_id}", 404)
        assert not Scratchpad(run_id).folder.exists()
        assert (await ann.get(f"audit?run={run_id}"))["calls"][0]["arguments"] == {"text": "a"}
        await ann.end(paused := await ann.start())
        await user.send("DELETE", f"runs/{paused}")
        assert await user.waiting() == []
        for table in ("runs", "events"):
            assert await execute(store.database, "scan", f"SELECT * FROM {table}") == []

        assert await user.post("admin/erasures", run=run_id) == {
            "runs": 0,
            "records": 1,
            "kept": [],
        }
        assert (await user.get(f"audit?run={run_id}"))["calls"][0]["erased"]
        await user.post("admin/erasures", 404, run="none")
        assert (await store.audit.verify()).problem is None


async def test_an_upload_goes_with_the_last_run_that_has_it(tmp_path):
    async with site(tmp_path, ["One.", "Two."]) as user:
        uploads = Uploads("user")
        upload = await uploads.add("a.txt", b"words", user.served.host.config.servers)
        runs = []
        for _ in range(2):
            runs.append(await user.start(uploads=[upload.id]))
            await user.end(runs[-1])
        for run_id in runs:
            assert uploads.path(upload).exists()
            await user.send("DELETE", f"runs/{run_id}")
        assert (uploads.all(), uploads.path(upload).exists()) == ([], False)


@pytest.mark.full
async def test_a_deleted_run_leaves_no_copy_for_undo(tmp_path, home):
    script = [call("files__write_file", path="b.txt", content="after"), "Done."]
    servers = {"files": {"builtin": "files", "options": {"roots": [str(tmp_path)]}}}
    async with site(tmp_path, script, mcpServers=servers, policy=ALLOW) as user:
        await user.end(run_id := await user.start())
        assert len(list((home / "undo").iterdir())) == 1
        await user.send("DELETE", f"runs/{run_id}")
        assert list((home / "undo").iterdir()) == []
        assert (tmp_path / "b.txt").read_text() == "after"


async def test_a_chat_goes_on_after_its_run_is_deleted(tmp_path):
    async with site(tmp_path, ["One.", "Two."]) as user:
        messages = [{"role": "user", "content": "Hi."}]
        reply = await user.post("chat/completions", model="vagus", messages=messages)
        [run] = await user.served.host.store.journal.runs()
        await user.send("DELETE", f"runs/{run.id}")
        messages += [reply["choices"][0]["message"], {"role": "user", "content": "More."}]
        reply = await user.post("chat/completions", model="vagus", messages=messages)
        assert reply["choices"][0]["message"]["content"] == "Two."


async def test_an_erased_persons_words_are_in_no_file_of_the_home(tmp_path, home):
    script = [call("echo", text="private-words"), "Done.", "Kept."]
    async with site(tmp_path, script, [echo], gateway={"auth": "keys"}, policy=ALLOW) as user:
        ann, bob = await user.other("ann", "hr"), await user.other("bob")
        await ann.end(await ann.start("Say private-words."))
        await (await user.served.client(key=ann.token)).call("echo", text="private-words " * 999)
        await bob.end(kept := await bob.start())
        notes_folder("ann").mkdir(parents=True)
        (notes_folder("ann") / "user.md").write_text("private-words")
        assert files_with("private-words", home)

        erased = await user.post("admin/erasures", person="ann")

        assert (erased["runs"], erased["records"]) == (1, 2)
        assert "key still works" in erased["kept"][0]
        assert files_with("private-words", home) == []
        assert (await bob.get(f"runs/{kept}"))["answer"] == "Kept."
        [row] = (await user.get("admin/usage?group=hr"))["rows"]
        assert (row["person"], row["calls"], row["requests"]) == ("[erased]", 2, 2)
        assert '"ann"' not in json.dumps(await user.get("admin/audit"))
        assert (await user.post("admin/audit/verify"))["problem"] is None
        await user.post("admin/erasures", 400, person="user")


async def test_retention_deletes_only_what_is_past_its_time(tmp_path):
    async with site(tmp_path, ["Old.", "New."]) as user:
        store = user.served.host.store
        await user.end(old := await user.start())
        await user.end(new := await user.start())
        await execute(store.database, "write", "UPDATE runs SET updated = 1 WHERE id = ?", old)
    async with site(tmp_path, retention={"runDays": 30, "auditDays": 30}) as user:
        [record] = (await user.get("admin/audit?wait=30"))["records"]
        assert (record["tool"], record["arguments"]["runs"]) == ("delete_old_runs", 1)
        assert [run.id for run in await user.served.host.store.journal.runs()] == [new]


class Collector:
    """Takes up to three records at once, unless it has been given a status to fail with."""

    def __init__(self):
        self.failure, self.taken, self.failed = None, asyncio.Queue(), asyncio.Event()

    async def take(self, request):
        assert request.headers["X-Key"] == "k"
        records = [json.loads(line) for line in (await request.text()).splitlines()]
        if self.failure:
            self.failed.set()
            return web.Response(status=self.failure, headers={"Location": "/"})
        for record in records if len(records) <= 3 else ():
            self.taken.put_nowait(record["seq"])
        return web.Response(status=204 if len(records) <= 3 else 413)

    @asynccontextmanager
    async def listening(self):
        runner = web.ServerRunner(web.Server(self.take))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield {"url": f"http://127.0.0.1:{runner.addresses[0][1]}", "headers": {"X-Key": "k"}}
        finally:
            await runner.cleanup()


async def test_a_replica_that_has_lost_its_lock_leaves_the_collector_to_another(monkeypatch):
    monkeypatch.setattr(collector, "IDLE_SECONDS", 0.01)
    sink = Collector()
    async with sink.listening() as address, asyncio.timeout(60):
        config = {"audit": {"collector": address}}
        async with running(config) as first, running({}) as second:
            await first.host.store.audit.record_event("admin", "a", caller="x")
            assert await sink.taken.get() == 1
            database, refused = first.host.store.database, asyncio.Queue()

            async def lock(name, real=database.lock):
                if not (is_taken := await real(name)):
                    refused.put_nowait(name)
                return is_taken

            monkeypatch.setattr(database, "lock", lock)
            await database.unlock(collector._LOCK)  # as a restart of PostgreSQL does
            assert await second.host.store.database.lock(collector._LOCK)
            assert await refused.get() == collector._LOCK
            await first.host.store.audit.record_event("admin", "b", caller="x")
            for _ in range(refused.qsize() + 2):
                await refused.get()
            assert sink.taken.empty()
            await second.host.store.database.unlock(collector._LOCK)
            assert await sink.taken.get() == 2


async def test_a_collector_gets_every_record_once_over_an_outage_and_a_restart(monkeypatch):
    monkeypatch.setattr(collector, "IDLE_SECONDS", 0.01)
    sink = Collector()
    sink.failure = 302
    async with sink.listening() as address, asyncio.timeout(60):
        config = {"audit": {"collector": address}}
        async with running(config, [echo]) as first:
            client, host = await first.client(), first.host
            for _ in range(5):
                await client.call("echo", text="a")
            await sink.failed.wait()
            assert await prune_audit(host.store, host.config, datetime.now(UTC), "x") == 0
        sink.failure = None
        async with running(config, [echo]) as second, running(config, [echo]) as third:
            for replica in (second, third):
                await (await replica.client()).call("echo", text="a")
            assert [await sink.taken.get() for _ in range(14)] == list(range(1, 15))
