"""What an operator sees of the gateway: metrics, traces, and the health of its upstream servers."""

import asyncio
import logging
import os
import time
from bisect import bisect_left
from collections.abc import Awaitable, Iterator
from itertools import accumulate
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from vagus.errors import ConfigError
from vagus.extras import install_command
from vagus.host import Host
from vagus.hub.catalog import Catalog
from vagus.hub.hooks import Outcome
from vagus.hub.pool import ServerPool
from vagus.hub.tenants import Tenants
from vagus.protocol.result import Result
from vagus.server.mcp.request import McpRequest

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric


BUCKET_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)  # seconds

_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_CONTEXT_KEYS = ("traceparent", "tracestate")

REPEAT_SECONDS = 60  # a failure that lasts is logged again after this long

_log = logging.getLogger("vagus")


class _Series:
    """A histogram of call durations for one set of labels."""

    def __init__(self) -> None:
        self.buckets = [0] * (len(BUCKET_BOUNDS) + 1)
        self.seconds = 0.0


class Metrics:
    """Call counts and durations, for Prometheus."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, str, str, str], _Series] = {}

    def count(self, method: str, outcome: Outcome, seconds: float) -> None:
        # A client chooses URIs and unknown names, so neither may become a label.
        primitive = outcome.primitive
        name = primitive.id if primitive and primitive.kind != "resource" else ""
        labels = (method, primitive.server if primitive else "", name, outcome.status)
        series = self._series.get(labels) or self._series.setdefault(labels, _Series())
        series.buckets[bisect_left(BUCKET_BOUNDS, seconds)] += 1
        series.seconds += seconds

    def render(self, gauges: dict[str, float], ready: dict[str, bool]) -> bytes:
        """Return all metrics in Prometheus's text format. `ready` tells which servers are up."""
        from prometheus_client import generate_latest

        collector = SimpleNamespace(collect=lambda: self._families(gauges, ready))
        return generate_latest(cast("CollectorRegistry", collector))

    def _families(self, gauges: dict[str, float], ready: dict[str, bool]) -> Iterator["Metric"]:
        from prometheus_client import PROCESS_COLLECTOR, core

        names = ("method", "server", "tool", "outcome")
        calls = core.CounterMetricFamily("vagus_calls", "Calls that have ended.", labels=names)
        times = core.HistogramMetricFamily("vagus_call_seconds", "Their time.", labels=names)
        for labels, series in self._series.items():
            calls.add_metric(labels, sum(series.buckets))
            buckets = zip(
                (*map(str, BUCKET_BOUNDS), "+Inf"), accumulate(series.buckets), strict=True
            )
            times.add_metric(labels, list(buckets), series.seconds)
        failed = core.GaugeMetricFamily("vagus_server_up", "0 if it has failed.", labels=["server"])
        for server, up in ready.items():
            failed.add_metric([server], up)
        yield from (calls, times, failed, *PROCESS_COLLECTOR.collect())
        for name, value in gauges.items():
            yield core.GaugeMetricFamily(f"vagus_{name}", f"The {name.replace('_', ' ')}.", value)


class Traces:
    """Exports an OpenTelemetry span for each call."""

    def __init__(self) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "vagus")})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("vagus")

    async def span(
        self, request: McpRequest, call: Awaitable[Outcome | Result]
    ) -> Outcome | Result:
        """Await a call in a span that continues the client's trace, and is passed to the server."""
        from opentelemetry import propagate, trace

        headers = request.headers or {}
        parent = {
            key: str(request.meta.get(key) or headers.get(key.encode(), b"").decode("latin-1"))
            for key in _CONTEXT_KEYS
        }
        with self._tracer.start_as_current_span(
            request.method,
            propagate.extract(parent),
            trace.SpanKind.SERVER,
            {"mcp.method.name": request.method, "enduser.id": request.caller.name},
            record_exception=False,  # its text may hold a secret
            set_status_on_exception=False,
        ) as span:
            propagate.inject(request.meta)
            outcome = await call
            if isinstance(outcome, Outcome):
                if outcome.primitive and outcome.primitive.kind != "resource":
                    span.update_name(f"{request.method} {outcome.primitive.id}")
                span.set_attribute("vagus.outcome", outcome.status)
                if outcome.status != "ok":
                    span.set_status(trace.StatusCode.ERROR)
            return outcome

    async def close(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)


def open_traces() -> Traces | None:
    """Start tracing if an OTLP endpoint is set in the environment."""
    if not any(map(os.environ.get, _VARIABLES)):
        return None
    try:
        return Traces()
    except ImportError as error:
        raise ConfigError(
            f"{_VARIABLES[0]} needs an extra. Run: {install_command('telemetry')}"
        ) from error


class UpstreamMonitor:
    """Logs the failures and warnings of the upstream servers."""

    def __init__(self, host: Host, tenants: Tenants) -> None:
        self._host = host
        self._tenants = tenants
        self._reported: dict[str, float] = {}

    async def check(self) -> None:
        """Start each server once, so that a broken one is named before anyone needs it."""
        host, config = self._host, self._host.config
        servers = {k: s for k, s in config.servers.items() if not (s.credentials or s.owner_only)}
        # Where each caller will start their own, the one that is tried is not kept.
        tried = {
            k: each
            for k, each in servers.items()
            if config.gateway.auth != "none" and not each.shared
        }
        trial = ServerPool(host.pool.hub.guard, host.store.audit, host.pool.hub.tool_search)
        trial.relaying = True
        trial.apply_config(replace(config, servers=tried))
        try:
            kept = servers.keys() - tried.keys()
            await asyncio.gather(
                trial.catalog.load(fresh=True), host.pool.catalog.load(kept, fresh=True)
            )
            for name, cause in trial.catalog.failures.items():
                self.report(name, cause)
            self.log_problems()
        finally:
            await trial.close()

    def log_problems(self) -> None:
        """Log the current failures and any new warnings."""
        for name, cause in self.failures():
            self.report(name, cause)
        for catalog in self._catalogs():
            while catalog.notices:
                self.report(None, catalog.notices.pop(0))

    def failures(self) -> Iterator[tuple[str, str]]:
        """Yield the name of each server that is failing for any caller, and the cause."""
        for catalog in self._catalogs():
            for name, source in catalog.sources.items():
                health = source.health()
                late = catalog.failures.get(name) if health.state == "starting" else None
                if cause := health.failure or late:
                    yield name, cause

    def report(self, server: str | None, cause: str) -> None:
        """Log a warning, unless the same one was logged in the last `REPEAT_SECONDS`."""
        now = time.monotonic()
        if self._reported.get(cause, 0) <= now:
            self._reported = {key: due for key, due in self._reported.items() if due > now}
            self._reported[cause] = now + REPEAT_SECONDS
            _log.warning("%s", self._host.config.secrets.mask(cause), extra={"server": server})

    def _catalogs(self) -> list[Catalog]:
        tenants = self._tenants.active.values()
        return [self._host.pool.catalog, *(each.hub.catalog for each in tenants)]
