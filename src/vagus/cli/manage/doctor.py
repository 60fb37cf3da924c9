"""`vagus doctor`: starts each server, checks the model, and reports any problems."""

import asyncio
from typing import Annotated

import msgspec
from cyclopts import Parameter
from msgspec import Struct

from vagus.agent.context import tokens
from vagus.agent.context.toolset import to_tool_spec
from vagus.cli.common import AsJson, ConfigFile
from vagus.cli.manage.model import check_model
from vagus.cli.output import print_json, print_result, print_table
from vagus.config.servers import Builtin, ServerConfig
from vagus.errors import ConfigError, VagusError
from vagus.host import Host
from vagus.hub.index import SourceEntries
from vagus.macros.files import check_macros, unchecked_warning
from vagus.sources.primitive import Primitive


class ServerCheck(Struct, kw_only=True):
    """The result of checking one server."""

    name: str
    state: str  # ready, failed, invalid or disabled
    revision: str | None = None
    start_seconds: float | None = None
    tools: int | None = None
    tokens: int | None = None
    unlabelled: bool = False
    failure: str | None = None


class DoctorReport(Struct, kw_only=True):
    """Everything that `vagus doctor` found. This is also its `--json` output."""

    model: str
    servers: list[ServerCheck]
    problems: list[str]  # of the model and the macros
    notes: list[str]


async def doctor(
    *names: Annotated[str, Parameter(help="The servers to check. By default, all of them.")],
    json: AsJson = False,
    config: ConfigFile = None,
) -> int:
    async with Host(config, report=lambda _: None) as host:
        report = await _build_report(host, names)
        masked = host.config.secrets.mask(msgspec.to_builtins(report))
    if json:
        print_json(masked)
    else:
        _print_report(msgspec.convert(masked, DoctorReport))
    return int(bool(report.problems) or any(each.failure for each in report.servers))


async def _build_report(host: Host, names: tuple[str, ...]) -> DoctorReport:
    config = host.config
    known = list(dict.fromkeys((*config.servers, *config.broken, *config.disabled)))
    if unknown := [name for name in names if name not in known]:
        listed = " ".join([f"The config has: {', '.join(known) or 'none'}.", *config.warnings])
        raise ConfigError(f'There is no server "{unknown[0]}". {listed}')
    checked = await asyncio.gather(*(_check_server(host, name) for name in names or known))
    servers = [check for check, _ in checked]
    notes = list(config.warnings)
    for _, primitives in checked:
        notes += await host.guard.review(primitives)
    notes += host.guard.unmatched_rule_warnings(
        [primitive for _, primitives in checked for primitive in primitives]
    )
    if unlabelled := [each.name for each in servers if each.unlabelled]:
        notes.append(
            f"No provenance label: {', '.join(unlabelled)}. In its entry, set "
            '"outside": true if a server reads the web, mail or what others wrote, so that Vagus '
            'asks before it acts on a destination from there. If it does not, set "outside": false.'
        )
    model_problems, warnings = ([], []) if names else await check_model(config.model, ask=True)
    notes += warnings
    macros, broken = ([], {}) if names else check_macros()
    problems = [*model_problems, *(f"A macro is broken: {each}" for each in broken.values())]
    notes += filter(None, map(unchecked_warning, macros))
    return DoctorReport(model=config.model.name, servers=servers, problems=problems, notes=notes)


async def _check_server(host: Host, name: str) -> tuple[ServerCheck, list[Primitive]]:
    if name in host.config.broken:
        return ServerCheck(name=name, state="invalid", failure=host.config.broken[name]), []
    if name not in host.config.servers:
        return ServerCheck(name=name, state="disabled"), []
    source = host.catalog.sources[name]
    try:
        listing = await source.listing(fresh=True)
    except VagusError as error:
        return ServerCheck(name=name, state="failed", failure=str(error)), []
    primitives = [entry.primitive for entry in SourceEntries(source, listing).tools]
    health = source.health()
    check = ServerCheck(
        name=name,
        state=health.state,
        revision=health.revision,
        start_seconds=health.start_seconds,
        tools=len(primitives),
        tokens=sum(map(_count_tokens, primitives)),
        unlabelled=_is_unlabelled(source.config),
        failure=health.failure,
    )
    return check, primitives


def _count_tokens(primitive: Primitive) -> int:
    return tokens.count_tool(to_tool_spec(primitive.definition | {"name": primitive.id}))


def _is_unlabelled(server: ServerConfig) -> bool:
    """Return whether nothing says if a server's results are outside content.

    For a bundled or trusted server, its own annotations say so.
    """
    return server.outside is None and not (server.trusted or isinstance(server.endpoint, Builtin))


def _print_report(report: DoctorReport) -> None:
    print_result(f"Model: {report.model}\n")
    if report.servers:
        header = ("SERVER", "STATE", "REVISION", "START", "TOOLS", "TOKENS")
        print_table([header, *map(_table_row, report.servers)])
    else:
        print_result("There are no servers. Add one: vagus add")
    for problem in (*(each.failure for each in report.servers if each.failure), *report.problems):
        print_result(f"\nProblem: {problem}")
    for note in report.notes:
        print_result(f"\nNote: {note}")


def _table_row(check: ServerCheck) -> tuple[str, ...]:
    return (
        check.name,
        check.state,
        check.revision or "-",
        "-" if check.start_seconds is None else f"{check.start_seconds:.2f} s",
        "-" if check.tools is None else str(check.tools),
        "-" if check.tokens is None else f"~{check.tokens:,}",
    )
