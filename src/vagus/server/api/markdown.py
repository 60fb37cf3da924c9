"""`/v1/markdown`: parses Markdown into a tree, from which the console builds its nodes."""

import asyncio
from functools import cache
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct, field

from vagus.server.api.endpoints import Endpoints
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_CHARACTERS = 400_000  # of one request
MAX_DEPTH = 40

endpoints = Endpoints()


class MarkdownNode(Struct, omit_defaults=True):
    """An element, named by its HTML tag. A `pre` is a block of code."""

    tag: str
    children: list["MarkdownNode | str"] = field(default_factory=list)
    href: str = ""
    start: int | None = None  # an ordered list's first number
    align: str = ""  # of a cell
    line: int | None = None  # where a top-level block begins, from 0


class MarkdownTexts(Struct, forbid_unknown_fields=True):
    texts: Annotated[list[str], Meta(max_length=1000)]


class MarkdownTrees(Struct):
    trees: list[list[MarkdownNode | str]]


@endpoints.add("POST", "/v1/markdown")
async def parse_markdown(request: ApiRequest, body: MarkdownTexts) -> MarkdownTrees:
    """Parse texts as CommonMark with tables. HTML stays text, and an image becomes a link."""
    if sum(map(len, body.texts)) > MAX_CHARACTERS:
        raise HttpError(413, f"The texts can have at most {MAX_CHARACTERS:,} characters in all.")
    return MarkdownTrees(await asyncio.to_thread(list, map(markdown_tree, body.texts)))


def markdown_tree(text: str) -> list[MarkdownNode | str]:
    """Return a text's top-level blocks."""
    return _nodes(_parser().parse(text), 0)


def _nodes(tokens: list["Token"], depth: int) -> list[MarkdownNode | str]:
    """Nest a flat list of tokens. Elements deeper than `MAX_DEPTH` leave only their text."""
    open_lists: list[list[MarkdownNode | str]] = [[]]
    for token in tokens:
        siblings, level = open_lists[-1], depth + len(open_lists)
        if token.nesting < 0:
            open_lists.pop()
        elif token.type == "inline":
            siblings += _nodes(token.children or [], level)
        elif token.nesting == 0:
            siblings.append(_leaf(token))
        elif token.hidden or level > MAX_DEPTH:  # a tight list's paragraphs are hidden
            open_lists.append(siblings)
        else:
            siblings.append(node := _element(token))
            open_lists.append(node.children)
    return open_lists[0]


def _element(token: "Token") -> MarkdownNode:
    start = token.attrs.get("start")
    return MarkdownNode(
        token.tag,
        href=str(token.attrs.get("href", "")),
        start=None if start is None else int(start),
        align=str(token.attrs.get("style", "")).removeprefix("text-align:"),
        line=token.map[0] if token.map and token.level == 0 else None,
    )


def _leaf(token: "Token") -> MarkdownNode | str:
    node = _element(token)
    match token.type:
        case "fence" | "code_block":
            node.tag, node.children = "pre", [token.content.removesuffix("\n")]
        case "code_inline":
            node.children = [token.content]
        case "image":
            source = str(token.attrs["src"])
            node.tag, node.href, node.children = "a", source, [token.content or source]
        case "softbreak" | "hardbreak":
            return "\n"
        case "text":
            return token.content
    return node


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from vagus.emphasis import chinese_emphasis

    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_DEPTH})
    return parser.use(chinese_emphasis).enable(["table", "strikethrough"])
