"""Providers' API keys in the system keyring, each bound to the address that it is for."""

from vagus.errors import ConfigError

IN_KEYRING = "keyring"  # as a model's `apiKey`

_SERVICE = "vagus"


def stored_key(kind: str, url: str | None) -> str | None:
    """Return the key for a provider at an address, or None if there is none, or no keyring."""
    import keyring.errors

    try:
        return keyring.get_password(_SERVICE, _account(kind, url))
    except keyring.errors.NoKeyringError:
        return None
    except keyring.errors.KeyringError as error:
        raise ConfigError(f"The system keyring cannot be read: {error}. Unlock it.") from error


def store_key(kind: str, url: str | None, key: str) -> bool:
    """Keep a key in the keyring. Return False if there is no keyring that takes it."""
    import keyring.errors

    try:
        keyring.set_password(_SERVICE, _account(kind, url), key)
        return keyring.get_password(_SERVICE, _account(kind, url)) == key
    except keyring.errors.KeyringError:
        return False


def _account(kind: str, url: str | None) -> str:
    return f"model {kind} {url or ''}".strip()
