"""Which traces are slow for their kind."""

import numpy as np
from xxhash import xxh3_64_hexdigest

from ...pipeline.batch import Batch
from ...pipeline.table import factorize, offsets_of
from ...pipeline.texts import TEXT, Column
from ...pipeline.traces import any_record, is_root
from .measures import duration_ms
from .memory import trim
from .options import LatencyPercentile

_MOST_AGENTS = 1000
_ALL_AGENTS = "all"


def is_slow(batch: Batch, options: LatencyPercentile, history: dict[str, bytes]) -> Column:
    """Adds to `history` the traces whose root has just arrived: only then is a duration final, and it counts once."""
    records, traces = batch.records, batch.traces
    durations = duration_ms(batch).astype(np.float32)
    completed = any_record(batch, batch.is_span & is_root(records) & records["fresh"])

    def threshold(agent: str, rows: Column, when_cold: float) -> float:
        recent = history.pop(agent, b"") + durations[rows[completed[rows]]].tobytes()
        history[agent] = recent = recent[-options.window * durations.itemsize :]
        known = np.frombuffer(recent, np.float32)
        return float(np.percentile(known, options.percentile)) if len(known) >= options.min_traces else when_cold

    overall = threshold(_ALL_AGENTS, np.arange(len(traces)), options.cold_threshold * 1000)
    agent_names = traces.get("agent_name", TEXT)
    agents, agent = factorize(np.where(agent_names != 0, agent_names, traces["name"]))
    groups = np.split(np.argsort(agent, kind="stable"), offsets_of(agent, len(agents))[1:-1])
    names = map(xxh3_64_hexdigest, batch.texts.bytes_of(agents))  # A name may be user text, and this outlives it.
    thresholds = np.array([threshold(name, rows, overall) for name, rows in zip(names, groups, strict=True)])
    history[_ALL_AGENTS] = history.pop(_ALL_AGENTS)
    trim(history, _MOST_AGENTS)
    return durations > thresholds[agent]
