"""The one type that travels from decoder to exporter.

A batch is a few tables of integer columns over one pool of texts. Work on strings is done once per
distinct text and spread over the rows by indexing, and redacting the pool redacts everything.

`records`, a row per span or log record:
    signal            Signal
    request           which of the requests decoded together it came in (before the spool only)
    received          arrival in ns, rising from one spool entry to the next (from the spool on)
    trace_id          16 bytes; all zero for a log outside any trace
    span_id, parent_span_id     uint64; 0 for none
    record_id         what makes it the same record when resent: the span id, or a hash of a log
    name              text: the span's name, or the log's event name
    start, end        ns; for a log, its time and its observed time
    span_kind, status, severity, flags, dropped_attributes, dropped_events, dropped_links    as in OTLP
    status_message, trace_state, severity_text, service      text
    resource          text: JSON with `attributes` as an object, and `schemaUrl` if set
    scope             text: the same, with `name` and `version`
    trace             the row in `traces` (for trace processors and exporters)
    fresh             whether exporters have not had it yet (likewise)
  `normalize` adds the columns of `vocabulary.FIELDS`, and any processor may add its own.

`attributes`, sorted by record:
    record            the row in `records`
    item              OWN, BODY, n for the record's nth event, -n for its nth link
    key, value        text; `values.py` says how each type is spelled
    type              ValueType
    slot              Slot: what kind of content this is, if any
  A split value is a frame row followed by its PIECE rows; see `content.py`.

`events` (record, time, name, dropped_attributes) and `links` (record, trace_id, span_id, trace_state,
flags, dropped_attributes) are sorted by record as well.

`derived` holds what is known per trace. `traces` is described in `traces.py`; each other table has a
`trace` column that points into it, and is stored under its name by exporters that know the name.
Exporters also get `spans` (trace, id), which lists the spans of dropped traces too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .table import Table, is_blank, offsets_of, ranges
from .texts import TEXT, Column, Texts
from .values import ValueType

TRACE_ID = np.dtype("V16")
NO_TRACE = bytes(16)
OWN = 0
BODY = 2**40
"""The `item` of a log's body, whose key is empty."""
STATUS_ERROR = 2
_CORE_TABLES = ("records", "attributes", "events", "links")
_OVERHEAD_OF_A_VALUE, _OVERHEAD_OF_A_RECORD = 64, 300


class Signal(IntEnum):
    traces = 0
    logs = 1
    metrics = 2


class Refusal(NamedTuple):
    """Records of one request that were not taken. The sender is told, so `reason` never quotes data."""

    request: int
    reason: str
    records: int


@dataclass(frozen=True, eq=False)
class Batch:
    texts: Texts
    records: Table
    attributes: Table
    events: Table
    links: Table
    derived: Mapping[str, Table] = field(default_factory=dict)
    refusals: tuple[Refusal, ...] = ()

    @staticmethod
    def of(texts: Texts, tables: Mapping[str, Table], refusals: tuple[Refusal, ...] = ()) -> Batch:
        """The reverse of `tables`."""
        derived = dict(tables)
        records, attributes, events, links = map(derived.pop, _CORE_TABLES)
        return Batch(texts, records, attributes, events, links, derived, refusals)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def nbytes(self) -> int:
        """Its size in memory, were no column blank."""
        return self.texts.nbytes + sum(c.nbytes for table in self.tables.values() for c in table.columns.values())

    @property
    def tables(self) -> dict[str, Table]:
        return {"records": self.records, **self.children, **self.derived}

    @property
    def traces(self) -> Table:
        return self.derived["traces"]

    @property
    def children(self) -> dict[str, Table]:
        """The tables whose rows belong to a record."""
        return {"attributes": self.attributes, "events": self.events, "links": self.links}

    @cached_property
    def is_span(self) -> Column:
        return self.records["signal"] == Signal.traces

    # Reading attributes

    @cached_property
    def keys(self) -> dict[int, str]:
        """The attribute keys in use, by text id."""
        ids = self.texts.distinct(self.attributes["key"])
        return dict(zip(ids.tolist(), self.texts.strings_of(ids), strict=True))

    def key_mask(self, wanted: Callable[[str], object]) -> Column:
        """A mask of the attribute rows whose key is wanted."""
        by_id = np.zeros(len(self.texts), bool)
        by_id[[key_id for key_id, key in self.keys.items() if wanted(key)]] = True
        return by_id.take(self.attributes["key"])

    def attribute_row(self, key: str) -> Column:
        """For each record, the row of its own attribute `key`, or -1."""
        found = np.full(len(self), -1)
        if key in self.keys.values():
            attributes = self.attributes
            rows = np.flatnonzero(self.key_mask(key.__eq__))
            rows = rows[(attributes["item"][rows] == OWN) & (attributes["type"][rows] != ValueType.PIECE)]
            found[attributes["record"][rows]] = rows
        return found

    def attribute(self, key: str) -> Column:
        """For each record, the text id of its own attribute `key`, or 0."""
        rows = self.attribute_row(key)
        values = np.zeros(len(self), TEXT)
        values[rows >= 0] = self.attributes["value"][rows[rows >= 0]]
        return values

    def map_origin(self, column: str, function: Callable[[dict[str, Any]], Any], dtype: Any) -> Column:
        """`function` of each record's parsed `resource` or `scope`, called once per distinct one."""
        return self.texts.map(self.records[column], lambda text: function(msgspec.json.decode(text)), dtype)

    def record_sizes(self) -> Column:
        """Roughly the bytes that each record would take on its own."""
        values = self.texts.sizes(self.attributes["value"]) + _OVERHEAD_OF_A_VALUE
        return np.bincount(self.attributes["record"], values, len(self)) + _OVERHEAD_OF_A_RECORD

    def dicts(self, table: Table) -> list[dict[str, Any]]:
        """One of its tables as objects, with texts looked up. For output; too slow for processors."""
        columns = [self.texts.strings_of(c) if c.dtype == TEXT else c.tolist() for c in table.columns.values()]
        return [dict(zip(table.columns, row, strict=True)) for row in zip(*columns, strict=True)]

    def dicts_by_record(self, table: Table) -> dict[int, list[dict[str, Any]]]:
        return {record: list(rows) for record, rows in groupby(self.dicts(table), itemgetter("record"))}

    # Changed copies

    def having(self, **columns: Column) -> Batch:
        """With these record columns added or replaced."""
        return replace(self, records=self.records.having(**columns))

    def deriving(self, **tables: Table) -> Batch:
        return replace(self, derived={**self.derived, **tables})

    def adding_attributes(self, added: Table) -> Batch:
        """With more attribute rows, each after those that its record has. `item`, `type` and `slot` may be left out."""
        joined = Table.concat([self.attributes, added])
        return replace(self, attributes=joined.take(np.argsort(joined["record"], kind="stable")))

    def take(self, rows: Column) -> Batch:
        """The records picked by a mask or by their numbers, with all that belongs to them."""
        if rows.dtype == bool and len(rows := np.flatnonzero(rows)) == len(self):
            return self

        def follow(table: Table) -> Table:
            if not len(table):
                return table
            offsets = offsets_of(table["record"], len(self))
            counts = offsets[rows + 1] - offsets[rows]
            return table.take(ranges(offsets[rows], counts)).having(record=np.repeat(np.arange(len(rows)), counts))

        children: dict[str, Any] = {name: follow(table) for name, table in self.children.items()}
        return replace(self, records=self.records.take(rows), **children)

    def refuse(self, mask: Column, reason: str) -> Batch:
        """Without these records. Unlike `take`, this tells their senders why."""
        if not mask.any():
            return self
        requests, counts = np.unique(self.records["request"][mask], return_counts=True)
        added = (Refusal(request, reason, n) for request, n in zip(requests.tolist(), counts.tolist(), strict=True))
        return replace(self.take(~mask), refusals=(*self.refusals, *added))

    def only_traces(self, mask: Column) -> Batch:
        """The traces picked by a mask over `traces`, with their records and derived rows."""
        renumbered = np.cumsum(mask) - 1

        def follow(table: Table) -> Table:
            return table.having(trace=renumbered[table["trace"]])

        derived = {
            name: table.take(mask) if name == "traces" else follow(table.take(mask[table["trace"]]))
            for name, table in self.derived.items()
        }
        picked = self.take(mask[self.records["trace"]])
        return replace(picked, records=follow(picked.records), derived=derived)

    # The pool

    def retext(self, new_ids: Column, texts: Texts | None = None) -> Batch:
        """With every text id `i`, in every table, replaced by `new_ids[i]`. 0 stays."""

        def follow(table: Table) -> Table:
            return table.having(**{name: new_ids.take(ids) for name, ids in _filled_texts(table).items()})

        tables = {name: follow(table) for name, table in self.tables.items()}
        return Batch.of(self.texts if texts is None else texts, tables, self.refusals)

    @cached_property
    def used_texts(self) -> Column:
        """The ids that some table refers to, and 0, ascending."""
        columns = (ids for table in self.tables.values() for ids in _filled_texts(table).values())
        return self.texts.distinct(np.zeros(1, TEXT), *columns)

    def compact(self) -> Batch:
        """With every text emptied that nothing refers to: no value that was replaced stays, no dropped record's."""
        used, kept = self.used_texts, np.zeros(len(self.texts), TEXT)
        if self.texts.sizes(used).sum() == self.texts.nbytes:
            return self
        kept[used] = used
        compacted = replace(self, texts=Texts(self.texts.take(kept)))
        vars(compacted)["used_texts"] = used  # No id has changed, so it need not find them again.
        return compacted

    def deduplicate(self) -> Batch:
        """With one id for each text, so that comparing ids compares texts."""
        return self.retext(self.texts.first_ids())

    def moved_to(self, texts: Texts) -> Batch:
        """With the texts that it uses added to another pool."""
        used, own, new_ids = self.used_texts, self.compact().texts, np.zeros(len(self.texts), TEXT)
        new_ids[used] = texts.add(own.cut(np.append(own.starts(used), own.nbytes)))
        return self.retext(new_ids, texts)

    @staticmethod
    def concat(batches: Iterable[Batch], text_bytes: int = 0) -> Batch:
        """Each batch's texts are let go as the next is taken. `text_bytes` is a guess at the result's."""
        texts = Texts(room=text_bytes)
        return Batch.join(texts, map(methodcaller("moved_to", texts), batches))

    @staticmethod
    def join(texts: Texts, batches: Iterable[Batch]) -> Batch:
        """As `concat`, for batches that share the pool `texts`."""
        parts: dict[str, list[Table]] = {name: [] for name in _CORE_TABLES}
        bases, refusals = {"record": 0, "trace": 0}, ()
        for batch in batches:
            for name, table in batch.tables.items():
                shifted = {column: table[column] + base for column, base in bases.items() if column in table}
                parts.setdefault(name, []).append(table.having(**shifted))
            refusals += batch.refusals
            bases["record"] += len(batch)
            bases["trace"] += len(batch.derived.get("traces", ()))
        return Batch.of(texts, {name: Table.concat(parts.pop(name)) for name in list(parts)}, refusals)


def _filled_texts(table: Table) -> dict[str, Column]:
    return {name: ids for name, ids in table.columns.items() if ids.dtype == TEXT and not is_blank(ids)}
