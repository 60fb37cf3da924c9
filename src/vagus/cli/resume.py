"""`vagus watch`, `resume`, `undo` and `cancel`: the commands that act on an earlier run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.agent.spec import stored_spec
from vagus.cli.common import AsJsonEvents, AssumeYes, ConfigFile, RunId, open_host
from vagus.cli.frontend import exit_status, frontend_for
from vagus.cli.knowledge import with_knowledge
from vagus.cli.output import note
from vagus.cli.store import open_store
from vagus.config.loading import load_config
from vagus.errors import ConfigError, VagusError
from vagus.events import RunFinished
from vagus.guard.caller import LOCAL_USER
from vagus.runs.turns import TurnHandle, TurnRequest, approval_key
from vagus.store.journal import RunRecord

if TYPE_CHECKING:
    from vagus.host import Host


async def watch(run: RunId, /, *, json: AsJsonEvents = False, config: ConfigFile = None) -> int:
    record, host = await _find_run(run, config)
    frontend = frontend_for(json=json)
    async with host:
        async for entries in host.runs.follow(record.id):
            for entry in entries:
                if not isinstance(entry.event, RunFinished):
                    frontend.show(entry.event)
        state = await host.runs.state(record.id)
        if state.ending is None:
            raise VagusError(f"Its process ended in mid-turn. To go on: vagus resume {record.id}")
        answers = {}
        for approval in state.approvals.values() if state.ending.cause == "question" else ():
            if answer := await frontend.approve(approval):
                answers[approval_key(approval)] = answer
        if not answers:
            frontend.show(state.ending)
            return exit_status(state.ending)
        turn = await host.runs.send(record.id, TurnRequest(answers=answers), frontend)
        return await _wait_for_turn(host, record, turn)


async def resume(
    run: RunId,
    /,
    *,
    approve: Annotated[bool, Parameter(help="Approve what the run is waiting for.")] = False,
    deny: Annotated[bool, Parameter(help="Deny it, and continue.")] = False,
    yes: AssumeYes = False,
    json: AsJsonEvents = False,
    config: ConfigFile = None,
) -> int:
    if approve and deny:
        raise ConfigError("Give --approve or --deny, not both.")
    approved = approve if approve or deny else None
    record, host = await _find_run(run, config)
    async with host:
        if record.status == "failed" and (ending := await host.runs.ending(record)):
            note(f"It had failed: {ending.reason}\nIt is restarted from there, with a new budget.")
        json_answer = stored_spec(record).spec.answer_schema is not None
        frontend = frontend_for(json=json, json_answer=json_answer)
        turn = await host.runs.resume(record.id, frontend, approved=approved, yes=yes)
        return await _wait_for_turn(host, record, turn)


async def undo(
    run: RunId,
    /,
    *,
    dry_run: Annotated[bool, Parameter(help="List what would be undone, and stop.")] = False,
    yes: AssumeYes = False,
    json: AsJsonEvents = False,
    config: ConfigFile = None,
) -> int:
    record, host = await _find_run(run, config)
    async with host:
        if dry_run:
            preview = str(await host.runs.preview_undo(record.id))
            frontend_for(json=json).show(RunFinished(record.id, "done", preview))
            return 0
        turn = await host.runs.undo(record.id, frontend_for(json=json), yes=yes)
        return await _wait_for_turn(host, record, turn)


async def cancel(run: RunId, /, *, config: ConfigFile = None) -> None:
    record, host = await _find_run(run, config, in_its_folder=False)
    async with host:
        waiting = (await host.runs.state(record.id)).approvals
        await host.runs.cancel(record.id)
    if record.status == "running" or waiting:
        denied = ", and its approvals are denied" if waiting else ""
        note(f"It has stopped{denied}. To go on: vagus resume {record.id}")
    else:
        note(f"It was not running. Its status is {record.status}.")


async def _wait_for_turn(host: "Host", record: RunRecord, turn: TurnHandle) -> int:
    if await host.runs.is_on_workers(record.id):
        note("A worker carries it out. Ctrl-C only stops watching.")
    return exit_status(await turn.wait())


async def _find_run(
    run_id: str, config: Path | None, *, in_its_folder: bool = True
) -> tuple[RunRecord, "Host"]:
    """Return a run's record, and a host that can reach its workers or its servers."""
    async with open_store(config) as store:
        record = await store.journal.find(run_id)
        was_on_workers, _ = await store.turn_queue.count(record.id)
    if was_on_workers:  # its folder may be on another machine
        original_config = stored_spec(record).config
        if original_config and not (config or load_config(None).cluster.temporal):
            config = Path(original_config)
        if load_config(config).cluster.temporal:
            return record, open_host(config)
    return record, host_for_run(record, config) if in_its_folder else open_host(config)


def host_for_run(record: RunRecord, config: Path | None) -> "Host":
    """Change to the run's original folder, and create a host with its config file and model."""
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
        bundled=record.caller == LOCAL_USER,  # other callers never had this folder's files
        adapt=with_knowledge if record.kind == "research" else lambda loaded: loaded,
    )
