"""The URLs by which clients know the gateway. Each is a protected resource (RFC 9728)."""

import re
import socket
from functools import lru_cache
from urllib.parse import parse_qsl, quote, urlsplit

from vagus.config.sections import GatewayConfig

METADATA_PATH = "/.well-known/oauth-protected-resource"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"
ACCESS_TOKEN_PREFIX = "vagus_access."  # of the tokens that Vagus itself gives; no key has a dot
# The issuer sends every browser back to the console. A `state` that begins so is an MCP client's.
STATE_PREFIX = "mcp."

_ENDPOINT = re.compile(r"(/(mcp|sse|ws)(/[^/?#]+)?)?/?")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class Resources:
    """The gateway's base URLs, each with every transport and profile under it.

    They come from the config. A request's Host only chooses among them, or a client could choose
    the audience.
    """

    def __init__(self, config: GatewayConfig, address: str | None) -> None:
        own = config.public_url or address or "http://localhost"
        self.base = own.rstrip("/").removesuffix("/mcp")
        parts = urlsplit(self.base)
        names = list(config.allowed_hosts)
        if not config.public_url:  # with one, a token for localhost is for somebody's own machine
            names += [*_LOOPBACK, socket.gethostname()]
        port = f":{parts.port}" if parts.port else ""
        hosts = [name if re.search(r":\d+$", name) else name + port for name in names]
        self._bases = {
            host.lower(): f"{parts.scheme}://{host.lower()}{parts.path}" for host in hosts
        }
        self._bases[parts.netloc.lower()] = self.base

    def includes(self, url: str) -> bool:
        """Return whether a token's audience, or a `resource` parameter, names this gateway."""
        return any(
            url.startswith(base) and _ENDPOINT.fullmatch(url, len(base))
            for base in self._bases.values()
        )

    def url(self, host: str, path: str) -> str | None:
        """Return the resource at a path, as a client that sent this Host knows it."""
        if not _ENDPOINT.fullmatch(path):  # RFC 9728 puts the base's own path there too
            path = path.removeprefix(urlsplit(self.base).path)
        return self._base_at(host) + quote(path) if _ENDPOINT.fullmatch(path) else None

    def metadata_url(self, host: str, path: str) -> str:
        path = path if _ENDPOINT.fullmatch(path) else "/mcp"
        return self._base_at(host) + METADATA_PATH + quote(path)

    def _base_at(self, host: str) -> str:
        return self._bases.get(host.lower(), self.base)


def is_for_broker(path: str, query: bytes) -> bool:
    """Return whether a request is for Vagus as an authorization server."""
    if path == "/":
        return dict(parse_qsl(query.decode("latin-1"))).get("state", "").startswith(STATE_PREFIX)
    return path.startswith(("/oauth/", SERVER_METADATA_PATH))


resources_of = lru_cache(16)(Resources)
