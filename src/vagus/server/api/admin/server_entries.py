"""`/v1/admin/servers`: the servers' entries. Those of the config file are read-only."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from vagus.config.servers import Builtin, Command, OpenApi, Remote, ServerConfig
from vagus.config.settings import Config
from vagus.config.stored import (
    USES_LOGIN,
    NeedsAdminCommands,
    addresses,
    file_servers,
    hide_secrets,
    keep_secrets,
    read_stored_entry,
)
from vagus.protocol.result import Json
from vagus.server.api.admin.gate import set_in_file
from vagus.server.api.endpoints import Endpoints
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.sources.login.bearer import BearerAuth

endpoints = Endpoints()

# With `__` in its name, one server's tools could pass for another's in rules.
ServerName = Annotated[str, Meta(pattern=r"^(?!.*__)[^\W_][\w.-]{0,99}$(?!\n)")]


class ServerEntry(Struct):
    name: str
    source: Literal["file", "api"]
    entry: Json | None  # as it was stored, without its secrets
    address: str
    problem: str | None


class ServerEntries(Struct):
    servers: list[ServerEntry]
    admin_commands: bool


class EntrySaved(Struct):
    warnings: list[str]


@endpoints.add("GET", "/v1/admin/servers")
async def list_server_entries(request: ApiRequest) -> ServerEntries:
    """List the servers of the config file, and those that admins have added."""
    await request.host.apply_stored_settings()
    config, in_file = request.host.config, file_servers(request.host.file_config)
    stored = {name: each for name, each in config.stored.servers.items() if name not in in_file}
    entries = [
        ServerEntry(
            name=name,
            source="file" if name in in_file else "api",
            entry=hide_secrets(stored[name]) if name in stored else None,
            address=config.secrets.mask(_address(config.servers.get(name))),
            problem=config.secrets.mask(config.broken.get(name)),
        )
        for name in sorted({*config.servers, *config.broken, *config.disabled})
    ]
    return ServerEntries(entries, config.gateway.admin_commands)


@endpoints.add("PUT", "/v1/admin/servers/{name}")
async def put_server(request: ApiRequest, name: ServerName, body: Json) -> EntrySaved:
    """Add or replace a server. The body is an `mcpServers` entry."""
    host = request.host
    async with request.recording("put_server", {"name": name, "entry": hide_secrets(body)}):
        await host.apply_stored_settings()
        if name in file_servers(host.file_config):
            raise set_in_file(name)
        old = host.config.stored.servers.get(name, {})
        entry = keep_secrets(body, old)
        try:
            layer = read_stored_entry(host.config, name, entry)
        except NeedsAdminCommands as error:
            raise HttpError(403, str(error)) from None
        if await _would_share_login(host.config, layer.servers.get(name)):
            raise HttpError(403, USES_LOGIN)
        await host.store.settings.put_server(name, entry)
        if addresses(entry) != addresses(old):
            await host.store.accounts.drop(server=name)
    await host.apply_stored_settings()
    return EntrySaved(layer.warnings)


@endpoints.add("DELETE", "/v1/admin/servers/{name}")
async def delete_server(request: ApiRequest, name: ServerName) -> Json:
    """Remove a server that an admin added, and the accounts that people linked to it."""
    host = request.host
    async with request.recording("delete_server", {"name": name}):
        await host.apply_stored_settings()
        stored, in_file = host.config.stored, name in file_servers(host.file_config)
        if name not in (*stored.servers, *stored.unreadable):
            raise set_in_file(name) if in_file else HttpError(404, f'There is no server "{name}".')
        await host.store.settings.delete("server", name)
        if not in_file:
            await host.store.accounts.drop(server=name)
    await host.apply_stored_settings()
    return {}


async def _would_share_login(config: Config, server: ServerConfig | None) -> bool:
    """Tell whether an entry is meant to give everyone a login that it may not use."""
    if config.gateway.admin_commands or not (server and server.shared):
        return False
    login = BearerAuth.of(server, config.secrets)
    return login is not None and not login.is_unattended and await login.is_logged_in()


def _address(server: ServerConfig | None) -> str:
    match server and server.endpoint:
        case Remote(url=place) | OpenApi(document=place) | Command(command=place):
            return place
        case Builtin(name=name):
            return f"builtin {name}"
    return ""
