"""Emphasis in Markdown as Chinese writes it, for reports, the console and the chat."""

import unicodedata

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis


def chinese_emphasis(parser: MarkdownIt) -> None:
    """A plugin that reads `**注意：**这是` as bold.

    CommonMark expects a space after the closing mark there, which Chinese never has.
    """
    parser.inline.ruler.at("emphasis", _tokenize)


def _tokenize(state: StateInline, silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    if state.src[start] == "*" and any(map(_is_wide, before + after)):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")
