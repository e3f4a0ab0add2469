"""Lists stored traces."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from .period import BEGINNING, END, SINCE, UNTIL
from .run_filter import STARTED_IN_PERIOD, RunFilter, condition_of
from .run_lookup import views_of

if TYPE_CHECKING:
    from .store import Store

ORDERS = {"newest": "start_time DESC", "oldest": "start_time", "cost": "cost_usd DESC", "duration": "duration_ms DESC"}
_MARGIN = timedelta(hours=1)
_LOOKS = (2, 200)
"""The newest matches are looked for among this many times their number, before all runs are read."""
_MOST_CHOICES = 200
_WITH_TOTALS = f"traces_within(since = {SINCE}, until = {{last_end:DateTime64(9, 'UTC')}})"


def list_runs(
    store: "Store",
    since: datetime = BEGINNING,
    until: datetime = END,
    errors_only: bool = False,
    limit: int = 20,
    **filters: Any,
) -> list[dict[str, Any]]:
    """Rows of `traces`, newest first. `filters` are the other fields of a `RunFilter`."""
    return select_runs(store, RunFilter(since, until, errors_only, **filters), limit)


def select_runs(
    store: "Store", wanted: RunFilter, limit: int, offset: int = 0, order: str = "newest"
) -> list[dict[str, Any]]:
    condition, values = condition_of(store, wanted)
    values |= {"last_end": _last_end(store, wanted), "limit": offset + limit}
    source = _WITH_TOTALS if wanted.needs_cost or order == "cost" else "trace_heads"

    def ids_since(since: datetime) -> list[str]:
        narrowed = f" AND trace_id IN ({STARTED_IN_PERIOD})" * (since != BEGINNING)
        query = f"""
            SELECT trace_id FROM {source} WHERE {condition}{narrowed}
            ORDER BY {ORDERS[order]}, trace_id LIMIT {{limit:UInt32}}
        """
        return [row["trace_id"] for row in store.rows(query, **values | {"since": since})]

    for times in _LOOKS if order == "newest" else ():
        if not (since := _start_of_newest(store, wanted, times * (offset + limit))):
            break
        if len(ids := ids_since(since)) == offset + limit:
            return _with_totals(store, ids[offset:])
    return _with_totals(store, ids_since(wanted.since)[offset:])


def total_runs(store: "Store", wanted: RunFilter) -> dict[str, Any]:
    """The sums over all runs that match, kept or not."""
    condition, values = condition_of(store, wanted)
    sums = "model_calls tool_calls input_tokens output_tokens cache_read_tokens cost_usd calls_without_cost"
    query = f"""
        SELECT
            count() AS runs, countIf(has_error) AS runs_with_errors, countIf(NOT kept) AS runs_sampled_out,
            ifNotFinite(quantileExactInclusive(0.95)(duration_ms), NULL) AS p95_ms,
            {", ".join(f"sum({name}) AS {name}" for name in sums.split())}
        FROM (SELECT * FROM {_WITH_TOTALS} WHERE {condition})
    """
    return store.rows(query, **values, last_end=_last_end(store, wanted))[0]


def filter_choices(store: "Store") -> dict[str, list[str]]:
    """The commonest agents and models."""
    columns = {"agent": "agent_name", "model": "if(response_model != '', response_model, request_model)"}
    query = "SELECT {} AS name FROM stored_calls GROUP BY name HAVING name != '' ORDER BY count() DESC LIMIT {}"
    return {
        key: sorted(row["name"] for row in store.rows(query.format(column, _MOST_CHOICES)))
        for key, column in columns.items()
    }


def _start_of_newest(store: "Store", wanted: RunFilter, count: int) -> datetime | None:
    """When the oldest of the period's newest `count` runs began, if it has more."""
    query = f"""
        SELECT start FROM stored_traces WHERE start BETWEEN {SINCE} AND {UNTIL}
        ORDER BY start DESC LIMIT 1 OFFSET {{count:UInt32}}
    """
    return next((row["start"] for row in store.rows(query, since=wanted.since, until=wanted.until, count=count)), None)


def _last_end(store: "Store", wanted: RunFilter) -> datetime:
    """A run that starts in the period may make calls long after it."""
    if wanted.until == END:
        return END
    query = f"SELECT max(end) AS end FROM stored_traces WHERE trace_id IN ({STARTED_IN_PERIOD})"
    return max(store.rows(query, since=wanted.since, until=wanted.until)[0]["end"], wanted.since) + _MARGIN


def _with_totals(store: "Store", trace_ids: list[str]) -> list[dict[str, Any]]:
    """The `traces` rows of those that are stored, in their order."""
    found = store.rows(f"SELECT * FROM {views_of(store, trace_ids).traces}", ids=trace_ids)
    by_id = {row["trace_id"]: row for row in found}
    return [by_id[trace_id] for trace_id in trace_ids if trace_id in by_id]


def period_of(runs: list[dict[str, Any]]) -> dict[str, datetime]:
    """Generous, since Python's times end at the microsecond and a running trace grows."""
    return {
        "since": min(run["start_time"] for run in runs) - _MARGIN,
        "until": max(run["end_time"] for run in runs) + _MARGIN,
    }
