"""Puts frames and their pieces into the attribute table, as `pipeline/content.py` describes."""

import numpy as np

from ...pipeline.table import Table, ranges
from ...pipeline.texts import Column
from ...pipeline.values import ValueType


def with_pieces(attributes: Table, rows: Column, frames: Table, counts: Column, pieces: Column, kept: Column) -> Table:
    """The `kept` rows, where each of `rows` takes the columns of `frames` and is followed by its count of `pieces`."""
    repeats = kept.astype(np.int64)
    repeats[rows] = counts + 1
    frame_rows = np.cumsum(repeats)[rows] - counts - 1
    piece_rows = ranges(frame_rows + 1, counts)
    table = attributes.take(np.repeat(np.arange(len(attributes)), repeats))
    for name, column in frames.columns.items():
        table[name][frame_rows] = column
        table[name][piece_rows] = np.repeat(column, counts)
    table["type"][piece_rows] = ValueType.PIECE
    table["value"][piece_rows] = pieces
    return table
