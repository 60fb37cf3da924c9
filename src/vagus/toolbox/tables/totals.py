"""Recognizes the rows of a table that sum up other rows."""

import re
from collections import defaultdict

from vagus.toolbox.tables.rows import Row, filled_count

_MAX_LABELS = 1000
_MAX_LABEL_CHARACTERS = 80
_TOTAL = re.compile(
    r"(?<![a-z])(?:(?:sub-? ?|sous-|grand)?tota(?:ls?|le|ux|al)|gesamt\w*|\w*summe)(?![a-z])"
    r"|^sum\b|\bsum\W*$|[合总總小累共]\s*[计計]|[汇彙匯][总總]|[总總][和额額]|합계|소계|итого|всего"
)
# The other labels of Excel's Subtotal command. They are common words, so the row must be sparse.
_SUMMARY = re.compile(
    r"\b(?:average|avg|mean|count|max|min|overall|all)\W*$|平均值?$|计数$|最[大小]值$"
)
# A quick test of a whole row, as most rows have none of them.
_HINT = re.compile("tota|sum|gesamt|итого|всего|[计計总總계]")


class Totals:
    """Collects the labels of total rows, by column, from the rows that it is shown."""

    def __init__(self, usual_cells: int) -> None:
        self.labels: dict[int, dict[str, None]] = defaultdict(dict)
        self.count = 0
        self._usual_cells = usual_cells

    def add(self, row: Row) -> bool:
        """Note the row's label if it is that of a total, and return whether it is."""
        if (column := self.label_column(row)) is None:
            return False
        self.count += 1
        if len(self.labels[column]) < _MAX_LABELS:
            self.labels[column][row[column]] = None
        return True

    def label_column(self, row: Row) -> int | None:
        is_sparse = filled_count(row) < self._usual_cells
        if not is_sparse and not _HINT.search("".join(row).lower()):
            return None
        for column, cell in enumerate(row):
            if not cell or len(cell) > _MAX_LABEL_CHARACTERS:
                continue
            label = cell.lower()
            if _TOTAL.search(label) or (is_sparse and _SUMMARY.search(label)):
                return column
        return None
