import asyncio
from datetime import timedelta

import pytest

from vagus.errors import ConfigError
from vagus.store.accounts import topic_of
from vagus.store.approvals import Subject
from vagus.store.clock import parse_duration
from vagus.store.journal import RunRecord
from vagus.store.keys import NameTaken, NoSuchKey

HOUR = timedelta(hours=1)


@pytest.mark.parametrize(("text", "seconds"), [("30d", 2_592_000), ("1.5H", 5400), (" 2 s", 2)])
def test_a_duration_is_read(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "30", "0d", "-1d", "3M", "1w", "99999999d", "nand"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ConfigError, match="as in 30d"):
        parse_duration(text)


async def test_a_key_expires_and_is_rotated(store, other):
    first = await store.keys.add("ann", ["ops"], expires=HOUR)
    second = await store.keys.rotate("ann", grace=HOUR)
    key = await other.keys.find(first)
    assert key == await other.keys.find(second)
    assert (key.groups, key.expires - key.created) == (("ops",), HOUR)
    third = await store.keys.rotate("ann")
    assert [bool(await other.keys.find(each)) for each in (first, second, third)] == [0, 0, 1]

    expired = await store.keys.rotate("ann", expires=timedelta(microseconds=1))
    assert await other.keys.find(expired) is None and await other.revocations.is_revoked("ann")
    await store.keys.rotate("ann", expires=HOUR, grace=HOUR)
    assert await other.keys.find(expired) is None and not await store.revocations.is_revoked("ann")
    with pytest.raises(NoSuchKey):
        await store.keys.rotate("bob")


async def test_a_name_that_someone_has_had_is_not_passed_on_silently(store):
    await store.keys.add("revoked")
    await store.keys.revoke("revoked")
    await store.journal.create(RunRecord(caller="ran", kind="run", spec={}))
    await store.approvals.grant(Subject("approved", "shop", "tool", "pay"), "f")
    await store.accounts.link("linked", "mail", "target")
    for name in ("revoked", "ran", "approved", "linked"):
        with pytest.raises(NameTaken, match="--same-person"):
            await store.keys.add(name)
        assert await store.keys.get(name) is None
        assert await store.keys.find(await store.keys.add(name, same_person=True))
        assert not await store.revocations.is_revoked(name)


async def test_revoking_deletes_that_persons_credentials_only(store, other):
    for name in ("ann", "bob"):
        await store.vault.put(name, "key", owner=name, topic=topic_of("mail"))
        await store.accounts.link(name, "mail", "target")
    await store.revocations.revoke("ann")
    assert [await other.vault.get(name) for name in ("ann", "bob")] == [None, "key"]
    changes = await other.accounts.changed_after(2)
    assert [(each.caller, each.linked) for each in changes] == [("ann", None)]
    (revocation,) = await other.revocations.all()
    assert await store.revocations.restore("ann") and not await store.revocations.restore("ann")
    ended = revocation.since.timestamp()
    assert [await other.revocations.is_revoked("ann", ended + d) for d in (-1, 1)] == [True, False]


async def test_another_process_refuses_a_token_as_soon_as_it_is_rotated_or_revoked(store, other):
    async def keep_cached():
        while True:
            await other.keys.find(token)
            await asyncio.sleep(0.001)

    token = await store.keys.add("ann")
    using = asyncio.create_task(keep_cached())
    assert await other.keys.find(token)
    renewed = await store.keys.rotate("ann")
    assert await other.keys.find(token) is None
    token = renewed
    assert await other.keys.find(token)
    await store.keys.revoke("ann")
    assert await other.keys.find(token) is None
    using.cancel()
