"""An OAuth authorization server, and the check of its tokens in front of an unruly server."""

import asyncio
import base64
import hashlib
import secrets

import aiohttp
from aiohttp import web
from yarl import URL

from tests.support.unruly_web import MESSAGE


class Authority:
    """It approves every login. Each refresh token works once."""

    def __init__(self, site, *, registers=True):
        self.site = site
        self.issuer = site.url
        self.registers = registers
        self.clients = {"known": "pw"}
        self.tokens = {}  # their scopes
        self.refresh_tokens = {}
        self.logins = []  # the query of each
        self.grants = []  # the type of each
        self.registrations = 0
        self.call_scopes = {"read"}
        self.withheld = set()
        self.lifetime = 3600
        self._codes = {}
        site.intercept = self._intercept

    async def _intercept(self, request):
        url = self.site.url
        match request.path:
            case "/resource":
                resource = {"resource": url, "authorization_servers": [self.issuer]}
                return web.json_response(resource | {"scopes_supported": ["read"]})
            case "/.well-known/oauth-authorization-server":
                metadata = {
                    "issuer": url,
                    "authorization_endpoint": f"{url}/as/authorize",
                    "token_endpoint": f"{url}/as/token",
                    "revocation_endpoint": f"{url}/as/revoke",
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                    "scopes_supported": ["read", "write", "admin"],
                }
                if self.registers:
                    metadata["registration_endpoint"] = f"{url}/as/register"
                return web.json_response(metadata)
            case "/as/register":
                self.registrations += 1
                self.clients[client := secrets.token_hex(4)] = None
                return web.json_response(request[MESSAGE] | {"client_id": client}, status=201)
            case "/as/authorize":
                return self._authorize(dict(request.query))
            case "/as/token":
                return await self._token(await request.post())
            case "/as/revoke":
                self.refresh_tokens.pop((await request.post())["token"], None)
                return web.Response()
        return web.Response(status=404) if "well-known" in request.path else self._check(request)

    def _check(self, request):
        scopes = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        challenge = f'Bearer resource_metadata="{self.site.url}/resource"'
        if scopes is None:
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        if request[MESSAGE].get("method") == "tools/call" and not self.call_scopes <= scopes:
            challenge += f', error="insufficient_scope", scope="{" ".join(self.call_scopes)}"'
            return web.Response(status=403, headers={"WWW-Authenticate": challenge})
        return None

    def _authorize(self, query):
        if query["client_id"] not in self.clients:
            return web.Response(status=400, text="unknown client")
        self.logins.append(query)
        self._codes[code := secrets.token_hex(8)] = query
        back = URL(query["redirect_uri"]).with_query(code=code, state=query["state"])
        return web.Response(status=302, headers={"Location": str(back)})

    async def _token(self, form):
        self.grants.append(form["grant_type"])
        if self.clients.get(form.get("client_id"), False) != form.get("client_secret"):
            return web.json_response({"error": "invalid_client"}, status=401)
        if form["grant_type"] == "refresh_token":
            scopes = self.refresh_tokens.pop(form["refresh_token"], None)
            await asyncio.sleep(0.05)  # long enough for a rival to try the same token
            if scopes is None:
                return web.json_response({"error": "invalid_grant"}, status=400)
        elif form["grant_type"] == "authorization_code":
            login = self._codes.pop(form["code"])
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).decode()[:-1] == login["code_challenge"]
            scopes = set(login.get("scope", "").split()) - self.withheld
        else:
            scopes = set(form.get("scope", "").split())
        access, refresh = f"access-{secrets.token_hex(8)}", f"refresh-{secrets.token_hex(8)}"
        self.tokens[access] = self.refresh_tokens[refresh] = scopes
        tokens = {"access_token": access, "refresh_token": refresh, "expires_in": self.lifetime}
        return web.json_response(tokens | {"token_type": "Bearer", "scope": " ".join(scopes)})


async def browse(url):
    """A user with a browser on this machine."""
    async with aiohttp.ClientSession() as browser, browser.get(url, raise_for_status=True):
        return


async def browse_elsewhere(url):
    """A user whose browser cannot get back here, and who pastes where it ended."""
    async with aiohttp.ClientSession() as browser, browser.get(url, allow_redirects=False) as page:
        return page.headers["Location"]
