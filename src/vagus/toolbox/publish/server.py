"""The tools of `publish`. Each deployment keeps the version that it replaced, for undo."""

import hashlib
import shutil
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec
from filelock import FileLock
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel

from vagus.sandbox import folders
from vagus.sandbox.roots import Roots, real
from vagus.toolbox.changes import CHANGE_ID, UNDOABLE, new_change_id
from vagus.toolbox.effects import FileChange, current_effects
from vagus.toolbox.framework import (
    HIDDEN,
    RootedOptions,
    Server,
    ServerOptions,
    StartupError,
    reply,
    unknown_outcome,
)
from vagus.toolbox.publish import contents, targets
from vagus.toolbox.publish.preview import Preview
from vagus.wording import first_few

KEPT_VERSIONS = 10  # of each target
MAX_PREVIEWS = 8
_MAX_NAMED = 20
_SENDS = {"vagus/onlySends": True}


class TargetOptions(ServerOptions, frozen=True, kw_only=True):
    """A local `folder`, a `folder` on the host `ssh`, or a `branch` of the repository `git`."""

    folder: str = ""
    ssh: str = ""
    ssh_options: tuple[str, ...] = ()
    git: str = ""
    branch: str = ""
    url: str = ""  # where visitors find it


class Options(RootedOptions, frozen=True, kw_only=True):
    targets: dict[str, TargetOptions] = msgspec.field(default_factory=dict)


class Deployed(BaseModel):
    target: str
    url: str = ""
    left_out: dict[str, str] = {}  # with the reason for each
    change: str | None = None  # the id to pass to the `undo` tool


class Previewed(BaseModel):
    url: str
    left_out: dict[str, str]


class _Record(msgspec.Struct, frozen=True):
    """What undo needs, besides the folder `before`."""

    target: str
    after: dict[str, str]  # the digests of what went live


class _Unknown(Exception):
    """A deployment broke off, and the target cannot be asked which version it has."""


def build(options: Options) -> Server:
    publisher = _Publisher(options.open_roots(), options.targets)
    previews: dict[tuple[str, Path], Preview] = {}

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        try:
            yield
        finally:
            while previews:
                previews.popitem()[1].close()

    server = Server("publish", lifespan=lifespan)

    @server.reads(outside=False, meta={"vagus/publishes": "preview"})
    def preview(path: str) -> Annotated[CallToolResult, Previewed]:
        """Serve a folder on this machine just as deploy would publish it, to check it in a browser.

        Call it again after a change. Check by snapshots, and click by ref: scripts need approval.
        """
        selection = publisher.select(path)
        key = current_effects().session, publisher.roots.check(path)
        if key not in previews:
            if len(previews) == MAX_PREVIEWS:
                previews.pop(next(iter(previews))).close()
            previews[key] = Preview()
        previews[key].show(selection)
        text = f"The preview is at {previews[key].url}\n{_left_out(selection)}"
        return reply(text.strip(), Previewed(url=previews[key].url, left_out=selection.left_out))

    def deploy(path: str, target: str) -> Annotated[CallToolResult, Deployed]:
        try:
            return publisher.deploy(path, target)
        except _Unknown as error:
            return unknown_outcome(str(error))

    deploy.__doc__ = (
        "Make a folder the whole content of a target, all at once. Secrets and hidden files are "
        f"left out. Targets: {', '.join(options.targets) or 'none yet'}."
    )
    meta = UNDOABLE | _SENDS | {"vagus/publishes": "live"}
    server.acts(outside=True, destructive=True, slow=True, preview=True, meta=meta)(deploy)

    @server.acts(outside=True, destructive=True, slow=True, preview=True, meta=_SENDS | HIDDEN)
    def undo(change: str) -> Annotated[CallToolResult, Deployed]:
        """Put back the version before a deployment, unless the target has changed since."""
        try:
            return publisher.undo(change)
        except _Unknown as error:
            return unknown_outcome(str(error))

    return server


class _Publisher:
    def __init__(self, roots: Roots, configured: dict[str, TargetOptions]) -> None:
        self.roots = roots
        self._targets = configured
        self._local = {
            name: real(each.folder)
            for name, each in configured.items()
            if each.folder and not each.ssh
        }
        for name, each in configured.items():
            self._validate(name, each)

    def _validate(self, name: str, target: TargetOptions) -> None:
        is_branch = target.branch and not (target.folder or target.ssh)
        if not (is_branch or (target.folder and not (target.git or target.branch))):
            raise StartupError(
                f'the target "{name}" needs a "folder", "ssh" and "folder", or "git" and "branch".'
            )
        kept = (*self.roots.folders, *self.roots.protected, real(Path.home()))
        too_wide = name in self._local and any(it.is_relative_to(self._local[name]) for it in kept)
        if too_wide or (target.ssh and PurePosixPath(target.folder).name in ("", "~", "..")):
            raise StartupError(
                f'all of the "folder" of "{name}" would be replaced. Name one for the site alone.'
            )

    def select(self, path: str) -> contents.Selection:
        folder = self.roots.check(path)
        if not folder.is_dir():
            raise ToolError(f"{path} is not a folder. Name the one that holds the site.")
        selection = contents.select(self.roots, folder, [*self._local.values()])
        if not selection.files:
            raise ToolError(f"{path} has no files to publish. {_left_out(selection)}".strip())
        return selection

    def deploy(self, path: str, name: str) -> CallToolResult:
        selection = self.select(path)
        with self._working_on(name) as work:
            contents.copy_to(selection, work / "after")
            target = self._fetch(name, work, "before")
            if (work / "before" / ".git").exists():
                raise ToolError(f'"{name}" holds a Git repository, which publishing would delete.')
            changes = contents.changes(name, work / "before", work / "after")
            deployed = Deployed(
                target=name, url=self._targets[name].url, left_out=selection.left_out
            )
            if current_effects().preview:
                current_effects().changes += changes
            elif changes:
                self._replace(name, target, work)
                deployed.change = self._keep_for_undo(name, work)
        place = deployed.url or (self.roots.show(self._local[name]) if name in self._local else "")
        lines = [_summary(name, changes), place and f"It is at {place}"]
        return reply("\n".join(filter(None, [*lines, _left_out(selection)])), deployed)

    def undo(self, change: str) -> CallToolResult:
        records = folders.private_folder("publish")
        found = CHANGE_ID.fullmatch(change) and list(records.glob(f"*/{change}"))
        if not found:
            raise ToolError("That deployment is unknown, too old or already undone.")
        record = msgspec.json.decode((found[0] / "record.json").read_bytes(), type=_Record)
        name = record.target
        with self._working_on(name) as work:
            target = self._fetch(name, work, "before")
            if work.parent != found[0].parent or contents.digests(work / "before") != record.after:
                raise ToolError(f'"{name}" has changed since, so it was left as it is.')
            if (found[0] / "before").exists():
                shutil.copytree(found[0] / "before", work / "after", symlinks=True)
            if current_effects().preview:
                current_effects().changes += contents.changes(name, work / "before", work / "after")
            else:
                self._replace(name, target, work)
                shutil.rmtree(found[0])
        return reply(f'"{name}" has its earlier version again.', Deployed(target=name))

    @contextmanager
    def _working_on(self, name: str) -> Iterator[Path]:
        """Lock a target, and yield a temporary folder among its records."""
        if name not in self._targets:
            raise ToolError(
                f'There is no target "{name}". There are: {", ".join(self._targets) or "none"}. '
                'The user names them under "targets" in this server\'s options.'
            )
        options = self._targets[name]
        branch = options.branch and f"{self.roots.folders[0]} {options.git} {options.branch}"
        place = str(self._local.get(name) or branch or f"{options.ssh} {options.folder}")
        digest = hashlib.sha256(place.encode(errors="replace")).hexdigest()
        folder = folders.private_folder("publish") / digest[:16]
        folder.mkdir(exist_ok=True)
        with (
            FileLock(folder / ".lock"),
            tempfile.TemporaryDirectory(prefix=".", dir=folder) as work,
        ):
            yield Path(work)

    def _fetch(self, name: str, work: Path, version: str) -> targets.Target:
        """Open a target, and copy what is live there to the folder `version` in `work`."""
        options = self._targets[name]
        target: targets.Target
        if options.branch:
            project, repository = self.roots.folders[0], work / f"{version}.git"
            target = targets.Branch(options.git or "origin", options.branch, project, repository)
        elif options.ssh:
            target = targets.RemoteFolder(options.ssh, options.ssh_options, options.folder)
        else:
            target = targets.Folder(self._local[name])
        target.fetch(work / version)
        return target

    def _replace(self, name: str, target: targets.Target, work: Path) -> None:
        """Make `after` live. If that seems to fail, look at the target to see what happened."""
        try:
            target.replace(work / "after")
        except (ToolError, OSError) as error:
            cause = str(error)[:500]
            try:
                self._fetch(name, work, "now")
            except (ToolError, OSError):
                raise _Unknown(f'{cause} "{name}" is whole, but may have either version.') from None
            live = contents.digests(work / "now")
            if live == contents.digests(work / "before"):
                raise ToolError(f'{cause} "{name}" still has its old version.') from None
            if live != contents.digests(work / "after"):
                raise ToolError(f'{cause} Someone else has changed "{name}" meanwhile.') from None

    def _keep_for_undo(self, name: str, work: Path) -> str:
        record = work.with_name(new_change_id())
        record.mkdir()
        if (work / "before").exists():
            (work / "before").rename(record / "before")
        content = msgspec.json.encode(_Record(name, contents.digests(work / "after")))
        (record / "record.json").write_bytes(content)
        for old in sorted(work.parent.glob("[!.]*"))[:-KEPT_VERSIONS]:
            shutil.rmtree(old, ignore_errors=True)
        return record.name


def _summary(name: str, changes: list[FileChange]) -> str:
    if not changes:
        return f'"{name}" has this version already.'
    count = Counter(change.action for change in changes)
    return (
        f'Published to "{name}": {count["create"]} new, {count["replace"]} changed and '
        f"{count['delete']} removed."
    )


def _left_out(selection: contents.Selection) -> str:
    named = [f"{name} ({reason})" for name, reason in selection.left_out.items()]
    return f"Left out: {first_few(named, _MAX_NAMED)}." if named else ""
