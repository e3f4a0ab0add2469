"""The series on /metrics."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from spanmill.console.agent_series import AgentSeries
from spanmill.console.prometheus import exposition
from support.genai import agent, chat, tool
from support.servers import fetch
from support.shared import CASES, needs_shared, requests_of, truth_of
from support.sidecar import InProcess, default_config
from support.telemetry import log, span


class Scrape:
    def __init__(self, body):
        self.text = body.decode()
        self.samples = [sample for family in text_string_to_metric_families(self.text) for sample in family.samples]

    def __call__(self, series, **labels):
        return sum(each.value for each in self.samples if each.name == series and labels.items() <= each.labels.items())


@pytest.fixture
def sidecar(tmp_path, monkeypatch):
    """It keeps only errors, and stores nothing."""
    monkeypatch.setenv("SPANMILL_SAMPLE_PERCENT", "0")
    config = default_config().replace("[clickhouse]", "[debug]").replace("\nexporters:\n", "\nexporters:\n  debug:\n")
    with InProcess(tmp_path, config) as running:
        running.series = AgentSeries()
        yield running


def released(sidecar, *requests):
    """Scrapes after each release, as Prometheus might."""
    for records in requests:
        sidecar.send(*records)
        sidecar.flush()
        scrape = Scrape(exposition(sidecar.engine, sidecar.series))
    return scrape


def test_a_run_that_is_sampled_out_is_measured_all_the_same(sidecar):
    asking = {"gen_ai.response.finish_reasons": ["tool_calls"], "gen_ai.response.time_to_first_chunk": 0.15}
    steps = [
        chat((1000, 100, 400), more=asking, parent=1),
        tool(parent=1, start=20),
        chat((2000, 50), parent=1, start=40),
    ]
    scrape = released(sidecar, [*steps, agent(more={"user.id": "ann"}, id=1, end=3000)])
    assert scrape("spanmill_pipeline_records_total", outcome="sampled_out") == 4
    labels = {"model": "gpt-4o", "agent_id": "support"}
    assert [scrape(f"agent_token_{name}_total", **labels) for name in ("input", "output", "cache_read")] == [
        3000,
        150,
        400,
    ]
    assert scrape("agent_llm_cost_usd_total", **labels) == pytest.approx(0.0085)
    assert scrape("agent_cost_by_phase_total", phase="response") == pytest.approx(0.0055)
    assert [scrape("agent_llm_ttft_seconds_bucket", le=bound) for bound in ("0.1", "0.2", "+Inf")] == [0, 1, 1]
    assert scrape("agent_run_duration_seconds_sum", agent_id="support") == 3
    assert (scrape("agent_planning_steps_sum"), scrape("agent_loop_iterations_sum")) == (2, 1)
    assert (scrape("agent_tool_calls_total", tool_name="search"), scrape("agent_run_errors_total")) == (1, 0)
    assert "user" not in {name for each in scrape.samples for name in each.labels} and "<user" not in scrape.text


def test_a_trace_released_many_times_counts_once(sidecar):
    inner = chat((100, 10), "r1", id=3, parent=2)
    outer = chat((100, 10, 40), "r1", {"gen_ai.input.messages": "[]"}, id=2, parent=1)
    late_errors = ([tool(parent=1, start=start, error="no")] for start in (20, 40))
    scrape = released(sidecar, [inner], [outer], [agent(tokens=(100, 10), id=1)], [inner], *late_errors)
    assert [scrape(f"agent_token_{name}_total") for name in ("input", "output", "cache_read")] == [100, 10, 40]
    assert scrape("agent_llm_calls_total") == scrape("agent_llm_duration_seconds_count") == 1
    assert scrape("agent_runs_total") == scrape("agent_run_errors_total") == scrape("agent_run_cost_usd_count") == 1
    assert scrape("agent_tool_calls_total") == scrape("agent_tool_call_errors_total") == 2


@pytest.mark.parametrize("apart", [False, True])
def test_a_call_that_two_traces_record_counts_once(sidecar, apart):
    twins, later = [chat((100, 10), "r1", trace=n) for n in (1, 2)], chat((100, 10), "r1", trace=3, start=500)
    scrape = released(sidecar, *([[each] for each in twins] if apart else [twins]), [later])
    assert scrape("agent_token_input_total") == 200


def test_scores_loops_and_exhausted_runs(sidecar):
    same = {"gen_ai.tool.call.arguments": '{"q": 1}', "gen_ai.tool.call.result": "nothing"}
    stuck = [tool(more=same, parent=1, start=20 * n) for n in range(3)]
    varied = [tool(more=same | {"gen_ai.tool.call.result": str(n)}, trace=2, parent=1, start=20 * n) for n in range(3)]
    roots = [agent(id=1, more={"error.type": "MaxTurnsExceeded"}), agent(id=1, trace=2, error="timeout")]
    score = log(None, {"gen_ai.evaluation.name": "relevance", "gen_ai.evaluation.score.value": 0.9}, trace=1, span=1)
    scrape = released(sidecar, stuck + varied + roots, [score], [span(parent=1)])
    assert scrape("agent_stuck_loops_total") == scrape("agent_max_iterations_reached_total") == 1
    assert scrape("agent_quality_score_sum", name="relevance", agent_id="support") == 0.9


def test_labels_stay_few_and_hold_no_person(sidecar):
    names = ['mail ann@example.com "now"\n', *(f"tool {n}" for n in range(500))]
    scrape = released(sidecar, [tool(name, start=20 * n) for n, name in enumerate(names)])
    shown = {each.labels["tool_name"] for each in scrape.samples if "tool_name" in each.labels}
    assert (len(shown), scrape("agent_tool_calls_total")) == (101, 501)
    assert {"other", 'mail <email> "now"\n'} <= shown


@needs_shared
@pytest.mark.long
def test_every_capture_adds_its_true_tokens(sidecar):
    before = 0
    for case in CASES:
        for request in requests_of(case):
            sidecar.submit(*request)
            sidecar.flush()
        series, truth = sidecar.series.output.values, truth_of(case)
        added, before = sum(series.values()) - before, sum(series.values())
        if "output_tokens" in truth["must_match"]:
            assert added == truth["output_tokens"], case
        elif truth["output_tokens"] is not None:
            assert added <= truth["output_tokens"], case


def test_the_daemon_serves_counts_that_add_up(daemon):
    daemon.send(*(twice := [span(trace=0xC0FFEE)]), *twice, span(trace=0))
    daemon.flush()
    status, headers, body = fetch(daemon.url("/metrics", "admin"))
    assert (status, headers.get_content_type()) == (200, "text/plain")
    scrape = Scrape(body)

    def records(*outcomes):
        return sum(scrape("spanmill_pipeline_records_total", outcome=outcome) for outcome in outcomes)

    waiting = scrape("spanmill_open_records") + scrape("spanmill_exporter_pending_records")
    gone = records("refused", "filtered", "duplicate", "damaged", "sampled_out")
    assert (
        records("received", "recovered", "rescued") == gone + waiting + scrape("spanmill_exported_records_total") >= 3
    )
    assert scrape("agent_runs_total") >= 1
