"""The routes to the console's files, which need no token."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

CONSOLE = Path(__file__).parents[1] / "console"

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}


def console_routes() -> list[Route]:
    """Return a route for each file, so that no request's path is ever looked up on disk."""
    files = {f"/console/{it.relative_to(CONSOLE).as_posix()}": it for it in CONSOLE.rglob("*.*")}
    files["/"] = CONSOLE / "index.html"
    return [Route(path, partial(_serve_file, file)) for path, file in files.items()]


def _serve_file(file: Path, request: Request) -> Response:
    return Response(file.read_bytes(), media_type=_MEDIA_TYPES.get(file.suffix))
