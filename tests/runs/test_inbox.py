"""Each kind of request that waits for a person is listed and answered in the one inbox."""

import asyncio
import json

import pytest

from tests.support.command import NOTES, write_config
from tests.support.gateway import eventually, running
from tests.support.runs import desk
from tests.support.scripted_model import ScriptedServer, call
from vagus import Answer
from vagus.agent.spec import RunSpec
from vagus.guard.caller import Caller
from vagus.runs.inbox import NotApprover, NotWaiting
from vagus.runs.turns import TurnRequest
from vagus.store.journal import RunNotFound

ADA, BOB, ADMIN = Caller(name="ada"), Caller(name="bob"), Caller(name="root", groups=("admin",))
PLAN = json.dumps({"steps": [{"id": "one", "task": "Add a note and sign."}]})
RULES = [
    {"tool": "notes__sign", "action": "allow"},
    {"tool": "desk__sample", "action": "allow"},
    {"tool": "notes__count", "action": "ask", "approver": "admin"},
]


async def next_item(host, viewer):
    await eventually(lambda: host.inbox.approvals(viewer))
    [item] = await host.inbox.approvals(viewer)
    return item


async def stopped(host, run_id):
    async for _ in host.runs.follow(run_id):
        pass
    return await host.runs.ending(await host.store.journal.find(run_id))


async def test_each_kind_is_answered_through_the_inbox(tmp_path):
    script = [PLAN, call("notes__add", text="a"), call("notes__sign")]
    script += [call("desk__sample"), "Blue.", "Signed.", "Done."]
    with ScriptedServer(script) as model:
        settings = {
            "model": model.config,
            "mcpServers": {
                "notes": NOTES | {"cwd": str(tmp_path)},
                "desk": desk(tmp_path, "--new"),
            },
            "policy": {"rules": RULES},
            "gateway": {"auth": "keys"},
        }
        async with running(write_config(tmp_path, **settings), console_token="token") as served:
            host, inbox = served.host, served.host.inbox
            spec = RunSpec(caller=Caller(name="ada", route="agent"), plan=True)
            run_id = await host.runs.start(spec)
            await host.runs.send(run_id, TurnRequest(message="Go.", attended=True))

            kinds = []
            for _ in range(3):
                await stopped(host, run_id)
                item = await next_item(host, ADA)
                kinds.append(item.approval.kind)
                assert (await inbox.approvals(BOB), item.approval.expires) == ([], None)
                with pytest.raises(RunNotFound):
                    await inbox.answer(BOB, item.id, Answer(True))
                if item.approval.kind == "call" and "config" not in kinds:
                    write_config(tmp_path, **settings, toolSearch="off")
                    await host.reload()
                await inbox.answer(ADA, item.id, Answer(True), attended=True)
            assert kinds == ["plan", "call", "config"]

            await eventually(lambda: inbox.elicitations(ADA))
            [form] = inbox.elicitations(ADA)
            signed = {"action": "accept", "content": {"name": "Ada"}}
            with pytest.raises(NotWaiting):
                inbox.answer_elicitation(ADMIN, form.id, signed)
            inbox.answer_elicitation(ADA, form.id, signed)

            item = await next_item(host, ADA)
            assert item.approval.kind == "sampling" and item.approval.expires
            await inbox.answer(ADA, item.id, Answer(True))
            assert (await stopped(host, run_id)).answer == "Done."
            assert "Blue." in model.requests[5]["messages"][-1]["content"]
            assert "Ada" in model.requests[3]["messages"][-1]["content"]

            ada = await served.client(key=await host.store.keys.add("ada", (), same_person=True))
            counting = asyncio.create_task(ada.text("notes__count"))
            item = await next_item(host, ADA)
            assert (item.approval.approver, item.may_approve, item.run) == ("admin", False, None)
            assert item.approval.expires
            with pytest.raises(NotApprover):
                await inbox.answer(ADA, item.id, Answer(True))
            await inbox.answer(ADMIN, item.id, Answer(True))
            assert "1" in await counting
            with pytest.raises(NotWaiting):
                await inbox.answer(ADMIN, item.id, Answer(True))
