import pytest

from tests.guard.setting import config_of
from vagus.config.secrets import Secrets
from vagus.guard.guard import Guard
from vagus.store.store import Store


@pytest.fixture
async def store():
    async with await Store.open(None, Secrets()) as opened:
        yield opened


@pytest.fixture
async def guard_of(store):
    """Makes guards over one store, as restarts or other processes would."""
    guards = []

    async def make(*rules, **settings):
        guards.append(await Guard.open(config_of(*rules, **settings), store))
        return guards[-1]

    yield make
    for guard in guards:
        await guard.close()
