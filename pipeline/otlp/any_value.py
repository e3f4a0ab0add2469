"""Encoded values, resources and scopes to texts."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from ..table import Table
from ..texts import TEXT, Texts, arrow, is_valid, numpy
from ..values import ValueType, spell, to_json
from .schema import ANY_VALUE, KEY_VALUE, RESOURCE, SCOPE, column_reader, lenient_message, shallow_message

UNREADABLE = 255
"""The type of a value that is damaged, or nested deeper than protobuf reads."""

_Spelled = tuple[int, bytes]
_LONGEST_REMEMBERED_VALUE, _LARGEST_REMEMBERED = 128, 4096
_LONG_ARRAY = re.compile(rb"\x2a[\x80-\xff]+[\x01-\x7f]")  # its tag, and a length of two bytes or more
_DOUBLE_HEAD = b"\x0a\x09\x21"
_DOUBLE_ITEM = np.dtype([("head", "S3"), ("value", "<f8")])


def read_pairs(distinct: pa.Array, texts: Texts) -> Table:
    """The `key`, `type` and `value` of each encoded KeyValue. Equal keys get one id."""
    try:
        columns = column_reader(KEY_VALUE).array_to_record_batch(distinct)
        pairs = _scalars(columns["value"], texts).having(key=texts.add_distinct(columns["key"]))
    except ValueError:
        # Read one by one, the damaged value will stand out.
        keys = [shallow_message(KEY_VALUE).FromString(pair).key for pair in distinct.to_pylist()]
        pairs = _unread(len(distinct)).having(key=texts.add_distinct(pa.array(keys, pa.binary())))
    return _with_the_rest(pairs, distinct, texts, _spell_pair)


def read_bodies(distinct: pa.Array, texts: Texts) -> Table:
    """The `type` and `value` of each encoded AnyValue."""
    try:
        values = _scalars(column_reader(ANY_VALUE).array_to_record_batch(distinct).to_struct_array(), texts)
    except ValueError:
        values = _unread(len(distinct))
    return _with_the_rest(values, distinct, texts, _spell_value)


def _unread(count: int) -> Table:
    return Table(type=np.full(count, UNREADABLE, np.uint8), value=np.zeros(count, TEXT))


def _scalars(values: pa.StructArray, texts: Texts) -> Table:
    """The strings and integers, which are nearly all of the distinct values, are read as columns."""
    strings, integers = values.field("string_value"), values.field("int_value")
    is_string, is_integer = is_valid(strings), is_valid(integers)
    types, ids = np.where(is_string, np.uint8(ValueType.STRING), np.uint8(UNREADABLE)), texts.add(strings)
    types[is_integer], ids[is_integer] = ValueType.INT, texts.add(arrow(numpy(integers)[is_integer]).cast(pa.string()))
    return Table(type=types, value=ids)


def _with_the_rest(table: Table, encoded: pa.Array, texts: Texts, spell_one: Callable[[bytes], _Spelled]) -> Table:
    rest = np.flatnonzero(table["type"] == UNREADABLE)
    if not len(rest):
        return table
    spelled = [
        _remembered(spell_one, each) if len(each) <= _LONGEST_REMEMBERED_VALUE else spell_one(each)
        for each in encoded.take(arrow(rest)).to_pylist()
    ]
    types, ids = table["type"].copy(), table["value"].copy()
    types[rest], ids[rest] = [kind for kind, _ in spelled], texts.add([text for _, text in spelled])
    return table.having(type=types, value=ids)


@lru_cache(4096)
def _remembered(spell_one: Callable[[bytes], _Spelled], encoded: bytes) -> _Spelled:
    return spell_one(encoded)


def _spell_pair(encoded: bytes) -> _Spelled:
    return _spell_value(shallow_message(KEY_VALUE).FromString(encoded).value)


def _spell_value(encoded: bytes) -> _Spelled:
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
