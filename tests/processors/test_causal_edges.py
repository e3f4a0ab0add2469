import json
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanmill.pipeline.components import Context
from spanmill.processors.causal_edges import CausalEdges
from spanmill.processors.causal_edges.declared import _KEYS
from spanmill.processors.schema_check import registry
from support.agent_runs import (
    agent,
    analysed,
    answers,
    app,
    asks,
    edges_of,
    fetch,
    findings_of,
    model,
    root,
    says,
    step,
    tool,
)
from support.configs import processor
from support.genai import new_accounting, new_normalize
from support.telemetry import batch_of, key_values, rows, through

SEEN, INFERRED = "observed", "strongly_supported"
ORDER = '{"order": "88231", "payment": "pay_7Hq2Lx9V", "city": "Oslo", "note": "sent to Bergen"}'
LONG = " ".join(f"line {number} of the log" for number in range(30))


def conversation(*calls, ids=True, user="Refund order 88231.", told=lambda result: result):
    """Model calls 1, 3, 5… ask for tools 2, 4, 6…: a name, arguments and a result, or None for a failure."""
    spans, sent = [], [says("user", user)]
    for number, (name, arguments, result) in enumerate(calls):
        call_id = f"c{number}" if ids else None
        spans.append(model(2 * number + 1, sent, request := asks((call_id, name, arguments))))
        spans.append(tool(2 * number + 2, name, arguments, result, call_id, error=None if result else "timeout"))
        response = told(result or "Error: timeout")
        sent = [*sent, request] + [answers(call_id, response)] * (response is not None)
    return [*spans, model(2 * len(calls) + 1, sent, says("assistant", "Done."))]


REFUND = ("lookup", {"order": "88231"}, ORDER), *(("refund", {"ref": "pay_7Hq2Lx9V"}, r) for r in (None, "refunded"))


def link(trace, span):
    return [Span.Link(trace_id=trace.to_bytes(16), span_id=span.to_bytes(8))]


@pytest.mark.parametrize("ids", [True, False])
def test_a_refund_that_is_retried(ids):
    assert edges_of(*conversation(*REFUND, ids=ids)) == {
        **{("requested", n, n + 1): SEEN for n in (1, 3, 5)},
        **{("result_injected", n, n + 1): SEEN if ids or n != 4 else INFERRED for n in (2, 4, 6)},
        ("value_propagated", 2, 4): SEEN,
        ("value_propagated", 2, 6): SEEN,
        ("retried_by", 4, 6): INFERRED,
    }
    assert findings_of(*conversation(*REFUND, ids=ids)) == []


def test_arrival_order_and_other_traces_change_nothing():
    spans = conversation(*REFUND, ids=False)
    stranger = [tool(50, "lookup", {}, ORDER, trace=2, start=0), model(51, None, asks((None, "lookup", {})), trace=2)]
    mixed = random.Random(1).sample(spans + stranger, len(spans) + 2)
    batch = analysed(*map(batch_of, mixed))
    found = {
        (e["type"], e["from_span_id"], e["to_span_id"]): e["evidence"] for e in rows(batch, batch.derived["edges"])
    }
    assert found == edges_of(*spans)


def test_a_dropped_trace_gets_nothing():
    batch = analysed(
        batch_of(*conversation(*REFUND), step(9, "x", app(compaction__dropped=["user_goal"]), links=link(2, 1)))
    )
    dropped = batch.deriving(traces=batch.traces.having(kept=np.array([False])))
    derived = CausalEdges(CausalEdges.Config(), Context("test", Path())).process_traces(dropped).derived
    assert len(derived["edges"]) == len(derived["findings"]) == 0


def test_nothing_is_guessed_from_timing_alone():
    assert (
        edges_of(root(), model(1, more={"gen_ai.response.finish_reasons": ["tool_calls"]}), tool(2, "f"), model(3))
        == {}
    )


def test_parallel_calls_without_ids_are_told_apart_and_stay_siblings():
    user, request = says("user", "Go"), asks((None, "get", {"key": "item_0001"}), (None, "get", {"key": "item_0002"}))
    first, second = "the first names item_0002 too", "the second one, in full"
    assert edges_of(
        model(1, [user], request),
        tool(3, "get", {"key": "item_0002"}, second, error="late"),
        tool(2, "get", {"key": "item_0001"}, first, error="late"),
        model(4, [user, request, answers(None, second), answers(None, first)]),
    ) == {("requested", 1, 2): SEEN, ("requested", 1, 3): SEEN} | {("result_injected", n, 4): SEEN for n in (2, 3)}


def test_two_agents_that_ask_the_same_at_once_keep_their_own_calls():
    spans = [agent(10, "a", start=0, end=900), agent(20, "b", start=0, end=900)]
    spans += [model(n + 1, [says("user", "Go")], asks((None, "f", {})), parent=n, start=n) for n in (10, 20)]
    spans += [tool(n + 2, "f", {}, parent=n, start=100 + n) for n in (10, 20)]
    assert edges_of(*spans, type="requested").keys() == {("requested", 11, 12), ("requested", 21, 22)}


def test_edges_join_the_real_call_whichever_copy_has_the_content():
    usage = {"gen_ai.response.id": "r1", "gen_ai.usage.input_tokens": 5}
    outer = model(1, [says("user", "Go")], more=usage)
    inner = model(5, None, asks(("c", "f", {})), more=usage, parent=1, start=101, end=149)
    assert edges_of(outer, inner, tool(2, "f", call_id="c")) == {("requested", 1, 2): SEEN}


def test_an_answer_that_was_not_recorded_is_found_in_the_next_input():
    user = says("user", "Go")
    found = edges_of(model(1, [user]), tool(2, "f", {}), model(3, [user, asks(("c", "f", {})), answers("c", "ok")]))
    assert found == {("requested", 1, 2): INFERRED, ("result_injected", 2, 3): INFERRED}


def test_a_result_pasted_into_a_prompt_is_injected():
    assert edges_of(tool(1, "f", {}, ORDER), model(2, [says("user", f"Observation: {ORDER}")])) == {
        ("result_injected", 1, 2): SEEN
    }


@pytest.mark.parametrize(
    ("value", "evidence"),
    [
        ("pay_7Hq2Lx9V", SEEN),
        ({"deep": ["pay_7Hq2Lx9V"]}, SEEN),
        ("Oslo", INFERRED),
        ("88231", None),  # the user said it
        ("Bergen", None),  # a word in prose
        ("pay_7Hq2", None),  # part of a longer word
        ("made_up_123", None),
    ],
)
@pytest.mark.parametrize("filler", [0, 70])
def test_which_values_count_as_copied(value, evidence, filler):
    """Beyond a size, values are looked up in an index."""
    between = [("wait", {"n": n}, f"waited {n}") for n in range(filler)] * 2
    spans = conversation(
        ("lookup", {"tag": "made_up_123"}, ORDER + " made_up_123"), *between, ("use", {"v": value}, "ok")
    )
    assert list(edges_of(*spans, type="value_propagated").values()) == [evidence] * bool(evidence)


def test_a_value_from_the_user_is_not_credited_to_a_chunk_fetched_before_the_first_call():
    chunk = "Order 88231 falls under policy_2026_b."
    sent = [says("system", chunk), says("user", "Refund 88231")]

    def copied(value):
        request = asks(("c", "f", {"v": value}))
        spans = fetch(1, "retrieval", [{"content": chunk}]), model(2, sent, request), tool(3, "f", call_id="c")
        return edges_of(*spans, type="value_propagated")

    assert (copied("88231"), copied("policy_2026_b")) == ({}, {("value_propagated", 1, 3): SEEN})


@pytest.mark.parametrize(
    ("again", "evidence"), [("pay_7Hq2Lx9V", INFERRED), ("pay_7Hq2Lx9W", INFERRED), ("something else", None)]
)
def test_a_retry_has_the_same_or_amended_arguments(again, evidence):
    spans = conversation(REFUND[1], ("refund", {"ref": again}, "ok"))
    assert edges_of(*spans, type="retried_by") == ({("retried_by", 2, 4): evidence} if evidence else {})


def test_without_content_calls_of_one_turn_are_no_retries():
    failed, again = tool(2, "f", call_id="a", error=""), tool(4, "f", call_id="b")
    assert edges_of(model(1), failed, again, type="retried_by") == {}
    assert edges_of(model(1), failed, model(3), again, type="retried_by") == {("retried_by", 2, 4): "unknown"}


def test_retries_without_content():
    assert edges_of(tool(1, "f", error=""), tool(2, "f")) == {("retried_by", 1, 2): "unknown"}
    assert edges_of(tool(1, "f", error=""), tool(2, "g"), tool(3, "f")) == {}
    same = app(tool__operation_id="op")
    assert edges_of(tool(1, "f", more=same, error=""), tool(2, "g"), tool(3, "f", more=same)) == {
        ("retried_by", 1, 3): SEEN
    }
    posts = step(1, "POST", error="429", kind=Span.SPAN_KIND_CLIENT), step(2, "POST")
    assert edges_of(*posts) == {("retried_by", 1, 2): INFERRED}


def test_another_model_for_the_same_input_is_a_fallback():
    sent = [says("user", "Go")]
    spans = model(1, sent, error="429"), model(2, sent, error="429"), model(3, sent, name="small")
    assert edges_of(*spans) == {("retried_by", 1, 2): INFERRED, ("fell_back_to", 2, 3): INFERRED}
    assert findings_of(*spans) == [("fallback", 3, "small", "info")]


def test_a_sub_agent_behind_a_tool():
    spans = conversation(("ask_expert", {}, "The expert says yes."))
    found = edges_of(root(), *spans, agent(9, "expert", parent=2, start=210, end=240))
    assert (found["delegated", 2, 9], found["merged_into", 9, 3]) == (SEEN, INFERRED)


def test_a_handoff_is_no_delegation():
    spans = root(), tool(1, "transfer_to_agent", {"agent_name": "billing"}), agent(2, "other"), agent(3, "billing")
    assert edges_of(*spans) == {("handed_off", 1, 3): SEEN, ("delegated", 1000, 2): INFERRED}


def test_links_and_resumes_cross_traces():
    previous = app(resume__previous_trace_id=(7).to_bytes(16).hex())
    spans = step(1, "a", links=link(9, 2)), step(2, "b", previous), step(3, "c", previous, links=link(7, 4))
    batch = analysed(batch_of(*spans, step(4, "d", links=link(1, 1))))
    found = rows(batch, batch.derived["edges"])
    assert {(e["type"], int.from_bytes(e["from_trace_id"]), e["from_span_id"], e["to_span_id"]) for e in found} == {
        ("link", 9, 2, 1),
        ("resumed_by", 7, 0, 2),
        ("resumed_by", 7, 4, 3),
        ("link", 0, 1, 4),
    }


def test_a_forwarded_edge_is_no_link():
    (forwarded,) = link(1, 1)
    forwarded.attributes.extend(key_values({"spanmill.edge.type": "requested"}))
    assert edges_of(step(1, "a"), step(2, "b", links=[forwarded])) == {}


def test_the_two_ends_of_an_mcp_call():
    method = {"mcp.method.name": "resources/read"}
    ends = (
        step(1, "send", method, kind=Span.SPAN_KIND_CLIENT),
        step(2, "serve", method, parent=1, kind=Span.SPAN_KIND_SERVER),
    )
    assert edges_of(*ends) == {("mcp_call", 1, 2): SEEN}


def test_approvals():
    def spans(decision):
        return step(1, "wait", app(approval__decision=decision) | {"gen_ai.tool.call.id": "c"}), tool(
            2, "f", call_id="c"
        )

    assert (edges_of(*spans("approved")), findings_of(*spans("approved"))) == ({("approved", 1, 2): SEEN}, [])
    assert findings_of(*spans("modified_and_approved")) == [("arguments_changed", 2, "f", "info")]
    assert (edges_of(*spans("rejected")), findings_of(*spans("rejected"))) == (
        {},
        [("approval_refused", 1, "f", "error")],
    )


@pytest.mark.parametrize(
    ("told", "finding"),
    [
        (lambda result: None, "result_not_injected"),
        (lambda result: result[:100] + " [cut]", "result_truncated"),
        (lambda result: result[-100:], "result_truncated"),
        (lambda result: "A summary: all is well.", None),
    ],
)
def test_a_result_that_the_model_did_not_get_whole(told, finding):
    assert findings_of(*conversation(("f", {}, LONG), told=told)) == [(finding, 2, "f", "warning")] * bool(finding)


def test_a_result_is_not_lost_when_the_next_call_is_another_conversation():
    assert findings_of(*conversation(("f", {}, LONG))[:2], model(3, [says("user", "Write a title")])) == []


@pytest.mark.parametrize("ids", [True, False])
def test_a_loop_learns_nothing_new(ids):
    assert findings_of(*conversation(*[("poll", {"a": 1}, "pending")] * 3, ids=ids)) == [("loop", 2, "poll", "warning")]
    assert findings_of(*conversation(*[("poll", {"a": 1}, f"{n}0% done") for n in range(3)], ids=ids)) == []


def test_polling_that_ends_is_only_noted_and_a_call_repeated_now_and_then_is_no_loop():
    polls = [("poll", {}, state) for state in ("pending", "pending", "pending", "done")]
    assert findings_of(*conversation(*polls)) == [("loop", 2, "poll", "info")]
    work = [("status", {}, "clean") if n % 6 == 0 else ("edit", {"n": n}, "ok") for n in range(13)]
    assert findings_of(*conversation(*work)) == []


def test_an_error_that_shows_only_in_the_messages():
    models = conversation(*REFUND)[::2]
    assert findings_of(*models) == [("unrecorded_tool_error", 3, "refund", "info")]
    assert findings_of(*models[:3]) == [("unrecorded_tool_error", 3, "refund", "warning")]


def test_findings_on_a_model_call():
    offered = {"gen_ai.tool.definitions": json.dumps([{"name": "read"}])}
    large = {"gen_ai.usage.input_tokens": 50_000}
    prompt = {"gen_ai.prompt.name": "plan", "gen_ai.prompt.version": "3"}
    assert findings_of(
        model(1, None, asks(("a", "read", {}), ("b", "write", {})), offered),
        model(2, more={"gen_ai.response.finish_reasons": ["length"]}),
        *(model(n, [says("user", "Go"), answers("x", LONG)], more=large) for n in (3, 4)),
        *(model(n, more=prompt | app(prompt__template_hash=digest)) for n, digest in ((5, "a"), (6, "a"), (7, "b"))),
    ) == [
        ("tool_not_exposed", 1, "write", "error"),
        ("stopped_early", 2, "gpt-4o", "warning"),
        ("context_dominated", 3, "tool_results", "info"),
        ("prompt_version_reused", 7, "plan", "warning"),
    ]


def test_memories_that_should_not_have_been_injected():
    memories = [
        {"id": "old", "content": "She lives in Tromsø now.", "expires_at": "2020-01-01T00:00:00Z"},
        {"id": "theirs", "content": "He wants no newsletters.", "metadata": {"user_id": "u2"}},
        {"id": "fine", "content": "She is paying by invoice.", "expires_at": 4_000_000_000, "user_id": "u1"},
        {"id": "unused", "content": "This never reached a prompt.", "expires_at": 1},
    ]
    sent = [says("system", json.dumps([memory["content"] for memory in memories[:3]]))]
    spans = root({"user.id": "u1"}), fetch(1, "search_memory", memories), model(2, sent), model(3, sent)
    assert edges_of(*spans) == {("memory_injected", 1, 2): SEEN}
    assert findings_of(*spans) == [
        ("memory_expired", 1, "old", "error"),
        ("memory_of_other_user", 1, "theirs", "error"),
    ]


@pytest.mark.parametrize(
    ("fate", "severity"),
    [
        (
            app(retrieval__candidate__rank_before_filter=1, retrieval__candidate__filter_reason="below_threshold"),
            "warning",
        ),
        (app(retrieval__candidate__rank_before_filter=1, retrieval__candidate__filter_reason="acl_denied"), "info"),
        (app(rerank__candidate__pre_rank=1, rerank__candidate__post_rank=9), "warning"),
        (app(retrieval__candidate__rank_before_filter=1), "warning"),
        (app(rerank__candidate__pre_rank=8, rerank__candidate__post_rank=9), None),
    ],
)
def test_a_chunk_lost_on_the_way(fate, severity):
    kept = app(rerank__output_count=3, retrieval__selected_chunk_ids=["other"])
    span = step(1, "search", kept, events=[("candidate", app(retrieval__candidate__chunk_id="k") | fate)])
    assert findings_of(span) == [("chunk_lost", 1, "k", severity)] * bool(severity)


@pytest.mark.parametrize(
    ("task", "summary", "lost"),
    [
        ("Fix the bug. Never change the payments module.", "Fixing a bug in the orders module.", True),
        ("Fix the bug. Never change the payments module.", "Bug half fixed. Payment modules stay unchanged.", False),
        ("修复折扣计算，不得改动支付模块。", "正在修复折扣计算。", True),
        ("修复折扣计算，不得改动支付模块。", "正在修复折扣计算，支付模块保持不变。", False),
    ],
)
def test_a_constraint_that_a_summary_lost(task, summary, lost):
    spans = model(1, [says("user", task)]), step(2, "sum", app(compaction__id="c")), model(3, [says("user", summary)])
    assert edges_of(*spans) == {("compacted_into", 2, 3): INFERRED}
    assert findings_of(*spans) == [("constraint_lost", 2, "", "warning")] * lost


def test_a_write_repeated_after_a_resume():
    def write(id, effect="irreversible"):
        return tool(id, "pay", {"to": "x"}, more=app(tool__side_effect__class=effect))

    resume = step(2, "resume", app(resume__id="r"))
    assert findings_of(write(1), resume, write(3)) == [("write_repeated", 3, "pay", "error")]
    assert findings_of(write(1), write(3)) == findings_of(write(1, "read_only"), resume, write(3, "read_only")) == []


def test_details_quote_no_content():
    change = app(
        approval__decision="modified_and_approved", approval__changed_fields='[{"path": "$.to", "after": "secret"}]'
    )
    spans = *conversation(*REFUND, ("f", {}, LONG), told=lambda result: result[:90]), tool(20, "g", more=change)
    batch = analysed(batch_of(*spans))
    details = " ".join(row["detail"] for name in ("edges", "findings") for row in rows(batch, batch.derived[name]))
    assert "$.ref" in details and "$.to" in details
    assert not any(text in details for text in ("pay_7Hq2Lx9V", "secret", "line 1"))


def test_every_field_that_is_read_is_in_the_registry():
    listed = "".join(path.read_text() for path in Path(registry.__file__).parent.glob("fields/*.toml"))
    assert [key for key in _KEYS if key.startswith("app.") and f'"{key}"' not in listed] == []


CONTENT = [f"gen_ai.{k}" for k in ("input.messages", "output.messages", "tool.call.arguments", "tool.call.result")]
CONTENT += [f"gen_ai.{k}" for k in ("tool.definitions", "retrieval.documents", "system_instructions", "tool.call.id")]
ODD = [
    None,
    True,
    0,
    1,
    2**62,
    float("nan"),
    "",
    "1",
    "\0",
    "[{",
    b"\xff",
    [],
    [1, {}],
    {"a": None},
    "irreversible",
    LONG,
]
ODD += [json.dumps(value) for value in ([asks(("1", "f", 1))], [answers("1", "1234")], [{"content": LONG}], [{}], 1234)]


@given(st.randoms(use_true_random=True))
@settings(max_examples=60)
def test_any_value_in_any_field_is_borne(rng):
    def attributes(most):
        return {key: rng.choice(ODD) for key in rng.sample(sorted(_KEYS), rng.randrange(most)) + rng.sample(CONTENT, 4)}

    def span(id):
        kind = {
            "gen_ai.operation.name": rng.choice(
                ["chat", "execute_tool", "invoke_agent", "retrieval", "search_memory", ""]
            )
        }
        place = {"trace": rng.choice([1, 2]), "parent": rng.randrange(12), "start": rng.randrange(5) * 60}
        more = {"error": rng.choice([None, ""]), "events": [("e", attributes(9))], "links": link(1, rng.randrange(12))}
        return step(id, "f", attributes(25) | kind | {"gen_ai.usage.input_tokens": 10**5}, **place, **more)

    batch = analysed(batch_of(*map(span, range(1, 12))))
    assert (batch.derived["edges"]["from_span_id"] < 12).all()


@pytest.mark.long
def test_a_trace_of_100_000_spans():
    spans, steps = [], 50_000
    for n in range(steps):
        sent = [says("user", "Go"), answers(f"c{n - 1}", f"next is ref_{n:08}")]
        spans.append(model(2 * n + 2001, sent, asks((f"c{n}", "f", arguments := {"ref": f"ref_{n:08}"}))))
        spans.append(tool(2 * n + 2002, "f", arguments, f"next is ref_{n + 1:08}"))
    assert len(edges_of(*spans)) == 3 * steps - 2


@pytest.mark.parametrize("trace", [1, 2])
def test_spans_that_a_filter_dropped_after_accounting_do_not_let_a_search_run_into_the_next_trace(trace):
    noise = [step(n, "noise", trace=trace) for n in range(20, 26)]
    waiting = [step(3, "wait", app(approval__decision="approved"), trace=n) for n in (1, 2)]
    spans = batch_of(tool(1, "f", error=""), *waiting, tool(2, "f", trace=2, error=""), *noise)
    filtered = processor("filter", """traces: {span: ['name == "noise"']}""").process(
        through([new_normalize(), new_accounting()], spans)
    )
    batch = processor("causal_edges").process_traces(filtered)
    assert rows(batch, batch.derived["edges"]) == []
    assert batch.traces["approval_wait_ms"].tolist() == [50, 50]
