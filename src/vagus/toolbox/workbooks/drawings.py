"""Tells what a sheet shows outside its cells: text boxes, comments and embedded objects."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from vagus.toolbox.workbooks.package import Package

_QUOTED_CHARACTERS = 300
# What Excel puts before a threaded comment, in its user's language.
_THREAD_NOTICE = re.compile(r"\[[^][]{1,40}][^][]{1,400}\?linkid=870924")


def beside_cells(package: Package, sheet: str) -> Iterator[str]:
    """Yield a sentence for each kind of content that the part `sheet` has, and its cells lack."""
    for kind, part in package.relationships(sheet).values():
        if kind == "drawing":
            shapes = package.elements(part, "txBody")
            yield from quoting("text boxes", (_text(shape) for _, shape in shapes))
            if any(each.kind == "image" for each in package.relationships(part).values()):
                yield "The sheet has pictures, which were not read."
        elif kind == "comments" and part.endswith(".xml"):
            comments = package.elements(part, "comment")
            yield from quoting("comments", (f"{c.get('ref')}: {_text(c)}" for _, c in comments))
        elif kind in ("comments", "oleObject", "package"):
            what = "comments" if kind == "comments" else "an embedded object"
            yield f"The sheet has {what}, which only a spreadsheet program shows."


def quoting(kind: str, texts: Iterable[str]) -> Iterator[str]:
    """Yield a sentence with the first of these texts, if there are any."""
    found = [" ".join(_THREAD_NOTICE.sub("", text).split()) for text in texts if text.strip()]
    if text := " / ".join(found):
        more = f"… ({len(found)} in all)" if len(text) > _QUOTED_CHARACTERS else ""
        yield f"The sheet's {kind} say: {text[:_QUOTED_CHARACTERS]}{more}"


def _text(element: Element) -> str:
    parts = element.findall(".//{*}p") or [element]
    return " ".join("".join(t.text or "" for t in part.iterfind(".//{*}t")) for part in parts)
