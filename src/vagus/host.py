"""The public `Host`, which builds every layer below it from a config and closes them again."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from msgspec.structs import replace

from vagus.agent.frontend import Frontend
from vagus.agent.spec import RunDependencies, RunSpec
from vagus.agent.tool_specs import agent_tool_definitions
from vagus.background import BackgroundTasks
from vagus.config.loading import load_config, watch_files
from vagus.config.sections import profile_named
from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.events import Event
from vagus.guard.caller import Caller
from vagus.guard.guard import Guard
from vagus.hub.approvals import PendingApprovals
from vagus.hub.filtered import is_hidden
from vagus.hub.hub import Hub
from vagus.hub.pool import ServerPool
from vagus.hub.search import SEARCH_TOOL, ToolSearch
from vagus.hub.tenants import Tenants
from vagus.macros.tools import program_sources
from vagus.models.pool import ModelPool
from vagus.protocol.result import Json
from vagus.runs.conversation import (
    Approve,
    CallbackFrontend,
    Conversation,
    Elicit,
    Output,
    RunOptions,
    RunResult,
    output_schema,
)
from vagus.runs.direct import DirectClient
from vagus.runs.inbox import ApprovalInbox
from vagus.runs.service import RunService
from vagus.sources.functions import FunctionSource, OwnTools, Tool, function_tool
from vagus.sources.login.state import RedirectHandler
from vagus.store.store import Store

if TYPE_CHECKING:
    from vagus.runs.run import Run


ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None
Tools = Sequence[Tool | Callable[..., Any]]

FUNCTIONS = "python"  # the source that holds a program's own functions
OWN_TOOLS = "agent"  # the source that holds `search_tools` and the agent's own tools

_log = logging.getLogger("vagus")

_Value = TypeVar("_Value")


class Host:
    """Servers, rules, a store and a model. Use it in `async with`; several can share a process."""

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        tools: Tools = (),
        model: str | None = None,
        watch: bool = False,
        bundled: bool = True,
        adapt: Callable[[Config], Config] = lambda config: config,
        report: Callable[[str], None] = _log.warning,
        visit: RedirectHandler | None = None,
    ) -> None:
        self._read = partial(load_config, config, model=model, bundled=bundled)
        self._adapt = adapt  # what a command changes in the config, each time that it is read
        self.config = adapt(self._read())
        self._functions = [function_tool(tool) for tool in tools]
        self._watch = watch
        self._model = model
        self._report = report
        self._visit = visit
        self._reload_listeners: list[Callable[[], None]] = []
        self._background = BackgroundTasks()  # such as the config's watcher
        self._exits: AsyncExitStack | None = None
        for message in (*self.config.warnings, *self.config.broken.values()):
            report(message)

    @classmethod
    def from_config(
        cls,
        config: ConfigSource = None,
        *,
        tools: Tools = (),
        model: str | None = None,
        watch: bool = False,
    ) -> Self:
        """`config` is a file or the same as a mapping. None: the user's and the folder's files."""
        return cls(config, tools=tools, model=model, watch=watch)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            self.store = await Store.open(self.config.store, self.config.secrets)
            exits.push_async_callback(self.store.close)
            self.guard = await Guard.open(self.config, self.store)
            exits.push_async_callback(self.guard.close)
            self.models = ModelPool()
            exits.push_async_callback(self.models.close)

            self.pool = ServerPool(
                self.guard, self.store.audit, ToolSearch(self.config.embedding_model), self._visit
            )
            exits.push_async_callback(self.pool.close)
            self.catalog, self.hub = self.pool.catalog, self.pool.hub
            functions = FunctionSource(FUNCTIONS, self._functions)
            own_tools = OwnTools(OWN_TOOLS, [SEARCH_TOOL, *agent_tool_definitions()])
            programs = program_sources(self.catalog, self._current_config)
            self._own = [functions, *programs, own_tools]
            self._follow_config()

            self.tenants = Tenants(self.pool, self._current_config, self._background)
            exits.push_async_callback(self.tenants.close)
            exits.push_async_callback(self._background.close)
            self.runs = RunService(
                RunDependencies(self.store, self._current_config, self.models.get, self.hub_for)
            )
            exits.push_async_callback(self.runs.close)
            self.pending_approvals = PendingApprovals()
            self.inbox = ApprovalInbox(self.runs, self.pending_approvals, self._current_config)
            if self._watch:
                self._background.start(self._follow_edits())
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        exits, self._exits = self._exits, None
        if exits:
            await exits.aclose()

    @property
    def is_open(self) -> bool:
        return self._exits is not None

    # Other callers

    def hub_for(self, caller: Caller) -> AbstractAsyncContextManager[Hub]:
        """Give the hub that has a caller's own servers and credentials, in `async with`."""
        return self.tenants.hub_for(caller)

    def start_relaying(self) -> None:
        """Serve other hosts and replicas from now on, as a gateway or a worker does.

        Servers are no longer told this machine's roots, as a gateway's clients have their own.
        """
        if self.pool.relaying:
            return
        self.pool.relay(self.config)
        if self.config.cluster.valkey:
            from vagus.hub.replicas import Replicas

            Replicas(self.config, self.tenants, self.pending_approvals, self._background)

    # Runs

    async def run(
        self,
        task: str,
        *,
        output: type[Output] | None = None,
        approve: Approve | None = None,
        elicit: Elicit | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[Output]:
        """Carry out one task. A question that `approve` does not answer pauses the run."""
        async with self.conversation(
            output=output, approve=approve, elicit=elicit, **options
        ) as it:
            return await it.run(task)

    async def stream(
        self,
        task: str,
        *,
        approve: Approve | None = None,
        elicit: Elicit | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[Event]:
        """The same as `run`, as events."""
        it: Conversation[None]
        async with (
            self.conversation(approve=approve, elicit=elicit, **options) as it,
            aclosing(it.stream(task)) as stream,
        ):
            async for event in stream:
                yield event

    @asynccontextmanager
    async def conversation(
        self,
        run_id: str | None = None,
        *,
        output: type[Output] | None = None,
        approve: Approve | None = None,
        elicit: Elicit | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[Conversation[Output]]:
        """A new conversation, or the earlier or paused run that has this id."""
        self._require_open()
        if run_id is None:
            spec = replace(self.run_spec(**options), answer_schema=output_schema(output))
            holding = self.runs.hold(await self.runs.start(spec))
        else:
            holding = self.reopen(run_id, **options)
        async with holding as run:
            yield Conversation(self.runs, run.id, output, approve, elicit, self._background)

    def run_spec(self, **options: Unpack[RunOptions]) -> RunSpec:
        """What the local user asks of a run, from a program or from any command."""
        if unknown := set(options) - set(RunOptions.__annotations__):
            raise TypeError(f"Unknown option: {', '.join(sorted(unknown))}")
        max_steps = options.get("max_steps")
        if max_steps is not None and max_steps < 1:
            raise ConfigError("The step limit must be at least 1.")
        return RunSpec(
            caller=Caller(route="agent", allow=_several(options.get("allow", ()))),
            model=self._model,  # named outright, it outranks a profile's too
            profile=options.get("profile"),
            pins=_several(options.get("pins", ())),
            max_steps=max_steps,
            yes=options.get("yes", False),
            plan=options.get("plan", False),
        )

    @asynccontextmanager
    async def reopen(self, run_id: str, **options: Unpack[RunOptions]) -> AsyncIterator["Run"]:
        """Hold an earlier run open, by its id or the start of that.

        `yes` and `pins` are added to it. Any other option must be as the run began with it.
        """
        asked = self.run_spec(**options)
        record = await self.store.journal.find(run_id)
        async with self.runs.hold(record.id, yes=asked.yes) as run:
            if changed := run.spec.changed_by(asked):
                raise ConfigError(f"Run {run.id} keeps its own {changed}. Start a new one.")
            for target in asked.pins:
                await run.pin(target)
            yield run

    # Without a model

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        approve: Approve | None = None,
        elicit: Elicit | None = None,
    ) -> Json:
        """One call, as an MCP result object. A refused or failed call has `isError` set."""
        outcome = await self.direct(CallbackFrontend(approve, elicit)).call(
            tool, dict(arguments or {})
        )
        return outcome.result.json() | {"isError": outcome.result.is_error}

    async def read(self, uri: str, *, approve: Approve | None = None) -> Json:
        return await self.direct(CallbackFrontend(approve)).read(uri)

    async def prompt(
        self,
        name: str,
        arguments: Mapping[str, str] | None = None,
        *,
        approve: Approve | None = None,
    ) -> Json:
        return await self.direct(CallbackFrontend(approve)).prompt(name, dict(arguments or {}))

    async def tools(self, *, profile: str | None = None, fresh: bool = False) -> list[Json]:
        """MCP tool objects. If `fresh`, every server is asked; else remembered lists will do."""
        listed = await self.hub.tools(await self._looking(profile, fresh=fresh))
        return [tool for tool in listed if not is_hidden(tool)]

    async def search_tools(
        self, query: str, *, limit: int = 5, profile: str | None = None
    ) -> list[Json]:
        return await self.hub.search(await self._looking(profile, fresh=False), query, limit)

    async def resources(self, *, fresh: bool = False) -> list[Json]:
        """MCP resource objects, and then resource templates."""
        caller = await self._looking(None, fresh=fresh)
        return await self.hub.resources(caller) + await self.hub.templates(caller)

    async def prompts(self, *, fresh: bool = False) -> list[Json]:
        return await self.hub.prompts(await self._looking(None, fresh=fresh))

    def direct(self, frontend: Frontend) -> DirectClient:
        self._require_open()
        return DirectClient(self.hub, Caller(), frontend)

    def caller(self, profile: str | None) -> Caller:
        """The local user, held to a profile."""
        if profile is None:
            return Caller()
        return Caller(profiles=(profile_named(profile, self.config.profiles),))

    def problems(self) -> list[str]:
        """Why the last listing or search was less than complete."""
        return list(map(self.config.secrets.mask, self.hub.problems().values()))

    # The config

    async def reload(self) -> None:
        """Read the config again. If it is wrong, raise ConfigError and keep the old one."""
        self._require_open()
        old, new = self.config, self._adapt(self._read())
        old.secrets.absorb(new.secrets)  # the store and the servers hold the old object
        new = replace(new, secrets=old.secrets)
        self.guard.reload(new)
        self.config = new
        self._follow_config()
        for listener in self._reload_listeners:
            listener()
        known = {*old.warnings, *old.broken.values()}
        for message in (*new.warnings, *new.broken.values()):
            if message not in known:
                self._report(message)

    def on_reload(self, listener: Callable[[], None]) -> None:
        self._reload_listeners.append(listener)

    def _current_config(self) -> Config:
        return self.config

    def _follow_config(self) -> None:
        """Bring the sources in line with the config.

        A server may be called "python", "code" or "agent". Then ours takes another name.
        """
        for source in self._own:
            name = source.config.name
            if name in self.config.servers and not source.config.prefix:
                if self.catalog.sources.get(name) is source:
                    self.catalog.remove(name)
                source.config = replace(source.config, name=f"vagus {name}")
            if source.config.name not in self.catalog.sources:
                self.catalog.add(source)
        self.pool.apply_config(self.config)

    async def _follow_edits(self) -> None:
        while True:
            files = self.config.files
            async with aclosing(watch_files(files)) as edits:
                async for _ in edits:
                    try:
                        await self.reload()
                    except VagusError as error:
                        self._report(f"{error} The config from before stays in force.")
                    if self.config.files != files:
                        break

    async def _looking(self, profile: str | None, *, fresh: bool) -> Caller:
        self._require_open()
        caller = self.caller(profile)
        if fresh:
            await self.hub.index(caller, fresh=True)
        return caller

    def _require_open(self) -> None:
        if not self.is_open:
            raise VagusError("This host is not open. Use it in: async with Host.from_config(...)")


def run(
    task: str,
    *,
    config: ConfigSource = None,
    tools: Tools = (),
    model: str | None = None,
    output: type[Output] | None = None,
    approve: Approve | None = None,
    elicit: Elicit | None = None,
    **options: Unpack[RunOptions],
) -> RunResult[Output]:
    """One task, from code that is not async. It works in a notebook too."""

    async def once() -> RunResult[Output]:
        async with Host(config, tools=tools, model=model) as host:
            return await host.run(task, output=output, approve=approve, elicit=elicit, **options)

    return run_to_end(once())


def _several(given: Sequence[str]) -> tuple[str, ...]:
    """A lone string is one item: as a sequence, "files__*" would hold the glob "*"."""
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def run_to_end(work: Coroutine[Any, Any, _Value]) -> _Value:
    """On a thread of its own, as a notebook's loop is already running on this one."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def finish() -> _Value:
        with runner:
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1, "vagus") as thread:
        try:
            return thread.submit(finish).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)  # so that it ends its servers
            raise
