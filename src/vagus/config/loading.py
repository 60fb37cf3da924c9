"""Finds the config files, and merges them into one `Config`.

`document` parses a file, `dialects` and `entries` interpret each server in it, `layer` holds the
result for one file, and `merging` applies a folder's config on top of the user's.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from vagus.config.document import Document, parse_document, read_document, read_text
from vagus.config.layer import Layer, read_layer
from vagus.config.merging import merge
from vagus.config.secrets import Secrets, find_secrets
from vagus.config.sections import ModelConfig
from vagus.config.servers import Builtin, ServerConfig
from vagus.config.settings import Config
from vagus.config.trust import folder_file, is_trusted, trust_file, was_trusted
from vagus.config.variables import inputs_file, saved_inputs
from vagus.errors import ConfigError
from vagus.sandbox.folders import FOLDER_FILES, home

BUNDLED = ("files", "tables")


def user_file() -> Path:
    """Return the path of the user's own config file, which need not exist."""
    return home() / "vagus.json"


def load_config(
    source: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    model: str | None = None,
    bundled: bool = True,
) -> Config:
    """Read the one file or mapping given, or else the user's file and the current folder's.

    `model` overrides $VAGUS_MODEL, which overrides the files. `bundled` turns on the servers that
    need no entry, unless a source is given.
    """
    folder = Path.cwd()
    explicit = None
    if source is None:
        layer, trusted = _discover(folder)
        files = [user_file(), *(folder / name for name in FOLDER_FILES), trust_file()]
        if bundled:
            layer.servers |= _default_servers(layer, folder)
    elif isinstance(source, Mapping):
        layer, trusted, files = read_layer(_document_from_mapping(source)), False, []
    else:
        explicit = Path(os.path.normpath(Path(source).expanduser().absolute()))
        layer = read_layer(read_document(explicit))
        trusted, files = _is_folder_trusted(folder), [explicit]

    stated_model = layer.settings.get("model", ModelConfig())
    settings: dict[str, Any] = layer.settings | {
        "model": select_model(stated_model, model),
        "stated_model": stated_model,
    }
    configured = msgspec.to_builtins([settings, list(layer.servers.values())], enc_hook=str)
    return Config(
        **settings,
        servers=layer.servers,
        folder=folder,
        folder_trusted=trusted,
        explicit=explicit,
        files=tuple(dict.fromkeys([*files, *layer.env_files, inputs_file()])),
        digest=_digest(layer),
        disabled=tuple(sorted(layer.disabled - layer.servers.keys())),
        broken=layer.broken,
        warnings=tuple(layer.warnings),
        secrets=Secrets(find_secrets([configured, layer.variables, _implicit_secrets()])),
    )


def _discover(folder: Path) -> tuple[Layer, bool]:
    """Return the user's config merged with the folder's if trusted, and whether it is trusted."""
    user_path = user_file()
    user = read_layer(
        read_document(user_path) if user_path.exists() else Document({}), workspace=folder
    )
    path = folder_file(folder)
    if path is None or (user_path.exists() and path.samefile(user_path)):
        return user, _is_folder_trusted(folder)
    # Not parsed until it is trusted, so that an error in an untrusted file stops nothing.
    text = _text_or_none(path)
    if text is None or not is_trusted(folder, text):
        state = "has changed since you trusted it" if was_trusted(folder) else "is not trusted yet"
        if text is None or text.strip():
            user.warnings.append(f"{path} {state}, so it is left out. Review it: vagus trust")
        return user, False
    merged = merge(user, read_layer(parse_document(path, text)))
    if path.name != FOLDER_FILES[-1] and (other := folder / FOLDER_FILES[-1]).is_file():
        merged.warnings.append(f"{other} is not read, as {path.name} is beside it.")
    return merged, True


def _is_folder_trusted(folder: Path) -> bool:
    path = folder_file(folder)
    text = _text_or_none(path) if path else ""
    return text is not None and is_trusted(folder, text)


def _text_or_none(path: Path) -> str | None:
    try:
        return read_text(path)
    except ConfigError:
        return None  # `vagus trust` says why


def _document_from_mapping(source: Mapping[str, Any]) -> Document:
    def plain(value: Any) -> Any:
        return dict(value) if isinstance(value, Mapping) else os.fspath(value)

    try:
        return Document(json.loads(json.dumps(source, default=plain, ensure_ascii=False).encode()))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"config: it must hold only JSON values and paths: {error}.") from error


def _default_servers(layer: Layer, folder: Path) -> dict[str, ServerConfig]:
    mentioned = {*layer.servers, *layer.disabled, *layer.broken}
    return {
        name: ServerConfig(name=name, endpoint=Builtin(name=name, cwd=str(folder)))
        for name in BUNDLED
        if name not in mentioned
    }


def reserve_default_servers(config: Config) -> Config:
    """Keep the servers that no file names, and so this folder's files, from other callers."""
    servers = {
        name: replace(server, owner_only=server.origin is None)
        for name, server in config.servers.items()
    }
    return replace(config, servers=servers)


def select_model(configured: ModelConfig | None, flag: str | None) -> ModelConfig:
    """Return the model to use: from the flag, else $VAGUS_MODEL, else the config.

    An override keeps the configured URL and key if its provider is the same, or if the config gives
    a URL and names no provider.
    """
    configured = configured or ModelConfig()
    name = flag or os.environ.get("VAGUS_MODEL") or configured.name
    if name == configured.name:
        return configured
    if configured.base_url and configured.provider == "local":  # an address with no provider
        return replace(configured, name=name)
    chosen = ModelConfig(name=name)
    if chosen.provider == configured.provider:
        return ModelConfig(name=name, base_url=configured.base_url, api_key=configured.api_key)
    return chosen


def _implicit_secrets() -> dict[str, list[str]]:
    """Return the secrets that no config mentions: providers' API keys and saved inputs."""
    keys = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
    return {"secret": [*keys, *saved_inputs().values()]}


def _digest(layer: Layer) -> str:
    """Hash the parsed files, so that a new comment or a renewed key does not count as a change."""
    return hashlib.sha256(json.dumps(layer.contents, default=str).encode()).hexdigest()
