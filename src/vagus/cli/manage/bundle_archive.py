"""Reads and unpacks the ZIP archive of an MCP bundle, which anyone may have made."""

import hashlib
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from vagus.errors import ConfigError, VagusError

MAX_FILES = 100_000
MAX_BYTES = 2 * 2**30  # of the archive, and of what it unpacks to
MAX_MANIFEST_BYTES = 2**20

# Python's reader bounds the memory for these alone.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class BundleArchive:
    """A bundle's file, whose list of members has been checked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as archive:
            self._members = _checked_members(archive, path)
        with path.open("rb") as file:
            self.digest = hashlib.file_digest(file, "sha256").hexdigest()

    def has(self, name: str) -> bool:
        return PurePosixPath(name) in self._members

    def manifest(self) -> bytes:
        member = self._members.get(PurePosixPath("manifest.json"))
        if member is None:
            raise ConfigError(
                f"{self.path} is not an MCP bundle: it has no manifest.json at its top."
            )
        if member.file_size > MAX_MANIFEST_BYTES:
            raise ConfigError(f"{self.path}: its manifest is over the limit of 1 MiB.")
        with self._open() as archive, archive.open(member) as manifest:
            return manifest.read(MAX_MANIFEST_BYTES)

    def unpack(self, folder: Path) -> None:
        """Unpack into a new folder, which appears whole or not at all."""
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, self._open() as archive:
                for name, member in self._members.items():
                    target = Path(scratch, "bundle", name)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    # The reader stops at the stated size, so the limit holds for a false one too.
                    with archive.open(member) as source, target.open("xb") as copy:
                        shutil.copyfileobj(source, copy)
                    target.chmod(0o755 if member.external_attr >> 16 & 0o111 else 0o644)
                Path(scratch, "bundle").rename(folder)
        except OSError as error:
            raise VagusError(f"{self.path} cannot be unpacked to {folder}: {error}.") from error

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        if not self.path.is_file():
            raise ConfigError(f"{self.path}: there is no such file.")
        if self.path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{self.path} is over the limit of {MAX_BYTES >> 30} GiB.")
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
            raise ConfigError(
                f"{self.path} is damaged, or is not an MCP bundle: {error}. Download it again."
            ) from error


def _checked_members(archive: zipfile.ZipFile, path: Path) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """Return the files by their relative paths, or raise if any is unsafe or they are too large."""
    listed = archive.infolist()
    if len(listed) > MAX_FILES or sum(each.file_size for each in listed) > MAX_BYTES:
        raise ConfigError(
            f"{path} unpacks to over the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB."
        )
    members = {}
    for member in listed:
        written = member.filename.replace("\\", "/")  # as some tools on Windows write it
        name = PurePosixPath(written)
        # Windows reads a colon as a drive or a stream, and drops a name's last dots and spaces.
        if name.is_absolute() or any(re.search(r":|^[. ]+$", part) for part in name.parts):
            problem = "leads out of the bundle's folder"
        elif stat.S_ISLNK(member.external_attr >> 16):
            problem = "is a link"
        elif member.compress_type not in _METHODS or member.flag_bits & 1:
            problem = "is encrypted, or compressed in an unusual way"
        elif name in members:
            problem = "is there twice"
        else:
            if name.parts and not written.endswith("/"):
                members[name] = member
            continue
        raise ConfigError(f'{path} is not installed, as "{written[:200]}" in it {problem}.')
    return members
