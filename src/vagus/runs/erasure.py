"""Deletes runs with their files, erases a run's or a person's data, and prunes what is old."""

import asyncio
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from vagus.agent.context.scratchpad import Scratchpad
from vagus.agent.spec import stored_spec
from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.events import AttachedText, Attachment, MessageQueued, ToolResult, UserMessage
from vagus.guard.caller import LOCAL_USER, Caller
from vagus.hub.upload_index import forget_uploads
from vagus.runs.service import RunService
from vagus.runs.turns import audit_withdrawn
from vagus.runs.uploads import UploadNotFound, Uploads
from vagus.sandbox.folders import caller_folder, home, notes_folder, session_prefix
from vagus.store.database import StoreError
from vagus.store.erasing import FoundRecords
from vagus.store.journal import JournalEntry, RunBusy, RunNotFound, RunRecord
from vagus.store.store import Store

_UNDO_RECORD = re.compile("[0-9a-f]{24}")


class Erased(Struct, frozen=True):
    runs: int
    records: int  # of the audit log
    kept: list[str]  # a sentence for each thing that is still there, and why


async def delete_run(runs: RunService, run_id: str, *, interrupt: bool = True) -> None:
    """Delete a run's messages and files. Its audit records stay.

    Raises RunBusy if another process is running it, or this one is and `interrupt` is false.
    """
    store = runs.dependencies.store
    if interrupt:
        await runs.interrupt(run_id)
    elif await runs.status(await store.journal.find(run_id)) == "running":
        raise RunBusy(f"Run {run_id} is in the middle of a turn.")
    async with store.journal.claimed(run_id):
        record, family = await store.journal.find(run_id), await store.eraser.family(run_id)
        for each in family:  # the files first, as only the journal knows of some
            entries = await store.journal.read(each)
            await asyncio.to_thread(_remove, list(_files_of(each, entries)))
            await _remove_uploads(runs, record, entries)
        if record.status != "done":  # no call that waits for approval leaves without a record
            caller, state = stored_spec(record).spec.caller, await runs.state(record.id)
            await audit_withdrawn(store.audit, record.id, caller, state)
        await store.held.withdraw_all(record.caller, run=record.id)
        await store.eraser.delete_runs(family)


async def delete_old_runs(runs: RunService, before: datetime) -> int:
    """Delete the runs in which nothing has happened since `before`, and return how many."""
    store, deleted = runs.dependencies.store, 0
    for run_id in await store.eraser.runs_idle_since(before):
        with suppress(RunBusy, RunNotFound):  # it is in use, or another replica was quicker
            if (await store.journal.find(run_id)).updated < before:
                await delete_run(runs, run_id, interrupt=False)
                deleted += 1
    if deleted:
        await store.database.scrub()
    return deleted


async def erase_run(runs: RunService, run_id: str, by: Caller) -> Erased:
    """Delete a run, if it is still there, and erase the personal data of its audit records."""
    store = runs.dependencies.store
    family = await store.eraser.family(run_id)
    if family:
        await delete_run(runs, run_id)
    found = await store.eraser.records_of_runs(family or [run_id])
    if not family and found == FoundRecords():
        raise RunNotFound(f'There is no run "{run_id[:80]}".')
    return Erased(int(bool(family)), await _erase(store, found, by), _kept(found))


async def erase_person(runs: RunService, person: str, by: Caller) -> Erased:
    """Delete a person's runs, files, notes, approvals and accounts, and erase their records."""
    store = runs.dependencies.store
    if person in (by.name, LOCAL_USER):
        raise ConfigError("You cannot erase yourself, or the user of the gateway's machine.")
    own_runs = await store.eraser.runs_of(person)
    for run_id in own_runs:
        with suppress(RunNotFound):
            await delete_run(runs, run_id)
    await asyncio.to_thread(_remove, [notes_folder(person)])
    await asyncio.to_thread(Uploads(person).erase)
    await _forget(runs, person, [caller_folder(person)])
    await store.held.withdraw_all(person)  # or their records would be written after the erasure
    await store.eraser.delete_approvals(person)
    await store.accounts.drop(caller=person)
    await store.sign_ins.end_all(person)
    found = await store.eraser.records_of_person(person)
    ids = await store.usage.ids_of(person)  # which also counts their latest calls
    if not own_runs and found == FoundRecords() and ids and person not in ids:
        raise ConfigError(f'"{person}" is a display name. Give the id: {", ".join(ids)}')
    await store.usage.anonymize(person)
    kept = _kept(found)
    if await store.eraser.had_accounts(person):
        kept.append("Their accounts are unlinked, and the record of that keeps their name.")
    if await store.keys.get(person):
        kept.append("Their key still works. Revoke it to keep them out.")
    elif await store.revocations.is_revoked(person):
        kept.append("Their name stays on the list of revoked people, which keeps them out.")
    elif runs.dependencies.config().gateway.auth not in ("none", "keys"):
        kept.append("They can still sign in. Revoke them to keep them out.")
    return Erased(len(own_runs), await _erase(store, found, by), kept)


async def prune_audit(store: Store, config: Config, before: datetime, caller: str) -> int:
    """Prune the audit records older than `before`, except those that the collector still lacks."""
    up_to = await store.usage.count_calls()
    if config.audit.collector:
        up_to = min(up_to, await store.feed.delivered.get())
    pruned = await store.audit.prune(before, caller, up_to=up_to)
    await store.database.scrub()
    return pruned


async def _erase(store: Store, found: FoundRecords, by: Caller) -> int:
    with suppress(StoreError):  # totals are no reason to keep what must go
        await store.usage.count_calls()
    erased = await store.audit.erase(found.erasable, by.name, by.address)
    await store.database.scrub()
    return erased


def _kept(found: FoundRecords) -> list[str]:
    sentences = {
        "Audit records of format 1 are never rewritten, and go only by pruning": found.of_format_1,
        "Records of pruning and erasing keep the name of who did it": found.accounting,
        "Other people's calls keep the name of who approved or denied them": found.as_approver,
    }
    return [f"{sentence}: {count}." for sentence, count in sentences.items() if count]


def _files_of(run_id: str, entries: Sequence[JournalEntry]) -> Iterator[Path]:
    """Yield a run's scratchpad, its commands' folders, and the copies that were kept for undo."""
    yield Scratchpad(run_id).folder
    yield from (home() / "shell").glob(f"{session_prefix(run_id)}*")
    for entry in entries:
        if isinstance(entry.event, ToolResult) and isinstance(entry.event.structured, dict):
            change = entry.event.structured.get("change")
            if isinstance(change, str) and _UNDO_RECORD.fullmatch(change):
                yield home() / "undo" / change


async def _remove_uploads(
    runs: RunService, run: RunRecord, entries: Sequence[JournalEntry]
) -> None:
    """Delete the files that were uploaded for a run, unless another run has them too."""
    store, uploads, removed = runs.dependencies.store, Uploads(run.caller), []
    attached: list[Attachment | AttachedText] = []
    for entry in entries:
        if isinstance(entry.event, UserMessage | MessageQueued):
            attached += [*entry.event.attachments, *entry.event.documents]
    for upload_id in {each.upload for each in attached if each.upload}:
        if not await store.eraser.is_attached_elsewhere(upload_id, run.caller, run.id):
            with suppress(UploadNotFound):
                await asyncio.to_thread(uploads.remove, uploads.find(upload_id))
            removed.append(caller_folder(run.caller) / upload_id)
    await _forget(runs, run.caller, removed)


async def _forget(runs: RunService, caller: str, folders: Sequence[Path]) -> None:
    if folders:
        async with runs.dependencies.hub_for(Caller()) as hub:
            await forget_uploads(hub.catalog, caller, folders)


def _remove(paths: Sequence[Path]) -> None:
    for path in paths:
        try:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        except OSError as error:
            raise VagusError(f"{path} could not be deleted: {error.strerror}.") from error
