"""Edges that ids alone establish: span links, resumed runs, and the two ends of an MCP call."""

import re

import numpy as np

from ...pipeline.batch import NO_TRACE
from ...pipeline.table import offsets_of
from ..accounting.tree import SERVER
from ..conversation.calls import span_rows
from .declared import FORWARDED_EDGE
from .inquiry import Inquiry
from .ledger import Edge, Elsewhere, Evidence

RESUME_KEYS = ("resume.id", "resume.previous_trace_id", "resume.source_checkpoint_id")

_TRACE_ID = re.compile("(?!0{32})[0-9a-fA-F]{32}")


def follow_links(inquiry: Inquiry) -> None:
    """A link is a `link`, unless the span that has it says what the relation is."""
    spans, ledger = inquiry.spans, inquiry.ledger
    batch, links = spans.batch, spans.batch.links
    resumed_from: set[tuple[int, bytes]] = set()
    if len(links):
        record = links["record"]
        links = links.having(
            item=offsets_of(record, len(batch))[record] - np.arange(len(links)) - 1,
            row=span_rows(batch, spans.trace[record], links["span_id"]),
        ).take(spans.kept[record] & (links["span_id"] != 0))
        columns = (links[name].tolist() for name in ("record", "item", "row", "trace_id", "span_id"))
        for own, item, linked, trace_id, span_id in zip(*columns, strict=True):
            if trace_id == NO_TRACE or FORWARDED_EDGE in inquiry.declared.on(own, item).fields:
                continue
            if linked < 0 or batch.records["trace_id"][linked].tobytes() != trace_id:
                linked = ledger.row_for(Elsewhere(trace_id, span_id))
            kind, forwards = _relation(inquiry, own, item)
            ledger.edge(*((own, linked) if forwards else (linked, own)), kind, Evidence.observed, "span link")
            if kind is Edge.resumed_by:
                resumed_from.add((own, trace_id))
    key = "resume.previous_trace_id"
    for statement in inquiry.declared.having(key):
        previous = statement.text(key)
        if _TRACE_ID.fullmatch(previous) and (statement.row, bytes.fromhex(previous)) not in resumed_from:
            cause = ledger.row_for(Elsewhere(bytes.fromhex(previous), 0))
            ledger.edge(cause, statement.row, Edge.resumed_by, Evidence.observed, "app.agent." + key)


def _relation(inquiry: Inquiry, row: int, item: int) -> tuple[Edge, bool]:
    """The type of a link's edge, and whether it runs from the span that has the link."""
    for fields in (inquiry.declared.on(row, item).fields, inquiry.declared.on(row).fields):
        if fields.keys() & RESUME_KEYS:
            return Edge.resumed_by, False
        if "merge.id" in fields:
            return Edge.merged_into, False
        if "delegation.id" in fields:
            child = inquiry.declared.on(row).text("delegation.child_agent")
            return Edge.delegated, bool(child) and child != inquiry.spans.text("agent_name", row)
        if "handoff.to_agent" in fields:
            return Edge.handed_off, fields["handoff.to_agent"] != inquiry.spans.text("agent_name", row)
    return Edge.link, False


def join_mcp_ends(inquiry: Inquiry) -> None:
    spans = inquiry.spans
    method = spans.batch.attribute("mcp.method.name") | spans.batch.attribute("app.agent.mcp.method")
    rows = np.flatnonzero((method != 0) & spans.kept)
    if len(rows):
        above = spans.parent[rows]
        served = (above >= 0) & (method[above] != 0) & (spans.batch.records["span_kind"][rows] == SERVER)
        for client, server in zip(above[served].tolist(), rows[served].tolist(), strict=True):
            inquiry.ledger.edge(client, server, Edge.mcp_call, Evidence.observed, "trace context")
    for key, forwards in (("mcp.server_span_id", True), ("mcp.client_span_id", False)):
        for statement in inquiry.declared.having(key):
            if (other := inquiry.span_named(statement.text(key), statement.row)) is not None:
                ends = (statement.row, other) if forwards else (other, statement.row)
                inquiry.ledger.edge(*ends, Edge.mcp_call, Evidence.observed, "app.agent." + key)
