"""What a comparison of two runs reports."""

from datetime import datetime
from typing import Literal

import msgspec

from ..transcript.differences import Difference
from .totals import Change


class Side(msgspec.Struct):
    """A step as one run has it."""

    kind: str
    name: str
    summary: str
    """A model's tool calls or answer, or a tool's arguments, cut short."""
    trace_id: str
    span_id: str | None
    """None for a tool call that only the messages tell of."""
    failed: bool | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    duration_ms: float | None


class AlignedStep(msgspec.Struct):
    number: int
    status: Literal["same", "changed", "diverged", "only_a", "only_b"]
    """`changed`: something differed, but the step did the same."""
    a: Side | None
    b: Side | None
    going_in: list[Difference]
    """Those that no earlier step has reported."""
    coming_out: list[Difference]


class Divergence(msgspec.Struct):
    step: int
    summary: str
    a: Side | None
    b: Side | None
    """Where only one run has the step, the other's side is what it did instead, if anything."""
    coming_out: list[Difference]
    going_in: list[Difference]
    """All that differed up to here."""


class Head(msgspec.Struct):
    trace_id: str
    name: str
    start_time: datetime
    has_error: bool


class RunDiff(msgspec.Struct):
    a: Head
    b: Head
    divergence: Divergence | None
    totals: dict[str, Change]
    """model_calls, tool_calls, input_tokens, output_tokens, tokens, cost_usd and duration_ms."""
    steps: list[AlignedStep]
    notes: list[str]
    """What could not be compared, and why."""
