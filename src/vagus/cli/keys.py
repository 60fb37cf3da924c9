"""`vagus keys`: the API keys of the gateway and the HTTP API."""

from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from vagus.cli.common import AsJson, ConfigFile
from vagus.cli.output import note, print_json, print_result, print_table
from vagus.cli.store import audited_store, open_store
from vagus.cli.times import format_local_time
from vagus.store.clock import parse_duration
from vagus.store.keys import Key
from vagus.store.store import Store

KeyName = Annotated[
    str, Parameter(help="Who holds it: the caller that rules and the audit log see.")
]
Lifetime = Annotated[
    str | None, Parameter(help="How long it lasts: a number and s, m, h or d, such as 30d.")
]

_KEEP_IT = "Keep this token now: only its hash is stored."

keys = App(name="keys")


@keys.default
@keys.command(name="list")
async def show(*, json: AsJson = False, config: ConfigFile = None) -> None:
    """List the keys."""
    async with open_store(config) as store:
        issued = await store.keys.issued()
    if json:
        print_json(issued)
    elif issued:
        rows = [
            (key.name, format_local_time(key.created), _expiry(key), ", ".join(key.groups))
            for key in issued
        ]
        print_table([("NAME", "CREATED", "EXPIRES", "GROUPS"), *rows])
    else:
        note("There are no keys. Make one: vagus keys add NAME")


@keys.command
async def add(
    name: KeyName,
    /,
    *,
    group: Annotated[
        list[str] | None, Parameter(help="A group for rules to name. It can be repeated.")
    ] = None,
    expires: Lifetime = None,
    same_person: Annotated[
        bool, Parameter(help="It is for whoever had this name before, who gets their runs back.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Make a key, and print its bearer token."""
    lifetime = None if expires is None else parse_duration(expires)
    groups = [each.strip() for given in group or () for each in given.split(",")]
    async with _changing(
        config, "add_key", name, groups=groups, expires=expires, same_person=same_person
    ) as store:
        print_result(await store.keys.add(name, groups, expires=lifetime, same_person=same_person))
    note(_KEEP_IT)


@keys.command
async def rotate(
    name: KeyName,
    /,
    *,
    grace: Annotated[
        str | None, Parameter(help="How long the old token goes on working, such as 1h.")
    ] = None,
    expires: Lifetime = None,
    config: ConfigFile = None,
) -> None:
    """Give a key a new token, and print it. Its holder keeps their runs and accounts."""
    lifetime = None if expires is None else parse_duration(expires)
    overlap = timedelta(0) if grace is None else parse_duration(grace)
    async with _changing(config, "rotate_key", name, expires=expires, grace=grace) as store:
        print_result(await store.keys.rotate(name, expires=lifetime, grace=overlap))
    note(_KEEP_IT)


@keys.command
async def revoke(name: KeyName, /, *, config: ConfigFile = None) -> None:
    """Revoke a key, and end all that its holder has begun, in every process."""
    async with _changing(config, "revoke_key", name) as store:
        await store.keys.revoke(name)
    note(f'The key "{name}" is revoked.')


def _changing(
    config: Path | None, action: str, name: str, **details: object
) -> AbstractAsyncContextManager[Store]:
    return audited_store(config, action, {"name": name, **details}, about=name)


def _expiry(key: Key) -> str:
    if key.expires is None:
        return "never"
    return format_local_time(key.expires) if key.expires > datetime.now(UTC) else "expired"
