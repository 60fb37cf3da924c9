"""Lists a folder: every path if there are few, and otherwise a short tree."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable

from mcp_types import CallToolResult
from pydantic import BaseModel

from vagus.sandbox.roots import Roots
from vagus.toolbox.effects import current_effects
from vagus.toolbox.files.search import MAX_SECONDS, describe_left_out
from vagus.toolbox.files.walking import IGNORED, Walk, glob_matcher
from vagus.toolbox.framework import reply
from vagus.toolbox.inputs import existing_file

MAX_LISTED = 200
MAX_TREE_LINES = 120
_MAX_NAMES_IN_A_FOLDER = 40


class Listing(BaseModel):
    paths: list[str]
    complete: bool


def list_folder(roots: Roots, path: str, pattern: str) -> CallToolResult:
    """List the paths under `path` that match a glob. If many do, leave out what git ignores."""
    folder = roots.check(path)
    matches = glob_matcher(pattern, roots.show(folder))
    notes: list[str] = []
    if folder.is_dir():
        paths, complete = _collect(Walk(roots, folder, gitignore=False), matches, MAX_LISTED)
    else:
        paths, complete = list(filter(matches, [roots.show(existing_file(roots, path))])), True
        current_effects().forget(folder)
    lines = sorted(paths)
    if not complete:
        walk = Walk(roots, folder, gitignore=True)
        paths, finished = _collect(walk, matches, None)
        lines = sorted(paths[:MAX_LISTED])
        if len(paths) > MAX_LISTED and pattern in ("", "*"):
            lines = _tree(paths, roots.show(folder))
        if len(paths) > MAX_LISTED or not finished:
            notes.append("[There are more. Name a subfolder or a pattern.]")
        notes += describe_left_out({IGNORED: walk.left_out.get(IGNORED, [])})
    text = "\n".join([*(lines or [f"Nothing in {path} has a name like {pattern}"]), *notes])
    return reply(text, Listing(paths=sorted(paths[:MAX_LISTED]), complete=complete))


def _collect(
    walk: Walk, matches: Callable[[str], bool], limit: int | None
) -> tuple[list[str], bool]:
    """Return the matching paths, shallowest first, and whether the walk reached its end."""
    deadline = time.monotonic() + MAX_SECONDS / 2
    paths = []
    for entry in walk:
        if matches(path := walk.show(entry.path)):
            paths.append(f"{path}/" if entry.is_dir() else path)
        if (limit and len(paths) > limit) or time.monotonic() > deadline:
            return paths, False
    return paths, True


def _tree(paths: list[str], top: str) -> list[str]:
    """Draw a tree in which folders are opened, shallowest first, for as long as it stays short."""
    children: defaultdict[str, list[str]] = defaultdict(list)
    files: Counter[str] = Counter()
    for path in reversed(paths):  # so that a folder is counted before its parent
        parent = path[: path.rstrip("/").rfind("/") + 1]
        children[parent].append(path)
        files[parent] += files[path] if path.endswith("/") else 1
    root = "" if top == "." else f"{top}/"
    opened, length = {root}, min(len(children[root]), _MAX_NAMES_IN_A_FOLDER)
    for folder in (path for path in paths if path in children):
        added = min(len(children[folder]), _MAX_NAMES_IN_A_FOLDER + 1)
        is_visible = folder[: folder.rstrip("/").rfind("/") + 1] in opened
        if is_visible and length + added <= MAX_TREE_LINES:
            opened.add(folder)
            length += added

    def draw(folder: str, indent: str) -> list[str]:
        names = sorted(children[folder], key=lambda path: (not path.endswith("/"), path))
        lines = []
        for path in names[:_MAX_NAMES_IN_A_FOLDER]:
            count = f" ({files[path]:,} file{'s' * (files[path] > 1)})" if files[path] else ""
            lines.append(f"{indent}{path.removeprefix(folder)}{count}")
            if path in opened:
                lines += draw(path, f"{indent}  ")
        if (hidden := len(names) - _MAX_NAMES_IN_A_FOLDER) > 0:
            lines.append(f"{indent}… and {hidden:,} more")
        return lines

    return [root, *draw(root, "  ")] if root else draw(root, "")
