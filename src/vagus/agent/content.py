"""MCP content blocks as text for a person. What a model reads is in `context/rendering`."""

from typing import Any

import msgspec

from vagus.protocol.result import Json


def result_text(content: Any, structured: Any = None) -> str:
    blocks = content if isinstance(content, list) else []
    if not blocks and structured is not None:
        return pretty(structured)
    return "\n".join(map(block_text, blocks))


def block_text(block: Any) -> str:
    match block:
        case {"text": str(text)}:
            return text
        case {"type": "resource", "resource": resource}:
            return block_text(resource)
        case {"type": "resource_link", "uri": uri}:
            return f"[{block.get('name', 'resource')}: {uri}]"
        case {"data": str(data)} | {"blob": str(data)}:
            return _binary(block, data)
    return pretty(block)


def pretty(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()


def _binary(block: Json, data: str) -> str:
    size = len(data.rstrip("=")) * 3 // 4
    return f"[{block.get('mimeType', 'binary data')}, {size:,} bytes]"
