import asyncio
import sys
from datetime import UTC, datetime, timedelta

import pytest

from vagus.config.secrets import Secrets
from vagus.store import chain
from vagus.store.audit import MAX_ARGUMENT_BYTES, Intent
from vagus.store.calls import Filter
from vagus.store.database import StoreError, execute
from vagus.store.store import Store


def intent(tool="a__b", arguments=None, caller="ann", decision="allow", **more):
    return Intent(caller, "tool", tool, arguments or {}, decision, "a rule", **more)


async def record(store, count):
    for number in range(count):
        await store.audit.refuse(intent(arguments={"n": number}), "denied")


async def test_each_call_is_one_line_with_its_outcome(store, other):
    first = await store.audit.record_intent(
        intent("a__one", {"x": "甲"}, approved_by="bob", run="r")
    )
    await store.audit.record_intent(intent("a__two"))
    await store.audit.refuse(intent("b__three", decision="deny", caller="bob"), "denied")
    await store.audit.record_outcome(first, "ok")

    one, two, three = [call async for call in other.audit.calls()]
    assert (one.arguments, one.approved_by, one.run, one.outcome) == ({"x": "甲"}, "bob", "r", "ok")
    assert one.milliseconds >= 0
    assert (two.outcome, three.outcome) == ("unfinished", "denied")

    async def tools(**wanted):
        return [call.tool for call in await other.audit.page(Filter(**wanted))]

    assert await tools(tool="a__*") == ["a__two", "a__one"]
    assert await tools(tool="a____*") == await tools(tool="%") == []
    assert await tools(outcome="ok") == await tools(run="r") == ["a__one"]
    assert await tools(caller="bob") == await tools(decision="deny") == ["b__three"]
    assert await tools(since=three.time) == ["b__three"]
    assert await tools(until=two.time) == ["a__one"]
    assert await other.audit.page(before=two.seq) == [one]
    [period] = await other.audit.periods(Filter(), timedelta(days=36500))
    assert (period.calls, period.errors, period.mean_milliseconds) == (3, 1, one.milliseconds)


async def test_an_awkward_call_is_recorded_and_fails_no_other_in_its_group(store):
    awkward = [
        intent("nul\0\ud800"),
        intent(arguments={"half": "\ud800"}),
        intent(arguments={"nul": "\0", "key": "Bearer s3cret-value"}),
        intent(arguments={"long": "长" * MAX_ARGUMENT_BYTES}),
    ]
    await asyncio.gather(*(store.audit.refuse(each, "invalid") for each in awkward))

    name, half, masked, long = [call async for call in store.audit.calls()]
    assert name.tool == "nul\\x00\\ud800"
    assert "vagus/unreadable" in half.arguments
    assert masked.arguments == {"nul": "\0", "key": "Bearer [secret]"}
    assert long.arguments["bytes"] > 3 * MAX_ARGUMENT_BYTES
    assert len({call.time for call in (name, half, masked, long)}) == 1  # one commit
    assert (await store.audit.verify()).problem is None


@pytest.mark.parametrize("turns", range(1, 7))
async def test_an_intent_whose_caller_is_cancelled_is_recorded_and_concluded(store, turns):
    await store.audit.record_intent(intent("a__other"))  # so that the next one waits for its group
    task = asyncio.create_task(store.audit.record_intent(intent()))
    for _ in range(turns):
        await asyncio.sleep(0)
    outcome = "cancelled" if task.cancel() else "unfinished"
    await asyncio.wait([task])
    await store.audit.drain()

    assert [call.outcome for call in await store.audit.page()] == [outcome, "unfinished"]


async def test_each_record_is_committed_when_its_writer_goes_on(store, other):
    async def call(name):
        ticket = await store.audit.record_intent(intent(name))
        assert [each.seq for each in await other.audit.page(Filter(tool=name))] == [ticket]
        await store.audit.record_outcome(ticket, "ok")
        assert [each.outcome for each in await other.audit.page(Filter(tool=name))] == ["ok"]

    await call("alone")
    await asyncio.gather(*(call(f"crowded{number}") for number in range(20)))
    verdict = await other.audit.verify()
    assert (verdict.records, verdict.problem) == (42, None)


async def test_a_change_to_any_column_is_found(store):
    await record(store, 3)
    for column in [*chain.COLUMNS.split(", ")[1:], "seal", "chain", "hash"]:
        [(old,)] = await execute(
            store.database, "look", f"SELECT {column} FROM audit WHERE seq = 2"
        )
        change = f"UPDATE audit SET {column} = ? WHERE seq = 2"
        await execute(
            store.database, "write", change, 1 if column in ("time", "concludes", "chain") else "x"
        )
        assert (await store.audit.verify()).problem == "Record 2 has been altered.", column
        await execute(store.database, "write", change, old)
    assert (await store.audit.verify()).problem is None


async def test_the_first_missing_record_is_named(store):
    await record(store, 5)
    for seq in (5, 3, 1):
        await execute(store.database, "write", "DELETE FROM audit WHERE seq = ?", seq)
        assert (await store.audit.verify()).problem.startswith(f"Record {seq} is missing")


async def test_a_kept_head_finds_a_cut_or_rewritten_tail(store):
    await record(store, 2)
    early = (await store.audit.verify()).head
    await record(store, 2)
    kept = (await store.audit.verify()).head
    assert (await store.audit.verify(early)).problem is None

    await execute(store.database, "write", "DELETE FROM audit WHERE seq > 2")
    await execute(store.database, "write", "UPDATE audit_head SET seq = 2, hash = ?", early.hash)
    assert (await store.audit.verify()).problem is None
    assert "cut off" in (await store.audit.verify(kept)).problem
    await record(store, 3)
    assert "rewritten" in (await store.audit.verify(kept)).problem


async def test_pruning_keeps_the_rest_verifiable(store):
    await record(store, 3)
    cutoff = datetime.now(UTC)
    await record(store, 2)
    kept = (await store.audit.verify()).head

    assert await store.audit.prune(cutoff, "ann") == 3
    assert await store.audit.prune(cutoff, "ann") == 0
    verdict = await store.audit.verify(kept)
    assert (verdict.problem, verdict.pruned, verdict.records) == (None, 3, 3)
    assert await store.audit.prune(datetime.now(UTC), "ann") == 3
    await record(store, 1)
    assert (await store.audit.verify()).problem is None

    await execute(store.database, "write", "DELETE FROM audit WHERE kind = 'prune'")
    assert "missing" in (await store.audit.verify()).problem
    with pytest.raises(StoreError, match="Nothing was pruned"):
        await store.audit.prune(datetime.now(UTC), "ann")


WRITER = """
import asyncio, sys
from vagus.config.secrets import Secrets
from vagus.store.audit import Intent
from vagus.store.store import Store

async def calls(audit):
    for _ in range(25):
        ticket = await audit.record_intent(Intent("u", "tool", "t", {}, "allow", ""))
        await audit.record_outcome(ticket, "ok")

async def main():
    async with await Store.open(sys.argv[1], Secrets()) as store:
        await asyncio.gather(calls(store.audit), calls(store.audit))

print(flush=True)
sys.stdin.read()
asyncio.run(main())
"""


async def test_processes_that_start_together_make_one_store_and_one_log(url):
    pipe = asyncio.subprocess.PIPE
    writers = [
        await asyncio.create_subprocess_exec(
            sys.executable, "-c", WRITER, url, stdin=pipe, stdout=pipe
        )
        for _ in range(3)
    ]
    for writer in writers:
        await writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [await writer.wait() for writer in writers] == [0, 0, 0]

    async with await Store.open(url, Secrets()) as store:
        verdict = await store.audit.verify()
        assert (verdict.problem, verdict.records) == (None, 300)
        assert [call.outcome async for call in store.audit.calls()] == ["ok"] * 150
