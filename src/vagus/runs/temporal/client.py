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

WAIT_SECONDS = 5


class Unreachable(StoreError):
    """Like a store that is down, it is worth trying again."""


class TemporalClient:
    def __init__(self, cluster: ClusterConfig) -> None:
        if not cluster.temporal:
            raise ConfigError(
                'This needs Temporal. Add to the config: "cluster": {"temporal": "HOST:7233"}'
            )
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", cluster.temporal):
            raise ConfigError('cluster.temporal is HOST:PORT, such as "127.0.0.1:7233".')
        self.address = cluster.temporal
        self.queue = cluster.name
        # Steps have their own, or runs that wait for their steps could take up every slot.
        self.step_queue = f"{cluster.name}-steps"
        self._client: Client | None = None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """It connects on first use. An RPCError that leaves the block becomes Unreachable."""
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
                connect_timeout=timedelta(seconds=WAIT_SECONDS),
                retry_config=RetryConfig(max_elapsed_time_millis=WAIT_SECONDS * 1000),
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
    """The default one logs to stdout, which is for results."""
    to_python = LogForwardingConfig(logging.getLogger("temporalio"))
    logs = LoggingConfig(LoggingConfig.default.filter, forwarding=to_python)
    return Runtime(telemetry=TelemetryConfig(logging=logs))
