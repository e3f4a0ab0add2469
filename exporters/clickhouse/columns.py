"""A batch's columns as ClickHouse takes them, and back. The stored type decides the conversion."""

import binascii

import numpy as np
import pyarrow as pa

from ...pipeline.batch import TRACE_ID
from ...pipeline.texts import TEXT, Column, Texts, arrow, numpy

_TIME = pa.timestamp("ns", "UTC")
_LARGEST_COUNT = 2.0**53
_FEW_TEXTS = 120
"""So many can be told apart in one byte, with room for the default that ClickHouse adds."""


def to_stored(column: Column, texts: Texts, stored_type: str) -> pa.Array:
    if column.dtype == TEXT:
        return _dictionary(column, texts) if "LowCardinality" in stored_type else texts.take(column)
    if "String" in stored_type:
        return _hex(column)
    if "DateTime" in stored_type:
        return arrow(column).view(_TIME)
    if column.dtype.kind == "f":
        known = np.abs(column) < _LARGEST_COUNT
        values = np.where(known, column.round(), 0).astype(np.int64) if "Int" in stored_type else column
        validity = pa.py_buffer(np.packbits(known, bitorder="little"))
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(values)])
    return arrow(column.view(np.int8) if "Enum8" in stored_type else column)


def from_stored(name: str, array: pa.Array, texts: Texts, stored_type: str) -> Column:
    if name.endswith("trace_id"):
        return _unhex(array, TRACE_ID)
    if name.endswith(("span_id", "duplicate_of")):
        return _unhex(array, np.dtype(">u8")).astype(np.uint64)
    if "String" in stored_type:
        return texts.add(array)
    if "Nullable" in stored_type or "Float" in stored_type:
        return numpy(array.cast(pa.float64()).fill_null(np.nan))
    if "Bool" in stored_type:
        return numpy(array.cast(pa.uint8())).view(bool)
    if "Enum8" in stored_type:
        return numpy(array).view(np.uint8)
    return numpy(array.cast(pa.int64()) if "DateTime" in stored_type else array)


def _dictionary(ids: Column, texts: Texts) -> pa.Array:
    distinct = texts.distinct(ids)
    place = np.empty(len(texts), np.int8 if len(distinct) < _FEW_TEXTS else np.int32)
    place[distinct] = np.arange(len(distinct))
    return pa.DictionaryArray.from_arrays(arrow(place.take(ids)), texts.take(distinct), safe=False)


def _hex(ids: Column) -> pa.Array:
    """Lower-case hex, and the empty string for zero."""
    words = np.ascontiguousarray(ids).view(np.uint64).reshape(len(ids), ids.itemsize // 8)
    present = (words[:, 0] | words[:, -1]) != 0
    offsets = np.zeros(len(ids) + 1, np.int64)
    np.cumsum(present * (2 * ids.itemsize), out=offsets[1:])
    picked = ids if present.all() else ids[present]
    digits = binascii.hexlify(np.ascontiguousarray(picked if ids.dtype == TRACE_ID else picked.astype(">u8")).data)
    return pa.Array.from_buffers(pa.large_binary(), len(ids), [None, pa.py_buffer(offsets), pa.py_buffer(digits)])


def _unhex(array: pa.Array, dtype: np.dtype) -> Column:
    absent = "00" * dtype.itemsize
    return np.frombuffer(bytes.fromhex("".join(text or absent for text in array.cast(pa.string()).to_pylist())), dtype)
