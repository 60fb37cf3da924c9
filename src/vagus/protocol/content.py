"""A tool result's content as text for a person, or as a plain value for a program."""

from typing import Any

import msgspec

from vagus.protocol.result import Json, Result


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


def value_of(content: Any, structured: Any) -> Any:
    """Its structured data, or else the JSON object or array in its text, or else its text."""
    if isinstance(structured, dict) and list(structured) == ["result"]:
        structured = structured["result"]  # the SDKs' wrapper for what is not an object
    elif structured is None:
        texts = _texts(content)
        values = list(map(_decoded, texts))
        several = len(values) > 1 and not any(isinstance(each, str) for each in values)
        structured = values if several else "\n".join(texts)
    return _decoded(structured) if isinstance(structured, str) else structured


def result_value(result: Result) -> Any:
    whole = result.json()
    return value_of(whole.get("content"), whole.get("structuredContent"))


def error_text(result: Result) -> str:
    return "\n".join(_texts(result.json().get("content"))) or "it gave no reason"


def _texts(content: Any) -> list[str]:
    texts = []
    for block in content if isinstance(content, list) else ():
        match block:
            case {"text": str(text)} | {"resource": {"text": str(text)}} | {"uri": str(text)}:
                texts.append(text)
    return texts


def _decoded(text: str) -> Any:
    try:
        return msgspec.json.decode(text, type=dict[str, Any] | list[Any])
    except (msgspec.DecodeError, RecursionError):
        return text
