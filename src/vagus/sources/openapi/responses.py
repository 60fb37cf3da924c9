"""An HTTP response as a tool's result. No I/O."""

import base64
from contextlib import suppress

import msgspec
from msgspec import Struct

from vagus.protocol.result import Json, Result
from vagus.sources.openapi.operations import is_json

MAX_ERROR_CHARACTERS = 4000

_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "audio/")
_ADVICE = {401: ' Check "auth" or "headers" in this server\'s entry.'}


class HttpResponse(Struct, frozen=True, kw_only=True):
    """An HTTP response that has been read whole."""

    url: str  # without its query, which may hold a key
    status: int
    reason: str
    media_type: str
    charset: str | None
    location: str | None
    content: bytes

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    def status_line(self) -> str:
        """Return the status as a sentence, with advice if the request failed."""
        moved = f" It points to {self.location}, which was not followed." if self.location else ""
        advice = "" if self.succeeded else _ADVICE.get(self.status, moved)
        return f"HTTP {self.status} {self.reason}".strip() + f".{advice}"


def failure_text(response: HttpResponse) -> str:
    """Return a failed response's status and the start of its body."""
    return f"{response.status_line()}\n{_text(response) or ''}"[:MAX_ERROR_CHARACTERS].strip()


def result_of(response: HttpResponse) -> Result:
    """Convert a successful response to a tool result: structured, text or binary."""
    if not response.content:
        return Result.text(response.status_line())
    text = None if response.media_type.startswith(_MEDIA) else _text(response)
    if text is None:
        return Result.of({"content": [_binary(response)], "isError": False})
    if is_json(response.media_type):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(text.removeprefix("\ufeff"))
            structured = value if isinstance(value, dict) else {"result": value}
            if "\\u" in text:  # a model reads 多云 better than its escapes
                text = msgspec.json.encode(value).decode()
            content = [{"type": "text", "text": text}]
            return Result.of(
                {"content": content, "structuredContent": structured, "isError": False}
            )
    return Result.text(text)


def _text(response: HttpResponse) -> str | None:
    try:
        text = response.content.decode(response.charset or "utf-8")
    except (ValueError, LookupError):
        return None
    return None if "\0" in text else text


def _binary(response: HttpResponse) -> Json:
    data, media_type = base64.b64encode(response.content).decode(), response.media_type
    if media_type.startswith(_MEDIA):
        return {"type": media_type.partition("/")[0], "data": data, "mimeType": media_type}
    return {
        "type": "resource",
        "resource": {"uri": response.url, "mimeType": media_type, "blob": data},
    }
