"""Composing a mail in which no argument can become a header or another recipient."""

import mimetypes
import re
from collections.abc import Sequence
from email import encoders
from email.header import Header
from email.message import Message
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, make_msgid
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError

MAX_ATTACHED_BYTES = 25 << 20

# Stricter than the standard: "%" and "!" ask a server to relay, and "=?" starts encoded text.
_ADDRESS = re.compile(r"[\w+'&=#$-]+(\.[\w+'&=#$-]+)*@[a-zA-Z\d-]+(\.[a-zA-Z\d-]+)*", re.ASCII)


def is_address(text: str) -> bool:
    return len(text) <= 254 and _ADDRESS.fullmatch(text) is not None


def compose(
    sender: tuple[str, str] | None,
    to: Sequence[str],
    subject: str,
    body: str,
    attachments: Sequence[Path],
) -> Message:
    for address in to:
        if not is_address(address):
            raise ToolError(
                f"{address!r} is not one bare address. Give each as its own item, "
                'like ["name@example.com"].'
            )
    if re.search("[\0-\x08\n-\x1f\x85\u2028\u2029]", subject):
        raise ToolError("The subject must be one line of text.")
    if sum(path.stat().st_size for path in attachments) > MAX_ATTACHED_BYTES:
        raise ToolError(f"The attachments are over the limit of {MAX_ATTACHED_BYTES >> 20} MiB.")
    message: Message = MIMEText(body, "plain", "utf-8")
    if attachments:
        message = MIMEMultipart(_subparts=[message, *map(_attachment, attachments)])
    if sender:
        message["From"] = formataddr(sender)
        message["Message-ID"] = make_msgid(domain=sender[1].partition("@")[2])
    message["To"] = ",\n ".join(to)
    plain = subject.isascii() and "=?" not in subject
    message["Subject"] = Header(
        subject, "ascii" if plain else "utf-8", header_name="Subject"
    ).encode()
    message["Date"] = formatdate(localtime=True)
    return message


def _attachment(path: Path) -> Message:
    kind, compression = mimetypes.guess_type(path.name)
    # A message/* part may not be in base64, so an attached mail goes as plain bytes.
    if kind is None or compression or kind.startswith("message/"):
        kind = "application/octet-stream"
    part = MIMEBase(*kind.split("/"))
    part.set_payload(path.read_bytes())
    encoders.encode_base64(part)
    name = re.sub(r"[\0-\x1f]", " ", path.name)
    plain = re.fullmatch(r"[\w .-]+", name, re.ASCII)
    part.add_header(
        "Content-Disposition", "attachment", filename=name if plain else ("utf-8", "", name)
    )
    return part
