"""The client of the embedded model's worker process, which runs a llama.cpp server."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct

from vagus.errors import ConfigError
from vagus.events import Usage
from vagus.models.embedded.ipc import Failed, Launch, Serving
from vagus.models.embedded.progress import ProgressBar
from vagus.models.model import ModelError
from vagus.net import DIRECT_ROUTE, aiohttp_session

_RESPONSE_FIELDS = ["content", "stop", "stop_type", "timings", "prompt_progress"]


class EngineCompletion(Struct, frozen=True):
    """The text that the engine generated. `cut` means that it reached the token limit."""

    text: str
    usage: Usage
    cut: bool


class EngineRefused(ModelError):
    """llama.cpp is running, but would not do what it was asked."""

    def __init__(self, reason: str, kind: str = "") -> None:
        super().__init__(f"The embedded model failed: {reason}")
        self.reason = reason
        self.kind = kind  # llama.cpp's type of error


class Engine:
    """A running worker process, and the HTTP session with its llama.cpp server."""

    def __init__(
        self, process: asyncio.subprocess.Process, serving: Serving, key: str, log: str
    ) -> None:
        self.serving = serving
        self._process = process
        self._log = log
        self.shows_reading = False  # whether the next prompt is read with a progress bar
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
        async with self._request("POST", path, body) as response:
            return await response.json()

    async def properties(self) -> Any:
        """Return what llama.cpp knows of the model, such as its chat template."""
        async with self._request("GET", "/props") as response:
            return await response.json()

    async def tokenize(self, text: str, **options: bool) -> list[int]:
        """Return a text's tokens. Unless `parse_special` is given, none is a control token."""
        content = text.encode(errors="replace").decode()
        found = await self.ask("/tokenize", content=content, **{"parse_special": False} | options)
        return list(found["tokens"])

    async def stream(self, path: str, body: dict[str, Any]) -> AsyncGenerator[Any]:
        """Post a request for a completion, and yield the events of its reply.

        Closing this closes the connection, at which llama.cpp stops generating.
        """
        reading = None
        body = body | {"stream": True, "return_progress": self.shows_reading}
        self.shows_reading = False
        async with self._request("POST", path, body) as response:
            async for line in response.content:
                if not line.startswith(b"data: {"):
                    continue
                event = json.loads(line.removeprefix(b"data:"))
                if "error" in event:
                    raise _refusal(line.removeprefix(b"data:"))
                if read := event.get("prompt_progress"):
                    reading = reading or ProgressBar(
                        "Reading", read["total"], done=read["cache"], in_tokens=True
                    )
                    reading.move_to(read["processed"])
                else:
                    yield event

    async def complete(
        self, tokens: list[int], on_text: Callable[[str], None], **sampling: Any
    ) -> EngineCompletion:
        """Generate text from a prompt's tokens, passing each piece to `on_text`."""
        pieces = []
        body = {"prompt": tokens, "response_fields": _RESPONSE_FIELDS} | sampling
        async with aclosing(self.stream("/completion", body)) as events:
            async for event in events:
                pieces.append(event["content"])
                on_text(event["content"])
                if event["stop"]:
                    timings = event["timings"]
                    usage = Usage(len(tokens), timings["predicted_n"], timings["cache_n"], 1)
                    return EngineCompletion("".join(pieces), usage, event["stop_type"] == "limit")
        raise self._stopped_error()

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(method, path, json=body) as response:
                if not response.ok:
                    raise _refusal(await response.read())
                yield response
        except aiohttp.ClientError as error:
            await _kill(self._process)
            raise self._stopped_error() from error

    def _stopped_error(self) -> ModelError:
        return ModelError(
            f"The embedded model stopped, perhaps for lack of memory (its log is {self._log}). "
            "Try again, or name a smaller model with --model."
        )


def _refusal(body: bytes) -> EngineRefused:
    with suppress(ValueError, LookupError, TypeError):
        error = json.loads(body)["error"]
        return EngineRefused(error["message"], error["type"])
    return EngineRefused(body.decode(errors="replace"))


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
