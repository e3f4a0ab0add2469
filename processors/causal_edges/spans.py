"""What every rule needs to know about the spans of a batch."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.table import Table, offsets_of
from ...pipeline.texts import TEXT, Column
from ...pipeline.traces import failed, has_believable_times, parents
from ...pipeline.vocabulary import Kind
from ..accounting.tree import is_any_of
from ..conversation import Conversations
from ..conversation.calls import originals, span_rows

CLOCK_SLACK = 10**6
"""In ns. Some SDKs round starts down to a millisecond, so a span can seem to begin before its cause has ended."""

_DEEPEST_CLIMB = 64


class Spans:
    """Columns over the batch's records. The rows of a trace are consecutive, and in order of start."""

    def __init__(self, batch: Batch) -> None:
        records = batch.records
        self.batch = batch
        self.trace, self.start, self.end = records["trace"], records["start"], records["end"]
        self.kind = records.get("kind", np.uint8)
        self.kept = batch.is_span & batch.traces["kept"][self.trace]
        self.failed = failed(batch)
        self.real = self.kept.copy()
        """Kept, and no mere copy or sum of calls."""
        self.original = np.arange(len(batch))
        self._columns: dict[str, Column] = {}
        self.calls = batch.derived.get("calls", Table())
        """What `accounting` found, with each call's `row`."""
        if "calls" in batch.derived:
            rows = span_rows(batch, self.calls["trace"], self.calls["span_id"])
            self.calls = self.calls.having(row=rows)
            if (rows < 0).any():
                self.calls = self.calls.take(rows >= 0)
            rows = self.calls["row"]
            self.original = originals(batch, self.calls, rows)
            self.real &= (self.kind != int(Kind.model)) & (self.kind != int(Kind.tool))
            self.real[rows] = self.kept[rows] & self.calls["counted"]
            self.failed[rows] |= self.calls["failed"]

    @cached_property
    def conversations(self) -> Conversations:
        return Conversations(self.batch, self.original)

    @cached_property
    def parent(self) -> Column:
        return parents(self.batch)

    @cached_property
    def timed(self) -> Column:
        return self.batch.is_span & has_believable_times(self.batch.records)

    def of_kind(self, *kinds: Kind) -> Column:
        """The rows of the real spans of these kinds."""
        return np.flatnonzero(self.real & is_any_of(self.kind, kinds))

    def column(self, name: str) -> Column:
        """A text column that `normalize` may have added, completed by what a call's copies and logs know."""
        if name not in self._columns:
            column = self._columns[name] = self.batch.records.get(name, TEXT).copy()
            if name in self.calls:
                column[self.calls["row"]] = self.calls[name]
        return self._columns[name]

    def text(self, name: str, row: int) -> str:
        return self.batch.texts[self.column(name)[row]].decode()

    def hex_id(self, row: int) -> str:
        return f"{self.batch.records['span_id'][row]:016x}"

    def ancestors(self, row: int) -> Iterator[int]:
        """The nearest ones, from the parent upwards."""
        for _ in range(_DEEPEST_CLIMB):
            if (row := self.parent.item(row)) < 0:
                return
            yield row

    def enclosing(self, row: int, *kinds: Kind) -> int:
        """The nearest real ancestor of one of these kinds, or -1."""
        return next((above for above in self.ancestors(row) if self.kind.item(above) in kinds and self.real[above]), -1)

    def after(self, row: int, among: Column, most: int) -> list[int]:
        """The first few of the rows `among`, which ascend, that start in the same trace once `row` has ended."""
        first, last = self.bounds(self.trace.item(row))
        ended = bisect_left(self.start, self.end.item(row) - CLOCK_SLACK, first, last)
        begin = among.searchsorted(max(ended, row + 1))
        return [later for later in among[begin : begin + most].tolist() if later < last]

    def first_row_of_trace(self, row: int) -> int:
        return self._first_rows.item(self.trace.item(row))

    def bounds(self, trace: int) -> tuple[int, int]:
        """The row of a trace's first span, and the row after its last."""
        first = self._first_rows.item(trace)
        return first, first + self._span_counts.item(trace)

    @cached_property
    def _first_rows(self) -> Column:
        return offsets_of(self.trace, len(self.batch.traces))

    @cached_property
    def _span_counts(self) -> Column:
        """Not the traces' `span_count`, which includes spans that a filter has dropped since."""
        return np.bincount(self.trace[self.batch.is_span], minlength=len(self.batch.traces))
