"""Which runs are wanted, as a condition on the views of traces."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from .identity import session_tokens, user_tokens
from .period import BEGINNING, END, SINCE, UNTIL

if TYPE_CHECKING:
    from .store import Store

STARTED_IN_PERIOD = f"SELECT trace_id FROM stored_traces WHERE start BETWEEN {SINCE} AND {UNTIL}"
"""The traces of which any part starts in the period: a few too many, but quick to find."""


@dataclass(frozen=True)
class RunFilter:
    """A run must meet all that is set. It is in the period if it starts in it."""

    since: datetime = BEGINNING
    until: datetime = END
    errors_only: bool = False
    agent_name: str | None = None
    """The run's agent, or one that made a call in it."""
    model: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    """A plain id, or its token."""
    finding: str | None = None
    """A type of finding, or `any` for all that are more than information."""
    min_cost: float | None = None
    max_cost: float | None = None
    search: str | None = None
    """Text that its content holds."""

    @property
    def needs_cost(self) -> bool:
        return self.min_cost is not None or self.max_cost is not None


class Condition(NamedTuple):
    sql: str
    parameters: dict[str, Any]


def condition_of(store: "Store", wanted: RunFilter) -> Condition:
    """For `traces_within`, and unless it needs cost, for `trace_heads`."""
    terms = [f"start_time BETWEEN {SINCE} AND {UNTIL}", *["has_error"] * wanted.errors_only]
    values: dict[str, Any] = {"since": wanted.since, "until": wanted.until}

    def add(term: str, **parameters: Any) -> None:
        terms.append(term)
        values.update(parameters)

    if wanted.agent_name:
        is_it = "agent_name = {agent:String}"
        add(f"({is_it} OR {_has_call(is_it)})", agent=wanted.agent_name)
    if wanted.model:
        add(_has_call("(request_model = {model:String} OR response_model = {model:String})"), model=wanted.model)
    if wanted.session_id:
        add(_is_among("session_id"), session_id=session_tokens(store, wanted.session_id))
    if wanted.user_id:
        add(_is_among("user_id"), user_id=user_tokens(store, wanted.user_id))
    if wanted.finding:
        is_it = "severity != 'info'" if wanted.finding == "any" else "type = {finding:String}"
        add(f"trace_id IN (SELECT trace_id FROM findings WHERE {is_it})", finding=wanted.finding)
    if wanted.min_cost is not None:
        add("cost_usd >= {min_cost:Float64}", min_cost=wanted.min_cost)
    if wanted.max_cost is not None:
        add("cost_usd <= {max_cost:Float64}", max_cost=wanted.max_cost)
    if wanted.search:
        from .search import holding  # It brings the exporters, which `spanmill traces` does without.

        term, parameters = holding(store, wanted.search, STARTED_IN_PERIOD, **values)
        add(term, **parameters)
    return Condition(" AND ".join(terms), values)


def _has_call(condition: str) -> str:
    return f"trace_id IN (SELECT trace_id FROM stored_calls WHERE start >= {SINCE} AND {condition})"


def _is_among(column: str) -> str:
    """The second term spares merging the parts of all other traces."""
    is_it = f"{column} IN {{{column}:Array(String)}}"
    return f"{is_it} AND trace_id IN (SELECT trace_id FROM stored_traces WHERE {is_it})"
