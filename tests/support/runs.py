"""A real host whose model is a script, and a front end that keeps what it is shown."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from tests.support.scripted_model import ScriptedModel
from vagus.agent.frontend import Frontend
from vagus.agent.spec import RunSpec
from vagus.events import Answer
from vagus.host import Host
from vagus.models.model import ToolReturn
from vagus.runs.service import RunService
from vagus.runs.turns import Prompt, TurnRequest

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
        self.runs = RunService(replace(host.runs.dependencies, models=self._open))
        self.opened = []

    async def _open(self, config):
        self.opened.append(config.name)
        return self.model

    @asynccontextmanager
    async def start(self, **spec):
        async with self.runs.hold(await self.runs.start(RunSpec(**spec))) as run:
            yield run

    async def turn(self, run, message, person=None):
        return await self.send(run, TurnRequest(message=message), person)

    async def use_prompt(self, run, name, arguments, person=None):
        return await self.send(run, TurnRequest(prompt=Prompt(name, arguments)), person)

    async def send(self, run, request, person=None):
        return await (await self.runs.send(run.id, request, person or Person())).wait()

    async def run(self, task="Do it.", person=None, **spec):
        async with self.start(**spec) as run:
            return await self.turn(run, task, person)

    async def resume(self, run_id, approved=None, person=None, *, undo=False, yes=False):
        person = person or Person()
        if undo:
            return await (await self.runs.undo(run_id, person, yes=yes)).wait()
        return await (await self.runs.resume(run_id, person, approved=approved, yes=yes)).wait()

    def returns(self, request=-1):
        return [each for each in self.requests[request].history if isinstance(each, ToolReturn)]

    def offered(self, request=-1):
        return [tool.name for tool in self.requests[request].tools]


@asynccontextmanager
async def rig(script, config=ALLOW, tools=(), **capabilities):
    async with Host(config, tools=tools) as host:
        yield Rig(host, ScriptedModel(script, **capabilities))
