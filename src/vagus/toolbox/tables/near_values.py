"""Suggests similar values for the string literals of a query that found nothing."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vagus.toolbox.tables import engine
from vagus.toolbox.tables.names import quote_if_needed, sql_literal

MAX_CELLS = 200_000  # searched in each table
_MAX_TEXTS = _MAX_TABLES = 5
_SUGGESTIONS_PER_TEXT = 3
_MAX_VALUE_CHARACTERS = 200
_STRING_LITERAL = re.compile(r"'((?:[^']|'')*+)'")

_NEAREST_SQL = f"""
    SELECT DISTINCT place, cell, lower(strip_accents(cell)) AS plain,
        jaro_winkler_similarity(plain, lower(strip_accents($1))) AS likeness
    FROM cells
    WHERE length(cell) <= {_MAX_VALUE_CHARACTERS}
        AND (likeness > 0.9 OR contains(plain, lower(strip_accents($1))))
    ORDER BY likeness DESC, place, cell LIMIT {_SUGGESTIONS_PER_TEXT}
"""


def found_nothing(result: engine.QueryResult) -> bool:
    """Return whether the result is empty, or one row of zeros and NULLs as aggregates give."""
    return len(result.rows) < 2 and not any(value for row in result.rows for value in row)


def near_values(sql: str, files: Iterable[Path], limits: engine.Limits) -> list[str]:
    """Return conditions, such as `city = 'Zürich'`, on values that resemble the query's strings."""
    import duckdb

    literals = (text.replace("''", "'").strip("%") for text in _STRING_LITERAL.findall(sql))
    texts = [text for text in dict.fromkeys(literals) if 1 < len(text) <= _MAX_VALUE_CHARACTERS][
        :_MAX_TEXTS
    ]
    if not texts:
        return []
    conditions = []
    # The query itself succeeded, so a table that is too much for this only goes without a hint.
    with suppress(duckdb.Error), engine.connect(limits) as database:
        for source in map(engine.parquet_sql, list(dict.fromkeys(files))[:_MAX_TABLES]):
            rows = MAX_CELLS // len(database.sql(f"FROM {source}").columns)
            database.execute(
                f"CREATE OR REPLACE VIEW cells AS UNPIVOT (SELECT COLUMNS(*)::VARCHAR FROM {source}"
                f" LIMIT {rows}) ON COLUMNS(*) INTO NAME place VALUE cell"
            )
            for text in texts:
                near = [row[:2] for row in database.execute(_NEAREST_SQL, [text]).fetchall()]
                if not any(_would_match(sql.lower(), text, *each) for each in near):
                    conditions += [
                        f"{quote_if_needed(column)} = {sql_literal(cell)}" for column, cell in near
                    ]
    return list(dict.fromkeys(conditions))


def _would_match(sql: str, text: str, column: str, cell: str) -> bool:
    """Return whether `text` already matches `cell`, so that another condition left no rows."""
    if column.lower() not in sql:
        return False
    if "ilike" in sql or "lower(" in sql:
        return text.lower() in cell.lower()
    return text in cell if "like" in sql else text == cell
