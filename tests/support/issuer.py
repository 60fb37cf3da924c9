"""OpenID providers on loopback, a real one and a small one, and a person who signs in at them.

Each has the confidential client "vagus" and the public one "console", whose redirect URI is
`http://127.0.0.1:PORT/`. Its login page has one field, `login`, which takes a key of `PEOPLE`.
"""

import asyncio
import base64
import hashlib
import re
import secrets
import time
from contextlib import asynccontextmanager
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import jwt
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from tests.support.programs import PROGRAMS, program

SECRET = "s3cret+of/the:client"
REDIRECT = "http://127.0.0.1:9/callback"  # a `Browser` stops before it
PEOPLE = {
    "00u8f3k2": {"preferred_username": "ann", "groups": ["/platform/mcp-admins", "staff"]},
    "00u1bob": {"preferred_username": "bob", "groups": ["staff"]},
    "00u2cat": {"preferred_username": "cat", "groups": ["compliance"]},
}
ANN, BOB, CAT = PEOPLE


def auth_for(url, **changes):
    """The `gateway.auth` with which ann is an admin, bob a user and cat an auditor."""
    auth = {
        "issuer": url,
        "clientId": "vagus",
        "clientSecret": SECRET,
        "scope": "openid profile groups offline_access",
        "nameClaim": "preferred_username",
        "adminGroups": ["/platform/mcp-admins"],
        "auditorGroups": ["compliance"],
    }
    return {key: each for key, each in (auth | changes).items() if each is not None}


@asynccontextmanager
async def real_issuer(kind="entra"):
    """`oidc-provider` from npm, with its `url` and `set_people`.

    As "entra" it registers no clients, refuses `resource`, and has groups in its ID tokens. As
    "jwt" or "opaque" it registers clients, and gives access tokens of that kind for a `resource`.
    """
    script = Path(__file__).with_name("oidc_provider.mjs")
    process = await asyncio.create_subprocess_exec(
        *(program("node"), script, PROGRAMS / "oidc", kind, SECRET),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )

    async def set_people(people):
        async with aiohttp.request("PUT", f"{url}/people", json=people, raise_for_status=True):
            pass

    try:
        url = await anext(
            line.split()[-1].decode() async for line in process.stdout if b"listening" in line
        )
        await set_people(PEOPLE)
        yield SimpleNamespace(url=url, set_people=set_people)
    finally:
        await process.communicate(b"\n")


class SmallIssuer:
    """It registers no clients and refuses `resource`. A test may change any attribute."""

    def __init__(self):
        self.url = None
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.people = deepcopy(PEOPLE)
        self.opaque = {}  # what introspection says of each token
        self.introspected = []
        self.is_down = False
        self.refreshes = asyncio.Event()  # while it is clear, a refresh waits
        self.refreshes.set()
        self.refresh_tokens = {}
        self._codes = {}

    def token(self, subject, audience, seconds=600, headers=None, **claims):
        now = int(time.time())
        usual = {"iss": self.url, "sub": subject, "aud": audience, "iat": now, "exp": now + seconds}
        claims = usual | self.people.get(subject, {}) | claims
        return jwt.encode(claims, self.key, "ES256", {"kid": "1", **(headers or {})})

    async def serve(self, request):
        if self.is_down:
            return web.Response(status=502)
        if request.path == "/authorize":
            return await self._authorize(request)
        if request.path == "/keys":
            key = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            return web.json_response({"keys": [key | {"kid": "1"}]})
        if request.path == "/.well-known/openid-configuration":
            paths = {
                "jwks_uri": "/keys",
                "authorization_endpoint": "/authorize",
                "token_endpoint": "/token",
                "introspection_endpoint": "/introspect",
                "issuer": "",
            }
            return web.json_response({name: self.url + path for name, path in paths.items()})
        form = await request.post()
        if request.path == "/introspect":
            self.introspected.append(form["token"])
            return web.json_response(self.opaque.get(form["token"], {"active": False}))
        return await self._exchange(form) if request.path == "/token" else web.Response(status=404)

    async def _authorize(self, request):
        query = request.query
        if "resource" in query or "openid" not in query.get("scope", ""):
            return web.Response(status=400)
        if request.method == "GET":
            form = '<form method="post"><input name="login"><button>Sign in</button></form>'
            return web.Response(
                text=f'<link rel="icon" href="data:,">{form}', content_type="text/html"
            )
        code = secrets.token_hex()
        self._codes[code] = ((await request.post())["login"], query)
        back = URL(query["redirect_uri"]).with_query(code=code, state=query["state"])
        return web.Response(status=303, headers={"Location": str(back)})

    def _assertion(self, form):
        """An ID-JAG, for the client that the gateway knows as "desk"."""
        key = self.key.public_key()
        subject = jwt.decode(form["subject_token"], key, ["ES256"], audience="console")["sub"]
        if "staff" not in self.people[subject]["groups"]:
            refusal = {"error": "invalid_grant", "error_description": "Only staff may."}
            return web.json_response(refusal, status=400)
        claims = {"client_id": "desk", "resource": form["resource"], "jti": secrets.token_hex()}
        token = self.token(subject, form["audience"], headers={"typ": "oauth-id-jag+jwt"}, **claims)
        kind = form["requested_token_type"]
        return web.json_response({"access_token": token, "issued_token_type": kind})

    async def _exchange(self, form):
        if form["grant_type"].endswith(":token-exchange"):
            return self._assertion(form)
        if form["grant_type"] == "refresh_token":
            await self.refreshes.wait()
            subject, query = self.refresh_tokens.pop(form["refresh_token"], (None, None))
        else:
            subject, query = self._codes.pop(form["code"], (None, None))
            if query and query["code_challenge"] != challenge_of(form["code_verifier"]):
                subject = None
        if subject not in self.people:
            return web.json_response({"error": "invalid_grant"}, status=400)
        reply = {
            "access_token": "for-the-issuer",
            "token_type": "Bearer",
            "id_token": self.token(subject, query["client_id"]),
        }
        if "offline_access" in query["scope"]:
            reply["refresh_token"] = secrets.token_hex()
            self.refresh_tokens[reply["refresh_token"]] = (subject, query)
        return web.json_response(reply)


@asynccontextmanager
async def small_issuer():
    issuer, app = SmallIssuer(), web.Application()
    app.router.add_route("*", "/{path:.*}", issuer.serve)
    async with TestServer(app, host="127.0.0.1") as server:
        issuer.url = str(server.make_url("")).rstrip("/")
        yield issuer


def challenge_of(verifier):
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


class Browser:
    """A person who allows what Vagus asks, and signs in at the issuer. Use it in `async with`."""

    def __init__(self, login):
        self.login = login

    async def __aenter__(self):
        self.http = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    async def follow(self, url, until=REDIRECT, decision="allow"):
        """Returns the last `url`, `status` and `text`. It stops at a URL that begins `until`."""
        url, form = URL(str(url), encoded=True), None
        while not str(url).startswith(until):
            method = "POST" if form else "GET"
            async with self.http.request(method, url, data=form, allow_redirects=False) as response:
                text, form = await response.text(), None
            if "Location" in response.headers:
                url = url.join(URL(response.headers["Location"], encoded=True))
            elif token := re.search(r'name="token" value="(.+?)"', text):
                form = {"token": token[1], "decision": decision}
            elif 'name="login"' in text:
                form = {"login": self.login}
            else:
                return SimpleNamespace(url=url, status=response.status, text=text)
        return SimpleNamespace(url=url, status=None, text="")


async def browse(url, login):
    """Go through a sign-in whose client listens at its redirect URI."""
    async with Browser(login) as browser:
        return await browser.follow(url, until="nowhere")


class OAuthClient:
    """An MCP client's side of a sign-in at a gateway, one step at a time."""

    def __init__(self, http, url, client_id=None):
        self.http, self.url, self.id = http, url, client_id
        self.verifier = secrets.token_urlsafe(48)

    async def register(self, **changes):
        metadata = {
            "client_name": "Editor",
            "redirect_uris": [REDIRECT],
            "token_endpoint_auth_method": "none",
        }
        reply = await self._post("register", json=metadata | changes)
        self.id = reply.get("client_id")
        return reply

    def authorization_url(self, **changes):
        query = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": REDIRECT,
            "state": "s t&ate",
            "code_challenge": challenge_of(self.verifier),
            "code_challenge_method": "S256",
        }
        given = {name: each for name, each in (query | changes).items() if each is not None}
        return URL(f"{self.url}/oauth/authorize").with_query(given)

    async def code(self, login):
        async with Browser(login) as browser:
            end = await browser.follow(self.authorization_url())
        assert "code" in end.url.query and end.status is None, end
        return end.url.query["code"]

    async def exchange(self, code, **changes):
        grant = {"code": code, "code_verifier": self.verifier, "redirect_uri": REDIRECT}
        return await self.token("authorization_code", **grant | changes)

    async def sign_in(self, login):
        """Returns the token endpoint's reply."""
        if self.id is None:
            await self.register()
        return await self.exchange(await self.code(login))

    async def refresh(self, tokens, **changes):
        return await self.token("refresh_token", refresh_token=tokens["refresh_token"], **changes)

    async def token(self, grant_type, **grant):
        return await self._post(
            "token", data={"grant_type": grant_type, "client_id": self.id} | grant
        )

    async def revoke(self, token):
        return await self._post("revoke", data={"token": token, "client_id": self.id})

    async def _post(self, path, **options):
        async with self.http.post(f"{self.url}/oauth/{path}", **options) as response:
            self.status = response.status
            return await response.json()
