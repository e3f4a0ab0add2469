"""From a file to settings, or to messages that say where and what."""

import codecs
import re

import pytest

from spanmill.pipeline.config.load import load_config
from spanmill.pipeline.errors import UserError
from support.configs import COLLECTOR_EXAMPLES
from support.sidecar import config_path, spanmill

PLAIN = """\
receivers:
  otlp:
    protocols:
      grpc:
processors:
  pii_hash:
exporters:
  file:
    path: out.json
service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [pii_hash]
      exporters: [file]
"""


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (path := tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path)

    return loaded


@pytest.fixture
def errors(load, tmp_path):
    def of(text):
        with pytest.raises(UserError) as caught:
            load(text)
        return str(caught.value).replace(f"{tmp_path}/", "").splitlines()

    return of


def with_processors(declarations, order=None):
    listed = order or re.findall(r"^(\S+):", declarations, re.MULTILINE)
    indented = "".join(f"  {line}\n" for line in declarations.splitlines())
    return PLAIN.replace("  pii_hash:\n", f"  pii_hash:\n{indented}").replace(
        "[pii_hash]", f"[{', '.join(listed if order else ['pii_hash', *listed])}]"
    )


def file_path(config):
    return str(config.components["exporters"]["file"].settings.path)


def notes(config):
    return [note.rpartition("c.yaml:")[2] for note in config.notes]


def test_the_default_config_and_a_plain_one_have_nothing_to_remark(load):
    assert load_config(config_path("default")).notes == load(PLAIN).notes == []


def test_a_sampler_does_not_fall_back_to_a_store_of_its_own(monkeypatch):
    monkeypatch.setenv("SPANMILL_PII_KEY", "k" * 32)
    monkeypatch.setenv("SPANMILL_MONGODB_URL", "mongodb://127.0.0.1:1/spanmill")
    with pytest.raises(UserError, match="set SPANMILL_CLICKHOUSE_URL"):
        load_config(config_path("sampler"))


def test_every_mistake_is_reported_with_its_line_and_the_nearest_name(errors):
    text = PLAIN.replace("grpc:", "grpc: {endpont: x}").replace("  pii_hash:", "  pi_hash:").replace("[file]", "[fil]")
    assert errors(text) == [
        "c.yaml:4: receivers.otlp.protocols.grpc.endpont: unknown setting; did you mean 'endpoint'?",
        "c.yaml:6: processors.pi_hash: unknown processor type; did you mean 'pii_hash'?",
        "c.yaml:14: service.pipelines.traces.processors.0: 'pii_hash' is not under `processors`; add it there",
        "c.yaml:15: service.pipelines.traces.exporters.0: 'fil' is not under `exporters`; did you mean 'file'?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "service: this setting is required"),
        ("- a\n- b\n", "expected a mapping"),
        ("a: [1\nb: 2\n", "c.yaml:2: not valid YAML"),
        ("a:\n\tb: 1\n", "c.yaml:2: not valid YAML"),
        ("password: hunter2\npassword: hunter3\n", 'c.yaml:2: not valid YAML: found duplicate key "password"'),
        ("a: &a [*a]\n", "c.yaml"),
        ("# caf\xe9\n".encode("latin-1"), "not UTF-8 or UTF-16"),
        (
            PLAIN.replace("[otlp]", "otlp"),
            "c.yaml:13: service.pipelines.traces.receivers: input should be a valid list",
        ),
        (PLAIN.replace("traces:", "trace:"), "unknown signal; did you mean 'traces'?"),
        (PLAIN.replace("[file]", "[file, file]"), "'file' is listed twice"),
        (PLAIN + "  spool: {grace: 600}\n", "c.yaml:16: service.spool.grace: a duration needs a unit"),
    ],
)
def test_a_broken_file_is_explained(errors, text, message):
    found = "\n".join(errors(text))
    assert message in found
    assert "hunter" not in found


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: f"---\n{text.rstrip()}".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, save):
    text = "# 配置 für München\n" + PLAIN.replace("out.json", "données/轨迹.json")
    clean, saved = load(text), load(save(text))
    assert file_path(saved) == "données/轨迹.json"
    assert (saved.components, saved.service) == (clean.components, clean.service)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("${env:NAME}", "0123"),
        ("${NAME}.json", "0123.json"),
        ("${env:UNSET:-a:b}", "a:b"),
        ("x${env:EMPTY:-unused}", "x"),
        ("${env:SPANMILL_EMPTY:-usual}", "usual"),
        ("$${env:NAME}$NAME", "${env:NAME}$NAME"),
        ("${env:TRICKY}", "a: [b # ${NAME}"),
    ],
)
def test_variables_are_filled_in_as_text(load, monkeypatch, written, read):
    for name, value in {"NAME": "0123", "EMPTY": "", "SPANMILL_EMPTY": "", "TRICKY": "a: [b # ${NAME}"}.items():
        monkeypatch.setenv(name, value)
    assert file_path(load(PLAIN.replace("out.json", written))) == read


def test_a_variable_may_name_a_file(load, errors, tmp_path):
    (tmp_path / "name").write_bytes(codecs.BOM_UTF8 + b"kept.json\r\n")
    assert file_path(load(PLAIN.replace("out.json", f"${{file:{tmp_path}/name}}"))) == "kept.json"
    assert "cannot read" in errors(PLAIN.replace("out.json", f"${{file:{tmp_path}/none}}"))[0]
    assert "is not ${env:NAME}" in errors(PLAIN.replace("out.json", "${vault:x}"))[0]


def test_an_unset_variable_leaves_the_default_or_is_named_in_the_error(load, errors):
    config = load(PLAIN.replace("grpc:", "grpc:\n        endpoint: ${env:UNSET}"))
    assert config.components["receivers"]["otlp"].settings.protocols.grpc.endpoint == "127.0.0.1:4317"
    assert notes(config) == ["5: receivers.otlp.protocols.grpc.endpoint: UNSET is not set, so this is empty"]
    assert errors(PLAIN.replace("out.json", "${env:UNSET}")) == [
        "c.yaml:9: exporters.file.path: this setting is required (UNSET is not set)"
    ]


def test_a_variable_can_be_demanded(load, errors, monkeypatch):
    text = PLAIN.replace("grpc:", "grpc:\n        endpoint: ${env:WHERE:?it names the port}")
    assert errors(text) == ["c.yaml:5: receivers.otlp.protocols.grpc.endpoint: set WHERE: it names the port"]
    monkeypatch.setenv("WHERE", "127.0.0.1:1")
    assert load(text).components["receivers"]["otlp"].settings.protocols.grpc.endpoint == "127.0.0.1:1"


def test_pii_hash_must_come_before_the_spool(errors):
    assert errors(with_processors("accounting:", ["accounting", "pii_hash"])) == [
        "c.yaml:15: service.pipelines.traces.processors.1: "
        "pii_hash must come before accounting, which reads from the spool on disk"
    ]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (PLAIN.replace("[pii_hash]", "[]"), "12: service.pipelines.traces: no `pii_hash`"),
        (
            PLAIN.replace("out.json", "out.json\n    append: false"),
            "10: exporters.file.append: the file is never trunc",
        ),
        (
            PLAIN.replace("out.json", "out.json\n    flush_interval: 1s"),
            "10: exporters.file.flush_interval: not needed",
        ),
        (PLAIN.replace("exporters:\n", "exporters:\n  jaeger:\n"), "8: exporters.jaeger: no pipeline uses this"),
        (with_processors("batch: {timeout: 1s}"), "7: processors.batch: not needed"),
        (with_processors("probabilistic_sampler: {sampling_percentage: 5}\naccounting:"), "count only the sample"),
        (with_processors("accounting:\nresource: {attributes: [{key: a, action: delete}]}"), "is in the spool on disk"),
        (
            PLAIN.replace("file:\n    path: out.json", "clickhouse: {async_insert: true, create_schema: true}").replace(
                "[file]", "[clickhouse]"
            ),
            "8: exporters.clickhouse.async_insert: not needed",
        ),
    ],
)
def test_what_has_no_effect_or_a_surprising_one_is_noted(load, text, note):
    assert any(note in each for each in notes(load(text)))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (with_processors("transform:"), "7: processors.transform: not supported: use `attributes`"),
        (with_processors("batch: {metadata_keys: [tenant]}"), "7: processors.batch.metadata_keys: not supported"),
        (with_processors("attributes: {actions: [{key: a, action: insert, from_context: b}]}"), "set a resource attr"),
        (PLAIN.replace("out.json", "out.json\n    format: proto"), "10: exporters.file.format: not supported"),
        (PLAIN.replace("file:\n    path: out.json", "clickhouse: {ttl: 72h}"), "set `service.retention.spans`"),
        (PLAIN.replace("[file]", "[spanmetrics]") + "connectors:\n  spanmetrics:\n", "17: connectors.spanmetrics: not"),
        (PLAIN + "  extensions: [health_check]\n", "16: service.extensions.0: 'health_check' is not under"),
        (PLAIN.replace("grpc:", "grpc: {auth: {authenticator: bearertokenauth}}"), "listed in `service.extensions`"),
        (PLAIN.replace("grpc:", "grpc: {tls: {cert_file: a}}"), "set both `cert_file` and `key_file`"),
        (PLAIN.replace("grpc:", "grpc: {tls: {cert_file: a, key_file: b, min_version: 1.3}}"), "or use HTTP"),
        (PLAIN.replace("grpc:", "grpc: {max_recv_msg_size_mib: 999}"), "the most that Spanmill takes is 64"),
        (PLAIN + "extensions:\n  bearertokenauth: {token: '${env:UNSET:-}'}\n", "a token cannot be empty"),
        (
            with_processors("filter:\n  traces:\n    span:\n      - name == 'a'\n      - nam == \"b\""),
            "11: processors.filter.traces.span.1: 'nam' is not a supported path of a span; did you mean 'name'?",
        ),
        (
            with_processors('filter:\n  log_conditions:\n    - log.body == "a"\n    - log.body = "a"'),
            "10: processors.filter.log_conditions.1: the condition cannot be read at '= \"a\"'",
        ),
        (
            with_processors(
                "filter:\n  log_conditions:\n  - context: log\n    conditions:\n    - 'true'\n    - Up(body)"
            ),
            "12: processors.filter.log_conditions.0.conditions.1: Up is not supported",
        ),
        (
            with_processors("attributes: {include: {log_bodies: [a]}, actions: [{key: a, action: delete}]}"),
            "'attributes', as it is configured, cannot take traces",
        ),
    ],
)
def test_what_cannot_be_honoured_is_an_error_that_says_what_to_use(errors, text, error):
    assert any(error in each for each in errors(text))


def test_decision_wait_sets_the_spools_waits_unless_they_are_set(load):
    text = with_processors("tail_sampling: {decision_wait: 12s, policies: [{type: error}]}")
    spool = load(text).service.spool
    assert (spool.idle_wait, spool.root_wait) == (12, 12)
    config = load(text + "  spool: {root_wait: 1s}\n")
    assert (config.service.spool.idle_wait, config.service.spool.root_wait) == (12, 1)
    assert notes(config) == ["17: service.spool.root_wait: this outranks the wait that tail_sampling asks for"]


def test_validate_shows_pipelines_and_notes_and_fails_on_a_mistake(tmp_path):
    done = spanmill("validate", "--config", COLLECTOR_EXAMPLES / "secured.yaml")
    assert "traces: otlp → batch → file" in done.stdout
    assert "no `pii_hash`" in done.stderr
    (path := tmp_path / "c.yaml").write_text(PLAIN.replace("path:", "pth:"))
    done = spanmill("validate", "--config", path, check=False)
    assert done.returncode == 1
    assert f"{path}:9: exporters.file.pth: unknown setting; did you mean 'path'?" in done.stderr
