"""Sets or removes one key in a config's text, preserving its comments and formatting."""

import json
import re
from typing import Any

from vagus.config.document import Keys, Node, parse_positions, tokenize

_LINE_END = re.compile(r"\r\n?|\n")


def set_value(text: str, keys: Keys, value: Any) -> str:
    """Return the text with `keys` set to `value`, creating any missing parent objects."""
    newline = found[0] if (found := _LINE_END.search(text)) else "\n"
    if next(tokenize(text), None) is None:
        text = f"{text.rstrip()}{newline}{{}}{newline}".lstrip()
    root = node = parse_positions(text)
    indent_unit = (_indent_at(text, root.children[0].start) if root.children else "") or "  "

    def format_value(value: Any, indent: str) -> str:
        return json.dumps(value, ensure_ascii=False, indent=indent_unit).replace(
            "\n", newline + indent
        )

    rest = list(keys)
    while rest and (child := node.child(rest[0])):
        node = child
        del rest[0]
    indent = _indent_at(text, node.start)
    if not rest or text[node.value_start] != "{":
        replacement = format_value(_nest(rest, value), indent)
        return text[: node.value_start] + replacement + text[node.end :]
    inner = indent + indent_unit
    member = f"{format_value(rest[0], '')}: {format_value(_nest(rest[1:], value), inner)}"
    return _append_member(text, node, newline + inner + member, newline + indent)


def remove_value(text: str, keys: Keys) -> str:
    """Return the text without the value at `keys`, keeping the comments around it."""
    parent = node = parse_positions(text)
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


def _append_member(text: str, parent: Node, line: str, closing_indent: str) -> str:
    """Return the text with a line added at the end of an object, after any comments there."""
    closing = parent.end - 1
    head = text[:closing].rstrip(" \t\r\n")
    if parent.children and (last := parent.children[-1]).comma is None:
        head = f"{head[: last.end]},{head[last.end :]}"
    return head + line + closing_indent + text[closing:]


def _nest(keys: list[str | int], value: Any) -> Any:
    return {keys[0]: _nest(keys[1:], value)} if keys else value


def _indent_at(text: str, offset: int) -> str:
    """Return the indentation of the line that contains `offset`."""
    line = text[max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset)) + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]
