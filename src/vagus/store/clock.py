"""Converts times to and from their stored form: whole microseconds since 1970.

Every engine stores an integer exactly.
"""

import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(stored: int) -> datetime:
    return _EPOCH + stored * _TICK


def to_stored(moment: datetime) -> int:
    """Convert a datetime to microseconds since 1970. A naive one is taken as local time."""
    return (moment.astimezone(UTC) - _EPOCH) // _TICK
