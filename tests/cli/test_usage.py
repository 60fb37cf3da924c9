from datetime import date

import pytest

from vagus.cli.usage import usage
from vagus.errors import ConfigError


async def test_days_in_the_wrong_order_are_refused_and_not_reported_as_unused():
    with pytest.raises(ConfigError, match="first day is after the last"):
        await usage(since=date(2026, 3, 31), until=date(2026, 3, 1))
