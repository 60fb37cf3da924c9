"""A server's result, kept as the bytes that it came in so that a relay need not re-encode it."""

import json
from collections.abc import Callable
from typing import Any, Self

import msgspec

from vagus.protocol.wire.errors import OutcomeUnknown

Json = dict[str, Any]


class _Kind(msgspec.Struct, rename="camel", gc=False):
    is_error: Any = None
    result_type: Any = None


_decode_kind = msgspec.json.Decoder(_Kind).decode
_decode = msgspec.json.Decoder(float_hook=float).decode  # the hook lets 1e999 through


class Result(msgspec.Struct, frozen=True):
    raw: bytes  # one JSON object, in valid UTF-8 and on one line
    is_error: bool = False
    needs_input: bool = False  # an `input_required` result: the request is to be continued
    is_task: bool = False  # a task's handle: only a caller that declares the extension gets one
    # Where the server is kept waiting for the input: says that none will come, and ends the call.
    withdraw: Callable[[], None] | None = None

    @classmethod
    def received(cls, raw: bytes) -> Self:
        if raw == b"null":
            raw = b"{}"
        try:
            kind = _decode_kind(raw)
        except msgspec.DecodeError:
            raise OutcomeUnknown(
                "its answer could not be read: the result is not an object."
            ) from None
        return cls(
            raw,
            kind.is_error is True,
            kind.result_type == "input_required",
            kind.result_type == "task",
        )

    @classmethod
    def of(cls, value: Json) -> Self:
        return cls(
            msgspec.json.encode(value),
            value.get("isError") is True,
            value.get("resultType") == "input_required",
        )

    @classmethod
    def text(cls, text: str, *, is_error: bool = False) -> Self:
        return cls.of({"content": [{"type": "text", "text": text}], "isError": is_error})

    @classmethod
    def structured(cls, value: Json) -> Self:
        text = msgspec.json.encode(value).decode()
        content = [{"type": "text", "text": text}]
        return cls.of({"content": content, "structuredContent": value, "isError": False})

    def json(self) -> Json:
        try:
            value: Json = _decode(self.raw)
        except msgspec.ValidationError:
            value = json.loads(self.raw, parse_int=_integer)
        return value


def _integer(digits: str) -> float:
    """One that is too long for Python is infinite, as 1e999 is."""
    try:
        return int(digits)
    except ValueError:
        return float(digits)
