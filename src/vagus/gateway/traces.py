"""An OpenTelemetry span for each call, if the standard variables name a collector."""

import asyncio
import os
from collections.abc import Awaitable

from vagus.errors import ConfigError
from vagus.extras import install_command
from vagus.gateway.request import Request
from vagus.hub import Outcome
from vagus.protocol.result import Result

_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_CONTEXT_KEYS = ("traceparent", "tracestate")


class Traces:
    def __init__(self) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "vagus")})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("vagus")

    async def span(self, request: Request, call: Awaitable[Outcome | Result]) -> Outcome | Result:
        """It continues the client's trace, and the server is told to continue it in turn."""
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
                if outcome.offer and outcome.offer.kind != "resource":
                    span.update_name(f"{request.method} {outcome.offer.id}")
                span.set_attribute("vagus.outcome", outcome.status)
                if outcome.status != "ok":
                    span.set_status(trace.StatusCode.ERROR)
            return outcome

    async def close(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)


def open_traces() -> Traces | None:
    if not any(map(os.environ.get, _VARIABLES)):
        return None
    try:
        return Traces()
    except ImportError as error:
        raise ConfigError(
            f"{_VARIABLES[0]} needs an extra. Run: {install_command('telemetry')}"
        ) from error
