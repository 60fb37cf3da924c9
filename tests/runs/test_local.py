"""Turns in this process, when requests and interruptions arrive at awkward moments."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.support.command import NOTES, write_config
from tests.support.scripted_model import ScriptedServer, call
from vagus import Answer, Host, VagusError
from vagus.agent.frontend import Frontend
from vagus.runs.turns import TurnRequest, approval_key


@asynccontextmanager
async def new_run(folder, script):
    with ScriptedServer(script) as model:
        servers = {"notes": NOTES | {"cwd": str(folder)}}
        config = write_config(folder, model=model.config, mcpServers=servers)
        async with Host.from_config(config) as host:
            yield host, await host.runs.start(host.run_spec())


async def take_turn(host, run_id, **request):
    return await (await host.runs.send(run_id, TurnRequest(**request), Frontend())).wait()


async def interrupt_at_once(host, run_id, **request):
    """Send a request, interrupt it as soon as it has a task, and return the task that waits."""
    sending = asyncio.create_task(take_turn(host, run_id, **request))
    while not host.runs._local.has_open(run_id):
        await asyncio.sleep(0)
    await host.runs.interrupt(run_id)
    await asyncio.wait([sending])
    return sending


async def test_a_turn_that_is_interrupted_at_once_frees_its_run(tmp_path):
    async with new_run(tmp_path, lambda _: "Hello.") as (host, run_id):
        (await interrupt_at_once(host, run_id, message="One.")).exception()
        assert not await host.store.journal.is_claimed(run_id)
        assert (await take_turn(host, run_id, message="Two.")).answer == "Hello."


async def test_a_turn_that_never_began_does_not_give_the_answer_before(tmp_path):
    (tmp_path / "a.txt").write_text("a")
    async with new_run(tmp_path, ["First."]) as (host, run_id):
        await take_turn(host, run_id, message="One.")
        sending = await interrupt_at_once(
            host, run_id, message="Two.", pin=(str(tmp_path / "a.txt"),)
        )
        with pytest.raises(VagusError, match="before its turn began"):
            sending.result()


async def test_answers_that_arrive_together_are_all_taken(tmp_path):
    script = [[call("notes__add", text="a"), call("notes__add", text="b")], "Done."]
    async with new_run(tmp_path, script) as (host, run_id):
        await take_turn(host, run_id, message="Add both.")
        keys = list(map(approval_key, (await host.runs.state(run_id)).approvals.values()))
        assert len(keys) == 2
        turns = await asyncio.gather(*(host.runs.answer(run_id, {k: Answer(True)}) for k in keys))
        assert (await turns[-1].wait()).answer == "Done."


async def test_a_refused_request_does_not_make_the_run_look_crashed(tmp_path):
    (tmp_path / "a.txt").write_text("a")
    pins = (str(tmp_path / "a.txt"), str(tmp_path / "missing.txt"))
    async with new_run(tmp_path, ["First."]) as (host, run_id):
        await take_turn(host, run_id, message="One.")
        with pytest.raises(VagusError, match="no such file"):
            await take_turn(host, run_id, message="Two.", pin=pins)
        record = await host.store.journal.find(run_id)
        assert await host.runs.status(record) == "done"
        assert (await host.runs.ending(record)).answer == "First."
