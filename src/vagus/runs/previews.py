"""Previews of uploaded and produced files. The toolbox makes them, in a process of its own."""

from pathlib import Path

import msgspec
from msgspec import Struct

from vagus.errors import VagusError
from vagus.runs.programs import LimitedOutput, run_reader

PREVIEW_SECONDS = 60
_MAX_PREVIEW_BYTES = 50 << 20


class PreviewTable(Struct):
    name: str
    rows: list[list[str]]


class FilePreview(Struct):
    """How a file begins, in the one of these forms that suits it."""

    pages: list[str] = []  # PNG pictures, as base64
    tables: list[PreviewTable] = []
    markdown: str = ""
    text: str = ""
    partial: bool = False  # the file holds more


async def preview_file(path: Path, name: str) -> FilePreview:
    """Preview a file as the kind that `name` says it is."""
    found = LimitedOutput(_MAX_PREVIEW_BYTES)
    try:
        cause = await run_reader(
            "file_preview", path, name, called=name, seconds=PREVIEW_SECONDS, stdout=found
        )
    except TimeoutError:
        raise VagusError(f"Reading {name} took more than {PREVIEW_SECONDS} s.") from None
    if cause is not None or found.left_out:
        raise VagusError(f"{name} cannot be shown. {cause or 'It is too large.'}")
    return msgspec.json.decode(found.text(), type=FilePreview)
