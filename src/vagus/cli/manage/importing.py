"""`vagus import`: finds other hosts' servers, and rewrites their entries to work from here."""

import json
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from vagus.cli.manage.form import InputField, prompt_for, require_consent
from vagus.cli.manage.hosts import gemini_folder, host_files
from vagus.cli.manage.target import (
    ChangedFile,
    Draft,
    InProject,
    describe_endpoint,
    editing,
    target_file,
)
from vagus.cli.output import note, print_result, warn
from vagus.cli.user_input import can_ask
from vagus.config.conversion import normalize_key
from vagus.config.dialects import is_entry, is_switched_off, translate_entry
from vagus.config.document import Document, InvalidValue, read_document
from vagus.config.entries import ENTRY_KEYS, base_folder
from vagus.config.layer import raw_entries, read_entry
from vagus.config.variables import (
    declared_inputs,
    escape_references,
    input_variable,
    save_inputs,
    saved_inputs,
)
from vagus.errors import ConfigError, VagusError
from vagus.wording import counted

# The key paths in an entry that hold a path, or a list of them.
_PATH_KEYS = (
    *(("cwd",), ("envFile",), ("openapi",), ("roots",), ("options", "roots")),
    *(("sandbox", "read"), ("sandbox", "write"), ("tls", "ca"), ("tls", "cert"), ("tls", "key")),
)

# The files of the hosts that expand no variables.
_LITERAL_FILES = ("claude_desktop_config.json", "config.toml")

MAX_BYTES = 64 * 2**20  # Claude Code keeps its history in the same file

Entry = dict[str, Any]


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
    async def agree(file: Path, origin: str) -> bool:
        if origin == "folder":
            await require_consent(f"Import these from {file}?", yes=yes)
        return True

    draft = Draft(target_file(config, project))
    if not (files := find_files(sources)):
        raise ConfigError(
            f"No config of {', '.join(host_files())} was found. Name a file to import."
        )
    return await copy_servers(files, draft, agree=agree, dry_run=dry_run)


async def copy_servers(
    files: dict[Path, str],
    draft: Draft,
    *,
    agree: Callable[[Path, str], Awaitable[bool]],
    dry_run: bool = False,
) -> int:
    """Show each file's servers, and copy those that the user agrees to. Returns the status."""
    path = draft.path
    found: dict[str, Entry] = {}
    status = 0
    for file, origin in files.items():
        try:
            document = read_document(file, max_bytes=MAX_BYTES)
            print_result(str(file))
            new = _new_entries(document, origin, draft, found)
            if new and not dry_run:
                if not await agree(file, origin):
                    continue
                new = {name: await _fill_inputs(entry, document) for name, entry in new.items()}
            found |= new
        except VagusError as error:
            warn(str(error))
            status = error.exit_status
    if found and not dry_run:
        with editing(path) as draft:
            for name, entry in found.items():
                if draft.entry(name) is None:
                    draft.put_server(name, entry)
    count = counted(len(found), "server")
    print_result(f"{'Would import' if dry_run else 'Imported'} {count} into {path}")
    return status


def find_files(sources: tuple[str, ...]) -> dict[Path, str]:
    """Return the files to import, each with its origin: "named", the user's "own" or "folder"."""
    hosts = host_files()
    spellings = {normalize_key(host): host for host in hosts} | {"geminicli": "gemini"}
    files: dict[Path, str] = {}
    for source in sources or hosts:
        if host := spellings.get(normalize_key(source).replace(" ", "")):
            own, folder = hosts[host]
            candidates = dict.fromkeys(folder, "folder") | dict.fromkeys(own, "own")
            present = {file: kind for file, kind in candidates.items() if file.is_file()}
            files |= present
            if sources and not present:
                raise ConfigError(f"{host} has no config at {own[0]}. Name its file instead.")
        elif Path(source).is_file():
            files[Path(source).absolute()] = "named"
        else:
            raise ConfigError(f'"{source}" is neither a file nor one of: {", ".join(hosts)}.')
    return files


def _new_entries(
    document: Document, origin: str, draft: Draft, earlier: dict[str, Entry]
) -> dict[str, Entry]:
    """Print a file's servers, and return those that are valid and not yet in the config."""
    assert document.path
    new: dict[str, Entry] = {}
    for name, raw, project in _servers_in(document, of_folder=origin != "own"):
        try:
            entry, warnings = _relocate_entry(raw, document.path, project)
            if not is_entry(entry):
                raise InvalidValue(" ".join(['it has no "command" and no "url".', *warnings]))
            _require_loadable(name, entry)
        except InvalidValue as error:
            warn(f'{document.path}: server "{name}" is left out: {error.cause}')
            continue
        if present := draft.entry(name) or earlier.get(name):
            same = describe_endpoint(present) == describe_endpoint(entry)
            print_result(
                f"  {name}: {'already there' if same else 'left out, as another has this name'}"
            )
            continue
        if _is_off_in_its_host(name, document):
            entry["disabled"] = True
        new[name] = entry
        state = " (disabled, as it is there)" if entry.get("disabled") is True else ""
        print_result(f"  {name}: {describe_endpoint(entry)}{state}")
        if origin == "folder":
            note(f"    {json.dumps(entry, ensure_ascii=False, default=str)}")
        for warning in warnings:
            note(f"    Left out: {warning}")
    return new


async def _fill_inputs(entry: Entry, document: Document) -> Entry:
    """Ask for the VS Code inputs that an entry uses, as their declarations are not imported."""
    declared = declared_inputs(document.content)
    for input_id in dict.fromkeys(re.findall(r"\$\{input:([\w.-]+)\}", str(entry))):
        variable, declaration = input_variable(input_id), declared.get(input_id, {})
        if variable in os.environ or variable in saved_inputs():
            continue
        spec = InputField(
            description=str(declaration.get("description", "")),
            is_required=True,
            is_secret=declaration.get("password") is True,
            default=str(declaration["default"]) if "default" in declaration else None,
        )
        answer = (await prompt_for(input_id, spec) if can_ask() else "") or spec.default
        if not answer:
            warn(f"${{input:{input_id}}} has no value yet. Set the variable {variable}.")
        elif spec.is_secret:
            save_inputs({input_id: answer})
        else:
            text = answer if answer == spec.default else escape_references(answer)
            entry = _replace_in_strings(entry, f"${{input:{input_id}}}", text)
    return entry


def _is_off_in_its_host(name: str, document: Document) -> bool:
    """Return whether a server is switched off by a setting outside its own entry."""
    assert document.path
    project = _claude_code_project(document)
    if name in (project.get("mcpServers") or ()):
        return name in (project.get("disabledMcpServers") or ())
    if document.path.parent.name == ".gemini":  # `gemini mcp disable` keeps a file of its own
        switches, settings = (
            read_document(path).content if (path := gemini_folder() / file).is_file() else {}
            for file in ("mcp-server-enablement.json", "settings.json")
        )
        if switches.get(name.lower()) == {"enabled": False} or is_switched_off(name, settings):
            return True
    return is_switched_off(name, document.content)


def _require_loadable(name: str, entry: Entry) -> None:
    """Raise if Vagus would refuse the entry. What depends on a variable or a file is not judged."""
    unjudged = ("envFile", "cwd", "disabled")
    fixed = {
        key: each for key, each in entry.items() if "$" not in str(each) and key not in unjudged
    }
    if is_entry(fixed) and (cause := read_entry(name, fixed).broken.get(name)):
        raise InvalidValue(cause)


def _servers_in(document: Document, *, of_folder: bool) -> Iterator[tuple[str, Any, Path | None]]:
    """Yield each server's name, its raw entry, and the project folder it belongs to, if any."""
    project = base_folder(document.path) if of_folder else None
    is_settings = document.path is not None and document.path.name == "settings.json"
    for name, (keys, entry) in raw_entries(document).items():
        if len(keys) > 1 or not is_settings:  # there, a top-level "command" is not a server
            yield name, entry, project
    listed = Document({"mcpServers": _claude_code_project(document).get("mcpServers")})
    yield from ((name, entry, Path.cwd()) for name, (_, entry) in raw_entries(listed).items())


def _claude_code_project(document: Document) -> dict[str, Any]:
    """Return what Claude Code's own file has for the current folder, if it is that file."""
    match document.content.get("projects"):
        case dict(projects) if isinstance(own := projects.get(Path.cwd().as_posix()), dict):
            return own
    return {}


def _relocate_entry(
    raw: Any, source: Path, project: Path | None
) -> tuple[dict[str, Any], list[str]]:
    """Translate an entry and make its paths absolute, so that it means the same in any file.

    Also returns a warning for each key that was left out.
    """
    entry, warnings, remarks = translate_entry(raw, ENTRY_KEYS, source)
    if source.name in _LITERAL_FILES and isinstance(entry.get("env"), dict) and "args" in entry:
        for name in entry["env"]:  # such a reference is for the program, as with `mcp-remote`
            entry["args"] = _replace_in_strings(entry["args"], f"${{{name}}}", f"$${{{name}}}")
    base = project or base_folder(source)
    if project:
        entry = _replace_in_strings(entry, "${workspaceFolder}", str(project))
    if "command" in entry:
        args = entry.get("args")
        words = [*str(entry["command"]).split(), *map(str, args if isinstance(args, list) else ())]
        if project or any(_is_relative(word) and os.path.lexists(base / word) for word in words):
            entry.setdefault("cwd", str(base))
    for *parents, key in _PATH_KEYS:
        section = entry.get(parents[0]) if parents else entry
        if isinstance(section, dict) and key in section:
            section[key] = _resolve_paths(section[key], base)
    return entry, warnings + remarks


def _replace_in_strings(value: Any, old: str, new: str) -> Any:
    """Replace `old` with `new` in every string of a JSON value."""
    if isinstance(value, dict):
        return {key: _replace_in_strings(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_in_strings(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def _resolve_paths(value: Any, base: Path) -> Any:
    if isinstance(value, list):
        return [_resolve_paths(item, base) for item in value]
    return (
        os.path.normpath(base / value) if isinstance(value, str) and _is_relative(value) else value
    )


def _is_relative(word: str) -> bool:
    return not (word.startswith(("$", "~")) or "://" in word or Path(word).is_absolute())
