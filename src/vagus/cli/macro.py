"""`vagus macro`: record, replay and manage macros."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import App, Parameter

from vagus.cli.common import (
    AllowGlobs,
    AsJsonEvents,
    AssumeYes,
    ConfigFile,
    ModelName,
    RunId,
    open_host,
    parse_pairs,
)
from vagus.cli.frontend import frontend_for
from vagus.cli.output import note, print_json, print_result, print_table, warn
from vagus.cli.run import run_here
from vagus.cli.user_input import can_ask, confirm
from vagus.errors import ConfigError, VagusError
from vagus.macros.files import (
    Macro,
    check_macros,
    macro_folder,
    macro_path,
    read_macro,
    remove_macro,
    unchecked_warning,
    write_macro,
)
from vagus.protocol.result import Json, Result

if TYPE_CHECKING:
    from vagus.host import Host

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
    keep: Annotated[
        tuple[str, ...], Parameter(help="Text that is right on every replay. May be repeated.")
    ] = (),
    only: Annotated[
        tuple[str, ...], Parameter(help="NAME=1,3: the places that a parameter replaces.")
    ] = (),
    write: Annotated[bool, Parameter(help="Have the model write the program.")] = False,
    model: ModelName = None,
    force: Annotated[bool, Parameter(help="Replace the macro of that name.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write a run's successful calls as a Python file, test it, and print its path."""
    from vagus.cli import macro_saving
    from vagus.runs.recording.account import save_account
    from vagus.runs.recording.saving import record_macro
    from vagus.runs.recording.steps import RecordingChoices

    if macro_path(name).exists() and not force:
        raise ConfigError(f'There is a macro "{name}" already. Use another name, or --force.')
    parameters, places = parse_pairs(param), macro_saving.parse_places(only)
    async with open_host(config, model=model) as host:
        run_id = (await host.store.journal.find(run)).id
        state = await host.runs.state(run_id)
        instructions = host.config.agent.instructions
        choices = RecordingChoices(parameters, frozenset(model_step), keep, places, instructions)
        recording = await record_macro(run_id, state, choices, test=not write)
        macro_saving.show_account(recording)
        if can_ask() and not write:
            chosen = await macro_saving.ask_choices(recording, choices)
            if chosen != choices:
                recording = await record_macro(run_id, state, chosen)
        code = recording.code
        if write:
            code = await macro_saving.written_by_model(host, run_id, state, choices, code)
            note(code)
            if can_ask() and not await confirm("Save this program?"):
                raise VagusError("Nothing is saved.")
    print_result(str(write_macro(name, code, replace=force)))
    save_account(name, recording)
    for remark in () if write else recording.notes:
        warn(remark)
    if not write and not all(each.renewed for each in recording.values):
        note(
            "To go on with other data, save it again with --force and one of: --model-step "
            "ARGUMENT (the model writes it each time), --keep TEXT (it is always right), or "
            "--write (the model writes the program once)."
        )
    note(f"To replay it: vagus macro run {name} {' '.join(f'{key}=…' for key in parameters)}")


@macro.command(name="run")
async def replay(
    name: str,
    /,
    *values: MacroValues,
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    dry_run: Annotated[
        bool, Parameter(help="Make the calls that read, and show those that would act.")
    ] = False,
    reads: Annotated[
        tuple[str, ...], Parameter(help="In a dry run, also call the tools that match this glob.")
    ] = (),
    model: ModelName = None,
    json: AsJsonEvents = False,
    config: ConfigFile = None,
) -> int:
    """Replay a macro through the guard, as a run that can be resumed and undone."""
    saved = read_macro(name)
    arguments = parse_macro_arguments(saved, values)
    if reads and not dry_run:
        raise ConfigError("--reads is for a dry run. Add --dry-run.")
    async with open_host(config, model=model, watch=True) as host:
        if dry_run:
            return await _dry_run(host, saved, arguments, reads, allow, json=json)
        spec = host.run_spec(allow=allow, yes=yes).for_macro(name, arguments, saved.code)
        return await run_here(host, spec, " ".join([name, *values]), json=json)


async def _dry_run(
    host: "Host",
    saved: Macro,
    arguments: Json,
    reads: tuple[str, ...],
    allow: tuple[str, ...],
    *,
    json: bool,
) -> int:
    from vagus.guard.caller import Caller
    from vagus.macros.dry_run import dry_run
    from vagus.runs.direct import DirectClient

    client = DirectClient(host.hub, Caller(allow=(*allow, *reads)), frontend_for(json=json))
    shown = []

    async def call(tool: str, inner: Json) -> Result:
        note(f"→ {tool} {msgspec.json.encode(inner).decode()[:1000]}")
        return (await client.call(tool, inner)).result

    def show(tool: str, inner: Json) -> None:
        shown.append(tool)
        inner = host.config.secrets.mask(inner)
        if json:
            print_json({"type": "would_call", "tool": tool, "arguments": inner})
            return
        print_result(f"Would call {tool}")
        for key, value in inner.items():
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            print_result(f"  {key}: " + text.replace("\n", "\n    "))

    outcome = await dry_run(
        saved.code, arguments, host.catalog, call=call, show=show, reading=reads
    )
    if outcome.error:
        warn(outcome.error)
    if outcome.error and shown:
        note(
            f"That may be because {shown[-1]} was not called. If it only reads: --reads {shown[-1]}"
        )
    return int(bool(outcome.error))


@macro.command
async def repair(
    name: str,
    run: Annotated[str | None, Parameter(help="The failed replay. By default, the last.")] = None,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Save the new program without asking.")] = False,
    model: ModelName = None,
    config: ConfigFile = None,
) -> int:
    """Have the agent mend a macro whose replay failed, and show the change to approve."""
    from vagus.cli.macro_saving import repaired_by_model, show_diff

    saved = read_macro(name)
    async with open_host(config, model=model) as host:
        code = await repaired_by_model(host, saved, run)
    if code.strip() == saved.code.strip():
        raise VagusError("The model changed nothing.")
    show_diff(name, saved.code, code)
    if yes or (can_ask() and await confirm("Save this change?")):
        write_macro(name, code, replace=True)
        note(f"Saved. To try it: vagus macro run {name} --dry-run")
        return 0
    proposal = macro_path(name).with_suffix(".proposed")
    proposal.write_text(code, encoding="utf-8")
    note(f"The macro is unchanged. To accept the change: mv {proposal} {macro_path(name)}")
    return 3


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
    macros, broken = check_macros()
    rows = [
        (each.name, " ".join(each.parameters["properties"]), each.description) for each in macros
    ]
    print_table(sorted([*rows, *((name, "", "(broken)") for name in broken)]))
    for problem in filter(None, [*broken.values(), *map(unchecked_warning, macros)]):
        warn(problem)
    if macros or broken:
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
