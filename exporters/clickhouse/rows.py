"""Lays a batch out as the store's tables.

The table `stored_NAME` is filled from the batch's table NAME, column by column where the names agree.
A column `CHILD.field` is an array, filled from the rows of the table CHILD that belong to the row.
A table whose arrays are of its own NAME has a row per trace.
With encryption on, every column whose name ends in `digest` is keyed.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from ...pipeline.batch import OWN, Batch
from ...pipeline.content import digests, fresh_payloads, is_payload
from ...pipeline.privacy.cipher import Cipher
from ...pipeline.table import Table, is_unknown, offsets_of
from ...pipeline.texts import Column, Texts, arrow
from ...pipeline.traces import depths, failed, parents
from ...pipeline.vocabulary import Slot
from ..sealing import payload_name
from .columns import to_stored

Schema = Mapping[str, Mapping[str, str]]
"""Each stored table's columns and their types, by the table's NAME."""


def stored_tables(batch: Batch, schema: Schema, with_payloads: bool, cipher: Cipher) -> Iterator[tuple[str, pa.Table]]:
    """`traces` comes last, so that a trace that can be listed can also be opened."""
    traces = batch.traces
    payload = is_payload(batch)
    digest = np.zeros(len(batch.texts), np.uint64)
    payload_texts = batch.texts.distinct(batch.attributes["value"][payload])
    digest[payload_texts] = digests(batch.texts, payload_texts)

    def of_traces(table: Table) -> Table:
        trace = table["trace"]
        arrival = {} if "received" in table else {"received": traces["part"][trace]}
        return table.having(trace_id=traces["trace_id"][trace], version=traces["version"][trace], **arrival)

    def laid_out(name: str, rows: Table, **children: tuple[Table, Column]) -> Iterator[tuple[str, pa.Table]]:
        if len(rows):
            children = {child: (_blinded(table, cipher), owner) for child, (table, owner) in children.items()}
            yield f"stored_{name}", _arrow_table(schema[name], batch.texts, of_traces(_blinded(rows, cipher)), children)

    if with_payloads and len(payloads := fresh_payloads(batch, payload)):
        payloads = of_traces(payloads.having(digest=cipher.blind(digest.take(payloads["text"]))))
        texts, payloads = _sealed(batch.texts, payloads, cipher) if cipher.key_id else (batch.texts, payloads)
        yield "stored_payloads", _arrow_table(schema["payloads"], texts, payloads, {})
    yield from laid_out("records", _records(batch), **_children_of_records(batch, payload, digest))
    per_trace = traces.having(trace=np.arange(len(traces)))
    for name in sorted(schema.keys() & batch.derived.keys() - {"traces"}):
        table = batch.derived[name]
        if any(column.startswith(f"{name}.") for column in schema[name]):
            table = table.take(np.argsort(table["trace"], kind="stable"))
            # A trace that was released before gets a row even if empty, to replace the one that it may have.
            wanted = (np.bincount(table["trace"], minlength=len(traces)) > 0) | (traces["earlier"] != 0)
            owner = (np.cumsum(wanted) - 1)[table["trace"]]
            yield from laid_out(name, per_trace.take(wanted), **{name: (table, owner)})
        else:
            yield from laid_out(name, table)
    if "spans" not in batch.derived:  # A refused trace's records are offered apart from its derived rows.
        return
    has_spans = traces["span_count"] > 0
    spans = batch.derived["spans"]
    yield from laid_out("traces", per_trace.take(has_spans), spans=(spans, (np.cumsum(has_spans) - 1)[spans["trace"]]))


def _blinded(table: Table, cipher: Cipher) -> Table:
    return table.having(**{name: cipher.blind(table[name]) for name in table.columns if name.endswith("digest")})


def _sealed(texts: Texts, payloads: Table, cipher: Cipher) -> tuple[Texts, Table]:
    trace_ids = (trace_id.hex() if any(trace_id) else "" for trace_id in payloads["trace_id"].tolist())
    names = map(str.encode, map(payload_name, trace_ids, payloads["digest"].tolist()))
    pool = Texts()
    return pool, payloads.having(text=pool.add(list(map(cipher.seal, texts.bytes_of(payloads["text"]), names))))


def _records(batch: Batch) -> Table:
    log_id = np.where(batch.is_span, np.uint64(0), batch.records["record_id"])
    depth = batch.records["depth"] if "depth" in batch.records else depths(parents(batch))
    return batch.records.having(log_id=log_id, depth=depth, failed=failed(batch))


def _children_of_records(batch: Batch, payload: Column, digest: Column) -> dict[str, tuple[Table, Column]]:
    attributes = batch.attributes
    plain = ~payload & (attributes["item"] == OWN) & (attributes["slot"] == Slot.PLAIN)
    extras, by_digest = attributes.take(~plain), payload[~plain]
    tables = {
        "attribute": attributes.take(plain),
        "extras": extras.having(text=extras["value"] * ~by_digest, digest=digest.take(extras["value"] * by_digest)),
        "events": batch.events,
        "links": batch.links,
    }
    return {name: (table, table["record"]) for name, table in tables.items()}


def _arrow_table(
    types: Mapping[str, str], texts: Texts, rows: Table, children: Mapping[str, tuple[Table, Column]]
) -> pa.Table:
    offsets = {
        name: arrow(offsets_of(owner, len(rows)).astype(np.int32))
        for name, (table, owner) in children.items()
        if len(table)
    }
    columns = {}
    for name, stored_type in types.items():
        child, _, field = name.rpartition(".")
        if child in offsets:
            # Arrays of one child must be equally long, so even a column that the batch lacks is sent.
            column = children[child][0].get(field, np.uint64 if "String" in stored_type else np.uint8)
            columns[name] = pa.ListArray.from_arrays(offsets[child], to_stored(column, texts, stored_type))
        elif name == "attributes" and "attribute" in offsets:
            pairs = children["attribute"][0]
            keys, values = to_stored(pairs["key"], texts, stored_type), texts.take(pairs["value"])
            columns[name] = pa.MapArray.from_arrays(offsets["attribute"], keys, values)
        elif name in rows and not is_unknown(rows[name]):  # The store fills in the same.
            columns[name] = to_stored(rows[name], texts, stored_type)
    return pa.Table.from_arrays(list(columns.values()), list(columns))
