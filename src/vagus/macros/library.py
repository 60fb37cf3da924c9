"""The functions that recorded macros import to read results, write figures and stop in doubt.

Each either returns the right value or raises `ValueError`, which stops the replay. Saved macros
call them by name, so a signature only ever grows. The interpreter runs this file's source before a
macro that imports from it, so it may use only the Python that Monty has.
"""

import json
import math
import re
from datetime import date
from typing import Any

MONTHS = [
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
]


def stop(reason: str) -> Any:
    """Stop the replay, and say why."""
    raise ValueError(f"The replay was stopped: {reason}")


# Tables


def table(result: Any, *columns: Any) -> list[Any]:
    """Return a result's rows, which must be complete, not empty, and have these columns."""
    rows = result
    if isinstance(result, str):
        rows = _rows_of_text(result)
    elif isinstance(result, dict) and "columns" in result and "rows" in result:
        if result.get("truncated"):
            stop("the result was cut short, so some of its rows are missing.")
        rows = [dict(zip(result["columns"], row)) for row in result["rows"]]  # noqa: B905
    elif isinstance(result, dict):
        rows = [{"name": name, "value": value} for name, value in result.items()]
    if not isinstance(rows, list) or not rows:
        stop("the result has no rows now.")
    rows = [_flattened(row, "") for row in rows]
    for column in columns:
        if any(column not in row for row in rows):
            stop(f"the result has no column {column!r} now. It has {list(rows[0])}.")
    return list(rows)


def _flattened(row: Any, prefix: str) -> dict[str, Any]:
    if isinstance(row, list):
        return {str(index): cell for index, cell in enumerate(row)}
    if not isinstance(row, dict):
        return {"value": row}
    flat: dict[str, Any] = {}
    for name, cell in row.items():
        if isinstance(cell, dict):
            flat.update(_flattened(cell, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}"] = cell
    return flat


def _rows_of_text(text: str) -> list[Any]:
    """Return the rows of a page's table, or of CSV, tab-separated or Markdown text."""
    grids = [_cells_of_page(text)]
    lines = [line.strip() for line in text.split("\n") if line.strip(" \r|:-")]
    for separator in "|\t," if '"' not in text else "|\t":
        grids.append([[c.strip() for c in line.strip("|").split(separator)] for line in lines])
    for grid in grids:
        if len(grid) < 2 or len(grid[0]) < 2 or any(len(row) != len(grid[0]) for row in grid):
            continue
        if not any(re.fullmatch(r".*[ :]\d+|[\d.]*", cell) for cell in grid[0][:2]):  # a header
            return [dict(zip(grid[0], row)) for row in grid[1:]]  # noqa: B905
    return []


def only(rows: list[Any]) -> Any:
    """Return the row of a result that had just one when it was recorded."""
    if len(rows) != 1:
        stop(f"the result now has {len(rows)} rows, and the macro was recorded with 1.")
    return rows[0]


def row_where(rows: list[Any], key: dict[str, Any]) -> Any:
    """Return the one row that has these values in these columns."""
    found = [row for row in rows if all(str(row[name]) == str(key[name]) for name in key)]
    if len(found) != 1:
        stop(f"the result now has {len(found)} rows for {key}, and the macro needs 1.")
    return found[0]


def groups(rows: list[Any], column: str, size: int) -> list[Any]:
    """Return one row for each value of a column, of which each must have `size` rows."""
    values = [row[column] for row in rows]
    for value in values:
        if values.count(value) != size:
            stop(f"the result now has {values.count(value)} rows for {value!r}, not {size}.")
    return [{column: value} for index, value in enumerate(values) if values.index(value) == index]


def row_count(rows: list[Any], count: int) -> None:
    """Stop if a list that the macro uses whole, but not in a loop, has another length."""
    if len(rows) != count:
        stop(f"the result now has {len(rows)} rows, and the macro was recorded with {count}.")


def same_length(rows: list[Any], others: list[Any]) -> list[Any]:
    """Return rows that the macro pairs with others, of which there must be as many."""
    if len(rows) != len(others):
        stop(f"two results that are compared now have {len(rows)} and {len(others)} rows.")
    return rows


def ranked(rows: list[Any], measure: Any, place: int) -> Any:
    """Return the row in a place by some measure: 0 has the most, and -1 has the least."""
    values = sorted([measure(row) for row in rows], reverse=True)
    if place >= len(values) or values.count(values[place]) > 1:
        stop("no single row holds the place (most, least or second) that the text names.")
    return [row for row in rows if measure(row) == values[place]][0]  # noqa: RUF015


# Writing values


def number(value: Any) -> Any:
    """Return a value as a number. Text may have thousands separators and a currency sign."""
    if isinstance(value, str):
        digits = re.sub(r",(?=\d{3}(?!\d))|[\s$€£¥￥%]", "", value)
        if re.fullmatch(r"[-+]?\d+(\.\d+)?", digits):
            return float(digits) if "." in digits else int(digits)
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        stop(f"the result has {value!r} where it had a number.")
    return value


def figure(
    value: Any,
    decimals: int | None = None,
    group: str = "",
    unit: float = 1,
    plus: bool = False,
    currency: str = "",
    point: str = ".",
    minus: str = "-",
) -> str:
    """Write a number in multiples of `unit`, rounded half up. With no `decimals`, keep them all."""
    value = number(value) if unit == 1 else number(value) / unit
    size = abs(value)
    if decimals is None:
        text = str(size if isinstance(size, int) else float(f"{size:.14g}"))
        text = text.removesuffix(".0")
    else:
        scaled = math.floor(float(f"{size * 10**decimals:.14g}") + 0.5)
        text = f"{scaled / 10**decimals:.{max(decimals, 0)}f}"
    whole, _, fraction = text.partition(".")
    if group and whole.isdigit():
        whole = f"{int(whole):,}".replace(",", group)
    sign = minus if value < 0 and float(text) else "+" if plus else ""
    return sign + currency + whole + (point + fraction if fraction else "")


def spelled(count: int, chinese: bool = False) -> str:
    """Write a count up to ten as a word, and a larger one in digits."""
    english = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
    words = list("一两三四五六七八九十") if chinese else english
    return words[count - 1] if 1 <= count <= 10 else str(count)


def trend(change: Any, rise: str, fall: str) -> str:
    """Return the word for the direction of a change."""
    return fall if number(change) < 0 else rise


def plural(count: Any, one: str, several: str) -> str:
    """Return the form of a noun that goes with a count."""
    return one if number(count) == 1 else several


def listed(items: list[str], separator: str, last: str) -> str:
    """Join items as in "a, b and c"."""
    return last.join([separator.join(items[:-1]), items[-1]]) if len(items) > 1 else items[0]


def month_in_digits(value: Any) -> str:
    """Return "March 2026" or "2026年3月" as 2026-03, "March" as 3, and anything else as it is."""
    text = str(value).strip()
    chinese = re.fullmatch(r"(?:(\d{4})年)?(\d\d?)月", text)
    if chinese:
        return f"{chinese[1]}-{int(chinese[2]):02}" if chinese[1] else str(chinese[2])
    name, _, year = text.title().partition(" ")
    for index, month in enumerate(MONTHS, 1):
        if name in (month, month[:3]) and re.fullmatch(r"(\d{4})?", year):
            return f"{year}-{index:02}" if year else str(index)
    return text


def date_text(value: Any, form: str, months_later: int = 0) -> str:
    """Write a date, a month (2026-03) or a month's number in a form such as "{Month} {d}, {yyyy}".

    `{last}` is the last day of the month.
    """
    value = month_in_digits(value)
    found = re.fullmatch(r"(?:(\d{4})[-/])?(\d\d?)(?:[-/](\d\d?)(?:[T ].*)?)?", str(value))
    if not found or not 1 <= int(found[2]) <= 12:
        return str(stop(f"{value!r} is not a date such as 2026-03-31, 2026-03 or 3."))
    months = int(found[1] or 2001) * 12 + int(found[2]) - 1 + months_later
    year, month, day = months // 12, months % 12 + 1, int(found[3] or 1)
    length = date((months + 1) // 12, month % 12 + 1, 1) - date(year, month, 1)
    parts = {"yyyy": year, "mm": f"{month:02}", "m": month, "dd": f"{day:02}", "d": day}
    parts.update({"Month": MONTHS[month - 1], "Mon": MONTHS[month - 1][:3], "last": length.days})
    for name, part in parts.items():
        form = form.replace("{" + name + "}", str(part))
    return form


def today() -> str:
    """Return the date on which the replay began."""
    return date.today().isoformat()


def escaped(value: Any) -> str:
    """Return a value as it is written between the quotes of a JSON or Python string."""
    return json.dumps(str(value), ensure_ascii=False)[1:-1].replace("'", "\\u0027")


# Checks


def agreed(recorded: str, *readings: Any) -> Any:
    """Return a value that the recording could explain in several ways, if they still agree."""
    if any(each != readings[0] for each in readings):
        stop(f"it cannot renew {recorded!r}, which could now be any of {list(readings)}.")
    return readings[0]


def fingerprint(value: Any) -> str:
    """Return a short digest of a value, whatever the order of a query's rows."""
    if isinstance(value, str) and "[ref=" in value:
        value = page_text(value)
    elif isinstance(value, dict) and isinstance(value.get("rows"), list):
        value = [value.get("columns"), sorted([json.dumps(row) for row in value["rows"]])]
    digest = 0
    for character in json.dumps(value, sort_keys=True):
        digest = (digest * 131 + ord(character)) % 36028797018963913
    return f"{digest:x}"


def unchanged(behind: list[Any], recorded: str, *values: str) -> None:
    """Stop if what lies behind values that the macro cannot work out is not as it was recorded."""
    if "-".join([fingerprint(each) for each in behind]) != recorded:
        stop(
            f"the data or parameters differ from the recording, and it cannot renew "
            f"{'; '.join(values)}. Save the macro again with --model-step ARGUMENT to have the "
            "model write that, with --keep TEXT if it is always right, or with --write."
        )


# Text and web pages


def find(text: Any, pattern: str) -> str:
    """Return the one value that a pattern's group finds in a text or on a page."""
    found = set(re.findall(pattern, page_text(str(text))))
    if len(found) != 1:
        stop(f"the result now has {len(found)} values at {pattern!r}, and the macro needs 1.")
    return str(next(iter(found)))


def lines_with_figures(text: str) -> list[str]:
    """Return the lines of a text or a page that have a digit."""
    return [line for line in page_text(text).split("\n") if re.search(r"\d", line)]


def page_nodes(snapshot: str) -> list[dict[str, Any]]:
    """Parse a Playwright snapshot into each node's depth, role, name, reference and text."""
    nodes = []
    for line in snapshot.split("```yaml")[-1].split("```")[0].split("\n"):
        found = re.match(
            r"( *)- '?(\w+)(?: (\"(?:[^\"\\]|\\.)*\"))?((?: \[[^\]]*\])*)'?:? ?(.*)", line
        )
        if found:
            name = json.loads(found[3] or '""')
            ref = re.search(r"\[ref=(\w+)\]", found[4])
            nodes.append(
                {
                    "depth": len(found[1]),
                    "role": found[2],
                    "name": name.replace("''", "'") if line.strip()[2] == "'" else name,
                    "ref": ref[1] if ref else "",
                    "text": found[5].strip('"'),
                }
            )
    return nodes


def page_text(snapshot: str) -> str:
    """Return what a snapshot's page says, a node on each line. Other text is returned as it is."""
    nodes = page_nodes(snapshot) if "[ref=" in snapshot else []
    parts = [part for node in nodes for part in (node["name"], node["text"]) if part]
    return "\n".join(parts) if nodes else snapshot


def _cells_of_page(snapshot: str) -> list[list[str]]:
    grid: list[list[str]] = []
    for node in page_nodes(snapshot):
        if node["role"] == "row":
            grid.append([])
        elif grid and node["role"] in ("cell", "gridcell", "columnheader", "rowheader"):
            grid[-1].append(node["name"] or node["text"])
    return grid if "- columnheader" in snapshot else []


def surroundings(nodes: list[dict[str, Any]], index: int) -> list[str]:
    """Return the texts in the nearest part of a page that holds a node and says something else."""
    start, own = index, nodes[index]["name"]
    while start > 0:
        outer = [n for n in range(start) if nodes[n]["depth"] < nodes[start]["depth"]]
        start = outer[-1] if outer else 0
        later = range(index + 1, len(nodes))
        after = [n for n in later if nodes[n]["depth"] <= nodes[start]["depth"]]
        part = nodes[start : after[0] if after else len(nodes)]
        texts = [t for node in part for t in (node["name"], node["text"]) if t and t != own]
        if texts:
            return texts
    return []


def element(snapshot: str, role: str, name: str, beside: str = "") -> str:
    """Return the reference of the one element with this role and name, and this text beside it."""
    nodes = page_nodes(snapshot)
    found = [
        node["ref"]
        for index, node in enumerate(nodes)
        if node["ref"] and node["role"] == role and node["name"] == name
        if not beside or beside in surroundings(nodes, index)
    ]
    if len(found) != 1:
        where = f" beside {beside!r}" if beside else ""
        stop(f"the page now has {len(found)} of {role} {name!r}{where}, and the macro needs 1.")
    return str(found[0])
