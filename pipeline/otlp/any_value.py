"""Encoded values, resources and scopes to texts."""

import re
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from ..table import Table
from ..texts import TEXT, Column, Texts, arrow, numpy
from ..values import ValueType, spell, to_json
from .schema import ANY_VALUE, RESOURCE, SCOPE, column_reader, lenient_message

UNREADABLE = 255
"""The type of a value that is damaged, or nested deeper than protobuf reads."""

_LARGEST_REMEMBERED = 4096
_LONG_ARRAY = re.compile(rb"\x2a[\x80-\xff]+[\x01-\x7f]")  # its tag, and a length of two bytes or more
_DOUBLE_HEAD = b"\x0a\x09\x21"
_DOUBLE_ITEM = np.dtype([("head", "S3"), ("value", "<f8")])


def read_values(distinct: pa.Array, texts: Texts) -> Table:
    """The `type` and `value` text of each encoded AnyValue."""
    distinct = distinct.fill_null(b"") if distinct.null_count else distinct
    types, ids = np.full(len(distinct), UNREADABLE, np.uint8), np.zeros(len(distinct), TEXT)
    if len(distinct):
        _read_scalars(distinct, texts, types, ids)
        rest = np.flatnonzero(types == UNREADABLE)
        if len(rest):
            spelled = list(map(_spell_encoded, distinct.take(arrow(rest)).to_pylist()))
            types[rest] = [kind for kind, _ in spelled]
            ids[rest] = texts.add([text for _, text in spelled])
    return Table(type=types, value=ids)


def _read_scalars(distinct: pa.Array, texts: Texts, types: Column, ids: Column) -> None:
    """Fill in the strings and integers, which are nearly all of the distinct values, as columns."""
    try:
        columns = column_reader(ANY_VALUE).array_to_record_batch(distinct)
    except ValueError:
        return  # Read one by one, the damaged value will stand out.
    for kind, name in ((ValueType.STRING, "string_value"), (ValueType.INT, "int_value")):
        column = columns[name]
        present = numpy(column.is_valid().cast(pa.uint8())).view(bool)
        types[present] = kind
        ids[present] = texts.add(column if kind == ValueType.STRING else column.cast(pa.string()))[present]


def _spell_encoded(encoded: bytes) -> tuple[int, bytes]:
    return (_spell_remembered if len(encoded) <= 64 else _spell_remembered.__wrapped__)(encoded)


@lru_cache(4096)
def _spell_remembered(encoded: bytes) -> tuple[int, bytes]:
    try:
        if (vector := _vector(encoded)) is not None:
            return ValueType.NESTED, msgspec.json.encode(vector)
        return spell(_python_value(lenient_message(ANY_VALUE).FromString(encoded)))
    except DecodeError:
        return UNREADABLE, b""


def _vector(encoded: bytes) -> list[float] | None:
    """A long array of finite doubles, such as an embedding, has a fixed stride and needs no walk."""
    header = _LONG_ARRAY.match(encoded)
    if not header or (len(encoded) - header.end()) % _DOUBLE_ITEM.itemsize:
        return None
    items = np.frombuffer(encoded, _DOUBLE_ITEM, offset=header.end())
    is_vector = (items["head"] == _DOUBLE_HEAD).all() and np.isfinite(items["value"]).all()
    return items["value"].tolist() if is_vector else None


def _python_value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value.decode(errors="replace")
        case "array_value":
            return [_python_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _python_dict(value.kvlist_value.values)
        case None | "string_value_strindex":
            return None
        case scalar:
            return getattr(value, scalar)


def _python_dict(pairs: Any) -> dict[str, Any]:
    return {pair.key.decode(errors="replace"): _python_value(pair.value) for pair in pairs}


def spell_origin(message: str, encoded: bytes, schema_url: bytes) -> tuple[bytes, str]:
    """A resource or scope as JSON, and the service that it names."""
    remembered = len(encoded) + len(schema_url) <= _LARGEST_REMEMBERED
    return (_spell_origin if remembered else _spell_origin.__wrapped__)(message, encoded, schema_url)


@lru_cache(512)
def _spell_origin(message: str, encoded: bytes, schema_url: bytes) -> tuple[bytes, str]:
    origin = lenient_message(message).FromString(encoded)
    attributes = _python_dict(origin.attributes)
    fields = {"schemaUrl": _string(schema_url), "droppedAttributesCount": origin.dropped_attributes_count}
    if message == SCOPE:
        fields |= {"name": _string(origin.name), "version": _string(origin.version)}
    if message == RESOURCE:
        fields["entityRefs"] = [
            {
                "schemaUrl": _string(entity.schema_url),
                "type": _string(entity.type),
                "idKeys": list(map(_string, entity.id_keys)),
                "descriptionKeys": list(map(_string, entity.description_keys)),
            }
            for entity in origin.entity_refs
        ]
    document = {name: value for name, value in fields.items() if value} | {"attributes": to_json(attributes)}
    return msgspec.json.encode(document), str(attributes.get("service.name") or "")


def _string(raw: bytes) -> str:
    return raw.decode(errors="replace")
