"""`vagus add`: adds a server from a command, URL, preset, bundle, OpenAPI file or registry."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from vagus.cli.common import parse_pairs
from vagus.cli.manage import registry as mcp_registry
from vagus.cli.manage.bundle import SUFFIXES, Bundle
from vagus.cli.manage.form import InputForm, require_consent
from vagus.cli.manage.presets import PRESETS, offer_shell_without_sandbox, preset_entry
from vagus.cli.manage.target import (
    ChangedFile,
    Draft,
    InProject,
    describe_endpoint,
    editing,
    target_file,
)
from vagus.cli.output import note, print_result, print_table, warn
from vagus.config.dialects import split_command_line
from vagus.config.document import InvalidValue
from vagus.config.entries import base_folder
from vagus.config.layer import read_entry
from vagus.config.variables import save_inputs
from vagus.errors import ConfigError
from vagus.processes import find_program
from vagus.toolbox import SERVERS

_USAGE = """
vagus add NAME -- COMMAND [ARGUMENT...]
vagus add NAME URL
vagus add [NAME] FILE.mcpb
vagus add NAME --openapi FILE_OR_URL
vagus add [NAME] io.github.OWNER/SERVER[@VERSION]"""

# The keys that go with each kind of server.
_KEYS_BY_KIND = {
    "command": ("args", "env"),
    "url": ("headers", "type"),
    "builtin": ("options", "env"),
    "openapi": ("headers", "baseUrl"),
}

Entry = dict[str, Any]


def _repeatable(text: str, *names: str) -> Parameter:
    return Parameter(name=names or None, help=text, allow_leading_hyphen=True)


async def add(
    *words: Annotated[
        str, Parameter(help="[NAME] and a URL, bundle, registry name, preset, or -- and a command.")
    ],
    url: Annotated[str | None, Parameter(show=False)] = None,  # as other hosts spell it
    builtin: Annotated[str | None, Parameter(help="A bundled server.")] = None,
    openapi: Annotated[str | None, Parameter(help="An OpenAPI document: a file or a URL.")] = None,
    base_url: Annotated[str | None, Parameter(help="The OpenAPI service's address.")] = None,
    transport: Annotated[str | None, Parameter(help="http, sse or websocket.")] = None,
    env: Annotated[
        tuple[str, ...], _repeatable("NAME=VALUE, for the program.", "--env", "-e")
    ] = (),
    header: Annotated[tuple[str, ...], _repeatable("'NAME: VALUE'.", "--header", "-H")] = (),
    option: Annotated[tuple[str, ...], _repeatable("NAME=VALUE, for a bundled server.")] = (),
    arg: Annotated[tuple[str, ...], _repeatable("A further argument for a preset's program.")] = (),
    answers: Annotated[
        tuple[str, ...], _repeatable("NAME=VALUE, in place of a question.", "--set")
    ] = (),
    trusted: Annotated[bool, Parameter(help="Believe its annotations and results.")] = False,
    outside: Annotated[bool, Parameter(help="Its results come from the web or mail.")] = False,
    remote: Annotated[
        bool, Parameter(help="Use a registry server's URL, not its package.")
    ] = False,
    registry: Annotated[
        str, Parameter(help="Another registry's URL.", env_var="VAGUS_REGISTRY")
    ] = mcp_registry.OFFICIAL,
    replace: Annotated[bool, Parameter(help="Replace an entry of the same name.")] = False,
    yes: Annotated[bool, Parameter(help="Agree to what it would ask.")] = False,
    project: InProject = False,
    config: ChangedFile = None,
) -> None:
    words += (url,) if url else ()
    if not (words or builtin or openapi):
        _list_choices()
        return
    path = target_file(config, project)
    bundle = None if builtin or openapi else _bundle_in(words)
    if bundle and len(words) == 1:
        words = (bundle.name, *words)
    name, target = _name_and_target(words, builtin, openapi)
    _require_unused_name(Draft(path), name, replace)

    form = InputForm(name, parse_pairs(answers))
    published = None
    if builtin or openapi:
        entry = _builtin_entry(builtin) if builtin else _openapi_entry(openapi or "", path)
    elif bundle:
        note(bundle.summary, "bold")
        entry = await bundle.entry(form)
    elif len(target) == 1 and (match := _match_registry_name(target[0])):
        published = await mcp_registry.look_up(registry, match[1], match[2])
        note(f"{published.name} {published.version}: {published.description}", "bold")
        entry = await mcp_registry.registry_entry(published, form, remote=remote)
    else:
        entry = await _entry_for_target(target, form, path)
    form.reject_unused()

    from_flags: Entry = {
        "args": [*entry.get("args", ()), *arg],
        "env": entry.get("env", {}) | parse_pairs(env),
        "headers": entry.get("headers", {}) | dict(map(_parse_header, header)),
        "options": {key: _parse_option(value) for key, value in parse_pairs(option).items()},
        "type": transport,
        "baseUrl": base_url,
        "trusted": trusted,
        "outside": outside,
    }
    entry |= {key: value for key, value in from_flags.items() if value}
    _validate_entry(name, entry)
    if entry.get("builtin") == "shell" and "sandbox" not in entry.get("options", {}):
        entry |= await offer_shell_without_sandbox(yes=yes)
    if published or bundle:
        note(json.dumps(entry, ensure_ascii=False, indent=2), "cyan")
        verb = "run" if "command" in entry else "connect to"
        await require_consent(f"Vagus will {verb}: {describe_endpoint(entry)}\nAdd it?", yes=yes)

    if bundle:
        bundle.install()
    save_inputs(form.secrets)
    with editing(path) as draft:
        _require_unused_name(draft, name, replace)
        draft.put_server(name, entry)
    print_result(f'Added "{name}" to {path}')
    _print_next_steps(name, entry, f" --config {config}" if config else "")


def _list_choices() -> None:
    rows = [(name, preset.summary) for name, preset in PRESETS.items()]
    for name, server in SERVERS.items():
        rows.append((f"NAME --builtin {name}" if name in PRESETS else name, server.summary))
    print_table([(f"vagus add {words}", summary) for words, summary in rows])
    print_result(_USAGE)


def _name_and_target(
    words: tuple[str, ...], builtin: str | None, openapi: str | None
) -> tuple[str, tuple[str, ...]]:
    """Split the arguments into the server's name, derived if it is omitted, and the rest."""
    if (builtin or openapi) and (len(words) > 1 or (builtin and openapi)):
        raise ConfigError("Give one of a command, a URL, --builtin and --openapi.")
    if openapi and not words:
        raise ConfigError(f"Give it a name: vagus add NAME --openapi {openapi}")
    if builtin or openapi or len(words) > 1:
        name, target = words[0] if words else str(builtin), words[1:]
    elif "://" in words[0]:
        site = re.search(r"://(?:[^/]*@)?(?:(?:mcp|www|api)\.)*([a-z][\w-]*)", words[0].lower())
        name, target = site[1] if site else "remote", words
    elif match := _match_registry_name(words[0]):
        name, target = match[1].rpartition("/")[2].replace(".", "-"), words
    elif words[0] in PRESETS or words[0] in SERVERS:
        name, target = words[0], words
    else:
        raise ConfigError(
            f'"{words[0]}" is not a preset: `vagus add` lists them. Or write:{_USAGE}'
        )
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or "__" in name:
        raise ConfigError(
            f'"{name}" cannot name a server. Use up to 64 letters, digits, "-" and single "_".'
        )
    return name, target


def _bundle_in(words: tuple[str, ...]) -> Bundle | None:
    if len(words) > 2 or not words[-1].lower().endswith(SUFFIXES):
        return None
    if "://" in words[-1]:
        raise ConfigError("Download the bundle first, and then give its file.")
    return Bundle(Path(words[-1]).expanduser())


def _match_registry_name(word: str) -> re.Match[str] | None:
    return None if os.path.lexists(word) else mcp_registry.NAME.fullmatch(word)


def _require_unused_name(draft: Draft, name: str, replace: bool) -> None:
    if not replace and draft.entry(name) not in (None, {"disabled": True}):
        raise ConfigError(f'{draft.path} has a server "{name}". Use another name, or --replace.')


async def _entry_for_target(target: tuple[str, ...], form: InputForm, path: Path) -> Entry:
    first, *rest = target
    if not rest and re.match(r"\w+://", first):
        return {"url": first}
    if not rest and first in PRESETS:
        return await preset_entry(first, form)
    if not rest and first in SERVERS:
        return _builtin_entry(first)
    return _command_entry(list(target), path)


def _builtin_entry(name: str) -> Entry:
    if name not in SERVERS:
        raise ConfigError(f'There is no bundled server "{name}". Choose: {", ".join(SERVERS)}.')
    return {"builtin": name}


def _openapi_entry(location: str, path: Path) -> Entry:
    if "://" in location:
        return {"openapi": location}
    if not Path(location).is_file():
        raise ConfigError(f"{location}: there is no such file.")
    return {"openapi": location if _is_based_in_cwd(path) else str(Path(location).absolute())}


def _command_entry(words: list[str], path: Path) -> Entry:
    if len(words) == 1 and not os.path.lexists(words[0]):
        try:
            words = split_command_line(words[0]) or words
        except InvalidValue as error:
            raise ConfigError(error.cause.capitalize()) from error
    if re.match(r"\w+=", words[0]):
        raise ConfigError(f"Put --env before each variable: --env {words[0].partition('=')[0]}=...")
    if os.path.isdir(words[0]) and not find_program(words[0]):
        raise ConfigError(f"{words[0]} is a folder, not a program. A preset takes it as --arg.")
    entry: Entry = {"command": words[0]} | ({"args": words[1:]} if words[1:] else {})
    # In the file, a relative path would start at the file's folder, and not where it was typed.
    paths = (word.rpartition("=")[2] for word in words)
    is_local = any(os.path.lexists(each) and not Path(each).is_absolute() for each in paths)
    return entry | {"cwd": str(Path.cwd())} if is_local and not _is_based_in_cwd(path) else entry


def _is_based_in_cwd(path: Path) -> bool:
    """Return whether this config file's relative paths start at the current folder."""
    return base_folder(path) == Path.cwd()


def _parse_header(line: str) -> tuple[str, str]:
    if not (header := re.fullmatch(r"([^:=]+)[:=](.*)", line)):
        raise ConfigError("--header takes 'NAME: VALUE'.")
    return header[1].strip(), header[2].strip()


def _parse_option(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _validate_entry(name: str, entry: Entry) -> None:
    """Reject an entry that would not load, or that has keys its kind of server would ignore."""
    kind = next(key for key in _KEYS_BY_KIND if key in entry)
    others = {key for keys in _KEYS_BY_KIND.values() for key in keys}.difference(
        _KEYS_BY_KIND[kind]
    )
    if unused := sorted(others.intersection(entry)):
        raise ConfigError(f'"{unused[0]}" does not apply to a server with a "{kind}".')
    fixed = {key: value for key, value in entry.items() if key == kind or "$" not in str(value)}
    fixed.pop("cwd", None)  # a bundle's folder is made only once the user has agreed
    # A variable need not be set until the server is used.
    if "$" not in entry[kind] and (cause := read_entry(name, fixed).broken.get(name)):
        raise ConfigError(f'server "{name}": {cause}')


def _print_next_steps(name: str, entry: Entry, config_flag: str) -> None:
    command = entry.get("command")
    if command and "$" not in command and not find_program(command):
        warn(f'"{command}" was not found. Install it before you use this server.')
    if entry.keys().isdisjoint(("builtin", "trusted", "outside")):
        note('If it reads the web or mail, label it: "outside": true in its entry (--outside).')
    note(f"Check it: vagus doctor {name}{config_flag}")
