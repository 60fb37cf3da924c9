"""Recognizes English and Chinese text in pictures. The models come with `rapidocr`."""

from functools import cache
from typing import Any

_MIN_SIDE = 32
_MIN_AREA = 20_000  # below this it is an icon or a bullet


def read_picture(picture: Any) -> str:
    """Return the text in a Pillow image. Boxes side by side make one line, as in a table's row."""
    if min(picture.size) < _MIN_SIDE or picture.width * picture.height < _MIN_AREA:
        return ""
    found = _engine()(picture if picture.mode == "RGBA" else picture.convert("RGB"))
    lines: list[list[str]] = []
    bottom = -1.0
    for box, text in zip(found.boxes, found.txts, strict=True) if found.txts else ():
        if box[:, 1].mean() > bottom:
            lines.append([])
            bottom = box[:, 1].max()
        lines[-1].append(text)
    return "\n".join(map(" ".join, lines))


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # By default a small picture is enlarged many times over, which is slow and finds stray marks.
    return RapidOCR(params={"Global.log_level": "critical", "Det.limit_side_len": _MIN_SIDE})
