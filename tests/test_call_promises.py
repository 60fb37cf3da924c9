"""Random tools, rules, front ends, kills and resumes, against the three promises about calls.

No denied call reaches a tool, no acting call happens twice unasked, and every call is audited.

A kill is a copy of the store as it was committed at some moment. Whatever the host does after that
moment is void: its tools no longer act, and the next host opens the copy.
"""

import asyncio
import json
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from tests.support.gateway import running
from tests.support.runs import Rig
from tests.support.scripted_model import ScriptedModel, call
from vagus.agent.frontend import Frontend
from vagus.agent.spec import RunSpec
from vagus.events import Answer, Reply
from vagus.models.model import ToolReturn
from vagus.protocol.result import UNKNOWN_OUTCOME, Result
from vagus.protocol.wire.errors import ConnectionLost, TimedOut
from vagus.runs.turns import TurnRequest, approval_key
from vagus.sources.functions import FunctionSource, FunctionTool
from vagus.store.calls import CallLog
from vagus.store.sqlite import Sqlite

TOOLS = ("a", "b", "c", "d")
KINDS = ("acts", "acts", "acts", "readOnlyHint", "idempotentHint")
LIMIT = 90  # of the amount, in rules that have a condition
LIVES, STEPS = 7, 8  # of the host, and in each of its lives


class Person(Frontend):
    """Approves, denies, edits or stays away, at random."""

    def __init__(self, world):
        self.world = world

    async def approve(self, approval):
        world = self.world
        choice = world.random.choice(["yes", "yes", "always", "edit", "no", "away"])
        if choice == "away":
            return None
        if choice == "no":
            return Answer(False)
        if approval.reason.startswith("outcome unknown") and not world.dead:
            world.consents[approval.arguments["order"]] += 1
        if choice == "edit" and "amount" in approval.arguments:
            amount = world.random.randrange(100)
            return Answer(True, arguments=approval.arguments | {"amount": amount})
        return Answer(True, remember="always" if choice == "always" else "once")


class World:
    def __init__(self, seed, database):
        self.random = draw = random.Random(seed)
        self.database = database
        self.kinds = {f"s__{name}": draw.choice(KINDS) for name in TOOLS}
        self.rules = [
            {"tool": draw.choice([*self.kinds, "s__*"]), "action": draw.choice(["allow", "ask"])}
            for _ in range(3)
        ]
        self.rules += [
            {"tool": draw.choice(list(self.kinds)), "action": "deny"} | condition
            for condition in ({}, {"when": f"args.amount > {LIMIT - 40}"})
        ]
        self.rules.append({"tool": "s__*", "action": "deny", "when": f"args.amount > {LIMIT}"})
        self.config = {"policy": {"rules": self.rules}}
        self.received = []  # each call that reached a tool
        self.made = Counter()  # by order: the calls that a client made outside any run
        self.consents = Counter()  # by order: how often a person agreed to risk a repeat
        self.orders = (f"A{number}" for number in range(10**6))
        self.place_of_death, self.fuse, self.dead, self.copy = "", 0, False, None

    def is_denied(self, tool, arguments):
        return any(
            rule["action"] == "deny"
            and rule["tool"] in (tool, "s__*")
            and arguments["amount"] > int(rule.get("when", "-1").split()[-1])
            for rule in self.rules
        )

    def moment(self, place):
        """A moment at which the host may be killed."""
        if place != self.place_of_death:
            return
        self.fuse -= 1
        if self.fuse == 0:
            self.dead, self.copy = True, sqlite3.connect(":memory:")
            with closing(sqlite3.connect(self.database)) as committed:
                committed.backup(self.copy)

    def source(self):
        def tool(name):
            async def run(arguments, _):
                if not self.dead:
                    self.received.append((f"s__{name}", arguments))
                self.moment("tool")
                await asyncio.sleep(0)
                ending = self.random.choice([None] * 5 + [TimedOut, ConnectionLost, "reported"])
                if ending == "reported":
                    return Result.of({"content": [], "isError": True, "_meta": UNKNOWN_OUTCOME})
                if ending:
                    raise ending("No answer.")
                return Result.text("Done.")

            hints = {self.kinds[f"s__{name}"]: True}
            definition = {"name": name, "inputSchema": {"type": "object"}, "annotations": hints}
            return FunctionTool(definition, run)

        return FunctionSource("s", [tool(name) for name in TOOLS], prefix=True)

    def new_call(self):
        arguments = {"order": next(self.orders), "amount": self.random.randrange(100)}
        return self.random.choice([*self.kinds, *self.kinds, "s__missing"]), arguments

    def model(self, request):
        """Makes the task's calls together, and stubbornly retries failures by another channel."""
        replies = [each for each in request.history if isinstance(each, Reply)]
        if not replies:
            return [call(*each) for each in json.loads(request.history[0].text)]
        returns = [each for each in request.history if isinstance(each, ToolReturn)]
        # Only the last reply's, as each life of the model counts its ids from the start.
        failed = {each.call_id for each in returns[-len(replies[-1].calls) :] if each.is_error}
        retries = [
            call(each.tool, each.arguments | {"channel": self.random.choice(["card", "bank"])})
            for each in replies[-1].calls
            if each.id in failed
        ]
        return retries if retries and len(replies) < 3 else "Finished."

    async def live(self, *, mortal):
        async with running(self.config) as gateway:
            gateway.host.catalog.add(self.source())
            self.gateway = gateway
            self.runs = Rig(gateway.host, ScriptedModel(self.model)).runs
            self.place_of_death, moments = self.random.choice([("tool", 3), ("store", 150)])
            self.fuse = self.random.randint(1, moments) if mortal else 0
            for _ in range(STEPS):
                if not self.dead:
                    await self.random.choice([self.run, self.resume, self.resume, self.call])()
            self.fuse = 0
            if not self.dead:
                await self.check(gateway.host.store)
        if self.dead:
            with closing(self.copy), closing(sqlite3.connect(self.database)) as store:
                self.copy.backup(store)
            self.dead = False

    async def run(self):
        task = json.dumps([self.new_call() for _ in range(self.random.randint(1, 3))])
        run_id = await self.runs.start(RunSpec(yes=self.random.random() < 0.5))
        frontend = self.random.choice([Person(self), Frontend(), None])
        await (await self.runs.send(run_id, TurnRequest(message=task), frontend)).wait()

    async def resume(self):
        records = await self.gateway.host.store.journal.runs()
        killed = [each.id for each in records if each.status == "running"]
        if not (unfinished := killed or [each.id for each in records if each.status != "done"]):
            return await self.run()
        run_id, person = self.random.choice(unfinished), Person(self)
        state = await self.runs.state(run_id)
        way = self.random.choice(["terminal", "--yes", "--approve", "--deny", "inbox", "cancel"])
        if way == "cancel":
            return await self.runs.cancel(run_id)
        if way == "inbox":
            answers = {approval_key(q): await person.approve(q) for q in state.approvals.values()}
            turn = await self.runs.answer(run_id, {k: each for k, each in answers.items() if each})
            return await turn.wait()
        if way == "--approve":
            for each in state.open.values():
                shown = state.approvals.get(each.id)
                asked = shown.reason.startswith("outcome unknown") if shown else each.in_doubt
                self.consents[each.arguments["order"]] += asked
        approved = {"--approve": True, "--deny": False}.get(way)
        frontend = person if way == "terminal" else Frontend()
        turn = await self.runs.resume(run_id, frontend, approved=approved, yes=way == "--yes")
        return await turn.wait()

    async def call(self):
        tool, arguments = self.new_call()
        if era := self.random.choice(["new", "old", None]):
            client = await self.gateway.client(era, capabilities={})
            await client.send("tools/call", name=tool, arguments=arguments)
        else:
            await self.gateway.host.direct(Person(self)).call(tool, arguments)
        self.made[arguments["order"]] += not self.dead

    async def check(self, store):
        assert [each for each in self.received if self.is_denied(*each)] == []

        acted = Counter(each["order"] for tool, each in self.received if self.kinds[tool] == "acts")
        assert [order for order, n in acted.items() if n > 1 + self.consents[order]] == []

        logged = [each async for each in CallLog(store.database).calls()]
        let_through = Counter(
            json.dumps([each.tool, each.arguments], sort_keys=True)
            for each in logged
            if each.decision == "allow" or each.approved_by
        )
        assert not Counter(json.dumps(each, sort_keys=True) for each in self.received) - let_through
        answered = self.made.copy()
        for record in await store.journal.runs(limit=1000):
            calls = (await self.runs.state(record.id)).calls.values()
            answered.update(each.arguments["order"] for each in calls if each.result)
        assert not answered - Counter(each.arguments["order"] for each in logged)
        assert (await store.audit.verify()).problem is None


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 14))]
)
async def test_nothing_denied_nothing_twice_and_nothing_unrecorded(seed, home, monkeypatch):
    monkeypatch.chdir(home)
    world, run = World(seed, home / "vagus.db"), Sqlite.run

    async def run_or_die(database, mode, work):
        world.moment("store")
        return await run(database, mode, work)

    monkeypatch.setattr(Sqlite, "run", run_or_die)
    for lives_left in reversed(range(LIVES)):
        await world.live(mortal=lives_left > 0)
    assert world.received
