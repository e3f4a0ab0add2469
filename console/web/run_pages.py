"""The pages of one run. Where its spans are not stored, or not for this reader, its calls stand in for them."""

from collections.abc import Sequence
from typing import Any

from aiohttp import web

from ...analysis.explain import explain_run
from ...analysis.explain.worksheet import Worksheet
from ...analysis.inspection import Inspection, steps_of_calls
from ...analysis.quality.scores import scores_of
from ...analysis.run import Run, open_run
from ...analysis.run_lookup import NoSuchRun
from .recent import inspect
from .rendering import page
from .visit import Visit

_STEPS_A_PAGE = 5000
_CALLS_A_PAGE = 500
_TURNS_A_PAGE = 100


def steps(visit: Visit) -> web.Response:
    run, inspection = _read(visit, afresh=True)
    chosen = visit.text("span")
    if inspection and not (chosen or visit.text("page")):
        chosen = _most_notable(inspection.worksheet)
    rows = inspection.steps(visit.flag("all"), chosen) if inspection else steps_of_calls(run.summary, run.calls)
    ids = [step.span_id for step in rows]
    if chosen and chosen not in ids:
        raise NoSuchRun("This run has no such span, or none that is stored.")
    shown = _one_page(visit, rows, _STEPS_A_PAGE, ids.index(chosen) if chosen else 0)
    if rows and not chosen:
        chosen = min(shown["items"], key=lambda step: step.kind != "model").span_id
    return page(
        "steps",
        **_head(visit, run, inspection),
        **shown,
        **(_detail(run, inspection, chosen) if chosen else {}),
        chosen=chosen,
        arcs=inspection.arcs if inspection else [],
        folded=inspection.span_count - len(rows) if inspection else 0,
        length_ms=max((step.at_ms + (step.duration_ms or 0) for step in rows), default=0) or 1,
    )


def calls(visit: Visit) -> web.Response:
    run, inspection = _read(visit)
    paid = [call for call in run.calls if call["kind"] != "tool"]
    largest = {name: max((call[name] or 0 for call in paid), default=0) for name in ("input_tokens", "cost_usd")}
    return page("calls", **_head(visit, run, inspection), **_one_page(visit, paid, _CALLS_A_PAGE), largest=largest)


def conversation(visit: Visit) -> web.Response:
    run, inspection = _read(visit)
    turns = list(inspection.turns.values()) if inspection else []
    return page("conversation", **_head(visit, run, inspection), **_one_page(visit, turns, _TURNS_A_PAGE))


def scores(visit: Visit) -> web.Response:
    head = _head(visit, *_read(visit))
    return page("scores", **head, **_one_page(visit, head["scores"], _CALLS_A_PAGE))


def span(visit: Visit) -> web.Response:
    run, inspection = _read(visit)
    detail = _detail(run, inspection, visit.part("span"))
    return page("span", visit=visit, run=run.summary, **detail)


def resent(visit: Visit) -> web.Response:
    _, inspection = _read(visit)
    if not (turn := inspection and inspection.turn(visit.part("span"))):
        raise NoSuchRun("This run has no such model call.")
    return page("messages", visit=visit, messages=turn.resent)


def _read(visit: Visit, afresh: bool = False) -> tuple[Run, Inspection | None]:
    if not visit.sees_content:
        return open_run(visit.store, visit.part("run")), None
    inspection = inspect(visit.store, visit.part("run"), afresh)
    return inspection.run, inspection if inspection.has_spans else None


def _head(visit: Visit, run: Run, inspection: Inspection | None) -> dict[str, Any]:
    """What the top of each page needs."""
    sheet = inspection.worksheet if inspection else explain_run(run) if visit.sees_content else None
    return {"visit": visit, "run": run.summary, "sheet": sheet, "scores": scores_of(run, visit.sees_content)}


def _most_notable(sheet: Worksheet) -> str | None:
    notable = sheet.earliest_anomaly or next((recovery.failure for recovery in sheet.recovered), None)
    return notable.place.span_id if notable else None


def _detail(run: Run, inspection: Inspection | None, span_id: str) -> dict[str, Any]:
    if inspection:
        found = inspection.span(span_id)
        turn = inspection.turn(span_id) if found["kind"] == "model" else None
        return {"span": found, "call": found["call"], "turn": turn}
    if not (call := next((call for call in run.calls if call["span_id"] == span_id), None)):
        raise NoSuchRun("This run has no such call.")
    return {"span": None, "call": call | {"counted": True}, "turn": None}


def _one_page(visit: Visit, items: Sequence[Any], size: int, showing: int = 0) -> dict[str, Any]:
    number = visit.whole("page", showing // size + 1, 1, max(-(-len(items) // size), 1))
    skipped = (number - 1) * size
    return {
        "items": items[skipped:][:size],
        "skipped": skipped,
        "number": number,
        "has_more": number * size < len(items),
    }
