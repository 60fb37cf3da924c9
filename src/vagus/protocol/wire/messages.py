"""JSON-RPC messages to and from bytes. A result stays the bytes that it came in."""

import json
import re
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw, Struct

from vagus.errors import VagusError
from vagus.protocol.wire.errors import INTERNAL_ERROR, RpcError

MAX_MESSAGE_BYTES = 64 * 2**20
MAX_DEPTH = 200
TOO_LARGE = f"it is larger than the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"

Id = int | str


class MalformedMessage(VagusError):
    """The bytes are not a JSON-RPC message. The text is a clause that says why."""


class RpcMessage(Struct, frozen=True, gc=False):
    """A request (`method` and `id`), a notification (`method` alone) or a response."""

    id: Id | None = None
    method: str | None = None
    params: dict[str, Any] | None = None
    result: Raw = Raw()  # empty if there is none; otherwise valid UTF-8 on one line
    error: Any = None

    def failure(self) -> RpcError:
        """Return the message's `error` as an exception, however loosely it was written."""
        error = self.error if isinstance(self.error, dict) else {"message": self.error}
        code = error.get("code")
        return RpcError(
            code if type(code) is int else INTERNAL_ERROR,
            str(error.get("message") or "The server gave an error without a message."),
            error.get("data"),
        )


_decode = msgspec.json.Decoder(RpcMessage | list[RpcMessage]).decode
_encode = msgspec.json.Encoder().encode

_NEWLINE, _RETURN = b"\n\r"  # as numbers, which `in` finds five times as fast
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes


def decode(data: bytes) -> RpcMessage | list[RpcMessage]:
    """Decode one message or a batch, or raise MalformedMessage.

    Invalid UTF-8 and lone surrogates become U+FFFD, and NaN and Infinity become null.
    """
    if len(data) > MAX_DEPTH and is_too_deep(data):
        raise MalformedMessage(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        if not data.isascii():
            data.decode()  # msgspec does not check the text inside a `Raw`
        message: RpcMessage | list[RpcMessage] = _decode(data)
        if _NEWLINE in data or _RETURN in data:  # in valid JSON these are only ever white space
            message = _decode(data.translate(None, b"\r\n"))
    except msgspec.ValidationError as error:
        raise MalformedMessage(f"it is not JSON-RPC ({error})") from None
    except ValueError:
        return _decode_leniently(data)
    return message


def _decode_leniently(data: bytes) -> RpcMessage | list[RpcMessage]:
    try:
        text = data.decode("utf-8-sig", "replace")
        value = json.loads(text, strict=False, parse_constant=lambda _: None)
        text = _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))
        message: RpcMessage | list[RpcMessage] = _decode(text)
    except ValueError as error:
        raise MalformedMessage(f"it is not valid JSON ({error})") from None
    return message


def is_too_deep(data: bytes) -> bool:
    """Return whether JSON text is nested deeper than MAX_DEPTH, without parsing it."""
    if data.count(b"{") + data.count(b"[") <= MAX_DEPTH:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    return max(accumulate(memoryview(outside_strings).cast("b")), default=0) > MAX_DEPTH


_VERSION = rb'(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?'
_ID = rb'"id"\s*:\s*(\d{1,18})\s*'
_RESPONSE_HEAD = re.compile(
    rb"\s*\{\s*" + _VERSION + rb"(?:" + _ID + rb",\s*)?" + _VERSION + rb'"(?:result|error)"'
)
_RESPONSE_TAIL = re.compile(_ID + rb'(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*\Z')


def answered_id(data: bytes, likely: int | None = None) -> int | None:
    """Return the id of an undecodable response, judging by its two ends.

    Returns `likely` if the id cannot be found, and None if the bytes do not look like a response.
    """
    if not (head := _RESPONSE_HEAD.match(data)):
        return None
    found = head if head[1] else _RESPONSE_TAIL.search(data[-200:])
    return int(found[1]) if found else likely


def request(id: Id, method: str, params: dict[str, Any]) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def notification(method: str, params: dict[str, Any] | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method}
    return _encode(message if params is None else message | {"params": params})


def response(id: Id, result: bytes) -> bytes:
    """Encode a response around a result that is already JSON."""
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (_encode(id), result)


def error_response(id: Id | None, error: RpcError) -> bytes:
    body = {"code": error.code, "message": error.message}
    if error.data is not None:
        body["data"] = error.data
    return _encode({"jsonrpc": "2.0", "id": id, "error": body})
