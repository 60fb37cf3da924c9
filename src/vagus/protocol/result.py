"""A server's result, kept as the bytes that it came in so that a relay need not re-encode it."""

from typing import Any, Self

import msgspec

Json = dict[str, Any]


class Result(msgspec.Struct, frozen=True):
    raw: bytes  # one JSON object, in valid UTF-8 and on one line
    is_error: bool = False
    needs_input: bool = False  # an `input_required` result: the request is to be continued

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
        value: Json = msgspec.json.decode(self.raw)
        return value
