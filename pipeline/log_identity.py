"""Logs and metric points have no id of their own. This gives each one that is the same when its request is resent."""

import numpy as np

from .batch import Batch
from .content import digests
from .table import mix, run_starts


def identify_logs(batch: Batch) -> Batch:
    """Set the logs' `record_id`. Run it after redaction: a hash of raw PII can be guessed at."""
    records, attributes = batch.records, batch.attributes
    if batch.is_span.all():
        return batch
    content = np.zeros(len(batch), np.uint64)
    pairs = mix(digests(batch.texts, attributes["key"]), digests(batch.texts, attributes["value"]))
    np.add.at(content, attributes["record"], pairs)
    if "number" in (events := batch.events):
        np.add.at(content, events["record"], mix(digests(batch.texts, events["name"]), events["number"]))
    texts = (digests(batch.texts, records[name]) for name in ("name", "resource", "scope"))
    content = mix(content, records["trace_id"], *texts, *(records[n] for n in ("span_id", "start", "end", "severity")))
    # Equal logs within one request are separate logs, so they are numbered.
    order = np.lexsort((content, records["request"]))
    starts = run_starts(content[order], records["request"][order])
    occurrence = np.empty(len(batch), np.int64)
    occurrence[order] = np.arange(len(batch)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
    return batch.having(record_id=np.where(batch.is_span, records["record_id"], mix(content, occurrence)))
