"""Characters that a model reads and a person does not see."""

import re
from typing import Any

_ALWAYS = (
    "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b\u200e\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e0fff"
)
# Emoji and some scripts need joiners and variation selectors, but not after ASCII or in rows.
_JOINING = "[\u200c\u200d\ufe00-\ufe0f]"
_HIDDEN = re.compile(f"[{_ALWAYS}]+|(?<![^\x00-\x7f]){_JOINING}+(?!\u20e3)|{_JOINING}{{3,}}")
_PROSE = ("description", "title")


def visible(text: str) -> str:
    return _HIDDEN.sub(lambda run: "".join(f"<U+{ord(each):04X}>" for each in run[0]), text)


def revealed(value: Any, key: str = "") -> Any:
    """A definition with the hidden characters of its descriptions and titles written out."""
    if isinstance(value, dict):
        return {name: revealed(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [revealed(item) for item in value]
    return visible(value) if key in _PROSE and isinstance(value, str) else value
