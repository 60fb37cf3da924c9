"""Works out the mounts of a sandboxed program, including the files that it needs to start.

The program sees the system folders and those that the user named, and has an empty home and `/tmp`
of its own. Within those folders, whatever `roots` would refuse is hidden or read-only.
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
_Mode = Literal["read", "write", "scratch", "hidden"]


def python_paths() -> list[Path]:
    """Return the paths of this interpreter, its packages and Vagus itself."""
    return [*_installation(Path(sys.executable)), Path(sys.base_prefix), Path(__file__).parents[1]]


def required_paths(argv: Sequence[str], cwd: Path) -> list[Path]:
    """Return the paths that a command needs: its program, its interpreter and its script."""
    needed = python_paths() if argv[0] == sys.executable else []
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
    """Yield a program, each target of its symlinks, and the package folder of each."""
    for _ in range(_MAX_LINKS):
        yield program
        if packages := _package_folder(program):
            yield packages
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _package_folder(program: Path) -> Path | None:
    """Return the folder of packages installed with a program, unless it may hold private files."""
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
    """Return the interpreter that a script's `#!` line names, if any."""
    with program.open("rb") as file:
        line = file.readline(512)
    if not line.startswith(b"#!"):
        return None
    words = os.fsdecode(line[2:]).split()
    name = next((word for word in words if Path(word).name not in ("env", "-S")), "")
    return Path(found) if (found := shutil.which(name)) else None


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
    for system in _SYSTEM:
        layout.mount(Path(system), "read")
    for path in read:
        layout.mount_listed(cwd / path, "read")
    for path in write:
        layout.mount_listed(cwd / path, "write")
    if not layout.is_visible(cwd) and not real(Path.home()).is_relative_to(real(cwd)):
        layout.mount_listed(cwd, "read")
    for path in program:
        layout.mount(path, layout.mode_at(real(path)) if layout.is_visible(path) else "read")
    for path in python_paths():  # Vagus runs this code outside the sandbox
        layout.restrict(real(path), "read")
    if network:
        layout.mount(Path("/etc/resolv.conf"), "read")  # often a link into /run
    layout.hide_secrets()
    for folder in (home(), cache()):
        if layout.is_visible(folder):  # or the program could create it
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (home(), cache(), *protected):
        layout.protect(real(path))
    return layout


class Layout:
    """The access that a sandboxed program has to each real path.

    A path takes the mode of its deepest ancestor that has one, and is hidden if none has.
    """

    def __init__(self) -> None:
        self._modes: dict[Path, _Mode] = {Path("/tmp"): "scratch"}
        self._links: dict[Path, Path] = {}
        self._listed: set[Path] = set()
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
            self._listed.add(real(path))

    def hide_secrets(self) -> None:
        """Hide the secrets and Vagus configs in the listed folders, and make `.git` read-only."""
        for entry in _sensitive_entries(self._listed):
            path = real(entry)
            if entry.name in FOLDER_FILES:
                self.protect(path)
            elif path in self._listed:
                continue
            elif is_sensitive(entry.name, "read"):
                self.restrict(path, "hidden")
            else:
                self.restrict(path, "read")

    def protect(self, path: Path) -> None:
        """Hide `path` and everything below it, even what the user listed."""
        self._modes = {at: mode for at, mode in self._modes.items() if not at.is_relative_to(path)}
        self.restrict(path, "hidden")

    def restrict(self, path: Path, mode: _Mode) -> None:
        """Reduce the access to a path that is visible."""
        if not path.exists() or not self.is_visible(path) or self.mode_at(path) == mode:
            return
        self._modes[path] = mode
        # A mount cannot be renamed, so no folder above can be moved aside and made anew.
        for folder in path.parents:
            if self.mode_at(folder) == "write":
                self._modes[folder] = "write"

    def arguments(self, cwd: Path) -> list[str]:
        """Return the `bwrap` arguments that create this layout."""
        arguments: list[str] = []
        remounts = ["--remount-ro", "/"] if Path("/") not in self._modes else []
        for path, mode in sorted(self._modes.items()):
            dest = str(path)
            if mode in ("read", "write"):
                arguments += ["--bind" if mode == "write" else "--ro-bind", dest, dest]
            elif path.is_dir():
                arguments += ["--tmpfs", dest]
                remounts += ["--remount-ro", dest] if mode == "hidden" else []
            else:
                arguments += ["--ro-bind", os.devnull, dest]
        for link, target in self._links.items():
            if self.mode_at(link) not in ("read", "write"):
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
