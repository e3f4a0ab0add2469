"""A trace as one JSON-ready document: all that is stored of it."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np

from ..pipeline.batch import BODY, OWN, Batch
from ..pipeline.content import Value, values_by_record
from ..pipeline.traces import depths, parents
from ..pipeline.values import to_json
from ..pipeline.vocabulary import FIELDS, Kind
from .explain.gathering import causes_in
from .period import BEGINNING
from .run import Row, Run, open_run
from .store import Store


def trace_document(store: Store, trace_id: str) -> Row:
    """`spans` are in the order of a tree walk. Each has its attributes as sent, and its `content` in one shape."""
    run = open_run(store, trace_id)
    spans, logs = spans_and_logs(run) if len(run.batch) else ([], [])
    return run.summary | {
        "spans": spans,
        "logs": logs,
        "calls": run.calls,
        **causes_in(run),
    }


def tree_order(batch: Batch) -> list[int]:
    """The rows of the spans, each followed by its descendants, siblings by start."""
    children: dict[int, list[int]] = {}
    for row, parent in zip(np.flatnonzero(batch.is_span).tolist(), parents(batch)[batch.is_span].tolist(), strict=True):
        children.setdefault(parent, []).append(row)
    order, pending = [], children.get(-1, [])[::-1]
    while pending:
        order.append(row := pending.pop())
        pending += children.get(row, [])[::-1]
    return order


def spans_and_logs(run: Run) -> tuple[list[Row], list[Row]]:
    batch = run.batch
    rows, values = batch.dicts(batch.records), list(values_by_record(batch))
    depth = depths(parents(batch)).tolist()
    events, links = batch.dicts_by_record(batch.events), batch.dicts_by_record(batch.links)
    spans = []
    for number in tree_order(batch):
        row, own = rows[number], values[number]
        known = {name: _number(row[name]) for name in FIELDS if row.get(name, "") != "" and row[name] == row[name]}
        spans.append(
            _common(row, own)
            | known
            | {
                "parent_span_id": _hex(row["parent_span_id"]),
                "depth": depth[number],
                "kind": Kind(row["kind"]).name,
                "start_time": _time(row["start"]),
                "duration_ms": (row["end"] - row["start"]) / 1e6 if row["end"] >= row["start"] > 0 else None,
                "status": ("unset", "ok", "error")[row["status"]],
                "status_message": row["status_message"],
                "events": [
                    {"name": event["name"], "time": _time(event["time"]), "attributes": _attributes(own, n)}
                    for n, event in enumerate(events.get(number, ()), 1)
                ],
                "links": [
                    {
                        "trace_id": link["trace_id"].hex(),
                        "span_id": _hex(link["span_id"]),
                        "attributes": _attributes(own, -n),
                    }
                    for n, link in enumerate(links.get(number, ()), 1)
                ],
                "content": msgspec.to_builtins(run.conversations.of(number)),
            }
        )
    logs = [
        _common(row := rows[number], values[number])
        | {
            "time": _time(row["start"] or row["end"]),
            "severity_number": row["severity"],
            "severity_text": row["severity_text"],
            "body": _attributes(values[number], BODY).get(""),
        }
        for number in np.flatnonzero(~batch.is_span).tolist()
    ]
    return spans, logs


def _common(row: Row, values: list[Value]) -> Row:
    return {
        "span_id": _hex(row["span_id"]),
        "name": row["name"],
        "service": row["service"],
        "attributes": _attributes(values, OWN),
        "resource": msgspec.json.decode(row["resource"]),
        "scope": msgspec.json.decode(row["scope"]),
    }


def _attributes(values: list[Value], item: int) -> Row:
    return {key: to_json(sent) for value in values if value.item == item for key, sent in value.as_sent()}


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hex(span_id: int) -> str | None:
    return f"{span_id:016x}" if span_id else None


def _time(ns: int) -> datetime:
    return BEGINNING + timedelta(microseconds=ns // 1000)
