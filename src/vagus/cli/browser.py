"""Takes the user to a login page, and reads the address that they paste back."""

import os
import sys
import threading
from collections.abc import Awaitable, Callable

from vagus.cli.output import note
from vagus.cli.user_input import ask, can_ask, piped_lines

_PASTE = "If the browser is on another machine, paste the address that it ends at: "
_MAX_ADDRESS_CHARACTERS = 64 * 2**10


async def open_login_page(url: str, *, browser: bool) -> str | None:
    _show(url, browser=browser)
    return await (_typed() if can_ask() else _piped())


def redirect_handler() -> Callable[[str], Awaitable[str | None]] | None:
    """For a call that needs more scopes than its login has. None if nobody is there."""
    return _visit_for_call if can_ask() or os.environ.get("BROWSER") else None


async def _visit_for_call(url: str) -> str | None:
    note("A server needs more permissions for this call.", "yellow")
    _show(url, browser=True)
    return await _typed() if can_ask() else None


def _show(url: str, *, browser: bool) -> None:
    note(f"Log in at:\n\n{url}\n", "bold")
    # Without a desktop, Python would start a text browser in this very terminal.
    named = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if browser and (named or sys.platform in ("darwin", "win32")):
        import webbrowser

        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


async def _typed() -> str | None:
    while (address := await ask(_PASTE)) == "":
        pass
    return address and address.strip()


async def _piped() -> str | None:
    note(_PASTE)
    return (await anext(piped_lines(_MAX_ADDRESS_CHARACTERS), "")).strip() or None
