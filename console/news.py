"""What a release adds to what was known, so that a call counts once however often its trace is released."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..pipeline.batch import Batch
from ..pipeline.stage import Stage
from ..pipeline.table import Table, find, mix
from ..pipeline.texts import Column, numpy
from ..pipeline.traces import assemble
from ..pipeline.vocabulary import Kind

AMOUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cost_usd", "failed")
_REMEMBERED_CALLS = 2**17


def as_it_was(batch: Batch, accounting: Stage) -> Batch | None:
    """The traces as their last release had them. Accounting for them again takes no memory, and outlives a restart."""
    if batch.records["fresh"].all():
        return None
    earlier = assemble(replace(batch, derived={}).take(~batch.records["fresh"]).compact())
    with accounting.lock:
        return accounting.component.process_traces(earlier)


def call_gains(batch: Batch, earlier: Batch | None) -> Table:
    """For each row of `calls`, how much it adds to the number of `calls` and to each of AMOUNTS."""
    calls = batch.derived["calls"]
    gains = _amounts(calls)
    if earlier is None or not len(calls):
        return Table(**gains)
    keys = _keys(batch, "calls", "span_id")
    row = find(_keys(earlier, "calls", "span_id"), keys)
    # A span that has turned out to be a copy hands what it had counted to the span that counts now.
    heir = find(_keys(batch, "calls", "duplicate_of"), keys)
    owner = np.where(heir >= 0, heir, np.arange(len(calls)))[row[row >= 0]]
    before = _amounts(earlier.derived["calls"])
    return Table(**{name: gains[name] - np.bincount(owner, before[name][row >= 0], len(calls)) for name in gains})


def new_scores(batch: Batch, earlier: Batch | None) -> Column:
    keys = _keys(batch, "scores", "record_id")
    return np.ones(len(keys), bool) if earlier is None else find(keys, _keys(earlier, "scores", "record_id")) < 0


def was_a_failed_run(batch: Batch, earlier: Batch | None) -> Column:
    traces = batch.traces
    if earlier is None:
        return np.zeros(len(traces), bool)
    failed_ids = earlier.traces["trace_id"][earlier.traces["has_error"]]
    return traces["had_root"] & (find(traces["trace_id"], failed_ids) >= 0)


def _amounts(calls: Table) -> dict[str, Column]:
    counted = calls["counted"]
    # `fmax` turns an unknown into 0.
    return {"calls": counted.astype(float), **{name: np.fmax(calls[name], 0.0) * counted for name in AMOUNTS}}


def _keys(batch: Batch, name: str, column: str) -> Column:
    table = batch.derived[name]
    return mix(batch.traces["trace_id"][table["trace"]], table[column])


class RecentCalls:
    """Finds the call that two traces record, by the store's rule: one response id, one usage, overlapping times."""

    def __init__(self) -> None:
        self._fingerprint = np.zeros(_REMEMBERED_CALLS, np.uint64)
        self._start, self._end = np.zeros((2, _REMEMBERED_CALLS), np.int64)

    def copies(self, batch: Batch, new: Column) -> Column:
        """The rows of `calls`, among the `new` ones, that repeat a call seen before. The others are remembered."""
        calls = batch.derived["calls"]
        rows = np.flatnonzero(new & (calls["response_id"] != 0) & (calls["kind"] != int(Kind.tool)))
        if not len(rows):
            return rows
        usage = (calls[name][rows].view(np.uint64) for name in ("input_tokens", "output_tokens"))
        fingerprint = mix(_last_bytes(batch.texts.take(calls["response_id"][rows])), *usage)
        start, end = calls["start"][rows], calls["end"][rows]
        slot = (fingerprint >> np.uint64(32)).astype(np.int64) % _REMEMBERED_CALLS

        def matches() -> Column:
            same = np.flatnonzero(self._fingerprint[slot] == fingerprint)
            return same[(start[same] < self._end[slot[same]]) & (self._start[slot[same]] < end[same])]

        is_copy = np.zeros(len(rows), bool)
        is_copy[matches()] = True
        self._fingerprint[slot], self._start[slot], self._end[slot] = fingerprint, start, end
        # Of twins in this very batch, the one that was written last stands for both.
        written = np.empty(_REMEMBERED_CALLS, np.int32)
        written[slot] = np.arange(len(rows))
        twins = matches()
        is_copy[twins[written[slot[twins]] != twins]] = True
        return rows[is_copy]


def _last_bytes(ids: pa.Array) -> Column:
    """Providers' ids end in their random part. Hashing all of each would cost more than the rest of the counting."""
    padded = pc.call_function("ascii_lpad", [ids.view(pa.large_string())], pc.PadOptions(8))
    ends = pc.call_function("binary_slice", [padded.view(pa.large_binary())], pc.SliceOptions(-8, 2**31))
    return numpy(ends.cast(pa.binary(8))).view(np.uint64)
