"""Names that work in SQL, and quoting for those that may not."""

import re
from collections.abc import Iterable
from functools import cache


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def spelled(name: str) -> str:
    """The name as a query must write it: quoted only if it has to be."""
    return name if identifier(name) == name else quoted(name)


def identifier(text: str) -> str:
    """A name like `text` that needs no quotes."""
    name = re.sub(r"\W+", "_", text).strip("_") or "t"
    return f"t_{name}" if name[0].isdigit() or name.lower() in _keywords() else name


def distinct(names: Iterable[str]) -> list[str]:
    """SQL ignores case, so `a, A` becomes `a, A_2`."""
    taken: dict[str, str] = {}
    for name in names:
        free, number = name, 1
        while free.lower() in taken:
            number += 1
            free = f"{name}_{number}"
        taken[free.lower()] = free
    return list(taken.values())


@cache
def _keywords() -> frozenset[str]:
    import duckdb

    with duckdb.connect() as database:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        return frozenset(word for (word,) in database.execute(query).fetchall())
