"""The OAuth flow on the official SDK, with its redirect listener and its token storage.

The tokens are not in the keyring themselves because processes have to swap them atomically, or two
that refresh at once would lose the login, and because some keyrings take only short values.
"""

import asyncio
import dataclasses
import logging
import re
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from urllib.parse import parse_qs

import httpx2
import keyring
import keyring.errors
from aiohttp import web
from filelock import FileLock
from mcp.client import oauth as sdk
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from mcp.client.oauth import FileOAuthStore

from vagus.background import wait_first
from vagus.config.servers import OAuth, Remote
from vagus.net import RouteError, httpx_client_factory
from vagus.protocol.wire.errors import NotSent
from vagus.sandbox.folders import home
from vagus.sources.login.enterprise import EnterpriseSteps
from vagus.sources.login.state import (
    LOGIN_SECONDS,
    LoginNeeded,
    LoginState,
    RedirectHandler,
    Rejection,
    TokenOwner,
)
from vagus.sources.remote import route_of

_SERVICE = "vagus"
_LOCK_SECONDS = 60

_USER = "user"  # a home is one person's

# Each holds a megabyte of certificates, which a gateway's callers must not each load.
_shared_http_clients = lru_cache(64)(httpx_client_factory)


class _Callback:
    """The loopback endpoint that the browser is redirected to at the end of a login."""

    def __init__(self) -> None:
        self.port = 0
        self._state: str | None = None
        self._redirected_to: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def wait(self, redirect_handler: RedirectHandler, url: str, state: str) -> str:
        """Send the user to the login URL, and return the address that they came back to."""
        self._state = state
        prompt = asyncio.ensure_future(redirect_handler(url))
        try:
            async with asyncio.timeout(LOGIN_SECONDS):
                await wait_first(prompt, self._redirected_to)
                pasted = prompt.result() if prompt.done() else None
                if pasted and not self._has_our_state(pasted):
                    raise NotSent(
                        "that is not the address that this login ended at. Log in again, and "
                        'paste the whole address, which holds "code=" and "state=".'
                    )
                return pasted or await self._redirected_to
        except TimeoutError:
            raise NotSent(f"the login was not finished in {LOGIN_SECONDS // 60} minutes.") from None
        finally:
            prompt.cancel()
            await asyncio.gather(prompt, return_exceptions=True)

    async def receive(self, request: web.BaseRequest) -> web.Response:
        if self._redirected_to.done() or not self._has_our_state(request.raw_path):
            return web.Response(status=404)
        self._redirected_to.set_result(f"http://127.0.0.1:{self.port}{request.raw_path}")
        return web.Response(text="You can close this tab, and go back to Vagus.")

    def _has_our_state(self, url: str) -> bool:
        return parse_qs(url.partition("?")[2].partition("#")[0]).get("state") == [self._state]


@asynccontextmanager
async def _serve_callback(port: int) -> AsyncIterator[_Callback]:
    """Serve a callback on a loopback port, or on any free one if `port` is 0."""
    callback = _Callback()
    runner = web.ServerRunner(web.Server(callback.receive, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError:
            raise NotSent(f'port {port} is in use. Free it, or change "callbackPort".') from None
        callback.port = runner.addresses[0][1]
        yield callback
    finally:
        await runner.cleanup()


def _open_token_store() -> FileOAuthStore:
    """Open the token store, which is encrypted with a key from the keyring if there is one."""
    folder = home() / "logins"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(folder / "key.lock", timeout=_LOCK_SECONDS):
        key = _encryption_key(f"logins in {home()}")
    # Apart, so that a session without the keyring, as over SSH, overwrites no sealed login.
    return FileOAuthStore(folder / ("sealed" if key else "plain"), encryption_key=key)


def _encryption_key(account: str) -> str | None:
    """Return the encryption key from the keyring, creating it if need be, or None without one."""
    try:
        if keyring.get_password(_SERVICE, account) is None:
            keyring.set_password(_SERVICE, account, secrets.token_hex(32))
        return keyring.get_password(_SERVICE, account)
    except keyring.errors.NoKeyringError:
        return None
    except keyring.errors.KeyringError as error:
        raise NotSent(
            f"the system keyring cannot be used: {error}. Unlock it or, to do without it, set "
            "PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring."
        ) from None


# Its failures reach the user as errors. Without a handler, Python would print them a second time.
logging.getLogger("mcp.client.oauth").addHandler(logging.NullHandler())


class _Steps(sdk.OAuthSteps):
    async def get_client(
        self, ctx: sdk.StepContext, discovery: sdk.Discovery, scopes: Sequence[str], /
    ) -> sdk.RegisteredClient:
        """Register anew for each login, as a client the issuer forgot fails only in the browser."""
        fresh = dataclasses.replace(ctx, reusable_client=None)
        return await super().get_client(fresh, discovery, scopes)


class OAuthFlow:
    """The SDK's OAuth client for one server, set up from the server's config entry."""

    def __init__(self, remote: Remote, owner: TokenOwner | None = None, realm: str = "") -> None:
        self._url = re.sub("^ws", "http", remote.url)
        self._oauth = oauth = remote.oauth or OAuth()
        self._is_unattended = oauth.is_unattended
        provider = oauth.identity_provider
        self._scopes = oauth.scopes  # for client credentials, they grow with the challenges
        self._settings = sdk.ServerSettings()
        user, account = (owner.caller, owner.server) if owner else (realm or _USER, oauth.client_id)
        with _translate_errors():
            clients = _shared_http_clients if owner else httpx_client_factory
            self._auth = sdk.OAuthApp(
                "Vagus",
                store=owner.store if owner else _open_token_store(),
                client_metadata_url=oauth.client_metadata_url,
                server_settings=self._current_settings,
                steps=EnterpriseSteps(provider) if provider else _Steps(),
                http_client_factory=clients(route_of(remote)),
            ).auth(self._url, user_id=user, account=account)

    async def tokens(
        self, state: LoginState, rejected: str | None, rejection: Rejection | None
    ) -> sdk.Tokens:
        """Return valid tokens, refreshed if need be, or raise LoginNeeded."""
        with _translate_errors():
            challenge = self._challenge(rejection)
            if (
                self._is_unattended
                and challenge
                and (challenge.insufficient_scope or not self._scopes)
            ):
                self._scopes = tuple(dict.fromkeys([*self._scopes, *challenge.scopes]))
            await self._prepare(state)
            await self._auth.get_access_token(rejected_token=rejected, challenge=challenge)
            if tokens := await self._auth.get_tokens():
                return tokens
        raise LoginNeeded("it needs a login")

    async def needs_new_scopes(self, rejection: Rejection) -> bool:
        """Return whether a rejection asks for scopes that the user has not yet been asked for."""
        with _translate_errors():
            challenge, tokens = self._challenge(rejection), await self._auth.get_tokens()
        if not (challenge and challenge.insufficient_scope and tokens):
            return False
        return not set(challenge.scopes) <= set(tokens.requested_scopes)

    async def has_overcome(self, rejection: Rejection) -> bool:
        """Return whether the login can be refreshed, and has asked for any scopes it lacked."""
        with _translate_errors():
            is_sound = (await self._auth.status()).failure is None
        return is_sound and not await self.needs_new_scopes(rejection)

    async def log_in(
        self,
        redirect_handler: RedirectHandler,
        state: LoginState,
        rejection: Rejection | None,
        scopes: Sequence[str],
    ) -> None:
        """Take the user through the authorization code flow. Client credentials need none."""
        if self._is_unattended:
            return
        with _translate_errors():
            await self._prepare(state)
            async with _serve_callback(self._oauth.callback_port) as callback:
                request = await self._auth.start_authorization(
                    self._challenge(rejection),
                    session_id=_USER,
                    additional_scopes=scopes,
                    redirect_uri=self._redirect_uri(callback.port),
                )
                returned = await callback.wait(redirect_handler, request.url, request.state)
            await self._auth.finish_authorization(returned, session_id=_USER)

    async def begin(self, state: LoginState, callback: str, session: str) -> tuple[str, str]:
        """Begin a login that any process can finish. Return its page's address and its `state`."""
        with _translate_errors(callback):
            await self._prepare(state)
            request = await self._auth.start_authorization(
                self._challenge(state.rejection),
                session_id=session,
                redirect_uri=callback if self._is_preregistered() else callback + "/{issuer_hash}",
            )
        return request.url, request.state

    async def finish(self, state: LoginState, returned_to: str, session: str) -> None:
        with _translate_errors():
            await self._prepare(state)
            await self._auth.finish_authorization(returned_to, session_id=session)

    async def log_out(self, state: LoginState) -> None:
        with _translate_errors():
            await self._prepare(state)
            await self._auth.delete_tokens()

    async def _prepare(self, state: LoginState) -> None:
        """Build the SDK's settings, binding a configured client to the first issuer it meets."""
        oauth = self._oauth
        if self._is_unattended and not oauth.client_id:
            raise NotSent('the "client_credentials" grant needs a "clientId".')
        if oauth.client_id and not (oauth.issuer or state.issuer):
            self._settings = sdk.ServerSettings(resource=oauth.resource)
            state.issuer = (await self._auth.discover()).authorization_server.issuer
        self._settings = sdk.ServerSettings(
            client=self._client(oauth.issuer or state.issuer),
            issuer=oauth.issuer,
            resource=oauth.resource,
            assume_pkce_support=oauth.assume_pkce,
            grant=sdk.client_credentials if self._is_unattended else None,
            scopes=self._scopes if self._is_unattended else oauth.scopes or None,
            allow_fixed_redirect_uri=self._is_preregistered(),
        )

    async def _current_settings(self, _: sdk.AuthContext) -> sdk.ServerSettings:
        return self._settings

    def _client(self, issuer: str | None) -> sdk.RegisteredClient | None:
        oauth = self._oauth
        if not (oauth.client_id and issuer):
            return None
        signer = None
        if oauth.private_key:
            signer = SignedJWTParameters(
                issuer=oauth.client_id,
                subject=oauth.client_id,
                signing_key=oauth.private_key,
                signing_algorithm=oauth.signing_algorithm,
            ).create_assertion_provider()
        return sdk.RegisteredClient(
            issuer=issuer,
            client_id=oauth.client_id,
            client_secret=oauth.client_secret,
            assertion_provider=signer,
        )

    def _is_preregistered(self) -> bool:
        """Return whether the client was registered in advance, and so has a fixed redirect URI."""
        return bool(self._oauth.client_id or self._oauth.client_metadata_url)

    def _redirect_uri(self, port: int) -> str:
        # Other hosts' users have registered `localhost` along with their `callbackPort`.
        host = "localhost" if self._oauth.callback_port else "127.0.0.1"
        return (
            f"http://{host}:{port}{'' if self._is_preregistered() else '/{issuer_hash}'}/callback"
        )

    def _challenge(self, rejection: Rejection | None) -> sdk.Challenge | None:
        if rejection is None:
            return None
        header = rejection.challenge.encode(errors="replace")
        response = httpx2.Response(rejection.status, headers=[(b"WWW-Authenticate", header)])
        return sdk.Challenge.from_response(response, self._url)


@contextmanager
def _translate_errors(callback: str | None = None) -> Iterator[None]:
    """Turn the SDK's exceptions into errors that tell the user what to do."""
    try:
        yield
    except sdk.AuthorizationRequiredError as error:
        if error.challenge and error.challenge.insufficient_scope:
            raise LoginNeeded(f"it needs the scopes {' '.join(error.challenge.scopes)}") from None
        raise LoginNeeded("its login has ended") from None
    except sdk.PreRegistrationRequiredError as error:
        if callback:
            raise NotSent(
                f"{error.issuer} does not register clients by itself. An admin has to register one "
                f'there for the redirect URI {callback}, and add "oauth": {{"clientId": "ID"}} to '
                "the entry."
            ) from None
        raise NotSent(
            f"{error.issuer} does not register clients by itself. Register one there for the "
            'redirect URI http://localhost:PORT/callback, and add "oauth": {"clientId": "ID", '
            '"callbackPort": PORT} to the entry.'
        ) from None
    except sdk.OAuthError as error:
        # The SDK's advice is for programmers, and names its own arguments.
        cause = re.sub(
            r"set (?:ServerSettings\()?(resource|issuer)=.*", r'set "\1" in "oauth"', str(error)
        )
        cause = cause.replace("ServerSettings(assume_pkce_support=True)", '"assumePkce" in "oauth"')
        detail = f" ({error.description[:200]})" if error.description else ""
        raise NotSent(f"the login failed: {cause.rstrip('.')}{detail}.") from None
    except RouteError as error:
        raise NotSent(str(error)) from None
    except (ValueError, ImportError) as error:
        raise NotSent(f'its "oauth" settings cannot be used: {error}') from None
