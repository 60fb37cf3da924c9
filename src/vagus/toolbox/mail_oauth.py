"""Gets the access token with which `mail` signs in where passwords are switched off (XOAUTH2)."""

import asyncio
import json
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp
from mcp.server.mcpserver.exceptions import ToolError
from msgspec import Struct

from vagus import net
from vagus.toolbox.framework import StartupError
from vagus.toolbox.services import MAX_SECONDS, read_body


class OAuthOptions(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """An OAuth client. With a refresh token it acts for a person, and without one for itself."""

    token_url: str
    client_id: str
    client_secret: str = ""
    refresh_token: str = ""
    scope: str = ""


class TokenSource:
    """Asks for a new access token for each mail, so that none is ever stale."""

    def __init__(self, options: OAuthOptions) -> None:
        url = options.token_url
        if urlsplit(url).scheme != "https" and not net.is_loopback(url):
            raise StartupError('"tokenUrl" must be an https address.')
        if not (options.client_secret or options.refresh_token):
            raise StartupError('"oauth" needs a "clientSecret", a "refreshToken" or both.')
        self._options = options
        self._refresh_token = options.refresh_token
        self._lock = asyncio.Lock()  # a refresh token may be good for one use only

    async def access_token(self) -> str:
        async with self._lock:
            answer = await self._request()
            if not isinstance(token := answer.get("access_token"), str):
                cause = answer.get("error_description") or answer.get("error") or "no reason given"
                raise ToolError(
                    f"Nothing was sent. {self._options.token_url} gave no token: {cause!s:.300}. "
                    'The user must check this server\'s "oauth" option.'
                )
            if self._refresh_token:
                self._refresh_token = str(answer.get("refresh_token") or self._refresh_token)
            return token

    async def _request(self) -> dict[str, object]:
        options = self._options
        form = {
            "grant_type": "refresh_token" if self._refresh_token else "client_credentials",
            "refresh_token": self._refresh_token,
            "client_id": options.client_id,
            "client_secret": options.client_secret,
            "scope": options.scope,
        }
        given = {key: value for key, value in form.items() if value}
        try:
            route = net.model_route(options.token_url)
            async with (
                net.aiohttp_session(route, total_seconds=MAX_SECONDS) as session,
                session.post(options.token_url, data=given, allow_redirects=False) as response,
            ):
                body = await read_body(response)
        except (aiohttp.ClientError, TimeoutError, net.RouteError) as error:
            return {"error": str(error) or "it did not answer in time"}
        with suppress(ValueError, RecursionError):
            if isinstance(answer := json.loads(body), dict):
                return answer
        return {"error": f"HTTP {response.status}"}
