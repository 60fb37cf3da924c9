"""What an operator sees of the gateway: metrics and traces."""

import asyncio
import os
from bisect import bisect_left
from collections.abc import Awaitable, Iterator
from itertools import accumulate
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from vagus.errors import ConfigError
from vagus.extras import install_command
from vagus.hub.hooks import Outcome
from vagus.protocol.result import Result
from vagus.server.mcp.request import McpRequest

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric


BUCKET_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)  # seconds

_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_CONTEXT_KEYS = ("traceparent", "tracestate")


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
        servers = core.GaugeMetricFamily(
            "vagus_server_up", "1 if it worked when last tried.", labels=["server"]
        )
        for server, up in ready.items():
            servers.add_metric([server], up)
        yield from (calls, times, servers, *PROCESS_COLLECTOR.collect())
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
