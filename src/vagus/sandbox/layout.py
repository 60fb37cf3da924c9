"""The file system that a sandboxed program sees, including the files that it needs to start.

It sees the system's programs and the folders that were named, and has an empty home and `/tmp` of
its own. Within those folders, what the root check refuses is hidden or read-only here too.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from vagus.sandbox.folders import FOLDER_FILES, cache, home
from vagus.sandbox.roots import BULKY_FOLDERS, PathRefused, is_sensitive, real

_SCRIPT_SUFFIXES = frozenset({".py", ".js", ".mjs", ".cjs", ".ts", ".jar", ".dll", ".rb", ".sh"})
_MAX_LINKS = 16

MAX_FOLDERS = 200_000  # searched for secrets before each start

Paths = Iterable[str | Path]

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_View = Literal["read", "write", "scratch", "hidden"]


def own_python() -> list[Path]:
    """This interpreter, its packages and Vagus itself."""
    return [*_installation(Path(sys.executable)), Path(sys.base_prefix), Path(__file__).parents[1]]


def needed_by(argv: Sequence[str], cwd: Path) -> list[Path]:
    """The installation of the program and of its interpreter, and the script that it is given."""
    needed = own_python() if argv[0] == sys.executable else []
    if found := shutil.which(cwd / argv[0] if os.sep in argv[0] else argv[0]):
        needed += _installation(Path(found))
        if interpreter := _interpreter(Path(found)):
            needed += _installation(interpreter)
    for argument in argv[1:]:
        script = cwd / argument
        if script.suffix in _SCRIPT_SUFFIXES and os.path.isfile(script):  # noqa: PTH113 long names
            return [*needed, *_installation(script)]
    return needed


def _installation(program: Path) -> Iterator[Path]:
    """A program, what it links to, and the packages that each was installed with."""
    for _ in range(_MAX_LINKS):
        yield program
        if packages := _packages(program):
            yield packages
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _packages(program: Path) -> Path | None:
    for folder in reversed(program.parents):
        if folder.name == "node_modules":
            return folder
    user_home = Path.home()
    prefix = program.parent.parent
    if program.parent.name in ("bin", "shims") and prefix != user_home / ".local":
        installed = any((prefix / name).exists() for name in ("lib", "shims"))
        return prefix if installed and not user_home.is_relative_to(prefix) else None
    # A script may import its neighbours, but in the home folder those are the user's documents.
    private = program.is_relative_to(user_home) or user_home.is_relative_to(program.parent)
    return None if private or program.parent == Path("/tmp") else program.parent


def _interpreter(program: Path) -> Path | None:
    with program.open("rb") as file:
        line = file.readline(512)
    if not line.startswith(b"#!"):
        return None
    words = os.fsdecode(line[2:]).split()
    name = next((word for word in words if Path(word).name not in ("env", "-S")), "")
    return Path(found) if (found := shutil.which(name)) else None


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
    for path in own_python():  # Vagus runs this code outside the sandbox
        layout.restrict(real(path), "read")
    if network:
        layout.show(Path("/etc/resolv.conf"), "read")  # often a link into /run
    layout.hide_secrets()
    for folder in (home(), cache()):
        if layout.shows(folder):  # or the program could create it
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (home(), cache(), *protected):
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
            if entry.name in FOLDER_FILES:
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
            if entry.name in FOLDER_FILES or is_sensitive(entry.name, "write"):
                yield Path(entry.path)
            elif entry.is_dir(follow_symlinks=False) and entry.name not in BULKY_FOLDERS:
                pending.append(entry.path)
    raise PathRefused(f"its folders hold more than {MAX_FOLDERS:,} others. Name smaller ones.")
