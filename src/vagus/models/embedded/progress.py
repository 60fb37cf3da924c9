"""Reports the progress of downloads and conversions on stderr."""

import shutil
import sys
import time

from tqdm import tqdm

_LAYOUT = "{desc} {percentage:3.0f}% |{bar}| {n_fmt}B of {total_fmt}B, {remaining} left"


def print_status(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def format_size(size: float) -> str:
    """Format a number of bytes as MB or GB."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


class ProgressBar:
    """A progress bar that is redrawn in a terminal, and otherwise prints a line every 10%."""

    def __init__(self, label: str, total_bytes: int) -> None:
        self._label = label
        self._total = max(total_bytes, 1)
        self._done = 0
        self._started = time.monotonic()
        self._in_terminal = sys.stderr.isatty()
        self._steps = 500 if self._in_terminal else 10
        self._shown_step = -1

    def advance(self, size: int) -> None:
        self._done = min(self._done + size, self._total)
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
            bar_format=_LAYOUT,
        )
        redrawn = self._in_terminal and self._done < self._total
        print(line, end="\r" if redrawn else "\n", file=sys.stderr, flush=True)
