"""A server's result, kept as the bytes that it came in so that a relay need not re-encode it."""

import json
from collections.abc import Callable
from typing import Any, Self

import msgspec

from vagus.protocol.wire.errors import OutcomeUnknown

Json = dict[str, Any]

# In the `_meta` of an error result, or the `data` of an error: the call may have taken effect.
OUTCOME = "vagus/outcome"
UNKNOWN_OUTCOME = {OUTCOME: "unknown"}


class _Flags(msgspec.Struct, rename="camel", gc=False):
    is_error: Any = None
    result_type: Any = None


_decode_flags = msgspec.json.Decoder(_Flags).decode
_decode = msgspec.json.Decoder(float_hook=float).decode  # the hook lets 1e999 through


class Result(msgspec.Struct, frozen=True):
    """The result of an MCP request: its JSON bytes, and the flags that decide what happens next."""

    raw: bytes  # one JSON object, in valid UTF-8 and on one line
    is_error: bool = False
    needs_input: bool = False  # an `input_required` result: the request is to be continued
    is_task: bool = False  # a task's handle: only a caller that declares the extension gets one
    # Set if the server keeps the call open for the input. It says that none will come, and ends it.
    withdraw: Callable[[], None] | None = None

    @classmethod
    def received(cls, raw: bytes) -> Self:
        """Wrap the bytes of a server's result, decoding only its flags."""
        if raw == b"null":
            raw = b"{}"
        try:
            flags = _decode_flags(raw)
        except msgspec.DecodeError:
            raise OutcomeUnknown(
                "its answer could not be read: the result is not an object."
            ) from None
        return cls(
            raw,
            flags.is_error is True,
            flags.result_type == "input_required",
            flags.result_type == "task",
        )

    @classmethod
    def of(cls, value: Json) -> Self:
        """Encode a result that was built here."""
        return cls(
            msgspec.json.encode(value),
            value.get("isError") is True,
            value.get("resultType") == "input_required",
        )

    @classmethod
    def text(cls, text: str, *, is_error: bool = False) -> Self:
        """Return a tool result with one text block."""
        return cls.of({"content": [{"type": "text", "text": text}], "isError": is_error})

    @classmethod
    def structured(cls, value: Json) -> Self:
        """Return a tool result with structured content, and the same JSON as text."""
        text = msgspec.json.encode(value).decode()
        content = [{"type": "text", "text": text}]
        return cls.of({"content": content, "structuredContent": value, "isError": False})

    def json(self) -> Json:
        """Decode the whole result."""
        try:
            value: Json = _decode(self.raw)
        except msgspec.ValidationError:
            value = json.loads(self.raw, parse_int=_parse_integer)
        return value


def says_unknown(meta: object) -> bool:
    """Tell whether a result's `_meta`, or an error's `data`, reports an unknown outcome."""
    return isinstance(meta, dict) and meta.get(OUTCOME) == "unknown"


def _parse_integer(digits: str) -> float:
    """Parse a JSON integer. One that is too long for Python is infinite, as 1e999 is."""
    try:
        return int(digits)
    except ValueError:
        return float(digits)
