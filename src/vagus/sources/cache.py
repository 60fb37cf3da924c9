"""What is remembered of a server between runs, so that an unused one never has to start."""

import hashlib
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from vagus.config.saving import save_text
from vagus.config.secrets import Secrets
from vagus.config.servers import Command, ServerConfig
from vagus.errors import VagusError
from vagus.protocol.result import Json
from vagus.sandbox.folders import home
from vagus.sources.connector import ConnectionHint
from vagus.sources.log import file_name
from vagus.sources.source import Listing
from vagus.version import VERSION

MAX_AGE_SECONDS = 7 * 24 * 3600
_FORMAT = 1


class CachedListing(msgspec.Struct, frozen=True):
    contact: ConnectionHint
    listing: Listing


class _File(msgspec.Struct):
    format: int
    stamp: list[int]
    remembered: CachedListing


class ListingCache:
    """It is only a cache: whatever cannot be read or written is found out again."""

    def __init__(self, config: ServerConfig, capabilities: Json, secrets: Secrets) -> None:
        self._config = config
        self._capabilities = capabilities
        self._secrets = secrets
        self._started: list[int] = []

    def recall(self) -> CachedListing | None:
        with suppress(OSError, ValueError):
            if time.time() - self._path.stat().st_mtime < MAX_AGE_SECONDS:
                file = msgspec.json.decode(self._path.read_bytes(), type=_File)
                if file.format == _FORMAT and file.stamp == self._stamp():
                    return file.remembered
        return None

    def mark_start(self) -> None:
        """What is kept from now on belongs to its files as they are now."""
        self._started = self._stamp()

    def keep(self, remembered: CachedListing) -> None:
        text = msgspec.json.encode(_File(_FORMAT, self._started, remembered)).decode()
        if self._secrets.mask(text) == text:
            with suppress(VagusError):
                save_text(self._path, text, durable=False)

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _stamp(self) -> list[int]:
        """When the files on its command line last changed: editing a server outdates its list."""
        endpoint = self._config.endpoint
        stamp = []
        if isinstance(endpoint, Command):
            for word in (endpoint.command, *endpoint.args):
                with suppress(OSError, ValueError):
                    if (path := Path(endpoint.cwd, word)).is_file():
                        stamp.append(path.stat().st_mtime_ns)
        return stamp

    @cached_property
    def _path(self) -> Path:
        identity = [VERSION, self._config.endpoint, self._config.sandbox, self._capabilities]
        digest = hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()
        return home() / "servers" / f"{file_name(self._config.name)}-{digest[:32]}.json"
