"""Renders MCP content for a model: text, images that providers accept, and notes for the rest."""

import base64
import mimetypes
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from vagus.agent.context import tokens
from vagus.agent.context.scratchpad import Scratchpad
from vagus.events import Attachment, ToolResult
from vagus.pictures import picture_format
from vagus.protocol.result import Json

MAX_IMAGE_BYTES = 5_000_000  # as base64; the lowest of the providers' limits

_COMPARED_VALUES = 50


def result_text(result: ToolResult, scratchpad: Scratchpad, *, text_is_whole: bool = False) -> str:
    """Render a tool result as text, which is never empty.

    Structured content is appended unless the text already contains it, or `text_is_whole` says so.
    """
    text = blocks_text(result.content, scratchpad)
    data = result.structured
    if data is not None and not (text.strip() and (text_is_whole or _contains_data(text, data))):
        text = f"{text}\n{msgspec.json.encode(data).decode()}".lstrip()
    if text.strip():
        return text
    return "The tool failed, and gave no reason." if result.is_error else "Done, with no output."


def blocks_text(blocks: list[Json], scratchpad: Scratchpad) -> str:
    """Render MCP content blocks as text. Binary data is saved in the scratchpad."""
    return "\n".join(_block_text(block, scratchpad) for block in blocks)


def contents_text(result: Json, scratchpad: Scratchpad) -> str:
    """Render a `resources/read` result as text."""
    contents = result.get("contents")
    parts = contents if isinstance(contents, list) else []
    return "\n".join(_block_text(part, scratchpad) for part in parts)


def image_of(block: Json) -> Attachment | None:
    """Return a content block as an image, if it has a format that all vision models accept.

    The format is told from the bytes, not from the declared media type.
    """
    match block:
        case {"type": "image", "data": str(data)} | {"resource": {"blob": str(data)}}:
            content = _decode_base64(data) if len(data) <= MAX_IMAGE_BYTES else b""
            if kind := picture_format(content):
                return Attachment(f"image/{kind}", base64.b64encode(content).decode())
    return None


def excerpt(text: str, max_tokens: int, scratchpad: Scratchpad) -> str:
    """Return the text if it fits `max_tokens`, or else its two ends and how to read the rest."""
    if tokens.count(text) <= max_tokens:
        return text
    name = scratchpad.keep(text.encode(), ".txt").name
    start, end = tokens.head(text, max_tokens * 3 // 4 - 60), tokens.tail(text, max_tokens // 4)
    return (
        f"{start}\n[Truncated: {len(text):,} characters in all, saved as {name}. For the rest, "
        f'call read_workspace with name="{name}" and offset={len(start)} or search="word".]\n{end}'
    )


def _block_text(block: Any, scratchpad: Scratchpad) -> str:
    match block:
        case {"type": "resource", "resource": dict(resource)}:
            return f"[Resource {resource.get('uri')}]\n{_block_text(resource, scratchpad)}"
        case {"type": "resource_link", "uri": uri}:
            keys = ("name", "mimeType", "description")
            details = ", ".join(str(block[key]) for key in keys if block.get(key))
            return f"[Link to the resource {uri} ({details}). read_resource reads it.]"
        case {"text": str(text)}:
            return text
        case {"data": str(data)} | {"blob": str(data)}:
            return _binary_note(str(block.get("mimeType") or "binary data"), data, scratchpad)
    return msgspec.json.encode(block).decode()


def _binary_note(media_type: str, data: str, scratchpad: Scratchpad) -> str:
    content = _decode_base64(data)
    if not content:
        return f"[{media_type}, empty or not valid base64]"
    if media_type.startswith(("text/", "image/svg", "application/json")):
        return f"[{media_type}]\n{content.decode(errors='replace')}"
    path = scratchpad.keep(content, mimetypes.guess_extension(media_type) or ".bin")
    return f"[{media_type}, {len(content):,} bytes, saved as {path}]"


def _decode_base64(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        return b""


def _contains_data(text: str, data: Any) -> bool:
    """Return whether the text contains the structured data, judging by a sample of its values."""
    try:
        if msgspec.json.decode(text) == data:
            return True
    except (msgspec.DecodeError, RecursionError):
        pass
    return all(
        str(value) in text or msgspec.json.encode(value).decode() in text
        for value in islice(_leaf_values(data), _COMPARED_VALUES)
    )


def _leaf_values(data: Any) -> Iterator[str | float]:
    stack = [data]
    while stack:
        value = stack.pop()
        if isinstance(value, dict | list):
            stack += value.values() if isinstance(value, dict) else value
        elif value is not None:
            yield value
