"""A real host whose model is a script, and an attendant that keeps what it is shown."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.scripted_model import ScriptedModel
from vagus.agent.frontend import Frontend
from vagus.agent.spec import RunSpec
from vagus.events import Answer
from vagus.host import Host
from vagus.models.model import ToolReturn
from vagus.runs.service import RunService

ALLOW = {"policy": {"default": "allow"}}


def desk(folder, *flags, **options):
    """The config entry of desk_server.py."""
    server = Path(__file__).with_name("desk_server.py")
    command = {"command": sys.executable, "args": ["-IS", str(server), *flags]}
    return command | {"cwd": str(folder), **options}


class Person(Frontend):
    """Gives these answers in turn, and then none."""

    def __init__(self, *answers):
        self.events = []
        self.asked = []
        self._answers = iter(answers)

    def show(self, event):
        self.events.append(event)

    async def approve(self, question):
        self.asked.append(question)
        answer = next(self._answers, None)
        return Answer(answer) if isinstance(answer, bool) else answer

    async def elicit(self, server, request):
        return {"action": "accept", "content": {"name": f"{server} asked {request['message']}"}}

    def saw(self, kind):
        return [event for event in self.events if event.type == kind]


class Rig:
    def __init__(self, host, model):
        self.host = host
        self.model = model
        self.requests = model.requests
        self.agent = RunService(host.hub, host.store.journal, lambda: host.config, self._open)
        self.opened = []

    async def _open(self, config):
        self.opened.append(config.name)
        return self.model

    @asynccontextmanager
    async def start(self, **spec):
        run = await self.agent.start(RunSpec(**spec))
        try:
            yield run
        finally:
            await run.close()

    async def run(self, task="Do it.", person=None, **spec):
        async with self.start(**spec) as run:
            return await run.turn(task, person or Person())

    async def resume(self, run_id, approved=None, person=None, *, undo=False, yes=False):
        run = await self.agent.reopen(run_id, yes=yes)
        try:
            if approved is not None:
                await run.answer_all(approved=approved)
            person = person or Person()
            return await (run.undo(person) if undo else run.turn(None, person))
        finally:
            await run.close()

    def returns(self, request=-1):
        return [each for each in self.requests[request].history if isinstance(each, ToolReturn)]

    def offered(self, request=-1):
        return [tool.name for tool in self.requests[request].tools]


@asynccontextmanager
async def rig(script, config=ALLOW, tools=(), **capabilities):
    async with Host(config, tools=tools) as host:
        yield Rig(host, ScriptedModel(script, **capabilities))
