"""Reads a run, with the other traces over which it is spread."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...exporters.clickhouse.reading import MISSING_PAYLOAD
from ...pipeline.batch import NO_TRACE, Batch
from ...pipeline.errors import UserError
from ...pipeline.traces import assemble
from ...pipeline.vocabulary import NUMBER, Kind
from ...processors.causal_edges import CausalEdges, derive_causes
from ..period import PERIOD
from ..run import Row, Run, open_run, sum_of_known
from ..runs import period_of
from .hindsight import changed_versions

_MOST_TRACES = 32
_SAME_RUN = ("resumed_by", "delegated", "handed_off", "merged_into")
_EDGE_KEY = ("from_trace_id", "from_span_id", "to_trace_id", "to_span_id", "type")
_EDGE_COLUMNS = (*_EDGE_KEY, "evidence", "detail")
_FINDING_KEY = ("span_id", "type", "subject")
_FINDING_COLUMNS = (*_FINDING_KEY, "severity", "detail")


class Gathered(NamedTuple):
    batch: Batch
    """As one trace, in which each record still has its own `trace_id`."""
    edges: list[Row]
    findings: list[Row]
    cost_usd: float | None
    """As the views have it, which know of copies in other traces and of what logs add."""


def gather(run: Run) -> Gathered:
    return _together(_related(run))


def _together(runs: list[Run]) -> Gathered:
    edges = [edge for part in runs for edge in part.edges]
    findings = [finding for part in runs for finding in part.findings]
    cost = sum_of_known(part.summary["cost_usd"] for part in runs)
    if len(runs) == 1:
        return Gathered(runs[0].accounted, edges, findings, cost)
    # What joins two traces cannot be worked out as they arrive, since either may come first.
    configured = runs[0].store.config.first("processors", "causal_edges")
    joined = of_batch(derive_causes(_as_one(runs), configured.settings if configured else CausalEdges.Config()))
    return Gathered(joined.batch, edges + joined.edges, findings + joined.findings, cost)


def causes_in(run: Run) -> dict[str, list[Row]]:
    """A trace's `edges` and `findings`, with those that only show beside other traces."""
    if not run.has_spans:
        return {"edges": run.edges, "findings": run.findings}
    runs, own = _related(run), {"trace_id": run.trace_id}
    gathered = _together(runs) if len(runs) > 1 else run
    edges = {_pick(edge, _EDGE_KEY): edge for edge in run.edges}
    for edge in gathered.edges:
        if run.trace_id in (edge["from_trace_id"], edge["to_trace_id"]):
            edges.setdefault(_pick(edge, _EDGE_KEY), own | {name: edge[name] for name in _EDGE_COLUMNS})
    span_ids = {f"{span_id:016x}" for span_id in run.batch.records["span_id"].tolist()}
    findings = {_pick(finding, _FINDING_KEY): finding for finding in run.findings}
    for finding in gathered.findings + changed_versions(run):
        if finding["span_id"] in span_ids:
            findings.setdefault(_pick(finding, _FINDING_KEY), own | {name: finding[name] for name in _FINDING_COLUMNS})
    return {"edges": list(edges.values()), "findings": list(findings.values())}


def _pick(row: Row, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(row[name] or "" for name in names)


def of_batch(batch: Batch) -> Gathered:
    """For one trace that has been through `causal_edges`. Its rows are written as the views write them."""
    spans = batch.records.take(batch.is_span)
    trace_of = dict(zip(spans["span_id"].tolist(), spans["trace_id"].tolist(), strict=True))
    edges, findings = (batch.dicts(batch.derived[name]) for name in ("edges", "findings"))
    for edge, end in product(edges, ("from", "to")):
        trace_id, span_id = edge[f"{end}_trace_id"], edge[f"{end}_span_id"]
        edge[f"{end}_trace_id"] = (trace_of[span_id] if trace_id == NO_TRACE else trace_id).hex()
        edge[f"{end}_span_id"] = f"{span_id:016x}" if span_id else ""
    findings = [finding | {"span_id": f"{finding['span_id']:016x}"} for finding in findings]
    return Gathered(batch, edges, findings, sum_of_known(batch.traces.get("cost_usd", NUMBER).tolist()))


def _related(run: Run) -> list[Run]:
    runs, seen = [run], {run.trace_id}
    for part in runs:
        linked = [
            edge[end] for edge in part.edges if edge["type"] in _SAME_RUN for end in ("from_trace_id", "to_trace_id")
        ]
        for trace_id in linked + (_session_peers(run) if part is run else []):
            if trace_id not in seen and len(seen) < _MOST_TRACES:
                seen.add(trace_id)
                runs += _if_stored(run, trace_id)
    return runs


def _if_stored(run: Run, trace_id: str) -> list[Run]:
    try:
        other = open_run(run.store, trace_id)
    except UserError:
        return []
    return [other] if other.has_spans else []


def _session_peers(run: Run) -> list[str]:
    """Some frameworks start a trace for each call. Then the session is the run."""
    summary = run.summary
    is_one_step = summary["model_calls"] + summary["tool_calls"] == 1 and Kind.agent not in run.batch.records["kind"]
    if not is_one_step or not summary["session_id"]:
        return []
    query = f"""
        SELECT trace_id FROM traces_within({PERIOD})
        WHERE session_id = {{session:String}} AND model_calls + tool_calls = 1
        ORDER BY abs(dateDiff('millisecond', start_time, {{start:DateTime64(9, 'UTC')}})), trace_id LIMIT {_MOST_TRACES}
    """
    peers = run.store.rows(query, session=summary["session_id"], start=summary["start_time"], **period_of([summary]))
    return [peer["trace_id"] for peer in peers]


def _as_one(runs: list[Run]) -> Batch:
    batch = Batch.concat([replace(run.accounted, derived={"calls": run.accounted.derived["calls"]}) for run in runs])
    calls, own_ids = batch.derived["calls"], batch.records["trace_id"]
    batch = batch.deriving(calls=calls.having(trace=np.zeros(len(calls), np.int64)))
    batch = assemble(batch.having(own_trace_id=own_ids, trace_id=np.repeat(own_ids[:1], len(batch))))
    # Expired payloads all read alike, which must not pass for equal content.
    attributes = batch.attributes
    is_stored = batch.texts.map(attributes["value"], MISSING_PAYLOAD.decode().__ne__, bool)
    batch = replace(batch, attributes=attributes.having(slot=attributes["slot"] * is_stored))
    return batch.having(trace_id=batch.records["own_trace_id"])
