"""The columns that protobuf requests are read into, laid out as a batch's tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..batch import BODY, OWN, TRACE_ID, Batch, Signal
from ..counters import Counters
from ..table import Table, offsets_of, run_starts, unknown
from ..texts import TEXT, Column, Texts, is_valid, numpy, offsets_and_bytes
from ..values import ValueType
from . import metrics
from .any_value import read_bodies, read_pairs, spell_origin
from .schema import LINK, REQUESTS, RESOURCE, SCOPE, column_reader

_SPAN_ID = np.dtype(">u8")
_RECORD_COLUMNS = {
    "parent_span_id": np.uint64,
    "span_kind": np.uint8,
    "status": np.uint8,
    "status_message": TEXT,
    "trace_state": TEXT,
    "severity": np.uint8,
    "severity_text": TEXT,
    "dropped_events": np.uint32,
    "dropped_links": np.uint32,
    "record_id": np.uint64,
}
NO_EVENTS = Table(
    record=unknown(0, np.int64), time=unknown(0, np.int64), name=unknown(0, TEXT), dropped_attributes=unknown(0, "u4")
)
_NO_ATTRIBUTES = Table(
    record=unknown(0, np.int64),
    item=unknown(0, np.int64),
    key=unknown(0, TEXT),
    value=unknown(0, TEXT),
    type=unknown(0, "u1"),
)
NO_LINKS = Table(
    record=unknown(0, np.int64),
    trace_id=unknown(0, TRACE_ID),
    span_id=unknown(0, np.uint64),
    trace_state=unknown(0, TEXT),
    flags=unknown(0, np.uint32),
    dropped_attributes=unknown(0, np.uint32),
)


def read_requests(signal: Signal, bodies: Sequence[bytes], texts: Texts, counters: Counters) -> Batch:
    """Every record, sound or not, over the pool `texts`. Raises what the protobuf readers raise."""
    reader = _Reader(signal, counters, texts)
    records, events, links = reader.tables(bodies)
    return Batch(texts, records, reader.attributes(), events, links)


class _Reader:
    def __init__(self, signal: Signal, counters: Counters, texts: Texts) -> None:
        self.signal, self.counters, self.texts = signal, counters, texts
        self.encoded_pairs: list[pa.Array] = []
        self.owners_of_pairs: list[Table] = []
        """For each of `encoded_pairs`: its `record`, its `item`, and a number for that `owner`."""
        self.bodies: Table | None = None

    def tables(self, bodies: Sequence[bytes]) -> tuple[Table, Table, Table]:
        """The records, events and links. Their attributes are gathered on the way."""
        is_log = self.signal == Signal.logs
        encoded = list(map(metrics.as_spans, bodies) if self.signal == Signal.metrics else bodies)
        requests = column_reader(REQUESTS[Signal.logs if is_log else Signal.traces]).list_to_record_batch(encoded)
        resources, request_of = _flatten(requests.column(0))
        scopes, resource_of = _flatten(resources.field("scope_logs" if is_log else "scope_spans"))
        rows, scope_of = _flatten(scopes.field("log_records" if is_log else "spans"))
        resource, service = self.origins(RESOURCE, resources, "resource")
        trace_id, bad_trace_id = _ids(rows.field("trace_id"), TRACE_ID)
        span_id, _ = _ids(rows.field("span_id"), _SPAN_ID)
        self.read_attributes(rows, np.arange(len(rows)), np.full(len(rows), OWN))
        records = Table(
            signal=np.full(len(rows), self.signal, np.uint8),
            request=request_of[resource_of][scope_of],
            trace_id=trace_id,
            span_id=span_id,
            resource=resource[resource_of][scope_of],
            service=service[resource_of][scope_of],
            scope=self.origins(SCOPE, scopes, "scope")[0][scope_of],
            flags=_copied(rows.field("flags")),
            dropped_attributes=_copied(rows.field("dropped_attributes_count")),
            # Whether it has a body or a status, be that empty, so that it can be sent on as it came.
            has_field=is_valid(rows.field("body" if is_log else "status")),
            **{name: unknown(len(rows), dtype) for name, dtype in _RECORD_COLUMNS.items()},
        )
        if is_log:
            self.repaired("bad trace id", bad_trace_id.sum())
            return records.having(**self.log_columns(rows)), NO_EVENTS, NO_LINKS
        return records.having(record_id=span_id, **self.span_columns(rows)), self.events(rows), self.links(rows)

    def span_columns(self, spans: pa.StructArray) -> dict[str, Column]:
        parent_span_id, bad_parent = _ids(spans.field("parent_span_id"), _SPAN_ID)
        self.repaired("bad parent id", bad_parent.sum())
        return {
            "parent_span_id": parent_span_id,
            "name": self.strings(spans.field("name")),
            "start": _times(spans.field("start_time_unix_nano")),
            "end": _times(spans.field("end_time_unix_nano")),
            "span_kind": _enum(spans.field("kind"), 5),
            "status": _enum(spans.field("status").field("code"), 2),
            "status_message": self.strings(spans.field("status").field("message")),
            "trace_state": self.strings(spans.field("trace_state")),
            "dropped_events": _copied(spans.field("dropped_events_count")),
            "dropped_links": _copied(spans.field("dropped_links_count")),
        }

    def log_columns(self, logs: pa.StructArray) -> dict[str, Column]:
        coded = logs.field("body").fill_null(b"").dictionary_encode()
        bodies = read_bodies(coded.dictionary, self.texts).take(numpy(coded.indices))
        bodies = bodies.having(record=np.arange(len(logs)), item=np.full(len(logs), BODY))
        self.bodies = bodies.take(bodies["type"] != int(ValueType.EMPTY))
        return {
            "name": self.strings(logs.field("event_name")),
            "start": _times(logs.field("time_unix_nano")),
            "end": _times(logs.field("observed_time_unix_nano")),
            "severity": _enum(logs.field("severity_number"), 24),
            "severity_text": self.strings(logs.field("severity_text")),
        }

    def events(self, spans: pa.StructArray) -> Table:
        events, record = _flatten(spans.field("events"))
        if not len(events):
            return NO_EVENTS
        self.read_attributes(events, record, _ordinals(record, len(spans)))
        table = Table(
            record=record,
            time=_times(events.field("time_unix_nano")),
            name=self.strings(events.field("name")),
            dropped_attributes=_copied(events.field("dropped_attributes_count")),
        )
        if self.signal == Signal.metrics:
            return table.having(time=unknown(len(events), np.int64), number=_copied(events.field("time_unix_nano")))
        return table

    def links(self, spans: pa.StructArray) -> Table:
        links, record = _flatten(spans.field("links"))
        if not len(links):
            return NO_LINKS
        links = column_reader(LINK).array_to_record_batch(links).to_struct_array()
        self.read_attributes(links, record, -_ordinals(record, len(spans)))
        return Table(
            record=record,
            trace_id=_ids(links.field("trace_id"), TRACE_ID)[0],
            span_id=_ids(links.field("span_id"), _SPAN_ID)[0],
            trace_state=self.strings(links.field("trace_state")),
            flags=_copied(links.field("flags")),
            dropped_attributes=_copied(links.field("dropped_attributes_count")),
        )

    def read_attributes(self, owners: pa.StructArray, record: Column, item: Column) -> None:
        pairs, owner = _flatten(owners.field("attributes"))
        earlier_owners = sum(int(table["owner"][-1]) + 1 for table in self.owners_of_pairs)
        if len(pairs):
            self.encoded_pairs.append(pairs)
            self.owners_of_pairs.append(Table(record=record[owner], item=item[owner], owner=owner + earlier_owners))

    def attributes(self) -> Table:
        parts = [self.pairs() if self.encoded_pairs else _NO_ATTRIBUTES]
        table = parts[0] if self.bodies is None else Table.concat([*parts, self.bodies])
        if (table["record"][1:] < table["record"][:-1]).any():
            table = table.take(np.argsort(table["record"], kind="stable"))
        return table.having(slot=unknown(len(table), np.uint8))

    def pairs(self) -> Table:
        coded = pa.chunked_array(self.encoded_pairs).dictionary_encode()
        self.encoded_pairs.clear()  # With them goes a copy of all the requests.
        places = np.concatenate([numpy(chunk.indices) for chunk in coded.chunks], dtype=np.int64)
        owners = Table.concat(self.owners_of_pairs)
        pairs = read_pairs(coded.chunk(0).dictionary, self.texts).take(places)
        table = pairs.having(record=owners["record"], item=owners["item"])
        identity = owners["owner"] << 32 | table["key"]
        if run_starts(np.sort(identity)).all():
            return table
        # As when an SDK sets an attribute twice, the last value stands.
        last = len(identity) - 1 - np.unique(identity[::-1], return_index=True)[1]
        self.repaired("duplicate key", len(identity) - len(last))
        return table.take(np.sort(last))

    def strings(self, column: pa.Array) -> Column:
        return self.texts.add_distinct(column) if column.total_values_length else unknown(len(column), TEXT)

    def origins(self, message: str, holders: pa.StructArray, field: str) -> tuple[Column, Column]:
        pairs = list(zip(holders.field(field).to_pylist(), holders.field("schema_url").to_pylist(), strict=True))
        places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs))}
        spelled = [text for encoded, url in places for text in spell_origin(message, encoded or b"", url)]
        ids = self.texts.add(spelled).reshape(-1, 2)[[places[pair] for pair in pairs]]
        return ids[:, 0], ids[:, 1]

    def repaired(self, fault: str, count: int) -> None:
        self.counters.add("faults", count, fault=fault)


def _flatten(lists: pa.ListArray) -> tuple[pa.StructArray, Column]:
    """The items of all lists, and the list that each came from."""
    offsets = numpy(lists.offsets)
    items = lists.values[offsets[0] : offsets[-1]]
    return items, np.arange(len(lists)).repeat(offsets[1:] - offsets[:-1])


def _ordinals(record: Column, record_count: int) -> Column:
    return np.arange(len(record)) - offsets_of(record, record_count)[record] + 1


def _ids(column: pa.Array, dtype: np.dtype) -> tuple[Column, Column]:
    """The ids, zero where missing or of the wrong length, and a mask of the latter."""
    native = dtype.newbyteorder("=")
    offsets, data = offsets_and_bytes(column)
    lengths = offsets[1:] - offsets[:-1]
    good = lengths == dtype.itemsize
    bad = ~good & (lengths > 0)
    if bad.any():
        data = data[good.repeat(lengths)]
    if good.all():
        return data.view(dtype).astype(native), bad
    ids = np.zeros(len(column), native)
    ids[good] = data.view(dtype)
    return ids, bad


def _copied(column: pa.Array) -> Column:
    """A view would keep all of the requests' columns alive, which share one owner."""
    return numpy(column).copy()


def _times(column: pa.Array) -> Column:
    return np.minimum(numpy(column), np.iinfo(np.int64).max).astype(np.int64)


def _enum(column: pa.Array, largest: int) -> Column:
    values = numpy(column.fill_null(0) if column.null_count else column)
    return np.where((values >= 0) & (values <= largest), values, 0).astype(np.uint8)
