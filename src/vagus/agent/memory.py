"""Notes that outlast a run, as Markdown files that the user can read and edit.

Each caller has one file for all projects and one for each project, in the home, where no tool
can reach them. A project can also bring its own, which is only read, and only if it is trusted.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self

import msgspec

from vagus.agent.context.rule_files import read_within
from vagus.config.saving import config_lock, save_text
from vagus.config.settings import Config
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.protocol.result import Json
from vagus.sandbox.folders import home, notes_folder, unique_name

MAX_CHARACTERS = 16_000  # of a file that the model adds to
FOLDER_MEMORY = ".vagus/memory.md"

Scope = Literal["project", "user"]


def memory_path(config: Config, caller: Caller, scope: Scope) -> Path:
    """Return the file that holds a caller's notes on this project, or on all of them."""
    folder = home() / "memory" if caller.is_local else notes_folder(caller.name)
    if scope == "user":
        return folder / "user.md"
    project = config.folder.resolve()
    return folder / "projects" / f"{unique_name(project.name, str(project))}.md"


def recall(config: Config, caller: Caller, warn: Callable[[str], None]) -> str:
    """Return the caller's notes as a part of the system prompt, or "" if there are none."""
    files = {
        "Your notes on this user": memory_path(config, caller, "user"),
        "Your notes on this project": memory_path(config, caller, "project"),
    }
    shared = config.folder / FOLDER_MEMORY
    if config.folder_trusted:
        files[f"The project's notes in {FOLDER_MEMORY}"] = shared
    elif shared.exists():
        warn(f"{shared} is not read, as the folder is not trusted. To read it: vagus trust")
    parts = []
    for title, path in files.items():
        root = config.folder if path == shared else path.resolve().parent
        try:
            if path.exists() and (text := read_within(path, root).strip()):
                parts.append(f"{title}, from earlier runs. They may be out of date:\n{text}")
        except VagusError as error:
            warn(str(error))
    return "\n\n".join(parts)


def read_notes(path: Path) -> str:
    """Return the text of a caller's memory file, which need not exist."""
    return read_within(path, path.resolve().parent) if path.exists() else ""


def replace_notes(path: Path, previous: str, text: str) -> bool:
    """Rewrite a memory file, unless it no longer holds `previous`. Return whether that was done."""
    with config_lock():
        if read_notes(path) not in (previous, text):
            return False
        save_text(path, text)
    return True


class MemoryChange(msgspec.Struct, frozen=True):
    """A note to add, in place of the line that holds `replaces`. Either may be empty."""

    note: str
    scope: Scope = "project"
    replaces: str = ""

    @classmethod
    def parse(cls, arguments: Json) -> Self:
        try:
            return msgspec.convert(arguments, cls)
        except msgspec.ValidationError as error:
            raise VagusError(f"The note is malformed: {error}.") from None

    def revised(self, path: Path) -> str:
        """Return what a memory file would hold after this change."""
        lines = read_notes(path).splitlines()
        entry = [f"- {' '.join(self.note.split())}"] if self.note.strip() else []
        if self.replaces:
            lines = _replace(lines, self.replaces, entry)
        elif not entry:
            raise VagusError("Give a note, or in replaces the note to forget.")
        elif entry[0] not in lines:
            lines += entry
        text = "".join(f"{line}\n" for line in lines)
        if entry and len(text) > MAX_CHARACTERS:
            raise VagusError(
                f"This memory is full, at {MAX_CHARACTERS:,} characters. Forget a note first."
            )
        return text

    def save(self, path: Path) -> None:
        """Make the change, in one step for all processes."""
        with config_lock():
            save_text(path, self.revised(path))


def _replace(lines: list[str], old: str, entry: list[str]) -> list[str]:
    found = [index for index, line in enumerate(lines) if old in line]
    if len(found) != 1:
        raise VagusError(f"replaces must be part of exactly one note, and is in {len(found)}.")
    return [*lines[: found[0]], *entry, *lines[found[0] + 1 :]]
