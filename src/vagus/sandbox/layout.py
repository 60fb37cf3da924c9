"""Works out the mounts of a sandboxed program.

The program sees the system folders and those that the user named, and has an empty home and `/tmp`
of its own. Within those folders, whatever `roots` would refuse is hidden or read-only.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from vagus.sandbox.folders import FOLDER_FILES, cache, home
from vagus.sandbox.programs import SYSTEM_FOLDERS, python_paths
from vagus.sandbox.roots import BULKY_FOLDERS, PathRefused, is_sensitive, real

MAX_FOLDERS = 200_000  # searched for secrets before each start

Paths = Iterable[str | Path]

_Mode = Literal["read", "write", "scratch", "hidden"]
# Stands in for a hidden file. A device, or an unreadable file, would break `cp -r` and `grep -r`.
_EMPTY_FILE = Path(__file__).with_name("empty")
# A folder with one of these holds a program's installation, which is not searched for secrets.
_INSTALLATION_SIGNS = ("bin", "shims", "toolchains", "versions")


def build_layout(
    cwd: Path,
    write: Paths,
    read: Paths,
    program: Iterable[Path],
    protected: Paths,
    *,
    network: bool,
) -> "Layout":
    """Build the layout for one program. `program` lists the files that it needs to start."""
    layout = Layout()
    for system in SYSTEM_FOLDERS:
        layout.mount(Path(system), "read")
    for path in read:
        layout.mount_listed(cwd / os.path.expanduser(path), "read")
    for path in write:
        layout.mount_listed(cwd / os.path.expanduser(path), "write")
    if not layout.is_visible(cwd) and not real(Path.home()).is_relative_to(real(cwd)):
        layout.mount_listed(cwd, "read")
    sources = []
    for path in program:
        if path.is_dir() and not layout.is_visible(path) and _holds_sources(path):
            sources.append(real(path))
        layout.mount(path, layout.mode_at(real(path)) if layout.is_visible(path) else "read")
    for path in python_paths():  # Vagus runs this code outside the sandbox
        layout.restrict(real(path), "read")
    if network:
        layout.mount(Path("/etc/resolv.conf"), "read")  # often a link into /run
    layout.hide_secrets(sources)
    for folder in (home(), cache()):
        if layout.is_visible(folder):  # or the program could create it
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (home(), cache(), *protected):
        layout.protect(real(path))
    return layout


def _holds_sources(folder: Path) -> bool:
    """Return whether a program's folder is somebody's project, which may have secrets in it."""
    if any((folder / name).exists() for name in ("package.json", "pyproject.toml", ".env")):
        return True
    installed = any((folder / name).is_dir() for name in _INSTALLATION_SIGNS)
    return not installed and folder.name not in ("mod", "registry", "lib", *BULKY_FOLDERS)


class Layout:
    """The access that a sandboxed program has to each real path.

    A path takes the mode of its deepest ancestor that has one, and is hidden if none has.
    """

    def __init__(self) -> None:
        self._modes: dict[Path, _Mode] = {Path("/tmp"): "scratch"}
        self._links: dict[Path, Path] = {}
        self._sources: dict[Path, Path] = {}  # what is shown in place of the host's own path
        self._restricted: set[Path] = set()
        self.listed: set[Path] = set()  # the paths that the user named
        self.secrets: set[Path] = set()  # those hidden because of their names
        self.git_markers: list[Path] = []  # each `.git` in the listed folders
        if Path.home() != Path("/"):  # as it is for some service accounts
            self.mount(Path.home(), "scratch")

    def mode_at(self, path: Path) -> _Mode:
        above = (self._modes[step] for step in (path, *path.parents) if step in self._modes)
        return next(above, "hidden")

    def is_visible(self, path: Path) -> bool:
        """Return whether the program can read the host's file at this path."""
        return self.mode_at(real(path)) in ("read", "write")

    def mount(self, path: Path, mode: _Mode) -> None:
        """Mount a path if it exists, and record the symlinks that lead to it."""
        if not path.exists():
            return
        if self.mode_at(real(path)) != mode or mode == "scratch":
            self._modes[real(path)] = mode
        for step in (path, *path.parents):
            if step.is_symlink():
                self._links[real(step.parent) / step.name] = real(step)

    def mount_listed(self, path: Path, mode: _Mode) -> None:
        """Mount a path that the user listed. Listing a secret counts as consent to expose it."""
        if mode == "write" and not path.exists():
            path.mkdir(parents=True)
        self.mount(path, mode)
        if path.exists():
            self._modes[real(path)] = mode
            self.listed.add(real(path))

    def hide_secrets(self, more_folders: Iterable[Path]) -> None:
        """Hide the secrets and Vagus configs in the listed folders, and make `.git` read-only."""
        for entry in _sensitive_entries({*self.listed, *more_folders}):
            path = real(entry)
            if entry.name == ".git":
                self.git_markers.append(entry)
            if entry.name in FOLDER_FILES:
                self.protect(path)
            elif path in self.listed:
                continue
            elif not is_sensitive(entry.name, "read"):
                self.restrict(path, "read")
            elif not (path / "pyvenv.cfg").is_file():  # `.env` is also a name for an environment
                self.restrict(path, "hidden")
                if path == entry:
                    self.secrets.add(path)

    def reveal(self, secret: Path) -> None:
        """Stop hiding one of `secrets`."""
        self.secrets.discard(secret)
        self._restricted.discard(secret)
        self._modes.pop(secret, None)

    def hidden(self) -> list[Path]:
        """Return the paths that are hidden within visible folders."""
        return sorted(path for path, mode in self._modes.items() if mode == "hidden")

    def restricted(self) -> list[Path]:
        """Return the paths that would be exposed if they were replaced from outside."""
        return sorted(self._restricted)

    def created_paths(self) -> set[Path]:
        """Return the paths that bubblewrap creates: each mount and link, and the folders above."""
        return {step for path in (*self._modes, *self._links) for step in (path, *path.parents)}

    def remove_links_in_the_way(self) -> None:
        """Delete links that earlier programs left at those paths, as bubblewrap follows them."""
        for path in sorted(self.created_paths()):
            if (kept := self._kept_at(path)) and kept.is_symlink():
                kept.unlink()

    def substitute(self, path: Path, source: Path, mode: _Mode) -> None:
        """Show `source` at `path`. A scratch folder then keeps its files there."""
        self._modes[path], self._sources[path] = mode, source
        self._pin_parents(path)

    def make_read_only(self) -> None:
        """Take away all write access, except to the scratch folders."""
        self._modes |= {path: "read" for path, mode in self._modes.items() if mode == "write"}

    def protect(self, path: Path) -> None:
        """Hide `path` and everything below it, even what the user listed."""
        self._modes = {at: mode for at, mode in self._modes.items() if not at.is_relative_to(path)}
        self.secrets.discard(path)
        self.restrict(path, "hidden")

    def restrict(self, path: Path, mode: _Mode) -> None:
        """Reduce the access to a path that is visible."""
        if not path.exists() or not self.is_visible(path) or self.mode_at(path) == mode:
            return
        self._modes[path] = mode
        self._restricted.add(path)
        self._pin_parents(path)

    def _pin_parents(self, path: Path) -> None:
        # A mount cannot be renamed, so no folder above can be moved aside and made anew.
        for folder in path.parents:
            if self.mode_at(folder) == "write":
                self._modes[folder] = "write"

    def _kept_at(self, path: Path) -> Path | None:
        """Return where the host keeps the entry for `path`, if a scratch folder holds it."""
        folder = next((step for step in path.parents if step in self._modes), None)
        if folder and self._modes[folder] == "scratch" and folder in self._sources:
            return self._sources[folder] / path.relative_to(folder)
        return None

    def _is_kept(self, path: Path) -> bool:
        return (kept := self._kept_at(path)) is not None and os.path.lexists(kept)

    def arguments(self, cwd: Path) -> list[str]:
        """Return the `bwrap` arguments that create this layout."""
        arguments: list[str] = []
        remounts = ["--remount-ro", "/"] if Path("/") not in self._modes else []
        for path, mode in sorted(self._modes.items()):
            dest = str(path)
            if mode in ("read", "write") or path in self._sources:
                bind = "--bind" if mode in ("write", "scratch") else "--ro-bind"
                arguments += [bind, str(self._sources.get(path, path)), dest]
            elif path.is_dir():
                arguments += ["--tmpfs", dest]
                remounts += ["--remount-ro", dest] if mode == "hidden" else []
            else:
                arguments += ["--ro-bind", str(_EMPTY_FILE), dest]
        for link, target in self._links.items():
            if self.mode_at(link) not in ("read", "write") and not self._is_kept(link):
                arguments += ["--symlink", str(target), str(link)]
        arguments += ["--proc", "/proc", "--dev", "/dev", "--dir", str(cwd)]
        return [*arguments, *remounts, "--chdir", str(cwd)]


def _sensitive_entries(folders: Iterable[Path]) -> Iterator[Path]:
    """Yield the secrets, Git folders and Vagus configs below `folders`."""
    pending = [str(folder) for folder in folders]
    for _ in range(MAX_FOLDERS):
        if not pending:
            return
        try:
            with os.scandir(pending.pop()) as listing:
                entries = list(listing)
        except OSError:
            continue
        for entry in entries:
            if entry.name in FOLDER_FILES or is_sensitive(entry.name, "write"):
                yield Path(entry.path)
            elif entry.is_dir(follow_symlinks=False) and entry.name not in BULKY_FOLDERS:
                pending.append(entry.path)
    raise PathRefused(f"its folders hold more than {MAX_FOLDERS:,} others. Name smaller ones.")
