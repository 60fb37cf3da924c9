"""An HTTP response as a tool's result. No I/O."""

import base64
import re
from contextlib import suppress

import msgspec
from msgspec import Struct

from vagus.protocol.result import Json, Result
from vagus.sources.openapi.operations import Operation, is_json

MAX_ERROR_CHARACTERS = 4000
MAX_HEADERS = 50
HEADERS_KEY = "vagus/headers"  # in a result's `_meta`

# These carry a part of the answer, whether or not the document declares them.
_ANSWER_HEADERS = ("location", "content-location", "link", "retry-after", "x-total-count")
_CREDENTIAL = re.compile(r"cookie|auth(?!or\b)|secret|passw|session|[cx]srf|jwt|bearer|credential")
_TOKEN = re.compile(r"token|key")
_NOT_A_CREDENTIAL = re.compile(r"next|prev|page|continu|cursor|sync|idempotency|limit|remaining")

_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "audio/")
_ADVICE = {401: ' Check "auth" or "headers" in this server\'s entry.'}


class HttpResponse(Struct, frozen=True, kw_only=True):
    """An HTTP response that has been read whole."""

    url: str  # without its query, which may hold a key
    status: int
    reason: str
    media_type: str
    charset: str | None
    headers: dict[str, str]  # by their names in lower case
    content: bytes

    @property
    def location(self) -> str | None:
        return self.headers.get("location")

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


def with_headers(result: Result, response: HttpResponse, operation: Operation) -> Result:
    """Add to a result the headers that are a part of the answer, for a model and for a program."""
    key_header = operation.key[1].lower() if operation.key else ""
    wanted = dict.fromkeys([*_ANSWER_HEADERS, *operation.headers_of(response.status)])
    names = [
        name
        for name in wanted
        if name in response.headers and name != key_header and not _is_credential(name)
    ]
    if not names:
        return result
    headers = {
        name: response.headers[name].encode(errors="replace").decode()
        for name in names[:MAX_HEADERS]
    }
    lines = "".join(f"\n{name.title()}: {value}" for name, value in headers.items())
    whole = result.json()
    whole["content"].append({"type": "text", "text": f"Response headers:{lines}"})
    if not response.content and response.succeeded:
        whole["structuredContent"] = {"headers": headers}
    return Result.of(whole | {"_meta": {HEADERS_KEY: headers}})


def _is_credential(header: str) -> bool:
    """Judge by its name. A token that names the next page is none."""
    is_token = _TOKEN.search(header) and not _NOT_A_CREDENTIAL.search(header)
    return bool(is_token or _CREDENTIAL.search(header))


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
