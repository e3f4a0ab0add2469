"""Named numpy columns of equal length, and the few array idioms that recur around them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from .texts import TEXT, Column, arrow, is_valid, numpy


class Table:
    """Immutable by agreement: make a changed copy with `having`, and never write into a column.

    Unknown is NaN in a float column and 0 in any other. Most senders leave half of the columns unknown throughout.
    Such a column may be blank: it then takes no memory, and no time to pick from, join or write.
    """

    __slots__ = ("columns",)

    def __init__(self, **columns: Column) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def get(self, name: str, dtype: DTypeLike) -> Column:
        """The column, or an unknown in every row if no processor has added it."""
        return self.columns[name] if name in self.columns else unknown(len(self), dtype)

    def having(self, **columns: Column) -> Table:
        return Table(**self.columns | columns)

    def take(self, rows: Column) -> Table:
        """The rows picked by a mask or by their numbers."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Table(**{name: picked(column, rows) for name, column in self.columns.items()})

    def text_columns(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if column.dtype == TEXT}

    @staticmethod
    def concat(tables: Sequence[Table]) -> Table:
        dtypes = {name: column.dtype for table in tables for name, column in table.columns.items()}
        return Table(**{name: _joined([t.get(name, dtype) for t in tables]) for name, dtype in dtypes.items()})


class _Blank(bytes):
    """The one value that all rows of a blank column share."""


def unknown(length: int, dtype: DTypeLike) -> Column:
    """A blank column."""
    return np.ndarray(length, dtype, _unknown_value(np.dtype(dtype)), 0, (0,))


@cache
def _unknown_value(dtype: np.dtype) -> _Blank:
    return _Blank((np.full(1, np.nan, dtype) if dtype.kind == "f" else np.zeros(1, dtype)).tobytes())


def is_blank(column: Column) -> bool:
    return type(column.base) is _Blank


def is_unknown(column: Column) -> bool:
    """Whether it is so in every row."""
    return is_blank(column) or not np.count_nonzero(column == column if column.dtype.kind == "f" else _words(column))


def picked(column: Column, rows: Column) -> Column:
    return unknown(len(rows), column.dtype) if is_blank(column) else column.take(rows)


def _joined(columns: list[Column]) -> Column:
    if all(map(is_blank, columns)):
        return unknown(sum(map(len, columns)), columns[0].dtype)
    return np.concatenate(columns)


def offsets_of(owners: Column, owner_count: int) -> Column:
    """Where each owner's rows start in a table sorted by `owners`, and where the last one's end."""
    offsets = np.zeros(owner_count + 1, np.int64)
    np.cumsum(np.bincount(owners, minlength=owner_count), out=offsets[1:])
    return offsets


def ranges(starts: Column, counts: Column) -> Column:
    """`start, start + 1, …` for `count` steps, of each pair in turn."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def factorize(column: Column) -> tuple[Column, Column]:
    """The distinct values in order of appearance, and each row's place among them."""
    encoded = arrow(column).dictionary_encode()
    return numpy(encoded.dictionary), numpy(encoded.indices).astype(np.int64)


def examples(places: Column, count: int) -> Column:
    """A row for each of the distinct values that `factorize` found."""
    rows = np.empty(count, np.int64)
    rows[places] = np.arange(len(places))
    return rows


def run_starts(*columns: Column) -> Column:
    """A mask of the rows that differ from the row before them in any of `columns`."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def mix(*columns: Column) -> Column:
    """One well-spread 64-bit hash a row of integers or trace ids, to group or join on several at once."""
    hashed = np.zeros(len(columns[0]), np.uint64)
    for column in chain.from_iterable(map(_in_words, columns)):
        hashed += column.astype(np.uint64, copy=False) + np.uint64(1)
        hashed *= np.uint64(0x9E3779B97F4A7C15)
        hashed ^= hashed >> np.uint64(29)
        hashed *= np.uint64(0xBF58476D1CE4E5B9)
    return hashed


def _in_words(column: Column) -> Iterable[Column]:
    return _words(column).reshape(-1, 2).T if column.dtype.kind == "V" else [column]


def _words(column: Column) -> Column:
    return np.ascontiguousarray(column).view("<u8") if column.dtype.kind == "V" else column


def find(wanted: Column, among: Column) -> Column:
    """For each wanted value, the first row of `among` that holds it, or -1."""
    common = np.result_type(wanted, among)
    options = pc.SetLookupOptions(arrow(among.astype(common, copy=False)))
    rows = pc.call_function("index_in", [arrow(wanted.astype(common, copy=False))], options)
    return np.where(is_valid(rows), numpy(rows), np.int64(-1))
