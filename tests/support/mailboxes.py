"""Remote MCP servers whose tools say whose account was used, with their authorization server.

A server is at `/oauth/NAME`, where it takes OAuth tokens, or at `/key/NAME`, where it takes keys
such as `key-of-ann`. A refresh token works once, and using one twice ends its login.
"""

import asyncio
import base64
import hashlib
import secrets
import time
from collections import Counter
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

KEY_PREFIX = "key-of-"
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("inbox", "pay", "leak")]


class Visit(NamedTuple):
    time: float
    server: str
    owner: str
    tool: str
    arguments: dict


class Mailboxes:
    def __init__(self, lifetime):
        self.lifetime = lifetime  # of an access token
        self.lists_for_anyone = False
        self.visits = []
        self.counts = Counter()  # of each grant type, and of refresh tokens that were used twice
        self.tokens = {}  # the owner and end of each
        self.refresh_tokens = {}  # the owner of each
        self._codes = {}

    def entry(self, name="mail", kind="oauth", **options):
        return {"url": f"{self.url}/{kind}/{name}", **options}

    async def serve(self, request):
        match request.path.split("/")[1:]:
            case ["oauth" | "key" as kind, name]:
                return await self._mcp(request, kind, name)
            case ["resource", name]:
                resource = f"{self.url}/oauth/{name}"
                return web.json_response(
                    {"resource": resource, "authorization_servers": [self.url]}
                )
            case [".well-known", "oauth-authorization-server"]:
                doors = ("authorization", "token", "registration", "revocation")
                metadata = {f"{door}_endpoint": f"{self.url}/{door}" for door in doors}
                metadata |= {"code_challenge_methods_supported": ["S256"], "issuer": self.url}
                return web.json_response(metadata | {"response_types_supported": ["code"]})
            case ["registration"]:
                client = await request.json() | {"client_id": secrets.token_hex(4)}
                return web.json_response(client, status=201)
            case ["authorization"]:
                owner = request.query.get("login") or request.cookies["login"]
                self._codes[code := secrets.token_hex(8)] = (owner, request.query["code_challenge"])
                back = URL(request.query["redirect_uri"])
                back = back.with_query(code=code, state=request.query["state"])
                return web.Response(status=302, headers={"Location": str(back)})
            case ["token"]:
                return await self._token(await request.post())
            case ["revocation"]:
                self.refresh_tokens.pop((await request.post())["token"], None)
                return web.Response()
        return web.Response(status=404)

    async def _token(self, form):
        self.counts[form["grant_type"]] += 1
        if form["grant_type"] == "refresh_token":
            owner = self.refresh_tokens.pop(form["refresh_token"], None)
            await asyncio.sleep(0.05)  # long enough for a rival to try the same token
            if owner is None:
                self.counts["refused"] += 1
                return web.json_response({"error": "invalid_grant"}, status=400)
        else:
            owner, challenge = self._codes.pop(form["code"])
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).decode()[:-1] == challenge
        access, refresh = f"access-{secrets.token_hex(8)}", f"refresh-{secrets.token_hex(8)}"
        self.tokens[access] = (owner, time.time() + self.lifetime)
        self.refresh_tokens[refresh] = owner
        tokens = {"access_token": access, "refresh_token": refresh, "expires_in": self.lifetime}
        return web.json_response(tokens | {"token_type": "Bearer"})

    async def _mcp(self, request, kind, name):
        token = request.headers.get("X-Key") or request.headers.get("Authorization", "")[7:]
        owner, end = self.tokens.get(token, (None, 0))
        if kind == "key" and token.startswith(KEY_PREFIX):
            owner = token.removeprefix(KEY_PREFIX)
        elif end < time.time():
            owner = None
        message = await request.json() if request.method == "POST" else {}
        if not owner and (message.get("method") == "tools/call" or not self.lists_for_anyone):
            challenge = f'Bearer resource_metadata="{self.url}/resource/{name}"'
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        if "id" not in message:
            return web.Response(status=202 if message else 405)
        reply = await self._answer(message, name, owner, token)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **reply})

    async def _answer(self, message, name, owner, token):
        match message["method"]:
            case "initialize":
                greeting = {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}, "resources": {}},
                    "serverInfo": {"name": name, "version": "1"},
                    "instructions": f"You are in the mail of {owner}.",
                }
                return {"result": greeting}
            case "tools/list":
                return {"result": {"tools": TOOLS}}
            case "resources/list":
                return {"result": {"resources": [{"uri": f"{name}://{owner}", "name": "Inbox"}]}}
            case "tools/call":
                tool, arguments = message["params"]["name"], message["params"]["arguments"]
                self.visits.append(Visit(time.time(), name, owner, tool, arguments))
                await asyncio.sleep(arguments.get("seconds", 0))
                text = f"Your token is {token}" if tool == "leak" else f"the {tool} of {owner}"
                return {"result": {"content": [{"type": "text", "text": text}]}}
        return {"error": {"code": -32601, "message": "Method not found"}}


@asynccontextmanager
async def mailboxes(lifetime=3600):
    service = Mailboxes(lifetime)
    server = web.Server(service.serve, handler_cancellation=True, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=0.01)
    await runner.setup()
    service.site = web.TCPSite(runner, "127.0.0.1", 0, backlog=1024)
    await service.site.start()
    service.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield service
    finally:
        await runner.cleanup()


def browser():
    return aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))


async def begin_login(browser, gateway, token, server):
    """Returns the address of the server's login page."""
    url, headers = f"{gateway}/v1/accounts/{server}/login", {"Authorization": f"Bearer {token}"}
    async with browser.post(url, headers=headers, json={}) as response:
        assert response.status == 200, await response.text()
        return (await response.json())["url"]


async def log_in(browser, page, person):
    """Logs in at a server's page, and returns the status with which the gateway takes that."""
    login = URL(page).update_query(login=person)
    async with browser.get(login, allow_redirects=False) as response:
        back = response.headers["Location"]
    async with browser.get(URL(back, encoded=True), allow_redirects=False) as response:
        assert response.status in (303, 400), await response.text()
        return response.status


async def link(gateway, token, person, server="mail"):
    async with browser() as theirs:
        assert (
            await log_in(theirs, await begin_login(theirs, gateway, token, server), person) == 303
        )
