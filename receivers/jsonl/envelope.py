"""One line of an agent's own event log: `{id, surface, event, context, metadata}`."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from ...pipeline.errors import BadRequest
from ...pipeline.timestamps import nanoseconds

_LATEST = 2**63 - 1
_DEEPEST = 20
_CONTEXT_ATTRIBUTES = {"user_id": "user.id", "session_id": "session.id", "task_id": "app.agent.task_id"}
_ENDINGS = ("complete", "completed", "end")
_FAILURES = ("error", "failed", "failure")


class BadLine(BadRequest):
    """The message is one of a few fixed texts, so it may be logged and counted."""


class _Record(msgspec.Struct):
    surface: str
    context: dict[str, Any]
    id: Any = None
    event: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


@dataclass(frozen=True)
class Envelope:
    digest: str
    """Of the line, as 16 hex digits."""
    trace_id: str
    span_id: str
    parent_span_id: str
    time: int
    """In ns."""
    role: Literal["start", "end", "whole"]
    failed: bool
    attributes: dict[str, Any]


def is_envelope(line: bytes) -> bool:
    try:
        _record(line)
    except BadLine:
        return False
    return True


def parse(line: bytes) -> Envelope:
    record = _record(line)
    context, event = dict(record.context), record.event or {}
    digest = xxh3_64_hexdigest(line.strip())
    time = nanoseconds(context.pop("timestamp", None))
    if time is None or not 0 < time <= _LATEST:
        raise BadLine("context.timestamp is missing, or neither ISO 8601 nor Unix time")
    trace_id = _take_id(context, "trace_id", 32)
    if not trace_id:
        raise BadLine("context.trace_id is missing")
    span_id, parent_span_id = _take_id(context, "span_id", 16) or digest, _take_id(context, "parent_span_id", 16)

    attributes = {"app.agent.surface": record.surface}
    add_attributes(attributes, {"envelope.id": record.id}, "")
    add_attributes(attributes, {_CONTEXT_ATTRIBUTES.get(k, f"envelope.{k}"): v for k, v in context.items()}, "context.")
    add_attributes(attributes, event, "event.")
    add_attributes(attributes, record.metadata or {}, "metadata.")

    words = {str(event.get(key)).lower() for key in ("status", "phase", "type")}
    failed = not words.isdisjoint(_FAILURES) or bool(event.get("error"))
    role = "start" if words & {"start", "started"} else "end" if words & {*_ENDINGS, *_FAILURES} else "whole"
    return Envelope(digest, trace_id, span_id, parent_span_id, time, role, failed, attributes)


def add_attributes(attributes: dict[str, Any], more: dict[str, Any], prefix: str) -> None:
    """Where a key is taken by another value, the new one goes under `prefix`, so that neither is lost."""
    for key, value in more.items():
        if value is not None:
            is_taken = key in attributes and attributes[key] != value
            attributes[prefix + key if is_taken else key] = value


def _record(line: bytes) -> _Record:
    try:
        # The standard parser, because Python's own writer emits NaN and halves of surrogate pairs.
        document = _fitted(json.loads(line.decode("utf-8-sig", errors="replace")))
    except (ValueError, RecursionError) as error:
        raise BadLine("not JSON in UTF-8") from error
    try:
        return msgspec.convert(document, _Record)
    except ValueError as error:
        raise BadLine("not an envelope: surface must be a string; context, event and metadata objects") from error


def _fitted(value: Any, depth: int = 0) -> Any:
    """With what OTLP cannot hold, a huge integer or a very deep object, as its JSON."""
    match value:
        case list() if depth < _DEEPEST:
            return [_fitted(item, depth + 1) for item in value]
        case dict() if depth < _DEEPEST:
            return {key: _fitted(item, depth + 1) for key, item in value.items()}
    is_unfit = isinstance(value, list | dict) or (isinstance(value, int) and value.bit_length() > 63)
    return json.dumps(value, ensure_ascii=False) if is_unfit else value


def _take_id(context: dict[str, Any], key: str, digits: int) -> str:
    """The id in hex. One of another form is hashed, and left in `context` to become an attribute."""
    given = "" if context.get(key) is None else str(context[key])
    plain = given.replace("-", "").lower()
    if given and not re.fullmatch(f"[0-9a-f]{{{digits}}}", plain):
        return xxh3_128_hexdigest(given.encode(errors="replace"))[:digits]
    context.pop(key, None)
    return plain if plain.strip("0") else ""
