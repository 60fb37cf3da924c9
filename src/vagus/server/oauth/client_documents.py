"""Fetches client ID metadata documents, for clients whose id is a URL.

A stranger chooses that URL. So each socket's address is checked as it opens, no redirect or proxy
is followed, and a failure to fetch says nothing of its cause.
"""

import asyncio
import logging
import re
import time
from ipaddress import ip_network

import aiohttp
import msgspec
from authlib.oauth2.rfc6749 import InvalidClientError

from vagus.config.sections import Issuer
from vagus.net import DIRECT_ROUTE, aiohttp_session, public_socket_factory, read_bounded
from vagus.server.oauth.clients import (
    MAX_ID_LENGTH,
    ClientMetadata,
    McpClient,
    is_redirect_allowed,
    shown_name,
)

FETCH_SECONDS = 5
MAX_BYTES = 2**14
MAX_FETCHES = 20  # at once
MAX_CACHED = 1000
CACHE_SECONDS = 300  # unless its Cache-Control says otherwise
MAX_CACHE_SECONDS = 3600

_URL = re.compile(r"https://[\w.:\[\]-]+(/[!$-\[\]-~]+)", re.ASCII)  # with a path, and no user name
_log = logging.getLogger("vagus")


class ClientDocuments:
    """The documents that were fetched lately."""

    def __init__(self) -> None:
        self._cache: dict[str, tuple[ClientMetadata, float]] = {}  # by URL, and until when
        self._fetching = asyncio.Semaphore(MAX_FETCHES)

    async def client(self, url: str, config: Issuer) -> McpClient:
        """Return the client that a URL describes, or raise InvalidClientError."""
        document, until = self._cache.get(url, (None, 0))
        if document is None or until <= time.monotonic():
            document, seconds = await self._fetch(url, config)
            if len(self._cache) >= MAX_CACHED:
                self._cache.clear()
            self._cache[url] = (document, time.monotonic() + seconds)
        uris = (each for each in document.redirect_uris or () if is_redirect_allowed(each, config))
        return McpClient(url, shown_name(document.client_name), tuple(uris))

    async def _fetch(self, url: str, config: Issuer) -> tuple[ClientMetadata, float]:
        match = _URL.fullmatch(url)
        if not match or len(url) > MAX_ID_LENGTH or {".", ".."} & set(match[1].split("/")):
            raise InvalidClientError("A client_id URL needs a path, and no user name or fragment.")
        try:
            async with asyncio.timeout(FETCH_SECONDS), self._fetching:
                body, cache_control = await _download(url, config)
            document = msgspec.json.decode(body, type=ClientMetadata)
        except (aiohttp.ClientError, OSError, ValueError, RecursionError) as error:
            cause = str(error) or type(error).__name__
            _log.warning("The client document %s cannot be used: %s", url[:200], cause)
            raise InvalidClientError(
                "The client's metadata document cannot be read. It must be JSON of at most "
                f"{MAX_BYTES} bytes at a public address. The gateway's log has the cause."
            ) from None
        if document.client_id != url or not (document.client_name and document.redirect_uris):
            raise InvalidClientError(
                "The client's metadata document needs client_name, redirect_uris, and its own "
                "URL as client_id."
            )
        methods = [document.token_endpoint_auth_method or "none"]
        if "none" not in methods + (document.token_endpoint_auth_methods_supported or []):
            raise InvalidClientError("The client's token_endpoint_auth_method must be none.")
        return document, _cache_seconds(cache_control)


async def _download(url: str, config: Issuer) -> tuple[bytes, str]:
    allowed = [ip_network(each, strict=False) for each in config.document_networks]
    sockets = public_socket_factory(allowed, 'See "gateway.auth.documentNetworks".')
    async with (
        aiohttp_session(DIRECT_ROUTE, socket_factory=sockets) as session,
        session.get(url, allow_redirects=False, headers={"Accept": "application/json"}) as response,
    ):
        if response.status != 200:
            raise ValueError(f"it answered HTTP {response.status}")
        body = await read_bounded(response.content.iter_any(), MAX_BYTES)
        if len(body) > MAX_BYTES:
            raise ValueError("it is too large")
        return body, response.headers.get("Cache-Control", "").lower()


def _cache_seconds(cache_control: str) -> float:
    if "no-store" in cache_control or "no-cache" in cache_control:
        return 0
    age = re.search(r"max-age=([0-9]{1,10})", cache_control)
    return min(int(age[1]), MAX_CACHE_SECONDS) if age else CACHE_SECONDS
