"""OTLP's messages, redeclared with the same wire format and types that suit us better."""

from collections.abc import Callable
from functools import cache
from typing import Any

import ptars
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from ..batch import Signal

_Field = descriptor_pb2.FieldDescriptorProto
_Edit = Callable[[str, _Field], None]

REQUESTS = {
    Signal.traces: "opentelemetry.proto.collector.trace.v1.ExportTraceServiceRequest",
    Signal.logs: "opentelemetry.proto.collector.logs.v1.ExportLogsServiceRequest",
    Signal.metrics: "opentelemetry.proto.collector.metrics.v1.ExportMetricsServiceRequest",
}
SERVICES = {
    Signal.traces: "opentelemetry.proto.collector.trace.v1.TraceService",
    Signal.logs: "opentelemetry.proto.collector.logs.v1.LogsService",
    Signal.metrics: "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
ANY_VALUE = "opentelemetry.proto.common.v1.AnyValue"
KEY_VALUE = "opentelemetry.proto.common.v1.KeyValue"
RESOURCE = "opentelemetry.proto.resource.v1.Resource"
SCOPE = "opentelemetry.proto.common.v1.InstrumentationScope"
LINK = "opentelemetry.proto.trace.v1.Span.Link"
_LEFT_ENCODED = {ANY_VALUE, KEY_VALUE, RESOURCE, SCOPE, LINK}


def _strings_as_bytes(_message: str, field: _Field) -> None:
    """Protobuf fails a whole request over one string that is not UTF-8. As bytes, it can be repaired alone."""
    if field.type == _Field.TYPE_STRING:
        field.type = _Field.TYPE_BYTES


def _shallow(message: str, field: _Field) -> None:
    """Attributes, bodies, resources and scopes repeat, so they stay encoded until the distinct ones are known.

    So do links, which are rare: each column that is read has its price, however empty.
    """
    _strings_as_bytes(message, field)
    if field.type_name[1:] in _LEFT_ENCODED or (message == "AnyValue" and field.type == _Field.TYPE_MESSAGE):
        _leave_encoded(field)


def _shallow_below_values(message: str, field: _Field) -> None:
    (_strings_as_bytes if message == "KeyValue" else _shallow)(message, field)


def _leave_encoded(field: _Field) -> None:
    field.type = _Field.TYPE_BYTES
    field.ClearField("type_name")


def _named_as_in_json(_message: str, field: _Field) -> None:
    head, *rest = field.name.split("_")
    field.name = head + "".join(map(str.capitalize, rest))


def _with_encoded_attributes(message: str, field: _Field) -> None:
    _named_as_in_json(message, field)
    if field.name == "attributes":
        _leave_encoded(field)


@cache
def _pool(edit: _Edit) -> descriptor_pool.DescriptorPool:
    pool, added = descriptor_pool.DescriptorPool(), set()

    def edit_message(message: descriptor_pb2.DescriptorProto) -> None:
        for field in message.field:
            edit(message.name, field)
            if message.name == "LogRecord" and field.name == "body":
                # Even as bytes, an empty body must differ from none.
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name="body_or_none")
        for nested in message.nested_type:
            edit_message(nested)

    def add(file: Any) -> None:
        if file.name not in added:
            added.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
            for message in copy.message_type:
                edit_message(message)
            pool.Add(copy)

    add(trace_service_pb2.DESCRIPTOR)
    add(logs_service_pb2.DESCRIPTOR)
    add(metrics_service_pb2.DESCRIPTOR)
    return pool


@cache
def column_reader(name: str) -> Any:
    """Reads many messages of this type into Arrow columns."""
    descriptor: Any = _pool(_shallow_below_values).FindMessageTypeByName(name)
    return ptars.HandlerPool([descriptor.file]).get_for_message(descriptor)


@cache
def shallow_message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool(_shallow).FindMessageTypeByName(name))


@cache
def lenient_message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool(_strings_as_bytes).FindMessageTypeByName(name))


@cache
def json_named_message(name: str) -> Any:
    """A class whose constructor takes nested dicts keyed as OTLP/JSON is."""
    return message_factory.GetMessageClass(_pool(_named_as_in_json).FindMessageTypeByName(name))


@cache
def writable_message(name: str) -> Any:
    """The same, but it takes each attribute already encoded."""
    return message_factory.GetMessageClass(_pool(_with_encoded_attributes).FindMessageTypeByName(name))
