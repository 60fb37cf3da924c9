"""The one check on every path that a bundled server is given.

A path passes if, with `..` and symlinks resolved, it lies in a root and is none of the files that
govern Vagus. Secrets and Git's own folder also need the user's consent. For the length of a call,
its caller's own folder and its run's scratchpad count as roots too.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal, Self

from vagus.sandbox.atomic import DRAFT_NAME
from vagus.sandbox.folders import FOLDER_FILES, OUTPUTS, SCRATCH, cache, caller_folder, home

Access = Literal["read", "write"]

BULKY_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".venv", "__pycache__", "node_modules", "site-packages"}
)
_MAX_PATH_CHARACTERS = 4096

own_folder: ContextVar[Path | None] = ContextVar("own_folder", default=None)
current_scratchpad: ContextVar[Path | None] = ContextVar("scratchpad", default=None)


@contextmanager
def on_behalf_of(caller: str) -> Iterator[None]:
    """Open a caller's own folder to this task, and to the threads that it starts."""
    token = own_folder.set(caller_folder(caller) if caller else None)
    try:
        yield
    finally:
        own_folder.reset(token)


class PathRefused(Exception):
    """The path may not be used. The message says why, and what to do instead."""


class NeedsConsent(PathRefused):
    """The path may be used once the user agrees."""


@dataclass(frozen=True)
class Roots:
    """The folders that a bundled server may use, and the exceptions within them."""

    folders: tuple[Path, ...]  # relative paths start at the first
    protected: tuple[Path, ...]
    allowed: tuple[Path, ...]  # sensitive paths to which the user has already consented

    @classmethod
    def at(
        cls,
        folders: Iterable[str | Path],
        *,
        protected: Iterable[str | Path] = (),
        allowed: Iterable[str | Path] = (),
    ) -> Self:
        """Create roots from unresolved paths. Vagus's home and cache are always protected."""
        roots = tuple(real(folder) for folder in folders)
        return cls(
            folders=roots,
            protected=tuple(real(path) for path in (home(), cache(), *protected)),
            allowed=tuple(real(path, roots[0]) for path in allowed),
        )

    def check(self, path: str | Path, access: Access = "read", *, consented: bool = False) -> Path:
        """Return the real path to open, which need not exist, or raise `PathRefused`.

        A sensitive path raises `NeedsConsent`, unless `consented` says that the user has consented.
        """
        if "\0" in str(path) or len(str(path)) > _MAX_PATH_CHARACTERS:
            raise PathRefused(f"A path has no NUL and at most {_MAX_PATH_CHARACTERS} characters.")
        scratchpad = current_scratchpad.get()
        if Path(path).parts[:1] == (SCRATCH,):
            if scratchpad is None:
                raise PathRefused(f"{SCRATCH} exists only in a run. Use a path in the project.")
            scratchpad.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = scratchpad.joinpath(*Path(path).parts[1:])
        if is_on_other_share(Path(path), self.folders):
            raise PathRefused(f"{path} is on a network share that holds no allowed folder.")
        target = real(path, self.folders[0])
        if (root := self.root_of(target)) is None:
            raise PathRefused(
                f"{path} is outside the allowed folders. "
                f"Use a path inside {' or '.join(map(str, self.folders))}."
            )
        # A link's own name counts as much as its target's.
        unresolved = self.folders[0] / path
        links = (
            unresolved.relative_to(root).parts
            if unresolved.is_relative_to(root)
            else (unresolved.name,)
        )
        names = _normalize_names((root.name, *target.relative_to(root).parts, *links))
        is_shared = root == scratchpad and OUTPUTS not in names
        protected = self._is_protected(target) and not (_is_own(target) or is_shared)
        if protected or any(name in FOLDER_FILES for name in names):
            raise PathRefused(f"{path} is part of Vagus's own settings, which no tool may touch.")
        consented = consented or any(target.is_relative_to(allowed) for allowed in self.allowed)
        if not consented and any(is_sensitive(name, access) for name in names):
            raise NeedsConsent(
                f"To {access} {self.show(target)} needs the user's consent. "
                'They can list it under "allow" in this server\'s options.'
            )
        return target

    def walk(self, folder: Path) -> Iterator[Path]:
        """Yield the readable files and folders below `folder`, shallowest first.

        Links to folders, and folders of version control or installed packages, are not entered.
        """
        pending = deque([folder])
        while pending:
            try:
                with os.scandir(pending.popleft()) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError:
                continue
            for entry in entries:
                if DRAFT_NAME.fullmatch(entry.name):
                    continue
                try:
                    self.check(entry.path)
                except PathRefused:
                    continue
                yield Path(entry.path)
                if entry.is_dir(follow_symlinks=False) and entry.name not in BULKY_FOLDERS:
                    pending.append(Path(entry.path))

    def root_of(self, target: Path) -> Path | None:
        """Return the root that holds a real path. Each of the caller's own folders is one."""
        if _is_own(target):
            return target if target.is_dir() else target.parent
        folders = filter(None, (current_scratchpad.get(), *self.folders))
        return next((folder for folder in folders if target.is_relative_to(folder)), None)

    def holds(self, target: Path) -> bool:
        """Return whether a real path lies inside one of the roots."""
        return self.root_of(target) is not None

    def show(self, path: Path) -> str:
        """Format a path as briefly as possible, such that `check` resolves it to the same file."""
        first = self.folders[0]
        if (scratchpad := current_scratchpad.get()) and path.is_relative_to(scratchpad):
            return (SCRATCH / path.relative_to(scratchpad)).as_posix()
        return path.relative_to(first).as_posix() if path.is_relative_to(first) else str(path)

    def _is_protected(self, target: Path) -> bool:
        parts = _normalize_names(target.parts)
        return any(
            parts[: len(path.parts)] == _normalize_names(path.parts) for path in self.protected
        )


def real(path: str | Path, start: Path = Path()) -> Path:
    """Return an absolute path with no `~`, `..` or symlink in it."""
    # `Path.expanduser` would raise for a name such as "~$lock.xlsx".
    unresolved = start / os.path.expanduser(path)
    resolved = os.path.realpath(unresolved)
    # At a loop of links `realpath` gives up, and "loop/../link" comes back as "link", unresolved.
    if os.path.realpath(resolved) != resolved:
        raise PathRefused(f"{path} leads through a loop of links.")
    return Path(resolved)


def is_on_other_share(path: PurePath, folders: Iterable[PurePath]) -> bool:
    """Return whether a path is on a Windows network share that holds none of these folders.

    Merely to resolve it, or to see if it exists, Windows would sign in to that host as the user.
    """
    drive = path.drive.casefold()
    return drive.startswith("\\\\") and all(drive != each.drive.casefold() for each in folders)


def is_sensitive(name: str, access: Access) -> bool:
    """Return whether a name marks secrets, or a folder where a write can make Git run code."""
    return name.startswith(".env") or name == ".ssh" or (name == ".git" and access == "write")


def _is_own(target: Path) -> bool:
    folder = own_folder.get()
    return folder is not None and target.is_relative_to(folder)


def normalize_name(name: str) -> str:
    """Normalize a name as macOS and Windows do: ignore case, trailing dots and NTFS streams."""
    return name.casefold().partition(":")[0].rstrip(". ")


def _normalize_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(normalize_name, names))
