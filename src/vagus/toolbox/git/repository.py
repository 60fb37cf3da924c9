"""What a pull request would hold, as text. It shows only files that pass the root check."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from vagus.confine.roots import Refused, Roots

MAX_CHARACTERS = 100_000
MAX_FILES = 200
MAX_COMMITS = 50
_MAX_SECONDS = 30
_USUAL_BASES = ("main", "master", "origin/HEAD", "origin/main", "origin/master")
# A repository's config could otherwise name programs for these commands to run.
_GIT = ("git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false")
_DIFF = ("-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-textconv", "--no-color")


class GitFailed(Exception):
    """The message is Git's own, or says what is missing."""


@dataclass(frozen=True)
class Repository:
    roots: Roots
    base: str | None  # the branch that the work is to be merged into

    def diff(self) -> str:
        """From where this branch left its base to the files as they are now, new ones included."""
        start = self._fork_point() or self._git("hash-object", "-t", "tree", "--stdin").strip()
        changed = self._shown(
            *_DIFF, "--name-only", "--no-renames", "--relative", "-z", start, "--"
        )
        new = self._shown("ls-files", "--others", "--exclude-standard", "-z")
        text = self._git(*_DIFF, "--relative", start, "--", *changed[:MAX_FILES]) if changed else ""
        for name in new[:MAX_FILES]:
            if len(text) <= MAX_CHARACTERS:
                file = "./-" if name == "-" else name
                text += self._git(*_DIFF, "--no-index", "--", os.devnull, file, fine=(0, 1))
        if len(text) > MAX_CHARACTERS or max(len(changed), len(new)) > MAX_FILES:
            count = len(changed) + len(new)
            return f"{text[:MAX_CHARACTERS]}\n[The diff is cut here. It has {count} files in all.]"
        return text or "There are no changes."

    def log(self) -> str:
        """This branch's own commits or, if it has none, the latest."""
        if (start := self._fork_point()) is None:
            return "There are no commits yet."
        log = (
            "log",
            f"-{MAX_COMMITS}",
            "--no-show-signature",
            "--format=%h %as %an: %s%n%w(0,2,2)%b",
        )
        if own := self._git(*log, f"{start}..HEAD", "--", "."):
            return own[:MAX_CHARACTERS].strip()
        latest = self._git(*log, "--", ".")[:MAX_CHARACTERS].strip()
        return f"This branch has no commits of its own. Earlier commits:\n{latest}"

    def git_folder(self) -> Path:
        return Path(self._git("rev-parse", "--absolute-git-dir").rstrip("\n"))

    def _fork_point(self) -> str | None:
        for base in [self.base] if self.base else [*_USUAL_BASES, "HEAD"]:
            if found := self._git("merge-base", "--", base, "HEAD", fine=(0, 1, 128)):
                return found.strip()
        if self.base:
            raise GitFailed(f'This branch shares no commit with "{self.base}". Correct "base".')
        return None

    def _shown(self, *command: str) -> list[str]:
        return [name for name in self._git(*command).split("\0") if name and self._may_show(name)]

    def _may_show(self, name: str) -> bool:
        try:
            self.roots.check(self.roots.folders[0] / name)
        except Refused:
            return False
        return True

    def _git(self, *arguments: str, fine: tuple[int, ...] = (0,)) -> str:
        try:
            ended = subprocess.run(
                [*_GIT, *arguments],
                cwd=self.roots.folders[0],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_MAX_SECONDS,
            )
        except FileNotFoundError:
            raise GitFailed('The command "git" was not found. Install Git.') from None
        except subprocess.TimeoutExpired:
            raise GitFailed(f"Git did not answer in {_MAX_SECONDS} seconds.") from None
        if ended.returncode not in fine:
            raise GitFailed(f"{self.roots.folders[0]}: {ended.stderr.strip()}")
        return ended.stdout
