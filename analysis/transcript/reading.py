"""From a stored run to its transcript."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.vocabulary import Kind
from ...processors.causal_edges.spans import Spans
from ...processors.conversation.loose_json import parsed
from ..explain.gathering import gather
from ..run import Row, Run
from .contents import Contents
from .order import Node, in_order
from .prompt import Spelling
from .step import Gap, Step, Transcript
from .tool_calls import join_tool_calls

# Frameworks differ in how they wrap the work, but agree on the work.
_WORK = [kind for kind in Kind if kind not in (Kind.other, Kind.chain, Kind.agent, Kind.evaluation)]
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens")


def read_transcript(run: Run, ignore: Sequence[str] = ()) -> Transcript:
    """With the other traces over which the run is spread. Of one whose spans are gone, its calls."""
    summary, spelling = run.summary, Spelling(ignore)
    name = summary["agent_name"] or summary["name"] or ""
    transcript = Transcript(
        run.trace_id, name, summary["start_time"], summary["duration_ms"], bool(summary["has_error"]), spelling, []
    )
    if run.has_spans:
        batch = gather(run).batch
        nodes = _of_spans(batch, _settled_usage(run, batch), spelling)
        transcript.duration_ms = int(batch.traces["end"][0] - batch.traces["start"][0]) / 1e6
        transcript.has_error = bool(batch.traces["has_error"][0])
        own = batch.records["trace_id"] == np.void(bytes.fromhex(run.trace_id))
        root = next((row for row, node in enumerate(nodes) if node.parent < 0 and own[row]), 0)
        transcript.root_span_id = f"{batch.records['span_id'][root]:016x}"
    else:
        transcript.gap = Gap.expired if summary["kept"] else Gap.sampled_out
        nodes = [_of_call(call, transcript.gap) for call in run.calls]
    implied = join_tool_calls([node.step for node in nodes if node.step])
    transcript.steps = in_order(nodes, implied, spelling)
    return transcript


def _settled_usage(run: Run, batch: Batch) -> dict[str, Row]:
    """By span id, as `calls` has it: a log outside the trace may know more than the span does."""
    calls = run.calls_by_span(sorted({trace_id.hex() for trace_id in batch.records["trace_id"].tolist()}))
    names = ("cost_usd", "response_model", *_COUNTS)
    return {span_id: {name: call[name] for name in names} for span_id, call in calls.items()}


def _of_spans(batch: Batch, settled: dict[str, Row], spelling: Spelling) -> list[Node]:
    spans = Spans(batch)
    rows = spans.of_kind(*_WORK)
    rows = rows if len(rows) else np.flatnonzero(spans.real)
    contents, timed = Contents(spans, spelling), spans.timed
    calls = {call["row"]: call for call in batch.dicts(spans.calls)}
    steps: dict[int, Step] = {}
    for row, record in zip(rows.tolist(), batch.dicts(batch.records.take(rows)), strict=True):
        facts = record | calls.get(row, {})
        facts |= {name: None for name in (*_COUNTS, "cost_usd") if row not in calls or isnan(facts[name])}
        facts |= settled.get(spans.hex_id(row), {})
        facts |= {"trace_id": record["trace_id"].hex(), "span_id": spans.hex_id(row), "failed": spans.failed[row]}
        facts["duration_ms"] = (record["end"] - record["start"]) / 1e6 if timed[row] else None
        steps[row] = _step(facts | {"kind": Kind(record["kind"]).name})
        steps[row].recorder = parsed(record["scope"]).get("name", "")
        contents.fill(steps[row], row)
    columns = (column[batch.is_span].tolist() for column in (spans.parent, spans.start, spans.end))
    return list(map(Node, *columns, map(steps.get, range(len(batch)))))


def _of_call(call: Row, gap: Gap) -> Node:
    start = round(call["start_time"].timestamp() * 1e9)
    step = _step(call | {"start": start, "end": start + round((call["duration_ms"] or 0) * 1e6)})
    step.gap = gap
    return Node(-1, step.start, step.end, step)


def _step(facts: Row) -> Step:
    def text(*names: str) -> str:
        return next(filter(None, map(facts.get, names)), "")

    is_model = facts["kind"] in ("model", "embedding")
    fields: Row = {name: None if facts[name] is None else int(facts[name]) for name in _COUNTS}
    fields |= {name: facts[name] for name in ("kind", "trace_id", "span_id", "start", "end", "duration_ms", "cost_usd")}
    fields |= {name: text(name) for name in ("provider", "response_model", "prompt_version", "stop_reason")}
    return Step(
        name=text("request_model", "response_model") if is_model else text("tool_name", "name"),
        agent=text("agent_name"),
        call_id=text("tool_call_id"),
        failed=bool(facts["failed"]),
        error=": ".join(dict.fromkeys(filter(None, (text("error_type"), text("status_message"))))),
        **fields,
    )
