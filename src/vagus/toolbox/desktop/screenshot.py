"""A program that waits for the X display to come to rest, and prints it as a PNG."""

import os
import sys
import time

from PIL import ImageChops, ImageGrab

_PAUSE_SECONDS = 0.3
_MAX_PAUSES = 15
_CARET_PIXELS = 4  # a narrower change is only a blinking cursor


def main() -> None:
    display = os.environ["DISPLAY"]
    screen = ImageGrab.grab(xdisplay=display)
    for _ in range(_MAX_PAUSES):
        time.sleep(_PAUSE_SECONDS)
        before, screen = screen, ImageGrab.grab(xdisplay=display)
        left, _, right, _ = ImageChops.difference(before, screen).getbbox() or (0, 0, 0, 0)
        if right - left < _CARET_PIXELS:
            break
    screen.save(sys.stdout.buffer, "PNG")


if __name__ == "__main__":
    main()
