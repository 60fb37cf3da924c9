import asyncio

import pytest

from vagus.errors import ConfigError
from vagus.store.database import StoreError, execute
from vagus.store.vault import KEY_FILE, KEY_VARIABLE, Vault, VaultLocked

OLD, NEW = "o" * 32, "n" * 32


async def rows(store):
    return await execute(store.database, "look", "SELECT sealed FROM vault ORDER BY name")


async def test_a_value_is_encrypted_swapped_atomically_and_expires(store, other, home):
    await store.vault.put("a", "秘密 value")
    await store.vault.put("gone", "value", seconds=-1)
    assert [await other.vault.get(name) for name in ("a", "gone")] == ["秘密 value", None]
    assert "value" not in str(await rows(store))
    assert (home / KEY_FILE).stat().st_mode & 0o077 == 0
    swaps = (each.vault.swap("b", None, str(n)) for n, each in enumerate([store, other] * 4))
    assert sum(await asyncio.gather(*swaps)) == 1
    assert sum(map(bool, await asyncio.gather(store.vault.take("a"), other.vault.take("a")))) == 1

    await execute(store.database, "write", "UPDATE vault SET name = 'c' WHERE name = 'b'")
    with pytest.raises(StoreError, match="altered"):
        await store.vault.get("c")


async def test_a_running_process_follows_a_rotation_of_the_key_file(store, other, home):
    await other.vault.put("a", "1")
    before = await rows(store)
    assert await store.vault.rotate() == 1
    assert await rows(store) != before
    await other.vault.put("b", "2")
    (home / KEY_FILE).write_text((home / KEY_FILE).read_text().split()[0])
    assert [await Vault(store.database).get(name) for name in "ab"] == ["1", "2"]


async def test_replicas_get_a_new_key_one_at_a_time(store, monkeypatch):
    def replica(*keys):
        monkeypatch.setenv(KEY_VARIABLE, ", ".join(keys))
        return Vault(store.database)

    await replica(OLD).put("a", "1")
    with pytest.raises(ConfigError, match="Put a new one"):
        await replica(OLD).rotate()
    await replica(NEW, OLD).put("b", "2")
    assert await replica(OLD).get("b") == "2"
    with pytest.raises(VaultLocked, match="the same VAGUS_VAULT_KEY"):
        await replica(NEW).put("c", "3")
    with pytest.raises(VaultLocked):
        await replica(NEW).rotate()
    with pytest.raises(VaultLocked, match="fewer than 32"):
        await replica("short").get("a")

    assert await replica(NEW, OLD).rotate() == 2
    assert [await replica(NEW).get(name) for name in "ab"] == ["1", "2"]
    with pytest.raises(VaultLocked):
        await replica(OLD).get("a")

    await store.accounts.link("ann", "mail", "target")
    assert await replica(OLD).rotate(discard=True) == 0
    assert await rows(store) == [] and not (await store.accounts.get("ann", "mail")).linked
