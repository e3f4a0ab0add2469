"""Content is marked and split, and nothing is lost."""

import json
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmill.pipeline.batch import Batch, Signal
from spanmill.pipeline.content import values_by_record
from spanmill.pipeline.otlp.decode import decode
from spanmill.pipeline.otlp.encode import to_json, to_protobuf
from spanmill.pipeline.values import ValueType
from spanmill.pipeline.vocabulary import FIELDS, Slot
from support.genai import chat, new_normalize, tool
from support.shared import CASES, batches_of, needs_shared
from support.telemetry import attributes_of, batch_of, log, rows, span

NORMALIZE = new_normalize()
NEW_TRACES = count(1000)
LLM = {"openinference.span.kind": "LLM"}
JSON = st.recursive(
    st.none() | st.integers() | st.text('a{}[]",\\\0é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["messages", "input", "x"]), inner),
    max_leaves=8,
)


def content(record, **origin):
    (values,) = values_by_record(NORMALIZE.process(batch_of(record, **origin)))
    return [value for value in values if value.slot]


def result_of(batch):
    """What normalize made of each record, free of text ids and of the order of keys."""
    fields = [[row[name] for name in FIELDS] for row in rows(batch, batch.records)]
    return repr(list(zip(fields, map(sorted, values_by_record(batch)), strict=True)))


def test_only_the_best_source_gets_a_slot():
    messages = {"llm.input_messages.0.message.content": "hi", "input.value": "hi", "output.value": "hello"}
    assert {value.key: value.slot for value in content(span("call", LLM | messages))} == {
        "llm.input_messages": Slot.INPUT,
        "input.value": Slot.OTHER,
        "output.value": Slot.OUTPUT,
    }


def test_events_and_log_bodies_are_content():
    events = [(f"gen_ai.{role}.message", {"content": role}) for role in ("system", "user", "tool")]
    marked = content(chat(events=[*events, ("gen_ai.choice", {"message": "ok", "finish_reason": "stop"})]))
    assert [value.slot for value in marked] == [Slot.SYSTEM, Slot.INPUT, Slot.INPUT, Slot.OUTPUT]
    assert [value.slot for value in content(log({"content": "hi"}, {"event.name": "gen_ai.user.message"}))] == [
        Slot.INPUT
    ]
    assert content(log("server started")) == []


@pytest.mark.parametrize(
    ("text", "frame"),
    [
        ('[{"a": 1},\n {"b": "}"}]', b"[\0,\n \0]"),
        ('{"model": "m", "messages": [[{"a": 1}, {"b": "}"}]]}', b'{"model": "m", "messages": [[\0, \0]]}'),
        ('{"inputs":{"contents":[{"a": 1},{"b": "}"}]}}', b'{"inputs":{"contents":[\0,\0]}}'),
        ('{"output":1e999,"input":[{"a": 1},{"b": "}"}]}', b'{"output":1e999,"input":[\0,\0]}'),
        ('{"kwargs":{"input":-1e999,"prompt":[{"a": 1},{"b": "}"}]}}', b'{"kwargs":{"input":-1e999,"prompt":[\0,\0]}}'),
    ],
)
def test_a_list_of_messages_becomes_a_frame_and_pieces(text, frame):
    (value,) = content(chat(more={"gen_ai.input.messages": text}))
    assert (value.frame, value.pieces) == (frame, [b'{"a": 1}', b'{"b": "}"}'])


@pytest.mark.parametrize("text", ['[{"a": 1}, {"cut', '[{"a": 1}, 2]', "[]", "[1]", "hi", "[" * 5000, '[{"a": 1}]\0'])
def test_anything_else_stays_whole(text):
    (value,) = content(chat(more={"gen_ai.input.messages": text}))
    assert (value.frame.decode(), value.pieces) == (text, [])


def test_a_tools_result_is_not_split():
    assert content(tool(more={"gen_ai.tool.call.result": '[{"a": 1}]'}))[0].pieces == []


def test_a_message_that_is_sent_again_has_the_same_text_id():
    history = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    flat = [{f"llm.input_messages.{n}.message.{key}": item for key, item in m.items()} for n, m in enumerate(history)]
    calls = [chat(more={"gen_ai.input.messages": json.dumps(history[:length])}) for length in (1, 2)]
    calls += [span("call", LLM | flat[0]), span("call", LLM | flat[1] | flat[0])]
    attributes = NORMALIZE.process(batch_of(*calls)).attributes
    pieces = attributes["value"][attributes["type"] == ValueType.PIECE].tolist()
    assert [pieces.index(piece) for piece in pieces] == [0, 0, 2, 3, 3, 5]


@given(JSON, st.sampled_from([None, 1]))
def test_splitting_gives_every_byte_back(document, indent):
    text = json.dumps(document, indent=indent)
    assert content(chat(more={"gen_ai.input.messages": text}))[0].text.decode() == text


@given(st.lists(st.tuples(st.integers(0, 3), JSON, st.sampled_from(["]", ",]", "] ", ""])), max_size=5))
def test_remembering_a_conversation_never_changes_how_it_is_split(edits):
    history = [{"content": "long " * 300}]
    for kept, added, ending in edits:
        history = [*history[: kept + 1], added if kept == 3 else {"content": added}]
        text = json.dumps(history)[:-1] + ending
        call = chat(more={"gen_ai.input.messages": text})
        # A thread is one trace's, so in a new trace nothing is remembered.
        (remembered,), (afresh,) = (
            content(call),
            content(chat(more={"gen_ai.input.messages": text}, trace=next(NEW_TRACES))),
        )
        assert remembered == afresh


@given(
    st.dictionaries(
        st.tuples(
            st.sampled_from(["0", "2", "10", "01", "N", "9" * 20]), st.sampled_from(["", ".a", '.b"\n', ".$bytes"])
        ),
        st.sampled_from(["", "x", '"\0', "1", 1, 1.0, float("inf"), True, b"\xff", [1, "a"], {"k": b"v"}, None]),
    )
)
def test_folding_gives_every_attribute_back_with_its_type(family):
    attributes = LLM | {f"llm.input_messages.{number}{field}": value for (number, field), value in family.items()}
    (after,) = attributes_of(NORMALIZE.process(batch_of(span("call", attributes))))
    assert {key: repr(value) for key, value in after.items()} == {key: repr(value) for key, value in attributes.items()}


@needs_shared
@pytest.mark.parametrize("case", CASES)
def test_a_capture_reads_back_as_sent_and_normalizes_the_same_again(case):
    def sent(batch, signal):
        def unordered(pairs):
            return {k: sorted(v, key=lambda pair: pair["key"]) if k == "attributes" else v for k, v in pairs.items()}

        return json.loads(to_json(batch, signal), object_hook=unordered)

    for batch in batches_of(case):
        signal, after = Signal(batch.records["signal"][0]), NORMALIZE.process(batch)
        assert sent(after, signal) == sent(batch, signal)
        again = NORMALIZE.process(decode(signal, [to_protobuf(after, signal)]))
        assert result_of(again) == result_of(NORMALIZE.process(decode(signal, [to_protobuf(batch, signal)])))


@needs_shared
def test_the_result_does_not_depend_on_batching():
    everything = Batch.concat([batch for case in CASES for batch in batches_of(case)])
    alone = [NORMALIZE.process(everything.take(np.array([row])).compact()) for row in range(len(everything))]
    assert result_of(Batch.concat(alone)) == result_of(NORMALIZE.process(everything))
