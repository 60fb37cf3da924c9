"""Finds the config files, makes one `Config` of them, and notices when they change.

`document` reads a file, `dialects` and `entries` make sense of each server in it, `layer` holds
what one file says, and `merging` lays a folder's over the user's.
"""

import asyncio
import hashlib
import json
import os
from collections.abc import AsyncGenerator, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from vagus.config.document import Document, parse_document, read_document, read_text
from vagus.config.layer import Layer, read_layer
from vagus.config.merging import merge
from vagus.config.secrets import Secrets, secrets_in
from vagus.config.sections import ModelConfig
from vagus.config.servers import Builtin, ServerConfig
from vagus.config.settings import Config
from vagus.config.trust import folder_file, is_trusted, trust_file, was_trusted
from vagus.config.variables import inputs_file, saved_inputs
from vagus.errors import ConfigError
from vagus.sandbox.folders import FOLDER_FILES, home

BUNDLED = ("files", "tables")

POLL_SECONDS = 0.25

_Stamp = tuple[int, int, int] | None


def user_file() -> Path:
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
            layer.servers |= _bundled(layer, folder)
    elif isinstance(source, Mapping):
        layer, trusted, files = read_layer(_from_program(source)), False, []
    else:
        explicit = Path(os.path.normpath(Path(source).expanduser().absolute()))
        layer, trusted, files = read_layer(read_document(explicit)), _is_agreed(folder), [explicit]

    stated_model = layer.settings.get("model", ModelConfig())
    settings: dict[str, Any] = layer.settings | {
        "model": chosen_model(stated_model, model),
        "stated_model": stated_model,
    }
    stated = msgspec.to_builtins([settings, list(layer.servers.values())], enc_hook=str)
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
        secrets=Secrets(secrets_in([stated, layer.variables, _unwritten_secrets()])),
    )


def _discover(folder: Path) -> tuple[Layer, bool]:
    """The user's file, with the folder's over it if the folder is trusted; and whether it is."""
    own = user_file()
    user = read_layer(read_document(own) if own.exists() else Document({}), scratchpad=folder)
    path = folder_file(folder)
    if path is None or (own.exists() and path.samefile(own)):
        return user, _is_agreed(folder)
    # Not parsed until it is trusted, so that a stranger's broken file stops nothing.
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


def _is_agreed(folder: Path) -> bool:
    path = folder_file(folder)
    text = _text_or_none(path) if path else ""
    return text is not None and is_trusted(folder, text)


def _text_or_none(path: Path) -> str | None:
    try:
        return read_text(path)
    except ConfigError:
        return None  # `vagus trust` says why


def _from_program(source: Mapping[str, Any]) -> Document:
    def plain(value: Any) -> Any:
        return dict(value) if isinstance(value, Mapping) else os.fspath(value)

    try:
        return Document(json.loads(json.dumps(source, default=plain, ensure_ascii=False).encode()))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"config: it must hold only JSON values and paths: {error}.") from error


def _bundled(layer: Layer, folder: Path) -> dict[str, ServerConfig]:
    mentioned = {*layer.servers, *layer.disabled, *layer.broken}
    return {
        name: ServerConfig(name=name, endpoint=Builtin(name=name, cwd=str(folder)))
        for name in BUNDLED
        if name not in mentioned
    }


def chosen_model(stated: ModelConfig | None, flag: str | None) -> ModelConfig:
    stated = stated or ModelConfig()
    name = flag or os.environ.get("VAGUS_MODEL") or stated.name
    if name == stated.name:
        return stated
    if stated.base_url and stated.provider == "local":  # an address, with the name left open
        return msgspec.structs.replace(stated, name=name)
    chosen = ModelConfig(name=name)
    if chosen.provider == stated.provider:
        return ModelConfig(name=name, base_url=stated.base_url, api_key=stated.api_key)
    return chosen


def _unwritten_secrets() -> dict[str, list[str]]:
    """The keys that providers read for themselves, and those that the user typed."""
    keys = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
    return {"secret": [*keys, *saved_inputs().values()]}


def _digest(layer: Layer) -> str:
    """Of what the files say, so that a new comment or a renewed key is no change."""
    return hashlib.sha256(json.dumps(layer.contents, default=str).encode()).hexdigest()


async def changes(files: Iterable[Path]) -> AsyncGenerator[None]:
    """Yield each time that any of `files` has changed and then stayed still for a moment.

    A handful of `stat` calls needs no thread, and sees what a watch on a folder misses: a folder
    that appears later, a link that is pointed elsewhere, a network or container mount.
    """
    paths = tuple(files)
    reported = previous = _stamps(paths)
    while True:
        await asyncio.sleep(POLL_SECONDS)
        current = _stamps(paths)
        if current == previous != reported:
            reported = current
            yield
        previous = current


def _stamps(paths: tuple[Path, ...]) -> list[_Stamp]:
    return [_stamp(path) for path in paths]


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
