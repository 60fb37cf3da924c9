"""When a schedule is due: a cron expression as Debian's cron reads it, or a fixed interval."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from vagus.errors import ConfigError

MAX_CRON_CHARACTERS = 500
MAX_INTERVAL = timedelta(days=3660)
EXAMPLES = '"0 9 * * MON", "@daily" or "@every 15m"'

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_AMOUNT = re.compile(r"([0-9]{1,9})([smhd])")
_EVERY = re.compile(f"@every (?:{_AMOUNT.pattern})+")


def time_zone(name: str) -> ZoneInfo:
    """Return the zone with this IANA name, in any letter case, or raise ConfigError."""
    if key := _zone_names().get(name.strip().replace(" ", "_").lower()):
        return ZoneInfo(key)
    try:
        return ZoneInfo(name)  # one that is not listed, such as posix/UTC
    except (LookupError, ValueError, OSError):
        raise ConfigError(
            f'There is no time zone "{name[:80]}". Give one such as Asia/Shanghai or UTC.'
        ) from None


@cache
def _zone_names() -> dict[str, str]:
    return {each.lower(): each for each in available_timezones()}


class Timetable:
    """The times of one schedule. All that it takes and returns are in UTC."""

    def __init__(self, cron: str, zone: str) -> None:
        """Raise ConfigError for an expression that is malformed or is never due."""
        self._zone = time_zone(zone)
        text = " ".join(cron.lower().split())
        self._cron = _NICKNAMES.get(text, text)
        self._interval = None
        if len(text) > MAX_CRON_CHARACTERS:
            raise _refusal(cron, f"it is over {MAX_CRON_CHARACTERS} characters")
        if _EVERY.fullmatch(text):
            seconds = sum(int(n) * _UNIT_SECONDS[unit] for n, unit in _AMOUNT.findall(text))
            if not 0 < seconds <= MAX_INTERVAL.total_seconds():
                raise _refusal(cron, f"an interval is from 1s to {MAX_INTERVAL.days}d")
            self._interval = timedelta(seconds=seconds)
        elif len(self._cron.split()) != 5:  # crons disagree on what a sixth means
            raise _refusal(cron, "cron has five fields: minute, hour, day, month and weekday")
        try:
            self.after(datetime.now(UTC))
        except CronSimError as error:
            raise _refusal(cron, str(error).lower()) from None
        except StopIteration:
            raise _refusal(cron, "it is never due") from None

    def after(self, moment: datetime) -> datetime:
        """Return the first time after a moment."""
        if self._interval:
            return moment + self._interval
        # In the hour that repeats when clocks go back, the first match may have passed already.
        times = (
            each.astimezone(UTC) for each in CronSim(self._cron, moment.astimezone(self._zone))
        )
        return next(each for each in times if each > moment)

    def latest(self, due: datetime, now: datetime) -> datetime:
        """Return the last time up to `now`, which stands for all that were missed since `due`."""
        if self._interval:
            return due + (now - due) // self._interval * self._interval
        start = (now + timedelta(seconds=1)).astimezone(self._zone)
        times = (each.astimezone(UTC) for each in CronSim(self._cron, start, reverse=True))
        return max(due, next((each for each in times if each <= now), due))


def with_either_day(cron: str) -> list[str]:
    """Split an expression that names both days and weekdays into one for each.

    To cron, either field may match. To Temporal, both must.
    """
    fields = cron.partition("#")[0].split()
    zone = [fields.pop(0)] if fields and "TZ=" in fields[0] else []
    day = 3 if len(fields) == 7 else 2  # the longest form begins with seconds
    if len(fields) < 5 or any(fields[each][0] in "*?" for each in (day, day + 2)):
        return [cron]
    return [" ".join([*zone, *fields[:each], "*", *fields[each + 1 :]]) for each in (day, day + 2)]


def _refusal(cron: str, cause: str) -> ConfigError:
    return ConfigError(f'"{cron[:80]}" cannot be a schedule: {cause}. Write, say, {EXAMPLES}.')
