"""Bad input costs at most the span that carries it, and is counted."""

import base64
import contextlib
import json
from concurrent.futures import wait

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanmill.analysis.trace_document import trace_document
from spanmill.pipeline.batch import Signal
from spanmill.pipeline.components import Request
from spanmill.pipeline.counters import Counters
from spanmill.pipeline.errors import BadRequest
from spanmill.pipeline.otlp.decode import decode
from spanmill.pipeline.otlp.encode import to_json
from spanmill.pipeline.otlp.from_json import to_protobuf
from spanmill.pipeline.otlp.signal_of import signal_of
from spanmill.pipeline.spool import entry
from spanmill.pipeline.traces import assemble, depths, parents
from support.telemetry import EPOCH, attributes_of, batch_of, key_values, log, request, span


def from_json(text):
    body = b'{"resourceSpans": [{"scopeSpans": [{"spans": [%s]}]}]}' % text
    return decode(Signal.traces, [to_protobuf(Signal.traces, body)[0]])


IDS = b'"traceId": "%s", "spanId": "%s"' % (b"1" * 32, b"2" * 16)


def test_invalid_utf8_is_repaired_in_the_one_value():
    counters = Counters()
    body = (
        request(span("nXme", {"kXy": "vXl", "fine": "é", "list": ["aXb"]})).SerializeToString().replace(b"X", b"\xff")
    )
    batch = decode(Signal.traces, [body], counters)

    assert attributes_of(batch) == [{"k\ufffdy": "v\ufffdl", "fine": "é", "list": ["a\ufffdb"]}]
    assert batch.texts.strings_of(batch.records["name"]) == ["n\ufffdme"]
    assert counters.total("faults", fault="invalid UTF-8") == 3


def test_lone_surrogates_are_repaired_and_pairs_are_not():
    text = rb'"cut \ud83d, whole \ud83d\ude00, literal \\ud83d, raw ' + b'\xff"'
    batch = from_json(b'{%s, "attributes": [{"key": "k", "value": {"stringValue": %s}}]}' % (IDS, text))
    assert attributes_of(batch) == [{"k": "cut \ufffd, whole 😀, literal \\ud83d, raw \ufffd"}]


@pytest.mark.parametrize("spelled", [b"9007199254740993", b'"9007199254740993"'])
def test_large_integers_keep_their_digits(spelled):
    batch = from_json(b'{%s, "attributes": [{"key": "k", "value": {"intValue": %s}}]}' % (IDS, spelled))
    assert attributes_of(batch) == [{"k": 2**53 + 1}]


def test_base64_ids_are_read():
    ids = {"traceId": base64.b64encode(bytes(range(16))).decode(), "spanId": base64.b64encode(b"12345678").decode()}
    batch = from_json(json.dumps(ids | {"kind": "SPAN_KIND_CLIENT"}).encode())
    assert batch.records["trace_id"].tolist() == [bytes(range(16))]
    assert batch.records["span_kind"].tolist() == [Span.SPAN_KIND_CLIENT]


def test_the_last_of_duplicate_keys_stands():
    twice = span(attributes={"k": 1, "other": 2})
    twice.attributes.extend(key_values({"k": 3}))
    assert attributes_of(batch_of(twice, span(attributes={"k": 4}))) == [{"other": 2, "k": 3}, {"k": 4}]


@pytest.mark.parametrize(("depth", "kept"), [(30, 2), (200, 1), (5000, 1)])
def test_nesting_beyond_the_limit_costs_one_span(depth, kept):
    value = b'{"arrayValue": {"values": [' * depth + b"{}" + b"]}}" * depth
    deep = b'{%s, "attributes": [{"key": "k", "value": %s}]}' % (IDS, value)
    if depth > 1000:  # So deep that the request cannot even be split into spans.
        with pytest.raises(BadRequest, match="nested too deeply"):
            from_json(deep)
    else:
        assert len(from_json(b"%s, {%s}" % (deep, IDS))) == kept


def test_a_parent_cycle_is_cut():
    ring = [
        span(id=1, parent=2),
        span(id=2, parent=3),
        span(id=3, parent=1),
        span(id=4, parent=3),
        span(id=5, parent=5),
    ]
    assert depths(parents(assemble(batch_of(*ring)))).tolist() == [0, 0, 0, 1, 0]


def test_odd_spans_are_stored_and_spoil_nothing(sidecar):
    def timed(name, start, end, **more):
        odd = span(name, {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}, parent=1, **more)
        odd.start_time_unix_nano, odd.end_time_unix_nano = start, end
        return odd

    year = 365 * 86400 * 10**9
    odd = [timed("1970", 0, 1), timed("2200", 230 * year, 230 * year + 1), timed("backwards", EPOCH + 9, EPOCH)]
    odd += [
        timed("2554", 2**64 - 1, 2**64 - 1),
        span("nul\0name", {"nul\0": "\0"}, id=7, parent=8),
        span(id=8, parent=7),
    ]
    # More days than one insert may have partitions.
    odd += [timed("scattered", day * 86400 * 10**9, day * 86400 * 10**9, trace=2) for day in range(150)]
    sidecar.send(span("root", id=1, end=1000), *odd)
    sidecar.flush()

    trace = sidecar.ask(trace_document, f"{1:032x}")
    assert (trace["duration_ms"], trace["span_count"], len(trace["spans"])) == (1000, 7, 7)
    assert sidecar.value("SELECT count() FROM spans") == 157
    assert sidecar.value("SELECT sum(input_tokens) FROM traces") == 154 * 5
    assert trace["input_tokens"] == 20
    assert sidecar.value("SELECT duration_ms FROM spans WHERE name = 'backwards'") is None
    assert sidecar.engine.counters.total("faults", fault="unbelievable times") == 154


@pytest.mark.parametrize("padding", [0, 500_000], ids=["in one run", "in several"])
def test_one_bad_request_among_those_decoded_together_fails_alone(sidecar, padding):
    def body(number):
        spans = span("kept", {"padding": " " * padding}, trace=number), *[span("no id", id=0)] * (number % 3)
        return request(*spans).SerializeToString()

    bodies = list(map(body, range(1, 41)))
    bodies[25] = bodies[25][:-5]
    answers = [sidecar.engine.submit(Request(Signal.traces, body)) for body in bodies]
    wait(answers)
    sidecar.flush()

    assert [number for number, answer in enumerate(answers) if answer.exception()] == [25]
    refused = [sum(answer.result().refused.values()) for answer in answers if not answer.exception()]
    assert refused == [number % 3 for number in range(1, 41) if number != 26]
    assert sidecar.value("SELECT count() FROM spans") == 39


def test_equal_logs_are_kept_apart_but_a_resend_is_not(sidecar):
    for trace in (0, 1, 0, 1):
        sidecar.send(log("tick", trace=trace), log("tick", trace=trace), log("tock", trace=trace))
        sidecar.flush()
    assert sidecar.value("SELECT count(), countIf(trace_id IS NULL) FROM logs") == (6, 3)


RICH = span(
    "s", {"a": "text", "b": [1, {"c": 2.5}], "d": b"x", "e": True}, parent=3, error="bad", events=[("e", {"k": 1})]
)
RICH.links.add(trace_id=bytes([1] * 16), span_id=bytes([2] * 8), attributes=key_values({"l": "m"}))
SAMPLES = {
    Signal.traces: request(RICH, span()).SerializeToString(),
    Signal.logs: request(log({"k": ["v"]}, {"a": 1}, trace=1, span=2), log()).SerializeToString(),
}


@st.composite
def mutations(draw, data):
    mutated = bytearray(data)
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(data) - 1))
        new = draw(st.binary(max_size=3) | st.sampled_from([b"null", b"{}", b"[]", b'""', b"-1", b"1e999"]))
        mutated[at : at + draw(st.sampled_from([len(new), 0, 1]))] = new
    return bytes(mutated)


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
@pytest.mark.parametrize("signal", SAMPLES)
@settings(max_examples=400)
@given(data=st.data())
def test_a_mutated_request_is_refused_or_gives_a_sound_batch(signal, encoding, data):
    sample = SAMPLES[signal] if encoding == "protobuf" else to_json(decode(signal, [SAMPLES[signal]]), signal)
    body = data.draw(mutations(sample))
    with contextlib.suppress(BadRequest):
        signal_of(body)
        batch = decode(signal, [body if encoding == "protobuf" else to_protobuf(signal, body)[0]])
        spooled = entry.decode(b"".join(entry.encode(batch)))
        again = decode(signal, [to_protobuf(signal, to_json(spooled, signal))[0]])
        assert len(again) == len(batch)
