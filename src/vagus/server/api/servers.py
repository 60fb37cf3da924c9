"""`/v1/servers`: the servers' health and logs, restarts, and reloading the config."""

from collections import defaultdict

from msgspec import Struct

from vagus.config.servers import Builtin, Command, Functions, OpenApi, Remote
from vagus.guard.caller import LOCAL_USER
from vagus.hub.filtered import is_hidden
from vagus.macros.files import MACRO_SERVER as MACROS
from vagus.protocol.result import Json
from vagus.server.api.codes import Coded, coded
from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.sources.log import ServerLog
from vagus.sources.source import Source

endpoints = Endpoints()

_KINDS = {
    Command: "program",
    Remote: "remote",
    Builtin: "bundled",
    OpenApi: "OpenAPI",
    Functions: "functions",
}


class Standing(Struct, kw_only=True):
    name: str
    kind: str = ""
    state: str  # idle, starting, ready or failed
    revision: str | None = None
    start_seconds: float | None = None
    failure: str | None = None
    coded: Coded | None = None  # the failure
    needs_account: bool = False  # the caller has yet to link one: see /v1/accounts
    failed_for: list[str] = []  # for admins: other callers whose own process has failed
    tools: list[str] = []
    resources: list[str] = []


class Servers(Struct):
    servers: list[Standing]
    config_problem: str | None = None  # for admins: why the config, as saved, is not in force


@endpoints.add("GET", "/v1/servers")
async def list_servers(request: ApiRequest) -> Servers:
    """List the servers, with their health and the names of what they offer you."""
    config = request.host.config
    async with request.hub() as hub:
        index = await hub.index(request.caller)
    offered: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name, entry in (*index.tools.items(), *index.resources.items()):
        primitive = entry.primitive
        if hub.guard.is_visible(request.caller, primitive) and not is_hidden(primitive.definition):
            offered[primitive.server, primitive.kind].append(name)

    servers = []
    for name, source in hub.catalog.sources.items():
        if name in config.servers or (offered[name, "tool"] and name != MACROS):
            health = source.health()
            failure = health.failure or hub.catalog.failures.get(name)
            others = (
                _failures_of_others(request, source)
                if request.caller.is_auditor and not failure
                else {}
            )
            failure = config.secrets.mask(failure or next(iter(others.values()), None))
            standing = Standing(
                name=name,
                kind=_KINDS[type(source.config.endpoint)],
                state="failed" if others or (failure and health.state == "idle") else health.state,
                revision=health.revision,
                start_seconds=health.start_seconds,
                failure=failure,
                coded=coded(failure),
                needs_account=bool(health.link),
                failed_for=list(others),
                tools=offered[name, "tool"],
                resources=offered[name, "resource"],
            )
            servers.append(standing)
    for name, cause in hub.catalog.broken.items():
        servers.append(Standing(name=name, state="failed", failure=config.secrets.mask(cause)))
    problem = request.host.config_problem if request.caller.is_auditor else None
    return Servers(sorted(servers, key=lambda each: each.name), config.secrets.mask(problem))


@endpoints.add("POST", "/v1/servers/reload")
async def reload_config(request: ApiRequest) -> Json:
    """Read the config again, and try each server. A wrong config changes nothing. For admins."""
    request.require_admin()
    await request.host.reload()
    async with request.hub() as hub:
        await hub.catalog.load(request.host.config.servers, fresh=True)
    servers = (await list_servers(request)).servers
    return {"failed": [each.name for each in servers if each.failure]}


@endpoints.add("GET", "/v1/servers/{name}/log")
async def read_log(request: ApiRequest, name: Name) -> Json:
    """Read the end of a server's log, from every caller's process. For admins and auditors."""
    request.require_auditor()
    _require_server(request, name)
    return {"log": ServerLog(name, request.host.config.secrets).read_tail()}


@endpoints.add("POST", "/v1/servers/{name}/restart")
async def restart_server(request: ApiRequest, name: Name) -> Json:
    """Give a server a new process or connection, for every caller. For admins."""
    request.require_admin()
    _require_server(request, name)
    request.host.tenants.restart(name)
    async with request.hub() as hub:
        await hub.catalog.load([name], fresh=True)
    return {}


def _failures_of_others(request: ApiRequest, own: Source) -> dict[str, str]:
    """Return why a server has failed, for each caller who has another process of it."""
    tenants = request.host.tenants
    catalogs = {each.name: each.hub.catalog for each in tenants.active.values()}
    sources = {
        caller: catalog.sources.get(own.config.name)
        for caller, catalog in (catalogs | {LOCAL_USER: tenants.pool.catalog}).items()
    }
    return {
        caller: failure
        for caller, source in sources.items()
        if source and source is not own and (failure := source.health().failure)
    }


def _require_server(request: ApiRequest, name: str) -> None:
    config = request.host.config
    if name not in config.servers:
        raise HttpError(404, config.broken.get(name, f'There is no server "{name[:80]}".'))
