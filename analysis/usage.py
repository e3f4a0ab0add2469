"""Tokens, cost and latency over a period. It reads `calls`, so sampling does not change the answer."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..pipeline.context_sources import CONTEXT_SOURCES
from .period import BEGINNING, END, PERIOD

if TYPE_CHECKING:
    from .store import Store

_KEYS = {
    "model": "if(response_model != '', response_model, request_model)",
    "agent": "agent_name",
    "user": "user_id",
    "session": "session_id",
    "tool": "tool_name",
    "phase": "phase",
}
_MOST_UNPRICED = 50

# With a model's rates known, only a missing count leaves the cost unknown.
_LACKS_USAGE = "(c.cost_usd IS NULL AND (c.input_tokens IS NULL OR (kind = 'model' AND c.output_tokens IS NULL)))"

_BY_COLUMN = """
    SELECT
        {key} AS key, grouping(key) AS is_total, count() AS calls, countIf(failed) AS failed_calls,
        sum(c.input_tokens) AS input_tokens, sum(c.output_tokens) AS output_tokens,
        sum(c.cache_read_tokens) AS cache_read_tokens, cache_read_tokens / nullIf(input_tokens, 0) AS cache_ratio,
        sum(c.cost_usd) AS cost_usd,
        sumIf(c.cache_savings_usd, isNotNull(ifNull(c.cache_read_tokens, cache_write_tokens))) AS cache_savings_usd,
        countIf(kind != 'tool' AND c.cost_usd IS NULL) AS calls_without_cost,
        countIf(kind != 'tool' AND {lacks_usage}) AS without_usage,
        ifNotFinite((quantilesExactInclusive(0.5, 0.95, 0.99)(duration_ms) AS latency)[1], NULL) AS p50_ms,
        ifNotFinite(latency[2], NULL) AS p95_ms, ifNotFinite(latency[3], NULL) AS p99_ms
    FROM amounts_within({period}) AS c
    WHERE kind {comparison} 'tool'
    GROUP BY ROLLUP(key)
"""

_BY_SOURCE = f"""
    WITH
        [{", ".join(f"ifNull(context_{source}, 0)" for source in CONTEXT_SOURCES)}] AS attributed,
        greatest(assumeNotNull(c.input_tokens) - arraySum(attributed), 0) AS rest
    SELECT
        key, grouping(key) AS is_total, uniqExact(trace_id, span_id) AS calls, sum(tokens) AS input_tokens,
        sumIf(tokens, context_estimated AND key != 'unattributed') AS estimated_tokens,
        sum((input_cost_usd + cache_cost_usd) * tokens / (arraySum(attributed) + rest)) AS cost_usd
    FROM calls_within({PERIOD}) AS c
    ARRAY JOIN {[*CONTEXT_SOURCES, "unattributed"]} AS key, arrayPushBack(attributed, rest) AS tokens
    WHERE kind = 'model' AND tokens > 0
    GROUP BY ROLLUP(key)
"""

_GAPS = f"""
    SELECT
        provider, coalesce(response_model, request_model) AS model, grouping(provider, model) AS is_total,
        countIf({_LACKS_USAGE}) AS without_usage, count() - without_usage AS without_price
    FROM calls_within({PERIOD}) AS c
    WHERE kind != 'tool' AND c.cost_usd IS NULL
    GROUP BY GROUPING SETS ((provider, model), ())
    ORDER BY is_total DESC, without_price DESC, model
    LIMIT {_MOST_UNPRICED + 1}
"""


def report_usage(
    store: "Store", by: str, since: datetime = BEGINNING, until: datetime = END, limit: int = 50
) -> dict[str, Any]:
    """The costliest `limit` groups, and the total of all. Only `tool` is about tool calls."""
    query = _BY_SOURCE
    if by != "source":
        comparison = "=" if by == "tool" else "!="
        query = _BY_COLUMN.format(key=_KEYS[by], period=PERIOD, comparison=comparison, lacks_usage=_LACKS_USAGE)
    found = store.rows(
        f"SELECT * EXCEPT is_total REPLACE (nullIf(key, '') AS key), countIf(NOT is_total) OVER () AS group_count "
        f"FROM ({query}) "
        "ORDER BY is_total DESC, cost_usd DESC, input_tokens DESC, calls DESC, key LIMIT {limit:UInt32}",
        since=since,
        until=until,
        limit=limit + 1,
    )
    group_count = max((row.pop("group_count") for row in found), default=0)
    without_usage = max((row.pop("without_usage", 0) for row in found), default=0)
    # A second pass over the calls is needed only to name the models that have no price.
    has_unpriced = by == "source" or any(row["calls_without_cost"] > without_usage for row in found)
    gaps = store.rows(_GAPS, since=since, until=until) if has_unpriced else []
    return {
        "by": by,
        "groups": found[1:],
        "groups_left_out": group_count - len(found[1:]),
        "total": {name: value for name, value in found[0].items() if name != "key"} if group_count else None,
        "calls_without_usage": gaps[0]["without_usage"] if gaps else without_usage,
        "unpriced_models": [
            {"provider": gap["provider"], "model": gap["model"], "calls": gap["without_price"]}
            for gap in gaps[1:]
            if gap["without_price"]
        ],
    }
