"""Recognizes English and Chinese text in pictures. The models come with `rapidocr`."""

import io
from functools import cache
from typing import Any

from vagus.toolbox.documents.alignment import TextBox, arrange
from vagus.toolbox.documents.blocks import Block, Doubt

_MIN_SIDE = 32
_MIN_AREA = 20_000  # below this it is an icon or a bullet


def read_picture(picture: Any, page: int | None = None) -> list[Block]:
    """Return the paragraphs and tables in a Pillow image."""
    if min(picture.size) < _MIN_SIDE or picture.width * picture.height < _MIN_AREA:
        return []
    found = _engine()(picture if picture.mode == "RGBA" else picture.convert("RGB"))
    if not found.txts:
        return []
    import numpy as np

    # A page that lay askew on the scanner is turned level, by the slope of its lines.
    across, down = (found.boxes[:, 1] - found.boxes[:, 0]).sum(axis=0)
    level = found.boxes @ (np.array([[across, -down], [down, across]]) / np.hypot(across, down))
    boxes = [
        TextBox(text, *corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())
        for corners, text in zip(level, found.txts, strict=True)
    ]
    return list(arrange(boxes, page))


def read_embedded_picture(content: bytes, page: int | None = None) -> list[Block]:
    """Return what a picture inside a document says. A vector drawing cannot be read."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content)) as picture:
            return read_picture(picture, page)
    except (OSError, ValueError):
        return [Doubt("A drawing here could not be read. It may hold text or a table.", page)]


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # By default a small picture is enlarged many times over, which is slow and finds stray marks.
    return RapidOCR(params={"Global.log_level": "critical", "Det.limit_side_len": _MIN_SIDE})
