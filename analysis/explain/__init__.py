"""From a run to its cause: the symptom, the earliest anomaly, the path between them, and what is unknown."""

import msgspec

from ..run import Row, Run, open_run
from ..store import Store
from .diagnosis import diagnose
from .gathering import gather
from .hindsight import bad_scores, changed_versions
from .worksheet import Unknown, Worksheet


def explain_trace(store: Store, trace_id: str) -> Row:
    """The `Worksheet` as plain data."""
    return msgspec.to_builtins(explain_run(open_run(store, trace_id)))


def edges_of_run(store: Store, trace_id: str) -> list[Row]:
    """A trace's edges, with those of the other traces of its run and those between them. One may occur twice."""
    run = open_run(store, trace_id)
    return gather(run).edges if run.has_spans else []


def explain_run(run: Run) -> Worksheet:
    name = run.summary["name"] or ""
    if run.has_spans:
        gathered = gather(run)
        findings = gathered.findings + changed_versions(run) + bad_scores(run)
        return diagnose(gathered._replace(findings=findings), run.trace_id, name)
    why = "Its spans have expired" if run.summary["kept"] else f"It was sampled out ({run.summary['keep_reason']})"
    return Worksheet(
        trace_id=run.trace_id,
        name=name,
        verdict="unknown",
        headline=f"{why}, so only its totals are stored.",
        unknowns=[Unknown("What happened in this run?", "Keep more traces, or keep them for longer.")],
    )
