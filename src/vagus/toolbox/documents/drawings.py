"""Reads the charts and SmartArt diagrams that Word and PowerPoint keep as XML parts."""

from collections.abc import Iterator
from typing import Any

from vagus.toolbox.documents.blocks import Block, Doubt, Paragraph, Table

LINKED_PICTURE = "A picture is left out, as the file has only a link to it."
_MAX_KINDS_CHARACTERS = 200


def parse_part(content: bytes) -> Any:
    """Parse an XML part of an Office file, without expanding its entities."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(content, parser)


def read_drawing(content: bytes, page: int | None = None) -> Iterator[Block]:
    """Yield a drawing's labels, and a chart's values as a table with a column for each series."""
    root = parse_part(content)
    labels = ("".join(t.text or "" for t in line.iter("{*}t")) for line in root.iter("{*}p"))
    if text := "\n".join(filter(None, labels)):
        yield Paragraph(text, page)
    names: list[str] = []
    rows: dict[tuple[str, str], dict[int, str]] = {}
    for column, series in enumerate(root.iter("{*}ser")):
        names.append(series.findtext("{*}tx//{*}v") or f"Series {column + 1}")
        categories = _points(series, "cat") or _points(series, "xVal")
        for index, value in (_points(series, "val") or _points(series, "yVal")).items():
            rows.setdefault((index, categories.get(index, "")), {})[column] = value
    if rows:
        body = (
            [category, *(values.get(column, "") for column in range(len(names)))]
            for (_, category), values in rows.items()
        )
        yield Table.of([["Category", *names], *body], page)


def embedded_objects(root: Any, page: int | None = None) -> Iterator[Doubt]:
    """Yield a doubt if a part has other programs' files in it, such as a sheet or an equation."""
    objects = root.iter("{*}OLEObject", "{*}oleObj", "{*}objectEmbed")
    if kinds := {each.get("ProgID") or each.get("progId") or "unknown" for each in objects}:
        listed = ", ".join(sorted(kinds))[:_MAX_KINDS_CHARACTERS]
        yield Doubt(f"Embedded objects ({listed}) were not read. Open the file to see them.", page)


def _points(series: Any, axis: str) -> dict[str, str]:
    points: dict[str, str] = {}
    for point in series.iterfind(f"{{*}}{axis}//{{*}}pt"):  # categories may have several levels
        index = point.get("idx")
        points[index] = f"{point.findtext('{*}v') or ''} {points.get(index, '')}".strip()
    return points
