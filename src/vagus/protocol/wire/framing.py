"""Cuts a stream of bytes into lines or server-sent events, however it arrives in chunks."""

from msgspec import Struct

from vagus.protocol.wire.messages import MAX_MESSAGE_BYTES

_END_BYTES = 200
_BOM = b"\xef\xbb\xbf"


class Oversized(bytes):
    """A line or an event that passed the size limit. Only its two ends are kept."""


class LineSplitter:
    """An incremental splitter of lines, whose buffer stays within a limit."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._overflowed = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the lines that this chunk completes, without their newlines."""
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if len(chunk) > self._limit:
            lines = [self._finish(line) for line in lines]
        elif lines and self._partial:
            lines[0] = self._finish(lines[0])
        if rest:
            self._extend(rest)
        return lines

    def _extend(self, part: bytes) -> None:
        self._partial += part
        if self._overflowed or len(self._partial) > self._limit:
            self._overflowed = True
            del self._partial[_END_BYTES:-_END_BYTES]

    def _finish(self, part: bytes) -> bytes:
        self._extend(part)
        line = Oversized(self._partial) if self._overflowed else bytes(self._partial)
        self._partial, self._overflowed = bytearray(), False
        return line


class SseEvent(Struct, frozen=True):
    """One server-sent event."""

    name: str
    data: bytes


class SseParser:
    """A parser of `text/event-stream`, as the HTML standard defines it."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self.last_id: str | None = None  # where to resume
        self.retry_seconds: float | None = None  # how long to wait before that
        self._limit = limit
        self.restart()

    def restart(self) -> None:
        """Prepare for a new response: drop an unfinished event, and keep the last event id."""
        self._lines = LineSplitter(self._limit + len(_BOM + b"data: "))
        self._data = bytearray()
        self._name = ""
        self._id = self.last_id
        self._overflowed = False
        self._after_return = False
        self._bom = _BOM  # which only the first line may begin with

    def feed(self, chunk: bytes) -> list[SseEvent]:
        """Return the events that this chunk completes."""
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for line in self._lines.feed(chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
            bare, self._bom = line.removeprefix(self._bom), b""
            if bare:
                self._parse_field(bare, truncated=isinstance(line, Oversized))
            elif event := self._dispatch():
                events.append(event)
        return events

    def _parse_field(self, line: bytes, *, truncated: bool) -> None:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data += value + b"\n"
            if self._overflowed or truncated or len(self._data) > self._limit + 1:
                self._overflowed = True
                del self._data[_END_BYTES:-_END_BYTES]
        elif field == b"event":
            self._name = value.decode(errors="replace")
        elif field == b"id" and b"\0" not in value:
            self._id = value.decode(errors="replace") or None
        elif field == b"retry" and value.isdigit() and len(value) < 10:
            self.retry_seconds = int(value) / 1000

    def _dispatch(self) -> SseEvent | None:
        del self._data[-1:]
        data = Oversized(self._data) if self._overflowed else bytes(self._data)
        event = SseEvent(self._name or "message", data) if data else None
        self._data, self._name, self._overflowed = bytearray(), "", False
        self.last_id = self._id
        return event
