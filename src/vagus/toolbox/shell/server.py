"""The tools of `shell`. Each command gets a new sandbox, in which the roots are writable."""

import asyncio
import sys
from typing import Annotated, Literal

import msgspec
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import Field

from vagus.sandbox.process import SandboxUnavailable, bubblewrap, sandboxed
from vagus.sandbox.programs import python_paths
from vagus.sandbox.roots import Roots
from vagus.toolbox.framework import RootedOptions, Server, ServerOptions, StartupError, reply
from vagus.toolbox.shell import process

_SHELL = ("cmd", "/c") if sys.platform == "win32" else ("/bin/sh", "-c")
_ALWAYS_ASK = {"vagus/ask": "the sandbox is off, so this runs with all of your rights"}


class Sandbox(ServerOptions, frozen=True, kw_only=True):
    """What commands may use besides the roots."""

    write: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    network: bool = False


class Options(RootedOptions, frozen=True, kw_only=True):
    sandbox: Sandbox | Literal[False] = Sandbox()
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 120


def build(options: Options) -> Server:
    server = Server("shell")
    roots = options.open_roots()
    sandbox = options.sandbox
    if sandbox:
        try:
            bubblewrap()
        except SandboxUnavailable as error:
            raise StartupError(str(error)) from None
    tool = server.acts(
        outside=not sandbox or sandbox.network,
        destructive=True,
        slow=True,
        meta=None if sandbox else _ALWAYS_ASK,
    )

    async def execute(argv: list[str], stdin: str) -> CallToolResult:
        if sandbox:
            argv = await asyncio.to_thread(_sandboxed_argv, argv, roots, sandbox)
        outcome = await process.run(
            argv,
            cwd=roots.folders[0],
            stdin=stdin.encode(),
            timeout_seconds=options.timeout_seconds,
        )
        failure = outcome.stopped or (outcome.exit_code and f"Exit code {outcome.exit_code}.")
        note = (
            f"[{failure}]" if failure else "" if outcome.output else "[Done. It printed nothing.]"
        )
        result = reply(f"{outcome.output}\n{note}".strip("\n"), outcome)
        result.is_error = bool(failure)
        return result

    @tool
    async def run_command(
        command: Annotated[str, Field(min_length=1, max_length=30_000)],
    ) -> Annotated[CallToolResult, process.Ended]:
        """Run a shell command in the workspace, and show its output."""
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character.")
        return await execute([*_SHELL, command], "")

    @tool
    async def run_python(
        code: Annotated[str, Field(min_length=1, max_length=1_000_000)],
    ) -> Annotated[CallToolResult, process.Ended]:
        """Run a Python script in the workspace, and show what it prints."""
        return await execute([sys.executable, "-u", "-X", "utf8", "-"], code)

    return server


def _sandboxed_argv(argv: list[str], roots: Roots, sandbox: Sandbox) -> list[str]:
    allowed = [path for path in roots.allowed if path.exists() and roots.holds(path)]
    try:
        return sandboxed(
            argv,
            cwd=roots.folders[0],
            write=[*roots.folders, *allowed, *sandbox.write],
            read=sandbox.read,
            network=sandbox.network,
            protected=roots.protected,
            program=python_paths(),
        ).argv
    except SandboxUnavailable as error:
        raise ToolError(str(error)) from None
