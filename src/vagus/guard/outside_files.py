"""Knows which files hold outside content, so that saving a page does not make it the user's own.

A file that a run saves after outside content is marked in the store by a hash of what it holds.
The mark therefore follows a copy, lasts into later runs, and ends when the user edits the file.
Its path is kept too, so that its words are recognised in what a script prints.
"""

import asyncio
import glob
import hashlib
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from vagus.guard.destinations import all_values
from vagus.guard.effects import programs_in
from vagus.guard.passages import every_fingerprint, fingerprints
from vagus.guard.project import Project
from vagus.guard.taint import TaintTracker
from vagus.guard.tracing import text_of
from vagus.protocol.result import Json
from vagus.sandbox.roots import BULKY_FOLDERS
from vagus.sources.primitive import Primitive
from vagus.store.database import storable
from vagus.store.tickets import Tickets

MARK_SECONDS = 10 * 365 * 24 * 3600
MAX_FILES = 2000  # that are marked at once, or looked up for one call
MAX_SCANNED = 100_000  # names, in the search for what a server has saved
MAX_COMPARED_BYTES = 16 << 20  # of the newest marked files, whose words are looked for in a text

_PATH_TICKET = "outside path "
_HASHED_BYTES = 1 << 20
_CLOCK_TICK = 0.01  # a file's times come from a coarser clock
_FILE_NAME = re.compile(r"""[^\s'"`,;:|&<>()=]{1,255}""")
_LINE_START = re.compile(r"^[^:\n]{1,255}(?=:)", re.MULTILINE)  # as grep names a file

_Version = tuple[str, int]  # a path, and when its file last changed


class OutsideFiles:
    """Marks the files that hold outside content, and finds them among those that a call read."""

    def __init__(self, tickets: Tickets, project: Project) -> None:
        self._tickets = tickets
        self._project = project
        # Only of the files that were last compared, so `MAX_COMPARED_BYTES` bounds it too.
        self._fingerprints: dict[_Version, Sequence[int]] = {}

    async def among(self, paths: Iterable[str], taint: TaintTracker) -> list[str]:
        """Return those of the files that hold outside content."""
        found = []
        for path in islice(paths, MAX_FILES):
            if (
                path in taint.changed
                or self._project.labelled_outside(Path(path))
                or _changed_since(path, taint.unreported_since)
                or await self._is_marked(path)
            ):
                found.append(path)
        return found

    async def read_by(
        self,
        primitive: Primitive,
        arguments: Json,
        result: Json,
        reported: Sequence[str],
        taint: TaintTracker,
    ) -> list[str]:
        """Return the files with outside content that a call has read, or seems to have."""
        if primitive.is_own or primitive.is_program:
            return []
        if primitive.outside and not primitive.outside_fields:
            return []  # all of its result is outside content anyway
        paths = reported or await asyncio.to_thread(self._named_in, primitive, arguments, result)
        found = await self.among(paths, taint)
        if not (found or reported) and (programs_in(arguments) or not primitive.bundled):
            return await self.quoted_in(text_of(result.get("content")))
        return found

    async def quoted_in(self, text: str) -> list[str]:
        """Return the project's marked files of which a text, such as output, holds a passage."""
        prefixes = [
            _PATH_TICKET + storable(f"{folder}{os.sep}") for folder in self._project.folders
        ]
        tickets = await self._tickets.starting_with(prefixes, MAX_FILES * len(prefixes))
        paths = [ticket.removeprefix(_PATH_TICKET) for ticket in tickets]
        quoted = await asyncio.to_thread(self._quoted, paths, text) if paths else []
        return [path for path in quoted if await self._is_marked(path)]

    async def mark(self, paths: Iterable[str]) -> None:
        """Remember that these files, as they are now, hold outside content."""
        for path in islice(paths, MAX_FILES):
            if digest := await asyncio.to_thread(_digest, path):
                await self._tickets.issue(digest, MARK_SECONDS)
                await self._tickets.issue(_PATH_TICKET + storable(path), MARK_SECONDS)

    async def mark_unreported(self, taint: TaintTracker) -> None:
        """Mark the project's files that have changed since a server may have saved any."""
        if (since := taint.unreported_since) is not None:
            changed = (path for path in self._project_files() if _changed_since(path, since))
            await self.mark(await asyncio.to_thread(list, changed))

    async def _is_marked(self, path: str) -> bool:
        digest = await asyncio.to_thread(_digest, path)
        return digest is not None and await self._tickets.holds(digest)

    def _quoted(self, paths: Iterable[str], text: str) -> list[str]:
        known, compared, room = self._fingerprints, {}, MAX_COMPARED_BYTES
        for path in paths:
            with suppress(OSError):
                status = Path(path).stat()
                if (room := room - min(status.st_size, _HASHED_BYTES)) < 0:
                    break
                version = (path, status.st_ctime_ns)
                compared[version] = known[version] if version in known else _fingerprints_of(path)
        self._fingerprints = compared
        wanted = every_fingerprint(text)
        return [path for (path, _), each in compared.items() if not wanted.isdisjoint(each)]

    def _named_in(self, primitive: Primitive, arguments: Json, result: Json) -> list[str]:
        """Return the files that a call names, for a tool that does not say which it read."""
        programs = programs_in(arguments)
        if primitive.bundled and not (primitive.read_only or programs):
            return []
        names = [each.value for each in all_values(arguments) if len(each.value) < 4096]
        if primitive.kind == "resource":
            names.append(primitive.name.partition("://")[2])
        names += _FILE_NAME.findall("\n".join(programs))
        names += _LINE_START.findall(text_of(result.get("content")))
        files: dict[str, None] = {}
        for name in islice(dict.fromkeys(names), MAX_FILES):
            if (real := self._project.real_path(name, primitive.server)) is None:
                continue
            path = str(real)
            matches = glob.iglob(path) if programs and "*" in name else [path]  # noqa: PTH207
            files |= dict.fromkeys(filter(os.path.isfile, islice(matches, MAX_FILES)))
        return list(files)

    def _project_files(self) -> Iterator[str]:
        def walk(top: Path) -> Iterator[str]:
            for folder, subfolders, names in os.walk(top):
                subfolders[:] = [name for name in subfolders if name not in BULKY_FOLDERS]
                yield from (f"{folder}{os.sep}{name}" for name in names)

        return islice((path for top in self._project.folders for path in walk(top)), MAX_SCANNED)


def _changed_since(path: str, since: float | None) -> bool:
    with suppress(OSError):
        # A download may be given an old modification time, but nothing can set the other.
        status = Path(path).stat()
        return since is not None and status.st_ctime >= since - _CLOCK_TICK
    return False


def _fingerprints_of(path: str) -> Sequence[int]:
    """Return a text file's fingerprints, packed so that they take less room than the text."""
    start = _start_of(path)
    return array("q", () if b"\0" in start else fingerprints(start.decode(errors="replace")))


def _start_of(path: str) -> bytes:
    """Return the first bytes of a file, or none if it is no ordinary file."""
    if not Path(path).is_file():
        return b""
    with Path(path).open("rb") as file:
        return file.read(_HASHED_BYTES)


def _digest(path: str) -> str | None:
    """Return a hash of a file's size and start, or None if it is empty or no ordinary file."""
    with suppress(OSError):
        if start := _start_of(path):
            size = Path(path).stat().st_size
            return hashlib.sha256(b"outside file %d " % size + start).hexdigest()
    return None
