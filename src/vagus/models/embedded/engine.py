"""The client of the embedded model's worker process, which runs a llama.cpp server."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct

from vagus.errors import ConfigError
from vagus.events import Usage
from vagus.models.embedded.ipc import Failed, Launch, Serving
from vagus.models.model import ModelError
from vagus.net import DIRECT_ROUTE, aiohttp_session

_RESPONSE_FIELDS = ["content", "stop", "stop_type", "timings"]


class EngineCompletion(Struct, frozen=True):
    """The text that the engine generated. `cut` means that it reached the token limit."""

    text: str
    usage: Usage
    cut: bool


class EngineRefused(ModelError):
    """llama.cpp is running, but would not do what it was asked."""


class Engine:
    """A running worker process, and the HTTP session with its llama.cpp server."""

    def __init__(
        self, process: asyncio.subprocess.Process, serving: Serving, key: str, log: str
    ) -> None:
        self.serving = serving
        self._process = process
        self._log = log
        self._session = aiohttp_session(
            DIRECT_ROUTE,
            base_url=serving.url,
            headers={"Authorization": f"Bearer {key}"},
            keep_alive_seconds=0,  # llama.cpp drops idle connections
            read_seconds=1800,
        )

    @classmethod
    async def start(cls, launch: Launch) -> "Engine":
        """Start a worker, and wait until it serves its model."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "vagus.models.embedded.worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # On a busy machine, a thread that spins long takes the core from the one it waits for.
            env={"GOMP_SPINCOUNT": "5000"} | os.environ,
            # Ctrl-C may be meant for one turn of a chat, so it must not reach the worker.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        try:
            return cls(process, await _handshake(process, launch), launch.key, launch.log)
        except BaseException:
            await _kill(process)
            raise

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def close(self) -> None:
        await _kill(self._process)
        await self._session.close()

    async def ask(self, path: str, **body: Any) -> Any:
        """Post JSON to one of llama.cpp's endpoints, and return its JSON response."""
        async with self._post(path, body) as response:
            return await response.json()

    async def complete(
        self, tokens: list[int], on_text: Callable[[str], None], **sampling: Any
    ) -> EngineCompletion:
        """Generate text from a prompt's tokens, passing each piece to `on_text`.

        Cancelling this closes the connection, at which llama.cpp stops generating.
        """
        pieces = []
        body = {"prompt": tokens, "stream": True, "response_fields": _RESPONSE_FIELDS} | sampling
        async with self._post("/completion", body) as response:
            async for line in response.content:
                if not line.startswith(b"data:"):
                    continue
                event = json.loads(line.removeprefix(b"data:"))
                if "error" in event:
                    raise EngineRefused(f"The embedded model failed: {event['error']['message']}")
                pieces.append(event["content"])
                on_text(event["content"])
                if event["stop"]:
                    timings = event["timings"]
                    usage = Usage(len(tokens), timings["predicted_n"], timings["cache_n"], 1)
                    return EngineCompletion("".join(pieces), usage, event["stop_type"] == "limit")
        raise self._stopped_error()

    @asynccontextmanager
    async def _post(self, path: str, body: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.post(path, json=body) as response:
                if not response.ok:
                    raise EngineRefused(f"The embedded model failed: {await response.text()}")
                yield response
        except aiohttp.ClientError as error:
            await _kill(self._process)
            raise self._stopped_error() from error

    def _stopped_error(self) -> ModelError:
        return ModelError(
            f"The embedded model stopped, perhaps for lack of memory (its log is {self._log}). "
            "Try again, or name a smaller model with --model."
        )


async def _handshake(process: asyncio.subprocess.Process, launch: Launch) -> Serving:
    assert process.stdin and process.stdout
    process.stdin.write(msgspec.json.encode(launch) + b"\n")
    line = await process.stdout.readline()
    if not line:
        raise ModelError(
            f"The embedded model crashed as it started (status {await process.wait()}; its log "
            f"is {launch.log}). Name another model with --model."
        )
    outcome: Serving | Failed = msgspec.json.decode(line, type=Serving | Failed)
    if isinstance(outcome, Failed):
        raise (ConfigError if outcome.misnamed else ModelError)(outcome.message)
    return outcome


async def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()
