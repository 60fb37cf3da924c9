"""Times as the user types them in a flag, and as commands print them."""

import re
from datetime import UTC, datetime, timedelta

from vagus.errors import ConfigError

_AGE = re.compile(r"(\d{1,6}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.IGNORECASE)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DATE = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")


def parse_time(text: str, flag: str) -> datetime:
    """Parse a time, or an age counted back from now. `flag` is named in the error."""
    text = text.strip()
    try:
        if age := _AGE.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2][0].lower()]: int(age[1])})
        iso = _DATE.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", text, count=1)
        return datetime.fromisoformat(iso.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ConfigError(
            f'{flag} "{text}" is neither a time with its year first (2026-03-31 14:00) nor an age '
            "(30m, 12h, 7d, 4w)."
        ) from None


def format_local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
