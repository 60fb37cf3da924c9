"""The gateway's API keys. Only a hash of each is stored."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from vagus.errors import ConfigError, VagusError
from vagus.sandbox.folders import caller_folder, notes_folder
from vagus.store import clock
from vagus.store.database import Database, Row, Transaction, digest, execute, storable, to_json
from vagus.store.leased_cache import LeasedCache, change
from vagus.store.revocations import KEYS_VERSION, Revocations

_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_GROUP = re.compile(r"[\w/]([\w.@+/: -]{0,198}[\w.@+/:-])?")  # also as issuers spell them
_COLUMNS = "name, member_of, created, expires"
_SELECT = f"SELECT {_COLUMNS} FROM api_keys"
# With the time at which the token ends. An old token never outlasts its key.
_FIND = (
    f"SELECT {_COLUMNS}, CASE WHEN hash = ? OR expires < old_expires THEN expires"
    " ELSE old_expires END FROM api_keys WHERE hash = ? OR old_hash = ?"
)
_GROUPS = msgspec.json.Decoder(tuple[str, ...])
# Each finds a trace of an earlier holder of a name. Release 0.1.0 kept no revocations.
_EARLIER_HOLDER = (
    "SELECT 1 FROM revocations WHERE name = ?",
    "SELECT 1 FROM runs WHERE caller = ? LIMIT 1",
    "SELECT 1 FROM sign_ins WHERE caller = ? LIMIT 1",
    "SELECT 1 FROM approvals WHERE caller = ? LIMIT 1",
    "SELECT 1 FROM accounts WHERE caller = ? AND linked IS NOT NULL LIMIT 1",
    # Their calls: the totals, and then the end of the audit log, which those do not have yet.
    "SELECT 1 FROM usage_days WHERE caller = ? LIMIT 1",
    "SELECT 1 FROM audit WHERE caller = ? AND kind IN ('tool', 'prompt', 'resource')"
    " AND seq > (SELECT coalesce(max(seq), 0) FROM cursors WHERE name = 'usage') LIMIT 1",
)


class NameTaken(VagusError):
    """A key has that name, or someone has had it."""


class NoSuchKey(VagusError):
    """No key has that name."""

    def __init__(self, name: str) -> None:
        super().__init__(f'There is no key named "{name[:120]}". `vagus keys` lists them.')


class Key(Struct, frozen=True):
    """An API key's owner and groups, without its token."""

    name: str
    groups: tuple[str, ...]
    created: datetime  # or last rotated
    expires: datetime | None = None


class Keys:
    """The table of API keys. A revoked or rotated token is refused at once, in every process."""

    def __init__(self, database: Database, revocations: Revocations) -> None:
        self._database = database
        self._revocations = revocations
        self._found: LeasedCache[tuple[Key, int | None]] = LeasedCache(database, KEYS_VERSION)

    async def add(
        self,
        name: str,
        groups: Sequence[str] = (),
        *,
        expires: timedelta | None = None,
        same_person: bool = False,
    ) -> str:
        """Create a key and return its bearer token, which cannot be retrieved later.

        Runs, records, uploads and memory belong to a name. So a name that someone has had is
        refused, unless the key is for that `same_person`.
        """
        _check_names(name, groups)
        token, now = _new_token(), clock.now()
        has_files = caller_folder(name).exists() or notes_folder(name).exists()

        def write(transaction: Transaction) -> None:
            ends = None if expires is None else now + clock.to_ticks(expires)
            if not transaction.execute(
                "INSERT INTO api_keys (name, hash, member_of, created, expires)"
                " VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO NOTHING RETURNING name",
                (name, digest(token), to_json(groups), now, ends),
            ):
                raise NameTaken(
                    f'There is already a key named "{name}". Choose another name or, for a new '
                    f"token, run `vagus keys rotate {name}`."
                )
            if same_person:
                statement = "UPDATE revocations SET restored = ? WHERE name = ?"
                transaction.execute(statement, (now, name))
            elif has_files or any(transaction.execute(query, (name,)) for query in _EARLIER_HOLDER):
                raise NameTaken(
                    f'Someone has had the name "{name}", and this key would open their runs and '
                    "have their approvals. Choose another name or, if it is the same person, say "
                    'so with --same-person ("same_person" in the API).'
                )

        await self._database.run("sync", write)
        await self._revocations.refresh()
        return token

    async def rotate(
        self, name: str, *, expires: timedelta | None = None, grace: timedelta = timedelta(0)
    ) -> str:
        """Give a key a new token, and return it. The old one goes on working for `grace`.

        Without `expires`, the new token lasts as long as the old one was given.
        """
        token, now, name = _new_token(), clock.now(), storable(name)

        def write(transaction: Transaction) -> None:
            select = "SELECT created, expires FROM api_keys WHERE name = ?"
            if not (rows := transaction.execute(select + self._database.for_update, (name,))):
                raise NoSuchKey(name)
            (created, old_end), grace_end = rows[0], now + clock.to_ticks(grace)
            lifetime = clock.to_ticks(expires) if expires else old_end and old_end - created
            transaction.execute(
                "UPDATE api_keys SET old_hash = hash, old_expires = ?, hash = ?, created = ?,"
                " expires = ? WHERE name = ?",
                (
                    min(grace_end, old_end or grace_end) if grace else 0,
                    digest(token),
                    now,
                    lifetime and now + lifetime,
                    name,
                ),
            )

        await change(self._database, KEYS_VERSION, write)
        await self._revocations.refresh()
        return token

    async def find(self, token: str) -> Key | None:
        """Return the key that a bearer token belongs to, unless it has expired."""
        found = await self._found.get(token, self._look_up)
        return found[0] if found and (found[1] is None or found[1] > clock.now()) else None

    async def get(self, name: str) -> Key | None:
        rows = await execute(self._database, "look", f"{_SELECT} WHERE name = ?", storable(name))
        return _key_from_row(rows[0]) if rows else None

    async def revoke(self, name: str) -> None:
        """Delete a key, and end all that its holder has begun."""
        if await self.get(name) is None:
            raise NoSuchKey(storable(name))
        # Release 0.1.0 took the name "anonymous", which callers with no key have too.
        await self._revocations.end(name, shut_out=name != "anonymous")

    async def issued(self) -> list[Key]:
        """List all keys, by name. Expired ones are among them, as they can be rotated."""
        rows = await execute(self._database, "scan", f"{_SELECT} ORDER BY name")
        return [_key_from_row(row) for row in rows]

    async def _look_up(self, token: str) -> tuple[Key, int | None] | None:
        rows = await execute(self._database, "look", _FIND, *[digest(token)] * 3)
        return (_key_from_row(rows[0][:-1]), rows[0][-1]) if rows else None


def _check_names(name: str, groups: Sequence[str]) -> None:
    for word, pattern in ((name, _NAME), *((group, _GROUP) for group in groups)):
        if not pattern.fullmatch(word):
            raise ConfigError(
                f'"{storable(word[:120])}" cannot name a key or a group. Use up to 100 '
                "letters, digits and . _ @ + -"
            )
    if name == "user":
        raise ConfigError('"user" is whoever sits at this machine. Give the key another name.')


def _new_token() -> str:
    return f"vagus_{secrets.token_urlsafe(32)}"


def _key_from_row(row: Row) -> Key:
    name, groups, created, expires = row
    ends = None if expires is None else clock.to_datetime(expires)
    return Key(name, _GROUPS.decode(groups), clock.to_datetime(created), ends)
