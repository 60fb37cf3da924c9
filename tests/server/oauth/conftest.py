from contextlib import asynccontextmanager

import pytest

from tests.support.gateway import running
from tests.support.issuer import OAuthClient, auth_for, small_issuer


def hello() -> str:
    """Greet."""
    return "Hello"


@pytest.fixture
async def issuer():
    async with small_issuer() as it:
        yield it


@pytest.fixture
def serve():
    """Starts a gateway in front of an issuer, with a registered `oauth` client and `me(token)`."""

    @asynccontextmanager
    async def started(issuer, config=None, gateway=None, **auth):
        section = {"auth": auth_for(issuer.url, **auth), **(gateway or {})}
        async with running({"gateway": section, **(config or {})}, [hello], "console") as it:

            async def api(method, path, token, **body):
                headers = {"Authorization": f"Bearer {token}"}
                async with it.http.request(
                    method, it.url + path, headers=headers, json=body or None
                ) as response:
                    return await response.json() if response.ok else response.status

            it.api, it.me = api, lambda token: api("GET", "/v1/me", token)
            it.oauth = OAuthClient(it.http, it.url)
            yield it

    return started
