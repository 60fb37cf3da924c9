import pytest

from benchmarks import engines

pytestmark = pytest.mark.full


async def test_each_engine_is_measured(cluster, tmp_path):
    rows = {name: row async for name, row in engines.trial(cluster, tmp_path, runs=1)}
    assert rows["turn: PostgreSQL, Temporal"]["median ms"] > 0


async def test_a_call_is_measured_in_each_part(cluster, tmp_path):
    from benchmarks import scale  # it needs psycopg, which the plain run lacks

    rates, costs = await scale.gateways(cluster, tmp_path, [scale.LIMITED], seconds=0.3, rounds=1)
    assert rates[scale.LIMITED][0] > 0
    assert costs[scale.LIMITED]["vagus"] > 0
