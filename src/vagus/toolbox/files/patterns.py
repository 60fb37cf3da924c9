"""Compiles a search's text, and finds the words without which a file cannot match it."""

import math
import re

import regex
from mcp.server.mcpserver.exceptions import ToolError

_MAX_REPEATS = 100_000
_MIN_WORD_LENGTH = 3

# One item of a pattern, and its quantifier. It knows only the common syntax.
_ITEM = re.compile(
    r"(\\[bBdDsSwWnrt]|\\[^\w]|\[\^?(?:[^\[\]\\]|\\.)+\]|\((?:\?:)?(?!\?)|[^\\\[({*+?])"
    r"((?:[*+?]|\{\d+,?\d*\})[?+]?)?"
)


def compile_pattern(text: str, is_regex: bool) -> "regex.Pattern[str]":
    """Compile with `regex`, since `re` cannot be stopped when a pattern takes too long."""
    if not is_regex:
        return regex.compile(regex.escape(text.replace("\r\n", "\n")), regex.IGNORECASE)
    # Compiling unrolls counted repeats, and nested ones multiply.
    if math.prod(int(n) or 1 for n in re.findall(r"\{(\d+)", text)) > _MAX_REPEATS:
        raise ToolError("The counts in {} are too large. Use + or * instead.")
    try:
        return regex.compile(text, regex.IGNORECASE | regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        raise ToolError(f"text is not a regular expression: {error}.") from None


def required_words(text: str, is_regex: bool) -> list[bytes]:
    """Return lower-case words, of which any ASCII text that matches holds at least one.

    Looking for them is many times faster than matching. The list is empty if none can be named.
    """
    if not is_regex:
        return [max(text.lower().splitlines(), key=len).encode()]
    pattern = text.removeprefix("(?-i)").removeprefix("(?i)")
    branches, depth, position = [[""]], 0, 0
    while position < len(pattern):
        if not (item := _ITEM.match(pattern, position)):
            return []
        (atom, quantifier), position = item.groups(), item.end()
        depth += atom.startswith("(") - (atom == ")")
        is_character = re.fullmatch(r"\\[!-/:-@\[-`{-~]|[^\\.^$|()\n\r]", atom) and atom.isascii()
        if atom == "|" and not depth:
            branches.append([""])
        elif is_character and not (depth or quantifier):
            branches[-1][-1] += atom[-1]
        else:
            branches[-1].append("")
    words = [max(branch, key=len).lower().encode() for branch in branches]
    return words if min(map(len, words)) >= _MIN_WORD_LENGTH else []
