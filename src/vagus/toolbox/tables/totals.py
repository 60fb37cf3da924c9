"""Recognizes the rows of a table that sum up other rows."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from vagus.toolbox.tables import engine
from vagus.toolbox.tables.names import quote_identifier, quote_if_needed
from vagus.toolbox.tables.rows import Row, filled_count

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MAX_LABELS = 1000
_MAX_LABEL_CHARACTERS = 80
_MAX_LABEL_WORDS = 5
_TOTAL = re.compile(
    r"(?<![a-z])(?:(?:sub-? ?|sous-|grand)?tota(?:ls?|le|ux|al)|gesamt\w*|\w*summe)(?![a-z])"
    r"|^sum\b|\bsum\W*$|[合总總小累共]\s*[计計]|[汇彙匯][总總]|[总總][和额額]|합계|소계|итого|всего"
)
# The other labels of Excel's Subtotal command. They are common words, so the row must be sparse.
_SUMMARY = re.compile(
    r"\b(?:average|avg|mean|count|max|min|overall|all)\W*$|平均值?$|计数$|最[大小]值$"
)
# A quick test of a whole row, as most rows have none of them.
_HINT = re.compile("tota|sum|gesamt|av[eg]|mean|count|max|min|all|итого|всего|[计計总總均值계]")


class Totals:
    """Collects the labels of total rows, by column, from the rows that it is shown."""

    def __init__(self, usual_cells: int) -> None:
        self.labels: dict[int, dict[str, None]] = defaultdict(dict)
        self._usual_cells = usual_cells

    def add(self, row: Row) -> bool:
        """Note the row's label if it is that of a total, and return whether it is."""
        if (column := self.label_column(row)) is None:
            return False
        if len(self.labels[column]) < _MAX_LABELS:
            self.labels[column][row[column]] = None
        return True

    def label_column(self, row: Row) -> int | None:
        if not _HINT.search("".join(row).lower()):
            return None
        is_sparse = filled_count(row) < self._usual_cells
        for column, cell in enumerate(row):
            if not cell or len(cell) > _MAX_LABEL_CHARACTERS:
                continue
            label = cell.lower()
            if is_sparse and _SUMMARY.search(label):
                return column
            # In a full row, the word may also be deep in the name of a record.
            found = _TOTAL.search(label)
            is_at_edge = found and (found.start() == 0 or found.end() >= len(label) - 1)
            if found and (is_sparse or is_at_edge or len(label.split()) <= _MAX_LABEL_WORDS):
                return column
        return None


def unlabelled_total(database: "DuckDBPyConnection", file: Path) -> Iterator[str]:
    """Yield a note if a table's first or last row has the sum of the other rows in a column."""
    table = database.sql(f"FROM {engine.parquet_sql(file)}")
    kinds = zip(table.columns, map(str, table.types), strict=True)
    numeric = {name: at for at, (name, kind) in enumerate(kinds) if kind in ("BIGINT", "DOUBLE")}
    if not numeric or (count := len(table)) < 3:
        return
    figures = (f"[sum({c}::DOUBLE), count_if({c} <> 0)]" for c in map(quote_identifier, numeric))
    [sums] = table.aggregate(", ".join(figures)).fetchall()
    for which, offset in (("last", count - 1), ("first", 0)):
        [row] = table.limit(1, offset=offset).fetchall()
        for (name, column), (total, terms) in zip(numeric.items(), sums, strict=True):
            if not (value := row[column]) or not math.isclose(total, 2 * value):
                continue
            # A few small numbers, such as 1, 2 and 3, add up by chance.
            if terms > 4 or (terms > 3 and abs(value) > 20) or (terms > 2 and row[0] is None):
                yield (
                    f"The {which} row looks like a total: its {quote_if_needed(name)}, "
                    f"{engine.to_json_value(value)}, is the sum of the others. If it is one, "
                    "leave it out of sums and counts."
                )
                return
