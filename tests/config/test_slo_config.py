"""The `slos` and `judge` sections: what they mean, and how their mistakes are worded."""

import re

import pytest

from spanmill.pipeline.config.load import load_config
from spanmill.pipeline.config.slo_language import read_condition, read_metric, read_target
from spanmill.pipeline.errors import UserError
from support.shared import ROOT, SHARED, needs_shared
from support.sidecar import config_file, default_config


def load(folder, sections):
    return load_config(config_file(folder, sections + "\n" + default_config()))


@pytest.mark.parametrize(
    ("name", "target", "measure", "level", "amount", "budget"),
    [
        ("agent_run_cost_p99", "<= $0.20", "run_cost", 0.99, 0.2, 0.01),
        ("latency_p99.9", "<1m30s", "run_duration", 0.999, 90, 0.001),
        ("agent_llm_ttft_p999", "<= 1500 ms", "llm_ttft", 0.999, 1.5, 0.001),
        ("agent_quality_score_p95", ">= 0.85", "quality_score", 0.05, 0.85, 0.05),
        ("agent_quality_score_p5", ">= 0.85", "quality_score", 0.05, 0.85, 0.05),
        ("agent_tool_call_error_rate", "<= 2%", "tool_call_error_rate", None, 0.02, 0.02),
        ("user_feedback_positive_rate", ">= .9", "user_feedback_positive_rate", None, 0.9, 0.1),
        ("agent_token_cost_per_conversation", "<= 0.05", "token_cost_per_conversation", None, 0.05, None),
    ],
)
def test_names_and_targets(name, target, measure, level, amount, budget):
    read = read_target(read_metric(name), target)
    assert (read.metric.measure, read.metric.level, read.amount, read.error_budget) == (measure, level, amount, budget)


def test_and_binds_tighter_than_or():
    condition = read_condition("cost_p99 > 3x baseline and quality < 0.7\n OR latency_p50>baseline")
    assert [[(c.metric.measure, c.amount, c.of_baseline) for c in group] for group in condition.alternatives] == [
        [("run_cost", 3, True), ("quality_score", 0.7, False)],
        [("run_duration", 1, True)],
    ]


def objective(name="agent_run_cost_p99", target='"<= $1"', more="window: 1h"):
    return f"slos:\n  cost:\n    - name: {name}\n      target: {target}\n      {more}"


BURN = "window: 1h\n      error_budget_burn_rate_alert: 4x"
JUDGE = "judge:\n  model: m\n  endpoint: "


@pytest.mark.parametrize(
    ("sections", "line", "message"),
    [
        (objective(name="agent_run_cots_p99"), 3, "did you mean 'agent_run_cost_p99'?"),
        (objective(name="agent_run_error_rate_p95"), 3, "did you mean 'agent_run_error_rate'?"),
        (objective(name="agent_run_cost_p100"), 3, "unknown metric"),
        (objective(target='"<= 10s"'), 4, "write it as in $0.20"),
        (objective(target="0.2"), 4, 'as in "<= $0.20"'),
        (objective("latency_p99", '"<= 10"'), 4, "write it as in 10s"),
        (objective("run_error_rate", '"<= 2"'), 4, "0.02 or 2%"),
        (objective(more="window: 0s"), 5, "from 1s to 400d"),
        (objective(more="window: 1h\n      modle: x"), 6, "did you mean 'model'?"),
        (objective("run_cost_avg", more=BURN), 6, "no error budget"),
        (objective("run_cost_p50", more=BURN), 6, "2x is the fastest burn"),
        ("slos:\n  cross_axis_alerts:\n    - condition: cots_p99 > 3x baseline", 3, "did you mean 'cost_p99'?"),
        ("slos:\n  cross_axis_alerts:\n    - condition: cost_p99 is high", 3, "cannot read 'cost_p99 is high'"),
        ("slos:\n  notify:\n    - webhook: http://127.0.0.1:1/api/v2/alerts", 3, "under `alertmanager`"),
        ("slos:\n  notify:\n    - webhook: http://me:secret@127.0.0.1:1", 3, "without credentials"),
        ("slos:\n  notify:\n    - headers: {}", 3, "either `webhook` or `alertmanager`"),
        (JUDGE + "localhost", 3, "expected a URL"),
        (JUDGE + "http://127.0.0.1:1\n  parameters: {seed: 1}", 4, "`max_tokens` or `max_completion_tokens`"),
    ],
)
def test_a_mistake_is_reported_once_with_its_line(tmp_path, sections, line, message):
    with pytest.raises(UserError, match=rf"\A[^\n]*config.yaml:{line}: [^\n]*{re.escape(message)}[^\n]*\Z"):
        load(tmp_path, sections)


def test_both_are_off_by_default_and_the_example_loads(tmp_path):
    default, example = load(tmp_path, ""), load_config(ROOT / "examples/slos/config.yaml")
    assert (default.slos, default.judge, example.judge, example.notes) == (None, None, None, [])
    assert [axis for axis, _ in example.slos.objectives()] == ["quality"] * 3 + ["latency", "cost"]


@needs_shared
def test_objectives_written_elsewhere_load_as_they_are(tmp_path):
    text = next((SHARED / "background").glob("002*")).read_text()
    slos = load(tmp_path, re.search(r"^slos:\n(?: .*\n|\n)+", text, re.MULTILINE)[0]).slos
    assert [(each.name.measure, each.target.amount, each.window) for _, each in slos.objectives()] == [
        ("quality_score", 0.85, 86400),
        ("tool_call_error_rate", 0.02, 3600),
        ("run_duration", 10, 300),
        ("llm_ttft", 1.5, 300),
        ("run_cost", 0.2, 3600),
        ("token_cost_per_conversation", 0.05, 86400),
    ]
    assert slos.quality[0].error_budget_burn_rate_alert == 2
    assert [
        (
            alert.severity,
            [(term.amount, slos.window_of(alert, term.metric)) for term in alert.condition.alternatives[0]],
        )
        for alert in slos.cross_axis_alerts
    ] == [("page", [(3, 3600), (0.7, 86400)]), ("page", [(5, 300), (0.1, 3600)])]
