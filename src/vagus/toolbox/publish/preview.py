"""Serves a copy of a site on loopback, so that a browser can check it before it goes live."""

import tempfile
import threading
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from vagus.toolbox.publish.contents import Selection, copy_to


class Preview:
    """One address, which shows the files that it was last given."""

    def __init__(self) -> None:
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def show(self, selection: Selection) -> None:
        """Serve a copy, so that no later change reaches a browser without another call."""
        copy = tempfile.TemporaryDirectory(prefix="vagus-preview-")
        copy_to(selection, site := Path(copy.name, "site"))
        self._server.RequestHandlerClass = partial(_Handler, directory=site)
        if self._copy:
            self._copy.cleanup()
        else:
            threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._copy = copy

    def close(self) -> None:
        if self._copy:
            self._server.shutdown()
            self._copy.cleanup()
        self._server.server_close()


class _Handler(SimpleHTTPRequestHandler):
    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        # Another site's page could reach it under a name of its own that points to loopback.
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
            return False
        return True

    def do_GET(self) -> None:
        if self.path == "/favicon.ico" and not Path(self.translate_path(self.path)).exists():
            self.send_response(HTTPStatus.NO_CONTENT)  # or every check would report an error
            self.end_headers()
        else:
            super().do_GET()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
