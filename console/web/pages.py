"""The pages that are about many runs."""

import re
from typing import Any

from aiohttp import web

from ...analysis.diff.runs import diff_runs
from ...analysis.overview import GROUPS, report_overview
from ...analysis.run_filter import RunFilter
from ...analysis.run_lookup import NoSuchRun, find_run
from ...analysis.runs import ORDERS, filter_choices, select_runs, total_runs
from ...analysis.slo import slo_states
from ...analysis.usage import report_usage
from ...pipeline.errors import UserError
from ...processors.causal_edges.ledger import Finding
from .charts import charts_of
from .health import pipeline_health
from .rendering import page
from .visit import Visit

_RUNS_A_PAGE = 50
_LAST_PAGE = 2000


def runs(visit: Visit) -> web.Response:
    wanted = visit.wanted_runs()
    if re.fullmatch("[0-9a-f]{32}", id := visit.text("q") or "") and _is_stored(visit, id):
        return web.Response(status=303, headers={"Location": f"/runs/{id}"})
    order = visit.choice("order", ORDERS)
    listed = _one_page(visit, wanted, order)
    if not listed["runs"] and not select_runs(visit.store, RunFilter(), 1):
        return page("connect", visit=visit, health=pipeline_health(visit))
    can_search = visit.sees_content and visit.store.content_is_searchable
    is_filtered = wanted != RunFilter()
    return page(
        "runs", visit=visit, **listed, order=order, can_search=can_search, is_filtered=is_filtered, findings=Finding
    )


def totals(visit: Visit) -> web.Response:
    sums = total_runs(visit.store, visit.wanted_runs())
    return page("totals", visit=visit, totals=sums, choices=filter_choices(visit.store))


def session(visit: Visit) -> web.Response:
    wanted = visit.wanted_runs()
    if not wanted.session_id:
        raise UserError("Name a session, as in /session?session=ID.")
    return page("session", visit=visit, **_one_page(visit, wanted, "oldest"), totals=total_runs(visit.store, wanted))


def compare(visit: Visit) -> web.Response:
    query = visit.request.query
    chosen = [*query.getall("a", ()), *query.getall("b", ()), *query.getall("run", ())]
    if len(chosen) != 2:
        raise UserError("Tick two runs in the list to compare them.")
    return page("compare", visit=visit, diff=diff_runs(visit.store, chosen[0], chosen[1]))


def overview(visit: Visit) -> web.Response:
    by, since = visit.choice("by", GROUPS), visit.text("since") or "24h"
    report = report_overview(visit.store, by, *visit.period(since), visit.text("score"))
    if not report["total"] and not visit.text("since"):
        report, since = report_overview(visit.store, by, *visit.period("all"), visit.text("score")), "all"
    charts = charts_of(report) if report["total"] else None
    return page("overview", visit=visit, report=report, since=since, charts=charts, health=pipeline_health(visit))


def tools(visit: Visit) -> web.Response:
    return page("tools", visit=visit, report=report_usage(visit.store, "tool", *visit.period()))


def slos(visit: Visit) -> web.Response:
    return page("slos", visit=visit, states=slo_states(visit.store))


def _one_page(visit: Visit, wanted: RunFilter, order: str) -> dict[str, Any]:
    number = visit.whole("page", 1, 1, _LAST_PAGE)
    found = select_runs(visit.store, wanted, _RUNS_A_PAGE + 1, (number - 1) * _RUNS_A_PAGE, order)
    return {"runs": visit.described(found[:_RUNS_A_PAGE]), "number": number, "has_more": len(found) > _RUNS_A_PAGE}


def _is_stored(visit: Visit, trace_id: str) -> bool:
    try:
        return bool(find_run(visit.store, trace_id))
    except NoSuchRun:
        return False
