"""The places where a site can be live: a local folder, a Git branch, or a host over SSH.

Each can hand over its live version, and replace it all at once. A version is a local folder, and
one that does not exist stands for an empty target.
"""

import ctypes
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Protocol

from mcp.server.mcpserver.exceptions import ToolError

from vagus.processes import find_program
from vagus.sandbox.atomic import draft_name

TIMEOUT_SECONDS = 1800

_PACKAGES = {"ssh": "openssh-client", "git": "git", "tar": "tar"}
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # macOS calls the latter RENAME_SWAP


class Target(Protocol):
    """One deployment's access to a target. Call `fetch` before `replace`."""

    def fetch(self, version: Path) -> None:
        """Copy what is live to a new folder, or make none if nothing is."""

    def replace(self, version: Path) -> None:
        """Make a version live in one step."""


class Folder:
    """A folder on this machine, which changes places with a complete copy beside it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def fetch(self, version: Path) -> None:
        if self._path.exists():
            shutil.copytree(self._path, version, symlinks=True)

    def replace(self, version: Path) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        spare = self._path.with_name(draft_name())
        try:
            if not version.exists():
                self._path.rename(spare)
                return
            shutil.copytree(version, spare, symlinks=True)
            if self._path.exists():
                _exchange(spare, self._path)
            else:
                spare.rename(self._path)
        finally:
            if self._path.exists() or not version.exists():  # else it may be all that is left
                shutil.rmtree(spare, ignore_errors=True)


def _exchange(new: Path, live: Path) -> None:
    """Swap two folders: in one step where the system can, and otherwise in three."""
    if sys.platform != "win32":
        libc, first, second = ctypes.CDLL(None), os.fsencode(new), os.fsencode(live)
        if hasattr(libc, "renameat2"):
            if libc.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _RENAME_EXCHANGE) == 0:
                return
        elif hasattr(libc, "renamex_np") and libc.renamex_np(first, second, _RENAME_EXCHANGE) == 0:
            return
    old = live.rename(new.with_suffix(".old"))
    try:
        new.rename(live)
    except OSError:
        old.rename(live)
        raise
    old.rename(new)


class Branch:
    """A branch that gets one commit for each version. Its history is never rewritten.

    `work` is an empty folder for a repository of its own, so the user's checkout is not touched.
    """

    def __init__(self, repository: str, branch: str, project: Path, work: Path) -> None:
        self._ref, self._work, self._parent = f"refs/heads/{branch}", work, ""
        # This turns the name of a remote into its address, and leaves anything else as it is.
        url = _run(["git", "-C", str(project), "ls-remote", "--get-url", "--", repository])
        self._url = str(project / url) if os.path.exists(project / url) else url
        _run(["git", "init", "--quiet", "--bare", "--template=", str(work)])
        (work / "info").mkdir()
        (work / "info" / "attributes").write_text("* -text -filter -ident -working-tree-encoding\n")

    def fetch(self, version: Path) -> None:
        listed = self._git("ls-remote", "--", self._url, self._ref).split()
        if self._ref in listed:
            self._git("fetch", "--quiet", "--depth=1", "--", self._url, self._ref)
            self._parent = self._git("rev-parse", "FETCH_HEAD")
            version.mkdir()
            self._git(f"--work-tree={version}", "read-tree", self._parent)
            self._git(f"--work-tree={version}", "checkout-index", "--all")

    def replace(self, version: Path) -> None:
        commit = ""  # which deletes the branch
        if version.exists():
            self._git("read-tree", "--empty")
            self._git("-C", str(version), "--work-tree=.", "add", "--all", "--force")
            parent = ["-p", self._parent] if self._parent else []
            tree = self._git("write-tree")
            commit = self._git(*self._author(), "commit-tree", tree, *parent, "-m", "Publish")
        lease = f"--force-with-lease={self._ref}:{self._parent}"  # only if nobody else has pushed
        self._git("push", "--quiet", lease, "--", self._url, f"{commit}:{self._ref}")

    def _author(self) -> list[str]:
        try:
            self._git("var", "GIT_COMMITTER_IDENT")
        except ToolError:
            return ["-c", "user.name=Vagus", "-c", "user.email=vagus@localhost"]
        return []

    def _git(self, *arguments: str) -> str:
        variables = {"GIT_DIR": str(self._work), "GIT_TERMINAL_PROMPT": "0"}
        return _run(["git", *arguments], variables=variables)


# $1 is the live folder, $2 the folder of versions beside it, and $3 the new version's name.
_DOWNLOAD = 'if [ -e "$1" ]; then cd "$1"; tar -cf - .; fi'
_UPLOAD = """
mkdir -p "$2/$3"
chmod 755 "$2"
(cd "$2/$3" && tar -xpof -) || { rm -rf "$2/$3"; exit 1; }
"""
_SWITCH = """
old=$(readlink "$1" || :)
ln -s "${2##*/}/$3" "$2/$3.link"
if [ -d "$1" ] && [ ! -L "$1" ]; then mv "$1" "$2/$3.old"; fi
mv -T "$2/$3.link" "$1" 2>/dev/null || mv -h "$2/$3.link" "$1" || {
    if [ -d "$2/$3.old" ]; then mv "$2/$3.old" "$1"; fi
    exit 1
}
rm -rf "$2/$3.old"
case $old in "${2##*/}"/?*) rm -rf "$2/${old##*/}";; esac
"""
_REMOVE = 'rm "$1"; rm -rf "$2"'


class RemoteFolder:
    """A folder on a host, which becomes a link to the version that is live.

    The link is switched by a second connection, so a broken upload never gets that far.
    """

    def __init__(self, host: str, options: Sequence[str], folder: str) -> None:
        fixed = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "ServerAliveInterval=15"]
        self._ssh = ["ssh", *options, *fixed, "-T", "--", host]
        path = PurePosixPath(folder.removeprefix("~/"))  # a command starts in the home folder
        self._arguments = [
            str(path),
            str(path.with_name(f".{path.name}.versions")),
            secrets.token_hex(6),
        ]

    def fetch(self, version: Path) -> None:
        with tempfile.TemporaryFile(dir=version.parent) as archive:
            self._script(_DOWNLOAD, stdout=archive)
            if archive.seek(0, os.SEEK_END):
                archive.seek(0)
                version.mkdir()
                _run(["tar", "-xpof", "-", "-C", str(version)], stdin=archive)

    def replace(self, version: Path) -> None:
        if not version.exists():
            self._script(_REMOVE)
            return
        with tempfile.TemporaryFile(dir=version.parent) as archive:
            _run(
                ["tar", "-cf", "-", "-C", str(version), "."],
                stdout=archive,
                variables={"COPYFILE_DISABLE": "1"},
            )
            archive.seek(0)
            self._script(_UPLOAD, stdin=archive)
        self._script(_SWITCH)

    def _script(
        self, script: str, stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None
    ) -> None:
        command = shlex.join(["sh", "-ec", script, "publish", *self._arguments])
        _run([*self._ssh, command], stdin=stdin, stdout=stdout)


def _run(
    command: Sequence[str],
    *,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    variables: Mapping[str, str] | None = None,
) -> str:
    """Run a program, and return what it printed unless that goes to `stdout`."""
    name = command[0]
    if not (program := find_program(name)):
        raise ToolError(
            f'"{name}" was not found. Install it (on Debian: apt install {_PACKAGES[name]}).'
        )
    try:
        ended = subprocess.run(
            [program, *command[1:]],
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **(variables or {})},
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ToolError(f"{name} did not finish in {TIMEOUT_SECONDS} s.") from None
    if ended.returncode:
        said = " ".join(ended.stderr.decode(errors="replace").split())[-400:]
        raise ToolError(f"{name} failed: {said.rstrip('.') or f'exit code {ended.returncode}'}.")
    return os.fsdecode(ended.stdout or b"").strip()
