"""Starts runs and reopens them."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from vagus.agent.brief import Brief, Setting, setting_of
from vagus.agent.programs.macros import SERVER as MACROS
from vagus.agent.programs.tools import program_sources
from vagus.config.agent import profile_named
from vagus.config.model import ModelConfig
from vagus.config.settings import Config
from vagus.errors import ConfigError
from vagus.guard.caller import Caller
from vagus.hub import Hub
from vagus.models.model import Model
from vagus.sources.functions import FunctionSource
from vagus.store.journal import Journal, RunRecord

if TYPE_CHECKING:
    from vagus.agent.run import Run


class Agent:
    """Every host has one, so the loop is imported only when a run needs it."""

    def __init__(
        self,
        hub: Hub,
        journal: Journal,
        config: Callable[[], Config],
        models: Callable[[ModelConfig], Awaitable[Model]],
    ) -> None:
        self._hub = hub
        self._journal = journal
        self._config = config
        self._models = models

    def sources(self) -> list[FunctionSource]:
        """Macros and `run_code`, for the host to add to the catalog."""
        return program_sources(self._hub.catalog, self._config)

    async def start(self, brief: Brief) -> "Run":
        config = self._config()
        if brief.kind == "macro" and MACROS in config.servers:
            raise ConfigError(f'Your server "{MACROS}" hides the macros. Rename it to run one.')
        setting = Setting(
            brief=brief,
            folder=str(config.folder),
            config=str(config.explicit) if config.explicit else None,
            digest=config.digest,
            model=config.model.name,
        )
        # A profile's model may hold a key.
        profiles = tuple(replace(each, model=None) for each in brief.caller.profiles)
        kept = replace(brief, caller=replace(brief.caller, profiles=profiles))
        stored = msgspec.to_builtins(replace(setting, brief=kept))
        record = RunRecord(caller=brief.caller.name, kind=brief.kind, brief=stored)
        run = self._run(record.id, setting)
        await self._journal.create(record)
        await self._journal.claim(record.id)
        return run

    async def reopen(self, run_id: str, *, yes: bool = False) -> "Run":
        """Raises RunBusy while it is open anywhere else."""
        record = await self._journal.find(run_id)
        return await self._claimed(record, record.id, yes=yes)

    async def work_on(self, run_id: str, step: str, *, yes: bool = False) -> None:
        """Carry out a step that `Run.delegate` handed out, until it ends or needs a person."""
        from vagus.agent.delegation import record_id

        record = await self._journal.find(run_id)
        run = await self._claimed(record, record_id(record.id, step), yes=yes)
        try:
            await run.work_on(step)
        finally:
            await self._journal.release(record_id(record.id, step))

    async def _claimed(self, record: RunRecord, claim: str, *, yes: bool) -> "Run":
        setting = setting_of(record)
        if yes:
            setting = replace(setting, brief=replace(setting.brief, yes=True))
        await self._journal.claim(claim)
        try:
            run = self._run(record.id, setting)
            run.replay(entry.event for entry in await self._journal.read(record.id))
        except BaseException:
            await self._journal.release(claim)
            raise
        return run

    def _run(self, run_id: str, setting: Setting) -> "Run":
        from vagus.agent.run import Run
        from vagus.agent.scope import Services

        services = Services(self._hub, self._journal, self._config, self._models)
        return Run(services, run_id, setting, self._caller(setting.brief))

    def _caller(self, brief: Brief) -> Caller:
        if brief.profile is None:
            return brief.caller
        profile = profile_named(brief.profile, self._config().profiles)
        return replace(brief.caller, profiles=(*brief.caller.profiles, profile))
