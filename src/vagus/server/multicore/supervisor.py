"""Starts the processes of a gateway on several cores, and starts again any that ends.

A sibling reads its `Assignment` from stdin, and prints a line once it serves. It stops when its
stdin ends, and so also if the supervisor is killed.
"""

import asyncio
import logging
import os
import socket
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import msgspec

from vagus.background import BackgroundTasks
from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.server.multicore.links import Assignment

MAX_PROCESSES = 64
MAX_RETRY_SECONDS = 30

_log = logging.getLogger("vagus")


def check_config(config: Config, count: int) -> None:
    """Refuse what would not work as it does in one process."""
    if not 1 <= count <= MAX_PROCESSES:
        raise ConfigError(f"--processes is from 1 to {MAX_PROCESSES}.")
    if sys.platform == "win32":
        raise ConfigError(
            "--processes needs Linux or macOS. On Windows, run several replicas behind a proxy."
        )
    if config.gateway.auth == "none":
        raise ConfigError(
            '--processes gives each caller to one process, and with "gateway.auth" at "none" all '
            'clients are one caller. Set it to "keys", and run `vagus keys add NAME`.'
        )
    if config.gateway.tls:
        raise ConfigError(
            '--processes cannot serve "gateway.tls", as an encrypted connection cannot move '
            "between processes. Let a proxy end TLS, or run several replicas."
        )


@asynccontextmanager
async def supervising(
    command: Sequence[str],
    count: int,
    listener: socket.socket,
    address: str,
    console_token: str,
    *,
    is_logged: bool,
) -> AsyncIterator[None]:
    """Run `count` siblings, and enter the block once all serve. Leaving it drains them."""
    with tempfile.TemporaryDirectory(prefix="vagus-") as folder:
        shared = (folder, os.urandom(32), listener.fileno(), address, console_token, is_logged)
        siblings = [_Sibling(command, Assignment(index, count, *shared)) for index in range(count)]
        watching = BackgroundTasks()
        try:
            if not all(await asyncio.gather(*(each.start() for each in siblings))):
                raise VagusError("A process of the gateway could not start. The cause is above.")
            for each in siblings:
                watching.start(each.keep_running())
            yield
            await watching.close()
            await asyncio.gather(*(each.stop() for each in siblings))
        finally:
            await watching.close()
            await asyncio.gather(*(each.stop(at_once=True) for each in siblings))


class _Sibling:
    def __init__(self, command: Sequence[str], assignment: Assignment) -> None:
        self._command = command
        self._assignment = assignment
        self._process: Process | None = None

    async def start(self) -> bool:
        """Start the process, and return whether it came to serve."""
        self._process = process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=PIPE,
            stdout=PIPE,
            pass_fds=[self._assignment.listener],
            start_new_session=True,  # or Ctrl-C would reach it twice
        )
        assert process.stdin and process.stdout
        process.stdin.write(msgspec.json.encode(self._assignment) + b"\n")
        return bool(await process.stdout.readline())

    async def keep_running(self) -> None:
        delay = 0.1
        while self._process:
            status, index = await self._process.wait(), self._assignment.index
            _log.warning("Process %d ended with status %d, and is started again.", index, status)
            await asyncio.sleep(delay)
            try:
                is_serving = await self.start()
            except OSError as error:
                _log.warning("Process %d cannot be started: %s", index, error)
                is_serving = False
            delay = 0.1 if is_serving else min(delay * 4, MAX_RETRY_SECONDS)

    async def stop(self, *, at_once: bool = False) -> None:
        if (process := self._process) and process.stdin and process.returncode is None:
            process.stdin.close()
            if at_once:  # a signal during its drain cuts that short
                with suppress(ProcessLookupError):
                    process.terminate()
            await process.wait()
