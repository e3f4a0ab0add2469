"""The `tail_sampling` processor's settings. A policy is `{name, type, <type>: {options}}`, as in the Collector."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ...pipeline.settings import Duration, Settings, needless, unsupported
from .options import (
    BooleanAttribute,
    Bounds,
    BytesLimiting,
    Latency,
    LatencyPercentile,
    NumericAttribute,
    OttlCondition,
    RateLimiting,
    Score,
    Share,
    SpanCount,
    StatusCode,
    StringAttribute,
    TraceState,
)


class And(Settings):
    and_sub_policy: list[Policy] = Field(min_length=1)
    """Matches where all of these do."""


class Not(Settings):
    not_sub_policy: Policy
    """Matches where this does not."""


class Drop(Settings):
    drop_sub_policy: list[Policy] = Field(min_length=1)
    """Where all of these match, the trace is dropped whatever else matches."""


class Allocation(Settings):
    policy: str
    """A sub-policy's name."""
    percent: float = Field(ge=0, le=100)
    """Its share of the budget."""


class Composite(Settings):
    max_total_spans_per_second: float = Field(gt=0)
    """The budget that the sub-policies share."""
    composite_sub_policy: list[Policy] = Field(min_length=1)
    """The first that matches a trace pays for it."""
    policy_order: list[str] = []
    """The order in which they are tried, if not as listed."""
    rate_allocation: list[Allocation] = []
    """Those left out get an equal share."""


PolicyType = Literal[
    "always_sample", "error", "head", "probabilistic", "latency", "latency_percentile", "cost", "tokens", "steps",
    "repeated_tool_calls", "score", "status_code", "string_attribute", "numeric_attribute", "boolean_attribute",
    "span_count", "trace_state", "trace_flags", "ottl_condition", "rate_limiting", "bytes_limiting", "and", "not",
    "drop", "composite",
]  # fmt: skip
_WITHOUT_OPTIONS = ("always_sample", "error", "trace_flags")


class Policy(Settings):
    name: str = ""
    """Stored as the `keep_reason` of the traces that it decides. The type, if unset."""
    type: PolicyType
    """`always_sample`, `error` and `trace_flags` (a span's sampled flag) take no options; others, under their name."""
    head: Share | None = None
    """A share of all traces. A `probabilistic` policy beside it then keeps its share of the rest."""
    probabilistic: Share | None = None
    """A share of traces."""
    latency: Latency | None = None
    """A fixed duration."""
    latency_percentile: LatencyPercentile | None = None
    """A duration that follows recent traffic."""
    cost: Bounds | None = None
    """The trace's cost in USD."""
    tokens: Bounds | None = None
    """The trace's input and output tokens together."""
    steps: Bounds | None = None
    """The trace's model and tool calls together."""
    repeated_tool_calls: Bounds | None = None
    """The most times that one tool was called with the same arguments."""
    score: Score | None = None
    """Any evaluation score of the trace."""
    status_code: StatusCode | None = None
    """A span's status."""
    string_attribute: StringAttribute | None = None
    """An attribute's text."""
    numeric_attribute: NumericAttribute | None = None
    """An attribute's number."""
    boolean_attribute: BooleanAttribute | None = None
    """An attribute's truth."""
    span_count: SpanCount | None = None
    """The trace's size."""
    trace_state: TraceState | None = None
    """A span's trace state."""
    ottl_condition: OttlCondition | None = None
    """Conditions on spans and their events."""
    rate_limiting: RateLimiting | None = None
    """A budget of spans."""
    bytes_limiting: BytesLimiting | None = None
    """A budget of bytes."""
    and_: And | None = Field(default=None, alias="and")
    """Several policies at once."""
    not_: Not | None = Field(default=None, alias="not")
    """A policy reversed."""
    drop: Drop | None = None
    """Traces never to keep."""
    composite: Composite | None = None
    """Policies that share a budget."""

    @model_validator(mode="before")
    @classmethod
    def _options_default(cls, data: Any) -> Any:
        is_plain = isinstance(data, dict) and data.get("type") == "latency_percentile"
        return {**data, "latency_percentile": data.get("latency_percentile") or {}} if is_plain else data

    @model_validator(mode="after")
    def _options_fit_the_type(self) -> Self:
        if strays := {name.rstrip("_") for name in self.model_fields_set} - {"name", "type", self.type}:
            raise ValueError(f"a policy of type {self.type} takes no `{min(strays)}` options")
        if self.type not in _WITHOUT_OPTIONS and self.options is None:
            raise ValueError(f"a policy of type {self.type} needs its options under `{self.type}`")
        return self

    @property
    def options(self) -> Any:
        return getattr(self, self.type, None) or getattr(self, f"{self.type}_", None)


class TailSamplingSettings(Settings):
    """Decides which traces' detail is kept. After `accounting`, totals stay exact at any rate."""

    policies: list[Policy] = Field(min_length=1)
    """A trace is kept if any matches and no `drop` does."""
    max_traces_per_second: float | None = Field(default=None, gt=0)
    """A cap on kept traces. Those with an error are kept beyond it."""
    keep_sessions: bool = False
    """Keep all traces of a session if one is kept, and take shares of sessions rather than of traces."""
    keep_linked: bool = False
    """Keep traces that link to a kept one, or that a kept one links to."""
    dry_run: bool = False
    """Keep everything, and record in `keep_reason` what would have been dropped."""
    decision_wait: Duration | None = None
    """Decide this long after a trace's first span. It sets `idle_wait` and `root_wait` of `service.spool`."""
    decision_wait_after_root_received: Duration = 0
    """If set, decide sooner, once the root has arrived and the trace has been quiet this long. It sets `root_wait`."""

    collector_options = [
        needless(
            "num_traces expected_new_traces_per_sec block_on_overflow maximum_trace_size_bytes tail_storage num_shards "
            "drop_pending_traces_on_shutdown",
            "traces wait on disk, across restarts, and none is dropped for room; `service.spool` has the limits",
        ),
        needless("decision_cache", "verdicts are kept on disk, for `service.spool.verdict_memory`"),
        needless("sample_on_first_match", "each policy is tried on all traces at once"),
        unsupported("sampling_strategy", "remove it, as policies always see whole traces", ["trace-complete"]),
    ]

    @property
    def spool_waits(self) -> dict[str, float]:
        root_wait = self.decision_wait_after_root_received or self.decision_wait
        return {name: wait for name, wait in (("idle_wait", self.decision_wait), ("root_wait", root_wait)) if wait}

    def remarks(self) -> Iterator[tuple[str, str]]:
        if len(self.policies) > 1 and any(getattr(policy.options, "invert_match", False) for policy in self.policies):
            yield "policies", "`invert_match` does not veto the other policies. To rule traces out, use the type `drop`"
