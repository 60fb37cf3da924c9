"""What a sandboxed program finds at each path.

It sees the system's programs and the folders that were named, and has an empty home and `/tmp` of
its own. Within those folders, what the root check refuses is hidden or read-only here too.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from vagus.confine import places, programs
from vagus.confine.roots import BULKY_FOLDERS, Refused, is_sensitive, real

MAX_FOLDERS = 200_000  # searched for secrets before each start

Paths = Iterable[str | Path]

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_View = Literal["read", "write", "scratch", "hidden"]


def lay_out(
    cwd: Path,
    write: Paths,
    read: Paths,
    program: Iterable[Path],
    protected: Paths,
    *,
    network: bool,
) -> "Layout":
    layout = Layout()
    for system in _SYSTEM:
        layout.show(Path(system), "read")
    for path in read:
        layout.show_named(cwd / path, "read")
    for path in write:
        layout.show_named(cwd / path, "write")
    if not layout.shows(cwd) and not real(Path.home()).is_relative_to(real(cwd)):
        layout.show_named(cwd, "read")
    for path in program:
        layout.show(path, layout.view(real(path)) if layout.shows(path) else "read")
    for path in programs.own_python():  # Vagus runs this code outside the sandbox
        layout.restrict(real(path), "read")
    if network:
        layout.show(Path("/etc/resolv.conf"), "read")  # often a link into /run
    layout.hide_secrets()
    for folder in (places.home(), places.cache()):
        if layout.shows(folder):  # or the program could create it
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (places.home(), places.cache(), *protected):
        layout.protect(real(path))
    return layout


class Layout:
    """What the program finds at each real path. The deepest entry above a path decides."""

    def __init__(self) -> None:
        self._views: dict[Path, _View] = {Path("/tmp"): "scratch"}
        self._links: dict[Path, Path] = {}
        self._named: set[Path] = set()
        if Path.home() != Path("/"):  # as it is for some service accounts
            self.show(Path.home(), "scratch")

    def view(self, path: Path) -> _View:
        above = (self._views[step] for step in (path, *path.parents) if step in self._views)
        return next(above, "hidden")

    def shows(self, path: Path) -> bool:
        return self.view(real(path)) in ("read", "write")

    def show(self, path: Path, view: _View) -> None:
        if not path.exists():
            return
        if self.view(real(path)) != view or view == "scratch":
            self._views[real(path)] = view
        for step in (path, *path.parents):
            if step.is_symlink():
                self._links[real(step.parent) / step.name] = real(step)

    def show_named(self, path: Path, view: _View) -> None:
        """Show what the user named. To name a secret is to give leave for it."""
        if view == "write" and not path.exists():
            path.mkdir(parents=True)
        self.show(path, view)
        if path.exists():
            self._views[real(path)] = view
            self._named.add(real(path))

    def hide_secrets(self) -> None:
        for entry in _guarded_entries(self._named):
            path = real(entry)
            if entry.name in places.FOLDER_FILES:
                self.protect(path)
            elif path in self._named:
                continue
            elif is_sensitive(entry.name, "read"):
                self.restrict(path, "hidden")
            else:
                self.restrict(path, "read")

    def protect(self, path: Path) -> None:
        """Hide `path` and all below it, whatever was named."""
        self._views = {at: view for at, view in self._views.items() if not at.is_relative_to(path)}
        self.restrict(path, "hidden")

    def restrict(self, path: Path, view: _View) -> None:
        if not path.exists() or not self.shows(path) or self.view(path) == view:
            return
        self._views[path] = view
        # A mount cannot be renamed, so no folder above can be moved aside and made anew.
        for folder in path.parents:
            if self.view(folder) == "write":
                self._views[folder] = "write"

    def arguments(self, cwd: Path) -> list[str]:
        arguments: list[str] = []
        sealed = ["--remount-ro", "/"] if Path("/") not in self._views else []
        for path, view in sorted(self._views.items()):
            at = str(path)
            if view in ("read", "write"):
                arguments += ["--bind" if view == "write" else "--ro-bind", at, at]
            elif path.is_dir():
                arguments += ["--tmpfs", at]
                sealed += ["--remount-ro", at] if view == "hidden" else []
            else:
                arguments += ["--ro-bind", os.devnull, at]
        for link, target in self._links.items():
            if self.view(link) not in ("read", "write"):
                arguments += ["--symlink", str(target), str(link)]
        arguments += ["--proc", "/proc", "--dev", "/dev", "--dir", str(cwd)]
        return [*arguments, *sealed, "--chdir", str(cwd)]


def _guarded_entries(folders: Iterable[Path]) -> Iterator[Path]:
    """The secrets, Git folders and Vagus configs below `folders`."""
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
            if entry.name in places.FOLDER_FILES or is_sensitive(entry.name, "write"):
                yield Path(entry.path)
            elif entry.is_dir(follow_symlinks=False) and entry.name not in BULKY_FOLDERS:
                pending.append(entry.path)
    raise Refused(f"its folders hold more than {MAX_FOLDERS:,} others. Name smaller ones.")
