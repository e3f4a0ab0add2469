"""From the spooled records of some traces to what the exporters get, and what the ledger remembers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .assembly import NS, OpenTrace, Traces
from .batch import NO_TRACE, Batch
from .spool.ledger import Released
from .spool.settings import SpoolSettings
from .stage import Stage
from .table import Table
from .texts import TEXT
from .traces import Earlier, assemble
from .turns import turn

_NEVER_RELEASED = Released((), 0, 0, False, 0, 0, False, "", False, 0)


class Outcome(NamedTuple):
    output: Batch | None
    released: dict[bytes, Released]
    reopen: list[bytes]
    """Other traces that a processor wants to judge again. It lists them in a derived table `reopen`."""
    flow: dict[str, int]
    """What became of the records that were waiting and are not in the output."""
    judged: Batch | None = None
    """Every trace whatever its verdict. `fresh` marks what arrived since its last release, `had_root` is as of then."""


def release(
    spooled: Batch | None, traces: Traces, stages: Sequence[Stage], settings: SpoolSettings, now: int
) -> Outcome:
    waiting = sum(state.records for state in traces.values())
    if spooled is None:
        return Outcome(None, {}, [], {"damaged": waiting})
    with turn():
        batch = assemble(spooled)
    resent, received_through = len(spooled) - len(batch), int(spooled.records["received"].max())
    del spooled  # It is as large as the batch.
    trace_ids: list[bytes] = batch.traces["trace_id"].tolist()
    states = [traces[trace_id] for trace_id in trace_ids]
    past = _past(states, batch)
    batch = batch.deriving(
        traces=batch.traces.having(
            earlier=past["earlier"],
            version=np.maximum(past["version"] + 1, now),
            earlier_reason=past["keep_reason"],
            incomplete=past["lost_detail"],
            had_root=past["had_root"],
        )
    )
    is_new = batch.records["received"] > past["received_through"][batch.records["trace"]]
    batch, arrived = batch.having(fresh=is_new), int(is_new.sum())

    for stage in stages:
        batch = stage.after_spool(batch)
    batch = _with_final_verdicts(batch)
    kept = batch.traces["kept"]
    is_new, is_kept = batch.records["fresh"], kept[batch.records["trace"]]
    is_rescued = (kept & (past["earlier"] == Earlier.DROPPED))[batch.records["trace"]] & ~is_new
    duplicates = min(resent, waiting - arrived)
    flow = {
        "duplicate": duplicates,
        "damaged": waiting - arrived - duplicates,
        "filtered": arrived - int(is_new.sum()),
        "sampled_out": int((is_new & ~is_kept).sum()),
        "rescued": int(is_rescued.sum()),
    }
    spans = Table(trace=batch.records["trace"], id=batch.records["span_id"]).take(batch.is_span)
    derived = {**batch.derived, "spans": spans}
    reopen = derived.pop("reopen")["trace_id"].tolist() if "reopen" in derived else []
    output = replace(batch.having(fresh=is_new | is_rescued), derived=derived)
    released = _remember(batch, states, past, received_through, settings, now)
    if not kept.all():
        return Outcome(output.take(is_kept), released, reopen, flow, batch)
    output = output.compact()  # Here the old texts can be let go, which they cannot while it is written.
    return Outcome(output, released, reopen, flow, output.having(fresh=is_new))


def _past(states: list[OpenTrace], batch: Batch) -> Table:
    """What each trace's last release bears on this one."""
    count = len(states)
    past = Table(
        earlier=np.zeros(count, np.uint8),
        version=np.zeros(count, np.int64),
        received_through=np.zeros(count, np.int64),
        keep_reason=np.zeros(count, TEXT),
        lost_detail=np.array([state.damaged or state.overflowed for state in states]),
        had_root=np.zeros(count, bool),
    )
    reasons = {}
    for row, state in enumerate(states):
        if earlier := state.earlier:
            dropped = Earlier.DROPPED if state.continues else Earlier.DROPPED_AND_GONE
            past["earlier"][row] = verdict = Earlier.KEPT if earlier.kept else dropped
            past["version"][row] = earlier.version
            past["received_through"][row] = earlier.received_through if state.continues else 0
            past["lost_detail"][row] |= earlier.lost_detail or verdict == Earlier.DROPPED_AND_GONE
            past["had_root"][row] = earlier.has_root
            reasons[row] = earlier.keep_reason
    if reasons:
        past["keep_reason"][list(reasons)] = batch.texts.add(list(reasons.values()))
    return past


def _with_final_verdicts(batch: Batch) -> Batch:
    """Kept never turns into dropped, and logs outside any trace are not sampled."""
    traces = batch.traces
    stays = ~traces["kept"] & (traces["earlier"] == Earlier.KEPT)
    kept = traces["kept"] | stays | (traces["trace_id"] == np.void(NO_TRACE))
    reason = np.where(stays, traces["earlier_reason"], traces["keep_reason"])
    return batch.deriving(traces=traces.having(kept=kept, keep_reason=reason, incomplete=traces["incomplete"] & kept))


def _remember(
    batch: Batch, states: list[OpenTrace], past: Table, received_through: int, settings: SpoolSettings, now: int
) -> dict[bytes, Released]:
    traces, released = batch.traces, {}
    grace_until = {True: now + int(settings.grace * NS), False: now + int(settings.rootless_grace * NS)}
    for trace_id, state, version, kept, reason, lost_detail in zip(
        traces["trace_id"].tolist(),
        states,
        traces["version"].tolist(),
        traces["kept"].tolist(),
        batch.texts.strings_of(traces["keep_reason"]),
        past["lost_detail"].tolist(),
        strict=True,
    ):
        earlier = state.earlier or _NEVER_RELEASED
        has_root = state.has_root or earlier.has_root
        released[trace_id] = Released(
            entries=() if trace_id == NO_TRACE else state.all_entries,
            records=state.records + (earlier.records if state.continues else 0),
            size=state.total_size,
            has_root=has_root,
            received_through=received_through,
            version=version,
            kept=kept,
            keep_reason=reason,
            lost_detail=lost_detail,
            grace_until=0 if trace_id == NO_TRACE else grace_until[has_root],
        )
    return released
