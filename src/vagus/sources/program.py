"""From a server's entry to the command line, folder and environment that start it."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from vagus.config.servers import Builtin, Command, Sandbox
from vagus.confine.places import cache, home
from vagus.protocol.result import Json
from vagus.wire.failures import NotSent
from vagus.wire.stdio import Program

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
    from vagus.confine.sandbox import SandboxUnavailable, sandboxed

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
