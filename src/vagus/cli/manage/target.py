"""Chooses and edits the config file that a command changes."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from vagus.cli.output import warn
from vagus.config.dialects import find_server_lists, translate_entry
from vagus.config.document import Document, InvalidValue, Keys, parse_document, read_document
from vagus.config.editing import remove_value, set_value
from vagus.config.entries import ENTRY_KEYS
from vagus.config.layer import raw_entries
from vagus.config.loading import user_file
from vagus.config.saving import config_lock, save_text
from vagus.config.trust import folder_file, grant_trust, is_trusted
from vagus.errors import ConfigError
from vagus.sandbox.folders import FOLDER_FILES

ChangedFile = Annotated[Path | None, Parameter(help="Change this file, in place of your own.")]
InProject = Annotated[bool, Parameter(help="Change this folder's config, in place of your own.")]


def target_file(config: Path | None, project: bool) -> Path:
    """Return the file to edit: that of `--config`, the folder's for `--project`, or the user's."""
    if config and project:
        raise ConfigError("Give --config or --project, not both.")
    if project:
        return folder_file(Path.cwd()) or Path.cwd() / FOLDER_FILES[0]
    return config.expanduser().absolute() if config else user_file()


class Draft:
    """A config file being edited in memory. Raises `ConfigError` if it cannot be parsed."""

    def __init__(self, path: Path) -> None:
        if path.suffix == ".toml":
            raise ConfigError(f"{path}: Vagus reads TOML and does not write it. Try: vagus import")
        self.path = path
        self.document = read_document(path) if path.exists() else Document({}, path)

    def set(self, keys: Keys, value: Any) -> None:
        self.document = parse_document(self.path, set_value(self.document.text, keys, value))

    def entry(self, name: str) -> Any:
        """Return a server's entry as it was written, or None."""
        return raw_entries(self.document).get(name, ((), None))[1]

    def put_server(self, name: str, entry: dict[str, Any]) -> None:
        """Add a server's entry, or replace the one of the same name."""
        list_keys = next(iter(find_server_lists(self.document.content)), ("mcpServers",))
        if list_keys and isinstance(self.document.content.get(str(list_keys[0])), list):
            raise ConfigError(f"{self.path}: its servers are in an array. Add this one by hand.")
        if "command" in entry and "cwd" not in entry and self.path == user_file():
            entry = entry | {"cwd": "~"}  # else it would start among Vagus's own files
        keys, _ = raw_entries(self.document).get(name, ((*list_keys, name), None))
        self.set(keys, entry)

    def remove_server(self, name: str) -> None:
        keys, _ = raw_entries(self.document)[name]
        self.document = parse_document(self.path, remove_value(self.document.text, keys))


@contextmanager
def editing(path: Path) -> Iterator[Draft]:
    """Yield a draft under the config lock, and save it afterwards if it changed.

    A folder's file stays trusted if it was trusted before the edit, and becomes so if it is new.
    """
    folder = Path.cwd()
    with config_lock():
        draft = Draft(path)
        before = draft.document.text
        yield draft
        if draft.document.text == before:
            return
        save_text(path, draft.document.text)
    if path != folder_file(folder) or path == user_file():
        return
    if not before or is_trusted(folder, before):
        grant_trust(folder, draft.document.text)
    else:
        warn(f"{path} is left out until you have reviewed it: vagus trust")


def describe_endpoint(raw: Any) -> str:
    """Describe an entry by its command line or URL, with its variables unexpanded."""
    try:
        entry = translate_entry(raw, ENTRY_KEYS).entry
    except InvalidValue:
        return "(not a valid entry)"
    if "command" in entry:
        args = entry.get("args")
        words = map(str, args if isinstance(args, list) else ())
        return f"{entry['command']} {shlex.join(words)}".strip()
    if "builtin" in entry:
        return f"bundled server {entry['builtin']}"
    return str(entry.get("url") or entry.get("openapi") or "")
