"""Cost, latency and quality on one time axis. Sampling changes none of it."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from .period import END, PERIOD, SINCE, UNTIL
from .quality.scores import QUALITY
from .run_filter import STARTED_IN_PERIOD
from .store import Store

GROUPS = {
    "agent": "agent_name",
    "model": "coalesce(response_model, request_model)",
    "prompt": "nullIf(trim(concat(ifNull(prompt_name, ''), ' ', ifNull(prompt_version, ''))), '')",
}
_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 7 * 86400, 28 * 86400)
_MOST_BUCKETS = 48
_MOST_GROUPS = 50
_FIGURES = ("runs", "runs_with_errors", "calls", "cost_usd", "calls_without_cost", "cache_ratio", "p95_ms", "quality")
_BUCKET = """
    least(greatest(intDiv(toUnixTimestamp64Second(start_time) - {first:Int64}, {step:Int64}), 0), {buckets:Int64} - 1)
"""
_TIMED = "ifNotFinite(quantileExactInclusive(0.95)(duration_ms), NULL) AS p95_ms"
_ROLLED_UP = "GROUP BY CUBE(key, bucket)"
_LEVEL = f"key, {_BUCKET} AS bucket, grouping(key) AS all_keys, grouping(bucket) AS all_times"
# `report_overview` puts SQL in place of the words KEY, TIMED and RUNS.
_CALLS = f"""
    SELECT
        {_LEVEL}, count() AS calls, sum(c.cost_usd) AS cost_usd, countIf(c.cost_usd IS NULL) AS calls_without_cost,
        sumIf(input_tokens, kind = 'model') AS input, sum(cache_read_tokens) / nullIf(input, 0) AS cache_ratio, TIMED
    FROM (SELECT KEY AS key, * FROM calls_within({PERIOD}) WHERE kind != 'tool') AS c {_ROLLED_UP}
"""
_HEADS = f"trace_heads WHERE start_time BETWEEN {SINCE} AND {UNTIL} AND trace_id IN ({STARTED_IN_PERIOD})"
_RUNS = f"""
    SELECT {_LEVEL}, count() AS runs, countIf(has_error) AS runs_with_errors, TIMED
    FROM (SELECT agent_name AS key, * FROM {_HEADS}) {_ROLLED_UP}
"""
# A score may come days late. It stands at the time of its run, under each key that the run has.
_SCORES = f"scores_within(since = {SINCE}, until = '{END:%Y-%m-%d}')"
_SCORE_NAMES = f"""
    SELECT name FROM {_SCORES} WHERE value IS NOT NULL AND trace_id IN ({STARTED_IN_PERIOD})
    GROUP BY name ORDER BY name != '{QUALITY}', min(kind), count() DESC, name LIMIT {_MOST_GROUPS}
"""
_OF_THE_SCORE = f"{_SCORES} WHERE name = {{score:String}} AND value IS NOT NULL"
_SCORED = f"trace_id IN (SELECT trace_id FROM {_OF_THE_SCORE})"
_SCORED_RUNS = f"SELECT trace_id, start_time, [agent_name] AS keys FROM {_HEADS} AND {_SCORED}"
_SCORED_CALLS = f"""
    SELECT trace_id, min(c.start_time) AS start_time, arrayDistinct(groupArray(tuple(KEY))).1 AS keys
    FROM calls_within({PERIOD}) AS c WHERE kind = 'model' AND {_SCORED} GROUP BY trace_id
"""
_QUALITY = f"""
    SELECT {_LEVEL}, if(all_keys = 1, avgIf(value, place = 1), avg(value)) AS quality
    FROM (
        SELECT key, place, start_time, value
        FROM (RUNS) AS runs INNER JOIN (SELECT trace_id, value FROM {_OF_THE_SCORE}) AS given USING trace_id
        ARRAY JOIN keys AS key, arrayEnumerate(keys) AS place
    ) {_ROLLED_UP}
"""


def report_overview(
    store: Store, by: str, since: datetime, until: datetime, score: str | None = None
) -> dict[str, Any]:
    """`groups` are the costliest first, and each has, like `total`, `points` for the buckets of `times`.

    Latency is that of runs when grouping by agent, and otherwise that of model calls. Quality is the mean of `score`,
    which by default is `quality` or else the commonest evaluation.
    """
    period = {"since": since, "until": until}
    axis = _axis(store, period)
    if axis is None:
        return {"by": by, "times": [], "step_seconds": None, "scores": [], "score": None, "total": None, "groups": []}
    scores = [row["name"] for row in store.rows(_SCORE_NAMES, **period)]
    score = score or next(iter(scores), None)
    of_runs, of_calls = (_TIMED, "0") if by == "agent" else ("0", _TIMED)
    runs = store.rows(_RUNS.replace("TIMED", of_runs), **period, **axis)
    found = store.rows(_CALLS.replace("TIMED", of_calls).replace("KEY", GROUPS[by]), **period, **axis)
    found += [row for row in runs if by == "agent" or row["all_keys"]]
    if score:
        scored = _SCORED_RUNS if by == "agent" else _SCORED_CALLS.replace("KEY", GROUPS[by])
        found += store.rows(_QUALITY.replace("RUNS", scored), **period, **axis, score=score)
    total, groups = _arranged(found, axis["buckets"])
    return {
        "by": by,
        "times": [datetime.fromtimestamp(axis["first"] + n * axis["step"], UTC) for n in range(axis["buckets"])],
        "step_seconds": axis["step"],
        "scores": scores,
        "score": score,
        "total": total,
        "groups": sorted(groups, key=lambda group: (-(group["cost_usd"] or 0), group["key"] or ""))[:_MOST_GROUPS],
    }


def _axis(store: Store, period: dict[str, datetime]) -> dict[str, int] | None:
    """Round steps over the part of the period that has runs."""
    query = f"""
        SELECT count(), toUnixTimestamp64Second(min(start)), toUnixTimestamp64Second(max(start))
        FROM stored_traces WHERE start BETWEEN {SINCE} AND {UNTIL} AND NOT only_scores
    """
    runs, first, last = store.rows(query, **period)[0].values()
    if not runs:
        return None
    least = (last - first) // _MOST_BUCKETS + 1
    step = next((step for step in _STEPS if step >= least), least)
    return {"first": first // step * step, "step": step, "buckets": last // step - first // step + 1}


def _arranged(rows: list[dict[str, Any]], buckets: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    def blank() -> dict[str, Any]:
        return dict.fromkeys(_FIGURES) | {"points": [dict.fromkeys(_FIGURES) for _ in range(buckets)]}

    total, groups = blank(), defaultdict(blank)
    for row in rows:
        group = total if row["all_keys"] else groups[row["key"]]
        figures = group if row["all_times"] else group["points"][row["bucket"]]
        figures.update({name: row[name] for name in _FIGURES if name in row})
    return total, [{"key": key, **group} for key, group in groups.items()]
