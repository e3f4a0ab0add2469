"""A batch as bytes on disk, and back."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanmill.pipeline.files import write_durably
from spanmill.pipeline.spool import entry
from support.telemetry import attributes_of, batch_of, key_values, log, rows, span

LINK = Span.Link(trace_id=b"t" * 16, span_id=b"s" * 8, attributes=key_values({"why": "retry"}))


def encoded(batch):
    return b"".join(entry.encode(batch))


@pytest.mark.parametrize("count", [1, 3, 128, 129, 33_000])
def test_every_table_comes_back_with_its_values_and_types(count):
    many = (span("work", {"n": n}) for n in range(count))
    for batch in (batch_of(*many, span(events=[("event", {"a": 1.5})], links=[LINK])), batch_of(log("body", {"a": 1}))):
        read = entry.decode(encoded(batch))
        for name, table in batch.tables.items():
            assert rows(read, read.tables[name]) == rows(batch, table)
            assert all(read.tables[name][key].dtype == column.dtype for key, column in table.columns.items())


def test_numbers_that_are_unknown_stay_so_and_zeros_stay_zeros():
    columns = {"none": [np.nan, np.nan], "some": [np.nan, 2.0], "zero": [0.0, 0.0]}
    read = entry.decode(encoded(batch_of(span(), span()).having(**{k: np.array(v) for k, v in columns.items()})))
    for name, values in columns.items():
        np.testing.assert_array_equal(read.records[name], values)


@given(st.lists(st.booleans(), min_size=4, max_size=4))
def test_what_is_left_of_an_entry_fits_its_place_and_holds_nothing_else(kept):
    spans = [span("a", {"secret-0": 0}), span("b", {"secret-1": "x"}, links=[LINK]), span("secret-2"), span("secret-3")]
    whole = encoded(batch_of(*spans))
    rest = entry.decode(whole).take(np.array(kept))
    rewritten = b"".join(entry.encode(rest, padded_to=len(whole)))
    assert len(rewritten) == len(whole)
    assert [b"secret-%d" % n in rewritten for n in range(4)] == kept
    assert attributes_of(entry.decode(rewritten)) == attributes_of(rest)


def test_a_write_that_the_system_cuts_short_is_continued(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "write", lambda descriptor, data, write=os.write: write(descriptor, data[:1000]))
    chunks = [b"a" * 2500, b"", memoryview(b"b" * 700_000)]
    write_durably(tmp_path / "file", chunks)
    assert (tmp_path / "file").read_bytes() == b"".join(chunks)
