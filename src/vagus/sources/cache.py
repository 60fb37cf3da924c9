"""The cache of each server's listing between runs, so that an unused server never starts."""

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
    """A server's listing, and how the server was reached."""

    contact: ConnectionHint
    listing: Listing


class _File(msgspec.Struct):
    format: int
    stamp: list[int]
    remembered: CachedListing


class ListingCache:
    """One server's cache file. Failing to read or write it only means that the server starts."""

    def __init__(self, config: ServerConfig, capabilities: Json, secrets: Secrets) -> None:
        self._config = config
        self._capabilities = capabilities
        self._secrets = secrets
        self._stamp_at_start: list[int] = []

    def load(self) -> CachedListing | None:
        """Return the cached listing, unless it is old or the server's files have changed."""
        with suppress(OSError, ValueError):
            if time.time() - self._path.stat().st_mtime < MAX_AGE_SECONDS:
                file = msgspec.json.decode(self._path.read_bytes(), type=_File)
                if file.format == _FORMAT and file.stamp == self._stamp():
                    return file.remembered
        return None

    def mark_start(self) -> None:
        """Note the state of the server's files as it starts, to be saved with its listing."""
        self._stamp_at_start = self._stamp()

    def save(self, cached: CachedListing) -> None:
        """Save a listing, unless it holds a secret."""
        text = msgspec.json.encode(_File(_FORMAT, self._stamp_at_start, cached)).decode()
        if self._secrets.mask(text) == text:
            with suppress(VagusError):
                save_text(self._path, text, durable=False)

    def delete(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _stamp(self) -> list[int]:
        """Return the modification times of the files on the server's command line.

        Editing a server thus invalidates its listing.
        """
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


class NoCache(ListingCache):
    """Keeps nothing, for a listing that is one gateway caller's own."""

    def load(self) -> None:
        return None

    def save(self, cached: CachedListing) -> None:
        pass

    def delete(self) -> None:
        pass
