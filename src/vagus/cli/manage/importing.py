"""`vagus import`."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from vagus.cli.asking import can_ask
from vagus.cli.manage.form import Blank, ask_for, require_consent
from vagus.cli.manage.hosts import host_files, moved, servers_in, substituted
from vagus.cli.manage.target import ChangedFile, Draft, InProject, editing, target_file, whereabouts
from vagus.cli.output import note, say, warn
from vagus.config.conversion import fold
from vagus.config.dialects import is_entry
from vagus.config.document import Document, Mistake, read_document
from vagus.config.inputs import input_variable, save_inputs, saved_inputs
from vagus.config.variables import declared_inputs, literal
from vagus.errors import ConfigError, VagusError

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
    spellings = {fold(host): host for host in hosts} | {"geminicli": "gemini"}
    files: dict[Path, str] = {}
    for source in sources or hosts:
        if host := spellings.get(fold(source).replace(" ", "")):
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
                raise Mistake(" ".join(['it has no "command" and no "url".', *remarks]))
        except Mistake as mistake:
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
        blank = Blank(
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
            text = answer if answer == blank.default else literal(answer)
            entry = substituted(entry, f"${{input:{input_id}}}", text)
    return entry
