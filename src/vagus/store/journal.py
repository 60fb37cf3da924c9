"""The journal: stores each run as a record and an append-only list of events."""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from vagus.config.secrets import Secrets
from vagus.errors import VagusError
from vagus.events import ApprovalKind, ApprovalRequired, Event, RunFinished, Usage, UserMessage
from vagus.store import clock
from vagus.store.database import (
    Database,
    Row,
    StoreError,
    Transaction,
    execute,
    storable,
    to_json,
    where,
)

TITLE_CHARACTERS = 200
MAX_SEARCHED_RUNS = 5000  # the last active ones

# Seconds before each attempt to claim a run. Its lock may be held for a moment by a call to
# `is_claimed`, or by the database session of a killed process.
_CLAIM_DELAYS = (0, 0.02, 0.1, 0.4)

# "running" is also what a killed process leaves behind. `Journal.is_claimed` tells them apart.
RunStatus = Literal["running", "done", "failed", "paused"]

_COLUMNS = "id, caller, kind, title, parent, brief, status, usage, created, updated, length"
_IS_UNDO = """substr(event, 1, 20) = '{"type":"undo_begun"'"""  # an index has this very condition
_EVENT = msgspec.json.Decoder(Event)
_KINDS_OF_0_1: dict[str, ApprovalKind] = {
    "plan": "plan",
    "config": "config",
    "sampling": "sampling",
}


class RunNotFound(VagusError):
    """No run has the id, or several runs begin with it."""


class RunBusy(VagusError):
    """The run is being run by another process, or by another task of this one."""


class RunRecord(Struct, frozen=True, kw_only=True):
    """A run's row in the store: whose it is, how to reopen it, and its latest status."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    caller: str = "user"
    kind: str = "run"
    title: str = ""  # if empty, the first message becomes the title
    parent: str | None = None
    spec: dict[str, Any] = field(default_factory=dict)  # what the agent needs to reopen it
    # The journal keeps the rest up to date.
    status: RunStatus = "running"
    usage: Usage = Usage()
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    updated: datetime = field(default_factory=lambda: datetime.now(UTC))
    length: int = 0  # the number of its events

    @property
    def display(self) -> str:
        """What to call its caller: the person's name, if `caller` is an issuer's opaque id."""
        return self.spec.get("brief", {}).get("caller", {}).get("display") or self.caller


class JournalEntry(Struct, frozen=True):
    """An event, with its position in the run and the time when it was stored."""

    seq: int  # from 1, with no gaps
    time: datetime
    event: Event


class Journal:
    """Reads and writes runs, with secrets masked, and lets one process at a time claim each."""

    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database = database
        self._secrets = secrets
        self._claim_tokens: dict[str, str] = {}  # of the runs claimed here

    async def create(self, run: RunRecord) -> None:
        await execute(
            self._database,
            "write",
            f"INSERT INTO runs ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            run.id,
            storable(run.caller),
            run.kind,
            self._title(run.title),
            run.parent,
            self._encode(run.spec),
            run.status,
            self._encode(run.usage),
            clock.to_stored(run.created),
            clock.to_stored(run.updated),
        )

    async def append(
        self, run_id: str, events: Sequence[Event], *, sync: bool = False, claim: str | None = None
    ) -> int:
        """Add all of the events or none, and return the number of the last.

        They survive `kill -9`. With `sync`, they and all before them survive a power cut.
        `claim` names the record that the writer has claimed, if that is not the run itself.
        """
        texts = [self._encode(event) for event in events]
        title = next((self._title(e.text) for e in events if isinstance(e, UserMessage)), "")
        end = events[-1] if events and isinstance(events[-1], RunFinished) else None
        status = end.status if end else "running" if events else None
        usage = self._encode(end.usage) if end else None
        own_token = self._claim_tokens.get(claim or run_id)

        def write(transaction: Transaction) -> int:
            now = clock.now()
            rows = transaction.execute(
                "UPDATE runs SET length = length + ?, updated = ?, status = COALESCE(?, status),"
                " usage = COALESCE(?, usage), title = COALESCE(NULLIF(title, ''), ?)"
                " WHERE id = ? RETURNING length, holder",
                (len(texts), now, status, usage, title, run_id),
            )
            if not rows:
                raise _not_found(run_id)
            length, holder = rows[0]
            if claim:
                statement = f"SELECT holder FROM runs WHERE id = ?{self._database.for_update}"
                [(holder,)] = transaction.execute(statement, (claim,))
            # A restart of PostgreSQL drops its locks, so a claim can be lost without notice.
            if own_token and holder != own_token:
                raise RunBusy(f"Run {run_id} has been taken over by another process.")
            transaction.execute_many(
                "INSERT INTO events (run, seq, time, event) VALUES (?, ?, ?, ?)",
                [
                    (run_id, seq, now, text)
                    for seq, text in enumerate(texts, length - len(texts) + 1)
                ],
            )
            return int(length)

        return await self._database.run("sync" if sync else "write", write)

    async def read(self, run_id: str, *, after: int = 0) -> list[JournalEntry]:
        """Return a run's events in order, skipping the first `after`."""
        statement = "SELECT seq, time, event FROM events WHERE run = ? AND seq > ? ORDER BY seq"
        rows = await execute(self._database, "scan", statement, storable(run_id), after)
        try:
            return [
                JournalEntry(seq, clock.to_datetime(at), _decode_event(text))
                for seq, at, text in rows
            ]
        except msgspec.DecodeError as error:
            raise StoreError(
                f"Run {run_id} holds an event that this Vagus cannot read ({error}). If a newer "
                "Vagus wrote it, upgrade."
            ) from error

    async def find(self, run_id: str, *, caller: str | None = None) -> RunRecord:
        """Return a run by its id or a unique prefix of it. With `caller`, only among theirs."""
        start = storable(run_id)
        clause, values = where({"id >= ?": start, "caller = ?": caller})
        statement = f"SELECT {_COLUMNS} FROM runs WHERE {clause} ORDER BY id LIMIT 2"
        rows = await execute(self._database, "look", statement, *values)
        found = [_decode_record(row) for row in rows if start and row[0].startswith(start)]
        if not found:
            raise _not_found(start)
        if len(found) > 1 and found[0].id != start:
            raise RunNotFound(f'Several runs begin with "{start}". Give more of the id.')
        return found[0]

    async def runs(
        self,
        *,
        caller: str | None = None,
        kind: str | None = None,
        status: RunStatus | None = None,
        or_undone: bool = False,
        parent: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> list[RunRecord]:
        """List runs, newest first: the children of `parent`, or else those that have no parent.

        `before` is the id of the last run on the previous page. With `or_undone`, a run that has
        had an undo is listed whatever its status.
        """
        undone = f" OR id IN (SELECT run FROM events WHERE {_IS_UNDO})" if or_undone else ""
        clause, values = where(
            {
                "caller = ?": caller,
                "kind = ?": kind,
                f"(status = ?{undone})": status,
                "parent = ?": parent,
                "(created, id) < (SELECT created, id FROM runs WHERE id = ?)": before,
            }
        )
        if parent is None:
            clause += " AND parent IS NULL"
        statement = (
            f"SELECT {_COLUMNS} FROM runs WHERE {clause} ORDER BY created DESC, id DESC LIMIT ?"
        )
        rows = await execute(self._database, "scan", statement, *values, limit)
        return [_decode_record(row) for row in rows]

    async def rename(self, run_id: str, title: str) -> None:
        statement = "UPDATE runs SET title = ? WHERE id = ?"
        await execute(self._database, "write", statement, self._title(title), run_id)

    async def conversations(
        self, caller: str, *, search: str = "", before: str | None = None, limit: int = 50
    ) -> list[RunRecord]:
        """List a caller's runs that have a message, the last active first.

        With `search`, only those that have it in their title, a message or a reply.
        """
        clause, values = where(
            {
                "caller = ?": caller,
                "(updated, id) < (SELECT updated, id FROM runs WHERE id = ?)": before,
            }
        )
        statement = (
            f"SELECT {_COLUMNS} FROM runs WHERE {clause} AND parent IS NULL AND title != ''"
            " AND kind NOT IN ('call', 'macro') ORDER BY updated DESC, id DESC LIMIT ?"
        )
        most = MAX_SEARCHED_RUNS if search else limit
        found: list[RunRecord] = []
        for row in await execute(self._database, "scan", statement, *values, most):
            if search.casefold() in row[3].casefold() or await self._mentions(row[0], search):
                found.append(_decode_record(row))
            if len(found) == limit:
                break
        return found

    async def _mentions(self, run_id: str, text: str) -> bool:
        """Tell whether a message or a reply has the text, in any letter case."""
        # The database can fold only ASCII, and reads JSON as text, so it only narrows the choice.
        pattern = "%".join(["", *re.findall(r"[a-z0-9\u3400-\u9fff]+", text.lower()), ""])
        statement = (
            "SELECT event FROM events WHERE run = ? AND (event LIKE ? OR event LIKE ?)"
            " AND lower(event) LIKE ?"
        )
        kinds = '{"type":"user_message"%', '{"type":"reply"%'
        rows = await execute(self._database, "scan", statement, run_id, *kinds, pattern)
        texts = (msgspec.json.decode(event)["text"] for (event,) in rows)
        return any(text.casefold() in each.casefold() for each in texts)

    async def with_undo(self, run_ids: Sequence[str]) -> set[str]:
        """Return those of the runs that have had an undo."""
        marks = ", ".join("?" for _ in run_ids) or "NULL"
        statement = f"SELECT run FROM events WHERE {_IS_UNDO} AND run IN ({marks})"
        return {row[0] for row in await execute(self._database, "scan", statement, *run_ids)}

    @asynccontextmanager
    async def claimed(self, run_id: str) -> AsyncIterator[None]:
        """Hold a run's claim during the block."""
        await self.claim(run_id)
        try:
            yield
        finally:
            await self.release(run_id)

    async def claim(self, run_id: str) -> None:
        """Take the exclusive right to run a run, until `release` or the end of this process.

        Raises RunBusy if it is claimed already.
        """
        busy = RunBusy(f"Run {run_id} is being run elsewhere. Wait for it, or stop that process.")
        if run_id in self._claim_tokens:
            raise busy
        self._claim_tokens[run_id] = token = uuid.uuid4().hex
        try:
            for delay in _CLAIM_DELAYS:
                await asyncio.sleep(delay)
                if await self._database.lock(run_id):
                    break
            else:
                raise busy
            statement = "UPDATE runs SET holder = ? WHERE id = ? RETURNING id"
            if not await execute(self._database, "write", statement, token, run_id):
                raise _not_found(run_id)
        except BaseException:
            await self.release(run_id)
            raise

    async def release(self, run_id: str) -> None:
        """Give up a claim."""
        try:
            with suppress(StoreError):  # the lock has gone with the connection
                await self._database.unlock(run_id)
        finally:
            self._claim_tokens.pop(run_id, None)

    async def is_claimed(self, run_id: str) -> bool:
        """Return whether a live process, this one included, has claimed the run."""
        if run_id in self._claim_tokens or not await self._database.lock(run_id):
            return True
        await self._database.unlock(run_id)
        return False

    def _encode(self, value: object) -> str:
        return masked_json(self._secrets, value)

    def _title(self, text: str) -> str:
        return title_from(self._secrets, text)


def masked_json(secrets: Secrets, value: object) -> str:
    return to_json(secrets.mask(msgspec.json.decode(msgspec.json.encode(value))))


def title_from(secrets: Secrets, message: str) -> str:
    return storable(secrets.mask(message)[:TITLE_CHARACTERS])


def _decode_event(text: str) -> Event:
    event: Event = _EVENT.decode(text)
    if isinstance(event, ApprovalRequired) and "kind" not in msgspec.json.decode(text):
        # Release 0.1.0 stored no kind, and wrote it in place of the tool's name.
        return replace(event, kind=_KINDS_OF_0_1.get(event.tool, "call") if event.firm else "call")
    return event


def _decode_record(row: Row) -> RunRecord:
    run_id, caller, kind, title, parent, spec, status, usage, created, updated, length = row
    return RunRecord(
        id=run_id,
        caller=caller,
        kind=kind,
        title=title,
        parent=parent,
        spec=msgspec.json.decode(spec),
        status=status,
        usage=msgspec.json.decode(usage, type=Usage),
        created=clock.to_datetime(created),
        updated=clock.to_datetime(updated),
        length=length,
    )


def _not_found(run_id: str) -> RunNotFound:
    return RunNotFound(f'There is no run "{run_id[:80]}". `vagus runs` lists them.')
