"""A report as a tree of blocks. Every format is rendered from it, so text is never parsed twice."""

from typing import Literal

from msgspec import Struct

Align = Literal["left", "center", "right"]

ACCENT_COLOR = "#1f4e79"
RULE_COLOR = "#d5dbe2"
SHADE_COLOR = "#f3f6f9"  # behind code and every other row


class Span(Struct, frozen=True):
    """A run of text in one style."""

    text: str  # "\n" is a line break
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False
    link: str | None = None


class Image:
    """The bytes of a picture.

    This is not a struct, so that the JSON encoder passes it to its `enc_hook`.
    """

    def __init__(self, content: bytes, kind: Literal["png", "jpeg"]) -> None:
        self.content = content
        self.kind = kind


class _Block(Struct, frozen=True, tag=str.lower):
    """The base of all blocks. `report.typ` reads their tags and fields from JSON."""


class Heading(_Block, frozen=True):
    """A heading of level 1 to 6."""

    level: int
    spans: list[Span]


class Paragraph(_Block, frozen=True):
    spans: list[Span]


class Code(_Block, frozen=True):
    """A block of preformatted text."""

    text: str


class Quote(_Block, frozen=True):
    """A block quotation."""

    blocks: list["Block"]


class ListBlock(_Block, frozen=True, tag="items"):
    """A numbered or bulleted list."""

    start: int | None  # None for bullets
    items: list[list["Block"]]


class TableBlock(_Block, frozen=True, tag="table"):
    """A table, with one alignment for each column."""

    aligns: list[Align]
    rows: list[list[list[Span]]]  # the first is the header


class Picture(_Block, frozen=True):
    """An image or a chart, with its alternative text."""

    image: Image
    description: str


class Rule(_Block, frozen=True):
    """A horizontal rule."""


Block = Heading | Paragraph | Code | Quote | ListBlock | TableBlock | Picture | Rule


class Document(Struct, frozen=True):
    """A whole report, ready to render."""

    title: str
    language: Literal["en", "zh"]
    blocks: list[Block]
