"""`/v1/macros`. A macro is a tool for every caller, so only admins write or read its code."""

from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from vagus.agent.spec import RunSpec
from vagus.macros.dry_run import dry_run
from vagus.macros.files import (
    MACRO_SERVER,
    Macro,
    check_macros,
    read_macro,
    remove_macro,
    unchecked_warning,
    write_macro,
)
from vagus.protocol.arguments import ArgumentValidator
from vagus.protocol.result import Json, Result
from vagus.runs.recording.account import MacroAccount, account_of, read_account, save_account
from vagus.runs.recording.saving import record_macro
from vagus.runs.recording.steps import RecordingChoices
from vagus.runs.turns import TurnRequest
from vagus.server.api.codes import Coded, coded, coded_origin
from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.api.runs import Started, begin
from vagus.server.api.tools import Trial, plain_options
from vagus.server.http import HttpError

endpoints = Endpoints()


class Listed(Struct):
    name: str
    description: str
    parameters: Json


class Macros(Struct):
    macros: list[Listed]
    # For admins, by name: why a macro is broken and so not listed, or that it lacks the checks.
    problems: dict[str, str] = field(default_factory=dict)


class NewMacro(Struct, forbid_unknown_fields=True):
    run_id: Name
    name: Name
    parameters: dict[str, str] = field(default_factory=dict)  # each with its value in the run
    model_steps: tuple[str, ...] = ()  # arguments that the model writes anew each time
    keep: tuple[str, ...] = ()  # text that is right on every replay
    places: dict[str, list[int]] = field(default_factory=dict)  # that each parameter replaces
    preview: bool = False  # give the account, and save nothing


class CodedAccount(MacroAccount, frozen=True):
    coded: dict[str, Coded]  # its origins and notes, by their text


class Saved(Struct):
    notes: list[str]
    origins: list[str] = field(default_factory=list)  # of each value, and each parameter's places
    account: CodedAccount | None = None


class MacroValues(Struct):
    account: CodedAccount | None  # None: the macro was written by hand, or edited


class DryRunInput(Struct, forbid_unknown_fields=True):
    arguments: Json = field(default_factory=dict)
    reads: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()  # more tools to really call


class DryRunCall(Struct):
    tool: str
    arguments: Json
    status: str  # as in the audit log, or "not made"


class DryRun(Struct):
    calls: list[DryRunCall]
    error: str  # why the macro stopped
    coded: Coded | None  # the error


@endpoints.add("GET", "/v1/macros")
async def list_macros(request: ApiRequest) -> Macros:
    """List the macros, with their parameters as JSON Schemas."""
    async with request.hub() as hub:
        primitives = [entry.primitive for entry in (await hub.index(request.caller)).tools.values()]
    macros, problems = check_macros()
    problems |= {each.name: text for each in macros if (text := unchecked_warning(each))}
    return Macros(
        [
            Listed(each.name, each.definition["description"], each.definition["inputSchema"])
            for each in primitives
            if each.server == MACRO_SERVER and hub.guard.is_visible(request.caller, each)
        ],
        problems if request.caller.is_admin or request.caller.is_local else {},
    )


@endpoints.add("POST", "/v1/macros")
async def save_macro(request: ApiRequest, body: NewMacro) -> Saved:
    """Save a run's successful calls as a macro. For admins."""
    request.require_admin()
    state = await request.host.runs.state((await request.find_run(body.run_id)).id)
    choices = RecordingChoices(
        body.parameters,
        frozenset(body.model_steps),
        body.keep,
        {name: frozenset(numbers) for name, numbers in body.places.items()},
        request.host.config.agent.instructions,
    )
    recording = await record_macro(body.run_id, state, choices)
    if not body.preview:
        write_macro(body.name, recording.code)
        save_account(body.name, recording)
    values = [f"{v.tool}, {v.argument}: {v.value} ← {v.origin}" for v in recording.values]
    places = [f"{p.parameter} {p.number}, {p.verdict}: {p.excerpt}" for p in recording.places]
    return Saved(recording.notes, [*values, *places], _with_codes(account_of(recording)))


@endpoints.add("GET", "/v1/macros/{name}")
async def show_macro(request: ApiRequest, name: Name) -> Macro:
    """Read a macro's code. For admins and auditors."""
    request.require_auditor()
    return await _find(request, name)


@endpoints.add("GET", "/v1/macros/{name}/values")
async def show_values(request: ApiRequest, name: Name) -> MacroValues:
    """Say where each of a macro's values comes from. For admins and auditors."""
    account = read_account(await show_macro(request, name))
    return MacroValues(_with_codes(account) if account else None)


@endpoints.add("DELETE", "/v1/macros/{name}")
async def delete_macro(request: ApiRequest, name: Name) -> Json:
    """Delete a macro. For admins."""
    request.require_admin()
    remove_macro(name if name in check_macros()[1] else (await _find(request, name)).name)
    return {}


@endpoints.add("POST", "/v1/macros/{name}/runs")
async def run_macro(request: ApiRequest, name: Name, body: Trial) -> Started:
    """Replay a macro as a run. Each of its calls passes the rules."""
    macro = await _find(request, name)
    spec = RunSpec(caller=request.as_agent).for_macro(name, body.arguments, macro.code)
    run_id = await request.host.runs.start(spec)
    message = " ".join([name, *(f"{key}={value}" for key, value in body.arguments.items())])
    return await begin(request, run_id, TurnRequest(message=message), body)


@endpoints.add("POST", "/v1/macros/{name}/dry-run")
async def dry_run_macro(request: ApiRequest, name: Name, body: DryRunInput) -> DryRun:
    """Make a macro's calls that only read, and list those that would act."""
    macro, mask = await _find(request, name), request.host.config.secrets.mask
    arguments = ArgumentValidator(macro.parameters).check(body.arguments, coerce=True)
    calls = []

    async def call(tool: str, inner: Json) -> Result:
        outcome = await hub.call(request.caller, tool, inner, plain_options(request))
        calls.append(DryRunCall(tool, mask(inner), outcome.status))
        return outcome.result

    def show(tool: str, inner: Json) -> None:
        calls.append(DryRunCall(tool, mask(inner), "not made"))

    async with request.hub() as hub:
        ended = await dry_run(
            macro.code, arguments, hub.catalog, call=call, show=show, reading=body.reads
        )
    return DryRun(calls, mask(ended.error), coded(mask(ended.error)))


def _with_codes(account: MacroAccount) -> CodedAccount:
    origins = {each.origin for each in account.values}
    codes = {text: found for text in origins if (found := coded_origin(text))}
    texts = {*account.notes, *(each.value for each in account.values if not each.renewed)}
    codes |= {text: found for text in texts if (found := coded(text))}
    return CodedAccount(**asdict(account), coded=codes)


async def _find(request: ApiRequest, name: str) -> Macro:
    listing = await list_macros(request)
    if name not in {each.name for each in listing.macros}:
        raise HttpError(404, listing.problems.get(name, f'There is no macro "{name[:80]}".'))
    return read_macro(name)
