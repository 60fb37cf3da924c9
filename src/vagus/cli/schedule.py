"""`vagus schedule`: run macros and tasks at set times."""

import sys
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from msgspec.structs import replace

from vagus.cli.common import AllowGlobs, AssumeYes, ConfigFile, open_host, parse_pairs
from vagus.cli.macro import MacroValues, parse_macro_arguments
from vagus.cli.output import note, print_json, print_result, print_table, warn
from vagus.cli.run import read_task
from vagus.cli.service_file import HOW_TO_INSTALL, ServiceManager, service_file
from vagus.cli.times import format_local_time
from vagus.config.loading import load_config
from vagus.macros.files import MACRO_SERVER, read_macro
from vagus.runs.schedules.job import ScheduledJob
from vagus.runs.schedules.registry import ScheduleRegistry, ScheduleSummary

Cron = Annotated[str, Parameter(help='When, such as "0 9 * * MON" or "@every 15m".')]
Zone = Annotated[str, Parameter(help="A time zone, such as Asia/Shanghai (UTC).")]

_OVERDUE_SECONDS = 60

schedule = App(name="schedule")


@schedule.default
async def list_schedules(
    *,
    json: Annotated[bool, Parameter(help="Print them as one JSON array.")] = False,
    config: ConfigFile = None,
) -> None:
    """List the schedules, with each one's next time and last outcome."""
    async with _open_registry(config) as registry:
        listed = await registry.summaries()
    if json:
        print_json(listed)
        return
    print_table(
        [
            (each.name, _format_due(each.next_time), _outcome(each), each.description)
            for each in listed
        ]
    )
    for each in listed:
        for problem in filter(None, [each.last_run and each.last_run.reason, each.problem]):
            warn(f"{each.name}: {problem}")
    if any(map(_is_overdue, listed)):
        warn("A schedule is overdue. Check that `vagus serve` is running.")
    if not listed:
        note('There are no schedules. Add one: vagus schedule add MACRO "0 9 * * MON"')


@schedule.command
async def add(
    macro: str,
    cron: Cron,
    /,
    *values: MacroValues,
    name: Annotated[str | None, Parameter(help="By default the macro's.")] = None,
    zone: Zone = "UTC",
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    config: ConfigFile = None,
) -> None:
    """Replay a macro at set times. A value may hold a relative date, as in month="{last month}"."""
    saved, given = read_macro(macro), parse_pairs(values)
    job = ScheduledJob(macro, dict(given), allow, yes, name=name or macro, zone=zone)
    filled = job.at(datetime.now(UTC)).arguments
    checked = parse_macro_arguments(saved, [f"{key}={each}" for key, each in filled.items()])
    dated = {key: each for key, each in given.items() if each != filled[key]}
    await _add(cron, replace(job, arguments=checked | dated), config)
    _warn_of_missing_servers(saved.schemas, config)


@schedule.command
async def task(
    text: Annotated[str, Parameter(help="What to do. It may hold dates, such as {yesterday}.")],
    cron: Cron,
    /,
    *,
    name: Annotated[str, Parameter(help="The schedule's name.")],
    zone: Zone = "UTC",
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    config: ConfigFile = None,
) -> None:
    """Give the model a task at set times."""
    job = ScheduledJob("", {}, allow, yes, task=await read_task(text), name=name, zone=zone)
    await _add(cron, job, config)


@schedule.command
async def remove(name: str, /, *, config: ConfigFile = None) -> None:
    """Delete a schedule. A run that it has begun goes on."""
    async with _open_registry(config) as registry:
        await registry.remove(name)


@schedule.command
def service(
    manager: Annotated[
        ServiceManager | None, Parameter(help="systemd or launchd. By default, this system's.")
    ] = None,
    /,
    *,
    config: ConfigFile = None,
) -> None:
    """Print a service file that keeps `vagus serve`, and so the schedules, running."""
    manager = manager or ("launchd" if sys.platform == "darwin" else "systemd")
    print_result(service_file(manager, config))
    note(HOW_TO_INSTALL[manager])


async def _add(cron: str, job: ScheduledJob, config: Path | None) -> None:
    async with _open_registry(config) as registry:
        first = await registry.add(cron, job)
    note(f"It is first due: {_format_due(first)}.")
    if job.at(first) != job:
        note(f"It then runs: {job.at(first).message}")
    if not registry.is_on_temporal:
        note("`vagus serve` runs it. To keep that running: vagus schedule service")


def _warn_of_missing_servers(tools: Collection[str], config: Path | None) -> None:
    """Warn of servers that a macro calls and that `serve` lacks."""
    configured = load_config(config).servers
    needed = {tool.partition("__")[0] for tool in tools if "__" in tool} - {MACRO_SERVER}
    for server in sorted(needed - configured.keys()):
        warn(f'A scheduled run has only the config\'s servers, and "{server}" is not one. Add it.')


def _outcome(summary: ScheduleSummary) -> str:
    if last := summary.last_run:
        return f"{last.status} ({last.run_id})"
    return "could not start" if summary.problem else "not run yet"


def _is_overdue(summary: ScheduleSummary) -> bool:
    if summary.next_time is None or (summary.last_run and summary.last_run.status == "running"):
        return False
    return (datetime.now(UTC) - summary.next_time).total_seconds() > _OVERDUE_SECONDS


def _format_due(moment: datetime | None) -> str:
    """Format a due time in local time, naming the zone, as the schedule may use another."""
    return f"{format_local_time(moment)} {moment.astimezone():%Z}" if moment else "never"


@asynccontextmanager
async def _open_registry(config: Path | None) -> AsyncIterator[ScheduleRegistry]:
    async with open_host(config, bundled=False) as host:
        yield ScheduleRegistry(host.runs)
