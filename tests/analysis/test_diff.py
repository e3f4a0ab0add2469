import json
import random

import pytest

from spanmill.analysis.diff import alignment
from spanmill.analysis.diff.drift import drift
from spanmill.analysis.diff.runs import diff_runs, diff_transcripts
from spanmill.analysis.diff.selection import parse_selection
from spanmill.analysis.diff.totals import change, check_budget
from spanmill.analysis.replay.recording import load_recording
from spanmill.analysis.transcript import Spelling, Step
from spanmill.pipeline.errors import UserError
from support.agent_runs import agent, fetch, model, root, says
from support.scripted_runs import LOOKUP, REFUND, SYSTEM, TOOLS, Call, scripted_run, stored
from support.shared import batches_of
from support.sidecar import InProcess, default_config
from support.telemetry import log

POLICY = Call("policy", {"topic": "refunds"}, "Thirty days.")
STOCK = [Call("stock", {"item": item}, f"{item} left") for item in (1, 2, 3)]


def compared(daemon, a, b, *ignore):
    return daemon.ask(diff_runs, *stored(daemon, a, b), ignore)


def statuses(diff):
    return "".join(
        {"same": "=", "changed": "~", "diverged": "!", "only_a": "-", "only_b": "+"}[s.status] for s in diff.steps
    )


def kinds(differences):
    return [(found.what, found.subject) for found in differences]


@pytest.mark.parametrize("options", [{}, {"content": False}, {"tool_spans": False}])
def test_ids_times_and_the_order_of_parallel_calls_are_no_difference(daemon, options):
    a = scripted_run([[LOOKUP, *STOCK], [REFUND]], **options)
    b = scripted_run([[*STOCK[::-1], LOOKUP], [REFUND]], at=86_400_000, **options)
    diff = compared(daemon, a, b)
    assert (diff.divergence, statuses(diff)) == (None, "=" * 8)


@pytest.mark.parametrize("content", [True, False])
def test_the_order_of_turns_is_a_difference(daemon, content):
    diff = compared(daemon, scripted_run(content=content), scripted_run([[REFUND], [LOOKUP]], content=content))
    assert diff.divergence.step <= 2


def test_an_inserted_step_does_not_shift_the_rest(daemon):
    diff = compared(daemon, scripted_run(), scripted_run([[LOOKUP], [POLICY], [REFUND]], system=SYSTEM + " Check."))
    assert statuses(diff) == "~=++==="
    assert diff.divergence.summary == "In A the model asks for refund, and in B the model asks for policy."
    (cause,) = diff.divergence.going_in
    assert (cause.what, cause.step, cause.a, cause.b) == ("system_prompt", 1, SYSTEM, SYSTEM + " Check.")
    assert (diff.totals["model_calls"].delta, diff.totals["output_tokens"].delta) == (1, 20)
    assert diff.totals["duration_ms"].delta == 200 and diff.totals["cost_usd"].delta > 0


def test_all_that_differed_going_in_is_named_once(daemon):
    other_result = LOOKUP._replace(result='{"payment": "pay_99"}')
    other_refund = REFUND._replace(arguments={"payment": "pay_99"})
    a = scripted_run(more={"gen_ai.request.temperature": 0.0})
    tools = [TOOLS[0], TOOLS[1] | {"description": "Pays back."}]
    b = scripted_run(
        [[other_result], [other_refund]], name="gpt-5", tools=tools, more={"gen_ai.request.temperature": 1}
    )
    diff = compared(daemon, a, b)
    assert statuses(diff) == "~~!!="
    assert kinds(diff.divergence.going_in) == [
        ("model", ""),
        ("parameter", "temperature"),
        ("tool_schema", "refund description"),
        ("tool_result", "lookup"),
    ]
    assert (diff.divergence.a.span_id, kinds(diff.divergence.coming_out)) == (f"{3:016x}", [("action", "")])


def test_a_tool_that_fails_in_one_run_is_the_divergence(daemon):
    failing = REFUND._replace(result="Error: timeout", error="timeout")
    diff = compared(daemon, scripted_run(), scripted_run([[LOOKUP], [failing], [REFUND]]))
    assert diff.divergence.summary == "In A tool refund runs, and in B tool refund fails."
    assert diff.divergence.step == 4


def test_one_changed_call_among_parallel_ones_is_paired_with_its_like(daemon):
    other = STOCK[0]._replace(arguments={"item": 9})
    diff = compared(daemon, scripted_run([STOCK]), scripted_run([[STOCK[2], other, STOCK[1]]]))
    assert statuses(diff) == "!!==="


def test_json_spelling_is_no_difference_and_other_text_can_be_ignored(daemon):
    respelled = LOOKUP._replace(arguments={"order": 7.0}, result='{"email":"kim@example.com","payment":"pay_81"}')
    a, b = scripted_run(final="Done at 10:41."), scripted_run([[respelled], [REFUND]], final="Done at 11:02.")
    assert statuses(compared(daemon, a, b)) == "====!"
    assert statuses(compared(daemon, a, b, r"\d\d:\d\d")) == "====="


@pytest.mark.parametrize("nested", [True, False])
def test_parallel_agents_may_interleave_in_any_way(daemon, nested):
    def run(starts):
        trace_id, _ = scripted_run()
        trace, spans = int(trace_id, 16), []
        for number, (name, times) in enumerate(starts.items(), 1):
            spans += [agent(number, name, trace=trace, start=times[0], end=900)] * nested
            history = [says("user", f"Be the {name}.")]
            for turn, start in enumerate(times):
                answer = says("assistant", f"{name} {turn}")
                place = {"trace": trace, "start": start, "end": start + 90} | ({"parent": number} if nested else {})
                spans.append(model(10 * number + turn, history, answer, **place))
                history = [*history, answer, says("user", "Go on.")]
        return trace_id, [root(trace=trace), *spans]

    a, b = (
        run({"writer": (10, 110, 210), "critic": (20, 150, 250)}),
        run({"critic": (10, 105, 200), "writer": (60, 160, 260)}),
    )
    assert statuses(compared(daemon, a, b)) == "=" * 6


def test_other_documents_are_named_before_another_answer(daemon):
    def run(document, final):
        trace_id, spans = scripted_run([], final=final)
        return trace_id, [*spans, fetch(50, "retrieval", [{"content": document}], trace=int(trace_id, 16), start=1)]

    diff = compared(daemon, run("Thirty days.", "Yes."), run("Ten days.", "No."))
    assert (statuses(diff), kinds(diff.divergence.going_in)) == ("~!", [("documents", "retrieval")])


def test_what_one_run_did_not_record_is_a_note_and_no_divergence(daemon):
    diff = compared(daemon, scripted_run(tool_spans=False), scripted_run(content=False, tool_spans=False))
    assert diff.divergence is None
    assert "were not recorded" in diff.notes[0] and "no record of tool steps" in diff.notes[1]


@pytest.mark.parametrize("seed", range(4))
def test_long_runs_align_across_windows(monkeypatch, seed):
    monkeypatch.setattr(alignment, "_WINDOW", 64)
    chance = random.Random(seed)
    ours = [number for number in range(600) if chance.random() > 0.05]
    theirs = [number for number in range(600) if chance.random() > 0.05]
    a, b = (
        [Step(kind="tool", name=f"t{n % 50}", trace_id="", arguments={"n": n}) for n in side] for side in (ours, theirs)
    )
    pairs = alignment.align(a, b, Spelling())
    assert ([step for step, _ in pairs if step], [step for _, step in pairs if step]) == (a, b)
    assert {one.arguments["n"] for one, other in pairs if one and other} == set(ours) & set(theirs)


def test_the_same_scenario_aligns_across_frameworks(corpus):
    cases = "langgraph-openinference anthropic-openllmetry google-adk mcp-stdio openai-agents-openinference-handoff"
    ids = [batches_of(case)[0].records["trace_id"][0].tobytes().hex() for case in cases.split()]
    first, *others, handoff = (corpus.ask(load_recording, trace_id).transcript for trace_id in ids)
    for other in others:
        diff = diff_transcripts(first, other)
        assert (diff.divergence, statuses(diff).replace("~", "=")) == (None, "=" * 7)
    assert statuses(diff_transcripts(first, handoff)).replace("~", "=") == "==++====="


def test_drift_names_a_longer_system_prompt_although_most_runs_were_sampled_out(tmp_path):
    longer = SYSTEM + " Here is another example of a good answer." * 40
    config = default_config().replace("${env:SPANMILL_SAMPLE_PERCENT:-100}", "0")
    failing = [[LOOKUP], [REFUND._replace(error="timeout")]]
    with InProcess(tmp_path, config) as sidecar:
        for version, system, at in (("1", SYSTEM, 0), ("2", longer, 86_400_000)):
            options = {"system": system, "more": {"gen_ai.prompt.version": version}, "at": at}
            runs = [scripted_run(failing, **options), *(scripted_run(**options) for _ in range(9))]
            ids = stored(sidecar, *runs, resource={"service.name": "shop", "service.version": f"v{version}"})
        report = sidecar.ask(drift, "prompt_version=1", "prompt_version=2")
        assert [cause.what for cause in report.causes] == ["system"] and "text changed" in report.causes[0].summary
        assert "Here is another example" in report.system_prompt.b and report.notes == []
        metrics = report.metrics
        tokens = sidecar.value("SELECT sum(input_tokens + output_tokens) FROM calls WHERE prompt_version = '2'")
        assert (metrics["runs"].b, metrics["tool_calls"].b, metrics["tokens_per_run"].b) == (10, 20, tokens / 10)
        assert (metrics["tool_error_rate"].a, metrics["run_error_rate"].a, metrics["model_p95_ms"].a) == (0.05, 0.1, 50)
        assert check_budget("1.3x", metrics["tokens_per_run"]).exceeded

        assert sidecar.ask(drift, "service.version=v1", "2026-09-22..", "model=gpt-4o").metrics == metrics
        by_attribute = sidecar.ask(drift, "attr.service.version=v1", "attr.service.version=v2")
        assert by_attribute.metrics["runs"].a == 1 and "sampled out" in by_attribute.notes[0]
        with pytest.raises(UserError, match="No stored call matches"):
            sidecar.ask(drift, "prompt_version=' OR 1=1 --", "prompt_version=1")

        diff = sidecar.ask(diff_runs, ids[1], ids[2])
        assert (statuses(diff), diff.divergence) == ("=====", None) and "sampled out" in diff.notes[0]


def test_a_run_whose_spans_expired_before_a_late_log_is_compared_by_its_calls(sidecar):
    a, b = stored(sidecar, scripted_run(), scripted_run())
    sidecar.send(log("late", trace=int(a, 16)))
    sidecar.flush()
    sidecar.store.clickhouse.command("DELETE FROM stored_records WHERE signal = 'traces'")
    diff = sidecar.ask(diff_runs, a, b)
    assert (statuses(diff), diff.divergence) == ("=====", None) and "expired" in diff.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("colour=red", "The keys are"), ("7d..14d", "ends before"), ("soon..", "not a time"), ("model=a,model=b", "two")],
)
def test_a_wrong_selection_is_explained(text, message):
    with pytest.raises(UserError, match=message):
        parse_selection(text)


@pytest.mark.parametrize(("budget", "exceeded"), [("1.3x", False), ("+30%", False), ("29%", True), ("129", True)])
def test_a_budget_is_relative_or_absolute(budget, exceeded):
    assert check_budget(budget, change(100, 130)).exceeded == exceeded


def test_unknown_tokens_never_pass_a_budget():
    with pytest.raises(UserError, match="no token counts"):
        check_budget("1.3x", change(100, None))


def test_the_command_prints_the_divergence_and_gates_on_tokens(daemon):
    longer = scripted_run([[LOOKUP], [POLICY], [REFUND]], system="\x1b[2J" + SYSTEM)
    a, b = stored(daemon, scripted_run(), longer)
    done = daemon.cli("diff", a, b, "--token-budget", "10%", check=False)
    assert done.returncode == 3 and "\x1b" not in done.stdout
    assert "First divergence at step 3" in done.stdout and "Over the token budget" in done.stdout
    assert json.loads(daemon.cli("diff", b, a, "--token-budget", "10%", "--json").stdout)["divergence"]["step"] == 3
