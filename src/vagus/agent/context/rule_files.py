"""Finds and reads a project's instruction files: `AGENTS.md`, or those of other agents."""

import re
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from vagus.errors import VagusError
from vagus.sandbox.roots import BULKY_FOLDERS

MAX_FILE_BYTES = 256 << 10
MAX_CURSOR_RULES = 50

_OTHER_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md")
_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---\n", re.DOTALL)


def rule_files_in(folder: Path) -> list[Path]:
    """Return a folder's `AGENTS.md` or, if it has none, its files for other agents."""
    if (agents := folder / "AGENTS.md").exists():
        return [agents]
    cursor = folder / ".cursor/rules"
    found = [folder / name for name in _OTHER_NAMES] + [cursor]
    nested = (path for path in cursor.rglob("*") if path.suffix in (".md", ".mdc"))
    return [path for path in found + sorted(islice(nested, MAX_CURSOR_RULES)) if path.is_file()]


def folders_between(root: Path, file: Path) -> list[Path]:
    """Return the subfolders of `root` that lead to a file, and whose instructions count.

    Trust in a project does not extend to the packages and other repositories within it.
    """
    folders = []
    for folder in reversed(file.parents):
        if root in folder.parents:
            if folder.name in BULKY_FOLDERS or (folder / ".git").exists():
                break
            folders.append(folder)
    return folders


def read_rules(paths: Iterable[Path], root: Path, warn: Callable[[str], None]) -> dict[str, str]:
    """Return each file's text under a heading, by its path from `root`. Copies are left out."""
    sections: dict[str, str] = {}
    texts = {""}
    for path in paths:
        try:
            text = read_within(path, root).strip()
        except VagusError as error:
            warn(str(error))
            continue
        if text not in texts:
            texts.add(text)
            name = path.relative_to(root).as_posix()
            sections[name] = _section(name, text)
    return sections


def _section(name: str, text: str) -> str:
    conditions = []
    if folder := re.sub(r"(^|/)(\.cursor/rules.*|\.claude/.*|[^/]*)$", "", name, count=1):
        conditions.append(f"for the files in {folder}/")
    # Cursor's front matter is not YAML: it leaves globs such as *.ts unquoted.
    if ".cursor/" in name and (front := _FRONT_MATTER.match(text)):
        text = text[front.end() :].strip()
        fields = dict(re.findall(r"^(\w+):[ \t]*(.*?)\s*$", front[1], re.MULTILINE))
        if fields.get("alwaysApply", "").lower() != "true":
            scope = fields.get("globs") or fields.get("description") or "when the user names it"
            conditions.append(f"applies only to: {scope}")
    scope = f" ({'; '.join(conditions)})" if conditions else ""
    return f"The folder's {name}{scope} says:\n{text}"


def read_within(path: Path, root: Path) -> str:
    """Read a small UTF-8 file, unless a link leads it out of `root`."""
    try:
        if not path.resolve().is_relative_to(root.resolve()):
            raise VagusError(f"{path} leads out of {root}, so it is not read.")
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise VagusError(f"{path} is not a file of at most {MAX_FILE_BYTES >> 10} KiB.")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError, RuntimeError) as error:
        raise VagusError(f"{path} cannot be read as UTF-8 text: {error}") from None
