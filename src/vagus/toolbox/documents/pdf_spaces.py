"""Restores spaces that a reader missed: narrow ones, and those drawn by moving letters apart."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vagus.toolbox.documents.blocks import Table
from vagus.toolbox.documents.pdf_page import Placed

# In heights of the letter before.
_MIN_SPACE = 0.17
_MAX_DRIFT = 0.2
_FIRST_WIDE_CHARACTER = "\u2e80"  # Chinese and Japanese have no spaces between words
_GAP = "\0"
_BROKEN_WORD = "\x02\ufffe"  # PDFium's marks for a hyphen at the end of a line
_RUN = re.compile(r"\w(?:\S*\w)?")
_NEIGHBOURS = re.compile(r"\b([A-Za-zÀ-ӿ]+) (?=([A-Za-zÀ-ӿ]+)\b)")


def with_spaces(placed: list[Placed], text_page: Any) -> list[Placed]:
    """Return a page's blocks, with words parted where the page shows a space between them."""
    runs: set[str] = set()
    shown = "".join(_characters(text_page))
    for line in shown.splitlines():
        is_letter_spaced = line.count(_GAP) * 4 > len(line)
        runs.update(_RUN.findall(line.replace(_GAP, "") if is_letter_spaced else line))
    pairs = (f"{one}{_GAP}{other}" for one, other in _NEIGHBOURS.findall(shown))
    parted = {
        joined: run.replace(_GAP, " ")
        for run in sorted({*runs, *pairs})
        if (joined := run.replace(_GAP, "")) not in runs
    }

    def spaced(text: str) -> str:
        return _RUN.sub(lambda run: parted.get(run[0], run[0]), text)

    def rewritten(each: Placed) -> Placed:
        block = each.block
        if isinstance(block, Table):
            rows = tuple(tuple(map(spaced, row)) for row in block.rows)
            return replace(each, block=replace(block, rows=rows))
        return replace(each, block=replace(block, text=spaced(block.text)))

    return list(map(rewritten, placed)) if parted else placed


def _characters(text_page: Any) -> Iterator[str]:
    """Yield the text of PDFium's page, with a mark where open space lies beside a letter."""
    from pypdfium2.raw import FPDFText_GetUnicode, FPDFText_IsGenerated

    last, last_bottom, last_right, height = "", 0.0, 0.0, 0.0
    for index in range(text_page.count_chars()):
        character = chr(min(FPDFText_GetUnicode(text_page.raw, index), 0xFFFE))
        if character in _BROKEN_WORD + _GAP:
            continue
        if character.isspace() or character >= _FIRST_WIDE_CHARACTER:
            last = ""
            if character == " " and FPDFText_IsGenerated(text_page.raw, index):
                character = "\t"  # PDFium's own guess, which is no better than another reader's
        else:
            left, bottom, right, top = text_page.get_charbox(index, loose=True)
            is_level = abs(bottom - last_bottom) < _MAX_DRIFT * height
            is_apart = is_level and left - last_right > _MIN_SPACE * height
            if last and is_apart and (last.isalpha() or character.isalpha()):
                yield _GAP
            last, last_bottom, last_right, height = character, bottom, right, top - bottom
        yield character
