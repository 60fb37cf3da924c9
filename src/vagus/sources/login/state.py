"""The types that `bearer` and `flow` share: a login's stored state, and how to reach the user."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec

from vagus.config.secrets import Secrets
from vagus.protocol.wire.errors import NotSent

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthStore

    from vagus.protocol.wire.http import TokenProvider

LOGIN_SECONDS = 600

# Takes the user to a login page. It returns the address that their browser ended at, if they
# paste that. It is cancelled if the browser gets back here by itself.
RedirectHandler = Callable[[str], Awaitable[str | None]]


class Rejection(msgspec.Struct, frozen=True):
    """A server's 401 or 403 response to a request."""

    status: int
    challenge: str  # the WWW-Authenticate header


class LoginState(msgspec.Struct):
    """What is stored about a server's login apart from its tokens. It holds no secret."""

    format: int = 1
    logged_in: bool = False  # without it, the SDK and the keyring are left alone
    issuer: str | None = None  # the first to be shown the client's secret, and so the only one
    rejection: Rejection | None = None  # what the next `vagus login` has to satisfy


class TokenOwner(msgspec.Struct, frozen=True):
    """The gateway caller whom a login belongs to, and where its tokens are kept."""

    caller: str
    server: str
    store: "OAuthStore"


class OwnAccount(msgspec.Struct, frozen=True):
    """What a source has in place of this machine's login, when it serves one gateway caller."""

    secrets: Secrets  # the config's, and the caller's own
    tokens: "TokenProvider | None" = None


class LoginNeeded(NotSent):
    """No token can be had without the user."""
