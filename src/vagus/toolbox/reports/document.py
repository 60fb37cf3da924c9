"""A report as data. Each format is drawn from this, so its text is never read as markup again."""

from typing import Literal

from msgspec import Struct

Align = Literal["left", "center", "right"]

ACCENT = "#1f4e79"
FAINT = "#d5dbe2"  # rules
SHADE = "#f3f6f9"  # behind code and every other row


class Span(Struct, frozen=True):
    text: str  # "\n" is a line break
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False
    link: str | None = None


class Image:
    """Not a struct, so that an encoder is asked what to make of it."""

    def __init__(self, content: bytes, kind: Literal["png", "jpeg"]) -> None:
        self.content = content
        self.kind = kind


class _Block(Struct, frozen=True, tag=str.lower):
    pass


class Heading(_Block, frozen=True):
    level: int
    spans: list[Span]


class Paragraph(_Block, frozen=True):
    spans: list[Span]


class Code(_Block, frozen=True):
    text: str


class Quote(_Block, frozen=True):
    blocks: list["Block"]


class Items(_Block, frozen=True):
    start: int | None  # None for bullets
    items: list[list["Block"]]


class Table(_Block, frozen=True):
    aligns: list[Align]
    rows: list[list[list[Span]]]  # the first is the header


class Picture(_Block, frozen=True):
    image: Image
    description: str


class Rule(_Block, frozen=True):
    pass


Block = Heading | Paragraph | Code | Quote | Items | Table | Picture | Rule


class Document(Struct, frozen=True):
    title: str
    language: Literal["en", "zh"]
    blocks: list[Block]
