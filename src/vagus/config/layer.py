"""Reads one config file into a `Layer`: its settings and servers, before any merging."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vagus.config.conversion import (
    closest_match,
    convert,
    format_keys,
    normalize_key,
    unknown_key_message,
)
from vagus.config.dialects import (
    SERVER_LISTS,
    find_server_lists,
    is_entry,
    is_switched_off,
    parse_bool,
    translate_entry,
)
from vagus.config.document import COMMENT_KEYS, Document, InvalidValue, Keys
from vagus.config.entries import (
    ENTRY_KEYS,
    absolute,
    base_folder,
    resolve_entry,
    resolve_file_paths,
)
from vagus.config.hooks import Hooks
from vagus.config.servers import ServerConfig
from vagus.config.settings import Settings
from vagus.config.variables import (
    Variables,
    declared_inputs,
    load_variables,
    read_env_file,
)
from vagus.errors import ConfigError

MAX_SERVERS = 2000

_SETTINGS = {normalize_key(key): key for key in Settings.__struct_encode_fields__}
_OTHER_KEYS = ("envFile", "inputs", "$schema", *COMMENT_KEYS)
_POLICY_WORDS = ("policy", "policies", "rules", "limits", "budgets")


@dataclass
class Layer:
    """The settings, servers and problems of one config file, or of several after merging."""

    document: Document
    contents: list[dict[str, Any]]  # of each file that went into it
    settings: dict[str, Any] = field(default_factory=dict)  # only those it sets, by field name
    servers: dict[str, ServerConfig] = field(default_factory=dict)
    disabled: set[str] = field(default_factory=set)
    broken: dict[str, str] = field(default_factory=dict)  # error messages, by server name
    warnings: list[str] = field(default_factory=list)
    env_files: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)  # those that it used


def raw_entries(document: Document) -> dict[str, tuple[Keys, Any]]:
    """Return each server's key path and untranslated entry, by server name."""
    entries: dict[str, tuple[Keys, Any]] = {}
    for keys in find_server_lists(document.content):
        listed: Any = document.content
        for key in keys:
            listed = listed[key]
        for name, entry_keys, entry in _list_entries(listed or {}, document, keys):
            if name in COMMENT_KEYS:
                continue
            if not keys and _is_setting(name) and not is_entry(entry):
                continue
            if name in entries:
                raise ConfigError(f'{document.where(*entry_keys)}: server "{name}" appears twice.')
            if len(entries) == MAX_SERVERS:
                raise ConfigError(
                    f"{document.where(*entry_keys)}: the limit is {MAX_SERVERS} servers."
                )
            entries[name] = (entry_keys, entry)
    return entries


def _list_entries(listed: Any, document: Document, keys: Keys) -> list[tuple[str, Keys, Any]]:
    if isinstance(listed, dict):
        return [(name, (*keys, name), entry) for name, entry in listed.items()]
    if isinstance(listed, list) and all(isinstance(e, dict) and "name" in e for e in listed):
        return [(str(entry["name"]), (*keys, index), entry) for index, entry in enumerate(listed)]
    raise ConfigError(f'{document.where(*keys)}: "{keys[-1]}" must map each name to its server.')


def _is_setting(key: str) -> bool:
    return (
        normalize_key(key) in _SETTINGS
        or key in _OTHER_KEYS
        or bool(closest_match(key, _POLICY_WORDS))
    )


def read_layer(document: Document, *, workspace: Path | None = None) -> Layer:
    """Validate and resolve a parsed config file.

    An invalid setting raises `ConfigError`, but an invalid server is only listed in `broken`.
    `workspace` is the value of `${workspaceFolder}`, if that is not the file's own folder.
    """
    layer = Layer(document, [document.content])
    base = base_folder(document.path)
    entries = raw_entries(document)
    variables = load_variables(workspace or base, declared_inputs(document.content))
    layer.variables = variables.used
    try:
        variables = variables.with_defaults(_read_env_files(layer, document.content, variables))
        server_keys = {keys[0] for keys in find_server_lists(document.content) if keys}
        server_keys |= {keys[0] for keys, _ in entries.values()}
        rest = {key: value for key, value in document.content.items() if key not in server_keys}
        layer.settings = _parse_settings(_select_settings(layer, rest), variables, base)
    except InvalidValue as error:
        raise ConfigError(f"{document.where(*error.keys)}: {_format_error(error)}") from error
    for name, (keys, raw) in entries.items():
        _add_server(layer, name, keys, raw, variables)
    return layer


def read_entry(name: str, entry: dict[str, Any], *, workspace: Path | None = None) -> Layer:
    """Resolve one server's entry that is in no file. Its messages name no place and no server."""
    layer = read_layer(Document({"mcpServers": {name: entry}}), workspace=workspace)
    start = f'{layer.document.where()}: server "{name}": '
    layer.broken = {key: cause.removeprefix(start) for key, cause in layer.broken.items()}
    layer.warnings = [warning.removeprefix(start) for warning in layer.warnings]
    return layer


def _format_error(error: InvalidValue) -> str:
    keys = error.keys[:-1] if error.cause.startswith("unknown key") else error.keys
    return f"{format_keys(keys)}: {error.cause}" if keys else error.cause


def _read_env_files(layer: Layer, section: dict[str, Any], variables: Variables) -> dict[str, str]:
    """Read the files that `section` names in `envFile`, and record their paths in the layer."""
    raw = variables.expand(section.get("envFile") or [], ("envFile",))
    values: dict[str, str] = {}
    for name in raw if isinstance(raw, list) else [raw]:
        if not isinstance(name, str) or "\0" in name:
            raise InvalidValue("expected the path of a file.", "envFile")
        path = Path(absolute(name, base_folder(layer.document.path)))
        layer.env_files.append(path)
        try:
            values |= read_env_file(path)
        except ConfigError as error:
            raise InvalidValue(str(error), "envFile") from error
    return values


def _select_settings(layer: Layer, content: dict[str, Any]) -> dict[str, Any]:
    """Return Vagus's settings from a file that may also hold another host's."""
    path = layer.document.path
    own = {}
    for key, value in content.items():
        if name := _SETTINGS.get(normalize_key(key)):
            if name in own:
                raise InvalidValue(f'"{name}" appears twice. Keep one.', key)
            if name == "hooks" and _are_another_hosts_hooks(value):
                if not _belongs_to_another_host(layer.document):
                    layer.warnings.append(
                        f"{layer.document.where(key)}: these hooks are ignored. Vagus knows "
                        f"{', '.join(Hooks.__struct_encode_fields__)}."
                    )
            elif value is not None and (
                name == "policy" or not _belongs_to_another_host(layer.document)
            ):
                own[name] = value
        elif closest_match(key, _POLICY_WORDS, cutoff=0.75):
            raise InvalidValue(f'unknown key "{key}". Rules and limits go inside "policy".', key)
        elif closest_match(key, SERVER_LISTS[:2]) and isinstance(value, dict):
            raise InvalidValue(unknown_key_message(key, ["mcpServers"]), key)
        elif key not in _OTHER_KEYS and (
            closest_match(key, _SETTINGS.values()) or (path and path.name == "vagus.json")
        ):
            warning = unknown_key_message(key, ["mcpServers", *_SETTINGS.values()])
            layer.warnings.append(f"{layer.document.where(key)}: {warning}")
    return own


def _are_another_hosts_hooks(hooks: Any) -> bool:
    """Return whether no event is one of Vagus's, or a misspelling of one."""
    if not (isinstance(hooks, dict) and hooks):
        return False
    return not any(closest_match(key, Hooks.__struct_encode_fields__, cutoff=0.75) for key in hooks)


def _belongs_to_another_host(document: Document) -> bool:
    """Return whether this is another host's settings file, whose `model` or `agent` is its own."""
    path = document.path
    return not document.content.keys().isdisjoint(("context_servers", "mcp")) or (
        path is not None
        and (path.name in (".claude.json", "config.toml") or path.parent.name == ".gemini")
    )


def _parse_settings(raw: dict[str, Any], variables: Variables, base: Path) -> dict[str, Any]:
    content = {key: _expand_setting(key, value, variables) for key, value in raw.items()}
    profiles = content.get("profiles")
    for section in (content, *(profiles.values() if isinstance(profiles, dict) else ())):
        if isinstance(section, dict) and "model" in section:
            section["model"] = _normalize_model(section["model"], base)
    if isinstance(content.get("toolSearch"), bool):
        content["toolSearch"] = "on" if content["toolSearch"] else "off"
    settings = _resolve_paths(convert(content, Settings), base)
    names = dict(zip(Settings.__struct_encode_fields__, Settings.__struct_fields__, strict=True))
    return {names[key]: getattr(settings, names[key]) for key in content}


def _resolve_paths(settings: Settings, base: Path) -> Settings:
    """Resolve the relative paths in the settings against `base`."""
    store, embedding, gateway = settings.store, settings.embedding_model, settings.gateway
    if store and store.startswith("sqlite:///") and ":memory:" not in store:
        store = "sqlite:///" + absolute(store.removeprefix("sqlite:///"), base)
    if embedding and os.path.isdir(folder := absolute(embedding, base)):
        embedding = folder
    gateway = replace(gateway, tls=gateway.tls and resolve_file_paths(gateway.tls, base))
    hooks = settings.hooks.resolved(base)
    return replace(settings, hooks=hooks, store=store, embedding_model=embedding, gateway=gateway)


def _expand_setting(key: str, value: Any, variables: Variables, keys: Keys = ()) -> Any:
    """Expand variables, except in prose and CEL conditions, where `$` means something else."""
    if key in ("instructions", "description", "when"):
        return value
    if isinstance(value, dict):
        return {k: _expand_setting(k, item, variables, (*keys, key)) for k, item in value.items()}
    if key == "rules" and isinstance(value, list):
        return value
    return variables.expand(value, (*keys, key))


def _normalize_model(raw: Any, base: Path, *, is_fallback: bool = False) -> Any:
    model = {"name": raw} if isinstance(raw, str) else raw
    if not isinstance(model, dict):
        return model
    if listed := model.get("fallbacks"):
        if is_fallback:
            raise InvalidValue("a fallback has none of its own. Put them in one list.", "model")
        listed = listed if isinstance(listed, list) else [listed]
        fallbacks = [_normalize_model(each, base, is_fallback=True) for each in listed]
        model = model | {"fallbacks": fallbacks}
    if str(model.get("name")).startswith(("local:.", "local:~")):
        return model | {"name": "local:" + absolute(model["name"].removeprefix("local:"), base)}
    return model


def _add_server(layer: Layer, name: str, keys: Keys, raw: Any, variables: Variables) -> None:
    document = layer.document
    warnings: list[str] = []
    try:
        entry, warnings, _ = translate_entry(raw, ENTRY_KEYS, document.path)
        disabled = variables.expand(entry.get("disabled", False), ("disabled",))
        if parse_bool(disabled, "disabled") or is_switched_off(name, document.content):
            layer.disabled.add(name)
            return
        from_files = _read_env_files(layer, entry, variables)
        entry = {key: value for key, value in entry.items() if key not in ("envFile", "disabled")}
        layer.servers[name] = resolve_entry(
            name,
            entry,
            base=base_folder(document.path),
            variables=variables.with_defaults(from_files),
            env=from_files,
            origin=document.path,
        )
    except InvalidValue as error:
        cause = " Also, ".join([_format_error(error), *warnings])
        layer.broken[name] = f'{document.where(*keys, *error.keys)}: server "{name}": {cause}'
    else:
        layer.warnings += [f'{document.where(*keys)}: server "{name}": {text}' for text in warnings]
