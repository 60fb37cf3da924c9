"""Appends to, verifies, prunes and erases from the audit log's hash chain.

A record's hash is the SHA-256 of a JSON array that begins with its predecessor's hash. In a record
of format 1, and in an outcome, the rest is the record's columns from `seq` to `outcome`. A record
of format 2 has a `context`, and its array has a *seal* in place of all that is personal. The seal
is the SHA-256 of those columns, among which `context` holds a random salt. To erase the record is
to store its seal and empty those columns: the hash still holds, and nothing can be guessed from it.

The row of `audit_head` names the last record, and every writer locks it. Both tables have a `chain`
column, so that writers can be given chains of their own. So far there is only chain 0.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from os import urandom

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Row, Transaction

# A record's body is these columns from `concludes` on.
COLUMNS = (
    "seq, time, concludes, caller, kind, tool, arguments, decision, rule, approved_by, run,"
    " context, outcome"
)
UNERASABLE = ("prune", "erase")  # the kinds of record that account for what is gone

_INSERT = f"INSERT INTO audit ({COLUMNS}, hash) VALUES ({', '.join('?' * 14)})"
# Binding a NULL is slow in `sqlite3`, and an outcome's record has nine.
_INSERT_OUTCOME = "INSERT INTO audit (seq, time, concludes, outcome, hash) VALUES (?, ?, ?, ?, ?)"
_ERASE = (
    "UPDATE audit SET seal = ?, caller = NULL, arguments = NULL, approved_by = NULL,"
    " context = NULL, tool = CASE WHEN kind = 'resource' THEN NULL ELSE tool END WHERE seq = ?"
)
_PAGE_SIZE = 1000
_SALT_DIGITS = 24
_encode = msgspec.json.Encoder().encode


class RecordContext(Struct, frozen=True, omit_defaults=True, gc=False):
    """The `context` column. It is JSON, so a new field needs no migration."""

    salt: str = ""
    server: str = ""
    address: str = ""
    groups: tuple[str, ...] = ()
    continued: bool = False  # it goes on with a call that has been counted
    denied_by: str = ""
    reason: str = ""
    about: str = ""  # whom an event concerns, if not its caller
    answerer: str = ""  # the display name of whoever approved or denied the call
    display: str = ""  # it stays last, for `Filter.caller_like`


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
    erased: int = 0  # how many of the records have lost their personal data


class _Erasure(Struct, frozen=True):
    records: list[int]


def salts() -> Iterator[str]:
    """Yield random salts, with one system call for many."""
    while True:
        digits = urandom(128 * _SALT_DIGITS).hex()
        for start in range(0, len(digits), _SALT_DIGITS):
            yield digits[start : start + _SALT_DIGITS]


def extend(for_update: str, bodies: Sequence[Row], transaction: Transaction) -> int:
    """Append records, given by their bodies, and return the number of the first."""
    [(last, digest)] = transaction.execute(f"SELECT seq, hash FROM audit_head{for_update}")
    seq, now = last, clock.now()
    intents, outcomes = [], []
    for body in bodies:
        seq += 1
        if body[0] is None:
            digest = _sealed_hash(digest, seq, now, body, _seal(body))
            intents.append((seq, now, *body, digest))
        else:
            digest = _plain_hash(digest, seq, now, body)
            outcomes.append((seq, now, body[0], body[-1], digest))
    if intents:
        transaction.execute_many(_INSERT, intents)
    if outcomes:
        transaction.execute_many(_INSERT_OUTCOME, outcomes)
    transaction.execute("UPDATE audit_head SET seq = ?, hash = ?", (seq, digest))
    return int(last) + 1


def outcome_body(ticket: int, outcome: str) -> Row:
    """Return the body of the outcome record for the intent numbered `ticket`."""
    return (ticket, None, None, None, None, None, None, None, None, None, outcome)


def verify(transaction: Transaction, checkpoint: Head | None = None) -> Verification:
    """Recompute every hash, and report the first problem.

    `checkpoint` is a head from an earlier check, which must still be part of the chain.
    """
    start = head = chain_start(transaction)
    erased, unaccounted = 0, set[int]()

    def verdict(problem: str | None) -> Verification:
        return Verification(head, head.seq - start.seq, start.seq, problem, erased)

    if checkpoint and checkpoint.seq <= start.seq and checkpoint != start:
        return verdict(f"Record {checkpoint.seq}, the head that you gave, has been pruned.")
    for seq, time, *body, seal, chain, digest in _records(transaction):
        if seq <= head.seq:
            return verdict(f"Record {seq} does not belong: the log starts at {head.seq + 1}.")
        if seq != head.seq + 1:
            return verdict(f"Record {head.seq + 1} is missing.")
        if chain != 0 or digest != _expected_hash(head.hash, seq, time, body, seal):
            return verdict(f"Record {seq} has been altered.")
        if checkpoint and checkpoint.seq == seq and checkpoint.hash != digest:
            return verdict(f"Record {seq} is not the head that you gave: the log was rewritten.")
        if seal is not None:
            erased += 1
            unaccounted.add(seq)
        elif body[2] == "erase":
            with suppress(msgspec.DecodeError):  # then it accounts for nothing
                unaccounted -= set(msgspec.json.decode(body[4] or "", type=_Erasure).records)
        head = Head(seq, digest)

    recorded = [Head(*row) for row in transaction.execute("SELECT seq, hash FROM audit_head")]
    if any(known.seq > head.seq for known in (*recorded, checkpoint or head)):
        return verdict(f"Record {head.seq + 1} is missing: the end of the log has been cut off.")
    if recorded != [head]:
        return verdict(f"Record {head.seq} is not the head that the store recorded.")
    if unaccounted:
        return verdict(f"Record {min(unaccounted)} has been emptied, and no erasure names it.")
    return verdict(None)


def prune(transaction: Transaction, for_update: str, before: int, up_to: int, caller: str) -> int:
    """Delete the records older than `before`, but none after number `up_to`. Return how many.

    A new record names the last one deleted, so that the rest of the chain can still be verified.
    """
    transaction.execute(f"SELECT seq FROM audit_head{for_update}")
    last = transaction.execute(
        "SELECT seq, hash FROM audit WHERE seq <= ? AND seq < COALESCE("
        "(SELECT MIN(seq) FROM audit WHERE time >= ?), (SELECT seq + 1 FROM audit_head)"
        ") ORDER BY seq DESC LIMIT 1",
        (up_to, before),
    )
    if not last:
        return 0
    start, last_pruned = chain_start(transaction), Head(*last[0])
    transaction.execute("DELETE FROM audit WHERE seq <= ?", (last_pruned.seq,))
    _account_for(transaction, for_update, "prune", last_pruned, caller, "")
    return last_pruned.seq - start.seq


def erase(
    transaction: Transaction, for_update: str, numbers: Sequence[int], caller: str, address: str
) -> int:
    """Empty the personal columns of these records, name them in a new one, and return how many.

    Records of format 1 are left as they are, as their hashes cover those columns directly.
    """
    transaction.execute(f"SELECT seq FROM audit_head{for_update}")
    rows = transaction.execute(
        f"SELECT {COLUMNS} FROM audit WHERE context IS NOT NULL"
        f" AND seq IN ({', '.join('?' * len(numbers))}) ORDER BY seq",
        numbers,
    )
    seals = [(_seal(body), seq) for seq, _, *body in rows if body[2] not in UNERASABLE]
    if seals:
        transaction.execute_many(_ERASE, seals)
        erasure = _Erasure([seq for _, seq in seals])
        _account_for(transaction, for_update, "erase", erasure, caller, address)
    return len(seals)


def chain_start(transaction: Transaction) -> Head:
    """Return the last pruned record, which the remaining chain starts from."""
    latest = "SELECT arguments FROM audit WHERE kind = 'prune' ORDER BY seq DESC LIMIT 1"
    try:
        rows = transaction.execute(latest)
        return msgspec.json.decode(rows[0][0] or "", type=Head) if rows else Head(0, "")
    except msgspec.DecodeError:
        return Head(0, "")  # it was altered, so nothing accounts for the missing records


def _account_for(
    transaction: Transaction, for_update: str, kind: str, what: object, caller: str, address: str
) -> None:
    arguments, context = _encode(what).decode(), _encode(RecordContext(address=address)).decode()
    body = (None, caller, kind, f"audit {kind}", arguments, "allow", "", None, None, context, "ok")
    extend(for_update, [body], transaction)


def _personal(body: Row) -> Row:
    """Return the columns that erasing empties. A resource's URI is data, unlike a tool's name."""
    _, caller, kind, tool, arguments, _, _, approved_by, _, context, _ = body
    return (caller, tool if kind == "resource" else None, arguments, approved_by, context)


def _seal(body: Row) -> str:
    return sha256(_encode(_personal(body))).hexdigest()


def _sealed_hash(previous: str, seq: int, time: int, body: Row, seal: str) -> str:
    concludes, _, kind, tool, _, decision, rule, _, run, _, outcome = body
    name = None if kind == "resource" else tool
    values = (previous, seq, time, concludes, kind, name, decision, rule, run, outcome, seal)
    return sha256(_encode(values)).hexdigest()


def _plain_hash(previous: str, seq: int, time: int, body: Row) -> str:
    return sha256(_encode((previous, seq, time, *body[:9], body[10]))).hexdigest()


def _expected_hash(previous: str, seq: int, time: int, body: Row, seal: str | None) -> str | None:
    """Return the hash that a stored record should have, or None if no hash could be right."""
    if seal is not None:
        is_empty = all(value is None for value in _personal(body))
        return _sealed_hash(previous, seq, time, body, seal) if is_empty else None
    if body[9] is None:
        return _plain_hash(previous, seq, time, body)
    return _sealed_hash(previous, seq, time, body, _seal(body))


def _records(transaction: Transaction) -> Iterator[Row]:
    statement = (
        f"SELECT {COLUMNS}, seal, chain, hash FROM audit WHERE seq > ?"
        f" ORDER BY seq LIMIT {_PAGE_SIZE}"
    )
    after = -(2**63)
    while rows := transaction.execute(statement, (after,)):
        yield from rows
        after = rows[-1][0]
