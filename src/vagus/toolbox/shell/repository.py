"""Lets a command use Git without letting it reach anything that makes Git run a program.

The command gets a private copy of the repository's refs and index, beside the real objects. When
it ends, only files of known, harmless kinds are copied back. Mounts alone could not do this: they
cannot stop a file such as `commondir` from being created.
"""

import os
import re
import shutil
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from vagus.sandbox.git import Checkout, Git, IndexEntry, excludes_with, is_below
from vagus.sandbox.layout import Layout
from vagus.toolbox.shell.snapshots import Difference, SnapshotStore, Version, version_now

_STATE = re.compile(
    r"""(?x) (?!.*\.lock$) (
        (\w+_)?HEAD | \w+_(EDIT)?MSG | MERGE_(MODE|RR|AUTOSTASH) | AUTO_MERGE | BISECT_\w+
        | index | sharedindex\.\w+ | packed-refs | shallow
        | (refs|logs|reftable|rr-cache|rebase-merge|rebase-apply|sequencer)/.+
    )"""
)
_SETTINGS = re.compile(r"config(\.worktree)?|(hooks|info)/.+")
_VALID_HEAD = re.compile(rb"(ref: refs/\S+|[0-9a-f]{40,64})\s*")
# In the state of a rebase or a cherry-pick, these name programs for `--continue` to run.
_RUNS_A_PROGRAM = re.compile(rb"(?im)^.*\bstrategy\s*=.*\n?|^\s*(exec|x)\s.*\n?")
_OBJECT = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx|rev)")
_REAL_OBJECTS = Path("/run/vagus/objects")


class RepositoryCopy:
    """One command's private copy of a Git folder.

    With `whole`, the user has listed the Git folder as writable, and its settings are copied back
    too. With `guarded`, the command can add to the history and take nothing from it.
    """

    def __init__(self, checkout: Checkout, folder: Path, *, whole: bool, guarded: bool) -> None:
        self.checkout = checkout
        self.git = Git(checkout.top)
        self.notes: list[str] = []
        self._real, self._copy = checkout.common_folder, folder
        self._own = checkout.git_folder.relative_to(self._real)  # a linked worktree's part
        self._whole, self._guarded = whole and not guarded, guarded
        self._index = folder / self._own / "index"
        self._copied: dict[str, os.stat_result] = {}
        self._original_index = folder.with_suffix(".index")
        self._masked: list[str] = []  # tracked files that the command cannot see

    @cached_property
    def _entries(self) -> dict[str, IndexEntry]:
        """What the index held when the command began."""
        return self.git.entries(self._original_index)

    def mount(self, layout: Layout, *, writable: bool) -> None:
        """Make the copy, and put it in the place of the real folder."""
        for name in self._state_names(self._real):
            (self._copy / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(self._real / name, self._copy / name)
        for name in ("refs/heads", "refs/tags", "info", "objects/info"):
            (self._copy / name).mkdir(parents=True, exist_ok=True)
        self._mask_unseen_files(layout)
        self._copied = {name: (self._copy / name).stat() for name in self._state_names(self._copy)}

        layout.substitute(self._real, self._copy, "write" if writable else "read")
        fixed = ["info/attributes", "info/sparse-checkout", "modules", "objects/info"]
        fixed += [str(self._own / name) for name in ("commondir", "gitdir", "info/sparse-checkout")]
        fixed += [] if self._whole else ["config", "hooks", str(self._own / "config.worktree")]
        fixed += [] if self._own.parts else ["worktrees"]
        for name in fixed:
            self._bind(layout, name, writable=False)
        self._bind(layout, "lfs", writable=writable and not self._guarded)
        if self._guarded and writable:
            self._quarantine_objects(layout)
        else:
            self._bind(layout, "objects", writable=writable)
        self._show_surroundings(layout)

    def _bind(self, layout: Layout, name: str, *, writable: bool) -> None:
        source, point = self._real / name, self._copy / name
        is_quarantined = self._guarded and name == "objects/info"
        if not source.exists() or source.resolve() != source or is_quarantined:
            return
        point.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            point.mkdir(exist_ok=True)
        elif not point.exists():
            point.touch()
        layout.substitute(source, source, "write" if writable else "read")

    def _quarantine_objects(self, layout: Layout) -> None:
        """Have new objects written to the copy, and the real ones only read."""
        shown = _REAL_OBJECTS / self._copy.name
        (self._copy / "objects/info/alternates").write_text(f"{shown}\n")
        layout.substitute(shown, self._real / "objects", "read")

    def _mask_unseen_files(self, layout: Layout) -> None:
        """Keep Git from taking what the sandbox does not show for changes by the user."""
        top, hidden = self.checkout.top, layout.hidden()
        (self._copy / "info/exclude").write_bytes(excludes_with(self.checkout, hidden))
        if self._index.exists():
            shutil.copy2(self._index, self._original_index)
        hidden_names = self.checkout.names_of(hidden)
        unseen = self.git.entries(self._original_index, below=hidden_names) if hidden_names else {}
        if not layout.is_visible(top):
            seen = self.checkout.names_of(layout.listed)
            unseen |= {
                name: entry for name, entry in self._entries.items() if not is_below(name, seen)
            }
        self._masked = [name for name, entry in unseen.items() if entry.flag == "H"]
        self._mark("--skip-worktree", self._masked)

    def _mark(self, flag: str, names: Sequence[str]) -> None:
        if names:
            command = ("-c", "core.splitIndex=false", "update-index", flag, "-z", "--stdin")
            self.git.run(*command, stdin=os.fsencode("\0".join(names) + "\0"), index=self._index)

    def _show_surroundings(self, layout: Layout) -> None:
        """Show the files that Git reads in the working tree, and keep its programs read-only."""
        top = self.checkout.top
        for listed in [] if layout.is_visible(top) else sorted(layout.listed):
            for folder in (each for each in listed.parents if each.is_relative_to(top)):
                for file in (folder / ".gitignore", folder / ".gitattributes", folder / ".git"):
                    if file.is_file() and not file.is_symlink():
                        layout.mount(file, "read")
        programs = [each.file for each in self.git.settings]
        programs += [
            each.file.parent / Path(each.value).expanduser()
            for each in self.git.settings
            if re.fullmatch(r"include(if\..*)?\.path", each.key)
        ]
        hooks = top / Path(self.git.setting("core.hookspath") or self._real / "hooks").expanduser()
        if layout.mode_at(hooks) == "write" and not hooks.is_relative_to(self._real):
            hooks.mkdir(parents=True, exist_ok=True)  # or the command could create it
        programs += [hooks.parent if hooks.name == "_" else hooks, *hooks.glob("*")]  # `_`: husky
        for path in {each.resolve() for each in programs} - layout.listed:
            if layout.mode_at(path) == "write" and not path.is_relative_to(self._real):
                layout.restrict(path, "read")

    def changes(self, store: SnapshotStore, database: sqlite3.Connection) -> list[Difference]:
        """Return what the command changed, as changes to the real folder."""
        if self._guarded:
            self._admit_objects()
        now = {name: (self._copy / name).stat() for name in self._state_names(self._copy)}
        names = [
            name
            for name in sorted(now.keys() | self._copied.keys())
            if _stamp(now.get(name)) != _stamp(self._copied.get(name))
        ]
        index = (self._own / "index").as_posix()
        if index in names and index in now and not self._unmask_index():
            names.remove(index)  # it was only refreshed
        changes = []
        for name in names:
            target = self._real / name
            content = (self._copy / name).read_bytes() if name in now else None
            if re.search("(rebase-merge|sequencer)/.*(todo|opts)", name) and content:
                content = _RUNS_A_PROGRAM.sub(b"", content)
            if refusal := self._refusal(name, content):
                self.notes.append(f"The command's changes to Git were not kept, as {refusal}.")
                return []
            mode = now[name].st_mode if name in now else 0
            after = None if content is None else Version(mode, store.put(database, content))
            changes.append(Difference(str(target), version_now(target), after))
        return changes

    def _refusal(self, name: str, content: bytes | None) -> str | None:
        target, own = self._real / name, name.removeprefix(f"{self._own.as_posix()}/")
        if own == "HEAD" and not _VALID_HEAD.fullmatch(content or b""):
            return "they left HEAD broken"
        was, found = self._copied.get(name), target.stat() if target.is_file() else None
        if own == "index":
            moved = self.git.entries() != self._entries  # an editor may merely have refreshed it
        else:
            moved = _stamp(was)[:2] != _stamp(found)[:2]
        if moved or target.with_name(target.name + ".lock").exists():
            return "another program used the repository meanwhile"
        if self._guarded and found and not re.search("(refs|logs)/(stash|bisect/.*)$", own):
            shortened = own.startswith("logs/") and not (content or b"").startswith(
                target.read_bytes()
            )
            deleted = content is None and own.startswith(("refs/", "index"))
            if shortened or deleted or own in ("packed-refs", "shallow"):
                return "they remove history, after the run has read outside content"
        return None

    def _unmask_index(self) -> bool:
        """Take the marks off the copy's index, and return whether it differs from the real one."""
        entries = self.git.entries(self._index)
        marked = [name for name in self._masked if name in entries and entries[name].flag == "S"]
        self._mark("--no-skip-worktree", marked)
        return (
            entries | {name: entries[name]._replace(flag="H") for name in marked} != self._entries
        )

    def _admit_objects(self) -> None:
        objects = self._copy / "objects"
        for name in _ordinary_files(objects):
            target = self._real / "objects" / name
            if _OBJECT.fullmatch(name) and not target.exists():
                target.parent.mkdir(exist_ok=True)
                draft = shutil.copy(objects / name, target.with_name(f"tmp_{target.name}"))
                Path(draft).replace(target)

    def recorded_paths(self, changes: Sequence[Difference]) -> list[Path]:
        """Return the files that these changes stage or commit."""
        names: set[str] = set()
        revisions = []
        for path, _, after in changes:
            copy = self._copy / Path(path).relative_to(self._real)
            if after and copy == self._index:
                differing = self.git.entries(copy).items() - self._entries.items()
                names |= {name for name, _ in differing}
            elif after and (copy.name == "HEAD" or "refs" in copy.parts):
                revisions += re.findall(rb"\A[0-9a-f]{40,64}(?=\s*\Z)", copy.read_bytes())
        if revisions:
            log = ("log", "--stdin", "-m", "--root", "--no-renames", "--name-only", "--format=")
            listed = self.git.run(*log, "-z", "--not", "--all", stdin=b"\n".join(revisions) + b"\n")
            names |= set(filter(None, os.fsdecode(listed).split("\0")))
        return [self.checkout.top / name for name in sorted(names)]

    def _state_names(self, folder: Path) -> Iterator[str]:
        """Yield the files that are copied in and out, by their paths from the common folder."""
        for part in dict.fromkeys((Path(), self._own)):
            if (folder / part).resolve() != folder.resolve() / part:
                continue
            for name in _ordinary_files(folder / part, ("objects", "modules", "worktrees", "lfs")):
                is_setting = self._whole and _SETTINGS.fullmatch(name) and name != "info/exclude"
                if is_setting or (_STATE.fullmatch(name) and not name.endswith("/strategy")):
                    yield (part / name).as_posix()


def _stamp(status: os.stat_result | None) -> tuple[int, ...]:
    return (status.st_size, status.st_mtime_ns, status.st_ino) if status else ()


def _ordinary_files(top: Path, skipped: Sequence[str] = ()) -> Iterator[str]:
    """Yield the regular files below a folder, following no link."""
    for folder, folders, files in () if top.is_symlink() else os.walk(top):
        if folder == str(top):
            folders[:] = [name for name in folders if name not in skipped]
        for file in (Path(folder, name) for name in files):
            with suppress(OSError):
                if stat.S_ISREG(file.lstat().st_mode):
                    yield file.relative_to(top).as_posix()
