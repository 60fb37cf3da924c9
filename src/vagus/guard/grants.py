"""Grants: approvals that also cover later calls of the same kind, for one run or one project.

A grant covers the simple commands that start with a prefix, or one server's changes to files within
a folder, or else every call of one tool. It only answers questions, so it never overrides a denial.
A run's grants are in its journal, and a project's among the remembered approvals.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from vagus.config.servers import Command
from vagus.config.settings import Config
from vagus.events import ApprovalRequired, Grant
from vagus.guard.caller import Caller
from vagus.sandbox.steering import steers
from vagus.sources.primitive import Primitive
from vagus.store.approvals import RememberedApprovals, Subject

_FILE_ARGUMENTS = frozenset({"path", "source", "destination", "change"})
_KIND = "grant"  # of its row among the remembered approvals

# Plain words and quoted text, with nothing that makes a shell chain, redirect or substitute.
_PLAIN = r"""[^;&|<>$`(){}\\'"#!\x00-\x1f]"""
_QUOTED = rf'"{_PLAIN}*+"' if sys.platform == "win32" else r"""'[^']*+'|"[^"$`\\]*+["]"""
_SIMPLE_COMMAND = re.compile(rf"(?:{_PLAIN}|{_QUOTED})++")
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]*")
# After these, the next word names what is really run: `npm run build`, `python -m pytest`.
_RUNS_NEXT = frozenset({"run", "exec", "x", "dlx", "-m", "compose", "tool"})
# Programs that do whatever their arguments say, so that their name alone is never suggested.
_OPEN_ENDED = re.compile(
    r"(ba|z|da|k|fi)?sh|pwsh|powershell|cmd|python[\d.]*|py|node|deno|bun|perl|ruby|php|awk|sed|"
    r"find|git|npm|npx|pnpm|yarn|uvx?|pip[\d.x]*|cargo|go|docker|kubectl|gh|make|rm|curl|wget"
)
_WRAPPERS = re.compile(r"sudo|doas|env|xargs|eval|exec|command|time|timeout|nice|nohup|ssh|\w+=.*")


def command_words(command: object) -> list[str]:
    """Return the words of a simple command, or none if it is compound or is not a string."""
    if not isinstance(command, str):
        return []
    command = command.strip().removesuffix(" 2>&1")
    return shlex.split(command) if _SIMPLE_COMMAND.fullmatch(command) else []


def suggest(approval: ApprovalRequired, project: Path) -> Grant | None:
    """Return the grant to offer with an ordinary approval request, if one could cover its call."""
    if "command" in approval.arguments:
        words = command_words(approval.arguments["command"])
        return Grant(prefix=shlex.join(_usual_prefix(words))) if words else None
    if not (approval.changes and _FILE_ARGUMENTS & approval.arguments.keys()):
        return Grant()  # any file that it writes is a by-product, like a mail's draft
    if not Path(approval.changes[0]["path"]).is_absolute():
        return Grant()  # they are on another machine, or a branch
    folders = [Path(os.path.realpath(each["path"])).parent for each in approval.changes]
    try:
        grant = Grant(folder=os.path.commonpath(folders))
    except ValueError:  # they are on different drives
        return None
    return grant if _within(grant, approval, project) else None


def _usual_prefix(words: list[str]) -> list[str]:
    """Return the words that say what a command does, without those that say what it acts on."""
    program = Path(words[0]).name
    if _WRAPPERS.fullmatch(words[0]) or _WRAPPERS.fullmatch(program):
        return words
    length = 1
    while length < len(words) and (length == 1 or words[length - 1] in _RUNS_NEXT):
        word = words[length]
        if not (_SUBCOMMAND.fullmatch(word) or word in _RUNS_NEXT):
            break
        length += 1
    last = Path(words[length - 1]).name
    return words if _OPEN_ENDED.fullmatch(last) or last in _RUNS_NEXT else words[:length]


def covers(grant: Grant, given: ApprovalRequired, asked: ApprovalRequired, project: Path) -> bool:
    """Return whether a grant that came with the answer to `given` also answers `asked`.

    A firm request is covered only if the guard offers a folder for it, and did so for `given`.
    """
    if asked.approver != "caller" or asked.kind != "call" or given.kind != "call":
        return False
    if given.firm or asked.firm:
        if not (given.firm and given.offer and grant.folder):
            return False
        if asked.firm:
            return asked.offer is not None and _within(grant, asked, project)
    same = given.server == asked.server if grant.folder else given.tool == asked.tool
    return same and _within(grant, asked, project)


def _within(grant: Grant, asked: ApprovalRequired, project: Path) -> bool:
    if grant.prefix:
        prefix = command_words(grant.prefix)
        if not prefix or command_words(asked.arguments.get("command"))[: len(prefix)] != prefix:
            return False
    if not grant.folder:
        return True
    folder = os.path.realpath(project / grant.folder)
    paths = [Path(each["path"]) for each in asked.changes]
    return bool(paths) and all(
        Path(os.path.realpath(path)).is_relative_to(folder) and not steers(path, project)
        for path in paths
    )


def describe(grant: Grant, project: Path) -> str:
    """Return what a grant covers, as a phrase that follows "allow"."""
    if grant.prefix:
        return f"commands that start with `{grant.prefix}`"
    if not grant.folder:
        return "this tool"
    folder = project / grant.folder
    shown = folder.relative_to(project) if folder.is_relative_to(project) else folder
    return f"changes to files in {shown}{os.sep}"


class Grants:
    """Finds the grant that answers an approval request, and stores those of one project."""

    def __init__(self, approvals: RememberedApprovals, config: Callable[[], Config]) -> None:
        self._approvals = approvals
        self._config = config
        self.project = Path(os.path.realpath(config().folder))

    def offer(self, approval: ApprovalRequired) -> Grant | None:
        """Return the grant to offer with an ordinary request."""
        return None if self._changes_a_program(approval) else suggest(approval, self.project)

    def _changes_a_program(self, asked: ApprovalRequired) -> bool:
        """Return whether a call changes a file that runs outside the sandbox, as a hook does."""
        programs = self._config().hooks.files()
        for server in self._config().servers.values():
            if isinstance(endpoint := server.endpoint, Command):
                programs += [
                    Path(endpoint.cwd, word) for word in (endpoint.command, *endpoint.args)
                ]
        changed = {os.path.realpath(each["path"]) for each in asked.changes}
        return bool(changed) and not changed.isdisjoint(map(os.path.realpath, programs))

    async def answer(
        self,
        caller: Caller,
        primitive: Primitive,
        asked: ApprovalRequired,
        of_run: Iterable[tuple[Grant, ApprovalRequired]],
    ) -> bool:
        """Return whether one of the run's grants, or of the project's, covers a request."""
        if self._changes_a_program(asked):
            return False
        if any(covers(grant, given, asked, self.project) for grant, given in of_run):
            return True
        for each in () if asked.firm else await self._approvals.granted(caller.name):
            if each.subject.kind != _KIND:
                continue
            terms = json.loads(each.subject.name[each.subject.name.rindex(' {"project"') :])
            grant = Grant(terms.get("prefix", ""), terms.get("folder", ""))
            subject, fingerprint = self._row(caller, primitive, grant)
            applies = subject == each.subject and covers(grant, asked, asked, self.project)
            if applies and await self._approvals.holds(subject, fingerprint):
                return True
        return False

    async def remember(self, caller: Caller, primitive: Primitive, grant: Grant) -> None:
        """Store a grant for later runs in this project."""
        if grant.folder:
            grant = replace(grant, folder=os.path.realpath(self.project / grant.folder))
        await self._approvals.grant(*self._row(caller, primitive, grant))

    def _row(self, caller: Caller, primitive: Primitive, grant: Grant) -> tuple[Subject, str]:
        """Return a grant's subject and fingerprint. A folder's is not tied to one tool."""
        terms = {"project": str(self.project), "prefix": grant.prefix, "folder": grant.folder}
        text = json.dumps({key: each for key, each in terms.items() if each}, ensure_ascii=False)
        name = "*" if grant.folder else primitive.name
        fingerprint = "" if grant.folder else primitive.approval_fingerprint
        return Subject(caller.name, primitive.server, _KIND, f"{name} {text}"), fingerprint
