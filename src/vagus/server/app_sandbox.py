"""The sandbox proxy of MCP Apps: the page that holds an app, under the app's own security policy.

An app gets an origin of its own where a host name for one is known. Under any other name, the
browser is told to give it an opaque origin, so it never runs under the console's.
"""

import hashlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec import Struct

from vagus.config.servers import OpenApi, Remote
from vagus.config.settings import Config
from vagus.net import is_loopback_host
from vagus.protocol.result import Json
from vagus.server.http import Headers, HttpError, Scope, Transmit, respond
from vagus.server.mcp.handles import seal, unseal
from vagus.store.tickets import Tickets

PATH = "/apps/sandbox"
TICKET_SECONDS = 300
MAX_DOMAINS = 10  # of each kind

_KINDS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")
_DOMAIN = re.compile(
    r"(?:(?:https?|wss?)://)?(?P<host>(?:\*\.)?[a-z0-9-]+(?:\.[a-z0-9-]+)*)"
    r"(?::(?P<port>\d{1,5}))?(?:/[\w./~%-]*)?",
    re.ASCII | re.IGNORECASE,
)
_MAX_DOMAIN_CHARACTERS = 120
_PAGE = Path(__file__).with_suffix(".html")


class AppSandbox(Struct, frozen=True, array_like=True):
    """What one app's frame may do. It travels as a ticket, so that no page can widen it."""

    label: str  # the first part of its own host name
    console: str  # the origin that may embed it
    domains: dict[str, list[str]]  # the approved part of its `_meta.ui.csp`

    def policy(self, *, own_origin: bool) -> str:
        """Return its content security policy."""
        connect, static, frames, bases = (" ".join(self.domains.get(kind, ())) for kind in _KINDS)
        directives = {
            "sandbox": "allow-scripts allow-forms" + " allow-same-origin" * own_origin,
            "default-src": "",
            "script-src": f"'unsafe-inline' 'unsafe-eval' blob: data: {static}",
            "style-src": f"'unsafe-inline' blob: data: {static}",
            **dict.fromkeys(("img-src", "font-src", "media-src"), f"blob: data: {static}"),
            "connect-src": f"blob: data: {connect}",
            "frame-src": frames,
            "base-uri": bases,
            "object-src": "",
            "form-action": "",
            "frame-ancestors": self.console if own_origin else "'self'",
        }
        nothing = "'none'"
        return "; ".join(f"{name} {each.strip() or nothing}" for name, each in directives.items())


def sandbox_label(*identity: str) -> str:
    """Return a host name's first part that is always the same for one person's use of one app."""
    return f"app-{hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:24]}"


def approved_domains(csp: Json, config: Config, server: str, console: str) -> dict[str, list[str]]:
    """Return the domains that an app declares, less those of Vagus and of other servers."""
    urls = {
        name: each.endpoint.url
        if isinstance(each.endpoint, Remote)
        else each.endpoint.base_url or each.endpoint.document
        for name, each in config.servers.items()
        if isinstance(each.endpoint, Remote | OpenApi)
    }
    own = urls.pop(server, "")
    barred = [console, config.gateway.public_url or "", *urls.values()]

    def is_allowed(domain: object) -> bool:
        is_short = isinstance(domain, str) and len(domain) <= _MAX_DOMAIN_CHARACTERS
        if not (found := is_short and _DOMAIN.fullmatch(str(domain))):
            return False
        host, port = found["host"].lower(), found["port"]
        # This machine has many names, and its programs trust whoever is on it.
        if _is_local(host):
            return _names_any(host, port, [own]) and not _names_any(host, port, barred)
        return not _names_any(host, port, barred)

    declared = {kind: csp[kind] for kind in _KINDS if isinstance(csp.get(kind), list)}
    return {kind: list(filter(is_allowed, each))[:MAX_DOMAINS] for kind, each in declared.items()}


async def sandbox_addresses(
    tickets: Tickets, config: Config, sandbox: AppSandbox, console_url: str
) -> tuple[str | None, str]:
    """Return where a frame can load the proxy: under its own origin, and beside the console."""
    place = f"{PATH[1:]}?ticket={await seal(tickets, sandbox, PATH, TICKET_SECONDS)}"
    console = urlsplit(console_url)
    own = None
    if pattern := config.gateway.apps_url:
        own = f"{pattern.replace('*', sandbox.label).rstrip('/')}/{place}"
    elif console.scheme == "http" and console.hostname in ("localhost", "127.0.0.1"):
        own = f"http://{sandbox.label}.localhost:{console.port or 80}{console.path}{place}"
    return own, place


async def serve_sandbox(
    tickets: Tickets, scope: Scope, headers: Headers, transmit: Transmit
) -> None:
    """Serve the proxy under any Host, as only a ticket decides what it may do."""
    [ticket, *_] = parse_qs(scope["query_string"].decode("latin-1")).get("ticket", [""])
    sandbox = await unseal(tickets, ticket, PATH, AppSandbox, once=False)
    if sandbox is None:
        raise HttpError(403, "This app's ticket is not valid. Reload the console.")
    own_origin = headers.get(b"host", b"").startswith(f"{sandbox.label}.".encode())
    sent = [
        (b"content-type", b"text/html; charset=utf-8"),
        (b"content-security-policy", sandbox.policy(own_origin=own_origin).encode()),
        (b"cache-control", b"no-store"),
        (b"referrer-policy", b"no-referrer"),
    ]
    await respond(transmit, 200, _PAGE.read_bytes(), sent)


def _is_local(host: str) -> bool:
    return is_loopback_host(host) or host.endswith(".localhost") or host == "0.0.0.0"


def _names_any(host: str, port: str | None, urls: Iterable[str]) -> bool:
    """Return whether a domain of a policy, which may have a wildcard, covers one of the URLs."""
    for url in map(urlsplit, urls):
        name = url.hostname or ""
        same_host = fnmatchcase(name, host) or (_is_local(name) and _is_local(host))
        ports = {url.port or 443, int(port or 443)}
        if same_host and (len(ports) == 1 or ports == {80, 443}):
            return True
    return False
