"""The options of each type of policy that holds no other policies."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ...pipeline.ottl import ErrorMode, EventCondition, SpanCondition
from ...pipeline.settings import Duration, Settings, Word, checked_pattern, needless


class Bounds(Settings):
    min: float = float("-inf")
    """Matches from this value on."""
    max: float = float("inf")
    """Matches up to this value."""

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if not {"min", "max"} & self.model_fields_set:
            raise ValueError("set `min`, `max` or both")
        return self


class Score(Bounds):
    name: str | None = None
    """Only evaluations of this name."""


class Share(Settings):
    sampling_percentage: float = Field(ge=0, le=100)
    """The share of traces to keep. Every sampler picks the same ones."""
    hash_salt: str = ""
    """Picks other traces than samplers without this salt do."""


class Latency(Settings):
    threshold_ms: float = Field(default=0, ge=0)
    """Matches traces that last at least this long, from their earliest start to their latest end."""
    upper_threshold_ms: float = Field(default=0, ge=0)
    """If set, only those that last no longer than this."""


class LatencyPercentile(Settings):
    percentile: float = Field(default=95, gt=0, lt=100)
    """Matches traces slower than this percentile of recent ones of the same agent, or else root span name."""
    window: int = Field(default=1000, ge=10, le=100_000)
    """How many recent traces of each agent are remembered."""
    min_traces: int = Field(default=50, ge=2)
    """An agent with fewer is measured against all agents together."""
    cold_threshold: Duration = 60
    """What is slow while all agents together have fewer."""


class StatusCode(Settings):
    status_codes: list[Literal["UNSET", "OK", "ERROR"]] = Field(min_length=1)
    """Matches traces with a span of one of these statuses. The `error` type also finds failures that status hides."""


class Attribute(Settings):
    key: str
    """Of a span or its resource."""
    invert_match: bool = False
    """Match the traces that have no such span."""


class StringAttribute(Attribute):
    values: list[Word] = Field(min_length=1)
    """Any of these. They are compared with redacted values."""
    enabled_regex_matching: bool = False
    """Take the values for RE2 patterns."""

    collector_options = [needless("cache_max_size", "each distinct value is matched once")]

    @model_validator(mode="after")
    def _patterns_compile(self) -> Self:
        for pattern in self.values if self.enabled_regex_matching else ():
            checked_pattern(pattern)
        return self


class NumericAttribute(Attribute):
    min_value: float = float("-inf")
    """Matches from this value on."""
    max_value: float = float("inf")
    """Matches up to this value."""


class BooleanAttribute(Attribute):
    value: bool
    """The value to match."""


class SpanCount(Settings):
    min_spans: int = 0
    """Matches from this many spans on."""
    max_spans: int = 0
    """If set, up to this many."""


class TraceState(Settings):
    key: str
    """A member of a span's trace state."""
    values: list[Word] = Field(min_length=1)
    """Any of these."""


class OttlCondition(Settings):
    span: list[SpanCondition] = []
    """Matches traces with a span that meets any of these."""
    spanevent: list[EventCondition] = []
    """Or with a span event that does."""
    error_mode: ErrorMode = "ignore"
    """A condition that cannot be evaluated is false. With `propagate`, its trace does not match at all."""

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not (self.span or self.spanevent):
            raise ValueError("list conditions under `span` or `spanevent`")
        return self


class RateLimiting(Settings):
    spans_per_second: float = Field(gt=0)
    """Matches traces for as long as this budget lasts."""
    burst_capacity: float | None = Field(default=None, gt=0)
    """The most that the budget can save up. Twice the rate if unset."""


class BytesLimiting(Settings):
    bytes_per_second: float = Field(gt=0)
    """Matches traces for as long as this budget of attribute bytes lasts."""
    burst_capacity: float | None = Field(default=None, gt=0)
    """The most that the budget can save up. Twice the rate if unset."""
