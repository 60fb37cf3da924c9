"""Has the toolbox, in a process of its own, say how an uploaded or a produced file begins."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec import Struct

from vagus.errors import VagusError
from vagus.runs.programs import LimitedOutput, run_program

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
    found, problem = LimitedOutput(_MAX_PREVIEW_BYTES), LimitedOutput(1000)
    suffix = Path(name).suffix
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"file{suffix if suffix[1:].isalnum() else ''}"[:20])
        await asyncio.to_thread(shutil.copyfile, path, copy)
        reader = [sys.executable, "-P", "-m", "vagus.toolbox.file_preview", copy.name]
        try:
            async with asyncio.timeout(PREVIEW_SECONDS):
                status = await run_program(reader, Path(folder), stdout=found, stderr=problem)
        except TimeoutError:
            raise VagusError(f"Reading {name} took more than {PREVIEW_SECONDS} s.") from None
    if status or found.left_out:
        cause = problem.text().replace(copy.name, name) or "It is too large."
        raise VagusError(f"{name} cannot be shown. {cause}")
    return msgspec.json.decode(found.text(), type=FilePreview)
