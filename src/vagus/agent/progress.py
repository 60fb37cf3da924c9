"""Turns a server's progress and log notifications into events, at a limited rate."""

import time
from collections.abc import Callable

import msgspec
from msgspec import Struct

from vagus.events import Notice, Progress
from vagus.protocol.result import Json

BURST_REPORTS = 50  # for each call; after that, one in every REPORT_INTERVAL_SECONDS
REPORT_INTERVAL_SECONDS = 0.5
MAX_REPORT_CHARACTERS = 1000

_QUIET_LEVELS = ("debug", "info", "notice")


class _Progress(Struct):
    progress: float
    total: float | None = None
    message: str | None = None


class ProgressReporter:
    """Receives the notifications of one call, and posts `Progress` and `Notice` events."""

    def __init__(
        self,
        call_id: str,
        tool: str,
        mask: Callable[[str], str],
        post: Callable[[Progress | Notice], object],
    ) -> None:
        self._call_id = call_id
        self._tool = tool
        self._mask = mask  # applied before truncation, which could cut a secret in two
        self._post = post
        self._count = 0
        self._last_report_at = 0.0

    def on_notification(self, method: str, params: Json) -> None:
        now = time.monotonic()
        if self._count >= BURST_REPORTS and now - self._last_report_at < REPORT_INTERVAL_SECONDS:
            return
        if event := self._to_event(method, params):
            self._count, self._last_report_at = self._count + 1, now
            self._post(event)

    def _to_event(self, method: str, params: Json) -> Progress | Notice | None:
        if method == "notifications/message" and params.get("level") not in _QUIET_LEVELS:
            text = self._mask(f"{self._tool}: {params.get('data')}")
            return Notice(text[:MAX_REPORT_CHARACTERS])
        if method != "notifications/progress":
            return None
        try:
            report = msgspec.convert(params, _Progress)
        except msgspec.ValidationError:
            return None
        message = self._mask(report.message or "")[:MAX_REPORT_CHARACTERS]
        return Progress(self._call_id, report.progress, report.total, message)
