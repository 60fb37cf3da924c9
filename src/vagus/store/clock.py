"""Times are stored as whole microseconds since 1970, which every engine keeps exactly."""

import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(stored: int) -> datetime:
    return _EPOCH + stored * _TICK


def to_stored(moment: datetime) -> int:
    """A time with no zone is local time."""
    return (moment.astimezone(UTC) - _EPOCH) // _TICK
