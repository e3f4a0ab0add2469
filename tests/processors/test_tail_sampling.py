import random

import numpy as np
import pytest
import ruamel.yaml

from spanmill.pipeline.components import Context
from spanmill.pipeline.sampling import NEVER, threshold_of
from spanmill.pipeline.traces import Earlier
from spanmill.processors.tail_sampling import TailSampling
from support.configs import processor
from support.genai import chat, new_accounting, new_normalize, tool
from support.sidecar import InProcess, default_config
from support.telemetry import batch_of, span, through

BEFORE = [new_normalize(), new_accounting()]


@pytest.fixture
def sampler(tmp_path):
    def build(policies, **settings):
        config = TailSampling.Config(policies=ruamel.yaml.YAML().load(f"[{policies}]"), **settings)
        return TailSampling(config, Context("tail_sampling", tmp_path))

    return build


def judge(sampler, *spans):
    return through([*BEFORE, sampler], batch_of(*spans))


def kept(batch):
    return {int.from_bytes(row["trace_id"]): row["keep_reason"] for row in batch.dicts(batch.traces) if row["kept"]}


def states(batch):
    return batch.texts.strings_of(batch.records["trace_state"])


def search(trace, arguments, start):
    return tool(more={"gen_ai.tool.call.arguments": arguments}, trace=trace, start=start)


def random_traces(count, seed=1, **more):
    rng = random.Random(seed)
    return [span(trace=rng.getrandbits(128), **more) for _ in range(count)]


EVALUATION = ("gen_ai.evaluation.result", {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.value": 0.2})
SPANS = [
    span(trace=1, error="broke"),
    span(trace=2, end=5000),
    chat((1_000_000, 0), trace=3),
    chat((10, 0), trace=4),
    *(search(5, '{"q": "same"}', start) for start in (0, 20, 40)),
    *(search(6, f'{{"q": {start}}}', start) for start in (0, 20, 40)),
    span(attributes={"tier": "gold", "retries": 3, "beta": True}, trace=7, trace_state="vendor=a,b=c"),
    span(trace=8, events=[EVALUATION]),
]
GOLD = "{type: string_attribute, string_attribute: {key: tier, values: [gold]}}"
SLOW = "{type: latency, latency: {threshold_ms: 5000}}"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("{type: error}", {1}),
        ("{type: status_code, status_code: {status_codes: [ERROR]}}", {1}),
        (SLOW, {2}),
        ("{type: latency, latency: {threshold_ms: 20, upper_threshold_ms: 100}}", {5, 6}),
        ("{type: cost, cost: {min: 1}}", {3}),
        ("{type: tokens, tokens: {max: 100}}", {4}),
        ("{type: steps, steps: {min: 3}}", {5, 6}),
        ("{type: span_count, span_count: {min_spans: 2}}", {5, 6}),
        ("{type: repeated_tool_calls, repeated_tool_calls: {min: 3}}", {5}),
        (GOLD, {7}),
        (
            "{type: string_attribute, string_attribute: "
            "{key: tier, values: ['^[[:lower:]]old'], enabled_regex_matching: true}}",
            {7},
        ),
        ("{type: string_attribute, string_attribute: {key: service.name, values: [shop], invert_match: true}}", set()),
        ("{type: numeric_attribute, numeric_attribute: {key: retries, min_value: 2, max_value: 3}}", {7}),
        ("{type: boolean_attribute, boolean_attribute: {key: beta, value: true}}", {7}),
        ("{type: trace_state, trace_state: {key: b, values: [c]}}", {7}),
        ("{type: score, score: {name: helpful, max: 0.5}}", {8}),
        ("{type: score, score: {name: other, max: 0.5}}", set()),
        ("{type: and, and: {and_sub_policy: [{type: steps, steps: {min: 1}}, {type: cost, cost: {min: 0}}]}}", {3, 4}),
        (f"{{type: not, not: {{not_sub_policy: {GOLD}}}}}", {1, 2, 3, 4, 5, 6, 8}),
        (f"{{type: error}}, {SLOW}, {{type: drop, drop: {{drop_sub_policy: [{SLOW}]}}}}", {1}),
        ("{type: error}, {type: rate_limiting, rate_limiting: {spans_per_second: 1}}", {1, 2, 3}),
    ],
)
def test_each_policy_keeps_what_it_names(sampler, policy, expected):
    assert kept(judge(sampler(policy), *SPANS)).keys() == expected


def share(percent, type="probabilistic"):
    return f"{{type: {type}, {type}: {{sampling_percentage: {percent}}}}}"


@pytest.mark.parametrize(("share", "th"), [(1, "0"), (0.5, "8"), (0.25, "c"), (0.01, "fd70a4")])
def test_thresholds_are_those_of_the_specification(share, th):
    assert threshold_of(share) == pytest.approx(int(th.ljust(14, "0"), 16), abs=NEVER * 1e-7)


def test_a_share_keeps_by_the_last_seven_bytes_or_by_rv(sampler):
    spans = [
        span(trace=0xFF << 56 | 0xC0000000000000),
        span(trace=0xFF << 56 | 0xBFFFFFFFFFFFFF),
        span(trace=1, trace_state="a=b,ot=rv:d0000000000000;th:8"),
        span(trace=0xEFFFFFFFFFFFFF, trace_state="ot=th:e"),
        span(trace=0xFFFFFFFFFFFFFF, trace_state="ot=th:4", error="broke"),
    ]
    batch = judge(sampler(f"{share(25)}, {{type: error}}"), *spans)

    assert batch.traces["kept"].tolist() == [True, False, True, True, True]
    assert states(batch) == ["ot=th:c", "", "ot=th:c;rv:d0000000000000,a=b", "ot=th:e", "ot=th:4"]
    assert kept(batch)[0xFFFFFFFFFFFFFF] == "error"


def test_a_share_beside_a_head_share_is_of_the_rest(sampler):
    reasons = list(kept(judge(sampler(f"{share(10, 'head')}, {share(10)}"), *random_traces(10_000))).values())
    assert reasons.count("head") == pytest.approx(1000, rel=0.1)
    assert reasons.count("probabilistic") == pytest.approx(900, rel=0.1)


def test_slow_is_relative_to_the_agent_and_survives_a_restart(sampler):
    def runs(name, durations, first_trace):
        return [span(name, trace=first_trace + n, end=ms) for n, ms in enumerate(durations)]

    policy = "{type: latency_percentile}"
    cold = sampler(policy)
    assert kept(judge(cold, *runs("quick", [10, 90, 70_000], 1))).keys() == {3}
    judge(cold, *runs("quick", range(1, 101), 1), *runs("thorough", range(1000, 101_000, 1000), 1000))
    cold.close()

    warm = sampler(policy)
    spans = [*runs("quick", [50, 500], 1), *runs("thorough", [50_000, 500_000], 11), *runs("new", [500, 500_000], 21)]
    assert kept(judge(warm, *spans)).keys() == {2, 12, 22}


def test_the_rate_limit_never_costs_an_error(sampler):
    spans = random_traces(50) + random_traces(50, seed=2, error="broke")
    traces = judge(sampler("{type: always_sample}", max_traces_per_second=2), *spans).traces
    assert traces["kept"][traces["has_error"]].all()
    assert traces["kept"][~traces["has_error"]].sum() == 4


def test_a_dry_run_keeps_all_and_says_what_it_would_drop(sampler):
    batch = judge(sampler("{type: error}", dry_run=True), *SPANS[:2])
    assert kept(batch) == {1: "error", 2: "dry run, would drop: no policy matched"}


def test_shares_are_of_whole_sessions(sampler):
    spans = [each for n in range(200) for each in random_traces(3, seed=n, attributes={"session.id": f"s{n}"})]
    sessions = judge(sampler(share(30), keep_sessions=True), *spans).traces["kept"].reshape(-1, 3)
    assert (sessions.all(1) == sessions.any(1)).all()
    assert 40 < sessions.all(1).sum() < 80


def test_an_error_keeps_the_earlier_and_later_traces_that_belong_with_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SPANMILL_SAMPLE_PERCENT", "0")
    config = default_config().replace("    policies:", "    keep_sessions: true\n    keep_linked: true\n    policies:")
    session = {"session.id": "s"}
    with InProcess(tmp_path, config) as sidecar:
        sidecar.send(span("earlier", session, trace=1), span("linked to", trace=2, id=2), span("stranger", trace=3))
        sidecar.flush()
        sidecar.send(
            span(
                "error",
                session,
                trace=4,
                error="broke",
                links=[{"trace_id": (2).to_bytes(16), "span_id": (2).to_bytes(8)}],
            )
        )
        sidecar.flush()
        sidecar.send(span("later", session, trace=5))
        sidecar.flush()

        assert {row["name"] for row in sidecar.rows("SELECT name FROM spans")} == {
            "earlier",
            "linked to",
            "error",
            "later",
        }


@pytest.mark.parametrize("key", ["gen_ai.input.messages", "llm.input_messages.0.message.content"])
def test_an_attribute_policy_sees_content_as_it_was_sent(sampler, key):
    def asking(trace, word):
        folded = {"openinference.span.kind": "LLM", "llm.input_messages.0.message.content": word}
        return span("call", folded | {"gen_ai.input.messages": f'[{{"content": "{word}"}}]'}, trace=trace)

    options = f"{{key: {key}, values: [refund], enabled_regex_matching: true}}"
    policy = sampler(f"{{type: string_attribute, string_attribute: {options}}}")
    assert kept(judge(policy, asking(1, "hello"), asking(2, "refund"))).keys() == {2}


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_trace_that_was_dropped_before_the_sampler_keeps_its_reason(sampler, dry_run):
    filtered = processor("filter", """traces: {span: ['name == "noise"']}""").process(
        through([], batch_of(span("noise", trace=1), span(trace=2)))
    )
    batch = sampler("{type: always_sample}", dry_run=dry_run).process_traces(filtered)
    verdicts = [(row["kept"], row["keep_reason"]) for row in batch.dicts(batch.traces)]
    assert verdicts == [(False, "filter"), (True, "always_sample")]


def test_a_filter_may_leave_no_record_of_a_trace_that_was_kept_before(sampler):
    batch = through([], batch_of(span(trace=1), span("noise", trace=2)))
    batch = batch.deriving(traces=batch.traces.having(earlier=np.array([Earlier.NONE, Earlier.KEPT])))
    filtered = processor("filter", """traces: {span: ['name == "noise"']}""").process(batch)
    assert len(filtered) == 1
    assert kept(sampler(share(100)).process_traces(filtered)).keys() == {1, 2}
