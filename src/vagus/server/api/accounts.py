"""`/v1/accounts`: each caller links and unlinks their own accounts, and nobody else's.

A login has to end in the browser that began it, which a cookie proves. Otherwise one person could
send another the address of a login page, and be given their account.
"""

import hashlib
import html
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.hub.account import Account, AccountKind
from vagus.hub.accounts import CALLBACK_PATH, NoSuchAccount
from vagus.protocol.result import Json
from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest, ApiState
from vagus.server.http import HttpError
from vagus.sources.login.state import LOGIN_SECONDS
from vagus.store.accounts import AccountRecord

MAX_KEY_CHARACTERS = 8192
MAX_BODY_BYTES = 64 * 2**10
MAX_QUERY_BYTES = 16 * 2**10

endpoints = Endpoints()


class LinkedAccount(Struct):
    server: str
    kind: AccountKind
    state: Literal["unlinked", "linked", "expired"]  # expired: the server wants a new login
    since: datetime | None
    address: str  # the host that gets the credential
    help: str  # where to get a key


class AccountList(Struct):
    accounts: list[LinkedAccount]


class LinkRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    # The last part of the link that a client was given, which says whom it is for.
    addressee: Name | None = field(default=None, name="for")


class KeyLinkRequest(LinkRequest, kw_only=True):
    key: Annotated[str, Meta(max_length=MAX_KEY_CHARACTERS)]


class LoginPage(Struct):
    url: str


@endpoints.add("GET", "/v1/accounts")
async def list_accounts(request: ApiRequest) -> AccountList:
    """List the servers that take your own account, and whether it is linked."""
    await request.api.limit_rate("read accounts", request.caller.name, 600)
    if not (accounts := request.host.accounts.of(request.caller)):
        return AccountList([])
    async with request.hub() as hub:
        await hub.index(request.caller)  # only a server's answer tells that it needs a login
    records = {
        each.server: each for each in await request.host.store.accounts.of(request.caller.name)
    }
    described = (_describe(account, records.get(name)) for name, account in accounts.items())
    return AccountList([each for each in described if each])


@endpoints.add("POST", "/v1/accounts/{server}/login", max_bytes=MAX_BODY_BYTES)
async def begin_account_login(request: ApiRequest, server: Name, body: LinkRequest) -> LoginPage:
    """Begin an OAuth login. Open the `url` in the browser that got this reply's cookie."""
    account = await _own_account(request, server, body.addressee, "oauth")
    begun = await request.host.accounts.begin_login(account, request.caller)
    base = urlsplit(account.base_url or "")
    request.set_cookie(
        _cookie_name(begun.state),
        begun.session,
        max_age=LOGIN_SECONDS,
        path=base.path + CALLBACK_PATH,
        secure=base.scheme == "https",
        httponly=True,
        samesite="lax",
    )
    return LoginPage(begun.url)


@endpoints.add("PUT", "/v1/accounts/{server}/key", max_bytes=MAX_BODY_BYTES)
async def link_account_key(request: ApiRequest, server: Name, body: KeyLinkRequest) -> Json:
    """Link your own API key. It is tried first, and can never be read back."""
    account, key = await _own_account(request, server, body.addressee, "key"), body.key.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise HttpError(400, "A key is one line of ASCII letters, digits and signs.")
    async with _recording(request.host, request.caller, "link_account", account):
        await request.host.accounts.link_key(account, key)
    return {}


@endpoints.add("DELETE", "/v1/accounts/{server}")
async def unlink_account(request: ApiRequest, server: Name) -> Json:
    """Delete your login or key for a server."""
    account = await _own_account(request, server)
    async with _recording(request.host, request.caller, "unlink_account", account):
        await request.host.accounts.unlink(account)
    return {}


async def finish_account_login(api: ApiState, address: str, request: Request) -> Response:
    """Take a browser that comes back from a server's login page, and send it on to the console."""
    accounts, query = api.host.accounts, request.scope["query_string"].decode("latin-1")
    if len(query) > MAX_QUERY_BYTES:
        raise HttpError(414, "The address is too long.")
    await api.limit_rate("finish logins", address, 6000)  # a whole office may share one address
    cookie = _cookie_name(request.query_params.get("state", ""))
    session, console = request.cookies.get(cookie), f"{accounts.base_url}/#/accounts"
    path = request.scope["raw_path"].decode("latin-1")
    try:
        if not session or not (begun := await accounts.take_login(session)):
            raise VagusError(
                "This login was not begun in this browser, or is over. Nothing was linked."
            )
        caller, account = begun
        returned_to = f"{accounts.base_url}{path[path.find(CALLBACK_PATH) :]}?{query}"
        async with _recording(api.host, caller, "link_account", account):
            await accounts.finish_login(account, returned_to, session)
    except VagusError as error:
        return _failure_page(api.host.config.secrets.mask(str(error)), console)
    response = RedirectResponse(console, 303)
    response.delete_cookie(cookie, path=urlsplit(accounts.base_url or "").path + CALLBACK_PATH)
    return response


async def _own_account(
    request: ApiRequest, server: str, addressee: str | None = None, kind: AccountKind | None = None
) -> Account:
    """Return the caller's own account at a server, for a request that changes it."""
    await request.api.limit_rate("change accounts", request.caller.name, 120)
    try:
        account = request.host.accounts.find(request.caller, server)
    except NoSuchAccount as error:
        raise HttpError(404, str(error)) from None
    if addressee not in (None, account.addressee):
        raise HttpError(403, "This link was made for someone else. Sign in as your client did.")
    if kind == "key" and account.kind != kind:
        raise HttpError(409, "This server takes a login, not a key.")
    if kind == "oauth" and account.kind != kind:
        raise HttpError(409, "This server takes a key, not a login.")
    return account


def _describe(account: Account, record: AccountRecord | None) -> LinkedAccount | None:
    """Describe an account, unless nothing shows that its server wants one."""
    server, linked = account.server, account.is_linked(record)
    refused = record is not None and bool(record.rejection)
    if not (linked or refused or account.kind == "key" or account.remote.oauth):
        return None
    return LinkedAccount(
        server.name,
        account.kind,
        "unlinked" if not linked else "expired" if refused else "linked",
        record.linked if record and linked else None,
        account.address,
        server.own_key.help if server.own_key else "",
    )


def _recording(
    host: Host, caller: Caller, action: str, account: Account
) -> AbstractAsyncContextManager[None]:
    return host.store.audit.recording(
        action,
        {"server": account.server.name, "kind": account.kind},
        kind="auth",
        caller=caller.name,
        address=caller.address,
        display=caller.display,
    )


def _cookie_name(state: str) -> str:
    """Name a cookie for one login, so that several can be under way in one browser."""
    return f"vagus_link_{hashlib.sha256(state.encode(errors='replace')).hexdigest()[:12]}"


def _failure_page(cause: str, console: str) -> Response:
    return HTMLResponse(
        '<!doctype html><meta charset="utf-8"><title>Vagus</title>'
        '<h1>The account was not linked <span lang="zh">(账户未关联)</span></h1>'
        f"<p>{html.escape(cause[:1].upper() + cause[1:])}</p>"
        f'<p><a href="{html.escape(console)}">Try again <span lang="zh">(重试)</span></a></p>',
        400,
    )
