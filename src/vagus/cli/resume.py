"""`vagus resume` and `vagus undo`: taking up a run again, here or on the workers that had it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.agent.spec import stored_spec
from vagus.cli import detached
from vagus.cli.common import ConfigFile, RunId, open_host
from vagus.cli.frontend import exit_status, frontend_for
from vagus.cli.knowledge import with_knowledge
from vagus.cli.run import Events, Yes
from vagus.cli.store import open_store
from vagus.config.loading import load_config
from vagus.errors import ConfigError, VagusError
from vagus.events import Answer
from vagus.guard.caller import Caller
from vagus.store.journal import RunRecord

if TYPE_CHECKING:
    from vagus.host import Host


async def resume(
    run: RunId,
    /,
    *,
    approve: Annotated[bool, Parameter(help="Say yes to what stopped it.")] = False,
    deny: Annotated[bool, Parameter(help="Say no to that, and go on.")] = False,
    yes: Yes = False,
    json: Events = False,
    config: ConfigFile = None,
) -> int:
    if approve and deny:
        raise ConfigError("Give --approve or --deny, not both.")
    frontend = frontend_for(json=json)
    async with open_store(config) as store:
        record = await store.journal.find(run)
        if workers := await detached.workers_of(record, store, config):
            given = Answer(approve) if approve or deny else None
            return exit_status(await workers.resume(frontend, given, yes=yes))
    async with host_of(record, config) as host, await host.reopen(record.id, yes=yes) as reopened:
        if approve or deny:
            await reopened.answer_all(approved=approve)
        return exit_status(await reopened.turn(None, frontend))


async def undo(
    run: RunId, /, *, yes: Yes = False, json: Events = False, config: ConfigFile = None
) -> int:
    frontend = frontend_for(json=json)
    async with open_store(config) as store:
        record = await store.journal.find(run)
        if workers := await detached.workers_of(record, store, config):
            return exit_status(await workers.undo(frontend, yes=yes))
    async with host_of(record, config) as host, await host.reopen(record.id, yes=yes) as reopened:
        return exit_status(await reopened.undo(frontend))


def host_of(record: RunRecord, config: Path | None) -> "Host":
    """In the folder, and with the config file and the model, that the run began with."""
    stored = stored_spec(record)
    config = config.absolute() if config else Path(stored.config) if stored.config else None
    try:
        os.chdir(stored.folder)
    except OSError as error:
        raise VagusError(f"Run {record.id} began in {stored.folder}: {error.strerror}.") from error
    return open_host(
        config,
        model=stored.model if load_config(config).digest == stored.digest else None,
        watch=True,
        bundled=record.caller == Caller().name,  # `serve` gave nobody else this folder's files
        adapt=with_knowledge if record.kind == "research" else lambda loaded: loaded,
    )
