"""Owns the running commands and background jobs, and ends them with their run."""

import asyncio
import signal
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import anyio
from mcp.server.mcpserver.exceptions import ToolError

from vagus.sandbox.process import SandboxUnavailable
from vagus.toolbox.shell.command import INTERRUPTED, Command, CommandRequest, Project
from vagus.toolbox.shell.session import PrivateNetwork

MAX_JOBS = 16  # running at once, in one run
_MAX_ENDED_JOBS = 200


@dataclass
class Job:
    """A command, and the task that carries it out even if its caller has gone."""

    command: Command
    started: asyncio.Event
    task: asyncio.Task[None]


class Scheduler:
    """Starts commands. One that is under review runs alone, so that its changes are its own."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._jobs: dict[str, Job] = {}
        self._networks: defaultdict[str, PrivateNetwork] = defaultdict(PrivateNetwork)
        self._entrance = asyncio.Lock()
        self._foreground: set[asyncio.Future[None]] = set()

    def start(self, request: CommandRequest) -> Job:
        if request.background and len(self._running_jobs(request.session)) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} jobs are running already. Stop one with stop_job.")
        ended = [name for name, job in self._jobs.items() if job.task.done()]
        for name in ended[:-_MAX_ENDED_JOBS]:
            del self._jobs[name]
        command = Command(self._project, request, self._networks[request.session])
        started = asyncio.Event()
        job = Job(command, started, asyncio.create_task(self._carry_out(command, started)))
        self._jobs[command.id] = job
        if not request.background:
            job.task.add_done_callback(lambda _: self._jobs.pop(command.id, None))
        return job

    def find(self, session: str, name: str) -> Job | None:
        job = self._jobs.get(name)
        return job if job and job.command.request.session == session else None

    async def stop(self, jobs: list[Job], reason: str) -> None:
        """End jobs, and wait until their changes are recorded."""
        for job in jobs:
            job.command.stop(reason)
        if jobs:
            await asyncio.wait([job.task for job in jobs])

    async def end_session(self, session: str) -> None:
        await self.stop(self._running_jobs(session), "Stopped, as its run has ended.")
        if network := self._networks.pop(session, None):
            await network.close()

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self.stop(list(self._jobs.values()), INTERRUPTED)
                for session in list(self._networks):
                    await self.end_session(session)

    @asynccontextmanager
    async def turn(self, *, alone: bool) -> AsyncIterator[None]:
        """Wait for the right to change the project, alongside other commands or `alone`."""
        finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        async with self._entrance:
            if alone:
                if self._foreground:
                    await asyncio.wait(self._foreground)
                yield
                return
            self._foreground.add(finished)
        try:
            yield
        finally:
            self._foreground.remove(finished)
            finished.set_result(None)

    def _running_jobs(self, session: str) -> list[Job]:
        running = (job for job in self._jobs.values() if not job.task.done())
        return [
            job
            for job in running
            if job.command.request.background and job.command.request.session == session
        ]

    async def _carry_out(self, command: Command, started: asyncio.Event) -> None:
        request, sandbox = command.request, self._project.sandbox
        try:
            if sandbox and not sandbox.network:
                await self._prepare_offline(command)
            async with self.turn(alone=bool(request.review)):
                launch = await asyncio.to_thread(command.prepare)
                started.set()
                if not request.background:
                    with _outliving_sigterm(wanted=bool(request.review)):
                        await command.execute(launch)
            if request.background:
                await command.execute(launch)
        except SandboxUnavailable as error:
            raise ToolError(str(error)) from None
        finally:
            started.set()
            command.clean_up()

    async def _prepare_offline(self, command: Command) -> None:
        request, notes = command.request, command.report.notes
        if request.review:  # the command could have such a job write on its behalf
            free = [
                job for job in self._running_jobs(request.session) if not job.command.request.review
            ]
            await self.stop(free, "Stopped, as the run has read outside content.")
            notes += [
                f"Job {job.command.id} was stopped, as it could write to the project unreviewed "
                "and this run has read outside content. Start it again if you need it."
                for job in free
            ]
        if request.background and not await self._networks[request.session].open():
            notes.append(
                'Other commands cannot connect to this job: that needs a working "nsenter".'
            )


def _outliving_sigterm(*, wanted: bool) -> ExitStack:
    """Survive the first signal of a host that is closing, so that changes are still held back."""
    stack = ExitStack()
    with suppress(ValueError):  # not on the main thread
        if wanted:
            stack.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: None)
            )
    return stack
