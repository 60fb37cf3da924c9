"""Enterprise-managed authorization, as a client: you sign in at the company's identity provider.

Its ID token is exchanged there for an identity assertion (ID-JAG, RFC 8693), and that at the
server's authorization server for an access token (RFC 7523). The provider's refresh token is kept
with the server's tokens, and renews them in the same way.
"""

import dataclasses
import secrets
from collections.abc import Sequence
from urllib.parse import quote

import httpx2
from mcp.client import oauth as sdk
from mcp.shared.auth import JWT_BEARER_GRANT_TYPE

from vagus.config.servers import IdentityProvider
from vagus.net import httpx_client_factory
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at

_TOKEN_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"


class EnterpriseSteps(sdk.OAuthSteps):
    """The SDK's steps, with the browser sent to the identity provider and not to the server's."""

    def __init__(self, provider: IdentityProvider) -> None:
        self._provider = provider
        self._client = sdk.RegisteredClient(
            issuer=provider.issuer,
            client_id=provider.client_id,
            client_secret=provider.client_secret,
        )

    async def start_authorization(
        self,
        ctx: sdk.StepContext,
        discovery: sdk.Discovery,
        client: sdk.RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> sdk.PendingAuthorization:
        provider = sdk.Discovery(authorization_server=await self._metadata(ctx), resource="")
        pending = await super().start_authorization(
            self._at_provider(ctx), provider, self._client, self._provider.scopes, resource=None
        )
        client = client.model_copy(update={"client_secret": None})  # as it is stored
        servers = {"discovery": discovery, "client": client, "scopes": tuple(scopes)}
        return pending.model_copy(update=servers)

    async def finish_authorization(
        self,
        ctx: sdk.StepContext,
        pending: sdk.PendingAuthorization,
        callback_url: str,
        /,
        **params: str | None,
    ) -> sdk.Tokens:
        provider = sdk.Discovery(authorization_server=await self._metadata(ctx), resource="")
        at_provider = pending.model_copy(update={"discovery": provider, "client": self._client})
        identity = await super().finish_authorization(
            self._at_provider(ctx), at_provider, callback_url, resource=None
        )
        return await self._renewable(ctx, pending.discovery, pending.scopes, identity)

    async def refresh(
        self, ctx: sdk.StepContext, tokens: sdk.Tokens, /, **params: str | None
    ) -> sdk.Tokens:
        providers = {
            "authorization_server": await self._metadata(ctx),
            "client": self._client,
            "refresh_token": tokens.extra.get(self._provider.issuer),
        }
        identity = await super().refresh(
            self._at_provider(ctx), tokens.model_copy(update=providers), resource=None
        )
        server = sdk.Discovery(
            authorization_server=tokens.authorization_server, resource=tokens.resource or ""
        )
        return await self._renewable(ctx, server, tokens.requested_scopes, identity)

    async def request_tokens(
        self,
        ctx: sdk.StepContext,
        discovery: sdk.Discovery,
        client: sdk.RegisteredClient | None,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> sdk.Tokens:
        """Get tokens with the config's own ID token, in place of the settings' `grant`."""
        tokens = await self._exchange(ctx, discovery, scopes, self._provider.id_token)
        return tokens.model_copy(update={"refresh_token": None})

    async def revoke(self, ctx: sdk.StepContext, tokens: sdk.Tokens, /) -> bool:
        return await super().revoke(ctx, tokens.model_copy(update={"refresh_token": None}))

    async def _renewable(
        self,
        ctx: sdk.StepContext,
        server: sdk.Discovery,
        scopes: Sequence[str],
        identity: sdk.Tokens,
    ) -> sdk.Tokens:
        """Return the server's tokens, with the provider's refresh token among their extras.

        The SDK renews only tokens that have a `refresh_token`, so they get a meaningless one. The
        real one would be sent to the server, once the entry no longer named this provider.
        """
        tokens = await self._exchange(ctx, server, scopes, identity.extra.get("id_token"))
        renewal = {
            "refresh_token": identity.refresh_token and secrets.token_urlsafe(),
            "extra": {self._provider.issuer: identity.refresh_token},
        }
        return tokens.model_copy(update=renewal)

    async def _exchange(
        self, ctx: sdk.StepContext, server: sdk.Discovery, scopes: Sequence[str], id_token: object
    ) -> sdk.Tokens:
        """Turn an ID token into an assertion, and that into the server's tokens."""
        provider, metadata = self._provider, await self._metadata(ctx)
        if not isinstance(id_token, str):
            raise _refusal(f'{provider.issuer} gave no ID token. Its "scopes" need "openid"')
        form = {
            "grant_type": _TOKEN_EXCHANGE,
            "requested_token_type": f"{_TOKEN_TYPE}id-jag",
            "subject_token_type": f"{_TOKEN_TYPE}id_token",
            "subject_token": id_token,
            "audience": server.authorization_server.issuer,
            "resource": server.resource,
            **({"scope": " ".join(scopes)} if scopes else {}),
        }
        basic, methods = None, metadata.token_endpoint_auth_methods_supported
        if provider.client_secret and (not methods or "client_secret_basic" in methods):
            basic = (quote(provider.client_id, safe=""), quote(provider.client_secret, safe=""))
        else:
            form["client_id"] = provider.client_id
            form |= {"client_secret": provider.client_secret} if provider.client_secret else {}
        reply = await _fetch(ctx, metadata.token_endpoint, form, basic)
        # Any other kind of token is not for the server's eyes.
        if reply.get("issued_token_type") != f"{_TOKEN_TYPE}id-jag":
            cause = reply.get("error_description") or reply.get("error") or "it gave no assertion"
            raise _refusal(f"{provider.issuer} does not let you use this server: {cause!s:.200}")
        grant = {"grant_type": JWT_BEARER_GRANT_TYPE, "assertion": str(reply.get("access_token"))}
        scopes = str(reply["scope"]).split() if "scope" in reply else scopes  # it may allow fewer
        return await super().request_tokens(ctx, server, ctx.settings.client, scopes, **grant)

    async def _metadata(self, ctx: sdk.StepContext) -> sdk.AuthorizationServerMetadata:
        issuer = self._provider.issuer
        found = await _fetch(ctx, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        if found.get("issuer") != issuer or "token_endpoint" not in found:
            raise _refusal(f"{issuer} does not describe itself as an OpenID provider")
        return sdk.AuthorizationServerMetadata.model_validate(found)

    def _at_provider(self, ctx: sdk.StepContext) -> sdk.StepContext:
        settings = dataclasses.replace(
            ctx.settings, client=self._client, issuer=None, assume_pkce_support=True
        )
        return dataclasses.replace(ctx, settings=settings)


async def _fetch(
    ctx: sdk.StepContext,
    url: str,
    form: dict[str, str] | None = None,
    basic: tuple[str, str] | None = None,
) -> Json:
    try:
        async with (ctx.http_client_factory or httpx_client_factory())() as http:
            response = await http.request("POST" if form else "GET", url, data=form, auth=basic)
        if response.is_server_error:
            response.raise_for_status()
        return object_at(response.json())
    except (httpx2.HTTPError, ValueError) as error:
        message = f"the identity provider does not answer at {url} ({type(error).__name__})"
        raise sdk.OAuthUnavailableError(message, reason="network_error") from None


def _refusal(message: str) -> sdk.OAuthError:
    return sdk.OAuthError(message, reason="application_error")
