"""Adds to a config what admins have stored through the API. What the files set comes first."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vagus.config.dialects import parse_bool, translate_entry
from vagus.config.document import InvalidValue, Keys
from vagus.config.entries import ENTRY_KEYS
from vagus.config.layer import Layer, read_entry
from vagus.config.secrets import MASK, Secrets, find_secrets, is_secret_name
from vagus.config.settings import Config, StoredSettings
from vagus.config.variables import Variables
from vagus.errors import ConfigError

_ORIGIN = Path("v1/admin/servers")  # a server with no origin passes for a default one
_ADVICE = 'That needs "gateway": {"adminCommands": true} in the config file.'
USES_LOGIN = f"This entry uses the login of the gateway's machine. {_ADVICE}"
_SECRET_SECTIONS = ("headers", "env")
_ADDRESSES = ("url", "openapi", "baseUrl", "proxy", "command", "args", "builtin")


class NeedsAdminCommands(ConfigError):
    """A stored entry would reach into the gateway's machine, which its config does not allow."""


class _NoVariables(Variables):
    def _resolve(self, body: str, keys: Keys) -> str:
        raise NeedsAdminCommands(f"This entry names a variable. {_ADVICE}")


def with_stored(config: Config, stored: StoredSettings) -> Config:
    """Return the files' config with the stored servers, rules, limits and budgets."""
    servers, broken, disabled = dict(config.servers), dict(config.broken), list(config.disabled)
    in_files = file_servers(config)
    broken |= {name: cause for name, cause in stored.unreadable.items() if name not in in_files}
    for name, entry in stored.servers.items():
        if name in in_files:
            continue
        try:
            layer = read_stored_entry(config, name, entry)
        except ConfigError as error:
            broken[name] = f'server "{name}": {error}'
        else:
            restricted = not config.gateway.admin_commands
            for key, each in layer.servers.items():
                servers[key] = replace(each, origin=_ORIGIN, restricted=restricted)
            disabled += layer.disabled
            config.secrets.add(find_secrets([entry, layer.variables]))
    return replace(config, servers=servers, broken=broken, disabled=tuple(disabled), stored=stored)


def file_servers(config: Config) -> set[str]:
    """Return the name of every server in the files' own config, working or not."""
    return {*config.servers, *config.broken, *config.disabled}


def read_stored_entry(config: Config, name: str, entry: dict[str, Any]) -> Layer:
    """Resolve a server's entry that came through the API, or raise ConfigError."""
    if not config.gateway.admin_commands:
        _require_remote(entry)
    layer = read_entry(name, entry, workspace=config.folder)
    if name in layer.broken:
        raise ConfigError(layer.broken[name])
    if name not in (*layer.servers, *layer.disabled):
        raise ConfigError(f'"{name}" cannot name a server.')
    return layer


def _require_remote(raw: dict[str, Any]) -> None:
    """Refuse an entry that uses anything of this machine, before any of it is looked at."""
    try:
        entry, _, _ = translate_entry(raw, ENTRY_KEYS)
        _NoVariables({}).expand({key: value for key, value in entry.items() if key != "undo"})
        shares_login = parse_bool(entry.get("sharedLogin", False), "sharedLogin")
    except InvalidValue as error:
        raise ConfigError(error.cause) from error
    if entry.get("command") or entry.get("builtin"):
        raise NeedsAdminCommands(f"This entry starts a program. {_ADVICE}")
    if shares_login:
        raise NeedsAdminCommands(USES_LOGIN)
    document = str(entry.get("openapi") or "https://").strip().lower()
    has_files = any(entry.get(key) for key in ("envFile", "tls", "roots", "cwd"))
    if has_files or not document.startswith(("http://", "https://")):
        raise NeedsAdminCommands(f"This entry names a local file. {_ADVICE}")


def hide_secrets(entry: dict[str, Any]) -> dict[str, Any]:
    """Return an entry as it may be shown, with no value of a header or a variable in it."""
    mask = Secrets(find_secrets(entry)).mask

    def hide(key: str, value: Any) -> Any:
        if key.lower().endswith(_SECRET_SECTIONS):
            return dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK
        if not isinstance(value, dict):
            return MASK if isinstance(value, str) and is_secret_name(key) else mask(value)
        return {name: hide(name, item) for name, item in value.items()}

    return {key: hide(key, value) for key, value in entry.items()}


def keep_secrets(entry: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Put the old entry's secrets where an edited copy of `hide_secrets(old)` still hides them.

    A secret does not follow its server to another address, or whoever may edit an entry could
    read its secrets.
    """

    def restore(new: Any, shown: Any, real: Any) -> Any:
        if MASK not in str(new):
            return new
        if new == shown:
            return real
        if isinstance(new, dict) and isinstance(shown, dict):
            return {key: restore(item, shown.get(key), real.get(key)) for key, item in new.items()}
        raise ConfigError(f'"{MASK}" stands for no stored value here. Give the value itself.')

    restored: dict[str, Any] = restore(entry, hide_secrets(old), old)
    if restored != entry and addresses(restored) != addresses(old):
        raise ConfigError("The server's address has changed, so give its secrets again.")
    return restored


def addresses(raw: dict[str, Any]) -> list[Any]:
    """Return the parts of an entry that decide who receives its credentials."""
    try:
        entry, _, _ = translate_entry(raw, ENTRY_KEYS)
    except InvalidValue:
        return []
    return [entry.get(key) for key in _ADDRESSES]
