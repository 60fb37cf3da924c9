"""Finds a PDF's tables by their ruled lines: a whole grid, or only lines between the rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, pairwise
from operator import methodcaller
from pathlib import Path
from typing import Any

Word = dict[str, Any]

# In points.
_MIN_RULE_LENGTH = 100
_MIN_GUTTER_WIDTH = 7

_MAX_MEAN_CELL_BYTES = 30  # longer cells are lines of prose, set in columns.


class TableExtractor:
    """Extracts tables with pdfplumber, which opens the file only when first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._document: Any = None

    def page_with_tables(self, number: int) -> str | None:
        """Return a page's text with its tables as Markdown, or None if it has no table."""
        import pdfplumber

        self._document = self._document or pdfplumber.open(self._path)
        with closing(self._document.pages[number - 1]) as page:
            return _with_tables(page)

    def close(self) -> None:
        if self._document:
            self._document.close()


def _with_tables(page: Any) -> str | None:
    tables: dict[tuple[float, ...], str] = {}
    for find in (methodcaller("find_tables"), _tables_without_grid):
        for table in find(page):
            rows = table.extract(x_tolerance=2)
            if len(rows) > 1 and len(rows[0]) > 1 and any(map(any, rows)):
                tables[table.bbox] = f"\n{_format_table(rows)}\n"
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


def _tables_without_grid(page: Any) -> Iterator[Any]:
    """Yield the tables with no vertical rules, taking the gutters between words as columns."""
    rules = _horizontal_rules(page)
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


def _horizontal_rules(page: Any) -> list[tuple[int, int, list[float]]]:
    """Return the left end, right end and heights of each set of three or more equal rules."""
    from pdfplumber.table import merge_edges

    heights = defaultdict(list)
    for edge in merge_edges(page.horizontal_edges, 3, 3, 3, 3):
        if edge["x1"] - edge["x0"] > _MIN_RULE_LENGTH:
            heights[round(edge["x0"] / 4) * 4, round(edge["x1"] / 4) * 4].append(edge["top"])
    return [(*ends, sorted(tops)) for ends, tops in heights.items() if len(tops) > 2]


def _is_tabular(words: list[Word]) -> bool:
    columns, size = len(_columns(words)), sum(len(word["text"].encode()) for word in words)
    return columns > 1 and size < _MAX_MEAN_CELL_BYTES * columns * len(_lines(words))


def _columns(words: list[Word]) -> list[list[float]]:
    return _merge_spans(((word["x0"], word["x1"]) for word in words), _MIN_GUTTER_WIDTH)


def _lines(words: list[Word]) -> list[list[float]]:
    return _merge_spans(((word["top"] + 2, word["bottom"] - 2) for word in words), 0)


def _merge_spans(spans: Iterable[tuple[float, float]], min_gap: float) -> list[list[float]]:
    joined: list[list[float]] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] < min_gap:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return joined


def _borders(spans: list[list[float]]) -> list[float]:
    between = [(before[1] + after[0]) / 2 for before, after in pairwise(spans)]
    return [spans[0][0] - 2, *between, spans[-1][1] + 2]


def _format_table(rows: list[list[str | None]]) -> str:
    cells = [[" ".join((cell or "").split()).replace("|", "\\|") for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
