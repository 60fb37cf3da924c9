import asyncio

import pytest
from msgspec.structs import replace

from tests.guard.setting import DIRECT, config_of, primitive
from tests.support.databases import Valkey
from vagus.guard.limits import LimitExceeded

FIND = primitive("crm__find")


async def admitted(guard, what=FIND, caller=DIRECT):
    try:
        await guard.admit(caller, what)
    except LimitExceeded:
        return False
    return True


async def test_a_rate_is_for_each_caller_over_all_its_tools_and_outlasts_a_reload(guard_of):
    limits = [{"tool": "crm__*", "rate": "2/hour"}]
    guard = await guard_of(limits=limits)
    assert await admitted(guard)
    assert await admitted(guard, primitive("crm__other"))
    guard.reload(config_of(limits=limits))

    with pytest.raises(LimitExceeded, match="2 per hour") as raised:
        await guard.admit(DIRECT, FIND)
    assert 3000 < raised.value.retry_after <= 3600
    assert await admitted(guard, caller=replace(DIRECT, name="bob"))
    assert await admitted(guard, primitive("mail__send"))


async def test_a_refused_call_uses_up_nothing(guard_of):
    guard = await guard_of(
        limits=[{"rate": "2/hour"}, {"tool": "crm__*", "rate": "1/hour"}, {"concurrent": 2}]
    )
    assert [await admitted(guard) for _ in range(4)] == [True, False, False, False]
    assert await admitted(guard, primitive("mail__send"))


async def test_a_place_is_free_again_when_its_call_ends(guard_of):
    guard = await guard_of(limits=[{"concurrent": 1, "who": ["group:interns"]}])
    intern = replace(DIRECT, groups=("interns",))
    release = await guard.admit(intern, FIND)

    assert not await admitted(guard, caller=intern)
    assert await admitted(guard)
    release()
    assert await admitted(guard, caller=intern)


async def test_a_program_takes_no_place_from_its_own_calls(guard_of):
    guard = await guard_of(limits=[{"concurrent": 1}])
    macro = primitive("macro__m", trusted=True, definition={"_meta": {"vagus/program": True}})
    assert [await admitted(guard, each) for each in (macro, FIND, FIND)] == [True, True, False]


@pytest.mark.full
async def test_replicas_share_a_rate_through_valkey_and_refuse_while_it_is_down(guard_of):
    with Valkey() as valkey:
        limits = [{"rate": "100/hour"}]
        replicas = [await guard_of(limits=limits, valkey=valkey.url) for _ in range(2)]
        assert sum(await asyncio.gather(*(admitted(each) for each in replicas * 90))) == 100

        valkey.stop()
        with pytest.raises(LimitExceeded, match="cannot be reached"):
            await replicas[0].admit(DIRECT, FIND)
        valkey.start()
        assert all([await admitted(each) for each in replicas])
