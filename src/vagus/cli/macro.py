"""`vagus macro`: record, replay and manage macros."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile, ModelName, RunId, open_host, parse_pairs
from vagus.cli.output import note, print_result, print_table, warn
from vagus.cli.run import AllowGlobs, AsJsonEvents, AssumeYes, run_here
from vagus.cli.store import open_store
from vagus.errors import ConfigError, VagusError
from vagus.macros.files import (
    Macro,
    macro_files,
    macro_folder,
    macro_path,
    read_macro,
    remove_macro,
    write_macro,
)
from vagus.protocol.result import Json

MacroValues = Annotated[str, Parameter(help="NAME=VALUE for its parameters.")]

macro = App(name="macro")


@macro.command
async def save(
    run: RunId,
    name: str,
    /,
    *,
    param: Annotated[
        tuple[str, ...], Parameter(help="NAME=VALUE: make this value a parameter. May be repeated.")
    ] = (),
    model_step: Annotated[
        tuple[str, ...], Parameter(help="Have the model write this argument anew on each replay.")
    ] = (),
    force: Annotated[bool, Parameter(help="Replace the macro of that name.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write a run's successful calls as a Python file, and print its path."""
    from vagus.agent.state import RunState
    from vagus.runs.recording import record_macro

    if macro_path(name).exists() and not force:
        raise ConfigError(f'There is a macro "{name}" already. Use another name, or --force.')
    async with open_store(config) as store:
        run_id = (await store.journal.find(run)).id
        state = RunState(entry.event for entry in await store.journal.read(run_id))
    recording = record_macro(run_id, state, parse_pairs(param), model_step)
    print_result(str(write_macro(name, recording.code, replace=force)))
    for remark in recording.notes:
        warn(remark)
    if recording.notes and not model_step:
        note("To have the model write an argument each time, add --model-step ARGUMENT --force.")
    note(
        f"To replay it: vagus macro run {name} {' '.join(f'{key}=…' for key in parse_pairs(param))}"
    )


@macro.command(name="run")
async def replay(
    name: str,
    /,
    *values: MacroValues,
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    model: ModelName = None,
    json: AsJsonEvents = False,
    config: ConfigFile = None,
) -> int:
    """Replay a macro through the guard, as a run that can be resumed and undone."""
    saved = read_macro(name)
    arguments = parse_macro_arguments(saved, values)
    async with open_host(config, model=model, watch=True) as host:
        spec = host.run_spec(allow=allow, yes=yes).for_macro(name, arguments, saved.code)
        return await run_here(host, spec, " ".join([name, *values]), json=json)


def parse_macro_arguments(saved: Macro, values: Sequence[str]) -> Json:
    """Parse `NAME=VALUE` words, and validate them against the macro's parameters."""
    from vagus.protocol.arguments import ArgumentValidator, InvalidArguments

    given: Json = dict(parse_pairs(values))
    known = saved.parameters["properties"]
    if unknown := [name for name in given if name not in known]:
        names = ", ".join(known) or "none"
        raise ConfigError(f'Macro "{saved.name}" has no parameter "{unknown[0]}". It has: {names}.')
    if missing := [name for name in saved.parameters["required"] if name not in given]:
        raise ConfigError(f'Macro "{saved.name}" needs {missing[0]}=VALUE.')
    try:
        return ArgumentValidator(saved.parameters).check(given, coerce=True)
    except InvalidArguments as error:
        raise ConfigError(f'Macro "{saved.name}": {error}') from None


@macro.default
@macro.command(name="list")
def list_macros(*, config: ConfigFile = None) -> None:
    """List the macros, with their parameters."""
    rows = []
    for path in macro_files():
        try:
            saved = read_macro(path.stem)
            rows.append((saved.name, " ".join(saved.parameters["properties"]), saved.description))
        except VagusError as error:
            warn(str(error))
    print_table(rows)
    if rows:
        note(f"They are in {macro_folder()}")
    else:
        note("There are no macros. Record one: vagus macro save RUN NAME")


@macro.command
def show(name: str, /, *, config: ConfigFile = None) -> None:
    """Print a macro's code."""
    print_result(read_macro(name).code.rstrip())
    note(str(macro_path(name)))


@macro.command
def remove(name: str, /, *, config: ConfigFile = None) -> None:
    """Delete a macro's file."""
    remove_macro(name)
