"""Shows the chat's prompt at once, while the rest of Vagus is still being imported.

Until the line editor takes its place, the terminal itself echoes and edits what is typed, and
keeps it for the editor. This module must import nothing slow.
"""

import os
import sys

_SAVE_CURSOR, _ERASE_FROM_SAVED = "\x1b7", "\x1b8\x1b[J"

_is_shown = False


def show(argv: list[str]) -> None:
    """Show the prompt, if this command line begins a chat on a terminal that keeps typed keys."""
    global _is_shown
    if argv[:1] != ["chat"] or {"-h", "--help", "--version"} & set(argv):
        return
    if os.name == "posix" and all(map(os.isatty, range(3))) and os.environ.get("TERM") != "dumb":
        _is_shown = True
        print(f"{_SAVE_CURSOR}> ", end="", file=sys.stderr, flush=True)


def erase() -> None:
    """Take the prompt off the screen, before anything else is written there."""
    global _is_shown
    if _is_shown:
        _is_shown = False
        print(_ERASE_FROM_SAVED, end="", file=sys.stderr, flush=True)
