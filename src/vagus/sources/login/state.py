"""The types that `bearer` and `flow` share: a login's stored state, and how to reach the user."""

from collections.abc import Awaitable, Callable

import msgspec

from vagus.protocol.wire.errors import NotSent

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


class LoginNeeded(NotSent):
    """No token can be had without the user."""
