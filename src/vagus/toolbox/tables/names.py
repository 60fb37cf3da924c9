"""SQL identifiers and string literals: quoting them, and making names that need no quotes."""

import re
from collections.abc import Iterable
from functools import cache


def sql_literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_if_needed(name: str) -> str:
    """Return the name as a query must write it, quoted only if it has to be."""
    return name if to_identifier(name) == name else quote_identifier(name)


def to_identifier(text: str) -> str:
    """Return a name like `text` that needs no quotes."""
    name = re.sub(r"\W+", "_", text).strip("_") or "t"
    return f"t_{name}" if name[0].isdigit() or name.lower() in _keywords() else name


def deduplicate(names: Iterable[str]) -> list[str]:
    """Make names unique by numbering repeats. SQL ignores case, so `a, A` becomes `a, A_2`."""
    taken: dict[str, str] = {}
    for name in names:
        candidate, number = name, 1
        while candidate.lower() in taken:
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate.lower()] = candidate
    return list(taken.values())


@cache
def _keywords() -> frozenset[str]:
    import duckdb

    with duckdb.connect() as database:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        return frozenset(word for (word,) in database.execute(query).fetchall())
