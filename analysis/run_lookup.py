"""Finds a run by its id, and the quickest views that are right for it."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from ..pipeline.errors import UserError

if TYPE_CHECKING:
    from .store import Store


class NoSuchRun(UserError):
    pass


class Views(NamedTuple):
    """What follows `FROM` to read the rows of some traces, which are given as the parameter `ids`."""

    traces: str
    calls: str


ANY_TRACES = Views("traces_of(ids = {ids:Array(String)})", "calls_of(ids = {ids:Array(String)})")
"""Right for all traces. `views_of` knows quicker ones for most."""


def views_of(store: "Store", trace_ids: list[str]) -> Views:
    is_in_doubt = store.rows("SELECT 1 FROM doubtful_calls_of(ids = {ids:Array(String)}) LIMIT 1", ids=trace_ids)
    return ANY_TRACES if is_in_doubt else Views(*(f"plain_{view}" for view in ANY_TRACES))


def find_run(store: "Store", text: str) -> dict[str, Any]:
    """The `traces` row whose id is `text`, or begins with it."""
    return locate_run(store, text)[0]


def locate_run(store: "Store", text: str) -> tuple[dict[str, Any], Views]:
    """The same, with the views that have the trace's rows."""
    wanted = text.strip().lower().removeprefix("0x").replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{4,32}", wanted):
        raise UserError(f"{text!r} is not a trace id: that is 32 hex digits, of which the first 4 or more will do.")
    query = "SELECT trace_id FROM trace_heads WHERE startsWith(trace_id, {id:String}) LIMIT 2"
    ids = [wanted] if len(wanted) == 32 else [row["trace_id"] for row in store.rows(query, id=wanted)]
    views = views_of(store, ids)
    if not (runs := store.rows(f"SELECT * FROM {views.traces}", ids=ids)):
        raise NoSuchRun(f"No trace {wanted} is stored. A trace is stored a few seconds after its root span ends.")
    if len(runs) > 1:
        raise UserError(f"Several traces begin with {wanted}. Give more of the id.")
    return runs[0], views
