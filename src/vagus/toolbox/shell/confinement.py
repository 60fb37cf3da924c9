"""Lays out the sandbox of one command, and afterwards says how the sandbox affected it."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from vagus.sandbox.git import Checkout, Git, GitError, checkout_at, enclosing_checkout
from vagus.sandbox.layout import build_layout
from vagus.sandbox.programs import base_python_paths, python_paths, toolchain_paths
from vagus.sandbox.roots import Roots, real
from vagus.sandbox.tracked import reveal_templates
from vagus.toolbox.framework import ServerOptions
from vagus.toolbox.shell.git_settings import user_settings
from vagus.toolbox.shell.repository import RepositoryCopy
from vagus.toolbox.shell.session import OUTPUT_FOLDER, SessionFolders

MAX_REPOSITORIES = 16  # the others are read-only
_MAX_READ_ONLY_MOUNTS = 200
_MAX_SCRATCH_FOLDERS = 2000  # searched for what a command wrote
_ENVIRONMENTS = [f"{folder}/pyvenv.cfg" for folder in ("*", "*/.venv", "*/venv", ".[tn]ox/*")]
_HOME_CACHES = (".cache", ".npm", ".cargo", ".rustup", "go")
# A command sees only a copy of the refs, so it cannot tell which objects are still in use.
_NO_PRUNING = {"GIT_CONFIG_PARAMETERS": "'gc.auto=0' 'gc.pruneExpire=never'"}

_READ_ONLY = re.compile("Read-only file system|Device or resource busy|EROFS")
_NO_NETWORK = re.compile(
    "(?i)network is unreachable|not resolve|name resolution|EAI_AGAIN|ENOTFOUND"
    "|connection refused|n.t connect|failed to connect"
)
_NOT_FOUND = re.compile("(?i)no such file|not found|no module named|cannot find")
_ABSOLUTE_PATH = re.compile(r"(?<![\w.])(?:~|\.\.)?/[\w.@+/-]+")


class Sandbox(ServerOptions, frozen=True, kw_only=True):
    """What commands may use besides the roots."""

    write: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    network: bool = False


class Confinement:
    """The sandbox of one command. `workspace` is a folder for files that only it needs."""

    def __init__(
        self, roots: Roots, sandbox: Sandbox, session: SessionFolders, workspace: Path
    ) -> None:
        self._root, self._sandbox = roots.folders[0], sandbox
        self._session, self._workspace = session, workspace
        self._began = 0
        self.repositories: list[RepositoryCopy] = []
        allowed = [path for path in roots.allowed if path.exists() and roots.holds(path)]
        write = [*roots.folders, *allowed, *(real(path, self._root) for path in sandbox.write)]
        programs = [*python_paths(), *toolchain_paths(os.environ, write)]
        for pattern in _ENVIRONMENTS:
            for marker in (marker for root in roots.folders for marker in root.glob(pattern)):
                programs += base_python_paths(marker.parent / "bin/python")
        self.layout = build_layout(
            self._root, write, sandbox.read, programs, roots.protected, network=sandbox.network
        )
        found = [enclosing_checkout(root) for root in roots.folders]
        markers = sorted(self.layout.git_markers, key=lambda marker: len(marker.parts))
        found += [checkout_at(marker.parent) for marker in markers[:MAX_REPOSITORIES]]
        self._checkouts: dict[Path, Checkout] = {}
        for checkout in filter(None, found):
            if self._checkouts.setdefault(checkout.common_folder, checkout) is checkout:
                reveal_templates(self.layout, checkout)

    def keep_unchanged(self, paths: Iterable[str]) -> None:
        """Make paths read-only. If they are too many to mount, their folders are instead."""
        kept = {Path(path) for path in paths}
        while len(kept) > _MAX_READ_ONLY_MOUNTS:
            depth = max(len(path.parts) for path in kept)
            kept = {path.parent if len(path.parts) == depth else path for path in kept}
        for path in kept:
            self.layout.restrict(path, "read")

    def finish_layout(self, *, git_is_writable: bool, guarded: bool) -> dict[str, str]:
        """Mount the repositories and the run's own folders. Return variables for the command."""
        layout = self.layout
        for number, checkout in enumerate(self._checkouts.values()):
            whole = layout.mode_at(checkout.common_folder) == "write"
            inside = (
                at for at in (checkout.top, *layout.listed) if at.is_relative_to(checkout.top)
            )
            is_ours = any(layout.mode_at(at) == "write" for at in inside)
            copy = RepositoryCopy(
                checkout, self._workspace / str(number), whole=whole, guarded=guarded
            )
            with suppress(GitError):  # without Git, or if it refuses the folder, that is read-only
                copy.mount(layout, writable=git_is_writable and is_ours)
                self.repositories.append(copy)
        variables = self._share_git_identity() | _NO_PRUNING
        for path, kept in self._scratch_folders():
            layout.substitute(path, kept, "scratch")
        layout.substitute(OUTPUT_FOLDER, self._session.output, "read")
        layout.remove_links_in_the_way()
        self._began = time.time_ns() - 10**7  # the clock that stamps files lags by a tick
        return variables

    def _scratch_folders(self) -> list[tuple[Path, Path]]:
        pairs = ((Path("/tmp"), self._session.tmp), (real(Path.home()), self._session.home))
        return [(path, kept) for path, kept in pairs if self.layout.mode_at(path) == "scratch"]

    def _share_git_identity(self) -> dict[str, str]:
        try:
            git = self.repositories[0].git if self.repositories else Git(self._root)
            settings, ignore_list = user_settings(git)
        except GitError:
            return {}
        if ignore_list.is_file() and not self.layout.is_visible(ignore_list):
            self.layout.mount(ignore_list, "read")
        if self.layout.is_visible(Path.home() / ".gitconfig"):
            return {}
        file, shown = self._workspace / "gitconfig", OUTPUT_FOLDER.with_name("gitconfig")
        file.write_bytes(os.fsencode(settings))
        self.layout.substitute(shown, file, "read")
        return {"GIT_CONFIG_GLOBAL": str(shown)}

    def explain(self, command: str, output: str, *, failed: bool) -> list[str]:
        """Return a note for each way in which the sandbox seems to have affected a command."""
        notes = []
        if written := ", ".join(map(str, sorted(self._written_outside())[:5])):
            notes.append(
                f"Not saved on the user's machine: {written}. Outside the project, files last "
                "only for this run's commands, and are then discarded."
            )
        hidden = {path.name for path in self.layout.hidden()}
        words = set(
            re.findall(
                r"[\w.-]+", command + " " + (output if failed or _READ_ONLY.search(output) else "")
            )
        )
        if named := ", ".join(sorted(hidden & words)):
            notes.append(f"The sandbox hides {named}: it looks empty here, and cannot be changed.")
        if _READ_ONLY.search(output):
            notes.append(
                "The sandbox lets commands write only in the project, and not to Git's config or "
                'hooks. The user can add folders to "write" in the shell\'s "sandbox".'
            )
        if failed and not self._sandbox.network and _NO_NETWORK.search(output):
            notes.append(
                "The sandbox has no network, and reaches only this run's background jobs. "
                'The user can set "network": true in the shell\'s "sandbox".'
            )
        if _NOT_FOUND.search(output) and any(map(self._is_outside, _ABSOLUTE_PATH.findall(output))):
            notes.append(
                "The sandbox shows only the project, the system and the programs on the PATH. "
                'The user can add folders to "read" in the shell\'s "sandbox".'
            )
        return notes

    def _is_outside(self, name: str) -> bool:
        path = Path(os.path.realpath(self._root / name.replace("~", str(Path.home()))))
        is_own = name.startswith(("/tmp/", "/run/", "/dev/", "/proc/"))
        if is_own and not path.is_relative_to(Path.home()):
            return False
        return self.layout.mode_at(path) in ("hidden", "scratch")

    def _written_outside(self) -> Iterator[Path]:
        """Yield what the command wrote in its own home and `/tmp`. A new folder counts once."""
        steps = self.layout.created_paths()
        pending = self._scratch_folders()
        for _ in range(_MAX_SCRATCH_FOLDERS):
            if not pending:
                return
            folder, kept = pending.pop(0)
            with suppress(OSError), os.scandir(kept) as entries:
                for entry in entries:
                    path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
                    if kept == self._session.home and entry.name in _HOME_CACHES:
                        continue
                    if (
                        path not in steps
                        and entry.stat(follow_symlinks=False).st_ctime_ns >= self._began
                    ):
                        yield path
                    elif is_folder:
                        pending.append((path, Path(entry.path)))
