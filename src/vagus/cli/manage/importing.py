"""`vagus import`: finds other hosts' servers, and rewrites their entries to work from here."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import platformdirs
from cyclopts import Parameter

from vagus.cli.manage.form import InputField, ask_for, require_consent
from vagus.cli.manage.target import ChangedFile, Draft, InProject, editing, target_file, whereabouts
from vagus.cli.output import note, say, warn
from vagus.cli.user_input import can_ask
from vagus.config.conversion import normalize_key
from vagus.config.dialects import is_entry, translate_entry
from vagus.config.document import Document, InvalidValue, read_document
from vagus.config.entries import ENTRY_KEYS, base_folder
from vagus.config.layer import raw_entries
from vagus.config.variables import (
    declared_inputs,
    escape_references,
    input_variable,
    save_inputs,
    saved_inputs,
)
from vagus.errors import ConfigError, VagusError

# The places in an entry that hold a path, or a list of them.
_PATHS = (
    *(("cwd",), ("envFile",), ("openapi",), ("roots",), ("options", "roots")),
    *(("sandbox", "read"), ("sandbox", "write"), ("tls", "ca"), ("tls", "cert"), ("tls", "key")),
)

MAX_BYTES = 64 * 2**20  # Claude Code keeps its history in the same file

Entry = dict[str, Any]


class Places(NamedTuple):
    own: list[Path]  # the user's
    folder: list[Path]  # which anyone may have written


def host_files() -> dict[str, Places]:
    home, here = Path.home(), Path.cwd()
    apps = platformdirs.user_config_path(roaming=True)
    code = apps / "Code" / "User"
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home)
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    cline = (code / "globalStorage" / "saoudrizwan.claude-dev", home / ".cline" / "data")
    return {
        "claude-desktop": Places([apps / "Claude" / "claude_desktop_config.json"], []),
        "claude-code": Places([claude / ".claude.json"], []),
        "cursor": Places([home / ".cursor/mcp.json"], [here / ".cursor/mcp.json"]),
        "vscode": Places([code / "mcp.json", code / "settings.json"], [here / ".vscode/mcp.json"]),
        "cline": Places([each / "settings" / "cline_mcp_settings.json" for each in cline], []),
        "gemini": Places([home / ".gemini/settings.json"], [here / ".gemini/settings.json"]),
        "codex": Places([codex / "config.toml"], [here / ".codex/config.toml"]),
    }


def servers_in(document: Document, *, of_folder: bool) -> Iterator[tuple[str, Any, Path | None]]:
    """Each name and entry, and the project that it belongs to."""
    project = base_folder(document.path) if of_folder else None
    is_settings = document.path is not None and document.path.name == "settings.json"
    for name, (keys, entry) in raw_entries(document).items():
        if len(keys) > 1 or not is_settings:  # there, a top-level "command" is no server
            yield name, entry, project
    here = Path.cwd()
    match document.content.get("projects"):  # Claude Code's servers for one folder
        case dict(projects) if isinstance(own := projects.get(here.as_posix()), dict):
            listed = Document({"mcpServers": own.get("mcpServers")})
            yield from ((name, entry, here) for name, (_, entry) in raw_entries(listed).items())


def moved(written: Any, source: Path, project: Path | None) -> tuple[dict[str, Any], list[str]]:
    """The entry in Vagus's spelling, with the same meaning in any file; and what was left out."""
    entry, remarks = translate_entry(written, ENTRY_KEYS)
    base = project or base_folder(source)
    if project:
        entry = substituted(entry, "${workspaceFolder}", str(project))
    if "command" in entry:
        args = entry.get("args")
        words = [*str(entry["command"]).split(), *map(str, args if isinstance(args, list) else ())]
        if project or any(_is_relative(word) and os.path.lexists(base / word) for word in words):
            entry.setdefault("cwd", str(base))
    for *parents, key in _PATHS:
        holder = entry.get(parents[0]) if parents else entry
        if isinstance(holder, dict) and key in holder:
            holder[key] = _anchored(holder[key], base)
    return entry, remarks


def substituted(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: substituted(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [substituted(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def _anchored(value: Any, base: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(item, base) for item in value]
    return (
        os.path.normpath(base / value) if isinstance(value, str) and _is_relative(value) else value
    )


def _is_relative(word: str) -> bool:
    return not (word.startswith(("$", "~")) or "://" in word or Path(word).is_absolute())


async def import_servers(
    *sources: Annotated[
        str,
        Parameter(
            help="A file, or claude-desktop, claude-code, cursor, vscode, cline, gemini or codex. "
            "By default, all of these."
        ),
    ],
    dry_run: Annotated[bool, Parameter(help="Show what would be imported.")] = False,
    yes: Annotated[bool, Parameter(help="Agree to the servers in this folder's files.")] = False,
    project: InProject = False,
    config: ChangedFile = None,
) -> int:
    path = target_file(config, project)
    draft = Draft(path)
    found: dict[str, Entry] = {}
    status = 0
    for file, origin in _files(sources).items():
        try:
            document = read_document(file, max_bytes=MAX_BYTES)
            say(str(file))
            new = _new_entries(document, origin, draft, found)
            if new and not dry_run:
                if origin == "folder":
                    await require_consent(f"Import these from {file}?", yes=yes)
                new = {name: await _answered(entry, document) for name, entry in new.items()}
            found |= new
        except VagusError as error:
            warn(str(error))
            status = error.exit_status
    if found and not dry_run:
        with editing(path) as draft:
            for name, entry in found.items():
                if draft.entry(name) is None:
                    draft.put_server(name, entry)
    count = f"{len(found)} server{'' if len(found) == 1 else 's'}"
    say(f"{'Would import' if dry_run else 'Imported'} {count} into {path}")
    return status


def _files(sources: tuple[str, ...]) -> dict[Path, str]:
    """Each file, and whether it was `named`, is the user's `own` or came with the `folder`."""
    hosts = host_files()
    spellings = {normalize_key(host): host for host in hosts} | {"geminicli": "gemini"}
    files: dict[Path, str] = {}
    for source in sources or hosts:
        if host := spellings.get(normalize_key(source).replace(" ", "")):
            own, folder = hosts[host]
            places = dict.fromkeys(folder, "folder") | dict.fromkeys(own, "own")
            files |= (present := {file: kind for file, kind in places.items() if file.is_file()})
            if sources and not present:
                raise ConfigError(f"{host} has no config at {own[0]}. Name its file instead.")
        elif Path(source).is_file():
            files[Path(source).absolute()] = "named"
        else:
            raise ConfigError(f'"{source}" is neither a file nor one of: {", ".join(hosts)}.')
    if not files:
        raise ConfigError(f"No config of {', '.join(hosts)} was found. Name a file to import.")
    return files


def _new_entries(
    document: Document, origin: str, draft: Draft, earlier: dict[str, Entry]
) -> dict[str, Entry]:
    assert document.path
    new: dict[str, Entry] = {}
    for name, written, project in servers_in(document, of_folder=origin != "own"):
        try:
            entry, remarks = moved(written, document.path, project)
            if not is_entry(entry):
                raise InvalidValue(" ".join(['it has no "command" and no "url".', *remarks]))
        except InvalidValue as mistake:
            warn(f'{document.path}: server "{name}" is left out: {mistake.cause}')
            continue
        if present := draft.entry(name) or earlier.get(name):
            same = whereabouts(present) == whereabouts(entry)
            say(f"  {name}: {'already there' if same else 'left out, as another has this name'}")
            continue
        new[name] = entry
        say(f"  {name}: {whereabouts(entry)}")
        if origin == "folder":
            note(f"    {json.dumps(entry, ensure_ascii=False, default=str)}")
        for remark in remarks:
            note(f"    Left out: {remark}")
    return new


async def _answered(entry: Entry, document: Document) -> Entry:
    """With VS Code's inputs filled in, as their declarations do not come along."""
    declared = declared_inputs(document.content)
    for input_id in dict.fromkeys(re.findall(r"\$\{input:([\w.-]+)\}", str(entry))):
        variable, about = input_variable(input_id), declared.get(input_id, {})
        if variable in os.environ or variable in saved_inputs():
            continue
        blank = InputField(
            description=str(about.get("description", "")),
            is_required=True,
            is_secret=about.get("password") is True,
            default=str(about["default"]) if "default" in about else None,
        )
        answer = (await ask_for(input_id, blank) if can_ask() else "") or blank.default
        if not answer:
            warn(f"${{input:{input_id}}} has no value yet. Set the variable {variable}.")
        elif blank.is_secret:
            save_inputs({input_id: answer})
        else:
            text = answer if answer == blank.default else escape_references(answer)
            entry = substituted(entry, f"${{input:{input_id}}}", text)
    return entry
