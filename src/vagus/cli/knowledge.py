"""`vagus index` and `vagus search`. Each is a call to the `knowledge` server."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from vagus import events
from vagus.cli.common import AsJson, ConfigFile, open_host
from vagus.cli.frontend import TerminalFrontend, format_progress
from vagus.cli.output import (
    escape_controls,
    note,
    print_json,
    print_result,
    short_path,
    styled,
    truncate,
    warn,
)
from vagus.config.servers import Builtin, ServerConfig
from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.protocol.content import result_text
from vagus.protocol.result import Json
from vagus.runs.direct import DirectClient
from vagus.sandbox.roots import PathRefused, real
from vagus.wording import shortened

if TYPE_CHECKING:
    from vagus.host import Host

Collection = Annotated[str, Parameter(help="A named set of documents.")]

_MAX_INDEXING_SECONDS = 7 * 24 * 3600
_LOGGED_PERCENT = 10
_EXCERPT_CHARACTERS = 600


async def index(
    *paths: Annotated[Path, Parameter(help="Files and folders. With none, list the collections.")],
    collection: Collection = "",
    encoding: Annotated[str, Parameter(help="That of text files, if the guess is wrong.")] = "",
    forget: Annotated[bool, Parameter(help="Take them out of the index.")] = False,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    try:
        targets = [real(path) for path in paths]
    except PathRefused as error:
        raise ConfigError(str(error)) from None
    async with open_knowledge(config, targets) as knowledge:
        if targets:
            arguments = {"paths": list(map(str, targets)), "collection": collection}
            if encoding:
                arguments["encoding"] = encoding
            result = await knowledge.call("forget" if forget else "index", arguments)
        else:
            result = await knowledge.call("collections", {})
    if json:
        print_json(result["structuredContent"])
    else:
        print_result(result_text(result["content"], None))
    if targets and not forget and knowledge.server == _default_server():
        note("To let a model search them: vagus add knowledge")


async def search(
    query: str,
    /,
    *,
    limit: Annotated[int, Parameter(help="How many passages.")] = 5,
    also: Annotated[tuple[str, ...], Parameter(help="Another wording, to fuse with it.")] = (),
    collection: Collection = "",
    path: Annotated[str, Parameter(help="A part of the file's path. * is a wildcard.")] = "",
    since: Annotated[str, Parameter(help="The earliest file date: 2026 or 2026-03-01.")] = "",
    until: Annotated[str, Parameter(help="The latest file date.")] = "",
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    filters = {"collection": collection, "path": path, "since": since, "until": until}
    async with open_knowledge(config) as knowledge:
        result = await knowledge.call(
            "search", {"query": query, "limit": limit, "also": list(also), **filters}
        )
    found = result["structuredContent"]
    for notice in found["notices"]:
        warn(notice)
    if json:
        print_json(found)
    elif found["results"]:
        print("\n\n".join(map(_format_hit, found["results"])))
    elif not found["notices"]:
        note("Nothing was found.")


def _format_hit(hit: Json) -> str:
    name = short_path(hit["source"])
    place = [hit["page"] and f"page {hit['page']}", hit["heading"], hit["date"]]
    text = shortened(hit["text"], _EXCERPT_CHARACTERS)
    return (
        f"{styled(name, 'bold', sys.stdout)}  "
        f"{styled(' · '.join(filter(None, place)), 'dim', sys.stdout)}\n{escape_controls(text)}"
    )


class _ProgressFrontend(TerminalFrontend):
    """Shows progress as one updating line on a terminal, or else as a line for every 10%."""

    _logged = -1.0

    def show(self, event: events.Event) -> None:
        if not isinstance(event, events.Progress):
            super().show(event)
        elif sys.stderr.isatty():
            line = styled(truncate(f"{format_progress(event)} "), "dim")
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        elif event.progress // _LOGGED_PERCENT > self._logged:
            self._logged = event.progress // _LOGGED_PERCENT
            super().show(event)

    def clear(self) -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class KnowledgeClient:
    """Calls the `knowledge` server's tools through the hub, and shows their progress."""

    server: ServerConfig
    _client: DirectClient
    _progress: _ProgressFrontend

    async def call(self, tool: str, arguments: Json) -> Json:
        """Call a tool by its unprefixed name. An error result raises VagusError."""
        try:
            outcome = await self._client.call(self.server.full_name(tool), arguments)
        finally:
            self._progress.clear()
        result = outcome.result.json()
        if outcome.result.is_error:
            raise VagusError(result_text(result.get("content"), None))
        return result


@asynccontextmanager
async def open_knowledge(
    config: Path | None, paths: Sequence[Path] = ()
) -> AsyncIterator[KnowledgeClient]:
    """Open a client of the configured or default `knowledge` server, which may read `paths`."""
    async with open_host(config, adapt=partial(only_knowledge, paths=paths)) as host:
        yield knowledge_client(host)


def knowledge_client(host: "Host") -> KnowledgeClient:
    """Return a client of a host whose config has been through `only_knowledge`."""
    [server] = host.config.servers.values()
    progress = _ProgressFrontend()
    return KnowledgeClient(server, host.direct(progress), progress)


def with_knowledge(config: Config) -> Config:
    """Add a default `knowledge` server if there is none, so that the index can be searched."""
    if _configured_server(config):
        return config
    return replace(config, servers={"knowledge": _default_server()} | config.servers)


def only_knowledge(config: Config, *, paths: Sequence[Path] = (), collection: str = "") -> Config:
    """Reduce the config to its `knowledge` server.

    The folders of `paths` become its roots, and `collection` the only one that it may use.
    """
    server = _configured_server(config) or _default_server()
    endpoint = server.endpoint
    assert isinstance(endpoint, Builtin)
    options = dict(endpoint.options)
    if collection:
        options["collections"] = [collection]
    if paths:
        options["roots"] = sorted({_nearest_folder(path) for path in paths})
        server = replace(server, max_seconds=_MAX_INDEXING_SECONDS)
    server = replace(server, endpoint=replace(endpoint, options=options))
    return replace(config, servers={server.name: server})


def _default_server() -> ServerConfig:
    return ServerConfig(name="knowledge", endpoint=Builtin(name="knowledge", cwd=str(Path.cwd())))


def _configured_server(config: Config) -> ServerConfig | None:
    if "knowledge" in config.broken:
        raise ConfigError("Correct the knowledge server's entry first.")
    servers = [
        server
        for server in config.servers.values()
        if isinstance(server.endpoint, Builtin) and server.endpoint.name == "knowledge"
    ]
    return max(servers, key=lambda server: server.name == "knowledge", default=None)


def _nearest_folder(path: Path) -> str:
    """Return the nearest folder that exists, as the path may name a deleted file."""
    return str(next(folder for folder in (path, *path.parents) if folder.is_dir()))
