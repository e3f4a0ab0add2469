"""Conditions, and the processors that drop by them."""

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from spanmill.pipeline.batch import Signal
from spanmill.pipeline.counters import Counters
from spanmill.pipeline.otlp.decode import decode
from spanmill.pipeline.ottl import evaluate
from spanmill.pipeline.ottl.compiler import compile_condition
from support.configs import names, processor
from support.genai import chat, new_accounting, new_normalize
from support.telemetry import attributes_of, batch_of, log, rows, span, through

SPANS = batch_of(
    span("a", {"n": 1, "s": "GET /x", "b": True, "m": {"k": [1, "two"]}, "e": ""}, kind=2, end=2000, id=0xAB),
    span("b", {"n": 2.5, "s": "héllo", "b": "true"}, error="boom", parent=1, trace=2),
    span("c", {"n": "3"}, parent=1),
    resource={"service.name": "shop", "replicas": 3},
    scope="lib",
)


@pytest.mark.parametrize(
    ("condition", "met"),
    [
        ('name == "a"', "a"),
        ('span.name != "a"', "bc"),
        ('name > "a" and not name == "c"', "b"),
        ('name == "a" or name == "b" and name == "c"', "a"),
        ('(name == "a" or name == "b") and kind == SPAN_KIND_SERVER', "a"),
        ('attributes["n"] >= 1', "ab"),
        ('attributes["n"] == 1.0', "a"),
        ('attributes["n"] != 3', "abc"),
        ('attributes["n"] == true', ""),
        ('Int(attributes["n"]) > 1', "bc"),
        ('Double(attributes["n"]) > -.5', "abc"),
        ('attributes["b"] == true', "a"),
        ('attributes["s"] == nil', "c"),
        ('attributes["e"] != nil', "a"),
        ('attributes["none"] < 1 or attributes["none"] > 1', ""),
        ('attributes["m"]["k"][1] == "two"', "a"),
        ('attributes["m"]["k"] == [1, "two"]', "a"),
        ('ContainsValue(["a", "c"], name)', "ac"),
        (r'IsMatch(attributes["s"], "^[[:upper:]]+\\s")', "a"),
        ('IsMatch(attributes["n"], "^[13]$") == true', "ac"),
        ('not IsMatch(attributes["s"], "l+")', "ac"),
        ('attributes["s"] != nil and Len(attributes["s"]) == 6', "ab"),
        ('IsString(attributes["n"]) or IsMap(attributes["m"])', "ac"),
        ('HasPrefix(ToUpperCase(name), "B")', "b"),
        ('status.code == STATUS_CODE_ERROR and status.message == "boom"', "b"),
        ('kind.string == "Server"', "a"),
        ('end_time - start_time > Duration("1s")', "a"),
        ("(end_time_unix_nano - start_time_unix_nano) / 1000000 == 10", "bc"),
        ("1 + 2 * 3 == 7 and -7 / 2 == -3", "abc"),
        ("IsRootSpan()", "a"),
        ('parent_span_id.string != "0000000000000000"', "bc"),
        ("parent_span_id == SpanID(0x0000000000000000)", "a"),
        (f"span_id == SpanID(0x00000000000000AB) or trace_id == TraceID(0x{2:032x})", "ab"),
        ('span_id.string == "00000000000000ab" or IsMatch(trace_id.string, "2$")', "ab"),
        ('resource.attributes["replicas"] > 2 and instrumentation_scope.name == "lib"', "abc"),
        ("false", ""),
    ],
)
def test_a_condition_holds_where_the_collector_says(condition, met):
    outcome = evaluate([compile_condition(condition, ["span"])], SPANS, len(SPANS))
    assert "".join(names(SPANS.take(outcome.met))) == met
    assert not outcome.failed.any()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("span_id == SpanID(0x01)", "16 hex digits"),
        ("name ==", "cannot be read at its end"),
        ("name == 'a'", "cannot be read at \"'a'\""),
        ('attributes["a"]', "a value is no condition"),
        ("attributes == nil", "name one attribute"),
        ("kind == SPAN_KIND_SERVR", "did you mean 'SPAN_KIND_SERVER'"),
        ('IsMatch(name, "(")', "not an RE2 pattern"),
        (r'IsMatch(name, "\d")', "write a backslash as"),
        ("IsMatch(name)", "the forms are"),
        ("Len() == 1", "missing a required argument"),
        ('end_time - start_time > Duration("5")', "a duration needs a unit"),
        ('body == "a"', "not a supported path of a span"),
    ],
)
def test_a_mistake_is_found_when_the_condition_is_read(condition, message):
    with pytest.raises(ValueError, match=message):
        compile_condition(condition, ["span"])


def test_split_and_folded_values_read_as_they_were_sent():
    messages = '[{"role": "user", "content": "hi"}, {"role": "user", "content": "refund"}]'
    folded = {"openinference.span.kind": "LLM", "llm.input_messages.0.message.content": "refund"}
    batch = new_normalize().process(batch_of(chat(more={"gen_ai.input.messages": messages}), span("f", folded), span()))
    conditions = [
        'IsMatch(attributes["gen_ai.input.messages"], "hi.*refund")',
        'attributes["llm.input_messages.0.message.content"] == "refund"',
    ]
    met = [evaluate([compile_condition(each, ["span"])], batch, 3).met.tolist() for each in conditions]
    assert met == [[True, False, False], [False, True, False]]


@pytest.mark.parametrize(("mode", "left", "counted"), [("ignore", "c", 1), ("silent", "c", 0), ("propagate", "", 1)])
def test_a_condition_that_fails_touches_only_its_own_record(mode, left, counted):
    counters = Counters()
    config = f"""{{error_mode: {mode}, traces: {{span: ['Len(attributes["s"]) > 1']}}}}"""
    result = processor("filter", config, counters=counters).process(SPANS)
    assert "".join(names(result)) == left
    assert sum(refusal.records for refusal in result.refusals) == (mode == "propagate")
    assert counters.total("condition_errors") == counted


def test_dropping_events_leaves_the_others_their_attributes():
    events = [("noise", {"i": 1}), ("kept", {"i": 2}), ("kept", {"i": 3, "debug": True}), ("kept", {"i": 4})]
    config = """trace_conditions:
      - spanevent.name == "noise" and span.name == "a"
      - {context: spanevent, conditions: ['attributes["debug"] == true']}"""
    result = processor("filter", config).process(batch_of(span("a", {"i": 0}, events=events), span("b", events=events)))
    assert result.texts.strings_of(result.events["name"]) == ["kept", "kept", "noise", "kept", "kept"]
    assert [[own.get("i") for own in attributes_of(result, item)] for item in range(4)] == [
        [0, None],
        [2, 1],
        [4, 2],
        [None, 4],
    ]


@pytest.mark.parametrize(
    ("config", "left"),
    [
        ("log_conditions: ['log.severity_number < SEVERITY_NUMBER_WARN']", "b"),
        ("""logs: {log_record: ['body["user"] == "x"']}""", "ac"),
        ("logs: {include: {match_type: strict, severity_number: {min: WARN, match_undefined: true}}}", "bc"),
        ("logs: {exclude: {match_type: regexp, bodies: ['^ping']}}", "bc"),
        ("logs: {exclude: {match_type: strict, record_attributes: [{key: n, value: 1}]}}", "bc"),
        ("logs: {include: {match_type: regexp, resource_attributes: [{key: service.name, value: ^x}]}}", ""),
        ("traces: {span: ['true']}", "abc"),
    ],
)
def test_logs_are_filtered_in_every_form(config, left):
    logs = batch_of(
        log("ping 1", {"n": 1}, severity_number=9, event_name="a"),
        log({"user": "x"}, {"n": "1"}, severity_number=17, event_name="b"),
        log(event_name="c"),
    )
    assert "".join(names(processor("filter", config).process(logs))) == left


@pytest.mark.parametrize(
    ("config", "left"),
    [
        ("metrics: {metric: ['type == METRIC_DATA_TYPE_GAUGE']}", ["calls", "calls"]),
        ("""metric_conditions: ['metric.name == "calls" and datapoint.attributes["ok"] == true']""", ["load", "calls"]),
        ("metrics: {include: {match_type: regexp, metric_names: [^lo]}}", ["load"]),
    ],
)
def test_metrics_are_filtered(config, left):
    points = [{"as_int": 1, "attributes": [{"key": "ok", "value": {"bool_value": ok}}]} for ok in (True, False)]
    metrics = [
        {"name": "load", "gauge": {"data_points": points[:1]}},
        {"name": "calls", "sum": {"data_points": points}},
    ]
    body = ExportMetricsServiceRequest(resource_metrics=[{"scope_metrics": [{"metrics": metrics}]}]).SerializeToString()
    assert names(processor("filter", config).process(decode(Signal.metrics, [body]))) == left


def test_behind_the_spool_a_filter_leaves_totals_and_logs_alone():
    spans = batch_of(chat((10, 1), trace=1), chat((20, 2), trace=2), span("root", trace=2))
    counted = through([new_normalize(), new_accounting()], spans, batch_of(log("note", trace=2)))
    result = processor("filter", """traces: {span: ['name != "root"']}""").process(counted)
    traces = [(each["kept"], each["keep_reason"], each["input_tokens"]) for each in rows(result, result.traces)]
    assert traces == [(False, "filter", 10), (True, "all", 20)]
    assert names(result.take(result.records["trace"] == 1)) == ["root", ""]


def test_behind_the_spool_a_condition_on_spans_cannot_fail_on_a_log():
    counters, batch = Counters(), through([], batch_of(span("a", {"s": "x"})), batch_of(log("note", trace=1)))
    processor("filter", """traces: {span: ['Len(attributes["s"]) > 1']}""", counters=counters).process(batch)
    assert counters.total("condition_errors") == 0


@pytest.mark.parametrize(
    ("policy", "kept"),
    [
        ("""{type: ottl_condition, ottl_condition: {span: ['Len(attributes["s"]) > 1']}}""", [True, False]),
        ("""{type: ottl_condition, ottl_condition: {spanevent: ['attributes["n"] == 2']}}""", [False, True]),
        (
            """{type: ottl_condition, ottl_condition: {error_mode: propagate, span: ['Len(attributes["s"]) > 1']}}""",
            [False, False],
        ),
        ("{type: trace_flags}", [False, True]),
    ],
)
def test_tail_sampling_takes_conditions(tmp_path, policy, kept):
    spans = batch_of(span("a", {"s": "long"}), span("b"), span("c", trace=2, flags=1, events=[("e", {"n": 2})]))
    sampler = processor("tail_sampling", f"policies: [{policy}]", data_dir=tmp_path)
    assert through([sampler], spans).traces["kept"].tolist() == kept
