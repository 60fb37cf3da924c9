"""Draws a `chart` code block with Vega-Lite.

The block's text is passed as data, never as a specification. For example:

```chart bar Sales by city
City,2025,2026
Beijing,120,135
```
"""

import csv
import re
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox import fonts
from vagus.toolbox.reports.document import ACCENT_COLOR, Image, Picture

MAX_VALUES = 20_000
MAX_SERIES = 10

_KINDS = ("bar", "line", "pie")
_USAGE = (
    "Write a chart as ```chart bar TITLE (or line, or pie), then a header and rows, like:\n"
    "Month,Sales,Costs\nMay,120,80"
)
_NUMBER = re.compile(
    r"([-+]?)[$¥￥€£]?((?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d+)?(?:e[-+]?\d\d?)?)%?"
)
_COLORS = [
    ACCENT_COLOR,
    "#e8973a",
    "#5fa8a0",
    "#c4564f",
    "#8e7cc3",
    "#7fa650",
    "#9aa5b1",
    "#d9b84a",
]
_THEME = {
    "view": {"stroke": None},
    "range": {"category": [*_COLORS, "#6bb5e0", "#8c6248"]},
    "title": {"anchor": "start", "fontSize": 14, "offset": 10, "limit": 560},
    "axis": {
        "labelFontSize": 11,
        "titleFontWeight": "normal",
        "gridColor": "#e6e9ed",
        "ticks": False,
        "labelPadding": 6,
    },
    "axisY": {"domain": False, "tickCount": 5},
    "legend": {"title": None, "labelFontSize": 11},
}


def is_chart(info: str) -> bool:
    """Return whether a code fence's info string marks it as a chart."""
    return info.lower().split()[:1] == ["chart"]


def draw(info: str, body: str) -> Picture:
    """Draw a chart as a PNG, from its code fence's info string and body."""
    import vl_convert

    words = info.split()[1:]
    kind = words.pop(0).lower() if words and words[0].lower() in _KINDS else "bar"
    title = " ".join(words)
    header, *rows = _parse_rows(body)
    values = [
        {"label": row[0], "series": series, "value": _parse_value(text), "row": index}
        for index, row in enumerate(rows)
        for series, text in zip(header[1:], row[1:], strict=True)
    ]
    if len(header) > MAX_SERIES + 1 or len(values) > MAX_VALUES:
        raise ToolError(f"A chart has at most {MAX_SERIES} series and {MAX_VALUES:,} values.")
    shape = _pie_spec(header, values) if kind == "pie" else _bar_or_line_spec(kind, header, rows)
    config = {"font": fonts.css_font_family(fonts.for_text(info + body)), **_THEME}
    spec = {"title": title, "data": {"values": values}, "config": config, **shape}
    image = vl_convert.vegalite_to_png(spec, scale=3, allowed_base_urls=[])
    labels = [title, *header, *(row[0] for row in rows)]
    return Picture(Image(image, "png"), ", ".join(filter(None, labels)))


def _parse_rows(body: str) -> list[list[str]]:
    """Parse the rows of a Markdown table, or of CSV with any usual separator."""
    lines = [line.strip(" ") for line in body.splitlines() if line.strip(" \t|:-,;")]
    lines = [line.removeprefix("|").removesuffix("|") for line in lines]
    separator = next((mark for mark in "|\t;,，" if lines and mark in lines[0]), None)
    if separator is None or len(lines) < 2 or max(map(len, lines)) > 1000:
        raise ToolError(
            f"A chart needs two or more columns, in lines under 1,000 characters. {_USAGE}"
        )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader]
    for row in rows:
        if len(row) != len(rows[0]):
            raise ToolError(
                f"The chart's row {separator.join(row)!r} has {len(row)} cells, and its header has "
                f"{len(rows[0])}. Write numbers without thousands separators."
            )
    if len({row[0] for row in rows[1:]}) < len(rows) - 1 or len(set(rows[0])) < len(rows[0]):
        raise ToolError(f"Each row and column of a chart needs a name of its own. {_USAGE}")
    return rows


def _parse_value(text: str) -> float | None:
    value = _parse_number(text)
    if value is None and text:
        raise ToolError(f"{text!r} in a chart is not a number. {_USAGE}")
    return value


def _parse_number(text: str) -> float | None:
    found = _NUMBER.fullmatch(text.strip().replace("−", "-"))
    return float(found[1] + found[2].replace(",", "")) if found else None


def _bar_or_line_spec(kind: str, header: list[str], rows: list[list[str]]) -> dict[str, Any]:
    series = len(header) - 1
    crowded = sum(len(row[0].encode()) + 2 for row in rows) > 95
    axis = {"labelAngle": -40 if crowded else 0, "labelOverlap": True}
    # The label of a negative value goes below its bar, and needs padding there.
    has_negatives = any((_parse_number(text) or 0) < 0 for row in rows for text in row[1:])
    legend = {"orient": "top"} if series > 1 else None
    encoding: dict[str, Any] = {
        "x": {"field": "label", "sort": None, "title": None, "axis": axis},
        "y": {
            "field": "value",
            "type": "quantitative",
            "title": header[1] if series == 1 else None,
            "scale": {
                "zero": kind == "bar",
                "padding": 14 if has_negatives or kind == "line" else 0,
            },
        },
        "color": {"field": "series", "sort": None, "legend": legend},
    }
    marks: list[dict[str, Any]] = [
        {"mark": {"type": kind, "point": kind == "line" and len(rows) <= 40}}
    ]
    if kind == "bar":
        encoding["xOffset"] = {"field": "series", "sort": None}
        if len(rows) * series <= 14:
            text = {"field": "value", "type": "quantitative", "format": ",.8~r"}
            mark = {"type": "text", "fontSize": 10, "dy": {"expr": "datum.value < 0 ? 8 : -6"}}
            marks.append({"mark": mark, "encoding": {"text": text, "color": {"value": "#333"}}})
    return {"width": 520, "height": 220, "encoding": encoding, "layer": marks}


def _pie_spec(header: list[str], values: list[dict[str, Any]]) -> dict[str, Any]:
    amounts = [each["value"] or 0 for each in values]
    if len(header) > 2 or len(amounts) > MAX_SERIES or min(amounts) < 0 or not any(amounts):
        raise ToolError(f"A pie has one column of up to {MAX_SERIES} positive numbers. Use bar.")
    for each, amount in zip(values, amounts, strict=True):
        each["label"] += f"  {amount / sum(amounts):.1%}"
    encoding = {
        "theta": {"field": "value", "type": "quantitative"},
        "color": {"field": "label", "sort": None},
        "order": {"field": "row"},
    }
    mark = {"type": "arc", "innerRadius": 55, "stroke": "white"}
    return {"width": 420, "height": 220, "mark": mark, "encoding": encoding}
