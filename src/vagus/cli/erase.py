"""`vagus erase`: erase a run or a person's data for good, or delete old runs."""

from contextlib import suppress
from typing import Annotated

from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile, open_host
from vagus.cli.output import note
from vagus.cli.times import format_local_time, parse_time
from vagus.guard.caller import LOCAL_USER, Caller
from vagus.runs.erasure import Erased, delete_old_runs, erase_person, erase_run
from vagus.store.calls import ERASED
from vagus.store.journal import RunNotFound

erase = App(name="erase")


@erase.command
async def run(
    run_id: Annotated[str, Parameter(help="A run's id.")], /, *, config: ConfigFile = None
) -> None:
    """Delete a run, and the personal data in its audit records."""
    async with open_host(config) as host:
        with suppress(RunNotFound):  # the audit records of a deleted run can still be erased
            run_id = (await host.store.journal.find(run_id)).id
        async with host.store.audit.recording("erase_run", {"run": run_id}, caller=LOCAL_USER):
            _report(await erase_run(host.runs, run_id, Caller()))


@erase.command
async def person(
    name: Annotated[str, Parameter(help="Their key's name, or the issuer's id for them.")],
    /,
    *,
    config: ConfigFile = None,
) -> None:
    """Delete a person's runs, files and accounts, and the personal data in their audit records."""
    async with (
        open_host(config) as host,
        host.store.audit.recording("erase_person", {"person": ERASED}, caller=LOCAL_USER),
    ):
        _report(await erase_person(host.runs, name, Caller()))


@erase.command
async def runs(
    *,
    older_than: Annotated[str, Parameter(help="An age (90d) or a time (2026-03-31).")],
    config: ConfigFile = None,
) -> None:
    """Delete the runs that have been idle for long. Their audit records stay."""
    before = parse_time(older_than, "--older-than")
    details = {"before": before.isoformat()}
    async with (
        open_host(config) as host,
        host.store.audit.recording("delete_old_runs", details, caller=LOCAL_USER),
    ):
        deleted = await delete_old_runs(host.runs, before)
    note(f"Deleted {deleted} runs from before {format_local_time(before)}.")


def _report(erased: Erased) -> None:
    note(f"Deleted {erased.runs} runs, and erased {erased.records} audit records.")
    for sentence in erased.kept:
        note(sentence, "yellow")
