"""Appends to the audit log in SQLite. A writer has the whole file, so all use chain 0."""

from collections.abc import Sequence

from vagus.store import chain
from vagus.store.appending import Appender, Batch
from vagus.store.chain import ChainEnd
from vagus.store.database import Row, Transaction
from vagus.store.sqlite import Sqlite

# Binding a NULL is slow in `sqlite3`, so the usual records leave those columns out.
_ANY, _INTENT, _OUTCOME = _SHAPES = (
    f"{chain.COLUMNS}, hash",
    "seq, time, caller, kind, tool, arguments, decision, rule, context, hash",
    "seq, time, concludes, outcome, hash",
)
_MARKS = {shape: ", ".join("?" for _ in shape.split()) for shape in _SHAPES}
_INSERT = {shape: f"INSERT INTO audit ({shape}) VALUES ({_MARKS[shape]})" for shape in _SHAPES}

# A lone record takes one statement in place of five. It fails if another process has written since.
_INSERT_NEXT = {
    shape: f"INSERT INTO next_record ({shape}, previous) VALUES ({_MARKS[shape]}, ?)"
    for shape in _SHAPES
}
_CREATE_NEXT = (
    "PRAGMA temp_store = MEMORY",
    f"CREATE TEMP VIEW IF NOT EXISTS next_record AS SELECT {_ANY}, hash AS previous FROM audit",
    "CREATE TEMP TRIGGER IF NOT EXISTS append INSTEAD OF INSERT ON next_record BEGIN"
    " UPDATE audit_head SET seq = NEW.seq, hash = NEW.hash WHERE chain = 0 AND hash = NEW.previous;"
    " SELECT RAISE(ABORT, 'the chain has moved on') WHERE changes() = 0;"
    f" INSERT INTO audit ({_ANY}) VALUES (NEW.{_ANY.replace(' ', ' NEW.')}); END",
)


class SqliteAppender(Appender):
    """Remembers where it left the chain, so that a lone record needs no read."""

    def __init__(self, database: Sqlite) -> None:
        super().__init__(database)
        self._try_now = database.try_now
        self._end: tuple[int, str] | None = None
        self._has_view = False

    def try_append_now(self, body: Row) -> int | None:
        if self._end is None:
            return None
        self._has_view = self._has_view or all(map(self._try_now, _CREATE_NEXT))
        last, previous = self._end
        [record] = chain.link(previous, None, (last + 1,), (body,))
        shape, values = _shortened(record)
        if not self._try_now(_INSERT_NEXT[shape], (*values, previous)):
            return None
        self._end = (last + 1, record[-1])
        return last + 1

    def extend(self, bodies: Sequence[Row], transaction: Transaction) -> Batch:
        # There are several chains if the store was copied from PostgreSQL.
        ends = [ChainEnd(*row) for row in transaction.execute(chain.SELECT_ENDS)]
        own = next((end for end in ends if end.chain == 0), ChainEnd.origin(0))
        first = max((end.seq for end in ends), default=0) + 1
        batch = self._link(own, ends, range(first, first + len(bodies)), bodies)
        rows: dict[str, list[Row]] = {}
        for shape, values in map(_shortened, batch.records):
            rows.setdefault(shape, []).append(values)
        for shape, some in rows.items():
            transaction.execute_many(_INSERT[shape], some)
        if batch.ties:
            transaction.execute("UPDATE audit SET ties = ? WHERE seq = ?", (batch.ties, first))
        end = (batch.end.seq, batch.end.hash)
        transaction.execute("UPDATE audit_head SET seq = ?, hash = ? WHERE chain = 0", end)
        return batch

    async def _commit(self, bodies: Sequence[Row]) -> Batch:
        batch = await super()._commit(bodies)
        self._end = (batch.end.seq, batch.end.hash)
        return batch


def _shortened(record: Row) -> tuple[str, Row]:
    """Return the fewest columns that hold a record, and its values for them."""
    seq, time, concludes, *call, approved_by, run, context, outcome, digest = record
    if concludes is not None:
        return _OUTCOME, (seq, time, concludes, outcome, digest)
    if approved_by is None and run is None and outcome is None:
        return _INTENT, (seq, time, *call, context, digest)
    return _ANY, record
