"""Finds Git repositories, and runs Git so that it executes nothing that a repository names."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vagus.processes import find_program
from vagus.sandbox.roots import real

TIMEOUT_SECONDS = 30

_NO_PROGRAMS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "diff.ignoreSubmodules": "dirty",  # or Git would run in each one, under that one's filters
    "diff.submodule": "short",
    "log.showSignature": "false",
    "submodule.recurse": "false",
}
_NO_GIT = 'The command "git" was not found. Install Git.'
# A partial clone would fetch a missing object, by a transport that its config chooses.
_NO_TRANSPORT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


class GitError(Exception):
    """A Git command failed. The message is Git's own, or says what is missing."""


class GitSetting(NamedTuple):
    scope: str  # system, global, local or worktree
    file: Path
    key: str
    value: str


class IndexEntry(NamedTuple):
    flag: str  # as in `git ls-files -v`: H is ordinary, S is skip-worktree
    mode: str
    object_id: str


class Git:
    """Runs Git in a folder, with hooks, filters, monitors and transports turned off.

    To `diff` and `log -p`, also pass `--no-ext-diff --no-textconv --ignore-submodules=dirty`, and
    the last of these to `status`. The settings are read once, so make one for each job.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def settings(self) -> list[GitSetting]:
        """Every setting that applies in the folder, with the one that wins last."""
        command = ["config", "--list", "--show-scope", "--show-origin", "-z"]
        fields = os.fsdecode(self._run(command, {}, b"", (0,))).split("\0")
        settings = []
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            key, has_value, value = entry.partition("\n")
            file = self._folder / origin.removeprefix("file:")
            settings.append(GitSetting(scope, file, key, value if has_value else "true"))
        return settings

    def setting(self, key: str) -> str | None:
        """Return the value of a key, which is given in lower case."""
        return next((each.value for each in reversed(self.settings) if each.key == key), None)

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        index: Path | None = None,
        ok_codes: tuple[int, ...] = (0,),
    ) -> bytes:
        """Return a command's output. `index` is a file to use in place of the real index."""
        filters = {each.key: "" for each in self.settings if each.key.startswith("filter.")}
        overrides = _NO_PROGRAMS | filters
        variables = {"GIT_CONFIG_COUNT": str(len(overrides))}
        for number, (key, value) in enumerate(overrides.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        if index:
            variables["GIT_INDEX_FILE"] = str(index)
        return self._run(arguments, variables, stdin, ok_codes)

    def entries(
        self, index: Path | None = None, below: Sequence[str] = ()
    ) -> dict[str, IndexEntry]:
        """Return the tracked files, by their paths from the folder. `below` selects some."""
        entries = {}
        listed = self.run("ls-files", "-svz", "--", *below, index=index)
        for line in os.fsdecode(listed).split("\0")[:-1]:
            details, _, name = line.partition("\t")
            entries[name] = IndexEntry(*details.split()[:3])
        return entries

    def _run(
        self,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        stdin: bytes,
        ok_codes: tuple[int, ...],
    ) -> bytes:
        if not (git := find_program("git")):
            raise GitError(_NO_GIT)
        try:
            completed = subprocess.run(
                [git, "--no-optional-locks", "--no-pager", "--literal-pathspecs", *arguments],
                cwd=self._folder,
                env={**os.environ, **_NO_TRANSPORT, **variables},
                input=stdin,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise GitError(_NO_GIT) from None
        except subprocess.TimeoutExpired:
            raise GitError(f"Git did not answer in {TIMEOUT_SECONDS} seconds.") from None
        if completed.returncode not in ok_codes:
            raise GitError(f"{self._folder}: {completed.stderr.decode(errors='replace').strip()}")
        return completed.stdout


@dataclass(frozen=True)
class Checkout:
    """A working tree, and where its repository is kept."""

    top: Path
    git_folder: Path  # has the index and HEAD
    common_folder: Path  # has the objects, refs and config; differs only for a linked worktree

    def names_of(self, paths: Iterable[Path]) -> list[str]:
        """Return those of `paths` that lie in the working tree, as Git names them."""
        inside = (path for path in paths if self.top in path.parents)
        return [path.relative_to(self.top).as_posix() for path in inside]


def enclosing_checkout(folder: Path) -> Checkout | None:
    """Return the checkout that a folder lies in, unless that is one of the whole home folder."""
    for top in (folder, *folder.parents):
        if top != folder and real(Path.home()).is_relative_to(top):
            break
        if os.path.lexists(top / ".git"):
            return checkout_at(top)
    return None


def checkout_at(top: Path) -> Checkout | None:
    """Return the checkout whose `.git` is in `top`.

    A `.git` that leads elsewhere counts only if the repository there points back to it. Otherwise
    a command could reach any repository on the machine by writing such a file.
    """
    marker = top / ".git"
    try:
        if marker.is_symlink():
            return None
        if marker.is_dir():
            return Checkout(top, marker, marker) if (marker / "HEAD").is_file() else None
        if not marker.is_file():
            return None
        folder = real(os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip(), top)
        if folder.parent.name == "worktrees":
            back = real(os.fsdecode((folder / "gitdir").read_bytes()).strip(), folder)
            is_repository = (folder.parents[1] / "objects").is_dir()
            return (
                Checkout(top, folder, folder.parents[1])
                if back == marker and is_repository
                else None
            )
        worktree = Git(top).setting("core.worktree")  # a submodule's
        return Checkout(top, folder, folder) if worktree and real(worktree, folder) == top else None
    except (OSError, ValueError, GitError):
        return None


def is_below(name: str, names: Iterable[str]) -> bool:
    """Return whether a path, as Git names it, is one of `names` or lies in one."""
    return any(name == each or name.startswith(each + "/") for each in names)


def excludes_with(checkout: Checkout, hidden: Iterable[Path]) -> bytes:
    """Return the repository's `info/exclude`, extended so that Git passes over hidden paths."""
    file = checkout.common_folder / "info/exclude"
    own = file.read_bytes() if file.is_file() and real(file) == file else b""
    escapes = {ord(special): "\\" + special for special in "\\*?[ "} | {ord("\n"): "?"}
    lines = [f"\n/{name.translate(escapes)}" for name in checkout.names_of(hidden)]
    return own + os.fsencode("".join(lines)) + b"\n"
