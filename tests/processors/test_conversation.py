import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanmill.processors.causal_edges.spans import Spans
from spanmill.processors.conversation import Conversations, Document, Message, Part, ToolDefinition
from spanmill.processors.conversation.reading import common_message, read_messages
from spanmill.processors.conversation.shapes import messages_in
from spanmill.processors.conversation.tool_values import arguments_in, definitions_in, documents_in, result_in
from support.agent_runs import analysed, model, says, tool
from support.shared import CASES, batches_of, needs_shared
from support.telemetry import batch_of, log, span

ARGUMENTS, SPELLED = {"city": "Oslo"}, '{"city": "Oslo"}'
EXCHANGE = [
    ("system", "text", "Be brief.", "", None),
    ("user", "text", "Weather?", "", None),
    ("assistant", "tool_call", "", "c1", ARGUMENTS),
    ("tool", "tool_call_response", "rain", "c1", None),
]
OPENAI = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c1", "function": {"name": "f", "arguments": SPELLED}}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "rain"},
]
LANGCHAIN = [
    ("SystemMessage", "system", {"content": "Be brief."}),
    ("HumanMessage", "human", {"content": "Weather?"}),
    ("AIMessage", "ai", {"content": "", "tool_calls": [{"id": "c1", "name": "f", "args": ARGUMENTS}]}),
    ("ToolMessage", "tool", {"content": "rain", "tool_call_id": "c1", "id": "not the call's"}),
]


def turns(call, response, body="content", text=None):
    return [
        {"role": "user", body: [text or {"text": "Weather?"}]},
        {"role": "model", body: [call]},
        {"role": "user", body: [response]},
    ]


SHAPES = {
    "openai": OPENAI,
    "twice encoded": json.dumps({"messages": OPENAI}),
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
            {"type": "function_call", "id": "fc1", "call_id": "c1", "name": "f", "arguments": SPELLED},
            {"type": "function_call_output", "call_id": "c1", "output": "rain"},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": turns(
            {"type": "tool_use", "id": "c1", "name": "f", "input": ARGUMENTS},
            {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "rain"}]},
        ),
    },
    "gemini": {
        "config": {"system_instruction": "Be brief."},
        "contents": turns(
            {"functionCall": {"id": "c1", "name": "f", "args": ARGUMENTS}},
            {"function_response": {"id": "c1", "name": "f", "response": {"result": "rain"}}},
            body="parts",
        ),
    },
    "bedrock": {
        "system": [{"text": "Be brief."}],
        "messages": turns(
            {"toolUse": {"toolUseId": "c1", "name": "f", "input": ARGUMENTS}},
            {"toolResult": {"toolUseId": "c1", "content": [{"text": "rain"}]}},
        ),
    },
    "vercel": {
        "system": "Be brief.",
        "messages": turns(
            {"type": "tool-call", "toolCallId": "c1", "toolName": "f", "input": SPELLED},
            {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "rain"}},
        ),
    },
    "genkit": [
        OPENAI[0],
        *turns(
            {"toolRequest": {"ref": "c1", "name": "f", "input": ARGUMENTS}},
            {"toolResponse": {"ref": "c1", "name": "f", "output": "rain"}},
        ),
    ],
    "langchain constructors": {
        "messages": [[{"lc": 1, "type": "constructor", "id": ["lc", name], "kwargs": m} for name, _, m in LANGCHAIN]]
    },
    "langchain dicts": [{"type": kind, "data": message} for _, kind, message in LANGCHAIN],
    "flattened": {
        "0": {"message.role": "system", "message.content": "Be brief."},
        "1": {"message.role": "user", "message.contents.0.message_content.text": "Weather?"},
        "2": {
            "role": "assistant",
            "tool_calls.0.id": "c1",
            "tool_calls.0.name": "f",
            "tool_calls.0.arguments": SPELLED,
        },
        "10": {"message.role": "tool", "message.tool_call_id": "c1", "message.content": "rain"},
    },
}


def outline(messages):
    return [(m.role, p.type, p.content or p.response, p.id, p.arguments) for m in messages for p in m.parts]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_reads_alike(shape):
    assert outline(read_messages(json.dumps(SHAPES[shape]).encode(), "user")) == EXCHANGE


@pytest.mark.parametrize("shape", SHAPES)
def test_a_split_value_reads_like_a_whole_one(shape):
    batch = analysed(batch_of(model(1, SHAPES[shape])))
    content = Conversations(batch).of(0)
    assert (outline(content.system), outline(content.input)) == (EXCHANGE[:1], EXCHANGE[1:])


@pytest.mark.parametrize(
    "text", ["plain", '{"answer": 42}', '{"content": "x", "title": "y"}', '[{"role": "us', "[1, 2]"]
)
def test_what_is_no_message_is_text_as_it_was_spelled(text):
    assert read_messages(text.encode(), "assistant") == (Message("assistant", [Part("text", text)]),)


def test_a_response_keeps_reasoning_attachments_and_finish_reason():
    image = {"type": "image", "source": "x"}
    content = [{"type": "thinking", "thinking": "Hm."}, image]
    response = {"choices": [{"finish_reason": "length", "message": {"role": "assistant", "content": content}}]}
    parts = [Part("reasoning", "Hm."), Part("other", msgspec.json.encode(image).decode())]
    assert messages_in(response, "assistant") == [Message("assistant", parts, "length")]


def test_logs_give_role_and_order_and_yield_to_the_span():
    def event(name, text, span, time):
        return log({"content": text}, trace=1, span=span, time=time, event_name=f"gen_ai.{name}.message")

    logs = [event("assistant", "two", 1, 2), event("user", "one", 1, 1), event("user", "repeated", 2, 1)]
    conversations = Conversations(analysed(batch_of(*logs), batch_of(model(1), model(2, [says("user", "own")]))))
    assert [(m.role, m.text) for m in conversations.of(0).input] == [("user", "one"), ("assistant", "two")]
    assert [m.text for m in conversations.of(1).input] == ["own"]


def test_a_tool_span_has_arguments_and_result():
    content = Conversations(analysed(batch_of(tool(1, "f", {"args": [], "kwargs": ARGUMENTS}, '"rain"')))).of(0)
    assert (content.arguments, content.result, content.input) == (ARGUMENTS, "rain", [])


@pytest.mark.parametrize(
    ("recorded", "arguments"),
    [
        (json.dumps(SPELLED), ARGUMENTS),
        ({"input_str": "{'city': 'Oslo'}", "inputs": ARGUMENTS, "kwargs": {}}, ARGUMENTS),
        ({"args": ["Oslo"], "kwargs": {}}, "Oslo"),
        ({"args": ["-l"]}, {"args": ["-l"]}),
        ({"name": "ls", "args": ["-l"]}, {"name": "ls", "args": ["-l"]}),
    ],
)
def test_arguments_are_unwrapped_only_when_wrapped(recorded, arguments):
    assert arguments_in(recorded) == arguments


@pytest.mark.parametrize(
    ("recorded", "result"),
    [
        (SPELLED, SPELLED),
        (json.dumps(SPELLED), SPELLED),
        ({"output": {"lc": 1, "kwargs": {"content": SPELLED, "tool_call_id": "c1"}}}, SPELLED),
        ({"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "isError": False}, "a\nb"),
        ('{"result": 3}', '{"result": 3}'),
    ],
)
def test_results_are_unwrapped_only_when_wrapped(recorded, result):
    assert result_in(recorded) == result


def test_definitions_and_documents():
    schema = {"type": "object"}
    for recorded in (
        [{"type": "function", "function": {"name": "f", "description": "d", "parameters": schema}}],
        {"config": {"tools": [{"functionDeclarations": [{"name": "f", "description": "d", "parameters": schema}]}]}},
        {"0": {"tool.json_schema": json.dumps({"name": "f", "description": "d", "input_schema": schema})}},
    ):
        assert definitions_in(recorded) == [ToolDefinition("f", "d", schema)]
    flat = {"0": {"document.id": "k", "document.content": "c", "document.score": 0.5, "document.metadata": '{"a": 1}'}}
    assert documents_in(flat) == [Document("c", "k", 0.5, {"a": 1})]


KEYS = st.sampled_from(
    [
        "role",
        "parts",
        "content",
        "contents",
        "type",
        "text",
        "message",
        "message.role",
        "messages",
        "tool_calls",
        "function",
        "name",
        "arguments",
        "id",
        "lc",
        "kwargs",
        "data",
        "output",
        "response",
        "functionCall",
        "toolResult",
        "tools",
        "documents",
        "metadata",
        "0",
        "1",
        "args",
        "config",
        "system",
    ]
)
WORDS = st.sampled_from(["", "x", "user", "tool", "assistant", "ai", "text", "tool_call", "tool_call_response", "{}"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@given(JSON)
@settings(max_examples=300)
def test_no_json_raises(value):
    text = json.dumps(value)
    assert all(isinstance(message, Message) for message in read_messages(text.encode(), "user"))
    assert isinstance(result_in(text), str)
    for reader in (arguments_in, definitions_in, documents_in):
        reader(text)


def test_json_of_any_depth_is_read():
    for depth in (400, 100_000):
        assert isinstance(read_messages(b'{"message":' * depth + b"1" + b"}" * depth, "user"), tuple)


PARTS = st.one_of(
    st.fixed_dictionaries({"type": st.just("text"), "content": WORDS}),
    st.fixed_dictionaries({"type": st.just("tool_call"), "id": WORDS, "arguments": WORDS | st.just(ARGUMENTS)}),
    st.fixed_dictionaries({"type": st.just("tool_call_response"), "id": WORDS, "response": WORDS}),
    st.fixed_dictionaries({"type": st.sampled_from(["tool_call", "tool_call_response"]), "content": WORDS}),
)
CALLS = st.fixed_dictionaries(
    {"id": WORDS, "function": st.fixed_dictionaries({"name": WORDS, "arguments": WORDS})},
    optional={"type": st.just("function")},
)
BESIDE_THE_ROLE = {
    **dict.fromkeys(("content", "name", "finish_reason"), WORDS | st.none() | st.just('""')),
    "tool_call_id": WORDS,
    "tool_calls": st.lists(CALLS, max_size=2),
}
ROLES = st.sampled_from(["system", "user", "assistant", "tool"])
FLAT = (
    "content",
    "name",
    "tool_call_id",
    *(f"tool_calls.0.tool_call.{k}" for k in ("id", "function.name", "function.arguments")),
)


@given(
    st.fixed_dictionaries({"role": ROLES, "parts": st.lists(PARTS, max_size=2)}, optional=BESIDE_THE_ROLE)
    | st.fixed_dictionaries({"role": ROLES}, optional=BESIDE_THE_ROLE)
    | st.fixed_dictionaries({"message.role": ROLES}, optional={f"message.{key}": WORDS for key in FLAT})
)
@settings(max_examples=600)
def test_the_shortcut_changes_no_result(message):
    quick = common_message(json.dumps(message).encode())
    assert quick is None or [quick] == messages_in(message, "user")


def test_a_tool_response_may_stand_under_content():
    message = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "content": "found"}]}
    batch = analysed(batch_of(span("chat", {"gen_ai.input.messages": json.dumps([message])})))
    assert Conversations(batch).of(0).input[0].parts == [Part("tool_call_response", id="a", response="found")]


# These record no message lists, or lose the end of them.
WITHOUT_HISTORY = {"autogen", "js-claude-code", "js-mastra", "litellm-otel", "langgraph-openinference-long-history"}


@needs_shared
@pytest.mark.parametrize("case", sorted(set(CASES) - WITHOUT_HISTORY))
def test_captures_read_alike(case):
    spans = Spans(analysed(*batches_of(case)))
    models = sorted(spans.of_kind(1), key=spans.start.__getitem__)
    first, last = spans.conversations.of(models[0]), spans.conversations.of(models[-1])
    assert "88231" in last.input[0].text
    assert [part.type for message in first.output for part in message.parts] == ["tool_call"]
    responses = [part.response for message in last.input if message.role == "tool" for part in message.parts]
    assert "pay_7Hq2Lx9Vt4Zr" in "".join(responses[:2])
    assert "re_Kp83Mw51Qd" in responses[-1]
    assert "".join(message.text for message in last.output).count("re_Kp83Mw51Qd") == 1
