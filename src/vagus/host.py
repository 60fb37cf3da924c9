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
from vagus.config.loading import load_config
from vagus.config.sections import profile_named
from vagus.config.settings import Config, StoredSettings
from vagus.config.stored import with_stored
from vagus.config.watching import watch_files
from vagus.errors import ConfigError, VagusError
from vagus.events import Event
from vagus.guard.caller import Caller
from vagus.guard.guard import Guard
from vagus.hub.accounts import Accounts
from vagus.hub.approvals import PendingApprovals
from vagus.hub.filtered import is_hidden
from vagus.hub.hooks import CallHook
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
    Files,
    Output,
    RunOptions,
    RunResult,
    output_schema,
)
from vagus.runs.direct import DirectClient
from vagus.runs.inbox import ApprovalInbox
from vagus.runs.service import RunService
from vagus.runs.upkeep import InboxUpkeep
from vagus.sources.functions import FunctionSource, OwnTools, Tool, function_tool
from vagus.sources.login.state import RedirectHandler
from vagus.store.store import Store

if TYPE_CHECKING:
    from vagus.runs.run import Run


ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None
Tools = Sequence[Tool | Callable[..., Any]]

SETTINGS_POLL_SECONDS = 0.5

_FUNCTIONS_SOURCE = "python"  # the source that holds a program's own functions
_AGENT_SOURCE = "agent"  # the source that holds `search_tools` and the agent's own tools

_log = logging.getLogger("vagus")

_Value = TypeVar("_Value")


class Host:
    """One running instance of Vagus: its servers, rules, store and models.

    Use it in `async with`. Several hosts can share a process.
    """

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
        """Load the config. Nothing is started until the host is entered.

        `config` and `watch` are as in `from_config`, and `model` overrides the config's. With
        `bundled` false, the `files` and `tables` servers are not added by default. `adapt` changes
        the config each time that it is loaded. `report` receives warnings. `visit` sends the user
        to a login page when a call needs more OAuth scopes.
        """
        self._load_config = partial(load_config, config, model=model, bundled=bundled)
        self._adapt = adapt
        self.file_config = self._load_config()  # without what admins have stored
        self.config = adapt(self.file_config)
        self._settings_lock = asyncio.Lock()
        self._functions = [function_tool(tool) for tool in tools]
        self._watch = watch
        self.config_problem: str | None = None  # why the last reload failed
        self._model = model
        self._report = report
        self._redirect_handler = visit
        self._reload_listeners: list[Callable[[], None]] = []
        self._background = BackgroundTasks()  # such as the config's watcher
        self._exit_stack: AsyncExitStack | None = None
        self._command_hooks: CallHook | None = None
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
        """Create a host from a config file's path, or from the same content as a mapping.

        With no `config`, the user's and the folder's files are read. With `watch`, the host reloads
        when they change.
        """
        return cls(config, tools=tools, model=model, watch=watch)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self.store = await Store.open(self.config.store, self.config.secrets)
            stack.push_async_callback(self.store.close)
            self.store.audit.redact(self.config.audit.redact)
            if await self.store.settings.version():
                self.config = self._combined(self.file_config, await self.store.settings.load())
            self.guard = await Guard.open(self.config, self.store)
            stack.push_async_callback(self.guard.close)
            self.models = ModelPool()
            stack.push_async_callback(self.models.close)

            self.pool = ServerPool(
                self.guard,
                self.store.audit,
                ToolSearch(self.config.embedding_model),
                self._redirect_handler,
            )
            stack.push_async_callback(self.pool.close)
            self.catalog, self.hub = self.pool.catalog, self.pool.hub
            self.hub.held = self.store.held
            functions = FunctionSource(_FUNCTIONS_SOURCE, self._functions)
            own_tools = OwnTools(_AGENT_SOURCE, [SEARCH_TOOL, *agent_tool_definitions()])
            programs = program_sources(self.catalog, self._current_config)
            self._internal_sources = [functions, *programs, own_tools]
            self._sync_sources()
            self._sync_hooks()

            self.accounts = Accounts(self.store, self._current_config)
            self.tenants = Tenants(self.pool, self._current_config, self._background, self.accounts)
            stack.push_async_callback(self.tenants.close)
            stack.push_async_callback(self._background.close)
            self.runs = RunService(
                RunDependencies(self.store, self._current_config, self.models.get, self.hub_for)
            )
            stack.push_async_callback(self.runs.close)
            self.pending_approvals = PendingApprovals()
            self.inbox = ApprovalInbox(self.runs, self.pending_approvals, self._current_config)
            if self._watch:
                self._background.start(self._reload_on_edits())
            self._exit_stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        stack, self._exit_stack = self._exit_stack, None
        if stack:
            await stack.aclose()

    @property
    def is_open(self) -> bool:
        return self._exit_stack is not None

    # Other callers

    def hub_for(self, caller: Caller) -> AbstractAsyncContextManager[Hub]:
        """Return a context manager for the hub with a caller's own servers and credentials."""
        return self.tenants.hub_for(caller)

    def start_relaying(self) -> None:
        """Start serving other hosts and replicas, as a gateway or a worker does.

        Servers are no longer told this machine's roots, as a gateway's clients have their own.
        """
        if self.pool.relaying:
            return
        self.pool.relay(self.config)
        self._background.start(self._follow_stored_settings())
        InboxUpkeep(self.runs, self.pending_approvals, self._background)
        self.tenants.start_watching()
        if self.config.cluster.valkey:
            from vagus.hub.replicas import Replicas, ValkeyChannel

            channel = ValkeyChannel(self.config)
            Replicas(self.config, self.tenants, self.pending_approvals, self._background, channel)

    # Runs

    async def run(
        self,
        task: str,
        *,
        attach: Files = (),
        output: type[Output] | None = None,
        approve: Approve | None = None,
        elicit: Elicit | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult[Output]:
        """Carry out one task. The run pauses at any approval that `approve` does not answer."""
        async with self.conversation(
            output=output, approve=approve, elicit=elicit, **options
        ) as conversation:
            return await conversation.run(task, attach=attach)

    async def stream(
        self,
        task: str,
        *,
        attach: Files = (),
        approve: Approve | None = None,
        elicit: Elicit | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[Event]:
        """Carry out one task, and yield its events as they happen."""
        conversation: Conversation[None]
        async with (
            self.conversation(approve=approve, elicit=elicit, **options) as conversation,
            aclosing(conversation.stream(task, attach=attach)) as stream,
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
        """Open a new conversation, or continue the run with this id."""
        self._require_open()
        if run_id is None:
            spec = replace(self.run_spec(**options), answer_schema=output_schema(output))
            held_run = self.runs.hold(await self.runs.start(spec))
        else:
            held_run = self.reopen(run_id, **options)
        async with held_run as run:
            yield Conversation(self.runs, run.id, output, approve, elicit, self._background)

    def run_spec(self, **options: Unpack[RunOptions]) -> RunSpec:
        """Validate the options, and return the spec of a run by the local user."""
        if unknown := set(options) - set(RunOptions.__annotations__):
            raise TypeError(f"Unknown option: {', '.join(sorted(unknown))}")
        max_steps = options.get("max_steps")
        if max_steps is not None and max_steps < 1:
            raise ConfigError("The step limit must be at least 1.")
        return RunSpec(
            caller=Caller(route="agent", allow=_as_tuple(options.get("allow", ()))),
            model=self._model,  # an explicit model also overrides a profile's
            profile=options.get("profile"),
            pins=_as_tuple(options.get("pins", ())),
            max_steps=max_steps,
            yes=options.get("yes", False),
            plan=options.get("plan", False),
        )

    @asynccontextmanager
    async def reopen(self, run_id: str, **options: Unpack[RunOptions]) -> AsyncIterator["Run"]:
        """Hold an earlier run open, given its id or a prefix of it.

        `yes` and `pins` are added to the run. Any other option must match the run's own.
        """
        requested = self.run_spec(**options)
        record = await self.store.journal.find(run_id)
        async with self.runs.hold(record.id, yes=requested.yes) as run:
            if changed := run.spec.changed_by(requested):
                raise ConfigError(f"Run {run.id} keeps its own {changed}. Start a new one.")
            for target in requested.pins:
                await run.pin(target)
            yield run

    # Calls and listings, without a model

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        approve: Approve | None = None,
        elicit: Elicit | None = None,
    ) -> Json:
        """Call a tool and return its MCP result. A refused or failed call has `isError` set."""
        outcome = await self.direct(CallbackFrontend(approve, elicit)).call(
            tool, dict(arguments or {})
        )
        return outcome.result.json() | {"isError": outcome.result.is_error}

    async def read(self, uri: str, *, approve: Approve | None = None) -> Json:
        """Read a resource and return its MCP result. A failure raises VagusError."""
        return await self.direct(CallbackFrontend(approve)).read(uri)

    async def prompt(
        self,
        name: str,
        arguments: Mapping[str, str] | None = None,
        *,
        approve: Approve | None = None,
    ) -> Json:
        """Fetch a prompt and return its MCP result. A failure raises VagusError."""
        return await self.direct(CallbackFrontend(approve)).prompt(name, dict(arguments or {}))

    async def tools(self, *, profile: str | None = None, fresh: bool = False) -> list[Json]:
        """List the MCP tool definitions. With `fresh`, ask every server instead of the cache."""
        listed = await self.hub.tools(await self._caller_for_listing(profile, fresh=fresh))
        return [tool for tool in listed if not is_hidden(tool)]

    async def search_tools(
        self, query: str, *, limit: int = 5, profile: str | None = None
    ) -> list[Json]:
        """Return the definitions of the tools that best match a query."""
        return await self.hub.search(
            await self._caller_for_listing(profile, fresh=False), query, limit
        )

    async def resources(self, *, fresh: bool = False) -> list[Json]:
        """List the MCP resources, followed by the resource templates."""
        caller = await self._caller_for_listing(None, fresh=fresh)
        return await self.hub.resources(caller) + await self.hub.templates(caller)

    async def prompts(self, *, fresh: bool = False) -> list[Json]:
        """List the MCP prompt definitions."""
        return await self.hub.prompts(await self._caller_for_listing(None, fresh=fresh))

    def direct(self, frontend: Frontend) -> DirectClient:
        """Return a client that makes calls as the local user, outside any run."""
        self._require_open()
        return DirectClient(self.hub, Caller(), frontend)

    def caller(self, profile: str | None) -> Caller:
        """Return the local user as a caller, restricted to a profile if one is named."""
        if profile is None:
            return Caller()
        return Caller(profiles=(profile_named(profile, self.config.profiles),))

    def problems(self) -> list[str]:
        """Return the reasons why the last listing or search was incomplete."""
        return list(map(self.config.secrets.mask, self.hub.problems().values()))

    # The config

    async def reload(self) -> None:
        """Load the config again. If it is invalid, raise ConfigError and keep the old one."""
        self._require_open()
        try:
            self._switch_to(self._load_config(), self.config.stored)
        except VagusError as error:
            self.config_problem = str(error)
            raise
        self.config_problem = None

    async def apply_stored_settings(self) -> None:
        """Take up what admins have changed through the API, on this replica or another."""
        async with self._settings_lock:
            known = self.config.stored
            if await self.store.settings.version() == known.version and not known.unreadable:
                return
            if (stored := await self.store.settings.load()) != known:
                self._switch_to(self.file_config, stored)

    async def _follow_stored_settings(self) -> None:
        problem = ""
        while True:
            await asyncio.sleep(SETTINGS_POLL_SECONDS)
            try:
                await self.apply_stored_settings()
                problem = ""
            except VagusError as error:
                if str(error) != problem:
                    self._report(f"{error} The settings from before stay in force.")
                problem = str(error)

    def _combined(self, file_config: Config, stored: StoredSettings) -> Config:
        config = self._adapt(with_stored(file_config, stored))
        self.config.secrets.absorb(config.secrets)  # the store and the servers hold the old object
        return replace(config, secrets=self.config.secrets)

    def _switch_to(self, file_config: Config, stored: StoredSettings) -> None:
        old, new = self.config, self._combined(file_config, stored)
        self.guard.reload(new)
        self.file_config = file_config
        self.store.audit.redact(new.audit.redact)
        self.config = new
        self._sync_sources()
        self._sync_hooks()
        for listener in self._reload_listeners:
            listener()
        known = {*old.warnings, *old.broken.values()}
        for message in (*new.warnings, *new.broken.values()):
            if message not in known:
                self._report(message)

    def on_reload(self, listener: Callable[[], None]) -> None:
        """Register a function to call after each successful reload."""
        self._reload_listeners.append(listener)

    def _current_config(self) -> Config:
        return self.config

    def _sync_sources(self) -> None:
        """Update the catalog's sources to match the config.

        If a configured server is named "python", "code" or "agent", the internal source of that
        name is renamed.
        """
        for source in self._internal_sources:
            name = source.config.name
            if name in self.config.servers and not source.config.prefix:
                if self.catalog.sources.get(name) is source:
                    self.catalog.remove(name)
                source.config = replace(source.config, name=f"vagus {name}")
            if source.config.name not in self.catalog.sources:
                self.catalog.add(source)
        self.pool.apply_config(self.config)

    def _sync_hooks(self) -> None:
        """Put the config's call hooks on the hub. With none, calls take its quicker path."""
        if self._command_hooks:
            self.hub.hooks.remove(self._command_hooks)
            self._command_hooks = None
        if self.config.hooks.before_call or self.config.hooks.after_call:
            from vagus.runs.hooks import CommandHooks

            self._command_hooks = CommandHooks(self.config)
            self.hub.hooks.append(self._command_hooks)

    async def _reload_on_edits(self) -> None:
        """Reload whenever a config file changes. A reload can change which files to watch."""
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

    async def _caller_for_listing(self, profile: str | None, *, fresh: bool) -> Caller:
        """Return the caller to list for, after refreshing the catalog if `fresh` is set."""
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
    attach: Files = (),
    config: ConfigSource = None,
    tools: Tools = (),
    model: str | None = None,
    output: type[Output] | None = None,
    approve: Approve | None = None,
    elicit: Elicit | None = None,
    **options: Unpack[RunOptions],
) -> RunResult[Output]:
    """Carry out one task, and block until it ends. This also works in a notebook."""

    async def run_once() -> RunResult[Output]:
        async with Host(config, tools=tools, model=model) as host:
            return await host.run(
                task, attach=attach, output=output, approve=approve, elicit=elicit, **options
            )

    return _run_blocking(run_once())


def _as_tuple(values: Sequence[str]) -> tuple[str, ...]:
    """Convert to a tuple, treating a lone string as one item.

    As a sequence of characters, "files__*" would contain the glob "*".
    """
    return (values,) if isinstance(values, str) else tuple(map(str, values))


def _run_blocking(work: Coroutine[Any, Any, _Value]) -> _Value:
    """Run a coroutine on a new thread, as this one may have a running loop, as in a notebook."""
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
            loop.call_soon_threadsafe(task.cancel)  # so that the host stops its servers
            raise
