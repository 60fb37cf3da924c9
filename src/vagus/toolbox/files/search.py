"""Lists and searches files, with limits on output and time."""

import re
import time
from bisect import bisect_right
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

from vagus.sandbox.roots import Roots
from vagus.toolbox.framework import existing_file
from vagus.toolbox.text import page_starts, read_text

MAX_LISTED = 200
MAX_MATCHES = 100
MAX_SECONDS = 20
_CONTEXT_CHARACTERS = 150


class Listing(BaseModel):
    paths: list[str]
    complete: bool


class Match(BaseModel):
    path: str
    line: int
    page: int
    text: str


class Matches(BaseModel):
    matches: list[Match]
    complete: bool


def list_paths(roots: Roots, path: str, pattern: str) -> Listing:
    """List the paths under `path` whose name or whole path matches a glob, ignoring case."""
    deadline = time.monotonic() + MAX_SECONDS
    glob = pattern.casefold().replace("**/", "*") or "*"
    paths: list[str] = []
    for entry in _entries(roots, path):
        display_path = roots.show(entry)
        if fnmatchcase(entry.name.casefold(), glob) or fnmatchcase(display_path.casefold(), glob):
            paths.append(f"{display_path}/" if entry.is_dir() else display_path)
        if len(paths) > MAX_LISTED or time.monotonic() > deadline:
            return Listing(paths=sorted(paths[:MAX_LISTED]), complete=False)
    return Listing(paths=sorted(paths), complete=True)


def search(roots: Roots, path: str, text: str) -> Matches:
    """Find the lines that contain `text`, ignoring case, in a file or under a folder."""
    deadline = time.monotonic() + MAX_SECONDS
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    matches: list[Match] = []
    for entry in _entries(roots, path):
        try:
            content = read_text(entry).text if entry.is_file() else ""
        except (ToolError, OSError):
            continue
        matches += islice(_matching_lines(roots.show(entry), content, pattern), MAX_MATCHES + 1)
        if len(matches) > MAX_MATCHES or time.monotonic() > deadline:
            return Matches(matches=matches[:MAX_MATCHES], complete=False)
    return Matches(matches=matches, complete=True)


def _entries(roots: Roots, path: str) -> Iterator[Path]:
    target = roots.check(path)
    return roots.walk(target) if target.is_dir() else iter([existing_file(roots, path)])


def _matching_lines(path: str, content: str, pattern: re.Pattern[str]) -> Iterator[Match]:
    pages = page_starts(content)
    line, position = 1, 0
    while found := pattern.search(content, position):
        line += content.count("\n", position, found.start())
        start = content.rfind("\n", 0, found.start()) + 1
        end = content.find("\n", found.start()) + 1 or len(content)
        excerpt = slice(
            max(start, found.start() - _CONTEXT_CHARACTERS),
            min(end, found.end() + _CONTEXT_CHARACTERS),
        )
        page = bisect_right(pages, found.start())
        yield Match(path=path, line=line, page=page, text=content[excerpt].strip())
        line, position = line + 1, end
