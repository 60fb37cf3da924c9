"""Restores spaces that a reader missed: narrow ones, and those drawn by moving letters apart."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from vagus.toolbox.documents.pdf_page import Placed

# In heights of the letter before.
_MIN_SPACE = 0.17
_MAX_DRIFT = 0.2
_FIRST_WIDE_CHARACTER = "\u2e80"  # Chinese and Japanese have no spaces between words
_MIN_TURN = 0.95  # the sine of the angle
_MAX_TURNED = 30  # words. More are a turned page or table, and not a stamp or a label.
_MAX_JOINED = 4
_PLAIN_QUOTES = str.maketrans("“”‘’", "\"\"''")  # as LiteParse gives them
_GAP = "\0"
_BROKEN_WORD = "\x02\ufffe"  # PDFium's marks for a hyphen at the end of a line
_RUN = re.compile(r"\w(?:\S*\w)?")
_NEIGHBOURS = re.compile(r"\b([A-Za-zÀ-ӿ]+[.,;:!?]?) (?=([A-Za-zÀ-ӿ]+)\b)")


def with_spaces(placed: list[Placed], text_page: Any) -> list[Placed]:
    """Return a page's blocks, with words parted where the page shows a space between them."""
    runs: set[str] = set()
    shown = "".join(_characters(text_page))
    shown += "\n" + shown.translate(_PLAIN_QUOTES)
    for line in shown.splitlines():
        is_letter_spaced = line.count(_GAP) * 4 > len(line)
        runs.update(_RUN.findall(line.replace(_GAP, "") if is_letter_spaced else line))
    pairs = (f"{one}{_GAP}{other}" for one, other in _NEIGHBOURS.findall(shown))
    whole = {piece for run in runs for piece in _RUN.findall(run.replace(_GAP, " "))}
    parted = {
        joined: run.replace(_GAP, " ")
        for run in sorted({*runs, *pairs, *(part for run in runs for part in _parts(run))})
        if (joined := run.replace(_GAP, "")) not in whole
    }

    def spaced(text: str) -> str:
        return _RUN.sub(lambda run: parted.get(run[0], run[0]), text)

    return [each.rewritten(spaced) for each in placed] if parted else placed


def with_whole_words(placed: list[Placed], text_page: Any) -> list[Placed]:
    """Return a page's blocks, without the spaces that a reader put into words set sideways."""
    from pypdfium2.raw import FPDFText_GetCharAngle, FPDFText_GetCharIndexFromTextIndex

    stored = text_page.get_text_range()
    turned = set()
    for word in re.finditer(r"\S+", stored):
        index = FPDFText_GetCharIndexFromTextIndex(text_page.raw, word.start())
        if abs(math.sin(FPDFText_GetCharAngle(text_page.raw, index))) > _MIN_TURN:
            turned.add(word[0])
    if not turned or len(turned) > _MAX_TURNED:
        return placed
    broken = "|".join(" ?".join(map(re.escape, word)) for word in sorted(turned, reverse=True))
    pattern = re.compile(rf"(?<!\S)(?:{broken})(?!\S)")
    spaced = " ".join(stored.split())

    def joined(found: re.Match[str]) -> str:
        return found[0] if found[0] in spaced else found[0].replace(" ", "")

    return [each.rewritten(partial(pattern.sub, joined)) for each in placed]


def _parts(run: str) -> Iterator[str]:
    """Yield each few neighbouring words of a run, as a reader may miss just some of its spaces."""
    words = run.split(_GAP)
    for start in range(len(words) - 1):
        for end in range(start + 2, min(start + _MAX_JOINED, len(words)) + 1):
            yield from _RUN.findall(_GAP.join(words[start:end]))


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
