"""Answers an editor's requests. Each session is a chat, with a host of its own in its folder."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema
from msgspec.structs import replace

from vagus.agent.spec import stored_spec
from vagus.background import BackgroundTasks
from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.events import Notice, RunFinished
from vagus.guard.caller import LOCAL_USER
from vagus.host import Host
from vagus.runs.conversation import RunOptions
from vagus.server.acp.frontend import EditorFrontend
from vagus.server.acp.inputs import message_of, with_editor_servers
from vagus.server.acp.updates import replayed_update_for
from vagus.version import VERSION
from vagus.windows import move_stdin_aside

MAX_SESSIONS = 100

_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603

# Creates a host for the current folder, with the function that adapts its config.
NewHost = Callable[[Callable[[Config], Config]], Host]


class EditorSession:
    """One run that an editor holds open."""

    def __init__(self, host: Host, run_id: str, editor: acp.Client) -> None:
        self.run_id = run_id
        self.frontend = EditorFrontend(editor, run_id, host.config.folder)
        self.tasks = BackgroundTasks()
        self._host = host
        self._turns: set[asyncio.Task[RunFinished]] = set()
        self._warnings = [*host.config.warnings, *host.config.broken.values()]

    async def replay(self) -> None:
        """Show the editor the conversation so far."""
        for entry in await self._host.store.journal.read(self.run_id):
            self.frontend.post(replayed_update_for(entry.event))
        await self.frontend.flush()

    async def prompt(self, blocks: Sequence[object]) -> RunFinished | None:
        """Take a turn, or steer the one under way. Return None if it is cancelled."""
        while self._warnings:  # not sooner, as the editor must first have the session's id
            self.frontend.show(Notice(self._warnings.pop(0)))
        turn = self.tasks.start(self._turn(blocks))
        self._turns.add(turn)
        try:
            await asyncio.wait([turn])
        finally:
            self._turns.discard(turn)
            turn.cancel()
        await self.frontend.flush()
        return None if turn.cancelled() else turn.result()

    def cancel(self) -> None:
        for turn in self._turns:
            if not turn.cancelling():
                turn.cancel()

    async def end_turns(self) -> None:
        self.cancel()
        if self._turns:
            await asyncio.wait(self._turns)
        await self.frontend.flush()

    async def _turn(self, blocks: Sequence[object]) -> RunFinished:
        request = replace(await message_of(blocks), steer=True)
        return await (await self._host.runs.send(self.run_id, request, self.frontend)).wait()


class EditorAgent:
    """The agent's side of the protocol. The library answers other methods as not found."""

    def __init__(self, new_host: NewHost, options: RunOptions) -> None:
        self._new_host = new_host
        self._options = options
        self._sessions: dict[str, tuple[EditorSession, AsyncExitStack]] = {}

    async def serve(self) -> None:
        """Serve one editor on stdin and stdout, until it closes them."""
        move_stdin_aside()
        try:
            await acp.run_agent(cast(acp.Agent, self))
        finally:
            for session_id in list(self._sessions):
                await self.close_session(session_id)

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="vagus", title="Vagus", version=VERSION),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        session = await self._open(cwd, mcp_servers or (), None)
        return schema.NewSessionResponse(session_id=session.run_id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)
        await (await self._open(cwd, mcp_servers or (), session_id)).replay()
        return schema.LoadSessionResponse()

    async def prompt(
        self, session_id: str, prompt: Sequence[object], **_: Any
    ) -> schema.PromptResponse:
        if session_id not in self._sessions:
            raise RequestError.session_not_found(session_id)
        with _as_request_error():
            finished = await self._sessions[session_id][0].prompt(prompt)
        if finished is None or finished.status == "paused":
            return schema.PromptResponse(stop_reason="cancelled")
        if finished.reason.startswith("Stopped at the step limit"):
            return schema.PromptResponse(stop_reason="max_turn_requests")
        if finished.status == "failed":
            raise RequestError(_INTERNAL_ERROR, finished.reason)
        return schema.PromptResponse(stop_reason="end_turn")

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self._sessions:
            self._sessions[session_id][0].cancel()

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        if session_id in self._sessions:
            await self._sessions.pop(session_id)[1].aclose()
        return schema.CloseSessionResponse()

    async def _open(self, cwd: str, servers: Sequence[object], run_id: str | None) -> EditorSession:
        with _as_request_error():
            if len(self._sessions) >= MAX_SESSIONS:
                raise VagusError(f"{MAX_SESSIONS} sessions are open. Close one first.")
            if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
                raise ConfigError(f"{cwd} is not the absolute path of a folder.")
            with chdir(cwd):  # only loading the config reads it, and no other task runs meanwhile
                host = self._new_host(partial(with_editor_servers, servers))
            exits = AsyncExitStack()
            session = await exits.enter_async_context(self._session(host, run_id))
        self._sessions[session.run_id] = session, exits
        return session

    @asynccontextmanager
    async def _session(self, host: Host, run_id: str | None) -> AsyncIterator[EditorSession]:
        async with host:
            if run_id is None:
                run_id = await host.runs.start(replace(host.run_spec(**self._options), kind="chat"))
            else:
                record = await host.store.journal.find(run_id)
                began_in = Path(stored_spec(record).folder)
                if (record.id, record.caller, began_in) != (run_id, LOCAL_USER, host.config.folder):
                    raise ConfigError(f"{run_id} is not one of your sessions in this folder.")
            async with host.runs.hold(run_id, yes=self._options.get("yes", False)) as run:
                session = EditorSession(host, run_id, self._editor)
                session.tasks.start(session.frontend.send_updates())
                try:
                    yield session
                finally:
                    await session.end_turns()
                    await session.tasks.close()
                    await run.mark_idle()


@contextmanager
def _as_request_error() -> Iterator[None]:
    """Pass an error's own message to the editor, which would otherwise read "Internal error"."""
    try:
        yield
    except VagusError as error:
        code = _INVALID_PARAMS if isinstance(error, ConfigError) else _INTERNAL_ERROR
        raise RequestError(code, str(error)) from error
