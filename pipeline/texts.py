"""The pool that holds every string of a batch, so that columns hold small integers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Column = NDArray[Any]

TEXT = np.dtype(np.int32)
"""A column of this type holds text ids, and no other column has this type. Id 0 is the empty text."""
_LONG, _QUICKLY_COPIED = 128, 65536
_VIEW, _MOST_VIEWED = np.dtype("V16"), 2**31 - 1
"""Arrow's reference to a text, and how many bytes such references reach."""


class Texts:
    """UTF-8 texts by id, end to end in one buffer.

    A pool only grows, so batches cut from one another share it safely. The same text may stand under
    two ids until `Batch.deduplicate` has run, as it has for every batch that a trace processor sees.
    """

    def __init__(self, array: pa.Array | None = None, room: int = 0) -> None:
        """Adopt `array`, whose first text must be the empty one, without a copy. Or start with `room` bytes spare."""
        empty = np.zeros(2, np.int64), np.empty(room, np.uint8)
        self._offsets, self._data = empty if array is None else offsets_and_bytes(array)
        self._array: pa.Array | None = None

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, text_id: int) -> bytes:
        return self._data[self._offsets[text_id] : self._offsets[text_id + 1]].tobytes()

    @property
    def nbytes(self) -> int:
        return int(self._offsets[-1])

    @property
    def array(self) -> pa.Array:
        """All texts as a large binary array over the pool's own memory."""
        if self._array is None or len(self._array) != len(self):
            offsets = self._offsets
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._data[: offsets[-1]])]
            self._array = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        return self._array

    def add(self, texts: pa.Array | Sequence[bytes | str]) -> Column:
        """Append texts and return their ids. Empty and null ones get id 0."""
        offsets, data = offsets_and_bytes(texts if isinstance(texts, pa.Array) else pa.array(texts, pa.large_binary()))
        start, end = self.nbytes, self.nbytes + len(data)
        if end > len(self._data) or not self._data.flags.writeable:
            grown = np.empty(end + end // 4 + _QUICKLY_COPIED, np.uint8)
            grown[:start] = self._data[:start]
            self._data, self._array = grown, None
        self._data[start:end] = data
        ids = np.arange(len(self), len(self) + len(offsets) - 1, dtype=TEXT)
        ids[offsets[1:] == offsets[:-1]] = 0
        self._offsets = np.concatenate([self._offsets, offsets[1:] + start])
        return ids

    def add_distinct(self, values: pa.Array) -> Column:
        """As `add`, for texts that repeat. Equal ones get one id."""
        coded = values.dictionary_encode(null_encoding="encode")
        return self.add(coded.dictionary).take(numpy(coded.indices))

    def add_one(self, text: bytes | str) -> np.int32:
        return self.add([text])[0]

    def sizes(self, ids: Column) -> Column:
        """Each text's length in bytes."""
        return (self._offsets[1:] - self._offsets[:-1]).take(ids)

    def starts(self, ids: Column) -> Column:
        """Where each text starts among the pool's bytes."""
        return self._offsets.take(ids)

    def cut(self, places: Column) -> pa.Array:
        """The stretches between ascending places among the pool's bytes, without a copy."""
        return pa.Array.from_buffers(
            pa.large_binary(), len(places) - 1, [None, *map(pa.py_buffer, (places, self._data))]
        )

    def views(self, ids: Column) -> Iterator[memoryview]:
        """The texts where they lie, without a copy."""
        starts, ends = self._offsets.take(ids).tolist(), self._offsets[1:].take(ids).tolist()
        return map(self._data.data.__getitem__, map(slice, starts, ends))

    def take(self, ids: Column) -> pa.Array:
        return take_texts(self.array, ids)

    def bytes_of(self, ids: Column) -> list[bytes]:
        return self.take(ids).to_pylist()

    def strings_of(self, ids: Column) -> list[str]:
        return self.take(ids).view(pa.large_string()).to_pylist()

    def distinct(self, *columns: Column) -> Column:
        """The ids that occur in `columns`, ascending."""
        seen = np.zeros(len(self), bool)
        for ids in columns:
            seen[ids.astype(np.intp)] = True  # numpy has a fast path for indexes of its own width
        return np.flatnonzero(seen).astype(TEXT)

    def first_ids(self) -> Column:
        """For each id, the lowest that holds the same text."""
        firsts = np.arange(len(self), dtype=TEXT)
        compared = firsts[~self._plainly_alone()]
        places = numpy((self.array if len(compared) == len(self) else self.take(compared)).dictionary_encode().indices)
        by_place = np.empty_like(compared)
        by_place[places[::-1]] = compared[::-1]
        firsts[compared] = by_place.take(places)
        return firsts

    def _plainly_alone(self) -> Column:
        """Comparing copies the texts, and most long ones are told apart by their size and a few of their bytes."""
        sizes = self._offsets[1:] - self._offsets[:-1]
        alone, long = np.zeros(len(self), bool), (sizes > _LONG).nonzero()[0]
        if sizes.take(long).sum() > _QUICKLY_COPIED:
            samples = self._data.take(self._offsets[long, None] + sizes[long, None] * np.arange(1, 5) // 5)
            glances = sizes[long] << 32 | samples.view(np.uint32).ravel()
            _, alike, counts = np.unique(glances, return_inverse=True, return_counts=True)
            alone[long] = counts[alike] == 1
        return alone

    def map(self, ids: Column, function: Callable[[str], Any], dtype: DTypeLike) -> Column:
        """`function` of each text, called once per distinct id. With `dtype=TEXT` it returns texts to be added."""
        distinct = self.distinct(ids)
        results = [function(text) for text in self.strings_of(distinct)]
        by_id = np.empty(len(self), dtype)
        by_id[distinct] = self.add(results) if by_id.dtype == TEXT else np.fromiter(results, dtype, len(results))
        return by_id.take(ids)


def arrow(column: Column) -> pa.Array:
    """A column of numbers or fixed-size ids as an Arrow array, without a copy."""
    if column.dtype == bool:
        column = column.view(np.uint8)
    kind = pa.binary(column.itemsize) if column.dtype.kind == "V" else pa.from_numpy_dtype(column.dtype)
    return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(np.ascontiguousarray(column).view(np.uint8))])


def numpy(array: pa.Array) -> Column:
    """The reverse of `arrow`, for an array without nulls."""
    kind = array.type
    dtype = np.dtype(f"V{kind.byte_width}" if pa.types.is_fixed_size_binary(kind) else kind.to_pandas_dtype())
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize)


def take_texts(texts: pa.Array, rows: Column) -> pa.Array:
    """These rows of a large binary array without nulls, in no more memory than they need.

    Arrow's `take` reserves the mean length for each row, which for short texts among long ones is many times too much.
    """
    reserved = texts.total_values_length * len(rows) // max(len(texts), 1)
    if reserved <= _QUICKLY_COPIED + _VIEW.itemsize * len(texts) or texts.buffers()[2].size > _MOST_VIEWED:
        return texts.take(arrow(rows))
    viewed = texts.cast(pa.binary_view())
    _, views, *data = viewed.buffers()
    taken = pa.py_buffer(np.frombuffer(views, _VIEW)[viewed.offset :].take(rows).view(np.uint8))
    return pa.Array.from_buffers(pa.binary_view(), len(rows), [None, taken, *data]).cast(pa.large_binary())


def is_valid(array: pa.Array) -> Column:
    """A mask of the rows that are not null."""
    if not array.null_count:
        return np.ones(len(array), bool)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def offsets_and_bytes(array: pa.Array) -> tuple[Column, Column]:
    """The offsets, from 0, and the bytes of any array of strings."""
    if not len(array):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    width = np.dtype(np.int64 if array.type in (pa.large_binary(), pa.large_string()) else np.int32)
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, width, len(array) + 1, array.offset * width.itemsize).astype(np.int64)
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    data.flags.writeable = False
    return offsets - offsets[0], data
