"""The JSON API. docs/api.md describes it."""

import json
from typing import Any, get_args

import msgspec
from aiohttp import web

from ...analysis.diff.runs import diff_runs
from ...analysis.explain import explain_trace
from ...analysis.overview import GROUPS, report_overview
from ...analysis.quality.feedback import record_feedback
from ...analysis.quality.scores import scores_of
from ...analysis.run import open_run
from ...analysis.run_lookup import NoSuchRun
from ...analysis.runs import ORDERS, select_runs, total_runs
from ...analysis.slo import slo_states
from ...analysis.trace_document import trace_document
from ...analysis.usage import report_usage
from ...pipeline.errors import BadRequest, Busy, UserError
from ..commands.usage import By
from .access import Refused
from .health import pipeline_health
from .recent import inspect
from .visit import Visit


def runs(visit: Visit) -> web.Response:
    limit, offset = visit.whole("limit", 50, 1, 200), visit.whole("offset", 0, 0, 100_000)
    found = select_runs(visit.store, visit.wanted_runs(), limit + 1, offset, visit.choice("order", ORDERS))
    next_offset = offset + limit if len(found) > limit else None
    return _json(visit, {"runs": visit.described(found[:limit]), "next_offset": next_offset})


def totals(visit: Visit) -> web.Response:
    return _json(visit, total_runs(visit.store, visit.wanted_runs()))


def run(visit: Visit) -> web.Response:
    if visit.sees_content:
        return _json(visit, trace_document(visit.store, visit.part("run")))
    opened = open_run(visit.store, visit.part("run"))
    return _json(visit, opened.summary | {"calls": opened.calls})


def scores(visit: Visit) -> web.Response:
    return _json(visit, {"scores": scores_of(open_run(visit.store, visit.part("run")), visit.sees_content)})


def explanation(visit: Visit) -> web.Response:
    return _json(visit, explain_trace(visit.store, visit.part("run")))


def conversation(visit: Visit) -> web.Response:
    inspection = inspect(visit.store, visit.part("run"))
    turns = inspection.turns.values() if inspection.has_spans else ()
    return _json(visit, {"turns": [msgspec.structs.asdict(turn) | {"resent": len(turn.resent)} for turn in turns]})


def span(visit: Visit) -> web.Response:
    inspection = inspect(visit.store, visit.part("run"))
    if not inspection.has_spans:
        raise NoSuchRun(inspection.worksheet.headline)
    return _json(visit, inspection.span(visit.part("span")))


def compare(visit: Visit) -> web.Response:
    a, b = visit.text("a"), visit.text("b")
    if not (a and b):
        raise UserError("Give two trace ids, as `a` and `b`.")
    return _json(visit, diff_runs(visit.store, a, b))


def overview(visit: Visit) -> web.Response:
    by, period = visit.choice("by", GROUPS), visit.period("24h")
    return _json(visit, report_overview(visit.store, by, *period, visit.text("score")))


def usage(visit: Visit) -> web.Response:
    by, limit = visit.choice("by", get_args(By)), visit.whole("limit", 50, 1, 10_000)
    return _json(visit, report_usage(visit.store, by, *visit.period(), limit))


def slos(visit: Visit) -> web.Response:
    return _json(visit, {"slos": slo_states(visit.store)})


def feedback(visit: Visit) -> web.Response:
    # A page of another site cannot send this type without asking first, and is never told yes.
    if visit.request.content_type != "application/json":
        raise Refused(415, "Send JSON, with `Content-Type: application/json`.")
    try:
        body = json.loads(visit.body)
    except (ValueError, RecursionError):
        raise UserError("The body is not JSON.") from None
    try:
        return web.json_response(
            {"accepted": record_feedback(visit.store, visit.workspace.engine.submit, body)}, status=202
        )
    except (BadRequest, Busy) as error:
        raise Refused(503 if isinstance(error, Busy) else 400, str(error)) from None


def status(visit: Visit) -> web.Response:
    return _json(visit, pipeline_health(visit))


def _json(visit: Visit, value: Any) -> web.Response:
    # A misspelt filter must not pass for one that matched everything.
    if visit.request.query.keys() - visit.known:
        raise UserError(f"A parameter is unknown. This takes {', '.join(sorted(visit.known)) or 'none'}.")
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
