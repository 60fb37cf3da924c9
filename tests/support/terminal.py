"""`vagus` in a real pseudo-terminal."""

import re

import pexpect

from tests.support.command import VAGUS

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class Screen(pexpect.spawn):
    def __init__(self, *words, cwd=None):
        super().__init__(
            VAGUS,
            list(map(str, words)),
            cwd=cwd,
            encoding="utf-8",
            timeout=90,
            dimensions=(40, 120),
        )
        self.delaybeforesend = None
        self.raw = ""

    def close(self, force=True):
        """Wait for the killed command. Pexpect gives it 0.1 s, too little on a busy machine."""
        try:
            super().close(force)
        except pexpect.ExceptionPexpect:
            self.wait()
            super().close(force)

    def until(self, text):
        """Wait for some text, and return what was shown since the last wait, without colours."""
        self.expect_exact(text)
        self.raw += self.before + text
        return _ESCAPES.sub("", self.before + text)

    def answer(self, question, reply):
        shown = self.until(question)
        self.send(f"{reply}\r")
        return shown

    def finish(self):
        """The exit status."""
        self.expect(pexpect.EOF)
        self.raw += self.before
        return self.wait()
