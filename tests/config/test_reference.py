"""What is generated from the settings types, and what a package from outside adds to them."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from spanmill.pipeline.config.reference import generated_files
from spanmill.pipeline.config.schema import strict_schema
from support.configs import COLLECTOR_EXAMPLES
from support.shared import ROOT
from support.sidecar import spanmill
from support.telemetry import request, span

PLUGIN = ROOT / "examples" / "plugin"


@pytest.fixture(scope="module")
def generated():
    return generated_files()


@pytest.fixture(scope="module")
def validator(generated):
    return jsonschema.Draft202012Validator(json.loads(generated["config/schema.json"]))


def test_the_generated_files_are_current(generated):
    stale = [name for name, text in generated.items() if (ROOT / name).read_text("utf-8") != text]
    assert not stale, "run `make reference`"


def test_every_setting_is_described():
    models = strict_schema()["$defs"].items()
    bare = [
        f"{of}.{name}"
        for of, model in models
        for name, each in model["properties"].items()
        if "description" not in each
    ]
    assert bare == []


@pytest.mark.parametrize(
    "path", [*ROOT.glob("config/*.yaml"), *COLLECTOR_EXAMPLES.glob("*.yaml")], ids=lambda path: path.name
)
def test_the_schema_takes_the_shipped_configs(validator, path):
    validator.validate(YAML(typ="safe").load(path))


@pytest.mark.parametrize(
    "mistake",
    [
        {"processors": {"batsh": None}},
        {"processors": {"batch": {"metadata_keys": ["tenant"]}}},
        {"exporters": {"debug/a": {"verbosity": "loud"}}},
        {"receivers": {"otlp": {"protocols": {"grpc": {"endpont": "a:1"}}}}},
    ],
)
def test_the_schema_refuses_mistakes(validator, mistake):
    config = {"service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["debug"]}}}}
    assert validator.is_valid(config)
    assert not validator.is_valid(config | mistake)


def test_a_plugin_installs_and_runs(tmp_path):
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--offline", "--no-cache", "--no-deps"]
    subprocess.run([*install, "--python", sys.executable, "--target", tmp_path / "site", PLUGIN], check=True)
    (tmp_path / "spans.pb").write_bytes(request(span("a"), span("b", {"team": "own"})).SerializeToString())
    arguments = ("ingest", tmp_path / "spans.pb", "--config", PLUGIN / "config.yaml", "--data-dir", tmp_path / "data")
    printed = spanmill(*arguments, env={"PYTHONPATH": str(tmp_path / "site")}).stderr
    assert [line.strip() for line in printed.splitlines() if "'team'" in line] == [
        "'team': 'storefront'",
        "'team': 'own'",
    ]
