"""Changing one key in the text of a config, with every other character left as it was."""

import json
import re
from typing import Any

from vagus.config.document import Keys, Node, outline, tokens

_LINE_END = re.compile(r"\r\n?|\n")


def with_value(text: str, keys: Keys, value: Any) -> str:
    """The text with `keys` set to `value`, and any object on the way to it created."""
    newline = found[0] if (found := _LINE_END.search(text)) else "\n"
    if next(tokens(text), None) is None:
        text = f"{text.rstrip()}{newline}{{}}{newline}".lstrip()
    root = node = outline(text)
    step = (_margin(text, root.children[0].start) if root.children else "") or "  "

    def written(value: Any, margin: str) -> str:
        return json.dumps(value, ensure_ascii=False, indent=step).replace("\n", newline + margin)

    rest = list(keys)
    while rest and (child := node.child(rest[0])):
        node = child
        del rest[0]
    margin = _margin(text, node.start)
    if not rest or text[node.value_start] != "{":
        replacement = written(_nested(rest, value), margin)
        return text[: node.value_start] + replacement + text[node.end :]
    inner = margin + step
    member = f"{written(rest[0], '')}: {written(_nested(rest[1:], value), inner)}"
    return _appended(text, node, newline + inner + member, newline + margin)


def without(text: str, keys: Keys) -> str:
    """The text without the value at `keys`. Comments around the value stay."""
    parent = node = outline(text)
    for key in keys:
        parent, child = node, node.child(key)
        if child is None:
            return text
        node = child
    before, after = text[: node.start], text[node.end :]
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    elif len(parent.children) > 1 and (comma := parent.children[-2].comma):
        before = before[:comma] + before[comma + 1 :]  # other hosts allow no trailing comma
    emptied_line = re.match(r"[ \t]*+(\r\n?|\n)", after)
    if emptied_line and before.rstrip(" \t").endswith(("\r", "\n")):
        return before.rstrip(" \t") + after[emptied_line.end() :]
    return before + after


def _appended(text: str, parent: Node, line: str, closing_margin: str) -> str:
    """With a line added at the end of an object, after any comments that are there."""
    closing = parent.end - 1
    head = text[:closing].rstrip(" \t\r\n")
    if parent.children and (last := parent.children[-1]).comma is None:
        head = f"{head[: last.end]},{head[last.end :]}"
    return head + line + closing_margin + text[closing:]


def _nested(keys: list[str | int], value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _margin(text: str, offset: int) -> str:
    """The indentation of the line that holds this offset."""
    line = text[max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset)) + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]
