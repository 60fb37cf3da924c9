"""`vagus schedule`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.macro import Values, checked_arguments
from vagus.cli.output import note, say_table
from vagus.cli.run import Allowed, Yes
from vagus.cli.store import local_time
from vagus.config.loading import load_config
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.runs.temporal.schedules import Schedules

schedule = App(name="schedule")


@schedule.default
async def list_schedules(*, config: ConfigFile = None) -> None:
    """List the schedules, with when each is next due."""
    listed = await _schedules(config).summaries()
    say_table([(each.name, _due(each.next_time), each.note) for each in listed])
    if not listed:
        note('There are no schedules. Add one: vagus schedule add MACRO "0 9 * * MON"')


@schedule.command
async def add(
    macro: str,
    cron: Annotated[str, Parameter(help='When, such as "0 9 * * MON" or "@every 15m".')],
    /,
    *values: Values,
    name: Annotated[str | None, Parameter(help="By default the macro's.")] = None,
    zone: Annotated[str, Parameter(help="A time zone, such as Asia/Shanghai (UTC).")] = "UTC",
    allow: Allowed = (),
    yes: Yes = False,
    config: ConfigFile = None,
) -> None:
    """Have workers replay a macro at set times."""
    from vagus.macros.files import read_macro
    from vagus.runs.temporal.schedules import ScheduledMacro

    if not cron.strip():
        raise ConfigError('Say when, such as "0 9 * * MON" or "@every 15m".')
    replay = ScheduledMacro(macro, checked_arguments(read_macro(macro), values), allow, yes)
    first = await _schedules(config).add(name or macro, cron, zone, replay)
    note(f"It is first due: {_due(first)}.")


@schedule.command
async def remove(name: str, /, *, config: ConfigFile = None) -> None:
    """Delete a schedule. A run that it has begun goes on."""
    await _schedules(config).remove(name)


def _due(moment: datetime | None) -> str:
    """With this machine's zone named, as the schedule may have another."""
    return f"{local_time(moment)} {moment.astimezone():%Z}" if moment else "never"


def _schedules(config: Path | None) -> "Schedules":
    from vagus.runs.temporal.client import TemporalClient
    from vagus.runs.temporal.schedules import Schedules

    return Schedules(TemporalClient(load_config(config).cluster))
