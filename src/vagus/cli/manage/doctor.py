"""`vagus doctor`."""

import asyncio
from typing import Annotated

import msgspec
from cyclopts import Parameter
from msgspec import Struct

from vagus.agent.context import tokens
from vagus.agent.context.offering import spec_of
from vagus.catalog.index import Shelf
from vagus.cli.frame import AsJson, ConfigFile
from vagus.cli.manage.model import model_problem
from vagus.cli.output import say, say_json, say_table
from vagus.config.servers import Builtin, ServerConfig
from vagus.errors import ConfigError, VagusError
from vagus.host import Host
from vagus.sources.offer import Offer


class Checkup(Struct, kw_only=True):
    name: str
    state: str  # ready, failed, invalid or disabled
    revision: str | None = None
    start_seconds: float | None = None
    tools: int | None = None
    tokens: int | None = None
    unlabelled: bool = False
    failure: str | None = None


class Report(Struct, kw_only=True):
    model: str
    servers: list[Checkup]
    problems: list[str]  # of the model
    notes: list[str]


async def doctor(
    *names: Annotated[str, Parameter(help="The servers to check. By default, all of them.")],
    json: AsJson = False,
    config: ConfigFile = None,
) -> int:
    async with Host(config, report=lambda _: None) as host:
        report = await _examine(host, names)
        masked = host.config.secrets.mask(msgspec.to_builtins(report))
    if json:
        say_json(masked)
    else:
        _show(msgspec.convert(masked, Report))
    return int(bool(report.problems) or any(each.failure for each in report.servers))


async def _examine(host: Host, names: tuple[str, ...]) -> Report:
    config = host.config
    known = list(dict.fromkeys((*config.servers, *config.broken, *config.disabled)))
    if unknown := [name for name in names if name not in known]:
        listed = " ".join([f"The config has: {', '.join(known) or 'none'}.", *config.warnings])
        raise ConfigError(f'There is no server "{unknown[0]}". {listed}')
    checked = await asyncio.gather(*(_check(host, name) for name in names or known))
    servers = [checkup for checkup, _ in checked]
    notes = list(config.warnings)
    for _, offers in checked:
        notes += await host.guard.review(offers)
    notes += host.guard.unmatched([offer for _, offers in checked for offer in offers])
    if unlabelled := [each.name for each in servers if each.unlabelled]:
        notes.append(
            f"No provenance label: {', '.join(unlabelled)}. In its entry, set "
            '"outside": true if a server reads the web, mail or what others wrote, so that Vagus '
            'asks before it acts on a destination from there. If it does not, set "outside": false.'
        )
    problem = None if names else await model_problem(config.model)
    problems = [problem] if problem else []
    return Report(model=config.model.name, servers=servers, problems=problems, notes=notes)


async def _check(host: Host, name: str) -> tuple[Checkup, list[Offer]]:
    if name in host.config.broken:
        return Checkup(name=name, state="invalid", failure=host.config.broken[name]), []
    if name not in host.config.servers:
        return Checkup(name=name, state="disabled"), []
    source = host.catalog.sources[name]
    try:
        listing = await source.listing(fresh=True)
    except VagusError as error:
        return Checkup(name=name, state="failed", failure=str(error)), []
    offers = [entry.offer for entry in Shelf(source, listing).tools]
    health = source.health()
    checkup = Checkup(
        name=name,
        state=health.state,
        revision=health.revision,
        start_seconds=health.start_seconds,
        tools=len(offers),
        tokens=sum(map(_tokens, offers)),
        unlabelled=_is_unlabelled(source.config),
        failure=health.failure,
    )
    return checkup, offers


def _tokens(offer: Offer) -> int:
    return tokens.count_tool(spec_of(offer.definition | {"name": offer.id}))


def _is_unlabelled(server: ServerConfig) -> bool:
    """A bundled or trusted server's own annotations say which of its tools reach outside."""
    return server.outside is None and not (server.trusted or isinstance(server.endpoint, Builtin))


def _show(report: Report) -> None:
    say(f"Model: {report.model}\n")
    if report.servers:
        header = ("SERVER", "STATE", "REVISION", "START", "TOOLS", "TOKENS")
        say_table([header, *map(_row, report.servers)])
    else:
        say("There are no servers. Add one: vagus add")
    for problem in (*(each.failure for each in report.servers if each.failure), *report.problems):
        say(f"\nProblem: {problem}")
    for note in report.notes:
        say(f"\nNote: {note}")


def _row(checkup: Checkup) -> tuple[str, ...]:
    return (
        checkup.name,
        checkup.state,
        checkup.revision or "-",
        "-" if checkup.start_seconds is None else f"{checkup.start_seconds:.2f} s",
        "-" if checkup.tools is None else str(checkup.tools),
        "-" if checkup.tokens is None else f"~{checkup.tokens:,}",
    )
