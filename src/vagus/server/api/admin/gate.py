"""Decides who may use a route under `/v1/admin`, before its body is read, and how often."""

import time
from collections import Counter

from vagus.guard.limits import LimitExceeded
from vagus.server.api.endpoints import MAX_BODY_BYTES
from vagus.server.api.request import ApiRequest

PREFIX = "/v1/admin"
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
MAX_ADMIN_BODY_BYTES = 256 * 1024
PER_MINUTE = 1200  # requests by one caller to one replica
SCANS_PER_MINUTE = 60  # of those that go through a whole table

_READING_POSTS = (f"{PREFIX}/rules/dry-run", f"{PREFIX}/audit/verify")
_SCANS = (*_READING_POSTS, f"{PREFIX}/erasures")
_LIMITED_ELSEWHERE = (("GET", "/v1/usage"), ("DELETE", "/v1/runs/{run_id}"))


def body_limit(route: str) -> int:
    return MAX_ADMIN_BODY_BYTES if route.startswith(PREFIX) else MAX_BODY_BYTES


class AdminGate:
    """Checks the caller's role, and counts their requests in each minute."""

    def __init__(self) -> None:
        self._minute = 0
        self._counts: Counter[tuple[str, int]] = Counter()

    def admit(self, request: ApiRequest, method: str, route: str) -> None:
        """Raise unless the caller may use this route now. Most other routes pass unchecked."""
        if route.startswith(PREFIX):
            if method in ("GET", "HEAD") or route in _READING_POSTS:
                request.require_auditor()
            else:
                request.require_admin()
        elif (method, route) not in _LIMITED_ELSEWHERE:
            return
        minute, second = divmod(int(time.monotonic()), 60)
        if minute != self._minute:
            self._minute, self._counts = minute, Counter()
        limit = SCANS_PER_MINUTE if route in _SCANS else PER_MINUTE
        self._counts[request.caller.name, limit] += 1
        if self._counts[request.caller.name, limit] > limit:
            cause = f"The limit is {limit} such requests a minute. Try again in {60 - second} s."
            raise LimitExceeded(cause, 60 - second)
