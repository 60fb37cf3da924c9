"""The gateway's API keys. Only a hash is stored, and a key is too random to be guessed from it."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from vagus.errors import ConfigError, VagusError
from vagus.store import clock
from vagus.store.database import Database, Row, execute, storable

_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_SELECT = "SELECT name, member_of, created FROM api_keys"
_GROUPS = msgspec.json.Decoder(tuple[str, ...])


class Key(Struct, frozen=True):
    """An API key's owner and groups, without its token."""

    name: str
    groups: tuple[str, ...]
    created: datetime


class Keys:
    """The table of API keys.

    Nothing is cached, so a revocation takes effect at once in every process.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, name: str, groups: Sequence[str] = ()) -> str:
        """Create a key and return its bearer token, which cannot be retrieved later."""
        for word in (name, *groups):
            if not _NAME.fullmatch(word):
                raise ConfigError(
                    f'"{storable(word[:120])}" cannot name a key or a group. Use up to 100 '
                    "letters, digits and . _ @ + -"
                )
        if name == "user":
            raise ConfigError('"user" is whoever sits at this machine. Give the key another name.')
        token = f"vagus_{secrets.token_urlsafe(32)}"
        statement = (
            "INSERT INTO api_keys (name, hash, member_of, created) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (name) DO NOTHING RETURNING name"
        )
        row = (name, _hash(token), msgspec.json.encode(groups).decode(), clock.now())
        if not await execute(self._database, "sync", statement, *row):
            raise VagusError(
                f'There is already a key named "{name}". Choose another name, or first run '
                f"`vagus keys revoke {name}`."
            )
        return token

    async def find(self, token: str) -> Key | None:
        """Return the key that a bearer token belongs to, if any."""
        rows = await execute(self._database, "look", f"{_SELECT} WHERE hash = ?", _hash(token))
        return _key_from_row(rows[0]) if rows else None

    async def revoke(self, name: str) -> None:
        name = storable(name)
        statement = "DELETE FROM api_keys WHERE name = ? RETURNING name"
        if not await execute(self._database, "sync", statement, name):
            raise VagusError(f'There is no key named "{name[:120]}". `vagus keys` lists them.')

    async def issued(self) -> list[Key]:
        """List all keys, by name."""
        rows = await execute(self._database, "scan", f"{_SELECT} ORDER BY name")
        return [_key_from_row(row) for row in rows]


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _key_from_row(row: Row) -> Key:
    name, groups, created = row
    return Key(name, _GROUPS.decode(groups), clock.to_datetime(created))
