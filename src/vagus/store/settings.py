"""The servers, rules, limits and budgets that admins have set through the API."""

import os
from typing import Any, Literal

import msgspec
from msgspec import Struct

from vagus.config.policy import Budget, Limit, Rule
from vagus.config.settings import StoredSettings
from vagus.config.stored import hide_secrets
from vagus.errors import ConfigError
from vagus.store.cursors import Cursor, increment
from vagus.store.database import Database, Row, StoreError, Transaction, to_json
from vagus.store.vault import Vault, VaultLocked

SettingKind = Literal["server", "rule", "limit", "budget"]

MAX_SETTINGS = 2000  # of each kind

_DELETE = "DELETE FROM settings WHERE kind = ? AND name = ? RETURNING body"


class _ServerRow(Struct, frozen=True, omit_defaults=True):
    """A server's entry or, if that holds a secret, its name in the vault."""

    entry: dict[str, Any] = {}
    vault: str = ""


class SettingsTable:
    """Reads and writes stored settings. Each change raises a version that replicas watch."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._version = Cursor(database, "settings")

    async def version(self) -> int:
        return await self._version.get()

    async def load(self) -> StoredSettings:
        """Return every setting. A rule that cannot be read raises, as it may be one that denies."""
        version, rows = await self._database.run("scan", self._read)
        stored = StoredSettings(version=version)
        for kind, name, body in rows:
            try:
                if kind == "server":
                    stored.servers[name] = await self._entry(body)
                elif kind == "rule":
                    stored.rules[name] = msgspec.json.decode(body, type=Rule)
                elif kind == "limit":
                    stored.limits[name] = msgspec.json.decode(body, type=Limit)
                elif kind == "budget":
                    stored.budgets[name] = msgspec.json.decode(body, type=Budget)
            except VaultLocked as error:
                stored.unreadable[name] = f'server "{name}": {error}'
            except msgspec.DecodeError as error:
                raise StoreError(
                    f'The stored {kind} "{name}" cannot be read ({error}). If a newer Vagus wrote '
                    "it, upgrade."
                ) from error
        return stored

    async def put_server(self, name: str, entry: dict[str, Any]) -> None:
        row = _ServerRow(entry)
        if hide_secrets(entry) != entry:
            row = _ServerRow(vault=f"settings/{os.urandom(12).hex()}")
            await self._vault.put(row.vault, to_json(entry))
        await self._replace("server", name, row)

    async def put(self, kind: SettingKind, name: str, value: Rule | Limit | Budget) -> None:
        await self._replace(kind, name, value)

    async def delete(self, kind: SettingKind, name: str) -> None:
        await self._replace(kind, name, None)

    async def _replace(self, kind: SettingKind, name: str, value: Struct | None) -> None:
        def write(transaction: Transaction) -> list[Row]:
            increment(transaction, self._version.name)
            old = transaction.execute(_DELETE, (kind, name))
            if value is not None:
                count = "SELECT COUNT(*) FROM settings WHERE kind = ?"
                if transaction.execute(count, (kind,))[0][0] >= MAX_SETTINGS:
                    raise ConfigError(f"The limit is {MAX_SETTINGS} {kind}s. Delete one first.")
                row = (kind, name, to_json(value))
                transaction.execute("INSERT INTO settings (kind, name, body) VALUES (?, ?, ?)", row)
            return old

        for (body,) in await self._database.run("sync", write):
            if kind == "server" and (secret := msgspec.json.decode(body, type=_ServerRow).vault):
                await self._vault.delete(secret)

    def _read(self, transaction: Transaction) -> tuple[int, list[Row]]:
        rows = transaction.execute("SELECT kind, name, body FROM settings ORDER BY kind, name")
        return self._version.read(transaction), rows

    async def _entry(self, body: str) -> dict[str, Any]:
        row = msgspec.json.decode(body, type=_ServerRow)
        if not row.vault:
            return row.entry
        if (text := await self._vault.get(row.vault)) is None:  # then a newer version is on its way
            raise VaultLocked("its entry is no longer in the vault. Save it again.")
        return msgspec.json.decode(text, type=dict[str, Any])
