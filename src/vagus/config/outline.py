"""Where each value sits in the text of a JSON-with-comments file.

The parser gives values and no positions. Messages need a line, and edits need a span.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import pyjson5

_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\r\n\u2028\u2029]* | /\*.*?\*/ )
    | "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+'
    | [][{}:,]
    | [^][{}:,\s/\ufeff]+
    """,
    re.VERBOSE | re.DOTALL,
)
_CUT_CHARACTER = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


@dataclass
class Node:
    """One value. It spans `start` to `end`, from its key on if it has one."""

    key: str | int
    start: int
    value_start: int
    end: int
    comma: int | None = None  # the offset of the comma that follows it
    children: list["Node"] = field(default_factory=list)

    def child(self, key: str | int) -> "Node | None":
        return self._by_key.get(key)

    @cached_property
    def _by_key(self) -> dict[str | int, "Node"]:
        return {child.key: child for child in self.children}


def mended(text: str) -> str:
    """JavaScript writes half of an emoji where it cuts a text, and the parser refuses that."""
    return _CUT_CHARACTER.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)


def tokens(text: str) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text) if not token["comment"])


def outline(text: str) -> Node:
    """The tree of a text that is known to parse."""
    stream = tokens(text)
    first = next(stream)
    return _node("", first.start(), first, stream)


def _node(
    key: str | int, start: int, first: re.Match[str], stream: Iterator[re.Match[str]]
) -> Node:
    node = Node(key, start, first.start(), first.end())
    if first[0] not in ("{", "["):
        return node
    while (token := next(stream))[0] not in ("}", "]"):
        if token[0] == ",":
            node.children[-1].comma = token.start()
        elif first[0] == "[":
            node.children.append(_node(len(node.children), token.start(), token, stream))
        else:
            name = pyjson5.decode(mended(token[0])) if token[0][0] in "\"'" else token[0]
            next(stream)  # the colon
            node.children.append(_node(name, token.start(), next(stream), stream))
    node.end = token.end()
    return node
