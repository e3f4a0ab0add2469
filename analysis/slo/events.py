"""The runs, calls or scores behind each measure, from the totals that sampling does not touch."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from ...pipeline.config.slos import Rule
from ..period import PERIOD, SINCE, UNTIL
from ..quality.scores import RUN_QUALITY

if TYPE_CHECKING:
    from ..store import Store

_REACHING_BACK = f"since = {{reach:DateTime64(9, 'UTC')}}, until = {UNTIL}"
_ACTIVE = f"SELECT trace_id FROM stored_traces WHERE end > {SINCE} AND start <= {UNTIL} AND NOT only_scores"
_MATCHES = {
    "agent": "agent_name = {agent:String}",
    "service": "service = {service:String}",
    "model": "(request_model = {model:String} OR response_model = {model:String})",
    "tool": "tool_name = {tool:String}",
}


class _Source(NamedTuple):
    rows: str
    """With `trace_id` and `time`."""
    filters: tuple[str, ...] = ()
    """Those that its own columns answer. For the others, something in the same run must match."""
    unpriced: str = "false"


def _calls(kind: str, *filters: str) -> _Source:
    end = "addMicroseconds(start_time, toInt64(ifNull(duration_ms, 0) * 1000))"
    return _Source(f"SELECT *, {end} AS time FROM calls_within({_REACHING_BACK}) WHERE kind = '{kind}'", filters)


def _scores(wanted: str, value: str = "s.value") -> _Source:
    return _Source(
        f"SELECT trace_id, max(s.time) AS time, avg({value}) AS value FROM scores_within({PERIOD}) AS s "
        f"WHERE {wanted} AND trace_id IS NOT NULL GROUP BY trace_id"
    )


# A service may send other traces too, such as health checks, which would dilute every figure.
_RUNS = _Source(
    f"""SELECT *, end_time AS time FROM traces_within({_REACHING_BACK})
    WHERE trace_id IN ({_ACTIVE}) AND (model_calls + tool_calls > 0 OR agent_name IS NOT NULL)""",
    ("agent", "service"),
)
_PAID_RUNS = _RUNS._replace(unpriced="calls_without_cost > failed_calls")
_MODEL_CALLS = _calls("model", "agent", "service", "model")
_TOOL_CALLS = _calls("tool", "agent", "service", "tool")
_NAMED_SCORE = _scores("name = {score:String}")

_MEASURES: dict[str, tuple[_Source, str]] = {
    "quality_score": (_Source(RUN_QUALITY), "value"),
    "user_feedback_positive_rate": (_scores("kind = 'feedback'", "s.value > 0.5"), "value"),
    "tool_call_error_rate": (_TOOL_CALLS, "failed"),
    "llm_call_error_rate": (_MODEL_CALLS, "failed"),
    "run_error_rate": (_RUNS, "has_error"),
    "run_duration": (_RUNS, "duration_ms / 1000"),
    "llm_duration": (_MODEL_CALLS, "duration_ms / 1000"),
    "llm_ttft": (_MODEL_CALLS, "first_token_ms / 1000"),
    "tool_duration": (_TOOL_CALLS, "duration_ms / 1000"),
    "run_cost": (_PAID_RUNS, "cost_usd"),
    "token_cost_per_conversation": (_PAID_RUNS, "cost_usd"),
    "run_tokens": (_RUNS, "input_tokens + ifNull(output_tokens, 0)"),
    "token_usage": (_MODEL_CALLS, "input_tokens + ifNull(output_tokens, 0)"),
}


def events(
    store: "Store", measure: str, rule: Rule, until: datetime, length: float, window: float
) -> tuple[str, dict[str, Any]]:
    """A query for what ended in the `length` seconds before `until`, and its parameters.

    Its columns are `trace_id`, `amount`, `unpriced`, and `slot`, which counts windows back from `until`.
    """
    source, value = (_NAMED_SCORE, "value") if rule.score and measure == "quality_score" else _MEASURES[measure]
    period = {"since": until - timedelta(seconds=length), "until": until}
    parameters = rule.filters | period | {"window_us": round(window * 1e6)}
    if _REACHING_BACK in source.rows:
        parameters["reach"] = _reach(store, period)
    conditions, runs = [f"time > {SINCE}", f"time <= {UNTIL}"], f"SELECT trace_id FROM ({source.rows})"
    for name in sorted(rule.filters.keys() & _MATCHES.keys()):
        table = "stored_traces" if name in _RUNS.filters else "stored_calls"
        through_its_run = f"trace_id IN (SELECT trace_id FROM {table} WHERE {_MATCHES[name]} AND trace_id IN ({runs}))"
        conditions.append(_MATCHES[name] if name in source.filters else through_its_run)
    slot = f"intDiv(dateDiff('microsecond', time, {UNTIL}), {{window_us:Int64}})"
    rows = f"FROM ({source.rows}) AS e WHERE {' AND '.join(conditions)}"
    if measure == "token_cost_per_conversation":
        columns = f"argMax(e.trace_id, ifNull({value}, 0)) AS example, sum({value}) AS amount, max({source.unpriced})"
        grouped = f"SELECT {slot} AS slot, {columns} AS unpriced {rows} GROUP BY slot, ifNull(session_id, e.trace_id)"
        return f"SELECT slot, example AS trace_id, amount, unpriced FROM ({grouped})", parameters
    return (
        f"SELECT {slot} AS slot, trace_id, toFloat64({value}) AS amount, {source.unpriced} AS unpriced {rows}",
        parameters,
    )


def _reach(store: "Store", period: dict[str, datetime]) -> datetime:
    """When the earliest run that was still going in the period began. A run counts whole where it ends."""
    query = f"SELECT minOrNull(start) AS reach FROM stored_traces WHERE trace_id IN ({_ACTIVE})"
    (row,) = store.rows(query, **period)
    return min(row["reach"] or period["since"], period["since"]) - timedelta(seconds=1)
