"""What the processors learnt, in terms that OTLP has: attributes and links."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from ...pipeline.batch import BODY, NO_TRACE, OWN, Batch
from ...pipeline.content import digests, is_payload
from ...pipeline.table import Table, factorize, find, mix, offsets_of
from ...pipeline.texts import TEXT, Column
from ...pipeline.values import ValueType
from ...pipeline.vocabulary import FIELDS, NUMBER, Kind

_OF_ANY_SPAN = {"error_type", "agent_name", "session_id", "user_id"}
_OF_TOOLS = {"tool_name", "tool_call_id", "business_outcome"}
_EDGE_FIELDS = ("type", "evidence", "detail")


def with_normalized_attributes(batch: Batch) -> Batch:
    """A field of a call goes only on a span of that kind: on any other, it would make that span look like a call."""
    records, texts = batch.records, batch.texts
    if "kind" not in records:
        return batch
    spans = batch.is_span & records["fresh"]
    is_tool = spans & (records["kind"] == int(Kind.tool))
    is_model = spans & np.isin(records["kind"], (Kind.model, Kind.embedding))
    reports_usage = is_model & _may_report_usage(batch)
    added = []
    for name, (dtype, key) in FIELDS.items():
        column = records.get(name, dtype)
        if dtype == NUMBER:
            wanted = reports_usage & ~np.isnan(column)
        else:
            wanted = (spans if name in _OF_ANY_SPAN else is_tool if name in _OF_TOOLS else is_model) & (column != 0)
        if key and wanted.any() and len(rows := np.flatnonzero(wanted & (batch.attribute_row(key) < 0))):
            values, kind = column[rows], ValueType.STRING
            if dtype == NUMBER:
                numbers, places = factorize(values.astype(np.int64))
                values, kind = texts.add(list(map(str, numbers.tolist())))[places], ValueType.INT
            added.append(_attributes(batch, rows, key, values, kind=kind))
    return batch.adding_attributes(Table.concat(added)) if added else batch


def _may_report_usage(batch: Batch) -> Column:
    """Backends add up `gen_ai.usage.*`. So it goes on counted calls only, and not where another span speaks for one."""
    if "calls" not in batch.derived:
        return np.zeros(len(batch), bool)
    records, calls = batch.records, batch.derived["calls"]
    span_keys = np.where(batch.is_span, mix(records["trace"], records["span_id"]), 0)
    row = find(mix(calls["trace"], calls["span_id"]), span_keys)
    calls, row = calls.take(row >= 0), row[row >= 0]
    native = np.zeros(len(batch), bool)
    native[batch.attributes["record"][batch.key_mask(lambda key: key.startswith("gen_ai.usage."))]] = True
    # One that was sent before may have been the counted one then.
    speaks = ~calls["counted"] & (native[row] | (~records["fresh"][row] & ~np.isnan(calls["input_tokens"])))
    is_total = calls["duplicate_of"] == 0
    spoken_for = np.isin(span_keys[row], mix(calls["trace"], calls["duplicate_of"])[speaks])
    spoken_for |= np.isin(calls["trace"], calls["trace"][speaks & is_total])
    allowed = np.zeros(len(batch), bool)
    allowed[row[calls["counted"] & ~spoken_for]] = True
    return allowed


def with_edges_as_links(batch: Batch) -> Batch:
    """The effect links to its cause. If the effect has been sent already, or is elsewhere, the cause links to it."""
    if not len(edges := batch.derived.get("edges", Table())):
        return batch
    records, links = batch.records, batch.links
    own = batch.traces["trace_id"][edges["trace"]]
    cause_trace, effect_trace = (
        np.where(edges[name] == np.void(NO_TRACE), own, edges[name]) for name in ("from_trace_id", "to_trace_id")
    )
    span_keys = mix(records["trace_id"], records["span_id"])
    cause_key, effect_key = mix(cause_trace, edges["from_span_id"]), mix(effect_trace, edges["to_span_id"])
    sendable = np.where(batch.is_span & records["fresh"], span_keys, 0)
    cause, effect = find(cause_key, sendable), find(effect_key, sendable)
    to_cause = effect >= 0
    added = edges.having(
        record=np.where(to_cause, effect, cause),
        trace_id=np.where(to_cause, cause_trace, effect_trace),
        span_id=np.where(to_cause, edges["from_span_id"], edges["to_span_id"]),
        target=np.where(to_cause, *batch.texts.add(["cause", "effect"])),
    )
    linked = span_keys[links["record"]] ^ mix(links["trace_id"], links["span_id"])
    added = added.take((added["record"] >= 0) & (added["span_id"] != 0) & ~np.isin(cause_key ^ effect_key, linked))

    joined = Table.concat([links, Table(**{name: added[name] for name in ("record", "trace_id", "span_id")})])
    order = np.argsort(joined["record"], kind="stable")
    ordinals = np.argsort(order)[len(links) :] - offsets_of(joined["record"], len(batch))[added["record"]] + 1
    details = [
        _attributes(batch, added["record"], f"spanmill.edge.{name}", added[name]).having(item=-ordinals)
        for name in (*_EDGE_FIELDS, "target")
    ]
    return replace(batch, links=joined.take(order)).adding_attributes(Table.concat(details))


def with_references(batch: Batch) -> Batch:
    """With `KEY_ref = spanmill://TRACE_ID/DIGEST,DIGEST…` for each value that is stored as payloads."""
    attributes, texts = batch.attributes, batch.texts
    payloads = np.flatnonzero(is_payload(batch))
    if not len(payloads):
        return batch
    is_head = attributes["type"] != ValueType.PIECE
    head = np.flatnonzero(is_head)[np.cumsum(is_head) - 1]
    names = zip(head[payloads].tolist(), digests(texts, attributes["value"][payloads]).tolist(), strict=True)
    heads = np.unique(head[payloads])
    trace_ids = batch.records["trace_id"][attributes["record"][heads]].tolist()
    references = [
        f"spanmill://{trace_id.hex()}/{','.join(f'{digest:016x}' for _, digest in group)}"
        for trace_id, (_, group) in zip(trace_ids, groupby(names, lambda name: name[0]), strict=True)
    ]
    key, value, kind = (attributes[name].copy() for name in ("key", "value", "type"))
    keyed = heads[attributes["item"][heads] != BODY]
    key[keyed] = texts.map(key[keyed], "{}_ref".format, TEXT)
    value[heads], kind[heads] = texts.add(references), ValueType.STRING
    return replace(batch, attributes=attributes.having(key=key, value=value, type=kind).take(is_head))


def _attributes(batch: Batch, records: Column, key: str, values: Column, kind: int = ValueType.STRING) -> Table:
    keys, kinds = np.full(len(records), batch.texts.add_one(key)), np.full(len(records), kind, np.uint8)
    return Table(record=records, item=np.full(len(records), OWN), key=keys, type=kinds, value=values)
