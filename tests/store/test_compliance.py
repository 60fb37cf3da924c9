"""Erasing, redacting, following and counting the audit log's records."""

import asyncio
import random
from datetime import UTC, date, datetime

import pytest

from vagus.config.records import Redaction
from vagus.errors import ConfigError
from vagus.events import Usage
from vagus.store.audit import MAX_ARGUMENT_BYTES, Intent
from vagus.store.database import execute


def intent(caller="ann", arguments=None, tool="a__b", kind="tool", **more):
    return Intent(caller, kind, tool, arguments or {}, "allow", "a rule", **{"server": "a"} | more)


async def made(store, what):
    await store.audit.record_outcome(ticket := await store.audit.record_intent(what), "ok")
    return ticket


async def erase(store, person):
    return await store.audit.erase((await store.eraser.records_of_person(person)).erasable, "boss")


async def test_erasing_a_person_leaves_nothing_of_theirs_and_every_hash_as_it_was(store):
    theirs = {"address": "10.0.0.7", "display": "Ann Lee", "groups": ("hr",)}
    await made(store, intent(arguments={"salary": 123456}, approved_by="ann", **theirs))
    await made(store, intent(kind="resource", tool="a__file:///ann/diary", **theirs))
    await made(store, intent("bob", {"keep": 1}))
    await store.audit.record_event(
        "admin", "add_key", caller="x", details={"n": "ann"}, about="ann"
    )
    kept = (await store.audit.verify()).head

    assert await erase(store, "ann") == 3
    assert await erase(store, "ann") == 0

    verdict = await store.audit.verify(kept)
    assert (verdict.problem, verdict.erased) == (None, 3)
    table = str(await execute(store.database, "scan", "SELECT * FROM audit"))
    assert [it for it in ("ann", "Ann", '":123456', "10.0.0.7", "hr", "diary") if it in table] == []
    assert [(it.caller, it.tool, it.arguments) async for it in store.audit.calls()] == [
        ("[erased]", "a__b", {}),
        ("[erased]", "[erased]", {}),
        ("bob", "a__b", {"keep": 1}),
        ("[erased]", "add_key", {}),
        ("boss", "audit erase", {"records": [1, 3, 7]}),
    ]
    assert await erase(store, "boss") == 0  # that record accounts for the others


async def test_an_erasure_cannot_hide_a_change(store):
    await made(store, intent())
    await made(store, intent())
    await store.audit.erase([1], "boss")
    seals = await execute(store.database, "scan", "SELECT seal FROM audit WHERE seq = 1")
    for column in ("caller", "arguments", "approved_by", "context", "tool", "seal"):
        select, change = f"SELECT {column} FROM audit", f"UPDATE audit SET {column} = ?"
        [(old,)] = await execute(store.database, "look", f"{select} WHERE seq = 1")
        await execute(store.database, "write", f"{change} WHERE seq = 1", "{}")
        assert (await store.audit.verify()).problem == "Record 1 has been altered.", column
        await execute(store.database, "write", f"{change} WHERE seq = 1", old)

    head = (await store.audit.verify()).head
    await store.audit.erase([3], "boss")
    assert seals != await execute(store.database, "scan", "SELECT seal FROM audit WHERE seq = 3")
    await execute(store.database, "write", "DELETE FROM audit WHERE seq > ?", head.seq)
    await execute(store.database, "write", "UPDATE audit_head SET seq = ?, hash = ?", 5, head.hash)
    assert "3 has been emptied, and no erasure names it" in (await store.audit.verify()).problem


async def test_any_mix_of_calls_erasures_and_pruning_verifies_and_is_counted_once(store, other):
    chance, calls = random.Random(7), 0
    for _ in range(60):
        person, step = chance.choice("abc"), chance.random()
        if step < 0.6:
            calls += 1
            await made(chance.choice([store, other]), intent(person))
        elif step < 0.8:
            await erase(store, person)
        else:
            counted, _ = await asyncio.gather(store.usage.count_calls(), other.usage.count_calls())
            await store.audit.prune(datetime.now(UTC), "x", up_to=chance.randint(0, counted))
    await store.usage.count_calls()
    assert (await store.audit.verify()).problem is None
    assert [row.calls for row in await store.usage.totals([], date.min, date.max)] == [calls]


async def test_named_arguments_are_never_stored(store):
    store.audit.redact([Redaction(tool="a__*", arguments=("ssn", "card*"))])
    arguments = {"SSN": 1, "to": [{"cardNumber": "4", "name": "Li"}]}
    for each in (
        intent(arguments=arguments),
        intent(arguments=arguments, tool="misspelt", server=""),
        intent(arguments=arguments, tool="b__c", server="b"),
    ):
        await store.audit.refuse(each, "denied")
    hidden = {"SSN": "[redacted]", "to": [{"cardNumber": "[redacted]", "name": "Li"}]}
    assert [it.arguments async for it in store.audit.calls()] == [hidden, hidden, arguments]


async def test_a_follower_gets_each_record_once_while_two_processes_write(store, other):
    writing = asyncio.gather(*(made(each, intent()) for each in (store, other) * 15))
    seen, cursor = [], ""
    while len(seen) < 60:
        page = await store.feed.read(cursor, 7, wait=30)
        seen, cursor = seen + page.records, page.cursor
    assert [each.seq for each in seen] == list(range(1, 61))
    assert {each.concludes for each in seen if each.kind == "outcome"} == set(await writing)

    await store.audit.prune(datetime.now(UTC), "x", up_to=10)
    assert (await store.feed.read("4")).missed == 6
    for wrong in ("x", "999"):
        with pytest.raises(ConfigError, match="cursor"):
            await store.feed.read(wrong)


async def test_a_page_of_long_records_is_cut_short(store):
    for _ in range(7):
        await store.audit.refuse(intent(arguments={"a": "x" * MAX_ARGUMENT_BYTES}), "denied")
    assert len((await store.feed.read()).records) == 4


async def test_usage_is_summed_by_each_dimension(store):
    await made(store, intent(groups=("hr", "eu"), display="Ann"))
    await made(store, intent(groups=("hr", "eu"), display="Ann", continued=True))
    await store.audit.refuse(intent("bob", groups=("eu",), server="b"), "denied")
    await store.audit.record_event("admin", "add_key", caller="boss")
    for _ in range(3):
        await store.usage.add_request("ann", "Ann", ("eu", "hr"), "m", Usage(10, 5, cost=0.1))
    await store.usage.add_request("cy", "", (), "free", Usage(2**31, 1))
    await store.usage.count_calls()

    async def table(*by, **only):
        rows = await store.usage.totals(by, date.min, date.max, **only)
        return [
            (*(getattr(r, d) for d in by), r.calls, r.refused, r.tokens, r.dollars) for r in rows
        ]

    ann, big = (1, 0, 45, 0.3), 2**31 + 1
    assert await table("person") == [("ann", *ann), ("bob", 0, 1, 0, 0), ("cy", 0, 0, big, 0)]
    assert await table("group") == [("", 0, 0, big, 0), ("eu", 1, 1, 45, 0.3), ("hr", *ann)]
    assert await table(group="eu") == [(1, 1, 45, 0.3)]
    assert (await table("server"))[1:] == [("a", 1, 0, 0, 0), ("b", 0, 1, 0, 0)]
    assert await store.usage.ids_of("Ann") == ["ann"]
    await store.usage.anonymize("ann")
    assert await table("person", group="hr") == [("[erased]", *ann)]
    assert await store.usage.ids_of("Ann") == []
