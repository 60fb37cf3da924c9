"""Opens the connection to a server: starts its program, or reaches its URL."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from vagus.config.secrets import Secrets
from vagus.config.servers import Builtin, Command, Remote, Sandbox, ServerConfig
from vagus.processes import find_program
from vagus.protocol.connection import Connection
from vagus.protocol.context import ClientSettings
from vagus.protocol.negotiation import open_connection
from vagus.protocol.result import Json
from vagus.protocol.revisions import NEWEST
from vagus.protocol.wire.errors import NotSent
from vagus.protocol.wire.stdio import Program, StdioTransport
from vagus.sandbox.folders import cache, home
from vagus.sandbox.watch import ReplacementWatch
from vagus.sources.log import ServerLog
from vagus.sources.login.bearer import BearerAuth
from vagus.sources.login.state import OwnAccount, RedirectHandler

# What a program needs to find its way about. Anything else has to be in the server's entry.
_INHERITED_VARIABLES = frozenset(
    """
    PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE LC_ALL LC_CTYPE
    DISPLAY WAYLAND_DISPLAY XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
    APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA
    PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR
    """.split()  # noqa: SIM905
)
# These are passed on too, unless they hold a password.
_NETWORK_VARIABLES = frozenset(
    """
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    NPM_CONFIG_REGISTRY PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL
    """.split()  # noqa: SIM905
)
# Bundled servers are Vagus's own code, and have to find its modules and models.
_BUNDLED_PREFIXES = ("PYTHON", "HF_", "OMP_NUM_THREADS", "LD_LIBRARY_PATH")
# The shell's commands have to find the same toolchains and author as the user's terminal.
_TOOLCHAIN_VARIABLES = frozenset(
    """
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION UV_PYTHON_INSTALL_DIR NVM_DIR VOLTA_HOME
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH GOROOT JAVA_HOME RBENV_ROOT RBENV_VERSION
    ASDF_DATA_DIR GIT_CONFIG_GLOBAL GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME
    GIT_COMMITTER_EMAIL
    """.split()  # noqa: SIM905
)
_VARIABLES_OF_SERVER = {
    "shell": _TOOLCHAIN_VARIABLES,
    "publish": frozenset(("SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL")),
    "desktop": frozenset(("XAUTHORITY",)),
}
_KEEP_RUNNING = ("shell", "publish", "desktop")  # to stop one ends its jobs, previews or programs
_KEPT_IDLE_SECONDS = 24 * 3600
_SANDBOX_ADVICE = (
    "\nIt ran in a sandbox, which shows only its own installation and the listed folders. "
    'If it lacks a file or a package, add that folder to "read" in its "sandbox".'
)

_PROVIDED_BY = {"npx": "Node.js", "node": "Node.js", "uvx": "uv", "uv": "uv", "docker": "Docker"}


def _program_for(
    endpoint: Command | Builtin, sandbox: Sandbox | Literal[False] | None, protected: Sequence[Path]
) -> tuple[Program, ReplacementWatch | None]:
    """Return the process to start for a local server, and the watch on its sandbox, if any."""
    if not Path(endpoint.cwd).is_dir():
        raise NotSent(f'its folder "{endpoint.cwd}" does not exist. Create it, or correct "cwd".')
    env = inherited_environment(os.environ)
    if isinstance(endpoint, Builtin):
        options = endpoint.options
        if endpoint.name == "shell" and sandbox is not None:  # it sandboxes each command itself
            options, sandbox = options | {"sandbox": sandbox}, None
        wanted = os.environ.keys() & _VARIABLES_OF_SERVER.get(endpoint.name, ())
        env |= {name: os.environ[name] for name in wanted}
        env |= _bundled_environment(options, protected) | endpoint.env
        argv = [sys.executable, "-P", "-m", "vagus.toolbox", endpoint.name]
    else:
        env |= endpoint.env
        argv = [find_command(endpoint.command, endpoint.cwd, env.get("PATH")), *endpoint.args]
    if sandbox:
        return _sandboxed(Program(argv, env, endpoint.cwd), sandbox, protected)
    return Program(argv, env, endpoint.cwd), None


def inherited_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that a server's process inherits."""
    return {
        name: value
        for name, value in environment.items()
        if name.upper() in _INHERITED_VARIABLES
        or (name.upper() in _NETWORK_VARIABLES and "@" not in value)
    }


def find_command(command: str, cwd: str, path: str | None) -> str:
    """Return a command's absolute path, or raise NotSent."""
    if found := find_program(command, cwd, path):
        return found
    if os.path.split(command)[0] and Path(cwd, command).is_file():
        raise NotSent(
            f'command "{command}" is not executable. Make it so, or name its interpreter as '
            'the "command" and put the file in "args".'
        )
    raise NotSent(
        f'command "{command}" was not found. '
        f"Install {_PROVIDED_BY.get(command, 'it')}, or give the full path."
    )


def _bundled_environment(options: Json, protected: Sequence[Path]) -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if name.startswith(_BUNDLED_PREFIXES)
    } | {
        "VAGUS_HOME": str(home()),
        "VAGUS_CACHE": str(cache()),
        "VAGUS_OPTIONS": msgspec.json.encode(options).decode(),
        "VAGUS_PROTECTED": msgspec.json.encode([str(path) for path in protected]).decode(),
    }


def _sandboxed(
    program: Program, sandbox: Sandbox, protected: Sequence[Path]
) -> tuple[Program, ReplacementWatch]:
    from vagus.sandbox.process import SandboxUnavailable, sandboxed

    try:
        command = sandboxed(
            program.argv,
            cwd=program.cwd,
            write=sandbox.write,
            read=sandbox.read,
            network=sandbox.network,
            protected=protected,
        )
    except SandboxUnavailable as error:
        raise NotSent(str(error)) from None
    return Program(command.argv, program.env, program.cwd), command.watch


class ConnectionHint(Struct, frozen=True):
    """The revision and transport that last worked for a server, to be tried first next time."""

    revision: str
    transport: str


class Connector:
    """Opens connections to one configured server, and remembers what worked."""

    def __init__(
        self,
        config: ServerConfig,
        client: ClientSettings,
        protected: Sequence[Path],
        secrets: Secrets,
        log: ServerLog,
        redirect_handler: RedirectHandler | None,
        account: OwnAccount | None = None,
    ) -> None:
        self.hint: ConnectionHint | None = None
        self._config = config
        self._client = client
        self._protected = protected
        self._log = log
        self._bearer = (
            account.tokens if account else BearerAuth.of(config, secrets, redirect_handler)
        )
        self._process: StdioTransport | None = None
        self.watch: ReplacementWatch | None = None  # on the sandbox of the latest process

    @property
    def idle_seconds(self) -> float:
        """How long the server may go unused before it is stopped."""
        endpoint = self._config.endpoint
        is_kept = isinstance(endpoint, Builtin) and endpoint.name in _KEEP_RUNNING
        return max(self._config.idle_seconds, _KEPT_IDLE_SECONDS if is_kept else 0)

    def start_advice(self) -> str:
        """Return what to add to the message of a failed start."""
        return _SANDBOX_ADVICE if self.watch else ""

    def kill(self) -> None:
        """End the latest process at once."""
        if self._process:
            self._process.kill()

    async def connect(self) -> Connection:
        """Open a new connection, starting the server's process if it is local."""
        endpoint = self._config.endpoint
        handshake_first = self.hint is not None and self.hint.revision != NEWEST
        if isinstance(endpoint, Remote):
            connection, transport = await self._connect_remote(endpoint, handshake_first)
        else:
            assert isinstance(endpoint, Command | Builtin)
            connection, transport = await self._launch(endpoint, handshake_first), "stdio"
        self.hint = ConnectionHint(connection.revision, transport)
        return connection

    async def _launch(self, endpoint: Command | Builtin, handshake_first: bool) -> Connection:
        program, self.watch = _program_for(endpoint, self._config.sandbox, self._protected)

        def start() -> StdioTransport:
            self._log.tail = ""
            self._process = StdioTransport(program, self._log.feed)
            return self._process

        return await open_connection(
            start, self._client, handshake_first=handshake_first, over_http=False
        )

    async def _connect_remote(
        self, endpoint: Remote, handshake_first: bool
    ) -> tuple[Connection, str]:
        from vagus.protocol.wire.http import Address
        from vagus.sources.remote import connect_remote, route_of

        self._log.tail = ""
        address = Address(
            url=endpoint.url,
            headers=endpoint.headers,
            route=route_of(endpoint),
            credentials=self._bearer,
            keeps_cookies=not self._config.forward_headers,  # else one caller's would serve all
        )
        transport = self.hint.transport if self.hint else endpoint.transport
        return await connect_remote(
            address, transport, self._client, handshake_first=handshake_first
        )


def roots_for(config: ServerConfig, offered: Sequence[Path]) -> Sequence[Path]:
    """Return the folders to give a server as its roots.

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
