"""Turns the files that a user attaches to a message into pictures and texts for the model."""

import asyncio
import base64
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from vagus.agent.context.rendering import image_of
from vagus.errors import ConfigError
from vagus.events import AttachedText, Attachment
from vagus.pictures import picture_format
from vagus.runs.programs import LimitedOutput, run_reader
from vagus.runs.turns import TurnRequest

MAX_ATTACHMENTS = 20
MAX_ATTACHMENT_BYTES = 20 << 20
READER_SECONDS = 120

Attached = Attachment | AttachedText


def message_with(text: str | None, attached: Iterable[Attached]) -> TurnRequest:
    """Return the request that sends a message with these attachments."""
    attached = list(attached)
    if len(attached) > MAX_ATTACHMENTS:
        raise ConfigError(f"A message can have at most {MAX_ATTACHMENTS} attachments.")
    if attached and text is None:
        raise ConfigError("An attachment needs a message to go with.")
    return TurnRequest(
        message=text,
        attachments=tuple(each for each in attached if isinstance(each, Attachment)),
        documents=tuple(each for each in attached if isinstance(each, AttachedText)),
    )


async def attach_file(path: str | os.PathLike[str]) -> Attached:
    """Read a file as an attachment. Raises ConfigError if it cannot be one."""
    name = os.fspath(path)

    def read() -> bytes:
        with Path(name).expanduser().open("rb") as file:
            return file.read(MAX_ATTACHMENT_BYTES + 1)

    try:
        content = await asyncio.to_thread(read)
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"Cannot attach {name}: {getattr(error, 'strerror', error)}.") from error
    real = os.path.realpath(Path(name).expanduser()).encode(errors="replace").decode()
    return replace(await attach_bytes(name, content), path=real)


async def attach_bytes(name: str, content: bytes) -> Attached:
    """Make an attachment of a picture, of text, or of a document's text."""
    name = name.encode(errors="replace").decode()
    if len(content) > MAX_ATTACHMENT_BYTES:
        raise ConfigError(
            f"Cannot attach {name}: it is over the limit of {MAX_ATTACHMENT_BYTES >> 20} MiB. "
            "Name the file in the message instead, so that the agent reads it in parts."
        )
    if picture_format(content):
        if image := image_of({"type": "image", "data": base64.b64encode(content).decode()}):
            return image
        raise ConfigError(f"Cannot attach {name}: models take no picture this large. Shrink it.")
    if b"\0" not in content and not content.startswith(b"%PDF-"):
        with suppress(UnicodeDecodeError):
            return AttachedText(name, content.decode("utf-8-sig"))
    return AttachedText(name, await _document_text(name, content))


async def _document_text(name: str, content: bytes) -> str:
    text = LimitedOutput(MAX_ATTACHMENT_BYTES)
    kind = "file.pdf" if content.startswith(b"%PDF-") else name
    try:
        cause = await run_reader(
            "documents", content, kind, called="it", seconds=READER_SECONDS, stdout=text
        )
    except TimeoutError:
        cause = f"reading it took more than {READER_SECONDS} s."
    if cause is not None:
        raise ConfigError(f"Cannot attach {name}: {cause}")
    return text.text()
