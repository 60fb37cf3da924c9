"""When a query finds nothing: the values that its texts may have been meant for."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vagus.toolbox.tables import engine
from vagus.toolbox.tables.names import literal, spelled

MAX_CELLS = 200_000  # that are looked at in each table
_MAX_TEXTS = _MAX_TABLES = 5
_SHOWN = 3  # for each text
_LONGEST = 200  # characters, of a value
_TEXT = re.compile(r"'((?:[^']|'')*+)'")

_NEAREST = f"""
    SELECT DISTINCT place, cell, lower(strip_accents(cell)) AS plain,
        jaro_winkler_similarity(plain, lower(strip_accents($1))) AS likeness
    FROM cells
    WHERE length(cell) <= {_LONGEST}
        AND (likeness > 0.9 OR contains(plain, lower(strip_accents($1))))
    ORDER BY likeness DESC, place, cell LIMIT {_SHOWN}
"""


def found_nothing(result: engine.Result) -> bool:
    """A count or a sum of no rows is still a row."""
    return len(result.rows) < 2 and not any(value for row in result.rows for value in row)


def near_values(sql: str, files: Iterable[Path], limits: engine.Limits) -> list[str]:
    """As conditions that would match."""
    import duckdb

    quoted = (text.replace("''", "'").strip("%") for text in _TEXT.findall(sql))
    texts = [text for text in dict.fromkeys(quoted) if 1 < len(text) <= _LONGEST][:_MAX_TEXTS]
    if not texts:
        return []
    conditions = []
    # The query itself succeeded, so a table that is too much for this only goes without a hint.
    with suppress(duckdb.Error), engine.connect(limits) as database:
        for source in map(engine.parquet, list(dict.fromkeys(files))[:_MAX_TABLES]):
            rows = MAX_CELLS // len(database.sql(f"FROM {source}").columns)
            database.execute(
                f"CREATE OR REPLACE VIEW cells AS UNPIVOT (SELECT COLUMNS(*)::VARCHAR FROM {source}"
                f" LIMIT {rows}) ON COLUMNS(*) INTO NAME place VALUE cell"
            )
            for text in texts:
                near = [row[:2] for row in database.execute(_NEAREST, [text]).fetchall()]
                if not any(_would_match(sql.lower(), text, *each) for each in near):
                    conditions += [f"{spelled(column)} = {literal(cell)}" for column, cell in near]
    return list(dict.fromkeys(conditions))


def _would_match(sql: str, text: str, column: str, cell: str) -> bool:
    """Then the text is right, and some other condition left no rows."""
    if column.lower() not in sql:
        return False
    if "ilike" in sql or "lower(" in sql:
        return text.lower() in cell.lower()
    return text in cell if "like" in sql else text == cell
