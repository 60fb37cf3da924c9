"""Opens the connection to a server: starts its program, or reaches its URL."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from vagus.config.secrets import Secrets
from vagus.config.servers import Builtin, Command, Remote, Sandbox, ServerConfig
from vagus.protocol.connection import Connection
from vagus.protocol.context import ClientSettings
from vagus.protocol.negotiation import open_connection
from vagus.protocol.result import Json
from vagus.protocol.revisions import NEWEST
from vagus.protocol.wire.errors import NotSent
from vagus.protocol.wire.stdio import Program, StdioTransport
from vagus.sandbox.folders import cache, home
from vagus.sources.log import ServerLog
from vagus.sources.login.bearer import BearerAuth
from vagus.sources.login.state import RedirectHandler

# What a program needs to find its way about. Anything else has to be in the server's entry.
INHERITED = frozenset(
    """
    PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE LC_ALL LC_CTYPE
    DISPLAY WAYLAND_DISPLAY XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
    APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA
    PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR
    """.split()  # noqa: SIM905
)
# These are passed on too, unless they hold a password.
ROUTES = frozenset(
    """
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    NPM_CONFIG_REGISTRY PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL
    """.split()  # noqa: SIM905
)
# Bundled servers are Vagus's own code, and have to find its modules and models.
_FOR_BUNDLED = ("PYTHON", "HF_", "OMP_NUM_THREADS", "LD_LIBRARY_PATH")

_INSTALL = {"npx": "Node.js", "node": "Node.js", "uvx": "uv", "uv": "uv", "docker": "Docker"}


def program_of(
    endpoint: Command | Builtin, sandbox: Sandbox | Literal[False] | None, protected: Sequence[Path]
) -> Program:
    if not Path(endpoint.cwd).is_dir():
        raise NotSent(f'its folder "{endpoint.cwd}" does not exist. Create it, or correct "cwd".')
    env = inherited(os.environ)
    if isinstance(endpoint, Builtin):
        options = endpoint.options
        if endpoint.name == "shell" and sandbox is not None:  # it sandboxes each command itself
            options, sandbox = options | {"sandbox": sandbox}, None
        env |= _bundled_environment(options, protected) | endpoint.env
        argv = [sys.executable, "-P", "-m", "vagus.toolbox", endpoint.name]
    else:
        env |= endpoint.env
        argv = [locate(endpoint.command, endpoint.cwd, env.get("PATH")), *endpoint.args]
    if sandbox:
        argv = _sandboxed(argv, endpoint.cwd, sandbox, protected)
    return Program(argv, env, endpoint.cwd)


def inherited(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name.upper() in INHERITED or (name.upper() in ROUTES and "@" not in value)
    }


def locate(command: str, cwd: str, path: str | None) -> str:
    """The command's file. On Windows that finds `npx.cmd` for `npx`, by way of PATHEXT."""
    folder, name = os.path.split(command)
    found = shutil.which(name, path=str(Path(cwd, folder)) if folder else path)
    if found:
        return str(Path(found).absolute())
    if folder and Path(cwd, command).is_file():
        raise NotSent(
            f'command "{command}" is not executable. Make it so, or name its interpreter as '
            'the "command" and put the file in "args".'
        )
    raise NotSent(
        f'command "{command}" was not found. '
        f"Install {_INSTALL.get(command, 'it')}, or give the full path."
    )


def _bundled_environment(options: Json, protected: Sequence[Path]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_FOR_BUNDLED)} | {
        "VAGUS_HOME": str(home()),
        "VAGUS_CACHE": str(cache()),
        "VAGUS_OPTIONS": msgspec.json.encode(options).decode(),
        "VAGUS_PROTECTED": msgspec.json.encode([str(path) for path in protected]).decode(),
    }


def _sandboxed(argv: list[str], cwd: str, sandbox: Sandbox, protected: Sequence[Path]) -> list[str]:
    from vagus.sandbox.process import SandboxUnavailable, sandboxed

    try:
        return sandboxed(
            argv,
            cwd=cwd,
            write=sandbox.write,
            read=sandbox.read,
            network=sandbox.network,
            protected=protected,
        )
    except SandboxUnavailable as error:
        raise NotSent(str(error)) from None


class ConnectionHint(Struct, frozen=True):
    """How a server was last reached, which is tried first the next time."""

    revision: str
    transport: str


class Connector:
    def __init__(
        self,
        config: ServerConfig,
        client: ClientSettings,
        protected: Sequence[Path],
        secrets: Secrets,
        log: ServerLog,
        visit: RedirectHandler | None,
    ) -> None:
        self.contact: ConnectionHint | None = None
        self._config = config
        self._client = client
        self._protected = protected
        self._log = log
        self._bearer = BearerAuth.of(config, secrets, visit)

    async def dial(self) -> Connection:
        endpoint = self._config.endpoint
        handshake_first = self.contact is not None and self.contact.revision != NEWEST
        if isinstance(endpoint, Remote):
            connection, transport = await self._reach(endpoint, handshake_first)
        else:
            assert isinstance(endpoint, Command | Builtin)
            connection, transport = await self._launch(endpoint, handshake_first), "stdio"
        self.contact = ConnectionHint(connection.revision, transport)
        return connection

    async def _launch(self, endpoint: Command | Builtin, handshake_first: bool) -> Connection:
        program = program_of(endpoint, self._config.sandbox, self._protected)

        def start() -> StdioTransport:
            self._log.tail = ""
            return StdioTransport(program, self._log.feed)

        return await open_connection(
            start, self._client, handshake_first=handshake_first, over_http=False
        )

    async def _reach(self, endpoint: Remote, handshake_first: bool) -> tuple[Connection, str]:
        from vagus.protocol.wire.http import Address
        from vagus.sources.remote import reach, route_of

        self._log.tail = ""
        address = Address(
            url=endpoint.url,
            headers=endpoint.headers,
            route=route_of(endpoint),
            credentials=self._bearer,
            keeps_cookies=not self._config.forward_headers,  # else one caller's would serve all
        )
        transport = self.contact.transport if self.contact else endpoint.transport
        return await reach(address, transport, self._client, handshake_first=handshake_first)


def roots_for(config: ServerConfig, offered: Sequence[Path]) -> Sequence[Path]:
    """The folders to tell a server of.

    Some servers, such as the reference filesystem server, take roots in place of the folders on
    their command line. So one that was given a folder there is told of no other.
    """
    endpoint = config.endpoint
    if config.roots is not None:
        return [Path(root) for root in config.roots]
    if isinstance(endpoint, Command):
        paths = (os.path.join(endpoint.cwd, word) for word in endpoint.args if word)  # noqa: PTH118
        if any(map(os.path.isdir, paths)):  # unlike `Path.is_dir`, it takes any text
            return ()
    return offered
