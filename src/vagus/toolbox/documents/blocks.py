"""The parts of a document. `page` counts from 1, and is None in a format with no pages."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

SUPERSCRIPTS = str.maketrans("0123456789-−+", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁺")


def how_to_check(page: int) -> str:
    """Return the sentence that ends a doubt about a page of a PDF."""
    return f"To check, see the page itself: read_file with pdf_page={page}."


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 1
    page: int | None = None


@dataclass(frozen=True)
class Paragraph:
    text: str
    page: int | None = None


@dataclass(frozen=True)
class Doubt(Paragraph):
    """The reader's own note that the document may not have been read whole, or rightly."""


@dataclass(frozen=True)
class PictureDoubt(Doubt):
    """A doubt about what OCR read in a picture. It casts none on the tables around it."""


@dataclass(frozen=True)
class ListItem:
    text: str
    marker: str = "-"  # or the number that the document shows, such as "2.1" or "(a)"
    depth: int = 0
    page: int | None = None


@dataclass(frozen=True)
class Table:
    """Rows of equal length, of which the first is the header.

    A table that runs over several pages is one block for each page, and each has the header.
    """

    rows: tuple[tuple[str, ...], ...]
    page: int | None = None
    continued: bool = False  # its rows belong to the table before it
    doubt: str = ""  # what may have been read wrongly, to be shown with any use of the rows

    @classmethod
    def of(cls, rows: Iterable[Iterable[str]], page: int | None = None, doubt: str = "") -> Self:
        """Make a table of ragged rows, with each cell on one line."""
        cells = [tuple(" ".join(cell.split()) for cell in row) for row in rows]
        width = max(map(len, cells), default=0)
        return cls(tuple(row + ("",) * (width - len(row)) for row in cells), page, doubt=doubt)

    def doubting(self, *doubts: str) -> Self:
        """Return the table with these doubts added to its own. Empty ones are left out."""
        return replace(self, doubt="; ".join(filter(None, [self.doubt, *doubts])))


Block: TypeAlias = Heading | Paragraph | ListItem | Table
