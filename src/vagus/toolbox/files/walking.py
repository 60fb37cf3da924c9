"""Walks a large tree quickly, and keeps account of everything that it passes over."""

import fnmatch
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError

from vagus.sandbox.atomic import DRAFT_NAME
from vagus.sandbox.folders import FOLDER_FILES
from vagus.sandbox.git import Git, GitError
from vagus.sandbox.roots import BULKY_FOLDERS, PathRefused, Roots

IGNORED = "ignored by git"
BULKY = "packages or version control"
PROTECTED = "protected"
LINKED = "links to folders"
UNREADABLE = "unreadable"

_MAX_GLOBS = 64


class Walk:
    """The files and folders below a folder, shallowest first.

    What it passes over is in `left_out`, by the reason. A folder's path there ends in a slash.
    """

    def __init__(self, roots: Roots, folder: Path, *, gitignore: bool) -> None:
        self.left_out: dict[str, list[str]] = {}
        self._roots = roots
        self._folder = str(folder)
        self._gitignore = gitignore
        self._first_root = os.path.join(roots.folders[0], "")  # noqa: PTH118
        # `Roots.check` costs more than searching a file. In a folder that has passed it, it can
        # refuse only a link, a hidden file or one of these.
        protected = (path.name.casefold() for path in roots.protected)
        self._guarded_names = (".", *FOLDER_FILES, *protected)

    def show(self, path: str) -> str:
        """Format a path as `Roots.show` does."""
        return path.removeprefix(self._first_root).replace(os.sep, "/")

    def leave_out(self, path: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(self.show(path))

    def __iter__(self) -> Iterator[os.DirEntry[str]]:
        pending = deque([self._folder])
        ignored: set[str] = set()
        while pending:
            folder = pending.popleft()
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError:
                self.leave_out(f"{folder}/", UNREADABLE)
                continue
            is_top = folder == self._folder or any(entry.name == ".git" for entry in entries)
            if self._gitignore and is_top:
                ignored |= _ignored_paths(folder)
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name[0] == "." and DRAFT_NAME.fullmatch(entry.name):
                    continue
                if not self._is_allowed(entry, is_folder):
                    self.leave_out(entry.path + "/" * is_folder, PROTECTED)
                    continue
                if entry.path in ignored:
                    self.leave_out(entry.path + "/" * is_folder, IGNORED)
                    continue
                if is_folder and entry.name in BULKY_FOLDERS:
                    self.leave_out(f"{entry.path}/", BULKY)
                elif is_folder:
                    pending.append(entry.path)
                elif entry.is_symlink() and entry.is_dir():
                    self.leave_out(f"{entry.path}/", LINKED)
                yield entry

    def _is_allowed(self, entry: os.DirEntry[str], is_folder: bool) -> bool:
        is_link = entry.is_symlink() or (is_folder and os.name == "nt")  # it may be a junction
        if is_link or entry.name.casefold().startswith(self._guarded_names):
            try:
                self._roots.check(entry.path)
            except PathRefused:
                return False
        return True


def glob_matcher(glob: str, folder: str) -> Callable[[str], bool]:
    """Return a test of whether a path's name, or the path from the root or `folder`, fits a glob.

    Case is ignored, `{a,b}` gives a choice, and a leading `!` turns the test around.
    """
    pending, globs = [glob.removeprefix("!").removeprefix("./") or "*"], []
    while pending:
        each = pending.pop()
        if choice := re.search(r"\{([^{}]*,[^{}]*)\}", each):
            before, after = each[: choice.start()], each[choice.end() :]
            pending += (before + option + after for option in choice[1].split(","))
        else:
            globs.append(each.replace("**/", "*"))
        if len(pending) + len(globs) > _MAX_GLOBS:
            raise ToolError(f"A glob may stand for at most {_MAX_GLOBS} patterns.")
    fits = re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE).match

    def matches(path: str) -> bool:
        found = fits(path.rpartition("/")[2]) or fits(path) or fits(path.removeprefix(f"{folder}/"))
        return bool(found) != glob.startswith("!")

    return matches


def _ignored_paths(folder: str) -> set[str]:
    """Ask git what it ignores in a folder. If that is the folder itself, the answer is nothing."""
    names = _list_ignored(folder)
    if names is None:  # it is no repository, and may still have `.gitignore` files
        with tempfile.TemporaryDirectory() as empty:
            for name in ("objects", "refs"):
                Path(empty, name).mkdir()
            Path(empty, "HEAD").write_text("ref: refs/heads/main\n")
            names = _list_ignored(folder, f"--git-dir={empty}", "--work-tree=.")
    if names is None or "./" in names:
        return set()
    return {str(Path(folder, name)) for name in names if name}


def _list_ignored(folder: str, *options: str) -> list[str] | None:
    listing = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    try:
        return os.fsdecode(Git(Path(folder)).run(*options, *listing)).split("\0")
    except GitError:
        return None
