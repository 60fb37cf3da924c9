# /// script
# requires-python = ">=3.11"
# dependencies = ["pexpect==4.9.0", "pyte==0.8.2", "termtosvg-ng==1.4.1"]
# ///
"""Records the README's terminal session: uv run scripts/record_session.py [--output FILE]

It types into a real shell, which has this checkout's `vagus` and a new Vagus home. The model is the
embedded one, unless $VAGUS_MODEL names another. Waits are shortened, and nothing else is edited.
No recording is saved if the task goes wrong, or if the screen shows a path of this machine.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pexpect
import pyte
from environment import BIN, ROOT

COLUMNS, ROWS = 100, 28
KEY_SECONDS = 0.04
REST_SECONDS = 0.3
LONGEST_WAIT_SECONDS = 1  # in the recording, while nothing but a spinner moves
TIMEOUT_SECONDS = 1200
RENDERING = "--template=window_frame --theme=xterm --min-frame-duration=100 --loop-delay=5000"

CONFIG = '{"name": "ledger", "port": 8431, "debug": false}\n'
TASK = "Find the port number in config.json and write it to port.txt."

SPINNER = re.compile("[\u2800-\u28ff].*")
CURSOR_REQUEST = "\x1b[6n"


class Terminal:
    """A shell in a pseudo-terminal, with its screen and its output as asciicast events."""

    def __init__(self, shell):
        self.events = []
        self._shell = shell
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.Stream(self._screen)
        self._clock = 0.0
        self._still_for = 0.0

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display)

    def enter(self, line, *, until, pause=0.5):
        """Type a line, wait for one of some prompts, and leave time to read. Return that prompt."""
        for key in line:
            self._shell.send(key)
            self._read(KEY_SECONDS)
        self.wait_for(lambda shown: shown.endswith(line))
        self._shell.send("\r")
        prompt = self.wait_for(lambda shown: shown in until)
        self._clock += pause
        return prompt

    def wait_for(self, accepts):
        """Return the cursor's line, once `accepts` takes it and the screen is at rest."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            self._read(0.1)
            line = self._screen.display[self._screen.cursor.y].rstrip()
            if accepts(line) and self._still_for > REST_SECONDS:
                return line
            if time.monotonic() > deadline:
                self.fail("The session is stuck.")

    def fail(self, reason):
        sys.exit(f"{self.text.rstrip()}\n\n{reason} Nothing was saved.")

    def _read(self, seconds):
        before = SPINNER.sub("", self.text)
        time.sleep(seconds)
        self._clock += seconds if self._still_for < LONGEST_WAIT_SECONDS else 0
        self._still_for += seconds
        try:
            output = self._shell.read_nonblocking(1 << 16, timeout=0)
        except pexpect.TIMEOUT:
            return
        self.events.append([round(self._clock, 2), "o", output])
        self._stream.feed(output)
        if CURSOR_REQUEST in output:
            self._shell.send(f"\x1b[{self._screen.cursor.y + 1};{self._screen.cursor.x + 1}R")
        if SPINNER.sub("", self.text) != before:
            self._still_for = 0


def act(terminal, project):
    """Give the task, approve its write, and undo it."""
    saved = project / "port.txt"
    terminal.wait_for(lambda shown: shown == "$")
    terminal.enter("cat config.json", until=["$"])
    terminal.enter("vagus chat", until=[">"])
    if terminal.enter(TASK, until=["Allow?", ">"], pause=4) != "Allow?":
        terminal.fail("The model asked for no approval.")
    if terminal.enter("y", until=["Allow?", ">"], pause=3) != ">":
        terminal.fail("The model asked for a second approval.")
    if not saved.exists() or "8431" not in saved.read_text(encoding="utf-8"):
        terminal.fail("The model did not save the port.")
    terminal.enter("/exit", until=["$"])
    run = re.findall(r"vagus chat (\w+)", terminal.text)[-1]
    terminal.enter(f"vagus undo {run}", until=["$"], pause=2)
    terminal.enter("ls", until=["$"])
    if saved.exists():
        terminal.fail("The undo left the file.")


def record(folder):
    """Return the session's events."""
    home, project = folder / "home", folder / "ledger"
    home.mkdir()
    project.mkdir()
    (home / "vagus.json").write_text('{"model": "local"}', encoding="utf-8")
    (project / "config.json").write_text(CONFIG, encoding="utf-8")
    environment = os.environ | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "VAGUS_HOME": str(home),
        "VAGUS_SKILLS": "",
        "HISTFILE": "",
        "PS1": "$ ",
        "TERM": "xterm",
    }
    environment.pop("NO_COLOR", None)
    options = {"cwd": project, "env": environment, "dimensions": (ROWS, COLUMNS)}
    with pexpect.spawn("bash --norc", encoding="utf-8", **options) as shell:
        shell.delaybeforesend = None
        terminal = Terminal(shell)
        act(terminal, project)
    output = "".join(text for _, _, text in terminal.events)
    for path in (folder, ROOT, Path.home()):
        if str(path) in output:
            terminal.fail(f"The screen showed {path}.")
    return terminal.events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "session.svg")
    output = parser.parse_args().output
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        lines = [{"version": 2, "width": COLUMNS, "height": ROWS}, *record(folder)]
        cast = folder / "session.cast"
        cast.write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
        subprocess.run(["termtosvg-ng", "render", cast, output, *RENDERING.split()], check=True)


if __name__ == "__main__":
    main()
