"""For span processors that may stand on either side of the spool."""

import numpy as np

from ..pipeline.batch import Batch
from ..pipeline.texts import Column
from ..pipeline.traces import Earlier, any_record


def is_spooled(batch: Batch) -> bool:
    return "traces" in batch.derived


def own_records(batch: Batch) -> Column:
    """Behind the spool, logs travel with their traces, but have been through a pipeline of their own."""
    return batch.is_span if is_spooled(batch) else np.ones(len(batch), bool)


def without(batch: Batch, dropped: Column, reason: str) -> Batch:
    """Behind the spool, a trace that would lose every span is marked as not kept instead, and so keeps its totals."""
    if not dropped.any():
        return batch
    if not is_spooled(batch):
        return batch.take(~dropped)
    traces, losing, keeping = batch.traces, any_record(batch, dropped), any_record(batch, batch.is_span & ~dropped)
    emptied = losing & ~keeping & (traces["earlier"] != Earlier.KEPT)
    reasons = np.where(emptied & traces["kept"], batch.texts.add_one(reason), traces["keep_reason"])
    judged = batch.deriving(traces=traces.having(kept=traces["kept"] & ~emptied, keep_reason=reasons))
    return judged.take(~dropped | emptied[batch.records["trace"]])
