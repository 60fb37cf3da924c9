import pytest

from tests.support.made_up_reports import judge_replays


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 60), marks=pytest.mark.full)])
async def test_no_replay_is_wrong_and_nine_in_ten_without_an_opinion_finish(seeds):
    counts, wrong = await judge_replays(seeds)
    assert wrong == []
    assert counts["plain", "right"] >= 9 * counts["plain", "stopped"]
    assert counts["plain", "right"] and counts["opinion", "stopped"]
