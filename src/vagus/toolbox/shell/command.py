"""The life of one command: a sandbox and a checkpoint before it, its changes after it."""

import asyncio
import hashlib
import shutil
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vagus.sandbox.folders import OUTPUTS, SCRATCH
from vagus.sandbox.git import GitError
from vagus.sandbox.process import command_in, setting_up
from vagus.sandbox.roots import Roots
from vagus.sandbox.steering import steers
from vagus.toolbox.effects import FileChange, current_effects
from vagus.toolbox.shell import charts, environment
from vagus.toolbox.shell.checkpoints import GIT_REMAINS, Checkpoints, Review, Settled
from vagus.toolbox.shell.confinement import Confinement, Sandbox
from vagus.toolbox.shell.git_settings import disarm
from vagus.toolbox.shell.process import Exit, Launch, run, supervised
from vagus.toolbox.shell.session import OUTPUT_FOLDER, PrivateNetwork, SessionFolders
from vagus.toolbox.shell.snapshots import Difference, Snapshot, carry_out

INTERRUPTED = "Interrupted."
_JOB_REMAINS = "a background job's changes cannot be told from your own, so they stay"


@dataclass(frozen=True)
class Project:
    """Where commands run, and under what limits."""

    roots: Roots
    sandbox: Sandbox | None
    checkpoints: Checkpoints


@dataclass(frozen=True)
class CommandRequest:
    """What a tool call asks to have run."""

    text: str  # the command line or the script, as the caller gave it
    argv: Sequence[str]
    session: str
    stdin: bytes = b""
    seconds: float | None = None
    background: bool = False
    review: Review | None = None
    scratchpad: Path | None = field(default_factory=lambda: current_effects().scratchpad)


@dataclass
class Report:
    """What came of a command, besides its output."""

    exit: Exit = field(default_factory=Exit)
    notes: list[str] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)
    change: str | None = None  # the id for `undo`, if there is anything to tell it
    held: str | None = None  # the id for `apply_changes`


def interruption_key(session: str, text: str) -> str:
    """Return the key under which undo finds a command whose result never reached the host."""
    return hashlib.sha256(f"{session}\0{text}".encode(errors="replace")).hexdigest()


class Command:
    """One command, in the foreground or as a background job. Call `prepare`, then `execute`."""

    def __init__(self, project: Project, request: CommandRequest, network: PrivateNetwork) -> None:
        self.request = request
        self.report = Report()
        self._project, self._checkpoints, self._network = project, project.checkpoints, network
        self._folders = SessionFolders(project.roots.folders[0], request.session)
        self._workspace = self._folders.new_workspace()
        self.id = self._workspace.name
        self.output = self._folders.new_output(self.id, sandboxed=project.sandbox is not None)
        self._stop: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._confinement: Confinement | None = None
        self._before: tuple[Snapshot, Collection[str]] | None = None

    def stop(self, reason: str) -> None:
        if not self._stop.done():
            self._stop.set_result(reason)

    def explain(self, output: str) -> list[str]:
        """Return notes on how its surroundings affected the command that printed this."""
        request, failed = self.request, bool(self.report.exit.code)
        notes = charts.explain(output)
        if failed and request.scratchpad:
            notes += [
                f"{file.name} is at {SCRATCH}/{file.name}, and not in the project."
                for file in request.scratchpad.glob("[!.]*")
                if file.name in output and file.name in request.text
                if "SCRATCH" not in request.text
            ]
        if self._confinement:
            notes += self._confinement.explain(request.text, output, failed=failed)
        return notes

    def prepare(self) -> Launch:
        """Take the checkpoint and lay out the sandbox. This blocks."""
        roots, sandbox, request = self._project.roots, self._project.sandbox, self.request
        root = roots.folders[0]
        shown = OUTPUT_FOLDER if sandbox else self._folders.output
        variables = charts.settings(self._folders.output, shown) | environment.variables(root)
        if request.scratchpad:
            request.scratchpad.mkdir(mode=0o700, parents=True, exist_ok=True)
            (request.scratchpad / OUTPUTS).mkdir(exist_ok=True)
            variables["SCRATCH"] = str(request.scratchpad)
        launch = Launch(request.argv, root, variables, request.stdin)
        with setting_up():
            if sandbox:
                self._confinement = Confinement(roots, sandbox, self._folders, self._workspace)
            self._take_checkpoint()
            if not (sandbox and self._confinement):
                return launch
            writable = self._limit_for_review(self._confinement)
            if shared := request.scratchpad:
                self._confinement.layout.substitute(shared, shared, "scratch")
                self._confinement.layout.substitute(shared / OUTPUTS, shared / OUTPUTS, "read")
            variables = self._confinement.finish_layout(
                git_is_writable=writable and not request.background, guarded=bool(request.review)
            )
            argv, joining = (
                supervised(request.argv, waits_for_all=request.background),
                self._network.prefix,
            )
            layout = self._confinement.layout
            command = command_in(layout, argv, root, network=sandbox.network or bool(joining))
        variables = {**launch.environment, **variables}
        return Launch([*joining, *command.argv], root, variables, request.stdin, command.watch)

    def _take_checkpoint(self) -> None:
        try:
            hidden = self._confinement.layout.hidden() if self._confinement else ()
            self._before = self._checkpoints.begin(hidden)
            if self.request.background:
                self.report.change = self._checkpoints.record([], [_JOB_REMAINS], change=self.id)
        except sqlite3.Error as error:
            self.report.notes.append(f"No checkpoint could be saved: {error}.")

    def _limit_for_review(self, confinement: Confinement) -> bool:
        """Make read-only what could not be held back. Return whether anything stays writable."""
        if not self.request.review:
            return True
        if self._before is None or self.request.background:
            confinement.layout.make_read_only()
            what = "a background job" if self._before else "a command with no checkpoint"
            self.report.notes.append(
                f"This run has read outside content, so {what} can write only in /tmp."
            )
            return False
        snapshot = self._before[0]
        packages = [path for path in snapshot.sealed if Path(path).name != ".git"]
        # A file that is listed as writable by itself lies in no folder that has a checkpoint.
        files = [str(path) for path in confinement.layout.listed if path.is_file()]
        unsaved = [path for path in files if path not in snapshot.digests]
        confinement.keep_unchanged([*packages, *snapshot.unsaved(), *unsaved])
        return True

    async def execute(self, launch: Launch) -> None:
        """Run the command to its end, and fill in the report."""
        try:
            self.report.exit = await run(launch, self.output, self._stop, self.request.seconds)
        finally:
            await asyncio.to_thread(self._record_changes)

    def clean_up(self) -> None:
        self.output.close()
        shutil.rmtree(self._workspace, ignore_errors=True)

    def _record_changes(self) -> None:
        checkpoints, request, report = self._checkpoints, self.request, self.report
        settled = self._settle_files()
        if request.background:
            own = (each for each in settled.made if not checkpoints.is_recorded(each))
            files = [each.path for each in own if not (each.after and each.after.is_folder)]
            remains = [f"{_JOB_REMAINS}: {checkpoints.names(files)}"] if files else []
            settled = Settled(remains=[*remains, *settled.remains], notes=settled.notes)
        else:
            self._settle_git(settled)
        if self._project.sandbox is None or self._project.sandbox.network:
            settled.remains.append("whatever it did outside the project stays")
        report.notes += settled.notes
        interrupted = self._stop.done() and self._stop.result() == INTERRUPTED
        if settled.made or settled.remains or interrupted or request.background:
            key = interruption_key(request.session, request.text) if interrupted else None
            report.change = checkpoints.record(
                settled.made, settled.remains, change=self.id, interrupted=key
            )
        if settled.made:
            with checkpoints.store.database() as database:
                report.changes = checkpoints.describe(database, settled.made)

    def _settle_files(self) -> Settled:
        if self._before is None:
            return Settled(remains=["it had no checkpoint, as its folders are too large"])
        checkpoints, (before, skipped) = self._checkpoints, self._before
        review = self.request.review
        if self.request.background and review and self._confinement:
            return Settled()  # it could write nothing
        review = None if self.request.background else review
        after = checkpoints.store.take(skipped, before, whole=bool(review))
        markers = [
            Path(path)
            for path in after.statuses.keys() - before.statuses.keys()
            if path.endswith("/.git")
        ]
        notes = []
        if self._confinement and (armed := disarm(markers)):
            notes.append(f"Renamed to *.disabled, as Git could run it: {checkpoints.names(armed)}.")
            after = checkpoints.store.take(skipped, before, whole=bool(review))
        settled = checkpoints.settle(before, after, review)
        settled.notes += notes
        return settled

    def _settle_git(self, settled: Settled) -> None:
        """Copy back what the command did in Git, or hold it back with the files."""
        checkpoints, review = self._checkpoints, self.request.review
        changes: list[Difference] = []
        steering: list[str] = []
        with checkpoints.store.database() as database:
            for copy in self._confinement.repositories if self._confinement else ():
                try:
                    own = copy.changes(checkpoints.store, database)
                    for path in copy.recorded_paths(own) if review else ():
                        if review and steers(path, copy.checkout.top, review.loaded):
                            steering.append(str(path))
                except (GitError, OSError) as error:
                    settled.notes.append(f"The command's changes to Git were not kept: {error}")
                    continue
                changes += own
                settled.notes += copy.notes
                committed = any(each.path.endswith("COMMIT_EDITMSG") for each in own)
                if committed and copy.git.setting("commit.gpgsign") == "true":
                    settled.notes.append("The commit is not signed, as the sandbox has no keys.")
            if changes and not (settled.held or steering):
                _, refused = carry_out(database, changes)
                settled.remains.append(GIT_REMAINS)
                if refused:
                    settled.notes.append(f"Not kept in Git: {checkpoints.reasons(refused)}.")
        if settled.held or steering:
            self.report.held = checkpoints.hold(settled.held, changes, steering)
            files = [
                each.path for each in settled.held if not (each.after and each.after.is_folder)
            ]
            names = checkpoints.names(files or steering or [each.path for each in settled.held])
            settled.notes.append(
                f"This run has read outside content, so the changes to {names}"
                f"{' and to Git' if changes else ''} were held back for review."
            )
