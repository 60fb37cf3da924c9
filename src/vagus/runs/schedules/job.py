"""What a schedule starts, and how its owner is told when that fails or waits."""

import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from vagus.agent.spec import RunDependencies, RunSpec
from vagus.errors import ConfigError
from vagus.events import RunFinished
from vagus.guard.caller import Caller
from vagus.hub.hub import CallOptions
from vagus.macros.files import read_macro
from vagus.protocol.content import error_text
from vagus.protocol.result import Json
from vagus.runs.schedules.dates import fill_dates
from vagus.runs.schedules.times import time_zone

MAX_REASON_CHARACTERS = 2000

_log = logging.getLogger("vagus")


class ScheduledJob(Struct, frozen=True):
    """The macro or the task that a schedule runs.

    Temporal and the store keep it, so a field is only ever added, and with a default.
    """

    macro: str  # empty for a task
    arguments: Json
    allow: tuple[str, ...] = ()
    yes: bool = False
    task: str = ""
    name: str = ""  # the schedule's
    zone: str = ""  # of its relative dates. Empty in a schedule of release 0.1.0, which has none.

    @property
    def message(self) -> str:
        """The first message of its run, which is also the run's title."""
        values = (f"{key}={each}" for key, each in self.arguments.items())
        return self.task or " ".join([self.macro, *values])

    def at(self, due: datetime) -> Self:
        """Return it with its relative dates filled in, for the day on which it is due."""
        if not self.zone:
            return self
        today = due.astimezone(time_zone(self.zone)).date()
        arguments = {
            key: fill_dates(each, today) if isinstance(each, str) else each
            for key, each in self.arguments.items()
        }
        return replace(self, arguments=arguments, task=fill_dates(self.task, today))

    def spec(self) -> RunSpec:
        spec = RunSpec(caller=Caller(route="agent", allow=self.allow), yes=self.yes)
        if self.task:
            return spec
        code = ""
        with suppress(ConfigError):  # then its run fails, where the user can see it
            code = read_macro(self.macro).code
        return spec.for_macro(self.macro, self.arguments, code)


async def tell_owner(
    dependencies: RunDependencies,
    name: str,
    ending: RunFinished,
    before_send: Callable[..., Awaitable[None]] | None = None,
) -> None:
    """If a schedule's run has failed or waits for approval, make the call that the config names."""
    if ending.status != "failed" and ending.cause != "question":
        return
    status = "failed" if ending.status == "failed" else "waits for approval"
    reason = ending.reason[:MAX_REASON_CHARACTERS]
    message = f'The schedule "{name}" {status}: {reason}'
    if ending.run_id:
        message += f"\nTo see it: vagus watch {ending.run_id}"
    _log.warning("%s", message)
    config = dependencies.config()
    if (notify := config.schedules.notify) is None:
        return
    values = {"schedule": name, "status": status, "run": ending.run_id, "reason": reason}
    arguments = _filled(notify.arguments, config.secrets.mask(values | {"message": message}))
    caller = Caller(allow=(notify.tool,))  # naming the call in the config is the user's consent
    # A reason may quote a mask, which is to stay one.
    options = CallOptions(before_send=before_send, shown_masks=False)
    async with dependencies.hub_for(caller) as hub:
        outcome = await hub.call(caller, notify.tool, arguments, options)
    if outcome.status != "ok":
        problem = f"{notify.tool}, which was to tell you, failed: {error_text(outcome.result)}"
        _log.error('Schedule "%s": %s', name, problem)
        await dependencies.store.schedules.note_problem(config.cluster.name, name, problem)


def _filled(template: Any, values: dict[str, str]) -> Any:
    """Replace each `{name}` in the strings of a JSON value."""
    if isinstance(template, str):
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
    if isinstance(template, dict):
        return {key: _filled(each, values) for key, each in template.items()}
    return [_filled(each, values) for each in template] if isinstance(template, list) else template
