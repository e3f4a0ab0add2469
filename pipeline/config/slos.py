"""The `slos` section."""

from collections.abc import Iterator
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..headers import Headers
from ..settings import Duration, Settings, Word
from ..tls import ClientTls
from .slo_language import Comparison, Condition, Metric, read_condition, read_metric, read_multiple, read_target

_HOUR, _DAY = 3600, 86400


def _checked_window(seconds: float) -> float:
    if not 1 <= seconds <= 400 * _DAY:
        raise ValueError("expected a duration from 1s to 400d")
    return seconds


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.port == 0:
        raise ValueError("expected a URL without credentials, as in https://host:9093")
    return url


def _target(text: Any, info: ValidationInfo) -> Comparison | None:
    """Nothing where the name is wrong, which is reported by itself."""
    return read_target(info.data["name"], text) if "name" in info.data else None


Window = Annotated[Duration, AfterValidator(_checked_window)]
Url = Annotated[str, AfterValidator(_checked_url)]


class Rule(Settings):
    agent: Word | None = None
    """Count only this agent's runs and calls."""
    model: Word | None = None
    """Count only calls of this model, as requested or as answered, and the runs that made one."""
    service: Word | None = None
    """Count only this service's runs and calls."""
    tool: Word | None = None
    """Count only calls of this tool, and the runs that made one."""
    score: Word | None = None
    """The name of the score that `quality_score` reads, on whatever scale it has."""
    min_events: int = Field(default=1, ge=1)
    """A window with fewer runs or calls than this has no data."""
    severity: Word = "warning"
    """The alert's `severity` label."""
    runbook: str | None = None
    """The alert's `runbook_url` annotation."""

    @property
    def filters(self) -> dict[str, str]:
        return {
            name: value for name in ("agent", "model", "service", "tool", "score") if (value := getattr(self, name))
        }


class Objective(Rule):
    name: Annotated[Metric, PlainValidator(read_metric, json_schema_input_type=str)]
    """The metric, such as `agent_run_cost_p99`."""
    target: Annotated[Comparison, PlainValidator(_target, json_schema_input_type=str)]
    """What it should be, such as `"<= $0.20"`, `"<= 10s"` or `">= 0.85"`."""
    window: Window
    """How far back it is measured."""
    error_budget_burn_rate_alert: Annotated[float, PlainValidator(read_multiple, json_schema_input_type=str)] | None = (
        None
    )
    """Page when bad events come this many times as fast as the target allows, such as `2x`."""
    burn_rate_window: Window | None = None
    """How far back the burn rate is measured. By default, a twelfth of `window`."""
    no_data_alert: bool = False
    """Also send an alert while the window has no data."""

    @field_validator("error_budget_burn_rate_alert")
    @classmethod
    def _can_burn(cls, multiple: float | None, info: ValidationInfo) -> float | None:
        if multiple and (target := info.data.get("target")):
            if not (budget := target.error_budget):
                raise ValueError(
                    "this target has no error budget; that takes a percentile, or a rate above 0 and below 1"
                )
            if round(multiple * budget, 9) > 1:
                raise ValueError(
                    f"with {budget:.0%} of events allowed to be bad, {1 / budget:.3g}x is the fastest burn"
                )
        return multiple


class CrossAxisAlert(Rule):
    condition: Annotated[Condition, PlainValidator(read_condition, json_schema_input_type=str)]
    """Comparisons joined by AND and OR, such as `cost_p99 > 3x baseline AND quality_score_p95 < 0.7`."""
    name: Word | None = None
    """The alert's name. By default, the condition."""
    window: Window | None = None
    """How far back its metrics are measured. By default each as in its objective, or else for an hour."""
    baseline: Window = 7 * _DAY
    """How much time before the window makes the baseline."""


class Destination(Settings):
    webhook: Url | None = None
    """A URL that is sent what Alertmanager would send to a webhook."""
    alertmanager: Url | None = None
    """Or the address of an Alertmanager, whose API is sent the alerts."""
    headers: Headers = {}
    """Sent with every request, such as `Authorization`."""
    tls: ClientTls = ClientTls()
    """For an https URL."""

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.webhook) == bool(self.alertmanager):
            raise ValueError("set either `webhook` or `alertmanager`")
        if self.webhook and urlsplit(self.webhook).path.endswith("/api/v2/alerts"):
            raise ValueError("this URL is Alertmanager's own API, so put it under `alertmanager`, not `webhook`")
        return self


class SloSettings(Settings):
    """Objectives for quality, latency and cost, and where their alerts go."""

    quality: list[Objective] = []
    """Objectives for scores, feedback and errors."""
    latency: list[Objective] = []
    """Objectives for durations."""
    cost: list[Objective] = []
    """Objectives for money and tokens."""
    cross_axis_alerts: list[CrossAxisAlert] = []
    """Alerts on several metrics at once."""
    notify: list[Destination] = []
    """Where the daemon sends alerts. Without any, SLOs are evaluated only when someone asks."""
    interval: Window = 60
    """How often the daemon evaluates them."""
    external_url: Url | None = None
    """Where people reach Spanmill's pages, for the links in alerts."""

    def objectives(self) -> Iterator[tuple[str, Objective]]:
        """Each with its axis."""
        return ((axis, each) for axis in ("quality", "latency", "cost") for each in getattr(self, axis))

    def window_of(self, alert: CrossAxisAlert, metric: Metric) -> float:
        windows = (each.window for _, each in self.objectives() if each.name.measure == metric.measure)
        return alert.window or next(windows, _HOUR)
