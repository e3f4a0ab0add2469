"""The pool of texts, and requests that are decoded together."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmill.pipeline.batch import Batch, Refusal, Signal
from spanmill.pipeline.counters import Counters
from spanmill.pipeline.errors import BadRequest
from spanmill.pipeline.otlp.decode import Decoder, decode
from spanmill.pipeline.spool import entry
from spanmill.pipeline.texts import Texts
from support.telemetry import attributes_of, batch_of, request, rows, span

# Long texts of one size, which differ in one byte or not at all.
LOOK_ALIKES = st.builds(lambda place: b"a" * place + b"b" + b"a" * (299 - place), st.sampled_from([0, 1, 60, 299]))


@given(st.lists(LOOK_ALIKES | st.binary(max_size=2) | st.binary(min_size=129, max_size=131), max_size=12))
def test_equal_texts_and_no_others_get_one_id(added):
    texts, everything = Texts(), [b"", *added]
    texts.add(added)
    assert texts.first_ids().tolist() == [everything.index(text) for text in everything]


def test_a_text_can_be_taken_as_soon_as_it_is_added():
    texts = Texts()
    for text in (b"first", b"x" * 10_000, b"third"):
        assert texts.bytes_of(texts.add([text])) == [text]


def test_requests_decode_run_by_run_as_they_do_apart():
    def body(number):
        attributes = {"shared": "the same in all " * 20, "own": str(number) * 30_000}
        spans = span("kept", attributes, trace=number, events=[("event", {"n": number})]), span("no id", id=0)
        return request(*spans, resource={"service.name": f"service {number}"}).SerializeToString()

    bodies = [body(number) for number in (1, 2, 3)]
    decoder = Decoder(Signal.traces, Counters(), expected_size=0)
    decoder.add(bodies[:1])
    with pytest.raises(BadRequest):
        decoder.add([bodies[1], bodies[2][:-1]])
    decoder.add(bodies[1:])
    together, apart = decoder.finish(), Batch.concat(decode(Signal.traces, [each]) for each in bodies)
    assert rows(together, together.records) == rows(apart, apart.records.having(request=np.arange(3)))
    assert [attributes_of(together, item) for item in (0, 1)] == [attributes_of(apart, item) for item in (0, 1)]
    assert together.refusals == tuple(Refusal(n, "the span id is not 8 non-zero bytes", 1) for n in range(3))
    assert len(set(together.attribute("shared"))) == 1


def test_a_batch_keeps_nothing_of_the_columns_that_it_was_decoded_from():
    def owner(column):
        return owner(column.base) if isinstance(column, np.ndarray) and column.base is not None else column

    batch = batch_of(span("work", {"a": 1}, events=[("event", {"b": 2})]))
    columns = [column for table in batch.tables.values() for column in table.columns.values()]
    assert not [column for column in columns if isinstance(owner(column), pa.Buffer)]


def test_the_columns_of_a_spool_entry_are_aligned_whatever_their_lengths():
    for count in range(1, 9):
        batch = batch_of(*(span("n" * count, {"key": n}) for n in range(count)))
        read = entry.decode(b"".join(entry.encode(batch)))
        assert rows(read, read.records) == rows(batch, batch.records)
        assert all(column.flags.aligned for table in read.tables.values() for column in table.columns.values())
