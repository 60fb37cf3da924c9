"""Every front end leaves the same journal for each operation that it offers."""

import asyncio
import json
from contextlib import ExitStack, asynccontextmanager

import pytest

from tests.support.cluster import Cluster, worker
from tests.support.command import NOTES, vagus, write_config
from tests.support.gateway import eventually, running, upstream
from tests.support.scripted_model import ScriptedServer, call
from tests.support.site import TOKEN, Visitor
from vagus import Host

pytestmark = pytest.mark.full

UNDO = {"add": {"tool": "count", "arguments": {}}}
RULES = [
    {"tool": "notes__add", "when": "args.text != 'asked'", "action": "allow"},
    {"tool": "notes__count", "action": "allow"},
]


def model(request):
    """Add the user's message as a note."""
    last = request["messages"][-1]
    return call("notes__add", text=last["content"]) if last["role"] == "user" else "Noted."


class FrontEnd:
    """Each method returns when the run has stopped."""

    def __init__(self, served, config):
        self.host, self.config, self.api = served.host, config, Visitor(served, TOKEN)

    async def run_id(self):
        [record] = await self.host.store.journal.runs()
        return record.id

    async def settled(self):
        async def has_stopped():
            journal, queue = self.host.store.journal, self.host.store.turn_queue
            record = await journal.find(await self.run_id())
            busy = await journal.is_claimed(record.id) or (await queue.count(record.id))[1]
            return record.status != "running" and not busy

        await eventually(has_stopped)

    async def command(self, *words, stdin=""):
        done = await asyncio.to_thread(vagus, *words, "--config", self.config, stdin=stdin)
        assert done.returncode in (0, 3), done.stderr


class Commands(FrontEnd):
    async def start(self, task):
        await self.command("run", task)

    async def answer(self, approved):
        await self.command("resume", await self.run_id(), "--approve" if approved else "--deny")

    async def undo(self):
        await self.command("undo", await self.run_id())

    async def cancel(self):
        await self.command("cancel", await self.run_id())


class Detached(Commands):
    async def start(self, task):
        await self.command("run", task, "--detach")


class Chat(FrontEnd):
    async def start(self, task):
        await self.command("chat", stdin=task)

    async def send(self, message):
        await self.command("chat", await self.run_id(), stdin=message)

    async def undo(self):
        await self.send("/undo")


class Python(FrontEnd):
    @asynccontextmanager
    async def conversation(self, run_id, approve=None):
        async with Host(self.config) as host, host.conversation(run_id, approve=approve) as it:
            yield it

    async def start(self, task):
        async with self.conversation(None) as it:
            await it.run(task)

    async def send(self, message):
        async with self.conversation(await self.run_id()) as it:
            await it.run(message)

    async def answer(self, approved):
        async with self.conversation(await self.run_id(), lambda _: approved) as it:
            await it.run()

    async def undo(self):
        async with self.conversation(await self.run_id()) as it:
            assert (await it.undo()).answer.startswith("Undone:")

    async def cancel(self):
        async with self.conversation(await self.run_id()) as it:
            await it.cancel()


class Http(FrontEnd):
    async def start(self, task):
        await self.api.start(task)

    async def send(self, message):
        await self.api.post(f"runs/{await self.run_id()}/messages", task=message)

    async def answer(self, approved):
        [approval] = await self.api.waiting()
        await self.api.post(f"approvals/{approval['id']}", approved=approved)

    async def undo(self):
        await self.api.post(f"runs/{await self.run_id()}/undo")

    async def cancel(self):
        await self.api.post(f"runs/{await self.run_id()}/cancel")


class Completions(FrontEnd):
    async def start(self, task):
        self.messages = []
        await self.send(task)

    async def send(self, message):
        self.messages.append({"role": "user", "content": message})
        reply = await self.api.post("chat/completions", messages=self.messages)
        self.messages.append(reply["choices"][0]["message"])


def added(text, *between, status="ok"):
    sent = ["call_sent"] * (status == "ok")
    return [
        f"user_message {text}",
        "tool_call notes__add",
        *between,
        *sent,
        f"tool_result {status}",
        "run_finished done",
    ]


PAUSED = ["approval_required call", "run_finished paused"]
# Each operation, after a task, and the journal that the two leave.
SCENARIOS = {
    "send": ("one", ("send", "two"), added("one") + added("two")),
    "approve": ("asked", ("answer", True), added("asked", *PAUSED, "approval_answered True")),
    "deny": (
        "asked",
        ("answer", False),
        added("asked", *PAUSED, "approval_answered False", status="denied"),
    ),
    "undo": (
        "one",
        ("undo",),
        [*added("one"), "undo_begun", "tool_call notes__count", *added("")[2:]],
    ),
    "cancel": (
        "asked",
        ("cancel",),
        [*added("asked")[:2], *PAUSED, "approval_answered False", "run_finished paused"],
    ),
}
HERE = [Commands, Chat, Python, Http, Completions]
CASES = [
    pytest.param(
        front_end,
        name,
        on_workers,
        id=f"{front_end.__name__}-{name}{'-on-workers' * on_workers}",
        marks=[pytest.mark.full] * on_workers,
    )
    for on_workers, front_ends in ((False, HERE), (True, [Detached, Http, Completions]))
    for front_end in front_ends
    for name, (_, (operation, *_), _) in SCENARIOS.items()
    if hasattr(front_end, operation)
]


def outline(journal):
    """What happened, without the streaming, and without an approval that a resume shows again."""
    lines = []
    for event in (entry.event for entry in journal):
        detail = {
            "user_message": lambda e: e.text,
            "tool_call": lambda e: e.tool,
            "tool_result": lambda e: e.status,
            "approval_required": lambda e: e.kind,
            "approval_answered": lambda e: e.answer.approved,
            "run_finished": lambda e: e.status,
        }.get(event.type, lambda _: "")(event)
        line = f"{event.type} {detail}".strip()
        shown_again = event.type == "approval_required" and line in lines
        if not (event.type in ("run_started", "text", "reply") or shown_again):
            lines.append(line)
    return lines


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as it:
        yield it


@pytest.mark.parametrize(("front_end", "scenario", "on_workers"), CASES)
async def test_the_journal_is_the_same(front_end, scenario, on_workers, tmp_path, request):
    task, (operation, *arguments), expected = SCENARIOS[scenario]
    settings = request.getfixturevalue("cluster").deployment() if on_workers else {}
    with ScriptedServer(model) as scripted, ExitStack() as exits:
        servers = {"notes": NOTES | {"cwd": str(tmp_path), "undo": UNDO}}
        settings |= {"model": scripted.config, "mcpServers": servers, "policy": {"rules": RULES}}
        config = write_config(tmp_path, **settings)
        if on_workers:
            exits.enter_context(worker(config))
        async with running(config, console_token=TOKEN) as served:
            user = front_end(served, config)
            await user.start(task)
            await user.settled()
            await getattr(user, operation)(*arguments)
            await user.settled()
            journal = await served.host.store.journal.read(await user.run_id())
    assert outline(journal) == expected
    if operation == "answer" and isinstance(user, Commands):
        [by] = [e.event.answer.by for e in journal if e.event.type == "approval_answered"]
        assert by == f"--{scenario}"


@pytest.mark.parametrize("front_end", [Commands, Python])
async def test_a_run_keeps_its_callers_credentials_wherever_it_is_resumed(front_end, tmp_path):
    server = upstream(env={"TOKEN": "host"}, credentials={"ada": {"env": {"TOKEN": "ada"}}})
    with ScriptedServer([call("s__inspect_call"), "Done."]) as scripted:
        config = write_config(tmp_path, model=scripted.config, mcpServers={"s": server})
        async with running(config, console_token=TOKEN) as served:
            user = front_end(served, config)
            await (await user.api.other("ada")).start()
            await user.settled()
            await user.answer(True)
    assert json.loads(scripted.requests[-1]["messages"][-1]["content"])["token"] == "ada"
