"""Whole traces, as trace processors see them.

Records are sorted by trace, then spans before logs, then start, then id, whatever order they came in.
No record occurs twice, and equal texts have equal ids.

`traces`, a row per trace:
    trace_id
    start, end        ns: the earliest and latest believable times of its spans, else its arrival
    span_count        0 for a trace of which only logs are known
    has_root
    has_error         some span failed
    name, service     text: of the root, or else of the first span
    kept, keep_reason     whether its detail is stored, and why or why not; a sampler sets them
    earlier, earlier_reason   the verdict of its last release, as an Earlier, and that verdict's reason
    part              tells apart the parts of a trace that could not be assembled at once
    version           rises with each release
    incomplete        some of its records, or of what is derived from them, are known to be missing
"""

from enum import IntEnum

import numpy as np

from .batch import STATUS_ERROR, Batch
from .table import Table, factorize, find, mix, offsets_of, run_starts
from .texts import TEXT, Column

_HAS_REMOTE_PARENT = 0x300
_YEAR_2000 = 946_684_800 * 10**9
_YEAR_2100 = 4_102_444_800 * 10**9


class Earlier(IntEnum):
    NONE = 0
    KEPT = 1
    DROPPED = 2
    """Its records are all still here, so keeping it now keeps it whole."""
    DROPPED_AND_GONE = 3


def assemble(batch: Batch) -> Batch:
    """Sort a batch into traces, all kept. Of a record that came twice, the first stays."""
    records = batch.records
    trace_ids, trace = factorize(records["trace_id"])
    identity = mix(trace, records["signal"], records["record_id"])
    received = records.get("received", np.int64)
    rows = np.arange(len(batch))
    if not run_starts(np.sort(identity)).all():
        by_identity = np.lexsort((received, identity))
        rows = by_identity[run_starts(identity[by_identity])]
    rows = rows[_order(trace[rows] * 4 + records["signal"][rows], records["start"][rows], records["record_id"][rows])]
    batch = batch.having(trace=trace, received=received, fresh=np.ones(len(batch), bool)).take(rows).deduplicate()
    return batch.deriving(traces=_summarize(batch, trace_ids))


def _order(group: Column, start: Column, record_id: Column) -> Column:
    # Two plain sorts take a quarter of the time of `lexsort`.
    by_start = np.argsort(start)
    order = by_start.take(np.sort(group.take(by_start) << 32 | np.arange(len(start))) & 0xFFFFFFFF)
    tied = not run_starts(group[order], start[order]).all()
    return np.lexsort((record_id, start, group)) if tied else order


def _summarize(batch: Batch, trace_ids: Column) -> Table:
    records, count = batch.records, len(trace_ids)
    trace = records["trace"]
    firsts = offsets_of(trace, count)[:-1]
    timed = batch.is_span & has_believable_times(records)
    latest = np.iinfo(np.int64).max
    start = np.minimum.reduceat(np.where(timed, records["start"], latest), firsts)
    end = np.maximum.reduceat(np.where(timed, records["end"], 0), firsts)
    arrival = np.minimum.reduceat(records["received"], firsts)
    roots = np.flatnonzero(is_root(records) & batch.is_span)
    # A span with no parent at all outranks one whose parent is merely remote; then the earliest wins.
    roots = roots[np.argsort(records["parent_span_id"][roots] != 0, kind="stable")][::-1]
    named_by = firsts.copy()
    named_by[trace[roots]] = roots
    return Table(
        trace_id=trace_ids,
        start=np.where(start == latest, arrival, start),
        end=np.where(start == latest, arrival, end),
        span_count=np.bincount(trace[batch.is_span], minlength=count),
        has_root=np.bincount(trace[roots], minlength=count) > 0,
        has_error=np.bincount(trace[failed(batch)], minlength=count) > 0,
        name=records["name"][named_by],
        service=records["service"][named_by],
        kept=np.ones(count, bool),
        keep_reason=np.full(count, batch.texts.add_one("all")),
        earlier=np.zeros(count, np.uint8),
        earlier_reason=np.zeros(count, TEXT),
        part=arrival,
        version=arrival,
        incomplete=np.zeros(count, bool),
    )


def is_root(records: Table) -> Column:
    return (records["parent_span_id"] == 0) | (records["flags"] & _HAS_REMOTE_PARENT == _HAS_REMOTE_PARENT)


def has_believable_times(records: Table) -> Column:
    return is_believable(records["start"]) & is_believable(records["end"]) & (records["end"] >= records["start"])


def is_believable(time: Column) -> Column:
    return (time >= _YEAR_2000) & (time < _YEAR_2100)


def any_record(batch: Batch, mask: Column) -> Column:
    """A mask of the traces that have one of these records."""
    return np.bincount(batch.records["trace"][mask], minlength=len(batch.traces)) > 0


def failed(batch: Batch) -> Column:
    """A mask of the spans that failed, by their status or as `normalize` found."""
    return batch.is_span & ((batch.records["status"] == STATUS_ERROR) | batch.records.get("failed", bool))


def parents(batch: Batch) -> Column:
    """For each span the row of its parent, and for each log the row of its span, or -1.

    Following these always ends: the spans of a parent cycle have none.
    """
    records, spans = batch.records, np.flatnonzero(batch.is_span)
    wanted = np.where(batch.is_span, records["parent_span_id"], records["span_id"])
    found = find(mix(records["trace"], wanted), mix(records["trace"][spans], records["span_id"][spans]))
    parent = np.append(spans, -1)[found]
    far_ancestor, _ = _climb(parent)
    parent[far_ancestor[far_ancestor >= 0]] = -1
    return parent


def depths(parent: Column) -> Column:
    """How many ancestors each row has."""
    return _climb(parent)[1]


def _climb(parent: Column) -> tuple[Column, Column]:
    """Jump upwards in doubling steps. A row that has not left the tree by the end stands in a cycle."""
    ancestor = np.append(parent, -1)
    steps = (ancestor >= 0).astype(np.int64)
    for _ in range(len(parent).bit_length()):
        if (ancestor < 0).all():
            break
        steps += steps[ancestor]
        ancestor = ancestor[ancestor]
    return ancestor[:-1], steps[:-1]
