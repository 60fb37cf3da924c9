"""The outline of a reply: its parts in order, with reasoning and signatures but no arguments.

It is stored with the run, in the form in which `pydantic_ai` writes a response. A "native" part is
Vagus's own addition: an item that the provider made for itself, and wants back as it is.
"""

from vagus.events import Reply
from vagus.protocol.result import Json


def parts_of(reply: Reply) -> list[Json]:
    """Return the parts of a reply's outline, filled in. The reply's text and calls prevail."""
    parts: list[Json] = list((reply.opaque or {}).get("parts", ()))
    slots = [each for each in parts if each["part_kind"] == "tool-call"]
    if text_of(parts) != reply.text:
        parts = [each for each in parts if each["part_kind"] != "text"]
        if reply.text:
            place = parts.index(slots[0]) if slots else len(parts)
            parts.insert(place, {"part_kind": "text", "content": reply.text})
    parts += [{"part_kind": "tool-call"}] * (len(reply.calls) - len(slots))
    calls = iter(reply.calls)
    filled = []
    for part in parts:
        if part["part_kind"] != "tool-call":
            filled.append(part)
        elif call := next(calls, None):
            named = {"tool_name": call.tool, "args": call.arguments, "tool_call_id": call.id}
            filled.append(part | named)
    return filled


def text_of(parts: list[Json]) -> str:
    """Return the text that an outline's parts show."""
    return "".join(each["content"] for each in parts if each["part_kind"] == "text")
