"""`/v1/servers`."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from vagus.agent.programs.macros import SERVER as MACROS
from vagus.config.servers import Builtin, Command, Functions, OpenApi, Remote
from vagus.protocol.result import Json
from vagus.sources.server import Server
from vagus.view import is_hidden
from vagus.web.endpoints import Endpoints, Name, Refusal
from vagus.web.visitor import Visitor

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
    tools: list[str] = []
    resources: list[str] = []


class Servers(Struct):
    servers: list[Standing]


@endpoints.add("GET", "/v1/servers")
async def list_servers(visitor: Visitor) -> Servers:
    """List the servers, with their health and the names of what they offer you."""
    config = visitor.site.host.config
    async with visitor.hub() as hub:
        index = await hub.index(visitor.caller)
    offered: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name, entry in (*index.tools.items(), *index.resources.items()):
        if hub.guard.shows(visitor.caller, entry.offer) and not is_hidden(entry.offer.definition):
            offered[entry.offer.server, entry.offer.kind].append(name)

    servers = []
    for name, source in hub.catalog.sources.items():
        if name in config.servers or (offered[name, "tool"] and name != MACROS):
            health = source.health()
            failure = health.failure or hub.catalog.failures.get(name)
            standing = Standing(
                name=name,
                kind=_KINDS[type(source.config.endpoint)],
                state="failed" if failure and health.state == "idle" else health.state,
                revision=health.revision,
                start_seconds=health.start_seconds,
                failure=config.secrets.mask(failure),
                tools=offered[name, "tool"],
                resources=offered[name, "resource"],
            )
            servers.append(standing)
    for name, cause in hub.catalog.broken.items():
        servers.append(Standing(name=name, state="failed", failure=config.secrets.mask(cause)))
    return Servers(sorted(servers, key=lambda each: each.name))


@endpoints.add("POST", "/v1/servers/reload")
async def reload_config(visitor: Visitor) -> Json:
    """Read the config again. If it is wrong, the old one stays. For admins."""
    visitor.require_admin()
    await visitor.site.host.reload()
    return {}


@endpoints.add("GET", "/v1/servers/{name}/log")
async def read_log(visitor: Visitor, name: Name) -> Json:
    """Read the end of a server's log. For admins."""
    _check(visitor, name)
    async with visitor.hub() as hub:
        source = hub.catalog.sources.get(name)
    return {"log": source.log_tail() if isinstance(source, Server) else ""}


@endpoints.add("POST", "/v1/servers/{name}/restart")
async def restart_server(visitor: Visitor, name: Name) -> Json:
    """Give a server a new process or connection, for every caller. For admins."""
    _check(visitor, name)
    host = visitor.site.host
    others = {key: each for key, each in host.config.servers.items() if key != name}
    for tenant in visitor.site.tenants.active.values():
        tenant.follow(replace(host.config, servers=others))
    host.fleet.restart(name, host.config)  # which gives it back to them
    async with visitor.hub() as hub:
        await hub.catalog.load([name], fresh=True)
    return {}


def _check(visitor: Visitor, name: str) -> None:
    visitor.require_admin()
    config = visitor.site.host.config
    if name not in config.servers:
        raise Refusal(404, config.broken.get(name, f'There is no server "{name[:80]}".'))
