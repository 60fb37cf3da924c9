"""Translates the ways in which other hosts declare a server's OAuth client into `oauth`."""

import re
from typing import Any

from vagus.config.conversion import normalize_key
from vagus.config.servers import OAuth

_KEYS = {normalize_key(key): key for key in OAuth.__struct_encode_fields__} | {"scope": "scopes"}
_ENDPOINTS = ("authorizationurl", "tokenurl", "registrationurl", "authservermetadataurl")
_UNSUPPORTED = ("audiences", "tokenparamname", "callbackurl", "xaa", "enterprisemanaged")
_OWN_REDIRECT = re.compile(r"http://localhost:(\d{1,5})/callback")


def translate_oauth(entry: dict[str, Any]) -> list[str]:
    """Gather an entry's OAuth settings under `oauth`, and return a remark on each that is lost."""
    given = entry.pop("oauth", None)
    if not isinstance(given, dict | bool | None):
        entry["oauth"] = given  # to be reported as the wrong type
        return []
    raw = dict(given) if isinstance(given, dict) else {}
    auth = entry.get("auth")
    if isinstance(auth, dict) and "clientid" in map(normalize_key, auth) and "openapi" not in entry:
        from_cursor = {key: each for key, each in entry.pop("auth").items() if key != "type"}
        raw = from_cursor | raw
    for codex_key, key in (("scopes", "scopes"), ("oauth_resource", "resource")):
        if codex_key in entry:
            raw.setdefault(key, entry.pop(codex_key))

    oauth: dict[str, Any] = {}
    remarks = []
    for key, value in raw.items():
        name = normalize_key(key)
        if name == "redirecturi" and (own := _OWN_REDIRECT.fullmatch(str(value))):
            oauth.setdefault("callbackPort", int(own[1]))
        elif name == "redirecturi":
            remarks.append(
                f'"{key}": register http://localhost:PORT/callback, and set "callbackPort".'
            )
        elif name in _ENDPOINTS:
            remarks.append(f'"{key}": Vagus uses the address that the server publishes.')
        elif name in _UNSUPPORTED:
            remarks.append(f'"{key}": the login of Vagus has nothing like it.')
        elif name != "enabled":
            oauth[_KEYS.get(name, key)] = value
    if isinstance(oauth.get("scopes"), str):
        oauth["scopes"] = oauth["scopes"].split()
    if oauth or isinstance(given, dict):
        entry["oauth"] = oauth
    return remarks
