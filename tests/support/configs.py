"""Components and configs from a few lines of YAML, and what a `file` exporter wrote."""

from pathlib import Path

from ruamel.yaml import YAML

from spanmill.pipeline.batch import Signal
from spanmill.pipeline.components import Context
from spanmill.pipeline.config.declared import installed
from spanmill.pipeline.counters import Counters
from spanmill.pipeline.otlp.decode import decode
from spanmill.pipeline.otlp.from_json import to_protobuf

from .shared import ROOT

COLLECTOR_EXAMPLES = ROOT / "examples" / "collector"


def component(role, type, yaml="{}", data_dir=Path("unused"), **context):
    cls = installed(role)[type].load()
    return cls(cls.Config.model_validate(YAML(typ="safe").load(yaml)), Context(type, data_dir, **context))


def processor(type, yaml="{}", **context):
    return component("processors", type, yaml, **context)


def names(batch):
    return batch.texts.strings_of(batch.records["name"])


def written(path, signal=Signal.traces):
    """The records of one signal in a file of OTLP/JSON lines."""
    key = {Signal.traces: b'{"resourceSpans"', Signal.logs: b'{"resourceLogs"'}[signal]
    lines = [line for line in Path(path).read_bytes().splitlines() if line.startswith(key)]
    return decode(signal, [to_protobuf(signal, line, Counters())[0] for line in lines])
