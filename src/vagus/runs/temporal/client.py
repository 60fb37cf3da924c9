"""The connection to Temporal."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RetryConfig, RPCError

from vagus.config.sections import ClusterConfig
from vagus.errors import ConfigError
from vagus.store.database import StoreError

TIMEOUT_SECONDS = 5


class Unreachable(StoreError):
    """Temporal cannot be reached. As with a store that is down, a retry may succeed."""


class TemporalClient:
    """A lazy connection to Temporal, with the names of this cluster's task queues."""

    def __init__(self, cluster: ClusterConfig) -> None:
        if not cluster.temporal:
            raise ConfigError(
                'This needs Temporal. Add to the config: "cluster": {"temporal": "HOST:7233"}'
            )
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", cluster.temporal):
            raise ConfigError('cluster.temporal is HOST:PORT, such as "127.0.0.1:7233".')
        self.address = cluster.temporal
        self.queue = cluster.name
        # Steps have their own queue, or runs that wait for their steps could take up every slot.
        self.step_queue = f"{cluster.name}-steps"
        self._client: Client | None = None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """Yield the client, connecting on first use. An `RPCError` becomes `Unreachable`."""
        self._client = self._client or await self._connect()
        try:
            yield self._client
        except RPCError as error:
            raise self._unreachable(error) from error

    async def _connect(self) -> Client:
        # The namespace, TLS and an API key come from Temporal's own TEMPORAL_* variables.
        settings = ClientConfig.load_client_connect_config(disable_file=True)
        settings["target_host"] = self.address
        try:
            return await Client.connect(
                **settings,
                runtime=_runtime(),
                connect_timeout=timedelta(seconds=TIMEOUT_SECONDS),
                retry_config=RetryConfig(max_elapsed_time_millis=TIMEOUT_SECONDS * 1000),
            )
        except (RuntimeError, ValueError) as error:
            raise self._unreachable("no connection could be made") from error

    def _unreachable(self, cause: object) -> Unreachable:
        return Unreachable(
            f"Temporal at {self.address} cannot be used: {str(cause).rstrip('.')}. Check that it "
            'is running, and the "cluster.temporal" setting.'
        )


@cache
def _runtime() -> Runtime:
    """Return a runtime that logs through Python. The default logs to stdout, among the results."""
    to_python = LogForwardingConfig(logging.getLogger("temporalio"))
    logs = LoggingConfig(LoggingConfig.default.filter, forwarding=to_python)
    return Runtime(telemetry=TelemetryConfig(logging=logs))
