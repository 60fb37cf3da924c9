"""Finds the file that a tool is to read, and suggests others if there is none of that name."""

import difflib
import errno
from itertools import islice
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError

from vagus.sandbox.roots import Roots
from vagus.toolbox.effects import current_effects
from vagus.toolbox.versions import version_of

_MAX_NAMES_COMPARED = 2000


def existing_file(roots: Roots, path: str, *, consented: bool = False, advice: str = "") -> Path:
    """Resolve `path` to a regular file inside the roots, or raise.

    `consented` means that the user has allowed access to this sensitive path. If the file does not
    exist, the error includes `advice` and the most similar file names. The file is recorded as
    read by the current call.
    """
    target = roots.check(path, consented=consented)
    if not target.exists() and (saved := _in_scratchpad(roots, path)):
        target = saved
        current_effects().notes.append(
            f"{path} is not in the project: this is {roots.show(saved)}."
        )
    if target.is_file():
        effects = current_effects()
        effects.read.append(target)
        if target not in effects.opened:
            effects.opened[target] = version_of(target)
        return target
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "this is a folder. Name a file in it", path)
    if target.exists():
        raise ToolError(f"{path} is not an ordinary file.")
    parts = f"{path} does not exist.", advice, _suggest_similar_names(roots, target)
    raise ToolError(" ".join(filter(None, parts)))


def _in_scratchpad(roots: Roots, path: str) -> Path | None:
    """Return the file of that name in the run's scratchpad, if it has one."""
    folder = current_effects().scratchpad
    return roots.check(folder / path) if folder and (folder / path).is_file() else None


def _suggest_similar_names(roots: Roots, missing: Path) -> str:
    root = roots.root_of(missing) or missing.parent
    files = [path for path in islice(roots.walk(root), _MAX_NAMES_COMPARED) if path.is_file()]
    if not files:
        return "There are no files here yet."
    matcher = difflib.SequenceMatcher(b=missing.name.casefold())

    def similarity(path: Path) -> float:
        matcher.set_seq1(path.name.casefold())
        return matcher.ratio()

    nearest = sorted(files, key=similarity, reverse=True)[:5]
    return f"The nearest names are: {', '.join(map(roots.show, nearest))}"
