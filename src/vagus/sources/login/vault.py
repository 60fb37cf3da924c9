"""Where tokens are kept: a file that only its owner can read, sealed with a key in the keyring.

The tokens are not in the keyring themselves because processes have to swap them atomically, or two
that refresh at once would lose the login, and because some keyrings take only short values.
"""

import secrets

import keyring
import keyring.errors
from filelock import FileLock
from mcp.client.oauth import FileOAuthStore

from vagus.confine.places import home
from vagus.wire.failures import NotSent

_SERVICE = "vagus"
_LOCK_SECONDS = 60


def open_vault() -> FileOAuthStore:
    folder = home() / "logins"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(folder / "key.lock", timeout=_LOCK_SECONDS):
        key = _key(f"logins in {home()}")
    # Apart, so that a session without the keyring, as over SSH, overwrites no sealed login.
    return FileOAuthStore(folder / ("sealed" if key else "plain"), encryption_key=key)


def _key(account: str) -> str | None:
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
