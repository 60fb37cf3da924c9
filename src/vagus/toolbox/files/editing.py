"""Replaces text in a file's bytes, and leaves every other byte as it is."""

import difflib
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, ConfigDict, Field

from vagus.toolbox.text import MAX_BYTES, TextFile, check_size

MAX_EDITS = 100
_LINE_ENDING = re.compile(r"\r?\n")
_MAX_LINES_COMPARED = 20_000
_MAX_CHARACTERS_COMPARED = 200  # of a line
_MAX_LINES_SHOWN = 30


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    old_text: Annotated[str, Field(min_length=1)]
    new_text: str
    replace_all: bool = False


def apply_edits(content: bytes, file: TextFile, edits: list[Edit], name: str) -> bytes:
    """Return `content`, of which `file` is the reading, after each edit in turn."""
    for number, edit in enumerate(edits, 1):
        try:
            content, file = _apply(content, file, edit, name)
        except ToolError as error:
            if len(edits) == 1:
                raise
            raise ToolError(
                f"Edit {number} of {len(edits)} failed, so none was made. {error}"
            ) from None
    return content


def _apply(content: bytes, file: TextFile, edit: Edit, name: str) -> tuple[bytes, TextFile]:
    old_lines, new_lines = _LINE_ENDING.split(edit.old_text), _LINE_ENDING.split(edit.new_text)
    # Line endings are taken literally only if they are all that the edit changes.
    literal = old_lines == new_lines
    pattern = re.escape(edit.old_text) if literal else r"\r?\n".join(map(re.escape, old_lines))
    if literal and edit.old_text.startswith("\n"):
        pattern = rf"(?<!\r){pattern}"
    spans = _find(file, pattern, edit, name)
    if len(spans) * (len(edit.new_text) - len(edit.old_text)) > MAX_BYTES:
        raise ToolError(f"The limit for a text file is {MAX_BYTES >> 20} MiB.")

    @cache
    def replacement(found: str) -> str:
        return edit.new_text if literal else _keep_endings(file, found, edit.new_text)

    # The rest is copied, not encoded again, as some encodings have two codes for one character.
    position, offset = 0, len(file.encode(""))
    pieces = [content[:offset]]
    texts: list[str] = []
    for start, end in spans:
        kept, found = file.text[position:start], file.text[start:end]
        length = len(file.encode_part(kept))
        pieces += content[offset : offset + length], file.encode_part(replacement(found))
        texts += kept, replacement(found)
        position, offset = end, offset + length + len(file.encode_part(found))
    edited, text = b"".join([*pieces, content[offset:]]), "".join([*texts, file.text[position:]])
    check_size(edited)
    with suppress(UnicodeDecodeError):
        if edited.decode(file.encoding) == "\ufeff" * file.bom + text:
            return edited, replace(file, text=text)
    raise ToolError(f"This edit cannot be made exactly in {file.encoding}. Write a new file.")


def _find(file: TextFile, pattern: str, edit: Edit, name: str) -> list[tuple[int, int]]:
    spans = [found.span() for found in re.finditer(pattern, file.text)]
    if not spans:
        parts = f"old_text is not in {name}. Read the file and copy it exactly.", file.note
        raise ToolError(" ".join(filter(None, parts)) + _nearest_match(file.text, edit.old_text))
    if len(spans) == 1 or edit.replace_all:
        return spans
    exact = [(start, end) for start, end in spans if file.text[start:end] == edit.old_text]
    if len(exact) == 1:
        return exact
    lines = ", ".join(str(file.text.count("\n", 0, start) + 1) for start, _ in spans[:10])
    raise ToolError(
        f"old_text is in {name} {len(spans)} times, at lines {lines}{', …' * (len(spans) > 10)}. "
        "Include more of the text around it, or pass replace_all=true."
    )


def _keep_endings(file: TextFile, found: str, new_text: str) -> str:
    """Give each line of `new_text` the ending of the line of `found` that it stands for."""
    endings = _LINE_ENDING.findall(found)
    if not endings:
        return file.with_line_endings(new_text)
    old, new = _LINE_ENDING.split(found), _LINE_ENDING.split(new_text)
    if len(set(endings)) == 1:
        return str(endings[0]).join(new)
    lines = []
    for _, old_start, _, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        for old_index, index in enumerate(range(start, end), old_start):
            is_last = index == len(new) - 1
            lines.append(new[index] + ("" if is_last else endings[min(old_index, len(old) - 2)]))
    return "".join(lines)


def _nearest_match(text: str, wanted: str) -> str:
    """Return a paragraph that quotes the lines most like `wanted`, or "" if none is close."""
    lines = _LINE_ENDING.split(text, _MAX_LINES_COMPARED)
    keys = [_squeeze(line) for line in lines]
    sought = [_squeeze(line) for line in wanted.strip("\r\n").split("\n")][:_MAX_LINES_SHOWN]
    anchors = sorted(range(len(sought)), key=lambda index: -len(sought[index]))[:2]
    starts = []
    for anchor in anchors:
        close = difflib.get_close_matches(sought[anchor], dict.fromkeys(keys), n=3, cutoff=0.6)
        starts += [max(0, index - anchor) for index, key in enumerate(keys) if key in close][:20]

    def likeness(start: int) -> float:
        pairs = zip(sought, keys[start : start + len(sought)], strict=False)
        return sum(difflib.SequenceMatcher(None, *pair).quick_ratio() for pair in pairs)

    if not starts:
        return ""
    start = max(starts, key=likeness)
    shown = "\n".join(line[:1000] for line in lines[start : start + len(sought)])
    return f"\nThe nearest match begins at line {start + 1}:\n{shown}"


def _squeeze(line: str) -> str:
    return " ".join(line[: 2 * _MAX_CHARACTERS_COMPARED].split())[:_MAX_CHARACTERS_COMPARED]
