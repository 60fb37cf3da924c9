"""Converts times to and from their stored form: whole microseconds since 1970.

Every engine stores an integer exactly.
"""

import re
import time
from datetime import UTC, datetime, timedelta

from vagus.errors import ConfigError

MAX_DURATION = timedelta(days=36_500)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def now() -> int:
    return time.time_ns() // 1000


def after(seconds: float) -> int:
    """Return the time that is so many seconds from now."""
    return now() + round(seconds * 1_000_000)


def to_datetime(stored: int) -> datetime:
    return _EPOCH + stored * _TICK


def to_stored(moment: datetime) -> int:
    """Convert a datetime to microseconds since 1970. A naive one is taken as local time."""
    return (moment.astimezone(UTC) - _EPOCH) // _TICK


def to_ticks(duration: timedelta) -> int:
    return duration // _TICK


def parse_duration(text: str) -> timedelta:
    """Read a duration such as `30d`, `12h`, `15m` or `90s`."""
    # A capital M is left out, as it may be meant as months.
    if found := re.fullmatch(r"\s*(\d{1,9}(?:\.\d{1,6})?) ?([smhdSHD])\s*", text):
        seconds = float(found[1]) * _UNIT_SECONDS[found[2].lower()]
        if 0.001 <= seconds <= MAX_DURATION.total_seconds():
            return timedelta(seconds=seconds)
    raise ConfigError(
        f'"{text[:40]}" is not a duration. Give a number and s, m, h or d, as in 30d, of up to '
        f"{MAX_DURATION.days}d."
    )
