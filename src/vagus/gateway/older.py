"""Results, rewritten where a client of an older revision would reject them."""

import msgspec

from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import section

# The kinds of content that came after a revision.
_LACKING = {"2024-11-05": ("audio", "resource_link"), "2025-03-26": ("resource_link",)}


def downgraded(method: str, result: Result, revision: str) -> bytes:
    """Nearly every result needs no change, and passes as the bytes that it came in."""
    raw = result.raw
    if method == "tools/list":
        listed = result.json()
        return msgspec.json.encode(listed | {"tools": list(map(_tool, listed["tools"]))})
    if method not in ("tools/call", "prompts/get"):
        return raw
    lacking = _LACKING.get(revision, ())
    too_new = lacking and any(kind.encode() in raw for kind in lacking)
    if not too_new and (b'"structuredContent"' not in raw or _is_object(raw)):
        return raw

    value = result.json()
    if not isinstance(value.get("structuredContent", {}), dict):
        text = msgspec.json.encode(value.pop("structuredContent")).decode()
        value["content"] = value.get("content") or [{"type": "text", "text": text}]
    if isinstance(value.get("content"), list):
        value["content"] = [_block(block, lacking) for block in value["content"]]
    for message in value["messages"] if isinstance(value.get("messages"), list) else ():
        if "content" in section(message):
            message["content"] = _block(message["content"], lacking)
    return msgspec.json.encode(value)


class _Structured(msgspec.Struct, rename="camel"):
    structured_content: msgspec.Raw = msgspec.Raw(b"{}")


def _is_object(raw: bytes) -> bool:
    return memoryview(msgspec.json.decode(raw, type=_Structured).structured_content)[0] == ord("{")


def _tool(tool: Json) -> Json:
    """Before the newest revision, a structured result had to be an object."""
    if section(tool, "outputSchema").get("type") != "object":
        tool.pop("outputSchema", None)
    return tool


def _block(block: object, lacking: tuple[str, ...]) -> object:
    fields = section(block)
    if fields.get("type") not in lacking:
        return block
    text = fields.get("uri") or f"[{fields.get('mimeType')}, which this client cannot be sent]"
    return {"type": "text", "text": str(text)}
