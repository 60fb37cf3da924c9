"""What one config file says, before it is merged with another."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vagus.config.conversion import convert, dotted, fold, nearest, unknown_key
from vagus.config.dialects import SERVER_LISTS, is_entry, is_true, server_lists, translate
from vagus.config.document import COMMENT_KEYS, Document, InvalidValue, Keys
from vagus.config.entries import (
    ENTRY_KEYS,
    absolute,
    base_folder,
    resolve_entry,
    with_absolute_files,
)
from vagus.config.servers import ServerConfig
from vagus.config.settings import Settings
from vagus.config.variables import (
    Variables,
    declared_inputs,
    read_env_file,
    variables_for,
)
from vagus.errors import ConfigError

MAX_SERVERS = 2000

_SETTINGS = {fold(key): key for key in Settings.__struct_encode_fields__}
_OTHER_KEYS = ("envFile", "inputs", "$schema", *COMMENT_KEYS)
_POLICY_WORDS = ("policy", "policies", "rules", "limits")


@dataclass
class Layer:
    document: Document
    contents: list[dict[str, Any]]  # of each file that went into it
    settings: dict[str, Any] = field(default_factory=dict)  # only those stated, by field name
    servers: dict[str, ServerConfig] = field(default_factory=dict)
    disabled: set[str] = field(default_factory=set)
    broken: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    env_files: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)  # those that it used


def written_entries(document: Document) -> dict[str, tuple[Keys, Any]]:
    """Each server's entry as it was written, and where."""
    entries: dict[str, tuple[Keys, Any]] = {}
    for keys in server_lists(document.content):
        listed: Any = document.content
        for key in keys:
            listed = listed[key]
        for name, place, entry in _listed(listed or {}, document, keys):
            if name in COMMENT_KEYS:
                continue
            if not keys and _is_setting(name) and not is_entry(entry):
                continue
            if name in entries:
                raise ConfigError(f'{document.where(*place)}: server "{name}" appears twice.')
            if len(entries) == MAX_SERVERS:
                raise ConfigError(f"{document.where(*place)}: the limit is {MAX_SERVERS} servers.")
            entries[name] = (place, entry)
    return entries


def _listed(listed: Any, document: Document, keys: Keys) -> list[tuple[str, Keys, Any]]:
    if isinstance(listed, dict):
        return [(name, (*keys, name), entry) for name, entry in listed.items()]
    if isinstance(listed, list) and all(isinstance(e, dict) and "name" in e for e in listed):
        return [(str(entry["name"]), (*keys, index), entry) for index, entry in enumerate(listed)]
    raise ConfigError(f'{document.where(*keys)}: "{keys[-1]}" must map each name to its server.')


def _is_setting(key: str) -> bool:
    return fold(key) in _SETTINGS or key in _OTHER_KEYS or bool(nearest(key, _POLICY_WORDS))


def read_layer(document: Document, *, scratchpad: Path | None = None) -> Layer:
    """`scratchpad` is `${workspaceFolder}`, where that is not the file's own folder."""
    layer = Layer(document, [document.content])
    base = base_folder(document.path)
    entries = written_entries(document)
    variables = variables_for(scratchpad or base, declared_inputs(document.content))
    layer.variables = variables.used
    try:
        variables = variables.including(_env_files(layer, document.content, variables))
        taken = {keys[0] for keys in server_lists(document.content) if keys}
        taken |= {keys[0] for keys, _ in entries.values()}
        rest = {key: value for key, value in document.content.items() if key not in taken}
        layer.settings = _settings(_own_keys(layer, rest), variables, base)
    except InvalidValue as mistake:
        raise ConfigError(f"{document.where(*mistake.keys)}: {_describe(mistake)}") from mistake
    for name, (keys, written) in entries.items():
        _add_server(layer, name, keys, written, variables)
    return layer


def _describe(mistake: InvalidValue) -> str:
    keys = mistake.keys[:-1] if mistake.cause.startswith("unknown key") else mistake.keys
    return f"{dotted(keys)}: {mistake.cause}" if keys else mistake.cause


def _env_files(layer: Layer, holder: dict[str, Any], variables: Variables) -> dict[str, str]:
    written = variables.expand(holder.get("envFile") or [], ("envFile",))
    values: dict[str, str] = {}
    for name in written if isinstance(written, list) else [written]:
        if not isinstance(name, str) or "\0" in name:
            raise InvalidValue("expected the path of a file.", "envFile")
        path = Path(absolute(name, base_folder(layer.document.path)))
        layer.env_files.append(path)
        try:
            values |= read_env_file(path)
        except ConfigError as error:
            raise InvalidValue(str(error), "envFile") from error
    return values


def _own_keys(layer: Layer, content: dict[str, Any]) -> dict[str, Any]:
    """The settings in a file that may also hold another host's."""
    path = layer.document.path
    own = {}
    for key, value in content.items():
        if name := _SETTINGS.get(fold(key)):
            if name in own:
                raise InvalidValue(f'"{name}" appears twice. Keep one.', key)
            if value is not None and (name == "policy" or not _is_another_hosts(layer.document)):
                own[name] = value
        elif nearest(key, _POLICY_WORDS, cutoff=0.75):
            raise InvalidValue(f'unknown key "{key}". Rules and limits go inside "policy".', key)
        elif nearest(key, SERVER_LISTS[:2]) and isinstance(value, dict):
            raise InvalidValue(unknown_key(key, ["mcpServers"]), key)
        elif key not in _OTHER_KEYS and (
            nearest(key, _SETTINGS.values()) or (path and path.name == "vagus.json")
        ):
            remark = unknown_key(key, ["mcpServers", *_SETTINGS.values()])
            layer.warnings.append(f"{layer.document.where(key)}: {remark}")
    return own


def _is_another_hosts(document: Document) -> bool:
    """Whether this is a host's whole settings file, whose `model` or `agent` is not for Vagus."""
    path = document.path
    return not document.content.keys().isdisjoint(("context_servers", "mcp")) or (
        path is not None
        and (path.name in (".claude.json", "config.toml") or path.parent.name == ".gemini")
    )


def _settings(written: dict[str, Any], variables: Variables, base: Path) -> dict[str, Any]:
    content = {key: _expand_setting(key, value, variables) for key, value in written.items()}
    profiles = content.get("profiles")
    for holder in (content, *(profiles.values() if isinstance(profiles, dict) else ())):
        if isinstance(holder, dict) and "model" in holder:
            holder["model"] = _model(holder["model"], base)
    if isinstance(content.get("toolSearch"), bool):
        content["toolSearch"] = "on" if content["toolSearch"] else "off"
    settings = _anchored(convert(content, Settings), base)
    names = dict(zip(Settings.__struct_encode_fields__, Settings.__struct_fields__, strict=True))
    return {names[key]: getattr(settings, names[key]) for key in content}


def _anchored(settings: Settings, base: Path) -> Settings:
    """With its relative paths made to start at `base`."""
    store, embedding, gateway = settings.store, settings.embedding_model, settings.gateway
    if store and store.startswith("sqlite:///") and ":memory:" not in store:
        store = "sqlite:///" + absolute(store.removeprefix("sqlite:///"), base)
    if embedding and os.path.isdir(folder := absolute(embedding, base)):  # noqa: PTH112
        embedding = folder
    gateway = replace(gateway, tls=gateway.tls and with_absolute_files(gateway.tls, base))
    return replace(settings, store=store, embedding_model=embedding, gateway=gateway)


def _expand_setting(key: str, value: Any, variables: Variables, keys: Keys = ()) -> Any:
    """Prose and conditions are left alone: `$` means something else in them."""
    if key in ("instructions", "description", "when"):
        return value
    if isinstance(value, dict):
        return {k: _expand_setting(k, item, variables, (*keys, key)) for k, item in value.items()}
    if key == "rules" and isinstance(value, list):
        return value
    return variables.expand(value, (*keys, key))


def _model(written: Any, base: Path) -> Any:
    model = {"name": written} if isinstance(written, str) else written
    if isinstance(model, dict) and str(model.get("name")).startswith(("local:.", "local:~")):
        return model | {"name": "local:" + absolute(model["name"].removeprefix("local:"), base)}
    return model


def _add_server(layer: Layer, name: str, keys: Keys, written: Any, variables: Variables) -> None:
    document = layer.document
    remarks: list[str] = []
    try:
        entry, remarks = translate(written, ENTRY_KEYS)
        if is_true(variables.expand(entry.get("disabled", False), ("disabled",)), "disabled"):
            layer.disabled.add(name)
            return
        from_files = _env_files(layer, entry, variables)
        entry = {key: value for key, value in entry.items() if key not in ("envFile", "disabled")}
        layer.servers[name] = resolve_entry(
            name,
            entry,
            base=base_folder(document.path),
            variables=variables.including(from_files),
            env=from_files,
            origin=document.path,
        )
    except InvalidValue as mistake:
        cause = " Also, ".join([_describe(mistake), *remarks])
        layer.broken[name] = f'{document.where(*keys, *mistake.keys)}: server "{name}": {cause}'
    else:
        layer.warnings += [f'{document.where(*keys)}: server "{name}": {text}' for text in remarks]
