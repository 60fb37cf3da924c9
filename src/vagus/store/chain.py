"""The format of the audit log's hash chains: how a record is hashed, and what a head is.

A record's hash is the SHA-256 of a JSON array that begins with its predecessor's hash. In a record
of format 1, and in an outcome, the rest is the record's columns from `seq` to `outcome`. A record
of format 2 has a `context`, and its array has a *seal* in place of all that is personal. The seal
is the SHA-256 of those columns, among which `context` holds a random salt. To erase the record is
to store its seal and empty those columns: the hash still holds, and nothing can be guessed from it.

Writers that work at the same moment extend different chains, and `audit_head` names the last record
of each. `seq` numbers the records of all chains together, and skips the numbers of a write that
failed. The first record of a batch has `ties`, which name the last records of other chains, and are
hashed as a suffix of the predecessor's hash. So no chain can be changed or lost on its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from os import urandom

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Row

# A record's body is these columns from `concludes` on.
COLUMNS = (
    "seq, time, concludes, caller, kind, tool, arguments, decision, rule, approved_by, run,"
    " context, outcome"
)
SELECT_ENDS = "SELECT chain, seq, hash FROM audit_head"

_SALT_DIGITS = 24
_TIE_DIGITS = 32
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


class ChainEnd(Struct, frozen=True, array_like=True, order=True, gc=False):
    """The last record of one chain: a row of `audit_head`."""

    chain: int
    seq: int
    hash: str

    @classmethod
    def origin(cls, chain: int) -> "ChainEnd":
        """Return the end of a chain that has no records yet."""
        return cls(chain, 0, f"chain {chain}" if chain else "")

    def as_tie(self) -> "ChainEnd":
        return ChainEnd(self.chain, self.seq, self.hash[:_TIE_DIGITS])


class Head(Struct, frozen=True):
    """A record's number and a hash, which together authenticate every record up to it."""

    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"

    @classmethod
    def of(cls, ends: Iterable[ChainEnd]) -> "Head":
        """Return the head of a log whose chains have these ends. With one, it is that chain's."""
        used = sorted(end for end in ends if end.seq)
        if len(used) > 1:
            return cls(max(end.seq for end in used), sha256(_encode(used)).hexdigest())
        return cls(used[0].seq, used[0].hash) if used else cls(0, "")


def salts() -> Iterator[str]:
    """Yield random salts, with one system call for many."""
    while True:
        digits = urandom(128 * _SALT_DIGITS).hex()
        for start in range(0, len(digits), _SALT_DIGITS):
            yield digits[start : start + _SALT_DIGITS]


def outcome_body(ticket: int, outcome: str) -> Row:
    """Return the body of the outcome record for the intent numbered `ticket`."""
    return (ticket, None, None, None, None, None, None, None, None, None, outcome)


def encode_ties(ends: Sequence[ChainEnd]) -> str | None:
    return _encode([end.as_tie() for end in ends]).decode() if ends else None


def link(
    previous: str, ties: str | None, numbers: Sequence[int], bodies: Sequence[Row]
) -> list[Row]:
    """Return the records that follow the hash `previous`: the `COLUMNS` of each, and its hash."""
    digest, now = previous + (ties or ""), clock.now()
    records: list[Row] = []
    for seq, body in zip(numbers, bodies, strict=True):
        if body[0] is None:
            digest = _sealed_hash(digest, seq, now, body, seal_of(body))
        else:
            digest = _plain_hash(digest, seq, now, body)
        records.append((seq, now, *body, digest))
    return records


def seal_of(body: Row) -> str:
    return sha256(_encode(_personal(body))).hexdigest()


def expected_hash(previous: str, seq: int, time: int, body: Row, seal: str | None) -> str | None:
    """Return the hash that a stored record should have, or None if no hash could be right."""
    if seal is not None:
        is_empty = all(value is None for value in _personal(body))
        return _sealed_hash(previous, seq, time, body, seal) if is_empty else None
    if body[9] is None:
        return _plain_hash(previous, seq, time, body)
    return _sealed_hash(previous, seq, time, body, seal_of(body))


def _personal(body: Row) -> Row:
    """Return the columns that erasing empties. A resource's URI is data, unlike a tool's name."""
    _, caller, kind, tool, arguments, _, _, approved_by, _, context, _ = body
    return (caller, tool if kind == "resource" else None, arguments, approved_by, context)


def _sealed_hash(previous: str, seq: int, time: int, body: Row, seal: str) -> str:
    concludes, _, kind, tool, _, decision, rule, _, run, _, outcome = body
    name = None if kind == "resource" else tool
    values = (previous, seq, time, concludes, kind, name, decision, rule, run, outcome, seal)
    return sha256(_encode(values)).hexdigest()


def _plain_hash(previous: str, seq: int, time: int, body: Row) -> str:
    return sha256(_encode((previous, seq, time, *body[:9], body[10]))).hexdigest()
