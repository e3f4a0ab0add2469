"""Consistent sampling as OpenTelemetry defines it: keep when randomness R is at least threshold T.

Both are 56-bit numbers that follow from the trace alone, so separate samplers agree.
"""

import re

import numpy as np

from .batch import Batch
from .texts import TEXT, Column

ALWAYS = 0
NEVER = 2**56
UNKNOWN = -1
_OT_FIELD = r"(?:^|,)\s*ot=(?:[^,]*;)?%s(?:[;,\s]|$)"
_RANDOMNESS = re.compile(_OT_FIELD % "rv:([0-9a-f]{14})")
_THRESHOLD = re.compile(_OT_FIELD % "th:([0-9a-f]{1,14})")
_SIGNIFICANT_DIGITS = 6


def threshold_of(share: float) -> int:
    """The threshold that keeps this share of traces, rounded so that it is short to write."""
    if share <= 0:
        return NEVER
    accepted = max(1, round(min(share, 1) * NEVER))
    step = 16 ** max(0, len(f"{accepted:x}") - _SIGNIFICANT_DIGITS + 1)
    return NEVER - round(accepted / step) * step


def threshold_in(trace_state: str) -> int:
    """The T of an earlier sampler, or ALWAYS."""
    return int(found[1].ljust(14, "0"), 16) if (found := _THRESHOLD.search(trace_state)) else ALWAYS


def randomness(batch: Batch) -> Column:
    """Each record's R: the `rv` of its trace state, or else the last 7 bytes of its trace id."""

    def explicit(state: str) -> int:
        return int(found[1], 16) if (found := _RANDOMNESS.search(state)) else -1

    low_half = np.ascontiguousarray(batch.records["trace_id"]).view(">u8")[1::2]
    declared = batch.texts.map(batch.records["trace_state"], explicit, np.int64)
    return np.where(declared >= 0, declared, (low_half & np.uint64(NEVER - 1)).astype(np.int64))


def with_thresholds(batch: Batch, thresholds: Column) -> Batch:
    """Write each span's T into its trace state. ALWAYS leaves the state alone, and UNKNOWN erases T."""
    states = batch.records["trace_state"].copy()
    for threshold in np.unique(thresholds[thresholds != ALWAYS]).tolist():
        rows = (thresholds == threshold) & batch.is_span
        states[rows] = batch.texts.map(states[rows], lambda state, t=threshold: _raised(state, t), TEXT)
    return batch.having(trace_state=states)


def _raised(state: str, threshold: int) -> str:
    members = [member.strip() for member in state.split(",") if member.strip()]
    others = [member for member in members if not member.startswith("ot=")]
    fields = [field for member in members if member.startswith("ot=") for field in member[3:].split(";") if field]
    fields = [field for field in fields if not field.startswith("th:")]
    if 0 <= threshold < NEVER:
        fields.insert(0, "th:" + f"{max(threshold, threshold_in(state)):014x}".rstrip("0"))
    return ",".join(["ot=" + ";".join(fields), *others] if fields else others)
