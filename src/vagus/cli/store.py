"""`vagus store`, and access to the store for commands that need no server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.output import note
from vagus.config.loading import load_config
from vagus.config.secrets import Secrets
from vagus.guard.caller import LOCAL_USER
from vagus.store.store import Store

store = App(name="store")


@asynccontextmanager
async def open_store(config: Path | None) -> AsyncIterator[Store]:
    """Open the store that the config names, without building a host."""
    loaded = load_config(config)
    async with await Store.open(loaded.store, loaded.secrets) as opened:
        yield opened


@asynccontextmanager
async def audited_store(
    config: Path | None, action: str, details: dict[str, Any], *, about: str = ""
) -> AsyncIterator[Store]:
    """Open the store for a change by the local user, which the audit log records."""
    async with (
        open_store(config) as opened,
        opened.audit.recording(action, details, caller=LOCAL_USER, about=about),
    ):
        yield opened


@store.command
async def copy(
    to: Annotated[
        str | None, Parameter(help="An empty store's URL. Default: the config's \"store\".")
    ] = None,
    *,
    source: Annotated[
        str | None, Parameter(name="--from", help="Default: the SQLite store in the home.")
    ] = None,
    config: ConfigFile = None,
) -> int:
    """Copy runs, the audit log, approvals, definitions and keys to another store."""
    from vagus.store.copying import copy_store

    async with (
        await Store.open(source, Secrets(), create=False) as old,
        await Store.open(to or load_config(config).store, Secrets()) as new,
    ):
        rows = await copy_store(old, new)
        verdict = await new.audit.verify()
    note(
        f"Copied {rows['runs']} runs, {rows['audit']} audit records, "
        f"{rows['approvals']} approvals, {rows['definitions']} tool definitions and "
        f"{rows['api_keys']} keys from {old.database.name} to {new.database.name}."
    )
    if verdict.problem:
        note(f"The audit log was copied as it is, and is not sound. {verdict.problem}", "red")
        return 1
    note(f"Its audit log is sound, with the head {verdict.head}", "green")
    if to:
        note('To use it, set "store" to its URL in your config.')
    return 0
