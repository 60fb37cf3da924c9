"""The audit log's hash chain: how it grows, how it is checked, and how its start is cut off.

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
_PAGE = 1000
_encode = msgspec.json.Encoder().encode


class Head(Struct, frozen=True):
    """A place in the chain. It vouches for every record up to it."""

    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"


class Verification(Struct, frozen=True):
    head: Head  # the last record that is sound
    records: int
    pruned: int  # how many came before the first that is kept
    flaw: str | None = None


def extend(for_update: str, bodies: Sequence[Row], transaction: Transaction) -> int:
    """Add records, given from their third column on. Returns the number of the first."""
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


def conclusion(ticket: int, outcome: str) -> Row:
    """The body of the record that says how the call in record `ticket` ended."""
    return (ticket, None, None, None, None, None, None, None, None, outcome)


def verify(transaction: Transaction, kept: Head | None = None) -> Verification:
    """`kept` is a head from an earlier check, which must still be part of the chain."""
    start = head = _start(transaction)

    def verdict(flaw: str | None) -> Verification:
        return Verification(head, head.seq - start.seq, start.seq, flaw)

    if kept and kept.seq <= start.seq and kept != start:
        return verdict(f"Record {kept.seq}, the head that you gave, has been pruned.")
    for *values, digest in _records(transaction):
        seq = values[0]
        if seq <= head.seq:
            return verdict(f"Record {seq} does not belong: the log starts at {head.seq + 1}.")
        if seq != head.seq + 1:
            return verdict(f"Record {head.seq + 1} is missing.")
        if digest != hashlib.sha256(_encode((head.hash, *values))).hexdigest():
            return verdict(f"Record {seq} has been altered.")
        if kept and kept.seq == seq and kept.hash != digest:
            return verdict(f"Record {seq} is not the head that you gave: the log was rewritten.")
        head = Head(seq, digest)

    recorded = [Head(*row) for row in transaction.execute("SELECT seq, hash FROM audit_head")]
    if any(known.seq > head.seq for known in (*recorded, kept or head)):
        return verdict(f"Record {head.seq + 1} is missing: the end of the log has been cut off.")
    if recorded != [head]:
        return verdict(f"Record {head.seq} is not the head that the store recorded.")
    return verdict(None)


def prune(transaction: Transaction, for_update: str, before: int, caller: str) -> int:
    """Delete the oldest records, and chain one that names the last of them. Returns how many."""
    transaction.execute(f"SELECT seq FROM audit_head{for_update}")
    last = transaction.execute(
        "SELECT seq, hash FROM audit WHERE seq < COALESCE("
        "(SELECT MIN(seq) FROM audit WHERE time >= ?), (SELECT seq + 1 FROM audit_head)"
        ") ORDER BY seq DESC LIMIT 1",
        (before,),
    )
    if not last:
        return 0
    start, cut = _start(transaction), Head(*last[0])
    transaction.execute("DELETE FROM audit WHERE seq <= ?", (cut.seq,))
    arguments = _encode(cut).decode()
    body = (None, caller, "prune", "audit prune", arguments, "allow", "", None, None, "ok")
    extend(for_update, [body], transaction)
    return cut.seq - start.seq


def _start(transaction: Transaction) -> Head:
    """What the first record that is kept follows."""
    latest = "SELECT arguments FROM audit WHERE kind = 'prune' ORDER BY seq DESC LIMIT 1"
    try:
        rows = transaction.execute(latest)
        return msgspec.json.decode(rows[0][0] or "", type=Head) if rows else Head(0, "")
    except msgspec.DecodeError:
        return Head(0, "")  # it was altered, so nothing accounts for the missing records


def _records(transaction: Transaction) -> Iterator[Row]:
    statement = f"SELECT {COLUMNS}, hash FROM audit WHERE seq > ? ORDER BY seq LIMIT {_PAGE}"
    after = -(2**63)
    while rows := transaction.execute(statement, (after,)):
        yield from rows
        after = rows[-1][0]
