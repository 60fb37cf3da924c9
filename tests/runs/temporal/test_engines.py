import pytest

from benchmarks import engines

pytestmark = pytest.mark.full


async def test_each_engine_is_measured(cluster, tmp_path):
    rows = {name: row async for name, row in engines.trial(cluster, tmp_path, seconds=0.3, runs=1)}
    assert rows["call: PostgreSQL, key, Valkey rate"]["calls/s"] > 0
    assert rows["turn: PostgreSQL, Temporal"]["median ms"] > 0
    assert rows["audit chain: PostgreSQL"]["records/s"] > 0
