"""From a server's entry to an open connection, by whichever transport it takes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from vagus.config.servers import Builtin, Command, ServerConfig
from vagus.protocol.client import Client
from vagus.protocol.connection import Connection
from vagus.protocol.opening import open_connection
from vagus.protocol.revisions import HANDSHAKE_REVISIONS
from vagus.sources.program import program_of
from vagus.wire.failures import NotSent
from vagus.wire.stdio import Stdio


class Dialler:
    def __init__(
        self,
        config: ServerConfig,
        client: Client,
        protected: Sequence[Path],
        stderr: Callable[[bytes], None],
    ) -> None:
        self.revision: str | None = None
        self.over_sse = False
        self._config = config
        self._client = client
        self._protected = protected
        self._stderr = stderr

    async def dial(self) -> Connection:
        endpoint = self._config.endpoint
        if not isinstance(endpoint, Command | Builtin):
            raise NotSent("remote servers cannot be reached yet.")
        program = program_of(endpoint, self._config.sandbox, self._protected)
        connection = await open_connection(
            lambda: Stdio(program, self._stderr),
            self._client,
            handshake_first=self.revision in HANDSHAKE_REVISIONS,
            over_http=False,
        )
        self.revision = connection.revision
        return connection
