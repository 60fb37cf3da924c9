"""Tells what a sheet shows outside its cells: text boxes, comments and embedded objects."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from vagus.toolbox.workbooks.package import Package

_QUOTED_CHARACTERS = 300


def beside_cells(package: Package, sheet: str) -> Iterator[str]:
    """Yield a sentence for each kind of content that the part `sheet` has, and its cells lack."""
    for kind, part in package.relationships(sheet).values():
        if kind == "drawing":
            shapes = package.elements(part, "txBody")
            yield from quoting("text boxes", (_text(shape) for _, shape in shapes))
        elif kind == "comments" and part.endswith(".xml"):
            comments = package.elements(part, "comment")
            yield from quoting("comments", (f"{c.get('ref')}: {_text(c)}" for _, c in comments))
        elif kind in ("comments", "oleObject", "package"):
            what = "comments" if kind == "comments" else "an embedded object"
            yield f"The sheet has {what}, which only a spreadsheet program shows."


def quoting(kind: str, texts: Iterable[str]) -> Iterator[str]:
    """Yield a sentence with the first of these texts, if there are any."""
    found = [" ".join(text.split()) for text in texts if text.strip()]
    if text := " / ".join(found):
        more = f"… ({len(found)} in all)" if len(text) > _QUOTED_CHARACTERS else ""
        yield f"The sheet's {kind} say: {text[:_QUOTED_CHARACTERS]}{more}"


def _text(element: Element) -> str:
    parts = element.findall(".//{*}p") or [element]
    return " ".join("".join(t.text or "" for t in part.iterfind(".//{*}t")) for part in parts)
