"""Converts what an editor sends: its prompts to messages, and its MCP servers to config."""

import base64
import binascii
import os.path
from collections.abc import Sequence
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec
from acp import schema
from msgspec.structs import replace

from vagus.config.secrets import find_secrets
from vagus.config.servers import Command, Remote, ServerConfig
from vagus.config.settings import Config
from vagus.errors import ConfigError
from vagus.events import AttachedText
from vagus.runs.attachments import Attached, attach_bytes, message_with
from vagus.runs.turns import TurnRequest


async def message_of(prompt: Sequence[object]) -> TurnRequest:
    """Return the request for a prompt. A linked file is only named, for a tool to read."""
    texts: list[str] = []
    attached: list[Attached] = []
    for block in prompt:
        match block:
            case schema.TextContentBlock():
                texts.append(block.text)
            case schema.ResourceContentBlock():
                texts.append(_name(block.uri))
            case schema.ImageContentBlock():
                attached.append(await _attach(block.uri or "picture", block.data))
            case schema.EmbeddedResourceContentBlock(resource=resource):
                texts.append(_name(resource.uri))
                if isinstance(resource, schema.TextResourceContents):
                    name, path = _name(resource.uri), _path(resource.uri)
                    attached.append(AttachedText(name, resource.text, path))
                else:
                    attached.append(await _attach(resource.uri, resource.blob))
            case _:
                raise ConfigError("A prompt can hold text, pictures and files, but no sound.")
    text = " ".join(texts)
    if not (text.strip() or attached):
        raise ConfigError("The prompt is empty. Say what to do.")
    return message_with(text if text.strip() else "See what is attached.", attached)


async def _attach(uri: str, data: str) -> Attached:
    try:
        return replace(await attach_bytes(_name(uri), base64.b64decode(data)), path=_path(uri))
    except binascii.Error:
        raise ConfigError(f"Cannot attach {_name(uri)}: its data is not base64.") from None


def _path(uri: str) -> str:
    """Return the real path of the file that a URI names, or nothing if it names no file."""
    path = url2pathname(urlsplit(uri).path) if uri.startswith("file:///") else ""
    return os.path.realpath(path) if path and "\0" not in path else ""


def _name(uri: str) -> str:
    """Return a file's URI as its path, with the fragment by which editors name a selection."""
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return url2pathname(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def with_editor_servers(servers: Sequence[object], config: Config) -> Config:
    """Add the editor's servers, untrusted. The user's entry of the same name stays as it is."""
    taken = {*config.servers, *config.disabled, *config.broken}
    added = [_server_config(each, str(config.folder)) for each in servers]
    config.secrets.add(find_secrets(msgspec.to_builtins(added)))
    warnings = tuple(
        f'The editor\'s server "{each.name}" is left out, as your config has one of that name.'
        for each in added
        if each.name in taken
    )
    new = {each.name: each for each in added if each.name not in taken}
    return replace(config, servers=config.servers | new, warnings=config.warnings + warnings)


def _server_config(server: object, folder: str) -> ServerConfig:
    endpoint: Command | Remote
    match server:
        case schema.McpServerStdio():
            env = {each.name: each.value for each in server.env}
            endpoint = Command(command=server.command, args=tuple(server.args), env=env, cwd=folder)
        case schema.HttpMcpServer() | schema.SseMcpServer():
            headers = {each.name: each.value for each in server.headers}
            endpoint = Remote(url=server.url, transport=server.type, headers=headers)
        case _:
            raise ConfigError("An MCP server must use stdio, HTTP or SSE.")
    if not (server.name.strip() and server.name.isprintable()):
        raise ConfigError("An MCP server's name must be printable text, and not empty.")
    return ServerConfig(name=server.name, endpoint=endpoint)
