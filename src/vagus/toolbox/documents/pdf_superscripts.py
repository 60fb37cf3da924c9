"""Keeps raised digits apart from the figure before them: 10 to the 6th is not 106."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from vagus.toolbox.documents.blocks import SUPERSCRIPTS, Doubt, Table
from vagus.toolbox.documents.pdf_page import Placed

_RAISED_FIGURE = re.compile(r"\d+(?:[.,]\d+)*[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# In heights of the digit before.
_MAX_SIZE = 0.85
_MIN_RISE = 0.2
_MAX_GAP = 0.25
_MAX_FIGURES = 200  # on a page. Each is a pass over its text.


def with_superscripts(placed: list[Placed], text_page: Any) -> list[Placed]:
    """Return a page's blocks with raised digits written as such.

    Where the page also has the same digits on one level, the blocks get a doubt instead.
    """
    shown = "".join(_characters(text_page))
    for figure in list(dict.fromkeys(_RAISED_FIGURE.findall(shown)))[:_MAX_FIGURES]:
        flat = unicodedata.normalize("NFKC", figure).replace("−", "-")
        pattern = re.compile(
            rf"(?<!\d)(?<!\d[.,]){re.escape(flat)}(?![.,]?\d)".replace(r"\-", "[-−]")
        )
        if pattern.search(shown):
            doubt = f"{flat} may stand for {figure}, as the page has both."
            placed = [new for each in placed for new in _doubted(each, pattern, doubt)]
        else:
            placed = [each.rewritten(partial(pattern.sub, figure)) for each in placed]
    return placed


def _characters(text_page: Any) -> Iterator[str]:
    """Yield the text of PDFium's page, with a superscript for what is raised after a digit."""
    from pypdfium2.raw import FPDFText_GetUnicode

    base = None  # the box of the last digit on the line, widened by what is raised after it
    for index in range(text_page.count_chars()):
        character = chr(min(FPDFText_GetUnicode(text_page.raw, index), 0xFFFD))
        if ord(character) not in SUPERSCRIPTS:
            base = None
            yield character
            continue
        left, bottom, right, top = text_page.get_charbox(index, loose=True)
        if base and _is_raised(base, left, bottom, top):
            base = (base[0], right, base[2])
            yield character.translate(SUPERSCRIPTS)
        else:
            base = (bottom, right, top) if character.isdigit() else None
            yield character


def _is_raised(base: tuple[float, float, float], left: float, bottom: float, top: float) -> bool:
    base_bottom, base_right, base_top = base
    height = base_top - base_bottom
    return (
        top - bottom < _MAX_SIZE * height
        and base_bottom + _MIN_RISE * height < bottom < base_top
        and abs(left - base_right) < _MAX_GAP * height
    )


def _doubted(placed: Placed, pattern: re.Pattern[str], doubt: str) -> list[Placed]:
    block = placed.block
    if isinstance(block, Doubt) or not pattern.search(placed.text):
        return [placed]
    if isinstance(block, Table):
        return [replace(placed, block=block.doubting(doubt.removesuffix(".")))]
    return [placed, Placed(Doubt(doubt, block.page))]
