"""`/v1/servers`: the servers' health and logs, restarts, and reloading the config."""

from collections import defaultdict

from msgspec import Struct

from vagus.config.servers import Builtin, Command, Functions, OpenApi, Remote
from vagus.hub.account_source import AccountSource
from vagus.hub.filtered import is_hidden
from vagus.macros.files import MACRO_SERVER as MACROS
from vagus.protocol.result import Json
from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.sources.server import McpSource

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
async def list_servers(request: ApiRequest) -> Servers:
    """List the servers, with their health and the names of what they offer you."""
    config = request.host.config
    async with request.hub() as hub:
        index = await hub.index(request.caller)
    offered: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name, entry in (*index.tools.items(), *index.resources.items()):
        if hub.guard.is_visible(request.caller, entry.primitive) and not is_hidden(
            entry.primitive.definition
        ):
            offered[entry.primitive.server, entry.primitive.kind].append(name)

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
async def reload_config(request: ApiRequest) -> Json:
    """Read the config again. If it is wrong, the old one stays. For admins."""
    request.require_admin()
    await request.host.reload()
    return {}


@endpoints.add("GET", "/v1/servers/{name}/log")
async def read_log(request: ApiRequest, name: Name) -> Json:
    """Read the end of a server's log. For admins."""
    _require_admin_and_server(request, name)
    async with request.hub() as hub:
        source = hub.catalog.sources.get(name)
    return {"log": source.log_tail() if isinstance(source, McpSource | AccountSource) else ""}


@endpoints.add("POST", "/v1/servers/{name}/restart")
async def restart_server(request: ApiRequest, name: Name) -> Json:
    """Give a server a new process or connection, for every caller. For admins."""
    _require_admin_and_server(request, name)
    request.host.tenants.restart(name)
    async with request.hub() as hub:
        await hub.catalog.load([name], fresh=True)
    return {}


def _require_admin_and_server(request: ApiRequest, name: str) -> None:
    request.require_admin()
    config = request.host.config
    if name not in config.servers:
        raise HttpError(404, config.broken.get(name, f'There is no server "{name[:80]}".'))
