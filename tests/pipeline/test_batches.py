"""The pool of texts, and requests that are decoded together."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from spanmill.pipeline.batch import Batch, Refusal, Signal
from spanmill.pipeline.counters import Counters
from spanmill.pipeline.errors import BadRequest
from spanmill.pipeline.otlp.decode import Decoder, decode
from spanmill.pipeline.table import Table, find, is_blank, is_unknown, unknown
from spanmill.pipeline.texts import Texts, take_texts
from support.telemetry import attributes_of, batch_of, request, rows, span

# Long texts of one size, which differ in one byte or not at all.
LOOK_ALIKES = st.builds(lambda place: b"a" * place + b"b" + b"a" * (299 - place), st.sampled_from([0, 1, 60, 299]))


@given(st.lists(LOOK_ALIKES | st.binary(max_size=2) | st.binary(min_size=129, max_size=131), max_size=12))
@pytest.mark.parametrize("ballast", [[], [b"c" * 100_000]], ids=["small pool", "large pool"])
def test_equal_texts_and_no_others_get_one_id(ballast, added):
    texts, everything = Texts(), [b"", *added, *ballast]
    texts.add(everything[1:])
    assert texts.first_ids().tolist() == [everything.index(text) for text in everything]


def test_a_text_can_be_taken_as_soon_as_it_is_added():
    texts = Texts()
    for text in (b"first", b"x" * 10_000, b"third"):
        assert texts.bytes_of(texts.add([text])) == [text]


@given(st.lists(st.binary(max_size=14), min_size=1, max_size=8), st.lists(st.integers(0, 7), max_size=60))
@pytest.mark.parametrize("ballast", [0, 1_000_000], ids=["short texts", "among long ones"])
def test_texts_are_taken_as_asked_for(ballast, short, picks):
    texts, picks = [*short, b"c" * ballast], [pick % (len(short) + 1) for pick in picks]
    array = pa.array([b"cut off", *texts], pa.large_binary())[1:]
    taken = take_texts(array, np.array(picks, np.int64))
    taken.validate(full=True)
    assert taken == pa.array([texts[pick] for pick in picks], pa.large_binary())


def test_short_texts_take_no_more_room_for_a_long_one_beside_them():
    texts, pool = Texts(), pa.default_memory_pool()
    short, _ = texts.add([b"short", b"long" * 250_000])
    before = pool.total_bytes_allocated()
    assert texts.bytes_of(np.full(1000, short)) == [b"short"] * 1000
    assert pool.total_bytes_allocated() - before < 100_000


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


def test_a_value_has_one_id_under_whatever_key():
    batch = batch_of(span("work", {"a": "same", "b": "same"}, events=[("event", {"c": "same"})]))
    assert len(set(batch.attributes["value"].tolist())) == 1


def test_an_attribute_may_lack_its_value_or_its_key():
    sent = span("work", {"whole": 7})
    sent.attributes.extend([KeyValue(key="no value"), KeyValue(value={"string_value": "no key"})])
    assert attributes_of(batch_of(sent)) == [{"whole": 7, "no value": None, "": "no key"}]


@pytest.mark.parametrize("dtype", [np.int32, np.float64, bool, "V16"])
def test_a_blank_column_stays_blank_until_it_meets_values(dtype):
    blank, filled = Table(x=unknown(3, dtype)), Table(x=np.frombuffer(b"\1" * 16, dtype, 1))
    for table, length in ((blank.take(np.array([2, 0])), 2), (Table.concat([blank, blank]), 6)):
        assert is_blank(table["x"])
        assert len(table) == length
    joined = Table.concat([blank, filled])["x"]
    assert is_unknown(joined[:3])
    assert not is_unknown(joined)
    assert joined[3] == filled["x"][0]


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5)))
def test_find_gives_the_first_row_that_holds_a_value(wanted, among):
    found = find(np.array(wanted, np.int32), np.array(among, np.int64))
    assert found.tolist() == [among.index(value) if value in among else -1 for value in wanted]
