"""Gives a spool's disk back."""

import contextlib
from collections.abc import Callable

import msgspec

from ..assembly import NS, OpenTrace, Traces
from . import entry
from .gathering import in_groups
from .ledger import Released
from .segments import segment_of
from .spool import Spool

_SEAL_AFTER = 60
_MOST_RUNNING = 20_000
_EXPIRE_EVERY = 3600 * NS


class Housekeeper:
    """It works on the thread that releases, and never during a release."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self._segments, self._ledger = spool, spool.segments, spool.ledger
        self._expired_at = 0

    def tidy(self) -> None:
        """Delete what is no longer needed. When crowded, end grace early, but copy unfinished runs forward first."""
        spool = self._spool
        now = spool.clock()
        self._delete_segments(lambda segment: spool.progress.holds.get(segment, 0) <= now, _SEAL_AFTER)
        if spool.is_crowded:
            running = self._ledger.running(now, _MOST_RUNNING)
            pinned = {segment_of(address) for state in running.values() for address in state.entries}
            self._delete_segments(lambda segment: segment not in pinned and spool.is_crowded)
            if spool.is_crowded:
                with contextlib.suppress(OSError):  # On a full disk, deleting matters more.
                    self._carry_forward(running)
                self._delete_segments(lambda _: spool.is_crowded)
        if now - self._expired_at > _EXPIRE_EVERY:
            with spool.lock:
                # A restart replays the spool from here, and must know what of it has been released.
                replayed_since = min((state.first_seen for state in spool.assembly.open.values()), default=now)
            self._ledger.expire(min(replayed_since, now - int(spool.settings.verdict_memory * NS)))
            self._expired_at = now

    def _delete_segments(self, may_go: Callable[[int], bool], seal_after: float = 0) -> None:
        spool, segments = self._spool, self._segments
        with spool.lock:
            segments.seal(older_than=seal_after)
            sealed = [segment for segment in segments.sizes if segment != segments.active]
            if any(map(may_go, sealed)):
                for segment in sorted(set(sealed) - spool.linked().segments_in_use()):
                    if may_go(segment):
                        segments.delete(segment)
                        spool.progress.holds.pop(segment, None)

    def _carry_forward(self, running: dict[bytes, Released]) -> None:
        """Rewrite open traces, and `running` ones, at the end of the spool, if they pin much more than they hold."""
        spool, segments = self._spool, self._segments
        with spool.lock:
            traces = dict(spool.linked().open)
            room = segments.size / 4 - sum(state.total_size for state in traces.values())
            if room < 0:
                return
            for trace_id, earlier in running.items():
                is_whole = all(segment_of(address) in segments.sizes for address in earlier.entries)
                if trace_id not in traces and is_whole and earlier.size <= room:
                    traces[trace_id] = OpenTrace(0, 0, earlier=earlier, continues=True)
                    room -= earlier.size
            for group in in_groups(traces.items(), spool.release_size):
                if (batch := spool.load(group)) is not None:
                    self._move(group, segments.append(entry.encode(batch, spool.cipher)))

    def _move(self, traces: Traces, address: int) -> None:
        """Note that all records of these traces are now in one entry. It is recovered only for those that are open."""
        moved, progress = {}, self._spool.progress
        for trace_id, state in traces.items():
            if (earlier := state.earlier) and state.continues:
                moved[trace_id] = msgspec.structs.replace(
                    earlier,
                    entries=() if state.entries else (address,),
                    lost_detail=earlier.lost_detail or state.damaged,
                )
                segment = segment_of(address)
                progress.holds[segment] = max(progress.holds.get(segment, 0), earlier.grace_until)
        progress.written_to = self._segments.next_address
        progress.replay_from = self._spool.assembly.first_entry(progress.written_to)
        self._ledger.commit(progress, moved, self._spool.ledger_time())
        for trace_id, state in traces.items():
            state.entries, state.earlier = (address,) if state.entries else (), moved.get(trace_id, state.earlier)
