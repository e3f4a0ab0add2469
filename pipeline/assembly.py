"""Which traces have records that await release, and when each is due. No disk, and no clock of its own."""

from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from .batch import NO_TRACE, Batch
from .spool.ledger import Released
from .spool.segments import segment_of
from .spool.settings import MIB, SpoolSettings
from .table import factorize
from .traces import is_root

NS = 10**9
_LONGEST_OPEN = 3600 * NS
_EXTRA_QUIET_PER_RECORD = 200_000
"""A release reworks the whole trace, so a long one waits longer: a trickle then costs a bounded share of a core."""


class OpenTrace(msgspec.Struct, gc=False):
    first_seen: int
    last_seen: int
    entries: tuple[int, ...] = ()
    """The addresses of its spool entries. Traces that have only the same one share the tuple."""
    records: int = 0
    size: int = 0
    has_root: bool = False
    earlier: Released | None = None
    continues: bool = False
    """Whether these records join the part that was released earlier, rather than begin a new one."""
    overflowed: bool = False
    """They begin a new part because the last one is full."""
    damaged: bool = False
    """An entry that held some of its records could not be read."""
    hurried: bool = False

    @property
    def all_entries(self) -> tuple[int, ...]:
        return self.earlier.entries + self.entries if self.earlier and self.continues else self.entries

    @property
    def total_size(self) -> int:
        return self.size + (self.earlier.size if self.earlier and self.continues else 0)


Traces = dict[bytes, OpenTrace]


class Assembly:
    """Times are ns of the wall clock."""

    def __init__(self, settings: SpoolSettings) -> None:
        self._settings = settings
        self.open: Traces = {}
        self._unlinked: list[bytes] = []

    def add(self, address: int, batch: Batch, size: int, now: int) -> None:
        """Note that the spool entry at `address`, of `size` bytes, holds the records of `batch`."""
        trace_ids, trace = factorize(batch.records["trace_id"])
        rooted = np.bincount(trace[is_root(batch.records) & batch.is_span], minlength=len(trace_ids)) > 0
        weights = np.bincount(trace, batch.record_sizes())
        sizes = (weights * size / max(weights.sum(), 1)).astype(np.int64)
        columns = (column.tolist() for column in (trace_ids, np.bincount(trace), sizes, rooted))
        entry = (address,)
        for trace_id, count, share, root in zip(*columns, strict=True):
            state = self.open.get(trace_id) or self.begin(trace_id, now)
            state.entries += entry
            state.records += count
            state.size += share
            state.last_seen = now
            if root:
                state.has_root = True

    def begin(self, trace_id: bytes, now: int) -> OpenTrace:
        state = self.open[trace_id] = OpenTrace(now, now)
        self._unlinked.append(trace_id)
        return state

    def link(self, look_up: Callable[[list[bytes]], dict[bytes, Released]], segments: dict[int, int]) -> None:
        """Join newly opened traces to their earlier releases. All that follows needs this to have run."""
        for trace_id, earlier in look_up(self._unlinked).items():
            state = self.open[trace_id]
            state.earlier, state.overflowed = earlier, self._is_full(earlier.records, earlier.size)
            state.continues = (
                state.first_seen < earlier.grace_until
                and not state.overflowed
                and all(segment_of(address) in segments for address in earlier.entries)
            )
        self._unlinked = []

    def due(self, now: int) -> Iterator[bytes]:
        settings = self._settings
        root_wait, idle_wait = settings.root_wait * NS, settings.idle_wait * NS
        for trace_id, state in self.open.items():
            earlier = state.earlier
            before = earlier.records if earlier and state.continues else 0
            wait = root_wait if state.has_root or (earlier and earlier.has_root) else idle_wait
            age = now - state.first_seen
            if (
                state.hurried
                or now - state.last_seen >= wait + before * _EXTRA_QUIET_PER_RECORD
                or (age >= idle_wait and state.records >= before)
                or not 0 <= age + NS < _LONGEST_OPEN  # also when the clock was set back
                or self._is_full(before + state.records, state.total_size)
                or trace_id == NO_TRACE
            ):
                yield trace_id

    def hurried(self) -> Iterator[bytes]:
        return (trace_id for trace_id, state in self.open.items() if state.hurried)

    def put_back(self, traces: Traces) -> None:
        """Reopen traces whose release failed, with whatever has arrived for them since."""
        for trace_id, state in traces.items():
            if newer := self.open.get(trace_id):
                state.entries += newer.entries
                state.records += newer.records
                state.size += newer.size
                state.has_root |= newer.has_root
                state.last_seen = newer.last_seen
            self.open[trace_id] = state

    def first_entry(self, default: int) -> int:
        return min((state.entries[0] for state in self.open.values() if state.entries), default=default)

    def segments_in_use(self) -> set[int]:
        return set(map(segment_of, {address for state in self.open.values() for address in state.all_entries}))

    def _is_full(self, records: int, size: int) -> bool:
        return records >= self._settings.max_part_spans or size >= self._settings.max_part_mib * MIB
