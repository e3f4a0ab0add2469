"""Questions about the span trees of a batch, answered for all rows at once."""

from collections.abc import Sequence

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.texts import Column
from ...pipeline.traces import depths, parents
from ...pipeline.vocabulary import Kind, Slot

SERVER, CLIENT, PRODUCER = 2, 3, 4
"""Values of `span_kind`."""


class Tree:
    """A log hangs under its span. -1 stands for no row."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.parent = parents(batch)
        self.depth = depths(self.parent)
        self.kind = batch.records.get("kind", np.uint8)

    def is_a(self, *kinds: Kind) -> Column:
        return is_any_of(self.kind, kinds)

    def holds(self, *slots: Slot) -> Column:
        """A mask of the records with content in one of these slots."""
        attributes = self._batch.attributes
        held = np.zeros(len(self.parent), bool)
        for slot in slots:
            held[attributes["record"][attributes["slot"] == int(slot)]] = True
        return held

    def nearest_above(self, mask: Column) -> Column:
        return nearest_above(self.parent, mask)

    def inherit(self, ids: Column) -> Column:
        """Each row's text, or else that of its nearest ancestor with one."""
        known = ids != 0
        if known.all() or not known.any():
            return ids
        return np.where(known, ids, np.append(ids, ids.dtype.type(0))[self.nearest_above(known)])

    def outermost(self, ids: Column) -> Column:
        """For each trace, the text of the earliest of its highest rows that have one."""
        rows = np.flatnonzero(ids)
        chosen = best(self._batch.records["trace"][rows], -self.depth[rows], len(self._batch.traces))
        return np.append(ids[rows], ids.dtype.type(0))[chosen]


def is_any_of(kind: Column, kinds: Sequence[Kind]) -> Column:
    wanted = np.zeros(256, bool)
    wanted[list(kinds)] = True
    return wanted.take(kind)


def nearest_above(parent: Column, mask: Column) -> Column:
    """Each row's nearest ancestor within the mask."""
    ancestor = parent.copy()
    passed_over = np.append(~mask, False)
    climbing = np.flatnonzero(passed_over[ancestor])
    while len(climbing):
        ancestor[climbing] = ancestor[ancestor[climbing]]
        climbing = climbing[passed_over[ancestor[climbing]]]
    return ancestor


def best(group: Column, merit: Column, group_count: int) -> Column:
    """For each group, the first of its rows with the highest merit, or -1."""
    highest = np.full(group_count, np.iinfo(np.int64).min)
    np.maximum.at(highest, group, merit.astype(np.int64, copy=False))
    winners = np.flatnonzero(merit == highest[group])[::-1]
    chosen = np.full(group_count, -1)
    chosen[group[winners]] = winners
    return chosen


def raised(parent: Column, values: Column, combine: np.ufunc) -> Column:
    """Each row's value combined with those of all its descendants, by an operation such as `np.maximum`."""
    values, ancestor = values.copy(), parent.copy()
    climbing = np.flatnonzero(ancestor >= 0)
    while len(climbing):
        combine.at(values, ancestor[climbing], values[climbing])
        ancestor[climbing] = ancestor[ancestor[climbing]]
        climbing = climbing[ancestor[climbing] >= 0]
    return values
