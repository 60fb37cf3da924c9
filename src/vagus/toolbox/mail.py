"""The `mail` server: sends a message over SMTP, or saves it as a draft."""

import asyncio
import mimetypes
import re
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from email import encoders
from email.header import Header
from email.message import Message
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, make_msgid, parseaddr
from pathlib import Path
from typing import Annotated, Any, Literal

import aiosmtplib
import msgspec
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.sandbox.roots import Roots
from vagus.toolbox.changes import write_with_undo
from vagus.toolbox.effects import PreviewEnded, current_effects
from vagus.toolbox.framework import RootedOptions, Server, StartupError, reply, unknown_outcome
from vagus.toolbox.inputs import existing_file
from vagus.toolbox.mail_oauth import OAuthOptions, TokenSource

MAX_ATTACHED_BYTES = 25 << 20

# Stricter than the standard: "%" and "!" ask a server to relay, and "=?" starts encoded text.
_ADDRESS = re.compile(r"[\w+'&=#$-]+(\.[\w+'&=#$-]+)*@[a-zA-Z\d-]+(\.[a-zA-Z\d-]+)*", re.ASCII)

_DEFAULT_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_SMTP_TIMEOUT_SECONDS = 45
# As Microsoft 365 and Gmail refuse a password, although they offer to take one.
_PASSWORDS_OFF = re.compile(r"basic authentication is|application-specific password", re.IGNORECASE)


class Options(RootedOptions, frozen=True, kw_only=True):
    host: str = ""
    port: int | str = ""  # text if it came from a variable
    sender: str = msgspec.field(name="from", default="")
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str = ""
    password: str = ""
    oauth: OAuthOptions | None = None  # in place of a password
    ca: str | None = None  # a PEM file of authorities to trust in place of the system's


class Outcome(BaseModel):
    sent: bool
    to: list[str]  # those that the server accepted
    refused: list[str] = []
    draft: str | None = None


class _Unconfirmed(Exception):
    """The message was handed over, and the server neither accepted nor refused it."""


class _Smtp(aiosmtplib.SMTP):
    """An SMTP client that knows whether it has begun to hand over the message."""

    began_data = False

    async def data(self, *arguments: Any, **options: Any) -> aiosmtplib.SMTPResponse:
        self.began_data = True
        return await super().data(*arguments, **options)


def build(options: Options) -> Server:
    server = Server("mail")
    roots = options.open_roots()
    name, address = parseaddr(options.sender or options.username)
    sender = (name, address) if _is_address(address) else None
    if options.host and not sender:
        raise StartupError('set "from" to the address that mail is sent from.')
    if options.port and not (str(options.port).isdecimal() and int(options.port) < 1 << 16):
        raise StartupError(f'"port" is {options.port!r}. Give a number below 65536.')
    if options.oauth and options.password:
        raise StartupError('give "password" or "oauth", not both.')
    tokens = TokenSource(options.oauth) if options.oauth else None

    @server.acts(
        outside=bool(options.host), destructive=False, preview=True, meta={"vagus/onlySends": True}
    )
    async def send(
        to: Annotated[list[str], Field(min_length=1, max_length=100)],
        subject: Annotated[str, Field(max_length=900)],
        body: Annotated[str, Field(max_length=1_000_000)],
        context: Context[Any, Any],
        attachments: Annotated[list[str], Field(max_length=50)] = [],  # noqa: B006 never changed
    ) -> Annotated[CallToolResult, Outcome]:
        """Send an email. to is a list of addresses. attachments is a list of existing files."""
        to = list(dict.fromkeys(to))
        files = [existing_file(roots, path) for path in attachments]
        message = await asyncio.to_thread(compose, sender, to, subject, body, files)
        if not options.host:
            return await asyncio.to_thread(_save_draft, roots, message)
        if current_effects().preview:
            raise PreviewEnded
        try:
            refused = await _deliver(options, tokens, address, to, message, context)
        except _Unconfirmed as error:
            return unknown_outcome(
                f"The mail server did not confirm the mail ({error}), so it may have been sent. "
                "Do not send it again: tell the user."
            )
        accepted = [each for each in to if each not in refused]
        lines = [f"Sent to {', '.join(accepted)}."]
        lines += [f"The server refused {each}: {why}" for each, why in refused.items()]
        return reply("\n".join(lines), Outcome(sent=True, to=accepted, refused=list(refused)))

    return server


def compose(
    sender: tuple[str, str] | None,
    to: Sequence[str],
    subject: str,
    body: str,
    attachments: Sequence[Path],
) -> Message:
    """Validate the parts of a mail and build its MIME message. `sender` is (name, address)."""
    for address in to:
        if not _is_address(address):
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
    is_plain = subject.isascii() and "=?" not in subject
    message["Subject"] = Header(
        subject, "ascii" if is_plain else "utf-8", header_name="Subject"
    ).encode()
    message["Date"] = formatdate(localtime=True)
    return message


def _is_address(text: str) -> bool:
    return len(text) <= 254 and _ADDRESS.fullmatch(text) is not None


def _attachment(path: Path) -> Message:
    mime_type, compression = mimetypes.guess_type(path.name)
    # A message/* part may not be in base64, so an attached mail goes as plain bytes.
    if mime_type is None or compression or mime_type.startswith("message/"):
        mime_type = "application/octet-stream"
    part = MIMEBase(*mime_type.split("/"))
    part.set_payload(path.read_bytes())
    encoders.encode_base64(part)
    name = re.sub(r"[\0-\x1f]", " ", path.name)
    is_plain = re.fullmatch(r"[\w .-]+", name, re.ASCII)
    part.add_header(
        "Content-Disposition", "attachment", filename=name if is_plain else ("utf-8", "", name)
    )
    return part


def _save_draft(roots: Roots, message: Message) -> CallToolResult:
    message["X-Unsent"] = "1"  # mail programs then open it ready to send
    name = f"draft-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.eml"
    draft = write_with_undo(roots, roots.check(name, "write"), _serialize(message)).path
    return reply(
        f"Nothing was sent, as no mail server is configured. The mail is saved as {draft}, "
        "for the user to open and send.",
        Outcome(sent=False, to=[], draft=draft),
    )


async def _deliver(
    options: Options,
    tokens: TokenSource | None,
    sender: str,
    to: list[str],
    message: Message,
    context: Context[Any, Any],
) -> dict[str, str]:
    """Send the message, with no retry, and return the reason for each refused recipient."""
    port = int(options.port or _DEFAULT_PORTS[options.security])
    smtp = _Smtp(
        hostname=options.host,
        port=port,
        use_tls=options.security == "tls",
        start_tls=options.security == "starttls",
        cert_bundle=options.ca,
        timeout=_SMTP_TIMEOUT_SECONDS,
    )
    token = await tokens.access_token() if tokens else None
    try:
        await smtp.connect()
        if token:
            await smtp.ehlo()
            await smtp.auth_xoauth2(options.username or sender, token)
        elif options.username:
            await smtp.login(options.username, options.password)
    except (aiosmtplib.SMTPException, OSError) as error:
        advice = _sign_in_advice(smtp.server_auth_methods, error, has_token=bool(token))
        smtp.close()
        raise ToolError(f"Nothing was sent. {options.host}:{port}: {error} {advice}") from None
    try:
        await context.report_progress(1, 2, "Sending")
        refused, _ = await smtp.sendmail(sender, to, _serialize(message))
    except (aiosmtplib.SMTPException, OSError) as error:
        if _is_refusal(error):
            raise ToolError(f"Nothing was sent. The mail server refused it: {error}") from None
        if smtp.began_data:
            raise _Unconfirmed(str(error)) from None
        raise ToolError(f"Nothing was sent. The connection broke before that: {error}") from None
    else:
        with suppress(aiosmtplib.SMTPException, OSError):
            await smtp.quit(timeout=5)
    finally:
        smtp.close()
    return {address: answer.message for address, answer in refused.items()}


def _sign_in_advice(methods: Sequence[str], error: Exception, *, has_token: bool) -> str:
    takes_passwords = not {"plain", "login", "cram-md5"}.isdisjoint(methods)
    if "xoauth2" in methods and has_token:
        return 'The user must check this server\'s "username", and that "oauth" may send as it.'
    if "xoauth2" in methods and (not takes_passwords or _PASSWORDS_OFF.search(str(error))):
        return (
            "This account does not take its password here, and needs OAuth. The user must set "
            'this server\'s "oauth" option in place of "password".'
        )
    login = "oauth" if has_token else "password"
    return (
        'The user must check this server\'s "host", "port", "security", "username" and '
        f'"{login}" options.'
    )


def _is_refusal(error: Exception) -> bool:
    """Tell whether the server said no. A reply that cannot be read has another code."""
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return 400 <= error.code < 600
    return isinstance(error, aiosmtplib.SMTPRecipientsRefused)


def _serialize(message: Message) -> bytes:
    return message.as_bytes(policy=message.policy.clone(linesep="\r\n", max_line_length=998))
