import asyncio

from tests.support.site import rules, site
from vagus.server.api import idempotency
from vagus.store.database import execute


def add(user, key, text="milk", status=200):
    headers = {"Idempotency-Key": key}
    return user.send("POST", "tools/notes__add", {"text": text}, status, headers=headers)


async def test_a_key_acts_once_on_any_replica_and_after_a_restart(tmp_path):
    async with site(tmp_path) as one, site(tmp_path) as two:
        replies = await asyncio.gather(*(add(each, "k") for each in (one, two, one, two)))
        assert replies == [replies[0]] * 4
        assert "another request" in await add(two, "k", "tea", status=422)
        assert "1 to 255" in await add(two, "k" * 256, status=400)
        await add(await one.other("ann"), "k", "eggs")  # each caller has keys of their own
        stored = await execute(one.served.host.store.database, "scan", "SELECT * FROM replies")
        assert len(stored) == 2 and "milk" not in str(stored)
    async with site(tmp_path) as again:
        assert await add(again, "k") == replies[0]
        await add(again, "other")
    assert (tmp_path / "notes.txt").read_text() == "milk\neggs\nmilk\n"


async def test_a_request_under_way_is_not_repeated_and_a_refusal_is(tmp_path, monkeypatch):
    monkeypatch.setattr(idempotency, "WAIT_SECONDS", 0.1)
    begun, go = asyncio.Event(), asyncio.Event()

    async def slow():
        """Wait."""
        begun.set()
        await go.wait()

    async with site(tmp_path, tools=[slow], policy=rules(add="deny")) as user:
        [name] = [it["name"] for it in (await user.get("tools"))["tools"] if "slow" in it["name"]]
        options = {"headers": {"Idempotency-Key": "k"}}
        first = asyncio.create_task(user.send("POST", f"tools/{name}", {}, **options))
        await begun.wait()
        assert "not repeated" in await user.send("POST", f"tools/{name}", {}, 409, **options)
        go.set()
        await first
        assert await add(user, "no", status=403) == await add(user, "no", status=403)
        assert len((await user.get("audit?tool=notes__add"))["calls"]) == 1
