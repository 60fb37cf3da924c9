"""One request in one wire format: what lies below `remote.RemoteModel`.

A provider is handed a request whose names and schemas are already legal for it. It makes one
attempt, and reports what came back without judging it.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Protocol

from msgspec import Struct

from vagus.events import Usage
from vagus.models.model import Request

IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
CONNECT_SECONDS = 15
SILENCE_SECONDS = 600
MAX_REPLY_BYTES = 128 * 2**20  # of the stream, where each token takes a few hundred


class RawCall(Struct, frozen=True):
    name: str
    arguments: str | dict[str, Any]
    id: str = ""
    cut: bool = False  # the reply ended inside it


class Completion(Struct, frozen=True, kw_only=True):
    text: str
    calls: tuple[RawCall, ...]
    usage: Usage
    cut: bool
    opaque: Any = None


class Cause(Enum):
    PASSING = auto()  # a rate limit, an overloaded server, a broken stream
    UNREACHABLE = auto()
    SILENT = auto()
    OVERFLOW = auto()
    KEY = auto()
    NAME = auto()
    REJECTED = auto()  # something in this request
    FINAL = auto()


class Failure(Exception):
    """One attempt failed. The message is the provider's own, where it gave one."""

    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after = retry_after


def broken_off() -> Failure:
    return Failure(Cause.PASSING, "its reply broke off before the end")


def filtered() -> Failure:
    return Failure(Cause.FINAL, "the provider's content filter stopped the reply")


def too_large() -> Failure:
    return Failure(Cause.FINAL, f"its reply passed the limit of {MAX_REPLY_BYTES // 2**20} MiB")


class Traits(Struct, frozen=True, kw_only=True):
    url: str
    context_tokens: int | None = None
    media_types: frozenset[str] = IMAGE_TYPES


class Provider(Protocol):
    @property
    def traits(self) -> Traits: ...

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Completion:
        """Raises Failure."""

    async def close(self) -> None: ...
