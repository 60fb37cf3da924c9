"""Secrets at rest: a table of named values, encrypted with a key that is kept outside the store.

The store names the key that is in use, and every writer uses that one. So replicas can be given a
new key one at a time, and `rotate` then moves all of them to it at once.
"""

import base64
import hashlib
import os
import secrets
from collections.abc import Callable
from functools import cached_property

from vagus.config.saving import save_text
from vagus.errors import ConfigError
from vagus.sandbox.folders import home
from vagus.store import clock
from vagus.store.database import Database, StoreError, Transaction, Value, execute, storable

KEY_VARIABLE = "VAGUS_VAULT_KEY"
KEY_FILE = "vault.key"  # in the home, if the variable is not set
MIN_KEY_LENGTH = 32
MAX_VALUE_BYTES = 2**20

_NONCE_BYTES = 12
_SELECT = "SELECT key_id, sealed FROM vault WHERE name = ? AND (expires IS NULL OR expires > ?)"


class VaultLocked(StoreError):
    """This process lacks the key that the vault is encrypted with."""


class _Key:
    """One AES-256-GCM key. A value is bound to its name, so it cannot be moved to another row."""

    def __init__(self, text: str) -> None:
        self._text = text.encode(errors="replace")

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(b"vagus vault id " + self._text).hexdigest()[:16]

    def seal(self, name: str, value: str) -> str:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_BYTES)
        sealed = AESGCM(self._material).encrypt(nonce, value.encode(), name.encode())
        return base64.b64encode(nonce + sealed).decode()

    def open(self, name: str, sealed: str) -> str:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            raw = base64.b64decode(sealed)
            nonce, rest = raw[:_NONCE_BYTES], raw[_NONCE_BYTES:]
            return AESGCM(self._material).decrypt(nonce, rest, name.encode()).decode()
        except (InvalidTag, ValueError):
            raise StoreError(f'The vault\'s entry "{name}" was altered outside Vagus.') from None

    @cached_property
    def _material(self) -> bytes:
        return hashlib.sha256(b"vagus vault key " + self._text).digest()


class Vault:
    """The table of encrypted values.

    A value may have an `owner` and a `topic`, such as a caller and a server, by which it is deleted
    together with others.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys: dict[str, _Key] = {}

    async def get(self, name: str) -> str | None:
        """Return a value, or None if there is none or it has expired."""
        name = storable(name)
        rows = await execute(self._database, "look", _SELECT, name, clock.now())
        return self._key(rows[0][0]).open(name, rows[0][1]) if rows else None

    async def put(
        self,
        name: str,
        value: str,
        *,
        owner: str = "",
        topic: str = "",
        seconds: float | None = None,
    ) -> None:
        """Store a value, for `seconds` or for good."""
        await self._write(
            lambda transaction, key: _store(transaction, key, name, value, owner, topic, seconds)
        )

    async def swap(
        self,
        name: str,
        expected: str | None,
        value: str | None,
        *,
        owner: str = "",
        topic: str = "",
        seconds: float | None = None,
    ) -> bool:
        """Replace a value only if it is the expected one, atomically. None stands for no value."""

        def write(transaction: Transaction, key: _Key) -> bool:
            rows = transaction.execute(_SELECT, (storable(name), clock.now()))
            if expected != (key.open(storable(name), rows[0][1]) if rows else None):
                return False
            _store(transaction, key, name, value, owner, topic, seconds)
            return True

        return await self._write(write)

    async def take(self, name: str) -> str | None:
        """Return a value and delete it. Of several that try at once, one gets it."""
        value = await self.get(name)
        return value if value is not None and await self.swap(name, value, None) else None

    async def delete(self, name: str) -> None:
        await execute(self._database, "sync", "DELETE FROM vault WHERE name = ?", storable(name))

    async def rotate(self, *, discard: bool = False) -> int:
        """Encrypt every value with a new key, and return how many there are.

        The new key is the first in the variable, or else one that is added to the key file. With
        `discard`, values whose key is lost are deleted.
        """
        if not os.environ.get(KEY_VARIABLE):
            _add_key_to_file()
        new = _configured_keys()[0]

        def write(transaction: Transaction) -> int:
            if lock_vault(self._database, transaction) == new.id:
                raise ConfigError(
                    f"The vault already has the first key in {KEY_VARIABLE}. Put a new one before "
                    "it, with a comma between them, for every replica and worker."
                )
            known = {key.id for key in _configured_keys()}
            rows = transaction.execute("SELECT name, key_id, sealed FROM vault")
            lost = {name for name, key_id, _ in rows if discard and key_id not in known}
            sealed_anew = [
                (new.id, new.seal(name, self._key(key_id).open(name, sealed)), name)
                for name, key_id, sealed in rows
                if name not in lost
            ]
            transaction.execute_many(
                "UPDATE vault SET key_id = ?, sealed = ? WHERE name = ?", sealed_anew
            )
            if lost:
                transaction.execute("DELETE FROM vault WHERE key_id != ?", (new.id,))
                transaction.execute(
                    "UPDATE accounts SET linked = NULL, seq = (SELECT max(seq) + 1 FROM accounts)"
                )
            transaction.execute("UPDATE vault_head SET key_id = ?", (new.id,))
            return len(sealed_anew)

        return await self._database.run("sync", write)

    async def _write(self, work: Callable[[Transaction, _Key], Value]) -> Value:
        def write(transaction: Transaction) -> Value:
            if not (key_id := lock_vault(self._database, transaction)):
                if not _configured_keys():
                    _add_key_to_file()
                key_id = _configured_keys()[0].id
                transaction.execute("UPDATE vault_head SET key_id = ?", (key_id,))
            return work(transaction, self._key(key_id))

        return await self._database.run("sync", write)

    def _key(self, key_id: str) -> _Key:
        if key_id not in self._keys:  # another process may have added it to the file
            self._keys |= {key.id: key for key in _configured_keys()}
        if key_id not in self._keys:
            raise VaultLocked(
                f"The vault in {self._database.name} is encrypted with a key that this process "
                f"lacks. Give every replica and worker the same {KEY_VARIABLE}: if it was never "
                f"set, the key is in {KEY_FILE} in the home that first used the vault. If the key "
                "is lost, run `vagus vault rotate --discard`."
            )
        return self._keys[key_id]


def lock_vault(database: Database, transaction: Transaction) -> str:
    """Keep other writers out until the commit, and return the id of the key in use, if any."""
    select = f"SELECT key_id FROM vault_head{database.for_update}"
    if not (rows := transaction.execute(select)):
        transaction.execute("INSERT INTO vault_head (id) VALUES (1) ON CONFLICT (id) DO NOTHING")
        rows = transaction.execute(select)
    return str(rows[0][0])


def _store(
    transaction: Transaction,
    key: _Key,
    name: str,
    value: str | None,
    owner: str,
    topic: str,
    seconds: float | None,
) -> None:
    name, now = storable(name), clock.now()
    transaction.execute("DELETE FROM vault WHERE name = ? OR expires <= ?", (name, now))
    if value is None:
        return
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise ConfigError(f"A secret may take up to {MAX_VALUE_BYTES // 2**20} MiB.")
    expires = None if seconds is None else clock.after(seconds)
    transaction.execute(
        "INSERT INTO vault (name, owner, topic, key_id, sealed, expires) VALUES (?, ?, ?, ?, ?, ?)",
        (name, storable(owner), storable(topic), key.id, key.seal(name, value), expires),
    )


def _configured_keys() -> list[_Key]:
    """Return the keys of the variable, or else of the file, newest first."""
    texts = os.environ.get(KEY_VARIABLE, "").replace(",", " ").split() or _keys_in_file()
    if any(len(text) < MIN_KEY_LENGTH for text in texts):
        raise VaultLocked(
            f"A key in {KEY_VARIABLE} or {KEY_FILE} has fewer than {MIN_KEY_LENGTH} characters. "
            "Make one with: openssl rand -hex 32"
        )
    return list(map(_Key, texts))


def _keys_in_file() -> list[str]:
    try:
        return (home() / KEY_FILE).read_text(encoding="utf-8-sig").split()
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        raise VaultLocked(f"The vault's key cannot be read: {error}") from error


def _add_key_to_file() -> None:
    """Put a new key first in the file. The older ones stay, as they open older backups."""
    save_text(home() / KEY_FILE, "\n".join([secrets.token_hex(32), *_keys_in_file(), ""]))
