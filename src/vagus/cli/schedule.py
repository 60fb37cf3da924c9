"""`vagus schedule`: have workers replay macros at set times."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.macro import MacroValues, parse_macro_arguments
from vagus.cli.output import note, print_table
from vagus.cli.run import AllowGlobs, AssumeYes
from vagus.cli.store import format_local_time
from vagus.config.loading import load_config
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.runs.temporal.schedules import Schedules

schedule = App(name="schedule")


@schedule.default
async def list_schedules(*, config: ConfigFile = None) -> None:
    """List the schedules, with when each is next due."""
    listed = await _open_schedules(config).summaries()
    print_table([(each.name, _format_due(each.next_time), each.note) for each in listed])
    if not listed:
        note('There are no schedules. Add one: vagus schedule add MACRO "0 9 * * MON"')


@schedule.command
async def add(
    macro: str,
    cron: Annotated[str, Parameter(help='When, such as "0 9 * * MON" or "@every 15m".')],
    /,
    *values: MacroValues,
    name: Annotated[str | None, Parameter(help="By default the macro's.")] = None,
    zone: Annotated[str, Parameter(help="A time zone, such as Asia/Shanghai (UTC).")] = "UTC",
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    config: ConfigFile = None,
) -> None:
    """Have workers replay a macro at set times."""
    from vagus.macros.files import read_macro
    from vagus.runs.temporal.schedules import ScheduledMacro

    if not cron.strip():
        raise ConfigError('Say when, such as "0 9 * * MON" or "@every 15m".')
    replay = ScheduledMacro(macro, parse_macro_arguments(read_macro(macro), values), allow, yes)
    first = await _open_schedules(config).add(name or macro, cron, zone, replay)
    note(f"It is first due: {_format_due(first)}.")


@schedule.command
async def remove(name: str, /, *, config: ConfigFile = None) -> None:
    """Delete a schedule. A run that it has begun goes on."""
    await _open_schedules(config).remove(name)


def _format_due(moment: datetime | None) -> str:
    """Format a due time in local time, naming the zone, as the schedule may use another."""
    return f"{format_local_time(moment)} {moment.astimezone():%Z}" if moment else "never"


def _open_schedules(config: Path | None) -> "Schedules":
    from vagus.runs.temporal.client import TemporalClient
    from vagus.runs.temporal.schedules import Schedules

    return Schedules(TemporalClient(load_config(config).cluster))
