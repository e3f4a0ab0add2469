"""Where a run's time and money went: the critical path, parallelism, and the cost of work that came to nothing."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...pipeline.texts import Column
from ...pipeline.vocabulary import Kind
from ..accounting.tree import nearest_above
from .declared import Declared
from .spans import CLOCK_SLACK, Spans

WORK = (Kind.model, Kind.embedding, Kind.tool, Kind.retrieval, Kind.rerank, Kind.memory)


def measure(spans: Spans, declared: Declared, rejected: Sequence[int]) -> dict[str, Column]:
    """Columns of `traces`, unknown for those not kept. `rejected` are the sub-agents whose results were not used."""
    measures = {
        "approval_wait_ms": _approval_waits(spans),
        "parallelism": _parallelism(spans),
        "wasted_cost_usd": _wasted_costs(spans, declared, rejected),
    }
    return {name: np.where(spans.batch.traces["kept"], column, np.nan) for name, column in measures.items()}


def critical_path(spans: Spans, trace: int) -> dict[int, float]:
    """Each span's own time on it, in ms. From a span's end, step back to the child that finished last before that."""
    rows = np.arange(*spans.bounds(trace))
    start, end = (dict(zip(rows.tolist(), times[rows].tolist(), strict=True)) for times in (spans.start, spans.end))
    children: defaultdict[int, list[int]] = defaultdict(list)
    for row in sorted(rows[spans.timed[rows]].tolist(), key=lambda row: -end[row]):
        children[spans.parent.item(row)].append(row)
    own: dict[int, float] = {}
    pending = [(-1, 0, 2**63)]
    while pending:
        row, begin, cursor = pending.pop()
        idle = 0
        for child in children[row]:
            # One that was still at work when the next began was not waited for, unless it outlived its parent.
            # A little overlap is allowed: a tool may start while the answer that asks for it still streams.
            overlap = CLOCK_SLACK + (end[child] - start[child]) // 10
            waited_for = end[child] - cursor <= overlap or cursor >= end.get(row, 2**63)
            if start[child] < cursor and end[child] > begin and waited_for:
                stop = min(end[child], cursor)
                idle, cursor = idle + cursor - stop, max(start[child], begin)
                pending.append((child, cursor, stop))
        if row >= 0:
            own[row] = (idle + cursor - begin) / 1e6
    return own


def critical_work(spans: Spans, trace: int) -> dict[int, float]:
    """The critical path's ms, by the step that was at work."""
    spent: defaultdict[int, float] = defaultdict(float)
    for row, ms in critical_path(spans, trace).items():
        spent[_at_work(spans, row)] += ms
    return spent


def _at_work(spans: Spans, row: int) -> int:
    """An HTTP request inside a model call is the model's time."""
    if spans.kind.item(row) in (Kind.other, Kind.chain):
        above = spans.enclosing(row, *WORK, Kind.approval, Kind.agent)
        return above if above >= 0 and spans.kind[above] != Kind.agent else row
    return spans.original.item(row)


def _approval_waits(spans: Spans) -> Column:
    waits = np.zeros(len(spans.batch.traces))
    for trace in set(spans.trace[spans.of_kind(Kind.approval)].tolist()):
        path = critical_work(spans, trace)
        waits[trace] = sum(ms for row, ms in path.items() if spans.kind.item(row) == Kind.approval)
    return waits


def _parallelism(spans: Spans) -> Column:
    """How many calls were at work on average, while any was."""
    is_work = np.zeros(len(spans.trace) + 1, bool)
    is_work[spans.of_kind(*WORK)] = True
    rows = np.flatnonzero(is_work[:-1] & spans.timed)
    above = nearest_above(spans.parent, is_work[:-1])[rows]
    # A tool that runs a sub-agent only waits. A model call around its tools was at work all the same.
    in_model = (above >= 0) & (spans.kind[above] == int(Kind.model))
    is_work[above[~in_model]] = False
    rows = rows[is_work[rows] & ~in_model]
    traces, trace = spans.batch.traces, spans.trace[rows]
    # In µs, on a line where the traces lie end to end, so that one running maximum serves them all.
    lengths = np.zeros(len(traces), np.int64)
    start, end = ((times[rows] - traces["start"][trace]) // 1000 for times in (spans.start, spans.end))
    np.maximum.at(lengths, trace, end)
    offset = (np.cumsum(lengths) - lengths)[trace]
    reached = np.maximum.accumulate(np.append(0, end + offset))[:-1] - offset
    busy = np.bincount(trace, np.maximum(end - np.maximum(start, reached), 0), len(traces))
    return np.bincount(trace, end - start, len(traces)) / np.where(busy, busy, np.nan)


def _wasted_costs(spans: Spans, declared: Declared, rejected: Sequence[int]) -> Column:
    """Of calls that failed or were cancelled, or were part of a subtask that did or whose result was rejected."""
    calls, count = spans.calls, len(spans.batch.traces)
    if not len(calls):
        return np.full(count, np.nan)
    priced = np.flatnonzero(calls["counted"] & ~np.isnan(calls["cost_usd"]))
    rows = calls["row"][priced]
    given_up = np.zeros(len(spans.trace), bool)
    tasks = spans.of_kind(Kind.model, Kind.embedding, Kind.tool, Kind.agent)
    given_up[tasks] = spans.failed[tasks] & (spans.parent[tasks] >= 0)
    given_up[rows] |= spans.batch.texts.map(calls["stop_reason"][priced], "cancelled".__eq__, bool)
    given_up[[row for row, *_ in declared.having("delegation.failure.type") if spans.kind[row] == Kind.agent]] = True
    given_up[list(rejected)] = True
    wasted = spans.failed[rows] | given_up[rows]
    if given_up.any():
        wasted |= nearest_above(spans.parent, given_up)[rows] >= 0
    trace = spans.trace[rows]
    sums = np.bincount(trace, calls["cost_usd"][priced] * wasted, count)
    return np.where(np.bincount(trace, minlength=count), sums, np.nan)
