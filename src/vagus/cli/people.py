"""`vagus people`: shutting a caller out, whether they hold a key, a token or a certificate."""

from typing import Annotated

from cyclopts import App, Parameter

from vagus.cli.common import AsJson, ConfigFile
from vagus.cli.output import note, print_json, print_table
from vagus.cli.store import open_store
from vagus.cli.times import format_local_time
from vagus.errors import VagusError
from vagus.guard.caller import LOCAL_USER
from vagus.store.calls import Filter
from vagus.store.store import Store

Person = Annotated[
    str, Parameter(help="A key's name, an issuer's subject, or a name that the audit log shows.")
]

people = App(name="people")


@people.default
@people.command
async def revoked(*, json: AsJson = False, config: ConfigFile = None) -> None:
    """List those who are revoked."""
    async with open_store(config) as store:
        listed = await store.revocations.all()
    if json:
        print_json(listed)
    elif listed:
        print_table([("NAME", "SINCE"), *((e.name, format_local_time(e.since)) for e in listed)])
    else:
        note("Nobody is revoked.")


@people.command
async def revoke(name: Person, /, *, config: ConfigFile = None) -> None:
    """Refuse someone from now on, end all that they have begun, and unlink their accounts."""
    async with open_store(config) as store:
        known = await _id_of(store, name)
        id = known or name
        async with store.audit.recording(
            "revoke_person", {"name": id}, caller=LOCAL_USER, about=id
        ):
            await store.revocations.revoke(id)
    note(f'"{name}" is revoked.' if id == name else f'"{name}" ({id}) is revoked.')
    if not known:
        note(
            "Nobody of that name has been here. It has effect only if it is exactly their "
            "token's subject, or their certificate's common name.",
            "yellow",
        )


@people.command
async def restore(name: Person, /, *, config: ConfigFile = None) -> None:
    """Let someone who was revoked sign in again. They get their runs back, but no key."""
    async with open_store(config) as store:
        id = await _id_of(store, name) or name
        async with store.audit.recording(
            "restore_person", {"name": id}, caller=LOCAL_USER, about=id
        ):
            if not await store.revocations.restore(id):
                raise VagusError(f'"{name[:120]}" is not revoked. `vagus people` lists who is.')
    note(f'"{name}" may sign in again.')


async def _id_of(store: Store, name: str) -> str | None:
    """Return the id of whoever has that id or display name, or None if nobody is known to."""
    if await store.keys.get(name):
        return name
    ids = set(await store.usage.ids_of(name))
    if await store.audit.page(Filter(caller=name), limit=1):
        ids.add(name)
    if len(ids) > 1 and name not in ids:
        raise VagusError(f'Several people show as "{name}". Name one: {", ".join(sorted(ids))}')
    return name if name in ids else next(iter(ids), None)
