"""What a list says of each run besides its totals. However many runs there are, it takes the same few queries."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from ..exporters.clickhouse.reading import MISSING_PAYLOAD, read_records
from ..pipeline.traces import assemble
from ..pipeline.vocabulary import Slot
from ..processors.conversation import Content, Conversations
from .run import Row
from .run_lookup import views_of
from .runs import period_of
from .store import Store

_LONGEST_PREVIEW = 300
_LAST_MESSAGES = 12
_MISSING = MISSING_PAYLOAD.decode().strip('"')
_OF_THESE_RUNS = """
    signal IN ('traces', 'logs') AND trace_id IN {ids:Array(String)}
    AND (signal = 'logs' OR toDate32(start) BETWEEN toDate32({since:DateTime64}) AND toDate32({until:DateTime64}))
"""
# An agent's own input and output are the best. Failing that, the first call has the question and the last the answer.
_TELLING_SPANS = f"""
    SELECT trace_id, arrayJoin([
        argMinIf(span_id, (depth, start), asks AND is_agent), argMinIf(span_id, start, asks AND NOT is_agent),
        argMinIf(span_id, (depth, -toUnixTimestamp64Nano(end)), answers AND is_agent),
        argMaxIf(span_id, end, answers AND NOT is_agent)
    ]) AS chosen
    FROM (
        SELECT
            trace_id, span_id, minIf(r.depth, signal = 'traces') AS depth, maxIf(r.start, signal = 'traces') AS start,
            maxIf(r.end, signal = 'traces') AS end, max(kind = 'agent') AS is_agent,
            max(has(extras.slot, {Slot.INPUT:d})) AS asks, max(has(extras.slot, {Slot.OUTPUT:d})) AS answers
        FROM (SELECT * FROM stored_records WHERE {_OF_THESE_RUNS}) AS r
        GROUP BY trace_id, span_id
        HAVING max(kind IN ('agent', 'model'))
    )
    GROUP BY trace_id
"""
_RECORDS = f"""
    SELECT
        signal, trace_id, span_id, log_id, parent_span_id, depth, name, service, start, end, status, flags, kind,
        attributes, attribute.type, COLUMNS('^extras'), events.name, links.flags
    FROM stored_records
    PREWHERE {_OF_THESE_RUNS} AND (trace_id, span_id) IN ({_TELLING_SPANS})
"""
_FAILURES = """
    SELECT
        trace_id, coalesce(tool_name, request_model, response_model, kind) AS name, countIf(failed) AS times,
        argMinIf(error_type, start_time, failed) AS error_type, NOT argMax(failed, start_time) AS succeeded_later
    FROM {calls}
    GROUP BY trace_id, name HAVING times > 0
    ORDER BY succeeded_later, min(start_time)
"""
_FINDINGS = """
    SELECT DISTINCT trace_id, type, severity FROM findings
    WHERE trace_id IN {ids:Array(String)} AND severity != 'info' ORDER BY severity, type
"""


def with_troubles(store: Store, runs: list[Row]) -> list[Row]:
    """Adds `failures`, by tool or model, and the types of `findings`. Neither holds content."""
    failing = [run for run in runs if run["failed_calls"]]
    calls = views_of(store, [run["trace_id"] for run in failing]).calls
    failures = _by_trace(store, _FAILURES.format(calls=calls), failing)
    findings = _by_trace(store, _FINDINGS, runs)
    return [run | {"failures": failures[run["trace_id"]], "findings": findings[run["trace_id"]]} for run in runs]


def with_previews(store: Store, runs: list[Row]) -> list[Row]:
    """Adds the beginnings of what was `asked` and `answered`, or None."""
    said = _contents(store, [run for run in runs if run["kept"]])
    return [run | _preview(said[run["trace_id"]]) for run in runs]


def _by_trace(store: Store, query: str, runs: list[Row]) -> dict[str, list[Row]]:
    found = defaultdict(list)
    for row in store.rows(query, **_parameters(runs)) if runs else ():
        found[row.pop("trace_id")].append(row)
    return found


def _parameters(runs: list[Row]) -> dict[str, Any]:
    return {"ids": [run["trace_id"] for run in runs], **period_of(runs)}


def _contents(store: Store, runs: list[Row]) -> dict[str, list[Content]]:
    """Of each trace's telling spans, by depth and then by start."""
    found = defaultdict(list)
    if not runs or not len(stored := store.columns(_RECORDS, **_parameters(runs))):
        return found
    payloads = store.payloads_of(list(set(stored["trace_id"].to_pylist())), _last_messages(stored))
    batch = assemble(read_records(stored, store.schema["records"], payloads))
    conversations, spans = Conversations(batch), np.flatnonzero(batch.is_span)
    for row in spans[np.argsort(batch.records["depth"][spans], kind="stable")].tolist():
        found[batch.records["trace_id"][row].tobytes().hex()].append(conversations.of(row))
    return found


def _last_messages(stored: pa.Table) -> list[int]:
    """The digests at the end of each input and output. A long history is not read."""
    wanted = set()
    for slots, digests in zip(stored["extras.slot"].to_pylist(), stored["extras.digest"].to_pylist(), strict=True):
        for slot in (Slot.INPUT, Slot.OUTPUT):
            wanted.update([digest for its, digest in zip(slots, digests, strict=True) if its == slot][-_LAST_MESSAGES:])
    return list(wanted)


def _preview(contents: list[Content]) -> Row:
    # A framework puts its own context before the user's words.
    parts = [part for each in contents for sent in each.input[::-1] if sent.role == "user" for part in sent.parts[::-1]]
    asked = [part.content for part in parts if part.type == "text"]
    answered = [message.text for each in contents for message in reversed(each.output)]
    return {"asked": _first(asked), "answered": _first(answered)}


def _first(texts: list[str]) -> str | None:
    """Words come before an agent's wrapping of them in JSON."""
    stored = [text.strip() for text in texts if text.strip() and _MISSING not in text]
    text = min(stored, key=lambda text: text.startswith("{"), default=None)
    return text and text[:_LONGEST_PREVIEW] + "…" * (len(text) > _LONGEST_PREVIEW)
