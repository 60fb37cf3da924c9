"""`vagus model`: shows or saves the default model."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from vagus.cli.manage.target import ChangedFile, InProject, editing, target_file
from vagus.cli.output import note, print_result, warn
from vagus.config.entries import absolute
from vagus.config.loading import load_config, user_file
from vagus.config.saving import save_text
from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError, VagusError


async def model(
    name: Annotated[
        str | None, Parameter(help='Such as "anthropic:NAME" or "local". Leave it out to show it.')
    ] = None,
    /,
    *,
    base_url: Annotated[str | None, Parameter(help="The address of the model's API.")] = None,
    project: InProject = False,
    config: ChangedFile = None,
) -> None:
    if name is not None:
        path = target_file(config, project)
        save_model(name, {"baseUrl": base_url} if base_url else {}, path)
        if problem := await model_problem(load_config(path, model=name).model):
            warn(problem)
    elif base_url:
        raise ConfigError("Name the model too: vagus model openai-chat:NAME --base-url URL")
    else:
        loaded = load_config(config)
        for message in loaded.warnings:
            warn(message)
        print_result(loaded.model.name)
    if os.environ.get("VAGUS_MODEL"):
        note("$VAGUS_MODEL is set, and comes before any config file.")


async def model_problem(config: ModelConfig) -> str | None:
    """Return why a hosted model would fail, as far as is known without a request, or None."""
    return next(iter((await check_model(config, ask=False))[0]), None)


async def check_model(config: ModelConfig, *, ask: bool) -> tuple[list[str], list[str]]:
    """Return the problems of a model and its fallbacks, and warnings about their limits.

    With `ask`, their servers are asked for those limits. No model is asked for a reply.
    """
    from vagus.models.opening import ask_server, open_model

    problems: list[str] = []
    warnings: list[str] = []
    for each in (config, *config.fallbacks):
        if each.provider == "local":
            continue
        try:
            opened = await open_model(each)
        except VagusError as error:
            problems.append(str(error))
            continue
        try:
            if ask:
                await ask_server(opened)
            warnings += opened.capabilities.warnings
        finally:
            await opened.close()
    return problems, warnings


def save_model(name: str, given: dict[str, Any], path: Path, *, afresh: bool = False) -> None:
    """Make a model the default in a config file, with the `given` keys beside its name.

    The earlier settings are kept if they were for the same provider, unless it is saved `afresh`.
    """
    if name.startswith(("local:.", "local:~")):
        name = "local:" + absolute(name.removeprefix("local:"), Path.cwd())
    elif not re.fullmatch(r"local|[\w.-]+:\S.*", name):
        raise ConfigError(f'"{name}": write PROVIDER:NAME, such as "anthropic:NAME", or "local".')
    new_settings: dict[str, Any] = {"name": name} | given
    with editing(path) as draft:
        old = draft.document.content.get("model")
        settings = old if isinstance(old, dict) else {}
        if not afresh and str(settings.get("name")).partition(":")[0] == name.partition(":")[0]:
            for key, value in new_settings.items():
                draft.set(("model", key), value)
        else:
            # One provider's address and key must not be used for another's model.
            if fallbacks := settings.get("fallbacks"):
                new_settings["fallbacks"] = fallbacks
            if settings.keys() - {"name", "fallbacks"}:
                backup = user_file().with_name("vagus.json.before-model-change")
                save_text(backup, draft.document.text)
                note(f"The earlier model's settings were taken out. The old file is {backup}")
            draft.set(("model",), new_settings if len(new_settings) > 1 else name)
    print_result(f"The model is now {name}, in {path}")
