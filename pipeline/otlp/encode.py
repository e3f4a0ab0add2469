"""A batch to an OTLP request, in either encoding."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise
from typing import Any

import msgspec
import numpy as np

from ..batch import BODY, OWN, Batch, Signal
from ..content import Value
from ..table import Table, examples, factorize, mix, offsets_of, run_starts
from ..texts import Column
from ..values import ValueType, from_json
from . import metrics
from .from_json import INNER_KEYS, TOP_LEVEL_KEYS
from .schema import KEY_VALUE, REQUESTS, writable_message

Document = dict[str, Any]


def fresh_requests(batch: Batch, size: int) -> Iterator[tuple[Signal, Batch]]:
    """The fresh records, in parts of one signal that encode to about `size` bytes, or hold one larger record."""
    sizes = batch.record_sizes()
    for signal in Signal:
        rows = np.flatnonzero(batch.records["fresh"] & (batch.records["signal"] == signal))
        ends = np.cumsum(sizes[rows])
        start = 0
        while start < len(rows):
            stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[rows[start]] + size, "right")))
            yield signal, replace(batch, derived={}).take(rows[start:stop])
            start = stop


def to_json(batch: Batch, signal: Signal) -> bytes:
    """The records of one signal as an OTLP/JSON request on one line."""
    if signal == Signal.metrics:
        return msgspec.json.encode(metrics.to_document(to_protobuf(batch, signal)))
    return msgspec.json.encode(_Encoder(_only(batch, signal), json=True).request(signal))


def to_protobuf(batch: Batch, signal: Signal) -> bytes:
    batch = _only(batch, signal)
    if signal == Signal.metrics:
        events = batch.events.having(time=batch.events.get("number", np.uint64))
        return metrics.from_spans(_serialized(replace(batch, events=events), Signal.traces))
    return _serialized(batch, signal)


def _only(batch: Batch, signal: Signal) -> Batch:
    wanted = batch.records["signal"] == signal
    return batch if wanted.all() else batch.take(wanted)


def _serialized(batch: Batch, signal: Signal) -> bytes:
    return writable_message(REQUESTS[signal])(**_Encoder(batch, json=False).request(signal)).SerializeToString()


class _Encoder:
    """Builds the request as nested dicts, a column at a time. Each distinct attribute is encoded once."""

    def __init__(self, batch: Batch, json: bool) -> None:
        self.batch, self.json, self.strings = batch, json, batch.texts.strings_of
        self.key_value = writable_message(KEY_VALUE)
        self.items = self.encoded_values()

    def request(self, signal: Signal) -> Document:
        records = self.batch.records
        documents = self.spans(records) if signal == Signal.traces else self.logs(records)
        grouped: dict[str, dict[str, list[Document]]] = {}
        origins, places = factorize(records["resource"].astype(np.int64) << 32 | records["scope"])
        pairs = zip(self.strings(origins >> 32), self.strings(origins & 0xFFFFFFFF), strict=True)
        lists = [grouped.setdefault(resource, {}).setdefault(scope, []) for resource, scope in pairs]
        for place, document in zip(places.tolist(), documents, strict=True):
            lists[place].append(document)
        scopes_key, records_key = INNER_KEYS[signal]
        return {
            TOP_LEVEL_KEYS[signal]: [
                self.origin("resource", resource)
                | {scopes_key: [self.origin("scope", scope) | {records_key: rows} for scope, rows in scopes.items()]}
                for resource, scopes in grouped.items()
            ]
        }

    def spans(self, spans: Table) -> list[Document]:
        statuses = _documents(code=spans["status"].tolist(), message=self.strings(spans["status_message"]))
        documents = _documents(
            **self.common(spans, np.arange(len(spans)), np.full(len(spans), OWN)),
            parentSpanId=self.ids(spans["parent_span_id"]),
            traceState=self.strings(spans["trace_state"]),
            name=self.strings(spans["name"]),
            kind=spans["span_kind"].tolist(),
            startTimeUnixNano=self.times(spans["start"]),
            endTimeUnixNano=self.times(spans["end"]),
            status=statuses,
            events=self.children(self.batch.events, self.events),
            droppedEventsCount=spans["dropped_events"].tolist(),
            links=self.children(self.batch.links, self.links),
            droppedLinksCount=spans["dropped_links"].tolist(),
        )
        return self.with_blanks(documents, "status")

    def logs(self, logs: Table) -> list[Document]:
        documents = _documents(
            **self.common(logs, np.arange(len(logs)), np.full(len(logs), OWN)),
            timeUnixNano=self.times(logs["start"]),
            observedTimeUnixNano=self.times(logs["end"]),
            severityNumber=logs["severity"].tolist(),
            severityText=self.strings(logs["severity_text"]),
            eventName=self.strings(logs["name"]),
            body=[self.items.get((record, BODY), [None])[0] for record in range(len(logs))],
        )
        return self.with_blanks(documents, "body")

    def with_blanks(self, documents: list[Document], field: str) -> list[Document]:
        """A status or body that was sent empty goes out empty, not absent."""
        for record in np.flatnonzero(self.batch.records.get("has_field", bool)).tolist():
            documents[record].setdefault(field, {})
        return documents

    def events(self, events: Table, ordinals: Column) -> list[Document]:
        return _documents(
            timeUnixNano=self.times(events["time"]),
            name=self.strings(events["name"]),
            **self.attributes(events, events["record"], ordinals),
        )

    def links(self, links: Table, ordinals: Column) -> list[Document]:
        return _documents(
            **self.common(links, links["record"], -ordinals), traceState=self.strings(links["trace_state"])
        )

    def children(self, table: Table, encode: Callable[[Table, Column], list[Document]]) -> list[Any]:
        if not len(table):
            return [None] * len(self.batch)
        offsets = offsets_of(table["record"], len(self.batch))
        documents = encode(table, np.arange(len(table)) - offsets[table["record"]] + 1)
        return [documents[start:stop] for start, stop in pairwise(offsets.tolist())]

    def common(self, table: Table, record: Column, item: Column) -> dict[str, list[Any]]:
        ids = {"traceId": self.ids(table["trace_id"]), "spanId": self.ids(table["span_id"])}
        return {**ids, "flags": table["flags"].tolist(), **self.attributes(table, record, item)}

    def attributes(self, table: Table, record: Column, item: Column) -> dict[str, list[Any]]:
        return {
            "attributes": list(map(self.items.get, zip(record.tolist(), item.tolist(), strict=True))),
            "droppedAttributesCount": table["dropped_attributes"].tolist(),
        }

    def origin(self, field: str, text: str) -> Document:
        origin = msgspec.json.decode(text)
        if pairs := [self.pair(*pair) for pair in from_json(origin.pop("attributes")).items()]:
            origin["attributes"] = pairs
        return {"schemaUrl": origin.pop("schemaUrl"), field: origin} if "schemaUrl" in origin else {field: origin}

    def encoded_values(self) -> dict[tuple[int, int], list[Any]]:
        """By record and item."""
        rows = self.batch.attributes
        starts = np.flatnonzero(rows["type"] != ValueType.PIECE)
        if not len(starts):
            return {}
        counts = np.diff(starts, append=len(rows))
        position = np.arange(len(rows)) - np.repeat(starts, counts)
        cells = mix(position, rows["item"] == BODY, rows["key"], rows["type"], rows["value"])
        distinct, places = factorize(np.add.reduceat(cells, starts))
        example = examples(places, len(distinct))
        text_pair = cache(self.pair)
        encoded = [self.encoded(value, text_pair) for value in self.values(starts[example], counts[example])]

        order = np.lexsort((rows["item"][starts], rows["record"][starts]))
        record, item = rows["record"][starts[order]], rows["item"][starts[order]]
        in_order = list(map(encoded.__getitem__, places[order].tolist()))
        firsts = np.flatnonzero(run_starts(record, item))
        owners = zip(record[firsts].tolist(), item[firsts].tolist(), strict=True)
        runs = pairwise([*firsts.tolist(), len(starts)])
        return {owner: list(chain(*in_order[start:stop])) for owner, (start, stop) in zip(owners, runs, strict=True)}

    def values(self, starts: Column, counts: Column) -> Iterator[Value]:
        rows, texts = self.batch.attributes, self.batch.texts
        ids = texts.distinct(rows["value"])
        text_of = dict(zip(ids.tolist(), texts.bytes_of(ids), strict=True)).__getitem__
        value_ids, picked = rows["value"].tolist(), rows.take(starts)
        heads = zip(picked["item"].tolist(), self.strings(picked["key"]), picked["type"].tolist(), strict=True)
        for head, start, stop in zip(heads, starts.tolist(), (starts + counts).tolist(), strict=True):
            frame, *pieces = map(text_of, value_ids[start:stop])
            yield Value(*head, 0, frame, pieces)

    def encoded(self, value: Value, text_pair: Callable[[str, str], Any]) -> list[Any]:
        if value.item == BODY:
            return [any_value(body, self.json) for _, body in value.as_sent()]
        if value.type == ValueType.FOLDED:
            # Its messages come again with every later call.
            return [(text_pair if type(item) is str else self.pair)(key, item) for key, item in value.as_sent()]
        return [self.pair(key, item) for key, item in value.as_sent()]

    def pair(self, key: str, value: Any) -> Document | bytes:
        pair = {"key": key, "value": any_value(value, self.json)}
        return pair if self.json else self.key_value(**pair).SerializeToString()

    def ids(self, column: Column) -> list[Any]:
        absent = bytes(column.itemsize)
        ids = (column.astype(">u8").view("V8") if column.itemsize == 8 else column).tolist()
        return [None if raw == absent else raw.hex() if self.json else raw for raw in ids]

    def times(self, column: Column) -> list[Any]:
        return [ns and str(ns) for ns in column.tolist()] if self.json else column.tolist()


def key_values(attributes: dict[str, Any], json: bool = True) -> list[Document]:
    """As OTLP/JSON spells them, or else as the protobuf classes take them."""
    return [{"key": key, "value": any_value(value, json)} for key, value in attributes.items()]


def any_value(value: Any, json: bool = True) -> Document:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value) if json else value}
        case float() if json and not math.isfinite(value):
            return {"doubleValue": {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[repr(value)]}
        case float():
            return {"doubleValue": value}
        case bytes():
            return {"bytesValue": value}
        case list():
            return {"arrayValue": {"values": [any_value(item, json) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": key_values(value, json)}}
    return {}


def _documents(**columns: list[Any]) -> list[Document]:
    """A dict per row, without the fields that have their default."""
    documents: list[Document] = [{} for _ in next(iter(columns.values()))]
    for name, column in columns.items():
        for document, value in zip(documents, column, strict=True) if any(column) else ():
            if value:
                document[name] = value
    return documents
