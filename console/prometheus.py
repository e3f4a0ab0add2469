"""`/metrics`: the pipeline's own health, and the agents' series."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from aiohttp import web

from ..pipeline.engine import Engine
from .agent_series import AgentSeries

_MEANINGS = {
    "pipeline_records": "Records by what became of them before the exporters.",
    "exported_records": "Records by what became of them at an exporter.",
    "export_failures": "Exports that failed and were tried again.",
    "records_refused_by_backend": "Records that an OTLP backend left out of a request that it took.",
    "requests": "OTLP requests by signal and answer.",
    "faults": "Faults in the telemetry that were repaired or passed over.",
}
_OF_A_PIPELINE = {
    "open": ("open_records", "Records in the spool that await release."),
    "open_traces": ("open_traces", "Traces that await release."),
    "spool_bytes": ("spool_bytes", "The spool's size on disk."),
    "pushing_back": ("pushing_back", "1 while senders are told to retry."),
}
_OF_AN_EXPORTER = {
    "pending": ("exporter_pending_records", "Released records that the exporter has yet to store."),
    "failing": ("exporter_failing", "1 while its last export has failed."),
}


def metrics_handler(engine: Engine, agents: AgentSeries | None) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(exposition, engine, agents)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    return handle


def exposition(engine: Engine, agents: AgentSeries | None) -> bytes:
    from prometheus_client import PROCESS_COLLECTOR, generate_latest  # A daemon that is not scraped does without it.

    collectors = (_Health(engine), agents, PROCESS_COLLECTOR)
    return b"".join(generate_latest(collector) for collector in collectors if collector)  # type: ignore[arg-type]


class _Health:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily, Metric

        counters: dict[str, Metric] = {}
        for (name, labels), count in sorted(self._engine.counters.snapshot().items()):
            if name not in counters:
                meaning = _MEANINGS.get(name, f"{name.replace('_', ' ').capitalize()}.")
                counters[name] = Metric(f"spanmill_{name}", meaning, "counter")
            counters[name].add_sample(f"spanmill_{name}_total", dict(labels), count)
        yield from counters.values()

        lanes = {(id,): lane.status() for id, lane in self._engine.lanes.items()}
        exporters = {(*key, id): state for key, lane in lanes.items() for id, state in lane["exporters"].items()}
        for gauges, states in ((_OF_A_PIPELINE, lanes), (_OF_AN_EXPORTER, exporters)):
            for field, (name, meaning) in gauges.items():
                gauge = GaugeMetricFamily(f"spanmill_{name}", meaning, labels=("pipeline", "exporter"))
                for key, state in states.items():
                    gauge.add_metric(key, state[field] if isinstance(state[field], int) else bool(state[field]))
                yield gauge
