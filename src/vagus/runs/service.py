"""Starts runs and reopens them."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from vagus.agent.spec import RunSpec, StoredRunSpec, stored_spec
from vagus.config.sections import ModelConfig, profile_named
from vagus.config.settings import Config
from vagus.errors import ConfigError
from vagus.guard.caller import Caller
from vagus.hub.hub import Hub
from vagus.macros.files import SERVER as MACROS
from vagus.macros.tools import program_sources
from vagus.models.model import Model
from vagus.sources.functions import FunctionSource
from vagus.store.journal import Journal, RunRecord

if TYPE_CHECKING:
    from vagus.runs.run import Run


class RunService:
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

    async def start(self, spec: RunSpec) -> "Run":
        config = self._config()
        if spec.kind == "macro" and MACROS in config.servers:
            raise ConfigError(f'Your server "{MACROS}" hides the macros. Rename it to run one.')
        stored = StoredRunSpec(
            spec=spec,
            folder=str(config.folder),
            config=str(config.explicit) if config.explicit else None,
            digest=config.digest,
            model=config.model.name,
        )
        # A profile's model may hold a key.
        profiles = tuple(replace(each, model=None) for each in spec.caller.profiles)
        kept = replace(spec, caller=replace(spec.caller, profiles=profiles))
        body = msgspec.to_builtins(replace(stored, spec=kept))
        record = RunRecord(caller=spec.caller.name, kind=spec.kind, spec=body)
        run = self._run(record.id, stored)
        await self._journal.create(record)
        await self._journal.claim(record.id)
        return run

    async def reopen(self, run_id: str, *, yes: bool = False) -> "Run":
        """Raises RunBusy while it is open anywhere else."""
        record = await self._journal.find(run_id)
        return await self._claimed(record, record.id, yes=yes)

    async def work_on(self, run_id: str, step: str, *, yes: bool = False) -> None:
        """Carry out a step that `Run.delegate` handed out, until it ends or needs a person."""
        from vagus.agent.plan_executor import record_id

        record = await self._journal.find(run_id)
        run = await self._claimed(record, record_id(record.id, step), yes=yes)
        try:
            await run.work_on(step)
        finally:
            await self._journal.release(record_id(record.id, step))

    async def _claimed(self, record: RunRecord, claim: str, *, yes: bool) -> "Run":
        stored = stored_spec(record)
        if yes:
            stored = replace(stored, spec=replace(stored.spec, yes=True))
        await self._journal.claim(claim)
        try:
            run = self._run(record.id, stored)
            run.replay(entry.event for entry in await self._journal.read(record.id))
        except BaseException:
            await self._journal.release(claim)
            raise
        return run

    def _run(self, run_id: str, stored: StoredRunSpec) -> "Run":
        from vagus.agent.run_context import RunDependencies
        from vagus.runs.run import Run

        services = RunDependencies(self._hub, self._journal, self._config, self._models)
        return Run(services, run_id, stored, self._caller(stored.spec))

    def _caller(self, spec: RunSpec) -> Caller:
        if spec.profile is None:
            return spec.caller
        profile = profile_named(spec.profile, self._config().profiles)
        return replace(spec.caller, profiles=(*spec.caller.profiles, profile))
