"""A program that gives letters spare keys of the X display, and prints each one's key code.

xdotool would lend such a key for a moment only, and a busy program would then read another letter
or none. These stay until the next call. If the letters are too many, the first ones get keys.
"""

import sys

from Xlib.display import Display

_UNICODE = 0x1000000  # added to a code point, it gives the key symbol
_FIRST_CODE = 10  # xdotool takes a single digit for that digit's key


def main(letters: str) -> None:
    display = Display()
    count = display.display.info.max_keycode - _FIRST_CODE + 1
    spare = [
        code
        for code, symbols in enumerate(
            display.get_keyboard_mapping(_FIRST_CODE, count), _FIRST_CODE
        )
        if len(used := set(symbols) - {0}) <= 1 and all(each >> 24 == 1 for each in used)
    ]
    for letter, code in zip(letters, spare, strict=False):
        display.change_keyboard_mapping(code, [(_UNICODE + ord(letter),) * 2])
        print(code)
    display.sync()


if __name__ == "__main__":
    main(sys.argv[1])
