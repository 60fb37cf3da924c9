"""Counts of calls. They are plain numbers until Prometheus asks, as a call cannot spare a lock."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from vagus.hub import Outcome

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)  # seconds


class _Series:
    def __init__(self) -> None:
        self.buckets = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0


class Metrics:
    def __init__(self) -> None:
        self._series: dict[tuple[str, str, str, str], _Series] = {}

    def count(self, method: str, outcome: Outcome, seconds: float) -> None:
        # A client chooses URIs and unknown names, so neither may become a label.
        offer = outcome.offer
        name = offer.id if offer and offer.kind != "resource" else ""
        labels = (method, offer.server if offer else "", name, outcome.status)
        series = self._series.get(labels) or self._series.setdefault(labels, _Series())
        series.buckets[bisect_left(BOUNDS, seconds)] += 1
        series.seconds += seconds

    def render(self, gauges: dict[str, float], ready: dict[str, bool]) -> bytes:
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
            buckets = zip((*map(str, BOUNDS), "+Inf"), accumulate(series.buckets), strict=True)
            times.add_metric(labels, list(buckets), series.seconds)
        failed = core.GaugeMetricFamily("vagus_server_up", "0 if it has failed.", labels=["server"])
        for server, up in ready.items():
            failed.add_metric([server], up)
        yield from (calls, times, failed, *PROCESS_COLLECTOR.collect())
        for name, value in gauges.items():
            yield core.GaugeMetricFamily(f"vagus_{name}", f"The {name.replace('_', ' ')}.", value)
