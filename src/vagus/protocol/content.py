"""A tool result's content as text for a person, or as a plain value for a program."""

from typing import Any

import msgspec

from vagus.protocol.result import Json, Result

REMARK = "vagus/remark"  # in the `_meta` of a block that a hook has added to a result


def result_text(content: Any, structured: Any = None) -> str:
    """Format a result's content blocks for display, or its structured content if it has none."""
    blocks = content if isinstance(content, list) else []
    if not blocks and structured is not None:
        return format_json(structured)
    return "\n".join(map(block_text, blocks))


def block_text(block: Any) -> str:
    """Format one content block for display. Binary data is shown as its type and size."""
    match block:
        case {"text": str(text)}:
            return text
        case {"type": "resource", "resource": resource}:
            return block_text(resource)
        case {"type": "resource_link", "uri": uri}:
            return f"[{block.get('name', 'resource')}: {uri}]"
        case {"data": str(data)} | {"blob": str(data)}:
            return _describe_binary(block, data)
    return format_json(block)


def format_json(value: Any) -> str:
    """Format a value as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()


def _describe_binary(block: Json, data: str) -> str:
    size = len(data.rstrip("=")) * 3 // 4
    return f"[{block.get('mimeType', 'binary data')}, {size:,} bytes]"


def value_of(content: Any, structured: Any) -> Any:
    """Return a result's structured content, or else the JSON in its text, or else the text."""
    if isinstance(structured, dict) and list(structured) == ["result"]:
        structured = structured["result"]  # the SDKs' wrapper for what is not an object
    elif structured is None:
        texts = _texts(content)
        values = list(map(_parse_if_json, texts))
        several = len(values) > 1 and not any(isinstance(each, str) for each in values)
        structured = values if several else "\n".join(texts)
    return _parse_if_json(structured) if isinstance(structured, str) else structured


def result_value(result: Result) -> Any:
    """Return a `Result` as a plain value, as `value_of` does."""
    whole = result.json()
    return value_of(whole.get("content"), whole.get("structuredContent"))


def error_text(result: Result) -> str:
    """Return the message of a result that has `isError` set."""
    return "\n".join(_texts(result.json().get("content"))) or "it gave no reason"


def _texts(content: Any) -> list[str]:
    texts = []
    for block in content if isinstance(content, list) else ():
        match block:
            case {"_meta": dict(meta)} if REMARK in meta:
                pass
            case {"text": str(text)} | {"resource": {"text": str(text)}} | {"uri": str(text)}:
                texts.append(text)
    return texts


def _parse_if_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text, type=dict[str, Any] | list[Any])
    except (msgspec.DecodeError, RecursionError):
        return text
