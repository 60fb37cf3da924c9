"""From a server's entry to an open connection, by whichever transport it takes."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from vagus.config.secrets import Secrets
from vagus.config.servers import Builtin, Command, Remote, ServerConfig
from vagus.protocol.client import Client
from vagus.protocol.connection import Connection
from vagus.protocol.opening import open_connection
from vagus.protocol.revisions import NEWEST
from vagus.sources.log import ServerLog
from vagus.sources.login.bearer import Bearer, Visit
from vagus.sources.program import program_of
from vagus.wire.stdio import Stdio


class Contact(Struct, frozen=True):
    """How a server was last reached, which is tried first the next time."""

    revision: str
    transport: str


class Dialler:
    def __init__(
        self,
        config: ServerConfig,
        client: Client,
        protected: Sequence[Path],
        secrets: Secrets,
        log: ServerLog,
        visit: Visit | None,
    ) -> None:
        self.contact: Contact | None = None
        self._config = config
        self._client = client
        self._protected = protected
        self._log = log
        self._bearer = Bearer.of(config, secrets, visit)

    async def dial(self) -> Connection:
        endpoint = self._config.endpoint
        handshake_first = self.contact is not None and self.contact.revision != NEWEST
        if isinstance(endpoint, Remote):
            connection, transport = await self._reach(endpoint, handshake_first)
        else:
            assert isinstance(endpoint, Command | Builtin)
            connection, transport = await self._launch(endpoint, handshake_first), "stdio"
        self.contact = Contact(connection.revision, transport)
        return connection

    async def _launch(self, endpoint: Command | Builtin, handshake_first: bool) -> Connection:
        program = program_of(endpoint, self._config.sandbox, self._protected)

        def start() -> Stdio:
            self._log.tail = ""
            return Stdio(program, self._log.feed)

        return await open_connection(
            start, self._client, handshake_first=handshake_first, over_http=False
        )

    async def _reach(self, endpoint: Remote, handshake_first: bool) -> tuple[Connection, str]:
        from vagus.sources.remote import reach, route_of
        from vagus.wire.http import Address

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
