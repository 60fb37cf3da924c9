"""`vagus keys`: the API keys of the gateway and the HTTP API."""

from typing import Annotated

from cyclopts import App, Parameter

from vagus.cli.common import AsJson, ConfigFile
from vagus.cli.output import note, print_json, print_result, print_table
from vagus.cli.store import format_local_time, open_store

KeyName = Annotated[
    str, Parameter(help="Who holds it: the caller that rules and the audit log see.")
]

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
        rows = [(key.name, format_local_time(key.created), ", ".join(key.groups)) for key in issued]
        print_table([("NAME", "CREATED", "GROUPS"), *rows])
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
    config: ConfigFile = None,
) -> None:
    """Make a key, and print its bearer token."""
    groups = [each.strip() for given in group or () for each in given.split(",")]
    async with open_store(config) as store:
        print_result(await store.keys.add(name, groups))
    note("Keep this token now: only its hash is stored.")


@keys.command
async def revoke(name: KeyName, /, *, config: ConfigFile = None) -> None:
    """Revoke a key, at once and for every process."""
    async with open_store(config) as store:
        await store.keys.revoke(name)
    note(f'The key "{name}" is revoked.')
