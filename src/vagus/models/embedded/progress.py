"""Reports the progress of a model's download, conversion and reading on stderr."""

import shutil
import sys
import time

from tqdm import tqdm

_LAYOUT = "{desc} {percentage:3.0f}% |{bar}| {n_fmt}B of {total_fmt}B, {remaining} left"
_TOKENS_LAYOUT = "{desc} {percentage:3.0f}% |{bar}| {n} of {total} tokens, {remaining} left"


def print_status(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def format_size(size: float) -> str:
    """Format a number of bytes as MB or GB."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


class ProgressBar:
    """A progress bar that is redrawn in a terminal, and otherwise prints a line every 10%."""

    def __init__(self, label: str, total: int, *, done: int = 0, in_tokens: bool = False) -> None:
        self._label = label
        self._layout = _TOKENS_LAYOUT if in_tokens else _LAYOUT
        self._total = max(total, 1)
        self._done = self._done_before = done
        self._started = time.monotonic()
        self._in_terminal = sys.stderr.isatty()
        self._steps = 500 if self._in_terminal else 10
        self._shown_step = -1

    def advance(self, size: int) -> None:
        self.move_to(self._done + size)

    def move_to(self, done: int) -> None:
        self._done = min(done, self._total)
        step = self._done * self._steps // self._total
        if step == self._shown_step:
            return
        self._shown_step = step
        line = tqdm.format_meter(
            self._done,
            self._total,
            time.monotonic() - self._started,
            ncols=min(shutil.get_terminal_size().columns - 1, 79),
            prefix=self._label,
            ascii=not self._in_terminal,
            unit_scale=True,
            initial=self._done_before,
            bar_format=self._layout,
        )
        redrawn = self._in_terminal and self._done < self._total
        print(line, end="\r" if redrawn else "\n", file=sys.stderr, flush=True)
