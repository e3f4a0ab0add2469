"""One run, laid out for a person: its steps, its conversation, and all about any one span."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ...pipeline.traces import assemble
from ...pipeline.vocabulary import Kind
from ..explain import explain_run
from ..explain.diagnosis import diagnose
from ..explain.gathering import Gathered, gather
from ..explain.graph import Graph
from ..explain.worksheet import Hop, Worksheet
from ..run import Row, Run
from ..run_lookup import NoSuchRun
from ..trace_document import spans_and_logs
from .turns import Turn, turns_at, turns_of
from .waterfall import Step, steps_of_calls, steps_of_spans

__all__ = ["Inspection", "Step", "Turn", "steps_of_calls"]

_EARLY_CALLS = 20


class Inspection:
    """Covers the other traces of the run too. Of a run whose spans are not stored, only `worksheet` can be had."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.has_spans = run.has_spans

    @property
    def span_count(self) -> int:
        return len(self._graph.rows)

    @property
    def trace_ids(self) -> list[str]:
        return [self.run.trace_id, *self.worksheet.related_traces]

    def heads(self) -> list[Row]:
        """What the store now says of its traces."""
        query = """
            SELECT trace_id, start_time, end_time, span_count FROM trace_heads
            WHERE trace_id IN {ids:Array(String)} ORDER BY trace_id
        """
        return self.run.store.rows(query, ids=self.trace_ids)

    @cached_property
    def worksheet(self) -> Worksheet:
        if not self.has_spans:
            return explain_run(self.run)
        return diagnose(self._gathered, self.run.trace_id, self.run.summary["name"] or "")

    @cached_property
    def turns(self) -> dict[str, Turn]:
        """By span id, in order of start."""
        return turns_of(self._graph)

    def turn(self, span_id: str) -> Turn | None:
        """That of a model call. An early one is had without reading the rest of a long run."""
        row, calls = self._graph.row_of.get(span_id), self._graph.spans.of_kind(Kind.model).tolist()
        if row in calls[:_EARLY_CALLS]:
            return turns_at(self._graph, calls[: calls.index(row) + 1])[-1]
        return self.turns.get(span_id)

    @cached_property
    def arcs(self) -> list[tuple[str, str, str]]:
        """The span ids of each cause and effect, with the strongest evidence that joins them."""
        ids, strongest = self._span_ids, {}
        for cause, arcs in self._graph.arcs.items():
            for arc in arcs:
                strongest.setdefault((ids[cause], ids[arc.effect]), arc.evidence)
        return [(*ends, evidence) for ends, evidence in strongest.items()]

    def steps(self, unfolded: bool = False, showing: str | None = None) -> list[Step]:
        """The waterfall. Plumbing is left out, unless it is `unfolded` or the span that it must be `showing`."""
        named = {showing, *self._findings, *(span_id for arc in self.arcs for span_id in arc[:2])}
        named |= {noted.place.span_id for noted in (self.worksheet.symptom, self.worksheet.earliest_anomaly) if noted}
        return steps_of_spans(self._graph, self._calls, self._findings, None if unfolded else named)

    def span(self, span_id: str) -> Row:
        """The span as `spanmill show` has it, with its call, logs, findings, causes and effects."""
        graph, batch = self._graph, self._gathered.batch
        if (row := graph.row_of.get(span_id)) is None:
            raise NoSuchRun("This run has no such span.")
        alone = Run(self.run.store, self.run.summary)
        logs = np.flatnonzero(~batch.is_span & (graph.spans.parent == row))
        alone.batch = assemble(batch.take(np.append(row, logs)).compact())
        (span,), logs = spans_and_logs(alone)
        hops = [
            Hop(arc.type, arc.evidence, arc.detail, graph.place(cause), graph.place(arc.effect))
            for cause, arcs in graph.arcs.items()
            for arc in dict.fromkeys(arcs)
            if row in (cause, arc.effect)
        ]
        del span["depth"]
        return span | (
            {
                "place": graph.place(row),
                "failed": bool(graph.spans.failed[row]),
                "error": span["status_message"] or graph.attribute("exception.message", row),
                "content": graph.spans.conversations.of(row),
                "call": self._calls.get(span_id),
                "copies": [id for id, call in self._calls.items() if call["duplicate_of"] == span_id],
                "logs": logs,
                "findings": self._findings.get(span_id, []),
                "causes": [hop for hop in hops if hop.effect.span_id == span_id],
                "effects": [hop for hop in hops if hop.cause.span_id == span_id],
            }
        )

    @cached_property
    def _gathered(self) -> Gathered:
        return gather(self.run)

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._gathered)

    @cached_property
    def _span_ids(self) -> dict[int, str]:
        return {row: span_id for span_id, row in self._graph.row_of.items()}

    @cached_property
    def _findings(self) -> dict[str, list[Row]]:
        found = defaultdict(dict)
        for each in self._gathered.findings:
            finding = {name: each[name] or None for name in ("type", "severity", "subject", "detail")}
            found[each["span_id"]][finding["type"], finding["subject"]] = finding
        return {span_id: list(findings.values()) for span_id, findings in found.items()}

    @cached_property
    def _calls(self) -> dict[str, Row]:
        """Every span that could be a call. One that is `counted` has its row of `calls`."""
        spans, real = self._graph.spans, self.run.calls_by_span(self.trace_ids)
        rows = zip(spans.calls["row"].tolist(), spans.calls["duplicate_of"].tolist(), strict=True)
        return {
            (span_id := spans.hex_id(row)): real.get(span_id, {})
            | {"counted": span_id in real, "duplicate_of": f"{original:016x}" if original else None}
            for row, original in rows
        }
