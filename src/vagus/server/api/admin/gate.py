"""Decides who may use a route under `/v1/admin`, before its body is read, and how often."""

from vagus.server.api.endpoints import MAX_BODY_BYTES
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError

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


async def admit(request: ApiRequest, method: str, route: str) -> None:
    """Raise unless the caller may use this route now. Most other routes pass unchecked."""
    if route.startswith(PREFIX):
        if method in ("GET", "HEAD") or route in _READING_POSTS:
            request.require_auditor()
        else:
            request.require_admin()
    elif (method, route) not in _LIMITED_ELSEWHERE:
        return
    what, limit = ("scans", SCANS_PER_MINUTE) if route in _SCANS else ("admin", PER_MINUTE)
    await request.api.limit_rate(what, request.caller.name, limit)


def set_in_file(name: str) -> HttpError:
    """Return the refusal to change something that the config file sets."""
    return HttpError(409, f'"{name}" is set in the config file, and can be changed only there.')
