import json
import math

import pytest

from spanmill.pipeline.context_sources import CONTEXT_SOURCES
from spanmill.processors.accounting.attribution import estimate_tokens
from support.agent_runs import analysed, answers, app, asks, fetch, model, says
from support.telemetry import batch_of, rows

PROSE = "The quick brown fox jumps over the lazy dog. "
USAGE = {"gen_ai.usage.input_tokens": 1000}
SENT = [says("system", PROSE * 40), says("user", PROSE * 10), asks(("c1", "f", {})), answers("c1", PROSE * 50)]


def calls_of(*spans):
    batch = analysed(batch_of(*spans))
    return rows(batch, batch.derived["calls"])


def known(call):
    return {
        source: call[f"context_{source}"] for source in CONTEXT_SOURCES if not math.isnan(call[f"context_{source}"])
    }


def test_the_estimate_is_scaled_to_the_providers_count():
    (call,) = calls_of(model(1, SENT, more=USAGE))
    by_length = {"system": 400, "user": 100, "history": 0, "tool_results": 500, "retrieval": 0, "memory": 0}
    assert known(call) == pytest.approx(by_length, abs=5)
    assert sum(known(call).values()) == 1000
    assert call["context_estimated"]


def test_tool_definitions_count_beside_the_messages_or_inside_the_request():
    tools = [{"name": "f", "description": PROSE * 100}]
    beside = model(1, SENT, more=USAGE | {"gen_ai.tool.definitions": json.dumps(tools)})
    one, other = calls_of(beside, model(2, {"messages": SENT, "tools": tools}, more=USAGE))
    assert known(one) == known(other)
    assert 480 < one["context_tools"] < 520


def test_declared_counts_win_and_the_rest_is_estimated():
    (call,) = calls_of(model(1, SENT, more=USAGE | app(context__tokens__system=700, context__tokens__memory=100)))
    assert (call["context_system"], call["context_memory"], sum(known(call).values())) == (700, 100, 1000)
    assert call["context_estimated"]


def test_declared_counts_need_no_content():
    declared = app(context__tokens__history=5, context__tokens__compaction=20, context__tokens__user="many")
    (call,) = calls_of(model(1, more=USAGE | declared))
    assert (known(call), call["context_estimated"]) == ({"history": 25}, False)


def test_it_is_unknown_without_messages_without_usage_or_with_attributes_lost():
    calls = calls_of(model(1, more=USAGE), model(2, SENT), model(3, SENT, more=USAGE, dropped_attributes_count=9))
    assert [(known(call), call["context_estimated"]) for call in calls] == [({}, False)] * 3


def test_documents_inside_a_prompt_are_credited_to_where_they_came_from():
    chunk, memory = "Refunds take five days. " * 50, "She prefers email. " * 20
    sent = [says("system", f"Use this: {chunk} {memory}"), says("user", "Hello")]
    fetched = fetch(1, "retrieval", [{"content": chunk}]), fetch(2, "search_memory", [{"content": memory}])
    first, second, stranger = calls_of(*fetched, *(model(n, sent, more=USAGE, trace=1 + n // 5) for n in (3, 4, 5)))
    assert known(first) == known(second)
    assert 720 < first["context_retrieval"] < 760
    assert 220 < first["context_memory"] < 250
    assert stranger["context_retrieval"] == 0


def test_the_system_digest_follows_the_text_and_not_where_it_stands():
    beside = USAGE | {"gen_ai.system_instructions": PROSE * 40}
    changed = [says("system", "Other"), *SENT[1:]]
    among, apart, both, other, none = calls_of(
        model(1, SENT, more=USAGE),
        model(2, SENT[1:], more=beside),
        model(3, SENT, more=beside),
        model(4, changed),
        model(5),
    )
    assert known(among) == known(apart) == known(both)
    assert among["system_digest"] == apart["system_digest"] == both["system_digest"] != other["system_digest"]
    assert none["system_digest"] == 0


def test_digits_and_other_scripts_weigh_more_than_prose():
    prose, numbers, chinese = estimate_tokens([(text * 999)[:999] for text in (PROSE, "id 48213, ", "订单已经退款")])
    assert prose * 2 < numbers < chinese < 1100


def test_a_texts_estimate_does_not_depend_on_the_texts_beside_it():
    texts = ["", "7", PROSE * 40, "", "1234" * 999, "订单 42", ""]
    assert estimate_tokens(texts).tolist() == [estimate_tokens([text])[0] for text in texts]
    assert estimate_tokens(["", "abcd", "12"]).tolist() == pytest.approx([0, 0.96, 2.08])
