"""Edits the XML of an .xlsx workbook in place. A part that is not edited keeps its bytes."""

import copy
import io
import posixpath
import re
import shutil
from bisect import bisect
from collections.abc import Iterator
from itertools import count
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree

from vagus.toolbox.workbooks.grid import Area, cell_name, position
from vagus.toolbox.workbooks.package import Package, local_name, relationships_part

Element = Any

_CONTENT_TYPES = "[Content_Types].xml"
_WORKSHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
_PLAIN_START = re.compile(rb"""(?i)(\xef\xbb\xbf)?(<\?xml[^>]*["']utf-8["']|<\w)""")
_SHEET_DATA = re.compile(rb"<([\w.-]+:)?sheetData\b[^>]*>")
_ROW = re.compile(
    rb"(?s)\s*<(?P<tag>(?:[\w.-]+:)?row)\b(?P<attributes>[^>]*?)(?:/>|>.*?</(?P=tag)\s*>)"
)
_ROW_NUMBER = re.compile(rb"""\sr\s*=\s*["'](\d+)""")
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")


class WorkbookXml:
    """The parts of a workbook. Those asked for with `edit` are written anew by `save`."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._package = Package(archive)
        self._edited: dict[str, Element] = {}
        self._removed: set[str] = set()
        self._sheets: dict[str, SheetXml] = {}
        self._quoted_styles: dict[str, str] = {}

    def edit(self, part: str) -> Element:
        part = self._package.name(part)
        if part not in self._edited:
            self._edited[part] = _parse(self._archive.read(part))
        return self._edited[part]

    def sheet(self, part: str) -> "SheetXml":
        part = self._package.name(part)
        if part not in self._sheets:
            self._sheets[part] = SheetXml(self._archive.read(part))
        return self._sheets[part]

    def add_sheet(self, name: str) -> None:
        folder = posixpath.dirname(self._package.workbook)
        taken = {each.lower() for each in self._archive.namelist()}
        files = (f"worksheets/sheet{number}.xml" for number in count(1))
        file = next(each for each in files if posixpath.join(folder, each).lower() not in taken)
        part = posixpath.join(folder, file)
        sheets = self.edit(self._package.workbook).find("{*}sheets")
        key = next(each for each in sheets[0].attrib if local_name(each) == "id")
        links = self.edit(relationships_part(self._package.workbook))
        used = {link.get("Id") for link in links}
        link_id = next(each for number in count(1) if (each := f"rId{number}") not in used)
        kind = f"{etree.QName(key).namespace}/worksheet"
        _append(links, "Relationship", Id=link_id, Type=kind, Target=file)
        _append(
            self.edit(_CONTENT_TYPES), "Override", PartName=f"/{part}", ContentType=_WORKSHEET_TYPE
        )
        number = max(int(sheet.get("sheetId", 0)) for sheet in sheets) + 1
        _append(sheets, "sheet", name=name, sheetId=str(number)).set(key, link_id)
        namespace = etree.QName(sheets).namespace
        self._edited[part] = etree.Element(f"{{{namespace}}}worksheet", nsmap={None: namespace})
        _append(self._edited[part], "sheetData")

    def quoted_style(self, style: str) -> str:
        """Return a style like `style`, whose text stays text when someone edits the cell."""
        part = self._package.related(self._package.workbook, "styles")
        if part and style not in self._quoted_styles:
            for styles in self.edit(part).iterfind("{*}cellXfs"):
                if int(style) < len(styles) and styles[int(style)].get("quotePrefix") != "1":
                    styles.append(copy.deepcopy(styles[int(style)]))
                    styles[-1].set("quotePrefix", "1")
                    styles.set("count", str(len(styles)))
                    self._quoted_styles[style] = str(len(styles) - 1)
        return self._quoted_styles.get(style, style)

    def calculate_on_load(self) -> None:
        root = self.edit(self._package.workbook)
        if (settings := root.find("{*}calcPr")) is None:
            before = list(root.iterchildren(*(f"{{*}}{name}" for name in _BEFORE_CALCULATION)))
            before[-1].addnext(settings := _append(root, "calcPr"))
        settings.set("fullCalcOnLoad", "1")

    def remove_calculation_chain(self) -> None:
        """Remove the list of formula cells. Excel rebuilds it, but calls a wrong one damage."""
        if not (part := self._package.related(self._package.workbook, "calcChain")):
            return
        self._removed.add(part)
        for listing in map(self.edit, (_CONTENT_TYPES, relationships_part(self._package.workbook))):
            for entry in list(listing):
                if (
                    entry.get("Type", "").endswith("/calcChain")
                    or entry.get("PartName") == f"/{part}"
                ):
                    listing.remove(entry)

    def save(self) -> bytes:
        content = io.BytesIO()
        with ZipFile(content, "w", ZIP_DEFLATED) as archive:
            for part in dict.fromkeys([*self._archive.namelist(), *self._edited]):
                if part in self._sheets:
                    with archive.open(part, "w") as file:
                        file.writelines(self._sheets[part].pieces())
                elif part in self._edited:
                    archive.writestr(part, _serialize(self._edited[part]))
                elif part not in self._removed:
                    with self._archive.open(part) as source, archive.open(part, "w") as file:
                        shutil.copyfileobj(source, file)
        return content.getvalue()


class SheetXml:
    """The cells of a worksheet's XML. Rows and cells must stay in order.

    A tree takes many times the memory of its text, so a row stays text until it is asked for.
    """

    def __init__(self, content: bytes) -> None:
        if not _PLAIN_START.match(content) or b"<!" in content:
            # Then the text is UTF-8, and every "<" in it begins a tag.
            content = _serialize(_parse(content, remove_comments=True))
        head, self._unparsed, tail = _split_rows(content)
        self._root = root = _parse(head + tail)
        self._data = root.find("{*}sheetData")
        holder = etree.tostring(etree.Element("holder", nsmap=self._data.nsmap))
        self._namespaces = holder.removeprefix(b"<holder").removesuffix(b"/>")
        self._rows: dict[int, Element] = {}
        self._row_order: list[int] = []
        self._cells: dict[int, tuple[dict[int, Element], list[int]]] = {}
        self._column_styles = [
            (range(int(each.get("min")) - 1, int(each.get("max"))), each.get("style"))
            for each in root.iterfind("{*}cols/{*}col[@style]")
        ]

    def pieces(self) -> Iterator[bytes]:
        """Yield the worksheet's XML. A row that was never asked for keeps its bytes."""
        self._data.text = ""  # so that it has an end tag, before which the rows go
        head, edited, tail = _split_rows(_serialize(self._root))
        rows = self._unparsed | edited
        yield from (head, *(rows[number] for number in sorted(rows)), tail)

    def merged(self) -> list[Area]:
        return [Area.parse(each.get("ref")) for each in self._root.iterfind("{*}mergeCells/*")]

    def cell(self, row: int, column: int) -> Element:
        """Return a cell. A new one has the style that its row or column showed there."""
        if row not in self._rows:
            new = _insert(self._data, self._rows, self._row_order, row, "row")
            if text := self._unparsed.pop(row, None):
                [stored] = _parse(b"<holder%s>%s</holder>" % (self._namespaces, text))
                new.attrib.update(stored.attrib)
                new.extend(stored)
            new.set("r", str(row + 1))
        line = self._rows[row]
        cells, order = self._cells_of(row)
        if column not in cells:
            cell = _insert(line, cells, order, column, "c")
            cell.set("r", cell_name(row, column))
            line.attrib.pop("spans", None)
            styles = [line.get("s")] if line.get("customFormat") in ("1", "true") else []
            styles += [style for columns, style in self._column_styles if column in columns]
            if styles and styles[0]:
                cell.set("s", styles[0])
        return cells[column]

    def _cells_of(self, row: int) -> tuple[dict[int, Element], list[int]]:
        if row not in self._cells:
            cells, column = {}, -1
            for cell in self._rows[row].iterfind("{*}c"):
                column = position(cell.get("r"))[1] if cell.get("r") else column + 1
                cell.set("r", cell_name(row, column))
                cells[column] = cell
            self._cells[row] = cells, sorted(cells)
        return self._cells[row]

    def extend_dimension(self, area: Area) -> None:
        """Widen the sheet's stated size, beyond which some programs do not read."""
        for dimension in self._root.iterfind("{*}dimension"):
            if re.fullmatch(r"[A-Z]+\d+(:[A-Z]+\d+)?", dimension.get("ref", "")):
                old = Area.parse(dimension.get("ref"))
                both = Area(*map(min, old[:2], area[:2]), *map(max, old[2:], area[2:]))
                dimension.set("ref", str(both))


def set_value(cell: Element, kind: str, text: str | None) -> None:
    """Replace what a cell stores, but not its formula. `kind` is its `t` attribute."""
    for child in list(cell.iterchildren("{*}v", "{*}is")):
        cell.remove(child)
    for name in ("t", "vm"):
        cell.attrib.pop(name, None)
    if text is None:
        return
    if kind != "n":
        cell.set("t", kind)
    holder = inner = _append(cell, "is" if kind == "inlineStr" else "v")
    cell.insert(len(cell.findall("{*}f")), holder)
    if kind == "inlineStr":
        inner = _append(holder, "t")
        inner.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text = re.sub("_(?=x[0-9a-fA-F]{4}_)", "_x005F_", text)  # or it would read as an escape
    inner.text = text


def _parse(content: bytes, remove_comments: bool = False) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=remove_comments)
    return etree.fromstring(content, parser)


def _serialize(root: Element) -> bytes:
    return bytes(etree.tostring(root.getroottree(), encoding="UTF-8", standalone=True))


def _split_rows(content: bytes) -> tuple[bytes, dict[int, bytes], bytes]:
    """Return a worksheet's text before its rows, each row by its number, and the text after."""
    if not (data := _SHEET_DATA.search(content)):
        raise ValueError("a sheet has no rows")
    rows: dict[int, bytes] = {}
    number, end = -1, data.end()
    while row := _ROW.match(content, end):
        stated = _ROW_NUMBER.search(row["attributes"])
        number, end = int(stated[1]) - 1 if stated else number + 1, row.end()
        rows[number] = rows.get(number, b"") + row[0]
    return content[: data.end()], rows, content[end:]


def _append(parent: Element, tag: str, /, **attributes: str) -> Element:
    return etree.SubElement(parent, parent.tag[: parent.tag.find("}") + 1] + tag, attributes)


def _insert(
    parent: Element, children: dict[int, Element], order: list[int], number: int, tag: str
) -> Element:
    child = children[number] = _append(parent, tag)
    index = bisect(order, number)
    if index:
        children[order[index - 1]].addnext(child)
    else:
        parent.insert(0, child)
    order.insert(index, number)
    return child
