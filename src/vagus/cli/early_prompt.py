"""Shows the chat's prompt at once, while the rest of Vagus is still being imported.

Until the line editor takes its place, a thread echoes the keys and keeps them for the editor. The
terminal's own line editing would not do: it makes each line of a paste a message or a command,
drops Ctrl-D, and erases half of a Chinese character. This module must import nothing slow.
"""

import codecs
import os
import re
import select
import sys
import threading

_CLEAR_ROW = "\r\x1b[K"
_MARK_PASTES, _UNMARK_PASTES = "\x1b[?2004h", "\x1b[?2004l"
_SEQUENCE = r"\x1b(?:\[[0-?]*[@-~]|O.)"  # an arrow key, or the mark around a paste


class _EarlyPrompt:
    """A prompt of one row, which holds the terminal until it is closed."""

    def __init__(self) -> None:
        import termios

        self._decoder = codecs.getincrementaldecoder(sys.stdin.encoding)("replace")
        self._keys = ""
        self._line: list[str] = []
        self._closing, self._close = os.pipe()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._mode = termios.tcgetattr(0)
        *flags, local, in_speed, out_speed, characters = termios.tcgetattr(0)
        characters[termios.VMIN], characters[termios.VTIME] = 1, 0
        local &= ~(termios.ICANON | termios.ECHO)
        termios.tcsetattr(0, termios.TCSANOW, [*flags, local, in_speed, out_speed, characters])
        self._reader.start()

    def close(self) -> str:
        """Leave the terminal as it was found, and return the keys that were pressed."""
        import termios

        os.close(self._close)
        self._reader.join()
        os.close(self._closing)
        try:
            termios.tcsetattr(0, termios.TCSANOW, self._mode)
            _write(_UNMARK_PASTES + _CLEAR_ROW)
        except (termios.error, OSError):  # its window was closed
            return ""
        return self._keys

    def _read(self) -> None:
        try:
            _write(f"{_MARK_PASTES}> ")
            while 0 in select.select([0, self._closing], [], [])[0] and (data := os.read(0, 4096)):
                keys = self._decoder.decode(data)
                self._keys += keys
                self._echo(keys)
        except OSError:  # its window was closed
            return

    def _echo(self, keys: str) -> None:
        for key in re.sub(_SEQUENCE, "", keys):
            if key in "\b\x7f":
                del self._line[-1:]
            elif key.isspace() or key.isprintable():
                self._line.append(" " if key.isspace() else key)
        room = max(1, (os.get_terminal_size(2).columns or 80) // 2 - 2)  # if all are wide
        _write(f"{_CLEAR_ROW}> {''.join(self._line[-room:])}")


_shown: _EarlyPrompt | None = None
_typed = ""


def show(argv: list[str]) -> None:
    """Show the prompt, if this command line begins a chat on a POSIX terminal."""
    global _shown
    if argv[:1] != ["chat"] or {"-h", "--help", "--version"} & set(argv):
        return
    if os.name == "posix" and all(map(os.isatty, range(3))) and os.environ.get("TERM") != "dumb":
        _shown = _EarlyPrompt()


def erase() -> None:
    """Take the prompt off the screen, before anything else uses the terminal."""
    global _shown, _typed
    shown, _shown = _shown, None
    if shown:
        _typed = shown.close()


def take_keys() -> str:
    """Erase the prompt, and hand over what was typed at it."""
    global _typed
    erase()
    keys, _typed = _typed, ""
    return keys


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
