"""Reads the records of chosen traces back out of the entries that they arrived in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from ..assembly import OpenTrace, Traces
from ..batch import TRACE_ID, Batch
from ..table import find
from .segments import Segments

_OVERHEAD_OF_A_TRACE = 1000


def gather(segments: Segments, traces: Traces) -> Batch | None:
    """Marks the traces that have lost records to damage."""
    wanted: dict[int, list[bytes]] = defaultdict(list)
    for trace_id, state in traces.items():
        for address in state.all_entries:
            wanted[address].append(trace_id)

    def part(address: int) -> Batch | None:
        if (batch := segments.read(address)) is None:
            for trace_id in wanted[address]:
                traces[trace_id].damaged = True
            return None
        return batch.take(find(batch.records["trace_id"], np.frombuffer(b"".join(wanted[address]), TRACE_ID)) >= 0)

    size = sum(state.total_size for state in traces.values())
    return Batch.concat(filter(None, map(part, sorted(wanted))), size) or None


def in_groups(traces: Iterable[tuple[bytes, OpenTrace]], size: int) -> Iterator[Traces]:
    """Each group ends with the trace that brings it to `size` bytes."""
    group, filled = {}, 0
    for trace_id, state in traces:
        group[trace_id] = state
        if (filled := filled + state.total_size + _OVERHEAD_OF_A_TRACE) >= size:
            yield group
            group, filled = {}, 0
    if group:
        yield group
