"""The steps of `vagus setup`: a model that is tested, servers, and a task to try."""

import shlex
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vagus.cli.manage.importing import copy_servers, find_files
from vagus.cli.manage.model import save_model
from vagus.cli.manage.presets import offer_shell_without_sandbox
from vagus.cli.manage.target import ChangedFile, Draft, editing, target_file
from vagus.cli.output import note, print_result, warn
from vagus.cli.setup import questions
from vagus.cli.setup.model import choose_model
from vagus.cli.setup.trial import ToolsUnused, try_model
from vagus.cli.user_input import can_ask
from vagus.config.loading import BUNDLED
from vagus.config.merging import NO_KEY
from vagus.config.sections import ModelConfig
from vagus.config.variables import escape_references, inputs_file, save_inputs
from vagus.errors import ConfigError, VagusError
from vagus.extras import install_command, is_installed
from vagus.models.api_keys import IN_KEYRING, store_key
from vagus.models.opening import api_url
from vagus.toolbox import SERVERS

_FIRST_TASK = "Look at the files in this folder, and tell me what they are about"


async def setup(*, config: ChangedFile = None) -> None:
    if not can_ask():
        raise ConfigError(
            "Setup asks questions, and there is no terminal to ask on. "
            "In a script, use: vagus model, vagus import and vagus add"
        )
    path = target_file(config, project=False)
    await _set_up_model(path)
    await _offer_other_hosts(path)
    await _offer_bundled(path, defaults=() if config else BUNDLED)
    flag = f" --config {shlex.quote(str(config))}" if config else ""
    note("\nAll set. Try this, in a folder with some files:", "bold")
    print_result(f'  vagus run "{_FIRST_TASK}"{flag}')


async def _set_up_model(path: Path) -> None:
    """Ask for a model until one passes the test, or the user keeps one that has not."""
    stated = Draft(path).document.content.get("model")
    current = stated.get("name") if isinstance(stated, dict) else stated
    while chosen := await choose_model(current):
        if accepted := await _tested(chosen):
            save_model(accepted.name, _keys_to_save(accepted), path, afresh=True)
            return


async def _tested(model: ModelConfig) -> ModelConfig | None:
    """Return the model as it is to be saved, or None to choose another."""
    if model.provider == "local" and not await questions.agree("Download it and test it now?"):
        return model
    while True:
        note(f"\nTesting {model.name} with one tool call", "bold")
        try:
            return await _working_form(model)
        except VagusError as error:
            warn(str(error))
        ways = [("Try again", ""), ("Choose again", ""), ("Save it anyway", "")]
        if way := await questions.choose(ways, 1):
            return model if way == 2 else None


async def _working_form(model: ModelConfig) -> ModelConfig:
    try:
        await try_model(model)
    except ToolsUnused:
        if model.provider == "local":
            raise
        note("It did not use the tool. Trying again with the tool described in the prompt.")
        model = replace(model, tool_calling="prompted")
        await try_model(model)
    return model


def _keys_to_save(model: ModelConfig) -> dict[str, Any]:
    """Return what goes beside the model's name. An API key is put somewhere safer first."""
    key = model.api_key
    if key and key != NO_KEY:
        if store_key(model.provider, api_url(model.provider, model.base_url), key):
            note("The key is in the system keyring.")
            key = IN_KEYRING
        else:
            save_inputs({f"{model.provider}-api-key": key})
            note(f"There is no keyring, so the key is in {inputs_file()}, which only you can read.")
            key = f"${{input:{model.provider}-api-key}}"
    keys = {
        "baseUrl": model.base_url and escape_references(model.base_url),
        "apiKey": key,
        "toolCalling": model.tool_calling if model.tool_calling != "native" else None,
    }
    return {name: value for name, value in keys.items() if value}


async def _offer_other_hosts(path: Path) -> None:
    if files := find_files(()):
        note("\nOther hosts on this machine", "bold")
        await copy_servers(
            files, Draft(path), agree=lambda *_: questions.agree("Import these?", default=False)
        )


async def _offer_bundled(path: Path, defaults: tuple[str, ...]) -> None:
    draft = Draft(path)
    offered = [
        server
        for name, server in SERVERS.items()
        if name not in defaults and draft.entry(name) is None
    ]
    if not offered:
        return
    already = f" {' and '.join(defaults)} are always on." if defaults else ""
    note(f"\nWhich bundled servers do you want?{already}", "bold")
    rows = [(server.name, server.summary) for server in offered]
    chosen = [offered[position] for position in await questions.choose_any(rows)]
    entries = {server.name: {"builtin": server.name} for server in chosen}
    if "shell" in entries:
        try:
            entries["shell"] |= await offer_shell_without_sandbox()
        except VagusError:  # the user said no
            chosen.remove(SERVERS["shell"])
    with editing(path) as draft:
        for server in chosen:
            draft.put_server(server.name, entries[server.name])
    for server in chosen:
        print_result(f'Added "{server.name}"')
        if server.extra and not is_installed(server.extra):
            warn(f"{server.name} needs more libraries: {install_command(server.extra)}")
