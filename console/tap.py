"""Records as they enter the spool, for someone to watch."""

import fnmatch
import queue
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..pipeline.batch import Batch, Signal
from ..pipeline.lines import describe_records
from ..pipeline.otlp.encode import to_json
from ..pipeline.traces import failed
from .workspace import Workspace, require_daemon

_MOST_WAITING_BYTES = 32 * 2**20
_OVERHEAD_OF_A_BATCH = 32 * 2**10
_HEARTBEAT = 0.5


class Wish(NamedTuple):
    service: str | None = None
    name: str | None = None
    trace: str | None = None
    errors: bool = False
    attributes: bool = False
    json: bool = False
    limit: int | None = None
    rate: int = 200


class Glimpse(NamedTuple):
    lines: list[str]
    skipped: int
    """Records that came too fast to be looked at."""


class _Listener:
    """Runs on the intake's thread, so it only hands the batch over, and never waits."""

    def __init__(self) -> None:
        self._batches: queue.SimpleQueue[tuple[Batch, int]] = queue.SimpleQueue()
        self._lock, self._waiting, self._missed = threading.Lock(), 0, 0

    def __call__(self, batch: Batch) -> None:
        size = batch.texts.nbytes + _OVERHEAD_OF_A_BATCH
        with self._lock:
            if self._waiting > _MOST_WAITING_BYTES:
                self._missed += len(batch)
            else:
                self._waiting += size
                self._batches.put((batch, size))

    def next(self) -> tuple[Batch | None, int]:
        """A batch unless none came for a moment, and how many records were missed since the last."""
        try:
            batch, size = self._batches.get(timeout=_HEARTBEAT)
        except queue.Empty:
            batch, size = None, 0
        with self._lock:
            missed, self._missed, self._waiting = self._missed, 0, self._waiting - size
        return batch, missed


def watch(workspace: Workspace, wish: Wish) -> Iterator[Glimpse]:
    """It yields at least twice a second, which is how a watcher that has gone is noticed."""
    require_daemon(workspace)
    listener, observers = _Listener(), workspace.engine.intake.observers
    left, allowance, second = wish.limit or np.inf, 0, None
    observers.append(listener)
    try:
        yield Glimpse([], 0)
        while left:
            batch, missed = listener.next()
            if (now := int(time.monotonic())) != second:
                second, allowance = now, wish.rate
            rows = _wanted(batch, wish) if batch else np.zeros(0, np.int64)
            shown = rows[: int(min(left, allowance))]
            left, allowance = left - len(shown), allowance - len(shown)
            lines = _lines(batch.take(shown).compact(), wish) if batch and len(shown) else []
            yield Glimpse(lines, missed + len(rows) - len(shown) if left else 0)
    finally:
        observers.remove(listener)


def _wanted(batch: Batch, wish: Wish) -> np.ndarray:
    wanted = failed(batch) if wish.errors else np.ones(len(batch), bool)
    for column, glob in (("service", wish.service), ("name", wish.name)):
        if glob:
            wanted &= batch.texts.map(batch.records[column], lambda text, glob=glob: fnmatch.fnmatch(text, glob), bool)
    if wish.trace:
        trace_ids, places = np.unique(batch.records["trace_id"], return_inverse=True)
        wanted &= np.array([each.hex().startswith(wish.trace.lower()) for each in trace_ids.tolist()])[places]
    return np.flatnonzero(wanted)


def _lines(batch: Batch, wish: Wish) -> list[str]:
    if wish.json:
        return [to_json(batch, Signal(batch.records["signal"][0])).decode()]
    return list(describe_records(batch, wish.attributes))
