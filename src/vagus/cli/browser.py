"""Opens an OAuth login page, and reads the redirect URL if the user pastes it."""

import os
import sys
import threading
from collections.abc import Awaitable, Callable

from vagus.cli.output import note
from vagus.cli.user_input import ask, can_ask, piped_lines

_PASTE_PROMPT = "If the browser is on another machine, paste the address that it ends at: "
_MAX_ADDRESS_CHARACTERS = 64 * 2**10


async def open_login_page(url: str, *, browser: bool) -> str | None:
    """Show the login page, and return the redirect URL that the user pastes, if any."""
    _show_login_page(url, browser=browser)
    return await (_ask_redirect_url() if can_ask() else _read_redirect_url())


def redirect_handler() -> Callable[[str], Awaitable[str | None]] | None:
    """Return the login handler for a call that needs more scopes, or None if no user is there."""
    return _request_more_scopes if can_ask() or os.environ.get("BROWSER") else None


async def _request_more_scopes(url: str) -> str | None:
    note("A server needs more permissions for this call.", "yellow")
    _show_login_page(url, browser=True)
    return await _ask_redirect_url() if can_ask() else None


def _show_login_page(url: str, *, browser: bool) -> None:
    note(f"Log in at:\n\n{url}\n", "bold")
    # Without a desktop, Python would start a text browser in this very terminal.
    has_browser = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if browser and (has_browser or sys.platform in ("darwin", "win32")):
        import webbrowser

        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


async def _ask_redirect_url() -> str | None:
    while (address := await ask(_PASTE_PROMPT)) == "":
        pass
    return address and address.strip()


async def _read_redirect_url() -> str | None:
    note(_PASTE_PROMPT)
    return (await anext(piped_lines(_MAX_ADDRESS_CHARACTERS), "")).strip() or None
