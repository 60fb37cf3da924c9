"""Appends to, verifies and prunes the audit log's hash chain.

A record's hash is the SHA-256 of the JSON array of its predecessor's hash and its own `COLUMNS`.
The one row of `audit_head` names the last record. Every writer locks it, so there is one chain.
"""

import hashlib
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Row, Transaction

COLUMNS = (
    "seq, time, concludes, caller, kind, tool, arguments, decision, rule, approved_by, run, outcome"
)

_INSERT = f"INSERT INTO audit ({COLUMNS}, hash) VALUES ({', '.join('?' * 13)})"
# Binding a NULL is slow in `sqlite3`, and an outcome's record has eight.
_INSERT_OUTCOME = "INSERT INTO audit (seq, time, concludes, outcome, hash) VALUES (?, ?, ?, ?, ?)"
_PAGE_SIZE = 1000
_encode = msgspec.json.Encoder().encode


class Head(Struct, frozen=True):
    """A record's number and hash, which together authenticate every record up to it."""

    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"


class Verification(Struct, frozen=True):
    """The result of checking the chain. `problem` describes the first problem, if there is one."""

    head: Head  # the last record that verified
    records: int
    pruned: int  # how many earlier records have been deleted
    problem: str | None = None


def extend(for_update: str, bodies: Sequence[Row], transaction: Transaction) -> int:
    """Append records, given from their third column on, and return the number of the first."""
    [(last, digest)] = transaction.execute(f"SELECT seq, hash FROM audit_head{for_update}")
    seq, now = last, clock.now()
    intents, outcomes = [], []
    for body in bodies:
        seq += 1
        digest = hashlib.sha256(_encode((digest, seq, now, *body))).hexdigest()
        if body[0] is None:
            intents.append((seq, now, *body, digest))
        else:
            outcomes.append((seq, now, body[0], body[-1], digest))
    if intents:
        transaction.execute_many(_INSERT, intents)
    if outcomes:
        transaction.execute_many(_INSERT_OUTCOME, outcomes)
    transaction.execute("UPDATE audit_head SET seq = ?, hash = ?", (seq, digest))
    return int(last) + 1


def outcome_body(ticket: int, outcome: str) -> Row:
    """Return the body of the outcome record for the intent numbered `ticket`."""
    return (ticket, None, None, None, None, None, None, None, None, outcome)


def verify(transaction: Transaction, checkpoint: Head | None = None) -> Verification:
    """Recompute every hash, and report the first problem.

    `checkpoint` is a head from an earlier check, which must still be part of the chain.
    """
    start = head = _chain_start(transaction)

    def verdict(problem: str | None) -> Verification:
        return Verification(head, head.seq - start.seq, start.seq, problem)

    if checkpoint and checkpoint.seq <= start.seq and checkpoint != start:
        return verdict(f"Record {checkpoint.seq}, the head that you gave, has been pruned.")
    for *values, digest in _records(transaction):
        seq = values[0]
        if seq <= head.seq:
            return verdict(f"Record {seq} does not belong: the log starts at {head.seq + 1}.")
        if seq != head.seq + 1:
            return verdict(f"Record {head.seq + 1} is missing.")
        if digest != hashlib.sha256(_encode((head.hash, *values))).hexdigest():
            return verdict(f"Record {seq} has been altered.")
        if checkpoint and checkpoint.seq == seq and checkpoint.hash != digest:
            return verdict(f"Record {seq} is not the head that you gave: the log was rewritten.")
        head = Head(seq, digest)

    recorded = [Head(*row) for row in transaction.execute("SELECT seq, hash FROM audit_head")]
    if any(known.seq > head.seq for known in (*recorded, checkpoint or head)):
        return verdict(f"Record {head.seq + 1} is missing: the end of the log has been cut off.")
    if recorded != [head]:
        return verdict(f"Record {head.seq} is not the head that the store recorded.")
    return verdict(None)


def prune(transaction: Transaction, for_update: str, before: int, caller: str) -> int:
    """Delete the records older than `before`, and return how many.

    A new record names the last one deleted, so that the rest of the chain can still be verified.
    """
    transaction.execute(f"SELECT seq FROM audit_head{for_update}")
    last = transaction.execute(
        "SELECT seq, hash FROM audit WHERE seq < COALESCE("
        "(SELECT MIN(seq) FROM audit WHERE time >= ?), (SELECT seq + 1 FROM audit_head)"
        ") ORDER BY seq DESC LIMIT 1",
        (before,),
    )
    if not last:
        return 0
    start, last_pruned = _chain_start(transaction), Head(*last[0])
    transaction.execute("DELETE FROM audit WHERE seq <= ?", (last_pruned.seq,))
    arguments = _encode(last_pruned).decode()
    body = (None, caller, "prune", "audit prune", arguments, "allow", "", None, None, "ok")
    extend(for_update, [body], transaction)
    return last_pruned.seq - start.seq


def _chain_start(transaction: Transaction) -> Head:
    """Return the last pruned record, which the remaining chain starts from."""
    latest = "SELECT arguments FROM audit WHERE kind = 'prune' ORDER BY seq DESC LIMIT 1"
    try:
        rows = transaction.execute(latest)
        return msgspec.json.decode(rows[0][0] or "", type=Head) if rows else Head(0, "")
    except msgspec.DecodeError:
        return Head(0, "")  # it was altered, so nothing accounts for the missing records


def _records(transaction: Transaction) -> Iterator[Row]:
    statement = f"SELECT {COLUMNS}, hash FROM audit WHERE seq > ? ORDER BY seq LIMIT {_PAGE_SIZE}"
    after = -(2**63)
    while rows := transaction.execute(statement, (after,)):
        yield from rows
        after = rows[-1][0]
