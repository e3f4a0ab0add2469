"""Attributes as their senders wrote them, for rules that users write: whole if split, and by their own keys if folded.

Records whose attributes of interest are the same form a group, so Python runs once per group.
"""

from collections.abc import Callable

import numpy as np

from .batch import Batch
from .content import Value, values_by_record
from .table import Table, examples, factorize, mix, offsets_of
from .texts import Column, Texts
from .values import ValueType


def folded_rows(batch: Batch, wanted: Callable[[str], object]) -> Column:
    """A mask of the attribute rows, frames and pieces, of the folded families whose key is wanted."""
    keys = batch.attributes["key"]
    families = batch.texts.distinct(keys[batch.attributes["type"] == ValueType.FOLDED]).tolist()
    return np.isin(keys, [family for family in families if wanted(batch.keys[family])])


def rows_holding(batch: Batch, key: str) -> Column:
    """A mask of the attribute rows in which `key` may stand."""
    return batch.key_mask(key.__eq__) | folded_rows(batch, lambda family: key.startswith(f"{family}."))


def group(batch: Batch, rows: Table, owners: Column, count: int) -> tuple[list[list[Value]], Column]:
    """The values of each group, and the group of each of `count` owners. `owners` ascends, one per attribute row."""
    position = np.arange(len(rows)) - offsets_of(owners, count)[owners]
    signature = np.zeros(count, np.uint64)
    np.add.at(signature, owners, mix(position, rows["key"], rows["type"], rows["slot"], rows["value"]))
    distinct, places = factorize(signature)
    example = examples(places, len(distinct))
    picked = np.flatnonzero(example[places[owners]] == owners)
    picked = picked[np.argsort(places[owners[picked]], kind="stable")]
    picked_rows = rows.take(picked).having(record=places[owners[picked]])
    one_of_each = Batch(batch.texts, Table(of=example), picked_rows, Table(), Table()).moved_to(Texts())
    return list(values_by_record(one_of_each)), places


def as_dict(values: list[Value]) -> dict[str, object]:
    return dict(pair for value in values for pair in value.as_sent())
