import itertools
import json
import sys
from pathlib import Path

import msgspec
import openai
import pytest

from spanmill.analysis.chat_client import ChatClient, ChatError
from spanmill.analysis.replay.ablation import LEFT_OUT, ablate, store_edge
from spanmill.analysis.replay.recording import check_run, load_recording
from spanmill.analysis.replay.session import TOOLS_VARIABLE, Session
from spanmill.analysis.replay.trials import Sender, send_prompts
from spanmill.analysis.replay.upstream import Upstream
from spanmill.pipeline.errors import UserError
from spanmill.pipeline.vocabulary import Kind
from spanmill.processors.causal_edges.spans import Spans
from support.agent_runs import analysed, model, root, says, step
from support.client_agent import own_tools, recorded_tools, with_anthropic, with_openai, with_responses
from support.scripted_model import ScriptedModel, completion
from support.scripted_runs import FINAL, LOOKUP, QUESTION, REFUND, SYSTEM, TOOLS, Call, scripted_run, stored
from support.servers import post
from support.shared import batches_of
from support.sidecar import InProcess, default_config, spanmill

KEY = "sk-test-0123456789"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def record(daemon, run, *ignore):
    return daemon.ask(load_recording, *stored(daemon, run), ignore)


@pytest.fixture(scope="module")
def recording(daemon):
    return record(daemon, scripted_run(more={"gen_ai.request.seed": 5}))


def as_recorded(body):
    """A model that does what the recorded one did, as long as it is told the payment."""
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if not results or "pay_81" not in results[0]:
        return completion(None, LOOKUP)
    email = json.loads(results[0])["email"]
    if len(results) == 1:
        return completion(None, REFUND._replace(arguments=REFUND.arguments | {"notify": email}))
    return completion(FINAL.replace("kim@example.com", email))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("agent", "base"), [(with_openai, "/v1"), (with_responses, "/v1"), (with_anthropic, "")])
def test_the_real_clients_reach_the_same_final_answer(recording, agent, base, stream):
    """The agent sends a plain address, the store holds its token, and the agent's own tools insist on the plain one."""
    assert "kim@example.com" not in recording.transcript.model_calls[-1].answer.text
    with Session(recording, serves_tools=False) as session:
        assert agent(session.url + base, stream=stream) == FINAL
        report = session.finish()
    assert (report.departure, report.matched_calls, report.same_final_answer) == (None, 3, True)
    assert "kim@" not in str(report)


@pytest.mark.parametrize(
    ("case", "agent", "stream"),
    [
        ("openai-otel-genai", with_openai, False),
        ("openlit-openai", with_openai, True),
        ("anthropic-openllmetry", with_anthropic, True),
    ],
)
def test_captured_runs_replay_with_their_tool_results(corpus, case, agent, stream):
    raw = Spans(analysed(*batches_of(case)))
    first, *_, last = (raw.conversations.of(row) for row in raw.of_kind(Kind.model))
    recording = corpus.ask(load_recording, raw.batch.traces["trace_id"][0].tobytes().hex())
    tools = [msgspec.structs.asdict(tool) for tool in first.tools]
    asked = first.system[0].text, first.input[0].text, tools, recording.transcript.model_calls[0].name
    with Session(recording) as session:
        answer = agent(session.url, recorded_tools(session.variables[TOOLS_VARIABLE]), stream, *asked)
        report = session.finish()
    assert answer == last.output[0].text
    assert (report.departure, report.matched_calls, report.served_tools) == (None, 4, 3)


def test_parallel_results_may_come_in_any_order_but_not_under_each_others_id(daemon):
    calls = [Call("stock", {"item": item}, f"{item} left") for item in (1, 2)]
    recording = record(daemon, scripted_run([calls], tools=[]))
    for results, departure in ((["2 left", "1 left"], None), (["1 left", "2 left"], "tool_result")):
        with Session(recording) as session:
            create = openai.OpenAI(base_url=session.url).chat.completions.create
            messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
            turn = create(model="gpt-4o", messages=messages).choices[0].message
            replies = zip(turn.tool_calls[::-1], results, strict=True)
            messages += [turn, *({"role": "tool", "tool_call_id": call.id, "content": text} for call, text in replies)]
            create(model="gpt-4o", messages=messages)
            found = session.finish().departure
        assert (found and found.differences[0].what) == departure


def test_the_first_departure_is_reported_and_refused(recording):
    def changed_tools(name, arguments):
        return own_tools(name, arguments).replace("pay_81", "pay_82").replace("kim@", "lee@")

    with Session(recording) as session:
        with pytest.raises(openai.BadRequestError, match="model call 2 is not the recorded one"):
            with_openai(session.url, changed_tools)
        report = session.finish()
    (found,) = report.departure.differences
    assert (report.matched_calls, report.departure.span_id) == (1, f"{3:016x}")
    assert (found.what, found.subject) == ("tool_result", "lookup") and "pay_82" in found.b and "lee@" not in found.b


def test_a_replay_can_go_on_after_a_departure_or_ignore_it(daemon):
    run = scripted_run(system=f"{SYSTEM} It is 2027-01-01.")
    for ignore, matched in (((), 0), ((r"\d{4}-\d\d-\d\d",), 3)):
        with Session(record(daemon, run, *ignore), keep_going=True) as session:
            assert with_openai(session.url, system=f"{SYSTEM} It is 2027-01-02.") == FINAL
            assert session.finish().matched_calls == matched


def test_another_model_or_tool_is_a_departure_that_is_still_answered(recording):
    with Session(recording) as session:
        assert with_openai(session.url, model="gpt-5", tools=TOOLS[:1]) == FINAL
        assert [found.what for found in session.finish().departure.differences] == ["model", "tool_schema"]


def test_stopping_early_going_on_and_starting_over(recording):
    with Session(recording) as session:
        assert session.finish().departure.summary == "The agent never made model call 1 of 3."
    with Session(recording) as session:
        with_openai(session.url)
        with pytest.raises(openai.BadRequestError, match="another model call after the 3"):
            with_openai(session.url)
    with Session(recording, repeats=True) as session:
        assert with_openai(session.url) == with_openai(session.url)
        assert session.finish().departure is None


def test_a_recorded_failure_is_replayed_unless_a_retry_of_it_succeeded(daemon):
    trace_id, _ = scripted_run()
    question, place = [says("user", "Hello")], {"trace": int(trace_id, 16)}
    spans = [
        model(1, question, more={"error.type": "RateLimitError"}, error="slow down", **place),
        model(2, question, name="spare", more={"error.type": "503"}, error="down", **place),
        model(3, question, says("assistant", "Hi"), name="spare", **place),
    ]
    with Session(record(daemon, (trace_id, [root(**place), *spans]))) as session:
        create = openai.OpenAI(base_url=session.url).chat.completions.create
        messages = [{"role": "user", "content": "Hello"}]
        with pytest.raises(openai.RateLimitError, match="slow down"):
            create(model="gpt-4o", messages=messages)
        assert create(model="spare", messages=messages).choices[0].message.content == "Hi"
        assert session.finish().departure is None


def test_bad_requests_get_clear_errors(recording):
    with Session(recording) as session:
        chat = f"{session.url}/v1/chat/completions"
        for body in (b"{", b"[]", b"\xff", b"{}", b'{"messages": [7, null, {"role": []}], "tools": 3, "model": {}}'):
            assert post(chat, body)[0] == 400
        assert post(chat, b"{}", Origin="null")[0] == post(chat, b"{}", Host="shop.test")[0] == 403
        assert post(f"{session.url}/v1/embeddings", b"{}")[0] == 404
        status, _, body = post(f"{session.url}/tools/lookup", b'{"order": 8}')
        assert status == 400 and b"other arguments" in body


@pytest.mark.parametrize("stream", [False, True])
def test_the_agent_can_run_against_a_real_model(recording, stream):
    with ScriptedModel(as_recorded) as live:
        with Session(recording, upstream=Upstream(live.url, parameters={"temperature": 0})) as session:
            assert with_openai(session.url, recorded_tools(f"{session.url}/tools"), stream) == FINAL
            assert session.finish().departure is None
        assert {(body["temperature"], body["seed"], body.get("stream")) for body in live.bodies} == {(0, 5, None)}
    with ScriptedModel(lambda _: completion("No.")) as live, Session(recording, upstream=Upstream(live.url)) as session:
        assert with_openai(session.url, stream=stream) == "No."
        assert session.finish().departure.summary == "The model answered call 1 differently."


def test_recorded_prompts_go_to_another_model_redacted(recording):
    with ScriptedModel(as_recorded) as live:
        trials = send_prompts(Sender(recording, Upstream(live.url, model="other")), (), 2)
    assert [[(each.count, each.identical) for each in call.answers] for call in trials.calls] == [[(2, True)]] * 3
    path, headers, body = live.requests[-1]
    assert (path, headers["Authorization"], body["model"]) == ("/v1/chat/completions", f"Bearer {KEY}", "other")
    assert [message["role"] for message in body["messages"]] == ["system", "user", *["assistant", "tool"] * 2]
    assert [tool["function"] for tool in body["tools"]] == TOOLS and "kim@" not in json.dumps(live.bodies)


def test_prompts_can_go_in_anthropics_format(recording):
    with ScriptedModel(lambda _: {"content": [{"type": "text", "text": "No."}]}) as live:
        trials = send_prompts(Sender(recording, Upstream(live.url), "anthropic"), (2,), 1)
    ((path, headers, body),) = live.requests
    assert (path, headers["x-api-key"], body["system"]) == ("/v1/messages", KEY, SYSTEM)
    _, request, result = (message["content"][0] for message in body["messages"])
    assert result["tool_use_id"] == request["id"] and [call.call for call in trials.changed] == [2]


def test_a_verified_ablation_is_stored_once_and_outlives_a_release(daemon):
    recording = record(daemon, scripted_run())
    trace_id = recording.transcript.trace_id
    with ScriptedModel(as_recorded) as live:
        for trials in (3, 5):
            found = ablate(Sender(recording, Upstream(live.url)), "lookup", None, trials)
            daemon.ask(store_edge, found.edge)
    assert (found.verdict, found.call, found.message) == ("verified", 2, 4)
    assert live.bodies[-1]["messages"][-1]["content"] == LEFT_OUT
    stored(daemon, (trace_id, [step(9, "late", trace=int(trace_id, 16))]))
    edges = daemon.rows("SELECT * FROM edges WHERE trace_id = {id:String}", id=trace_id)
    (edge,) = [edge for edge in edges if edge["evidence"] == "counterfactual_verified"]
    assert (edge["type"], edge["from_span_id"], edge["to_span_id"]) == ("result_injected", f"{2:016x}", f"{3:016x}")
    assert "5 of 5" in edge["detail"] and len(edges) > 1


def test_only_a_steady_control_and_enough_trials_prove_anything(recording):
    turns = itertools.count()

    def flaky(body):
        return completion("Hm.") if next(turns) == 2 else as_recorded(body)

    def wordy(body):
        return completion(f"Done, take {next(turns)}.")

    for answer, without, call, trials, verdict in [
        (flaky, "lookup", None, 5, "flaky_control"),
        (as_recorded, "lookup", None, 2, "inconclusive"),
        (as_recorded, "system", None, 5, "no_effect"),
        (wordy, "refund", 3, 5, "no_effect"),
    ]:
        with ScriptedModel(answer) as live:
            found = ablate(Sender(recording, Upstream(live.url)), without, call, trials)
        assert (found.verdict, found.edge) == (verdict, None)


@pytest.mark.parametrize(
    ("without", "call", "message"),
    [("tool", 3, "messages 4, 6"), ("99", None, "No model call has"), ("3", 2, "only asks"), ("1", 9, "run has 3")],
)
def test_an_ablation_that_cannot_be_made_sends_nothing(recording, without, call, message):
    with ScriptedModel(as_recorded) as live, pytest.raises(UserError, match=message):
        ablate(Sender(recording, Upstream(live.url)), without, call, 5)
    assert live.requests == []


def test_the_client_retries_follows_no_redirect_and_never_quotes_the_key():
    with ScriptedModel(as_recorded) as elsewhere:
        moved = (307, {"Location": f"{elsewhere.url}/chat/completions"}, {})
        replies = iter([(429, {}, {}), completion("Hi"), moved, (401, {}, KEY[:12]), (400, {}, f"bad {KEY}"), []])
        with ScriptedModel(lambda _: next(replies)) as live:
            client = ChatClient(live.url)
            assert client.post("/chat/completions", {})["choices"][0]["message"]["content"] == "Hi"
            for message in ("HTTP 307", "Check the key in OPENAI_API_KEY", "HTTP 400", "JSON object"):
                with pytest.raises(ChatError, match=message) as raised:
                    client.post("/chat/completions", {})
                assert KEY[:12] not in str(raised.value)
    assert elsewhere.requests == []
    with pytest.raises(UserError, match="without credentials"):
        ChatClient(live.url.replace("//", "//kim:secret@"))


def test_it_says_why_a_trace_cannot_be_replayed(daemon, tmp_path):
    def obstacles(sidecar, *runs):
        return [sidecar.ask(check_run, trace_id)[0].obstacle for trace_id in stored(sidecar, *runs)]

    cut = {"gen_ai.input.messages": json.dumps([says("user", "word " * 99)])[:200]}
    no_calls = scripted_run()
    runs = scripted_run(), scripted_run(content=False), scripted_run(more=cut), (no_calls[0], no_calls[1][:1])
    assert obstacles(daemon, *runs) == [None, "no_content", "truncated", "no_model_calls"]
    with pytest.raises(UserError, match="cannot be replayed: its messages were not recorded"):
        Session(daemon.ask(load_recording, runs[1][0]))

    config = default_config().replace("${env:SPANMILL_SAMPLE_PERCENT:-100}", "0")
    with InProcess(tmp_path, config.replace("  pii_hash:\n", "  pii_hash:\n    content: digest\n")) as sidecar:
        kept = scripted_run([[LOOKUP._replace(error="down")]])
        assert obstacles(sidecar, scripted_run(), kept) == ["sampled_out", "content_mode"]
        for table in ("stored_payloads", "stored_records"):
            sidecar.store.clickhouse.command(f"TRUNCATE TABLE {table}")
            assert sidecar.ask(check_run, kept[0])[0].obstacle == "expired"


def test_the_command_runs_the_agent_and_leaves_the_data_folder_free(tmp_path):
    with InProcess(tmp_path) as sidecar:
        (trace_id,) = stored(sidecar, scripted_run())
    lock = f"import fcntl; fcntl.flock(open({str(tmp_path / 'data' / 'lock')!r}), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    agent = f"{lock}; import runpy; runpy.run_module('support.client_agent', run_name='__main__')"
    environment = {"PYTHONPATH": str(Path(__file__).parents[1])}
    arguments = "replay", trace_id, "--json", "--data-dir", tmp_path / "data", "--", sys.executable, "-c", agent
    done = spanmill(*arguments, env=environment)
    report = json.loads(done.stdout)
    assert FINAL in done.stderr
    assert (report["departure"], report["served_tools"], report["command_status"]) == (None, 2, 0)
