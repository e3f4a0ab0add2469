"""OTLP/JSON to protobuf, so that one decoder serves both.

The stock protobuf JSON parser is no use here: it reads hex ids as base64, and is ten times slower.
"""

import base64
import codecs
import re
from typing import Any, TypedDict

import msgspec
from google.protobuf.json_format import ParseError
from google.protobuf.message import DecodeError, EncodeError

from ..batch import Signal
from ..counters import Counters
from ..errors import BadRequest
from . import metrics
from .schema import REQUESTS, json_named_message

TOP_LEVEL_KEYS = {Signal.traces: "resourceSpans", Signal.logs: "resourceLogs", Signal.metrics: "resourceMetrics"}
INNER_KEYS = {Signal.traces: ("scopeSpans", "spans"), Signal.logs: ("scopeLogs", "logRecords")}
_ESCAPE = re.compile(
    rb"(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\[^u])|\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
)


class AnyValue(TypedDict, total=False):
    stringValue: str | None
    boolValue: bool | None
    intValue: int | None
    doubleValue: float | None
    bytesValue: bytes | None
    arrayValue: "ArrayValue | None"
    kvlistValue: "KeyValueList | None"


class ArrayValue(TypedDict, total=False):
    values: list[AnyValue] | None


class KeyValue(TypedDict, total=False):
    key: str | None
    value: AnyValue | None


class KeyValueList(TypedDict, total=False):
    values: list[KeyValue] | None


class Attributed(TypedDict, total=False):
    attributes: list[KeyValue] | None
    droppedAttributesCount: int | None


class Identified(Attributed, total=False):
    traceId: Any
    spanId: Any
    flags: int | None


class Event(Attributed, total=False):
    timeUnixNano: int | None
    name: str | None


class Link(Identified, total=False):
    traceState: str | None


class Status(TypedDict, total=False):
    message: str | None
    code: int | str | None


class Span(Link, total=False):
    parentSpanId: Any
    name: str | None
    kind: int | str | None
    startTimeUnixNano: int | None
    endTimeUnixNano: int | None
    events: list[Event] | None
    droppedEventsCount: int | None
    links: list[Link] | None
    droppedLinksCount: int | None
    status: Status | None


class LogRecord(Identified, total=False):
    timeUnixNano: int | None
    observedTimeUnixNano: int | None
    severityNumber: int | str | None
    severityText: str | None
    eventName: str | None
    body: AnyValue | None


class EntityRef(TypedDict, total=False):
    schemaUrl: str | None
    type: str | None
    idKeys: list[str] | None
    descriptionKeys: list[str] | None


class Resource(Attributed, total=False):
    entityRefs: list[EntityRef] | None


class Scope(Attributed, total=False):
    name: str | None
    version: str | None


class ScopeGroup(msgspec.Struct):
    scope: Scope | None = None
    schemaUrl: str | None = None
    spans: list[msgspec.Raw] | None = None
    logRecords: list[msgspec.Raw] | None = None


class ResourceGroup(msgspec.Struct):
    resource: Resource | None = None
    schemaUrl: str | None = None
    scopeSpans: list[ScopeGroup] | None = None
    scopeLogs: list[ScopeGroup] | None = None


class Envelope(msgspec.Struct):
    resourceSpans: list[ResourceGroup] | None = None
    resourceLogs: list[ResourceGroup] | None = None
    resourceMetrics: msgspec.Raw = msgspec.Raw()
    resource_spans: msgspec.Raw = msgspec.Raw()
    resource_logs: msgspec.Raw = msgspec.Raw()
    resource_metrics: msgspec.Raw = msgspec.Raw()


_ENVELOPE = msgspec.json.Decoder(Envelope, strict=False)
_RECORD_DECODERS = {
    Signal.traces: msgspec.json.Decoder(Span, strict=False),
    Signal.logs: msgspec.json.Decoder(LogRecord, strict=False),
}
_UNFIT = (ValueError, TypeError, RecursionError)


def to_protobuf(signal: Signal, body: bytes, counters: Counters | None = None) -> tuple[bytes, int]:
    """The request as protobuf, and the number of its records that were left out as malformed."""
    try:
        groups = _resource_groups(signal, _repaired(body, counters or Counters()))
        if signal != Signal.metrics:
            return _rebuilt(signal, groups)
        return metrics.from_document({TOP_LEVEL_KEYS[signal]: msgspec.json.decode(groups or b"[]")}), 0
    except msgspec.DecodeError as error:
        raise BadRequest(f"the body is not OTLP/JSON: {error}") from error
    except (*_UNFIT, DecodeError, EncodeError, ParseError):
        raise BadRequest("the body is not OTLP/JSON: a value is unfit, out of range or nested too deeply") from None


def _rebuilt(signal: Signal, groups: list[ResourceGroup]) -> tuple[bytes, int]:
    request, malformed = json_named_message(REQUESTS[signal])(), 0
    (scopes_key, records_key), record_decoder = INNER_KEYS[signal], _RECORD_DECODERS[signal]
    for group in groups:
        resource = getattr(request, TOP_LEVEL_KEYS[signal]).add(resource=group.resource, schemaUrl=group.schemaUrl)
        for scoped in getattr(group, scopes_key) or ():
            scope = getattr(resource, scopes_key).add(scope=scoped.scope, schemaUrl=scoped.schemaUrl)
            records = getattr(scope, records_key)
            for raw in getattr(scoped, records_key) or ():
                before = len(records)
                try:
                    records.add(**_with_binary_ids(record_decoder.decode(raw)))
                except _UNFIT:
                    del records[before:]
                    malformed += 1
    return request.SerializeToString(), malformed


def _resource_groups(signal: Signal, body: bytes) -> Any:
    envelope = _ENVELOPE.decode(body or b"{}")
    if groups := getattr(envelope, TOP_LEVEL_KEYS[signal]):
        return groups
    # Unknown fields must be ignored, but to answer "success" to these would lose the data in silence.
    for other, key in TOP_LEVEL_KEYS.items():
        if getattr(envelope, key):
            raise BadRequest(f"the body holds {other.name}, not {signal.name}; send it to /v1/{other.name}")
    if envelope.resource_spans or envelope.resource_logs or envelope.resource_metrics:
        raise BadRequest(f"OTLP/JSON keys are lowerCamelCase, as in {TOP_LEVEL_KEYS[signal]}")
    return []


def _repaired(body: bytes, counters: Counters) -> bytes:
    """With U+FFFD for bytes that are not UTF-8 and for lone surrogates, as a text cut mid-character has."""
    valid = body = body.removeprefix(codecs.BOM_UTF8)
    if not valid.isascii():
        valid = valid.decode(errors="replace").encode()
    if b"\\ud" in valid or b"\\uD" in valid:
        valid = _ESCAPE.sub(lambda escape: escape[1] or b"\\ufffd", valid)
    counters.add("faults", valid != body, fault="invalid UTF-8")
    return valid


def _with_binary_ids(record: Any) -> Any:
    for key in ("traceId", "spanId", "parentSpanId"):
        if text := record.get(key):
            # No hex id ends in "=", and every base64 one does.
            try:
                record[key] = base64.b64decode(text) if text[-1] == "=" else bytes.fromhex(text)
            except _UNFIT:
                record[key] = b"?"  # The decoder deals with it as with any id of the wrong length.
        else:
            record[key] = None
    if record["parentSpanId"] is None:
        del record["parentSpanId"]
    for link in record.get("links") or ():
        _with_binary_ids(link)
    return record
