"""`vagus trust`: shows and accepts a folder's config, or a server's tool definitions."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.common import ConfigFile, open_host
from vagus.cli.manage.form import require_consent
from vagus.cli.manage.target import describe_endpoint
from vagus.cli.output import print_result, warn
from vagus.config.document import Document, read_document
from vagus.config.layer import raw_entries, read_layer
from vagus.config.trust import folder_file, grant_trust, is_trusted, revoke_trust
from vagus.errors import ConfigError


async def trust(
    server: Annotated[
        str | None, Parameter(help="Accept this server's tools. Leave it out for the folder.")
    ] = None,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Accept what is shown, without being asked.")] = False,
    revoke: Annotated[bool, Parameter(help="Stop trusting the folder.")] = False,
    config: ConfigFile = None,
) -> None:
    folder = Path.cwd()
    if server and revoke:
        raise ConfigError(f"--revoke is for the folder. For a server: vagus remove {server}")
    if server:
        await _trust_server(server, config, yes)
    elif revoke:
        revoke_trust(folder)
        print_result(f"{folder} is no longer trusted.")
    else:
        await _trust_folder(folder, yes)


async def _trust_folder(folder: Path, yes: bool) -> None:
    path = folder_file(folder)
    document = read_document(path) if path else Document({})
    layer = read_layer(document)
    if path:
        # Printed from the parsed values, so that no comment or run of spaces can hide one.
        print_result(
            f"{path} says:\n{json.dumps(document.content, ensure_ascii=False, indent=2)}\n"
        )
    for name, (_, entry) in raw_entries(document).items():
        if name not in layer.disabled:
            print_result(f'Server "{name}": {describe_endpoint(entry)}')
    for message in (*layer.warnings, *layer.broken.values()):
        warn(message)
    if is_trusted(folder, document.text):
        print_result(f"{folder} is trusted already.")
        return
    if layer.servers:
        print_result("Its servers will run with your rights, and get the variables that they name.")
    if "hooks" in layer.settings:
        print_result("Its hooks will run with your rights, outside any sandbox.")
    print_result("The agent will follow the folder's instruction files, memory and skills, if any.")
    await require_consent(f"Trust {folder}?", yes=yes)
    grant_trust(folder, document.text)
    print_result(f"{folder} is trusted{f' until {path.name} changes' if path else ''}.")


async def _trust_server(name: str, config: Path | None, yes: bool) -> None:
    from vagus.hub.index import SourceEntries

    async with open_host(config) as host:
        if name not in host.config.servers:
            known = ", ".join(host.config.servers) or "none"
            raise ConfigError(f'There is no working server "{name}". The config has: {known}.')
        source = host.catalog.sources[name]
        primitives = [
            entry.primitive
            for entry in SourceEntries(source, await source.listing(fresh=True)).tools
        ]
        changes = await host.guard.changes(primitives)
        if not changes:
            print_result(f'"{name}" has no tool that is new or changed since you accepted it.')
            return
        print_result("\n\n".join(changes))
        await require_consent(f'Accept these definitions from "{name}"?', yes=yes)
        await host.guard.accept(primitives)
    print_result(f'Accepted the current tools of "{name}".')
