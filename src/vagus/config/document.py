"""Parses one config file, keeping the position of each value.

The JSON5 parser returns values without positions, but error messages need a line and edits need a
span. `Node` supplies both.
"""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyjson5

from vagus.errors import ConfigError

_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\r\n\u2028\u2029]* | /\*.*?\*/ )
    | "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+'
    | [][{}:,]
    | [^][{}:,\s/\ufeff]+
    """,
    re.VERBOSE | re.DOTALL,
)
_LONE_SURROGATE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 64

COMMENT_KEYS = ("//", "_comment", "$comment")

Keys = tuple[str | int, ...]  # a path into a JSON value: object keys and array indexes

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_WINDOWS_PATH = re.compile(r"""["'][A-Za-z]:\\[^\\]""")
_BACKSLASH_ADVICE = r"a backslash in a string must be doubled, as in C:\\Tools. Or write / instead."


@dataclass
class Node:
    """The position of one JSON value in the text.

    It spans `start` to `end`, which includes its key if it has one.
    """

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


def _replace_lone_surrogates(text: str) -> str:
    """Replace each escaped lone surrogate with U+FFFD.

    JavaScript writes half of an emoji when it truncates a string, and the parser rejects that.
    """
    return _LONE_SURROGATE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)


def tokenize(text: str) -> Iterator[re.Match[str]]:
    """Yield the JSON5 tokens of a text, without comments."""
    return (token for token in _TOKEN.finditer(text) if not token["comment"])


def parse_positions(text: str) -> Node:
    """Return the tree of value positions for a text that is known to be valid."""
    stream = tokenize(text)
    first = next(stream)
    return _parse_node("", first.start(), first, stream)


def _parse_node(
    key: str | int, start: int, first: re.Match[str], stream: Iterator[re.Match[str]]
) -> Node:
    node = Node(key, start, first.start(), first.end())
    if first[0] not in ("{", "["):
        return node
    while (token := next(stream))[0] not in ("}", "]"):
        if token[0] == ",":
            node.children[-1].comma = token.start()
        elif first[0] == "[":
            node.children.append(_parse_node(len(node.children), token.start(), token, stream))
        else:
            name = (
                pyjson5.decode(_replace_lone_surrogates(token[0]))
                if token[0][0] in "\"'"
                else token[0]
            )
            next(stream)  # the colon
            node.children.append(_parse_node(name, token.start(), next(stream), stream))
    node.end = token.end()
    return node


class InvalidValue(Exception):
    """An invalid config value at the key path `keys`.

    It is raised by code that sees only values. The caller adds the file and line.
    """

    def __init__(self, cause: str, *keys: str | int) -> None:
        self.cause = cause
        self.keys: Keys = keys


@dataclass(frozen=True)
class Document:
    """A parsed config file, with its text so that errors can name a line."""

    content: dict[str, Any]
    path: Path | None = None  # None for a mapping passed to the Python API
    text: str = ""

    @cached_property
    def root(self) -> Node | None:
        return None if _is_toml(self.path) or _is_blank(self.text) else parse_positions(self.text)

    def where(self, *keys: str | int) -> str:
        """Return `FILE:LINE` of the value at `keys`, or of its nearest ancestor that exists."""
        node = self.root
        if node is None:
            return str(self.path or "config")
        for key in keys:
            if (child := node.child(key)) is None:
                break
            node = child
        return self.at(node.start)

    def at(self, offset: int) -> str:
        """Return `FILE:LINE` for an offset into the text."""
        return f"{self.path}:{bisect(self._line_starts, offset) + 1}"

    @cached_property
    def _line_starts(self) -> list[int]:
        return [line_end.end() for line_end in re.finditer(r"\r\n?|\n", self.text)]


def read_text(path: Path, *, max_bytes: int = MAX_BYTES) -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file, keeping its line endings."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from error
    if len(data) > max_bytes:
        raise ConfigError(f"{path}: the file is larger than the limit of {max_bytes >> 20} MiB.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from error


def read_document(path: Path, *, max_bytes: int = MAX_BYTES) -> Document:
    return parse_document(path, read_text(path, max_bytes=max_bytes))


def parse_document(path: Path, text: str) -> Document:
    """Parse JSON5, or TOML if the path ends in `.toml`. Raises `ConfigError`."""
    if _is_toml(path):
        return Document(_parse_toml(path, text), path, text)
    if _is_blank(text):
        return Document({}, path, text)
    try:
        content = pyjson5.decode(_replace_lone_surrogates(text), maxdepth=MAX_DEPTH)
    except pyjson5.Json5NestingTooDeep as error:
        raise ConfigError(f"{path}: values are nested more than {MAX_DEPTH} deep.") from error
    except pyjson5.Json5DecoderException as error:
        offset, cause = _explain_syntax_error(error, text)
        raise ConfigError(f"{Document({}, path, text).at(offset)}: {cause}") from error
    if not isinstance(content, dict):
        raise ConfigError(f'{path}:1: expected an object, such as {{"mcpServers": {{}}}}.')
    document = Document(content, path, text)
    _reject_unescaped_backslashes(document)
    _reject_duplicate_keys(document, document.root)
    return document


def _parse_toml(path: Path, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise ConfigError(f"{path}: {error}.") from error
    except RecursionError as error:
        raise ConfigError(f"{path}: values are nested too deep.") from error


def _is_toml(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".toml"


def _is_blank(text: str) -> bool:
    return next(tokenize(text), None) is None


def _explain_syntax_error(error: pyjson5.Json5DecoderException, text: str) -> tuple[int, str]:
    """Return the offset of a syntax error, and its cause in plain words."""
    message = str(error.message)
    near = re.search(r"near (\d+)", message)
    offset = max(int(near[1]) - 1, 0) if near else 0
    if isinstance(error, pyjson5.Json5ExtraData):  # its offset is that of the closing brace
        return offset, "the closing brace here ends the config, but more follows. Check the braces."
    found = text[offset : offset + 1]
    if unclosed := re.match(r"Unclosed b'(string|array|object|comment)'", message):
        return offset, f"the {unclosed[1]} that starts here is never closed."
    if "hexadecimal" in message:
        return offset, _BACKSLASH_ADVICE
    if found in tuple("“”‘’，：｛｝［］"):
        return offset, f"{found} is a typographic character. Use plain ASCII punctuation."
    if message.startswith("Stray"):
        return offset, "there is one comma too many."
    if "comma" in message:
        return offset, f"expected a comma or a closing bracket before {found!r}."
    if "colon" in message:
        return offset, f"expected a colon before {found!r}."
    if text.startswith("```", offset):
        return offset, "``` is a Markdown code fence. Delete it, and the one that closes it."
    if found == "#":
        return offset, "a comment starts with //, not #."
    return offset, f"this is not valid JSON at {found!r}. Check the quotes, commas and brackets."


def _reject_unescaped_backslashes(document: Document) -> None:
    """Reject backslashes that should have been doubled.

    The parser would silently read `C:\\Tools` as `C:Tools`, and `C:\\new` with a line break.
    """
    for token in tokenize(document.text):
        escapes = _ESCAPE.findall(token[0])
        is_lost = any(len(escape) == 1 and escape not in "\"'\\/bfnrt\r\n" for escape in escapes)
        if is_lost or _WINDOWS_PATH.match(token[0]):
            raise ConfigError(f"{document.at(token.start())}: {_BACKSLASH_ADVICE}")


def _reject_duplicate_keys(document: Document, node: Node | None) -> None:
    """Reject duplicate keys, of which the parser would silently keep only the last."""
    seen = set()
    for child in node.children if node else ():
        if child.key in seen and child.key not in COMMENT_KEYS:
            raise ConfigError(f'{document.at(child.start)}: "{child.key}" appears twice. Keep one.')
        seen.add(child.key)
        _reject_duplicate_keys(document, child)
