"""A PDF's tables, found by their rules: a whole grid, or only lines between the rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, pairwise
from operator import methodcaller
from pathlib import Path
from typing import Any

Word = dict[str, Any]

# In points.
_SHORTEST_RULE = 100
_NARROWEST_GUTTER = 7

_LONGEST_MEAN_CELL = 30  # in bytes. Longer ones are lines of prose, set in columns.


class Ruled:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._document: Any = None

    def with_tables(self, number: int) -> str | None:
        """The page with its tables as Markdown, if it has any."""
        import pdfplumber

        self._document = self._document or pdfplumber.open(self._path)
        with closing(self._document.pages[number - 1]) as page:
            return _with_tables(page)

    def close(self) -> None:
        if self._document:
            self._document.close()


def _with_tables(page: Any) -> str | None:
    tables: dict[tuple[float, ...], str] = {}
    for find in (methodcaller("find_tables"), _open_tables):
        for table in find(page):
            rows = table.extract(x_tolerance=2)
            if len(rows) > 1 and len(rows[0]) > 1 and any(map(any, rows)):
                tables[table.bbox] = f"\n{_markdown(rows)}\n"
                page = page.outside_bbox(table.bbox, strict=False)
    if not tables:
        return None
    parts = []
    for line in page.extract_text_lines(x_tolerance=2, use_text_flow=True):
        parts += [tables.pop(box) for box in list(tables) if _is_below(line, box)]
        parts.append(line["text"])
    return "\n".join([*parts, *tables.values()])


def _is_below(line: Word, box: tuple[float, ...]) -> bool:
    left, top, right, _ = box
    return bool(line["top"] > top and line["x0"] < right and line["x1"] > left)


def _open_tables(page: Any) -> Iterator[Any]:
    """Those with no upright rules. The gutters between their words mark the columns."""
    rules = _rules(page)
    all_words = page.extract_words() if rules else []
    for left, right, heights in rules:
        words = [word for word in all_words if left - 3 < word["x0"] < right]
        bands = [
            [word for word in words if top < (word["top"] + word["bottom"]) / 2 < bottom]
            for top, bottom in pairwise(heights)
        ]
        for is_tabular, found in groupby(filter(None, bands), _is_tabular):
            if is_tabular and len(run := list(found)) > 1:
                cells = [word for band in run for word in band]
                yield from page.find_tables(
                    {
                        "vertical_strategy": "explicit",
                        "horizontal_strategy": "explicit",
                        "explicit_vertical_lines": _borders(_columns(cells)),
                        "explicit_horizontal_lines": _borders(_lines(cells)),
                    }
                )


def _rules(page: Any) -> list[tuple[int, int, list[float]]]:
    """The ends and heights of each set of three or more level rules that are equally wide."""
    from pdfplumber.table import merge_edges

    heights = defaultdict(list)
    for edge in merge_edges(page.horizontal_edges, 3, 3, 3, 3):
        if edge["x1"] - edge["x0"] > _SHORTEST_RULE:
            heights[round(edge["x0"] / 4) * 4, round(edge["x1"] / 4) * 4].append(edge["top"])
    return [(*ends, sorted(tops)) for ends, tops in heights.items() if len(tops) > 2]


def _is_tabular(words: list[Word]) -> bool:
    columns, size = len(_columns(words)), sum(len(word["text"].encode()) for word in words)
    return columns > 1 and size < _LONGEST_MEAN_CELL * columns * len(_lines(words))


def _columns(words: list[Word]) -> list[list[float]]:
    return _joined(((word["x0"], word["x1"]) for word in words), _NARROWEST_GUTTER)


def _lines(words: list[Word]) -> list[list[float]]:
    return _joined(((word["top"] + 2, word["bottom"] - 2) for word in words), 0)


def _joined(spans: Iterable[tuple[float, float]], least_gap: float) -> list[list[float]]:
    joined: list[list[float]] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] < least_gap:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return joined


def _borders(spans: list[list[float]]) -> list[float]:
    between = [(before[1] + after[0]) / 2 for before, after in pairwise(spans)]
    return [spans[0][0] - 2, *between, spans[-1][1] + 2]


def _markdown(rows: list[list[str | None]]) -> str:
    cells = [[" ".join((cell or "").split()).replace("|", "\\|") for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
